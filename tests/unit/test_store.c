/* The writer against the reader, in one process. tests/cluster has the same promises with several ranks. */
#include <fcntl.h>
#include <glib/gstdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "check.h"
#include "store/internal.h"
#include "store/lease.h"
#include "store/writer.h"

enum { CHAINS = 3, WIDE = 700 /* a row of this vector is read in pieces */ };

typedef struct {
    char *folder, *path;
    RunHeader header;
    Checkpoint checkpoint;
    Writer *writer;
    GError *error;
} Bench;

static Schema *make_schema(void)
{
    Schema *schema = schema_new();
    Column *phase = schema_add(schema, &(Variable){.name = "phase", .label = "\\phi"});
    phase->lower = 0;
    phase->upper = 6;
    phase->periodic = true;
    schema_add(schema, &(Variable){.name = "z", .elements = (char *[]){"Anoka", "Île", NULL}});
    g_auto(GStrv) labels = g_new0(char *, WIDE + 1);
    for (int i = 0; i < WIDE; i++)
        labels[i] = g_strdup_printf("%d", i + 1);
    schema_add(schema, &(Variable){.name = "b", .elements = labels, .integer_labels = true});
    schema_add(schema, &(Variable){.name = "cube", .role = ROLE_DERIVED, .axes = 3, .shape = (size_t[]){2, 1, 3}});
    schema_add(schema, &(Variable){.name = "b_dim_0", .role = ROLE_DERIVED});
    schema_add(schema, &(Variable){.name = "n_steps", .role = ROLE_STATISTIC, .stored_as = STORED_AS_INTEGER});
    schema_add(schema, &(Variable){.name = "diverging", .role = ROLE_STATISTIC, .stored_as = STORED_AS_BOOLEAN});
    schema_add(schema, &(Variable){.name = "iteration", .role = ROLE_WARMUP_STATISTIC, .stored_as = STORED_AS_INTEGER});
    return schema;
}

static void restart(Bench *bench, bool resume)
{
    writer_free(bench->writer);
    bench->writer = writer_new(&team_of_one, MPI_COMM_SELF, bench->path, &bench->header, resume);
}

static int set_up(void **state)
{
    Bench *bench = *state = g_new0(Bench, 1);
    bench->folder = g_dir_make_tmp("test_store_XXXXXX", NULL);
    bench->path = g_build_filename(bench->folder, "run.h5", NULL);
    bench->header =
        (RunHeader){make_schema(), CHAINS, json_pack("{sI ss}", "seed", (json_int_t)7, "config_text", "é\n")};
    bench->checkpoint = (Checkpoint){{g_new0(int64_t, CHAINS), g_new0(int64_t, CHAINS)},
                                     json_pack("{ss}", "state", "running"),
                                     g_bytes_new_static("state", 5)};
    restart(bench, false);
    return 0;
}

/* Removing the folder fails if anything was left in it. */
static int tear_down(void **state)
{
    Bench *bench = *state;
    writer_free(bench->writer);
    g_remove(bench->path);
    const int status = g_rmdir(bench->folder);
    checkpoint_clear(&bench->checkpoint);
    run_header_clear(&bench->header);
    g_clear_error(&bench->error);
    g_free(bench->folder);
    g_free(bench->path);
    g_free(bench);
    return status;
}

static double value_at(const Schema *schema, DrawKind kind, int chain, int64_t draw, size_t column)
{
    const int64_t value = ((draw * 1000 + column) * CHAINS + chain) * DRAWS_KINDS + kind;
    const StoredAs stored_as = schema->variables[schema->columns[column].variable].stored_as;
    return stored_as == STORED_AS_BOOLEAN ? value % 7 == 0 : stored_as == STORED_AS_INTEGER ? value : value + 0.1;
}

static void advance(Bench *bench, DrawKind kind, int chain, int64_t count)
{
    const Schema *schema = bench->header.schema;
    int64_t *first = &bench->checkpoint.counts[kind][chain];
    Capacity needed = {.checkpoint_bytes = 100};
    needed.draws[kind] = *first + count;
    assert_true(writer_reserve(bench->writer, needed, &bench->checkpoint, &bench->error));
    g_autofree double *rows = g_new(double, (count + 1) * schema->column_count);
    for (int64_t draw = 0; draw < count; draw++)
        for (size_t c = 0; c < schema->column_count; c++)
            rows[draw * schema->column_count + c] = value_at(schema, kind, chain, *first + draw, c);
    assert_true(writer_put(bench->writer, kind, chain, *first, count, rows, &bench->error));
    if (chain == CHAINS - 1 || count < 3)
        assert_true(writer_sync(bench->writer, &bench->error));
    *first += count;
}

