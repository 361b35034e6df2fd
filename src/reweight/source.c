#include "reweight/source.h"

#include <string.h>

#include "base/fingerprint.h"
#include "numeric/dense.h"
#include "plugin/plugins.h"

enum { PAGE_NUMBERS = 1 << 20, MOST_SPOTS = 128 };

void page_clear(DrawBlock *page)
{
    g_clear_pointer(&page->rows, g_free);
}

bool source_turn(const Source *source, DrawBlock *page, size_t end, GError **error)
{
    const size_t first = page->first += page->count, draw = first % source->length, thin = source->thin;
    const size_t longest = MAX(1, PAGE_NUMBERS / source->width / thin);
    page->count = MIN(MIN(end - first, source->length - draw), longest);
    if (!page->count)
        return false;
    const size_t span = (page->count - 1) * thin + 1;
    const Block block = {DRAWS_POSTERIOR, 0, source->width, (int)(first / source->length), 1, (int64_t)(draw * thin),
                         (int64_t)span};
    g_autofree double *columns = dense_new(span * source->width);
    if (!reader_read(source->reader, block, columns, error))
        return false;
    page->rows = g_renew(double, page->rows, (page->count * source->width));
    for (size_t r = 0; r < page->count; r++)
        for (size_t c = 0; c < source->width; c++)
            page->rows[r * source->width + c] = columns[c * span + r * thin];
    return true;
}

static bool read_spots(Source *source, GError **error)
{
    source->spot_count = MIN(source->total, MOST_SPOTS);
    source->spots = dense_new(source->spot_count * source->width);
    for (size_t s = 0; s < source->spot_count; s++) {
        g_auto(DrawBlock) page = {(2 * s + 1) * source->total / (2 * source->spot_count)};
        if (!source_turn(source, &page, page.first + 1, error))
            return false;
        memcpy(source->spots + s * source->width, page.rows, source->width * sizeof *page.rows);
    }
    return true;
}

static bool describe(Source *source, GError **error)
{
    const RunHeader *header = reader_header(source->reader);
    const ptrdiff_t lp = schema_find_statistic(header->schema, "lp");
    const size_t draws = (size_t)reader_draws(source->reader, DRAWS_POSTERIOR), fewest = 4;
    if (!g_str_equal(reader_run_state(source->reader), "converged") || lp < 0)
        return fail_input(error, "%s has not converged (its state is %s), so its draws cannot be reweighted.",
                          source->path, reader_run_state(source->reader));
    const Variable *omitted = schema_omitted_parameter(header->schema);
    if (omitted)
        return fail_input(error, "%s omits the parameter %s, so its draws cannot be reweighted.", source->path,
                          omitted->name);
    if (draws / source->thin < fewest)
        return fail_input(error, "--thin %zu leaves too little of the %zu draws in each chain", source->thin, draws);
    source->schema = header->schema;
    source->provenance = header->provenance;
    source->record = reader_checkpoint(source->reader)->record;
    source->chains = header->chains;
    source->length = draws / source->thin;
    source->total = source->length * header->chains;
    source->dim = schema_columns_through(header->schema, ROLE_PARAMETER);
    source->width = schema_columns_through(header->schema, ROLE_STATISTIC);
    source->lp = (size_t)lp;
    return true;
}

Source *source_open(const char *path, size_t thin, GError **error)
{
    g_autoptr(Source) source = g_new(Source, 1);
    *source = (Source){path, reader_open(path, error), .thin = thin};
    return source->reader && describe(source, error) && read_spots(source, error) ? g_steal_pointer(&source) : NULL;
}

void source_free(Source *source)
{
    g_clear_pointer(&source->reader, reader_close);
    FREE_ALL(source->spots, source->places, source);
}

static bool check_bounds(const Source *source, const Column *old, const Column *new, GError **error)
{
    return (new->lower >= old->lower &&new->upper <= old->upper) ||
           fail_input(error,
                      "the new prior lets %s range from %.15g to %.15g, but %s has draws only from %.15g to %.15g, and "
                      "weights cannot make up the rest.\nKeep the old limits with lower= and upper=, or sample the new "
                      "model with `warm_start = %s` in [sampler].",
                      new->name, new->lower, new->upper, source->path, old->lower, old->upper, source->path);
}

