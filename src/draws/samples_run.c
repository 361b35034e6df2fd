/* A run's file as Samples. */
#include "draws/internal.h"
#include "store/reader.h"

typedef struct {
    SampleSource source;
    Reader *reader;
    Schema *schema;       /* the variables that are shown */
    size_t *file_columns; /* for each of its columns */
} RunSource;

static bool read_run(SampleSource *source, Stretch stretch, double *values, GError **error)
{
    const RunSource *run = (RunSource *)source;
    const size_t *columns = run->file_columns + stretch.first_column;
    for (size_t done = 0, count; done < stretch.columns; done += count) {
        for (count = 1; done + count < stretch.columns && columns[done + count] == columns[done] + count;)
            count++;
        const Block block = {
            .kind = stretch.kind,
            .first_column = columns[done],
            .columns = count,
            .first_chain = stretch.chain,
            .chains = 1,
            .first_draw = (int64_t)stretch.first_row,
            .draws = (int64_t)stretch.rows,
        };
        if (!reader_read(run->reader, block, values + done * stretch.rows, error))
            return false;
    }
    return true;
}

/* Whether it is a parameter that was sampled through a latent one, such as NAME__unit. */
static bool has_latent(const Schema *stored, const Variable *variable)
{
    g_autofree char *prefix = g_strconcat(variable->name, "__", NULL);
    for (size_t v = 0; v < stored->variable_count && stored->variables[v].role == ROLE_PARAMETER; v++)
        if (stored->variables[v].place == PLACE_UNCONSTRAINED && g_str_has_prefix(stored->variables[v].name, prefix))
            return true;
    return false;
}

/* Counts the variables up to the last parameter. Those with a latent one come first among the derived quantities. */
static size_t count_parameters(const Schema *stored)
{
    size_t count = 0;
    while (count < stored->variable_count &&
           (stored->variables[count].role == ROLE_PARAMETER || has_latent(stored, &stored->variables[count])))
        count++;
    return count;
}

static void choose_variables(RunSource *run, const Schema *stored)
{
    /* Unconstrained values stand in for the parameters only where there is no other. */
    bool has_parameter = false;
    const size_t parameters = count_parameters(stored);
    for (size_t v = 0; v < parameters; v++)
        has_parameter |= stored->variables[v].place == PLACE_USUAL;
    run->schema = schema_new();
    run->file_columns = g_new(size_t, stored->column_count);
    for (const Variable *variable = stored->variables; variable < stored->variables + stored->variable_count;
         variable++) {
        if (variable->place == PLACE_NOWHERE || (variable->place == PLACE_UNCONSTRAINED && has_parameter))
            continue;
        for (size_t e = 0; e < variable->length; e++)
            run->file_columns[run->schema->column_count + e] = variable->first_column + e;
        Variable shown = *variable;
        shown.role = variable < stored->variables + parameters ? ROLE_PARAMETER : variable->role;
        schema_add_copy(run->schema, stored, &shown);
    }
}

static void close_run(SampleSource *source)
{
    RunSource *run = (RunSource *)source;
    reader_close(run->reader);
    schema_free(run->schema);
    g_free(run->file_columns);
    g_free(run);
}

static void note_state(Samples *samples)
{
    static const struct {
        const char *state, *sentence;
    } unfinished[] = {
        {"running", "The run is still going."},
        {"stopped", "The run was stopped before it converged."},
        {"killed", "The run was killed before it converged."},
        {"failed", "The run failed before it converged."},
    };
    const char *draws = samples->rows[DRAWS_POSTERIOR].count ? "Only its committed draws are used."
                                                             : "It has committed no draws past its warm-up.";
    for (size_t i = 0; i < G_N_ELEMENTS(unfinished); i++)
        if (g_str_equal(samples->state, unfinished[i].state))
            notes_add(samples->notes, "%s %s", unfinished[i].sentence, draws);
}

static json_t *keep_object(json_t *object)
{
    return json_is_object(object) ? json_incref(object) : json_object();
}

bool samples_load_run(Samples *samples, const char *path, GError **error)
{
    Reader *reader = reader_open(path, error);
    if (!reader)
        return false;
    RunSource *source = g_new(RunSource, 1);
    *source = (RunSource){{.read = read_run, .close = close_run}, reader};
    samples->source = &source->source;

    const RunHeader *header = reader_header(reader);
    choose_variables(source, header->schema);
    samples->schema = source->schema;
    samples->stored = header->schema;
    samples->chains = header->chains;
    samples->state = reader_run_state(reader);
    samples->provenance = keep_object(header->provenance);
    samples->record = keep_object(reader_checkpoint(reader)->record);
    samples->chain_names = g_new0(char *, header->chains + 1);
    for (int chain = 0; chain < header->chains; chain++)
        samples->chain_names[chain] = g_strdup_printf("%d", chain);
    for (DrawKind kind = 0; kind < DRAWS_KINDS; kind++) {
        const size_t draws = (size_t)reader_draws(reader, kind);
        Rows *rows = &samples->rows[kind];
        *rows = (Rows){.count = draws * (size_t)header->chains, .starts = g_new(size_t, header->chains + 1)};
        for (int chain = 0; chain <= header->chains; chain++)
            rows->starts[chain] = draws * (size_t)chain;
    }
    note_state(samples);
    return true;
}