static void advance_all(Bench *bench, DrawKind kind, int64_t count)
{
    for (int chain = 0; chain < CHAINS; chain++)
        advance(bench, kind, chain, count);
}

static void assert_block(Reader *reader, Block block)
{
    g_autofree double *values = g_new(double, block.columns *block.chains *block.draws + 1);
    assert_true(reader_read(reader, block, values, NULL));
    const Schema *schema = reader_header(reader)->schema;
    const double *value = values;
    for (size_t c = block.first_column; c < block.first_column + block.columns; c++)
        for (int chain = block.first_chain; chain < block.first_chain + block.chains; chain++)
            for (int64_t draw = block.first_draw; draw < block.first_draw + block.draws; draw++)
                assert_near(*value++, value_at(schema, block.kind, chain, draw, c), 0);
}

/* The file counts what the bench does, and has every one of those draws. */
static void assert_file(const Bench *bench, GRand *random)
{
    g_autoptr(Reader) reader = reader_open(bench->path, NULL);
    assert_non_null(reader);
    for (DrawKind kind = 0; kind < DRAWS_KINDS; kind++) {
        const int64_t *counts = bench->checkpoint.counts[kind];
        assert_memory_equal(reader_checkpoint(reader)->counts[kind], counts, CHAINS * sizeof *counts);
        const int columns = bench->header.schema->column_count - (kind == DRAWS_POSTERIOR);
        for (int chain = 0; chain < CHAINS; chain++)
            assert_block(reader, (Block){kind, 0, columns, chain, 1, 0, counts[chain]});
        const int first = g_rand_int_range(random, 0, columns), draws = reader_draws(reader, kind);
        const int width = g_rand_int_range(random, 1, 9);
        assert_block(reader,
                     (Block){kind, first, MIN(width, columns - first), 0, CHAINS, draws / 3, draws - draws / 3});
    }
}

static double read_one(const Bench *bench, DrawKind kind, const char *name, int chain, int64_t draw)
{
    g_autoptr(Reader) reader = reader_open(bench->path, NULL);
    double value = 0;
    const Schema *schema = bench->header.schema;
    const Block block = {
        kind, MAX(schema_find_column(schema, name), schema_find_statistic(schema, name)), 1, chain, 1, draw, 1};
    assert_true(reader_read(reader, block, &value, NULL));
    return value;
}

static void test_random_histories_keep_every_draw(void **state)
{
    Bench *bench = *state;
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int step = 0; step < 30; step++) {
        const DrawKind kind = g_rand_int_range(random, 0, DRAWS_KINDS);
        for (int chain = 0; chain < CHAINS; chain++)
            advance(bench, kind, chain, g_rand_int_range(random, 0, 30));
        const int action = g_rand_int_range(random, 0, 4);
        if (action == 0)
            assert_true(writer_finish(bench->writer, &bench->checkpoint, &bench->error));
        else
            assert_true(writer_commit(bench->writer, &bench->checkpoint, &bench->error));
        if (action <= 1)
            restart(bench, true);
        assert_file(bench, random);
    }
}

static void test_header_and_state_come_back(void **state)
{
    Bench *bench = *state;
    assert_true(writer_finish(bench->writer, &bench->checkpoint, &bench->error));
    g_autoptr(Reader) reader = reader_open(bench->path, NULL);
    const RunHeader *header = reader_header(reader);
    assert_true(json_equal(header->provenance, bench->header.provenance));
    assert_string_equal(header->schema->columns[2].name, "z[Île]");
    const Variable *cube = &header->schema->variables[3];
    assert_true(cube->axes == 3 && cube->shape[0] == 2 && cube->shape[2] == 3);
    assert_string_equal(header->schema->columns[cube->first_column + 4].name, "cube[2,1,2]");
    assert_string_equal(header->schema->columns[0].label, "\\phi");
    assert_true(header->schema->columns[0].periodic && header->schema->columns[0].upper == 6);
    assert_int_equal(reader_draws(reader, DRAWS_POSTERIOR), 0);
    g_autoptr(GBytes) saved = reader_state(reader, NULL);
    assert_true(g_bytes_equal(saved, bench->checkpoint.state));
}