bool source_match(Source *source, const Target *target, GError **error)
{
    if (target->stan || json_object_get(json_object_get(source->provenance, "fingerprint"), "stan"))
        return fail_input(error,
                          "a Stan program does not say where its prior has changed, so it cannot be reweighted. Sample "
                          "the new model with `warm_start = %s` in [sampler].",
                          source->path);
    g_autoptr(GHashTable) unmatched = g_hash_table_new(g_str_hash, g_str_equal);
    const Column *olds = source->schema->columns;
    for (size_t c = 0; c < source->dim; c++)
        g_hash_table_insert(unmatched, olds[c].name, (void *)&olds[c]);
    source->places = g_new(size_t, target->dim);
    for (size_t i = 0; i < target->dim; i++) {
        const Column *new = &target->schema->columns[i], *old = g_hash_table_lookup(unmatched, new->name);
        if (!old)
            return fail_input(error,
                              "%s did not sample %s, and weights cannot add a parameter. Fix it to a number, or sample "
                              "the new model with `warm_start = %s` in [sampler].",
                              source->path, new->name, source->path);
        if (!check_bounds(source, old, new, error))
            return false;
        source->places[i] = (size_t)(old - olds);
        g_hash_table_remove(unmatched, new->name);
    }
    for (size_t c = 0; c < source->dim; c++)
        if (g_hash_table_contains(unmatched, olds[c].name))
            return fail_input(
                error,
                "%s sampled %s, and weights cannot fix or remove a parameter. Keep its prior in [params], "
                "even if no likelihood uses it any more.",
                source->path, olds[c].name);
    return true;
}

void source_theta(const Source *source, const double *row, double *theta)
{
    for (size_t i = 0; i < source->dim; i++)
        theta[i] = row[source->places[i]];
}

static bool is_sampled(const Source *source, const char *name)
{
    for (size_t v = 0; v < source->schema->variable_count; v++) {
        const Variable *variable = &source->schema->variables[v];
        if (variable->role == ROLE_PARAMETER && g_str_equal(variable->name, name))
            return true;
    }
    return false;
}

/* An input that is gone has changed only what used it. */
static Changes kind_of(const Source *source, const FingerprintChange *change)
{
    if (g_str_equal(change->group, "params") && is_sampled(source, change->name))
        return CHANGED_PRIOR;
    if (g_str_equal(change->group, "prior"))
        return CHANGED_JOINT_PRIOR;
    if (g_str_equal(change->group, "likelihood"))
        return CHANGED_LIKELIHOOD;
    if (g_str_equal(change->group, "plugins"))
        return CHANGED_PLUGIN;
    return !change->now || g_str_equal(change->group, "order") ? 0 : CHANGED_INPUT;
}

bool source_has_plugin(const Source *source, const Target *target, const char *name)
{
    if (!target->plugins)
        return false;
    g_autoptr(json_t) fingerprint = json_object(), files = plugins_provenance(target->plugins);
    plugins_fingerprint(target->plugins, fingerprint);
    const json_t *old_file = json_object_get(json_object_get(source->provenance, "plugins"), name);
    const json_t *before = fingerprint_get(json_object_get(source->provenance, "fingerprint"), "plugins", name);
    return json_equal(before, fingerprint_get(fingerprint, "plugins", name)) &&
           json_equal(json_object_get(old_file, "sha256"), json_object_get(json_object_get(files, name), "sha256"));
}

Changes source_changes(const Source *source, const Target *target)
{
    g_autoptr(json_t) now = target_fingerprint(target);
    g_autoptr(GArray) differences = fingerprint_compare(json_object_get(source->provenance, "fingerprint"), now);
    Changes changes = 0;
    for (guint d = 0; d < differences->len; d++) {
        const FingerprintChange *change = &g_array_index(differences, FingerprintChange, d);
        changes |= change->before ? kind_of(source, change) : 0;
    }
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach(json_object_get(source->provenance, "plugins"), key, value)
    {
        if (!source_has_plugin(source, target, key))
            changes |= CHANGED_PLUGIN;
    }
    return changes;
}
