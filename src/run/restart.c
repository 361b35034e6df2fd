#include "run/restart.h"

#include <inttypes.h>

#include "method/auto.h"
#include "numeric/dense.h"
#include "run/record.h"
#include "run/warm_start.h"

/* Smaller changes in a log density are rounding, as from another compiler or CPU. */
static const double ROUNDING = 0.01;

static bool refuse(const char *path, int64_t draws, const char *change, GError **error)
{
    if (draws < WARM_START_FEWEST_DRAWS)
        return fail_input(error,
                          "%s holds the warm-up of something else: %s.\nAdd --overwrite to discard it, or choose "
                          "another output (-o).",
                          path, change);
    /* In a config, a relative path would start at the config's folder. */
    g_autofree char *absolute = g_canonicalize_filename(path, NULL);
    return fail_input(error,
                      "%s holds a run of something else: %s.\nTo sample the new version and skip most of its warm-up, "
                      "choose another output (-o) and add `warm_start = %s` to [sampler]. --overwrite discards the old "
                      "draws.",
                      path, change, absolute);
}

static void list_change(GString *changes, size_t *count, const char *name, const char *what)
{
    const size_t most = 8;
    if (++*count <= most)
        g_string_append_printf(changes, "%s%s %s", changes->len ? "; " : "", name, what);
    else if (*count == most + 1)
        g_string_append(changes, "; and more");
}

static void compare_fingerprints(json_t *before, json_t *now, GString *changes)
{
    size_t count = 0;
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach(now, name, value)
    {
        if (!json_equal(value, json_object_get(before, name)))
            list_change(changes, &count, name, json_object_get(before, name) ? "has changed" : "is new");
    }
    json_object_foreach(before, name, value)
    {
        if (!json_object_get(now, name))
            list_change(changes, &count, name, "is gone");
    }
}

static void compare_schemas(const Schema *before, const Schema *now, GString *changes)
{
    for (size_t c = 0; c < MAX(before->column_count, now->column_count) && !changes->len; c++) {
        const char *old = c < before->column_count ? before->columns[c].name : "nothing";
        const char *new = c < now->column_count ? now->columns[c].name : "nothing";
        if (!g_str_equal(old, new))
            g_string_printf(changes, "it stores %s where this config has %s", old, new);
    }
}

bool restart_check_config(const Reader *reader, const Config *config, const Target *target, const Schema *schema,
                          uint64_t *seed, int *chains, GError **error)
{
    const RunSettings *run = &config->settings.run;
    const RunHeader *header = reader_header(reader);
    if (json_object_get(header->provenance, "reweighted_from"))
        return fail_input(error, "%s holds reweighted draws, which cannot be continued. Choose another output (-o).",
                          run->output);
    *seed = json_integer_value(json_object_get(header->provenance, "seed"));
    *chains = header->chains;

    g_autoptr(GString) changes = g_string_new(NULL);
    g_autoptr(json_t) fingerprint = record_fingerprint(config, target);
    compare_fingerprints(json_object_get(header->provenance, "fingerprint"), fingerprint, changes);
    compare_schemas(header->schema, schema, changes);
    if (!changes->len && run->seed != UNSET && (uint64_t)run->seed != *seed)
        g_string_printf(changes, "its seed is %" PRIu64 ", not %" PRId64, *seed, run->seed);
    if (!changes->len && run->chains != UNSET && run->chains != *chains)
        g_string_printf(changes, "it has %d chains, not %" PRId64, *chains, run->chains);
    return !changes->len || refuse(run->output, reader_draws(reader, DRAWS_POSTERIOR), changes->str, error);
}

bool restart_restore(Reader *reader, const char *path, RunState *state, GError **error)
{
    g_autoptr(GBytes) packed = reader_state(reader, error);
    if (!packed)
        return false;
    if (!g_bytes_get_size(packed))
        return fail_input(error, "%s holds draws but no sampler to continue. Choose another output (-o).", path);
    Pack pack = pack_reader(packed);
    run_state_pack(state, &pack);
    if (pack.overrun || pack.left)
        return fail_input(error, "the sampler's state in %s does not fit this config. Its draws can still be read.",
                          path);
    run_state_resume(state);
    state->seconds_before = json_number_value(json_object_get(reader_checkpoint(reader)->record, "seconds"));
    return true;
}

static bool is_same(double before, double now, double tolerance)
{
    return before == now || (isnan(before) && isnan(now)) || fabs(before - now) <= tolerance + 1e-9 * fabs(before);
}

/* Rows alternate between a saved point and the same point evaluated now. */
static bool compare_rows(const RunState *state, const double *rows, const char *path, GError **error)
{
    const Target *target = state->context.target;
    const size_t pairs = state->context.chains;
    const Schema *schema = target->schema;
    const size_t width = schema->column_count, derived_end = schema_columns_through(schema, ROLE_DERIVED);
    /* Backwards, so that a term is named rather than the total. */
    for (size_t column = width; column-- > target->dim;) {
        double size = 0;
        for (size_t pair = 0; pair < pairs; pair++)
            size = fmax(size, isfinite(rows[2 * pair * width + column]) ? fabs(rows[2 * pair * width + column]) : 0);
        for (size_t pair = 0; pair < pairs; pair++) {
            const double *before = rows + 2 * pair * width, *now = before + width;
            if (is_same(before[column], now[column], column < derived_end ? ROUNDING / 10 * size : ROUNDING))
                continue;
            g_autofree char *point = schema_format_point(schema, before, target->dim);
            g_autofree char *change = g_strdup_printf("the likelihood has changed. %s was %.10g and is now %.10g at %s",
                                                      schema->columns[column].name, before[column], now[column], point);
            return refuse(path, state->chains[0].stored[DRAWS_POSTERIOR], change, error);
        }
    }
    return true;
}

static bool compare_points(const RunState *state, const Points *points, const char *path, GError **error)
{
    Target *target = state->context.target;
    const int count = state->context.chains;
    const size_t width = target->schema->column_count;
    g_autofree double *rows = dense_new(2 * count * width);
    for (int c = 0; c < count; c++) {
        target_describe(target, state->chains[c].walker.point, 1, rows + 2 * c * width, width);
        target_describe(target, points_at(points, c), 1, rows + (2 * c + 1) * width, width);
    }
    return compare_rows(state, rows, path, error);
}

bool restart_check_likelihood(Scheduler *scheduler, const RunState *state, const char *path, Interrupt *interrupt,
                              GError **error)
{
    const MethodContext *context = &state->context;
    if (!context->target->plugins || !sampler_has_started(state->method))
        return true;
    g_autoptr(Points) points = points_new(context->target);
    for (int c = 0; c < context->chains; c++)
        points_add(points, state->chains[c].walker.point->theta, 1);
    return evaluate_points(scheduler, points, &(Supervisor){0}, interrupt, error) &&
           (*interrupt || compare_points(state, points, path, error));
}