/* Its length and its bytes tell the chain and the moment. */
static GBytes *chain_state(void *data, int chain)
{
    const int moment = *(int *)data;
    return g_bytes_new_take(g_strnfill(1000 * chain + moment, (char)moment), 1000 * chain + moment);
}

static void assert_chain_states(const Bench *bench, int moment)
{
    g_autoptr(Reader) reader = reader_open(bench->path, NULL);
    for (int chain = 0; chain < CHAINS; chain++) {
        g_autoptr(GBytes) saved = reader_chain_state(reader, chain, NULL), expected = chain_state(&moment, chain);
        assert_true(g_bytes_equal(saved, expected));
    }
}

static void test_saving_chains_spares_those_committed(void **state)
{
    Bench *bench = *state;
    int moment = 1;
    writer_set_chain_source(bench->writer, (ChainSource){chain_state, &moment});
    assert_true(writer_reserve(bench->writer, (Capacity){.rank_bytes = 5000}, &bench->checkpoint, &bench->error));
    bench->checkpoint.receipts = g_new(Receipt, CHAINS);
    for (moment = 2; moment < 5; moment++) {
        assert_true(writer_save_chains(bench->writer, bench->checkpoint.receipts, &bench->error));
        assert_chain_states(bench, moment - 1);
        assert_true(writer_commit(bench->writer, &bench->checkpoint, &bench->error));
        assert_chain_states(bench, moment);
    }
    assert_true(writer_finish(bench->writer, &bench->checkpoint, &bench->error));
    assert_chain_states(bench, moment);
}

static void test_statistics_can_be_left_out_and_brought_back(void **state)
{
    Bench *bench = *state;
    advance_all(bench, DRAWS_WARMUP, 4);
    assert_true(writer_reserve(bench->writer, (Capacity){.omitted = 2}, &bench->checkpoint, &bench->error));
    g_autoptr(Reader) reader = reader_open(bench->path, NULL);
    assert_int_equal(schema_find_statistic(reader_header(reader)->schema, "n_steps"), -1);
    assert_true(reader_verify(reader, NULL));
    restart(bench, true);
    advance_all(bench, DRAWS_WARMUP, 1);
    assert_true(writer_finish(bench->writer, &bench->checkpoint, &bench->error));
    const Schema *schema = bench->header.schema;
    const size_t last = schema->column_count - 1;
    assert_near(read_one(bench, DRAWS_WARMUP, "n_steps", 1, 3), -1, 0);
    assert_near(read_one(bench, DRAWS_WARMUP, "n_steps", 1, 4), value_at(schema, DRAWS_WARMUP, 1, 4, last - 2), 0);
    assert_near(read_one(bench, DRAWS_WARMUP, "iteration", 1, 3), value_at(schema, DRAWS_WARMUP, 1, 3, last), 0);
}

static void test_any_flipped_bit_of_a_draw_is_caught(void **state)
{
    Bench *bench = *state;
    advance_all(bench, DRAWS_POSTERIOR, 3);
    assert_true(writer_finish(bench->writer, &bench->checkpoint, &bench->error));
    const Layout *layout = &bench->writer->current.layout;
    g_auto(File) file = {-1, bench->path};
    assert_true(file_open(&file, bench->path, O_RDWR, NULL));
    for (int bit = 0; bit < 64; bit++) {
        const uint64_t address = layout->variables[DRAWS_POSTERIOR][bit % 6] + sizeof(double) * (bit % 9);
        uint64_t word = 0;
        assert_true(file_read(&file, address, &word, sizeof word, NULL));
        assert_true(file_write(&file, address, &(uint64_t){word ^ (uint64_t)1 << bit}, sizeof word, NULL));
        assert_false(checksums_verify(layout, &file, DRAWS_POSTERIOR, 0, 0, 3, NULL) &&
                     checksums_verify(layout, &file, DRAWS_POSTERIOR, 1, 0, 3, NULL) &&
                     checksums_verify(layout, &file, DRAWS_POSTERIOR, 2, 0, 3, NULL));
        assert_true(file_write(&file, address, &word, sizeof word, NULL));
    }
}

