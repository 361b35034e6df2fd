#include "store/reader.h"

#include "base/memory.h"
#include "store/internal.h"
#include "store/lease.h"

/* A writer that commits twice while we read spoils both slots for us, so one failure proves nothing. */
enum { SLOT_ATTEMPTS = 20 };

struct Reader {
    char *path;
    File file;
    RunHeader header;
    Layout layout;
    Checkpoint checkpoint;
    int *checked[DRAWS_KINDS]; /* for each chain and stretch of CHECKED_DRAWS: a lock, and whether it has passed */
    size_t stretches[DRAWS_KINDS];
    char *host; /* of the job that is alive on it, if there is one */
};

static bool read_checkpoint(const Reader *reader, Checkpoint *checkpoint, GError **error)
{
    for (int attempt = 0; attempt < SLOT_ATTEMPTS; attempt++)
        if (slot_read_newest(&reader->layout, &reader->file, checkpoint))
            return true;
    return fail_input(error, "%s is damaged: no checkpoint in it passes its checksum", reader->path);
}

Reader *reader_open(const char *path, GError **error)
{
    g_autoptr(Reader) reader = g_new0(Reader, 1);
    reader->path = g_strdup(path);
    reader->file = (File){-1, reader->path};
    /* Asking before and after keeps a job that ends or starts meanwhile from looking killed. */
    reader->host = lease_holder(path);
    if (reader->host && !g_file_test(path, G_FILE_TEST_EXISTS)) {
        fail_input(error, "%s is not there yet: a job on %s is starting it", path, reader->host);
        return NULL;
    }
    if (!skeleton_read(&reader->file, &reader->header, &reader->layout, error))
        return NULL;
    if (!read_checkpoint(reader, &reader->checkpoint, error))
        return NULL;
    if (reader->layout.format == 1)
        format_1_upgrade_record(reader->header.schema, reader->checkpoint.record);
    g_clear_pointer(&reader->checkpoint.state, g_bytes_unref);
    for (DrawKind kind = 0; kind < DRAWS_KINDS; kind++) {
        reader->stretches[kind] = checkpoint_most(&reader->checkpoint, reader->header.chains, kind) / CHECKED_DRAWS + 1;
        reader->checked[kind] = g_new0(int, (reader->stretches[kind] * reader->header.chains));
    }
    if (!reader->host)
        reader->host = lease_holder(path);
    g_autofree char *crash = reader->host ? NULL : lease_crash_report(path);
    if (crash)
        json_object_update_new(reader->checkpoint.record, json_pack("{ss ss}", "state", "failed", "message", crash));
    return g_steal_pointer(&reader);
}

void reader_close(Reader *reader)
{
    if (!reader)
        return;
    checkpoint_clear(&reader->checkpoint);
    layout_clear(&reader->layout);
    run_header_clear(&reader->header);
    file_close(&reader->file);
    for (DrawKind kind = 0; kind < DRAWS_KINDS; kind++)
        g_free(reader->checked[kind]);
    FREE_ALL(reader->host, reader->path, reader);
}

const RunHeader *reader_header(const Reader *reader)
{
    return &reader->header;
}

const Checkpoint *reader_checkpoint(const Reader *reader)
{
    return &reader->checkpoint;
}

GBytes *reader_state(Reader *reader, GError **error)
{
    Checkpoint checkpoint = {0};
    if (!read_checkpoint(reader, &checkpoint, error))
        return NULL;
    GBytes *state = checkpoint.state ? g_bytes_ref(checkpoint.state) : g_bytes_new(NULL, 0);
    checkpoint_clear(&checkpoint);
    return state;
}

GBytes *reader_chain_state(Reader *reader, int chain, GError **error)
{
    const Receipt *receipts = reader->checkpoint.receipts;
    return chain_state_read(&reader->layout, &reader->file, receipts ? receipts[chain] : (Receipt){0}, error);
}

int64_t reader_draws(const Reader *reader, DrawKind kind)
{
    return checkpoint_fewest(&reader->checkpoint, reader->header.chains, kind);
}

const char *reader_run_state(const Reader *reader)
{
    const char *state = json_string_value(json_object_get(reader->checkpoint.record, "state"));
    if (state && !g_str_equal(state, "running"))
        return state;
    return reader->host ? "running" : "killed";
}

const char *reader_host(const Reader *reader)
{
    return reader->host;
}

/* Each stretch is checked once, when it is first read. */
static bool verify(Reader *reader, DrawKind kind, int chain, int64_t first, int64_t end, GError **error)
{
    enum { LOCK_BIT = 0, PASSED = 2 };
    const int64_t committed = reader->checkpoint.counts[kind][chain];
    bool sound = true;
    for (first -= first % CHECKED_DRAWS; sound && first < MIN(end, committed); first += CHECKED_DRAWS) {
        int *checked = &reader->checked[kind][chain * reader->stretches[kind] + first / CHECKED_DRAWS];
        g_bit_lock(checked, LOCK_BIT);
        sound =
            g_atomic_int_get(checked) & PASSED || checksums_verify(&reader->layout, &reader->file, kind, chain, first,
                                                                   MIN(first + CHECKED_DRAWS, committed), error);
        g_atomic_int_or(checked, sound ? PASSED : 0);
        g_bit_unlock(checked, LOCK_BIT);
    }
    return sound;
}

bool reader_verify(Reader *reader, GError **error)
{
    for (DrawKind kind = 0; kind < DRAWS_KINDS; kind++)
        for (int chain = 0; chain < reader->header.chains; chain++)
            if (!verify(reader, kind, chain, 0, INT64_MAX, error))
                return false;
    return true;
}

bool reader_read(Reader *reader, Block block, double *values, GError **error)
{
    for (int chain = block.first_chain; chain < block.first_chain + block.chains; chain++)
        if (!verify(reader, block.kind, chain, block.first_draw, block.first_draw + block.draws, error))
            return false;
    return layout_read_block(&reader->layout, &reader->file, block, values, error);
}