static void test_a_state_beyond_4_gib_comes_back(void **state)
{
    if (!g_getenv("MCMC_LONG"))
        skip();
    Bench *bench = *state;
    const size_t size = ((size_t)1 << 32) + 5;
    char *bytes = g_malloc0(size);
    bytes[size - 1] = 1;
    g_bytes_unref(bench->checkpoint.state);
    bench->checkpoint.state = g_bytes_new_take(bytes, size);
    assert_true(writer_finish(bench->writer, &bench->checkpoint, &bench->error));
    g_autoptr(Reader) reader = reader_open(bench->path, NULL);
    g_autoptr(GBytes) saved = reader_state(reader, NULL);
    assert_true(g_bytes_equal(saved, bench->checkpoint.state));
}

static void test_uncommitted_draws_do_not_outlive_a_restart(void **state)
{
    Bench *bench = *state;
    advance_all(bench, DRAWS_POSTERIOR, 5);
    assert_true(writer_commit(bench->writer, &bench->checkpoint, &bench->error));
    advance(bench, DRAWS_POSTERIOR, 0, 2);
    bench->checkpoint.counts[DRAWS_POSTERIOR][0] = 5;
    restart(bench, true);
    advance(bench, DRAWS_POSTERIOR, 1, 1);
    assert_true(isnan(read_one(bench, DRAWS_POSTERIOR, "phase", 0, 5)));
    assert_true(isnan(read_one(bench, DRAWS_POSTERIOR, "diverging", 0, 5)));
}

static void test_demotion_thins_the_posterior_into_the_warmup(void **state)
{
    Bench *bench = *state;
    const Schema *schema = bench->header.schema;
    advance_all(bench, DRAWS_WARMUP, 4);
    advance(bench, DRAWS_WARMUP, 2, 1);
    advance_all(bench, DRAWS_POSTERIOR, 11);
    for (int chain = 0; chain < CHAINS; chain++) {
        bench->checkpoint.counts[DRAWS_POSTERIOR][chain] = 0;
        bench->checkpoint.counts[DRAWS_WARMUP][chain] += 3;
    }
    assert_true(writer_demote(bench->writer, (Demotion){3, 3, 100, 6}, &bench->checkpoint, &bench->error));
    assert_near(read_one(bench, DRAWS_WARMUP, "z[Île]", 2, 4), value_at(schema, DRAWS_WARMUP, 2, 4, 2), 0);
    assert_near(read_one(bench, DRAWS_WARMUP, "z[Île]", 2, 5), value_at(schema, DRAWS_POSTERIOR, 2, 2, 2), 0);
    assert_near(read_one(bench, DRAWS_WARMUP, "b[2]", 0, 6), value_at(schema, DRAWS_POSTERIOR, 0, 8, 4), 0);
    assert_near(read_one(bench, DRAWS_WARMUP, "iteration", 0, 6), 112, 0);
    assert_true(isnan(read_one(bench, DRAWS_POSTERIOR, "phase", 0, 0)));
}

/* A commit is torn after each of its bytes in turn, from the front and from the back. */
static void test_a_torn_slot_leaves_the_checkpoint_before(void **state)
{
    Bench *bench = *state;
    for (int commit = 0; commit < 2; commit++) {
        advance_all(bench, DRAWS_POSTERIOR, 2);
        assert_true(writer_commit(bench->writer, &bench->checkpoint, &bench->error));
    }
    advance_all(bench, DRAWS_POSTERIOR, 2);
    g_auto(File) file = {-1, bench->path};
    RunHeader header = {0};
    Layout layout = {0};
    assert_true(skeleton_read(&file, &header, &layout, NULL));
    file_close(&file);
    assert_true(file_open(&file, bench->path, O_RDWR, NULL));

    char before[200], after[sizeof before];
    const uint64_t slot = layout.slots[1];
    assert_true(file_read(&file, slot, before, sizeof before, NULL));
    assert_true(writer_commit(bench->writer, &bench->checkpoint, &bench->error));
    assert_true(file_read(&file, slot, after, sizeof after, NULL));
    assert_memory_not_equal(before, after, sizeof before);
    for (size_t tear = 0; tear < 2 * sizeof before; tear++) {
        char torn[sizeof before];
        for (size_t i = 0; i < sizeof torn; i++)
            torn[i] = (i < tear / 2) == tear % 2 ? after[i] : before[i];
        assert_true(file_write(&file, slot, torn, sizeof torn, NULL));
        g_autoptr(Reader) reader = reader_open(bench->path, NULL);
        assert_non_null(reader);
        assert_int_equal(reader_draws(reader, DRAWS_POSTERIOR), memcmp(torn, after, sizeof torn) == 0 ? 6 : 4);
    }
    layout_clear(&layout);
    run_header_clear(&header);
}

/* Whatever part of the file is spoilt, it is refused as bad input or reads as before. This file has no draws. */
static void test_damage_is_refused_or_harmless(void **state)
{
    Bench *bench = *state;
    assert_true(writer_finish(bench->writer, &bench->checkpoint, &bench->error));
    g_autofree char *whole = NULL;
    size_t size = 0;
    assert_true(g_file_get_contents(bench->path, &whole, &size, NULL));
    g_autoptr(GRand) random = g_rand_new_with_seed(2);
    int refused = 0;
    for (int trial = 0; trial < 400; trial++) {
        g_autofree char *spoilt = g_memdup2(whole, size);
        const size_t place = g_rand_int_range(random, 0, size);
        for (size_t i = place; i < MIN(size, place + (1 << trial % 12)); i++)
            spoilt[i] = (char)(trial % 2 ? g_rand_int(random) : 0);
        assert_true(g_file_set_contents_full(bench->path, spoilt, trial % 10 ? size : place, 0, 0666, NULL));
        g_autoptr(GError) error = NULL;
        g_autoptr(Reader) reader = reader_open(bench->path, &error);
        refused += !reader;
        if (reader)
            assert_true(json_equal(reader_checkpoint(reader)->record, bench->checkpoint.record) &&
                        json_equal(reader_header(reader)->provenance, bench->header.provenance));
        else
            assert_int_equal(error_status(error), EXIT_BAD_INPUT);
    }
    assert_true(refused > 40);
}

static void test_a_link_and_the_permissions_survive(void **state)
{
    Bench *bench = *state;
    g_autofree char *target = g_build_filename(bench->folder, "elsewhere.h5", NULL);
    assert_int_equal(symlink("elsewhere.h5", bench->path), 0);
    restart(bench, false);
    advance_all(bench, DRAWS_POSTERIOR, 1);
    assert_int_equal(chmod(target, 0600), 0);
    assert_true(writer_finish(bench->writer, &bench->checkpoint, &bench->error));
    assert_true(g_file_test(bench->path, G_FILE_TEST_IS_SYMLINK));
    struct stat about;
    assert_int_equal(stat(target, &about), 0);
    assert_int_equal(about.st_mode & ACCESSPERMS, 0600);
    g_remove(target);
}

static const char *run_state(const Bench *bench)
{
    g_autoptr(Reader) reader = reader_open(bench->path, NULL);
    return g_intern_string(reader_run_state(reader));
}

static void test_the_lease_tells_running_from_killed(void **state)
{
    Bench *bench = *state;
    g_autoptr(Lease) lease = lease_acquire(bench->path, NULL);
    advance_all(bench, DRAWS_POSTERIOR, 1);
    assert_true(lease_check(lease, NULL));
    assert_string_equal(run_state(bench), "running");
    g_clear_pointer(&lease, lease_release);
    assert_string_equal(run_state(bench), "killed");
}

int main(void)
{
    store_start();
    g_setenv("OMPI_MCA_sharedfp", "^sm", FALSE);
    MPI_Init(NULL, NULL);
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(test_random_histories_keep_every_draw),
        TEST(test_header_and_state_come_back),
        TEST(test_uncommitted_draws_do_not_outlive_a_restart),
        TEST(test_demotion_thins_the_posterior_into_the_warmup),
        TEST(test_a_torn_slot_leaves_the_checkpoint_before),
        TEST(test_damage_is_refused_or_harmless),
        TEST(test_a_link_and_the_permissions_survive),
        TEST(test_the_lease_tells_running_from_killed),
        TEST(test_a_state_beyond_4_gib_comes_back),
        TEST(test_saving_chains_spares_those_committed),
        TEST(test_statistics_can_be_left_out_and_brought_back),
        TEST(test_any_flipped_bit_of_a_draw_is_caught),
    };
    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    MPI_Finalize();
    return failures;
}
