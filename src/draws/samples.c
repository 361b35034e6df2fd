#include "draws/samples.h"

#include <string.h>

#include "draws/getdist_files.h"
#include "draws/internal.h"
#include "numeric/dense.h"
#include "stats/sort.h"

/* Weights become repeats. To bound the work, rows get at most this many on average, and fewer in a large set. */
enum { MOST_REPEATS = 200, LARGE_SET = 1 << 22, MOST_REPEATS_IF_LARGE = 4 };

enum { READ_AHEAD_VALUES = 1 << 22 }; /* 32 MB */

#define NOTABLY_UNEVEN 1.25 /* the mean length over the shortest */

/* People also give a root as their shell completes it, "root_" or "root.", or name one of its files. */
static char *find_root(const char *path)
{
    const char *const endings[] = {"", ".txt", ".paramnames", "_", "."};
    for (size_t i = 0; i < G_N_ELEMENTS(endings); i++) {
        if (!g_str_has_suffix(path, endings[i]))
            continue;
        g_autofree char *root = g_strndup(path, strlen(path) - strlen(endings[i]));
        g_autoptr(GPtrArray) files = getdist_chain_files(root);
        if (files->len)
            return g_steal_pointer(&root);
    }
    return NULL;
}

static bool load(Samples *samples, const char *path, double burn_in, GError **error)
{
    const bool is_run = g_file_test(path, G_FILE_TEST_IS_REGULAR) && !g_str_has_suffix(path, ".txt") &&
                        !g_str_has_suffix(path, ".paramnames");
    g_autofree char *root = is_run ? NULL : find_root(path);
    samples->name = g_filename_display_basename(root ? root : path);
    if (root)
        return samples_load_text(samples, root, burn_in, error);
    if (!is_run && !g_str_has_suffix(path, ".h5"))
        return fail_input(error, "%s is neither a run's .h5 file nor the root of text chains, such as %s_1.txt", path,
                          path);
    if (g_str_has_suffix(samples->name, ".h5"))
        *strrchr(samples->name, '.') = '\0';
    if (burn_in > 0)
        notes_add(samples->notes, "--burn-in was not applied to %s: a run keeps its warm-up apart.", samples->name);
    return samples_load_run(samples, path, error);
}

static void note_uneven(Samples *samples)
{
    const size_t shortest = samples_even_length(samples);
    size_t all = 0;
    for (int chain = 0; chain < samples->chains; chain++)
        all += samples_chain_length(samples, chain);
    if ((double)all > NOTABLY_UNEVEN * (double)shortest * samples->chains)
        notes_add(
            samples->notes,
            "The chains differ in length. For R-hat and ESS each is thinned evenly to the %zu draws of the shortest.",
            shortest);
}

Samples *samples_open(const char *path, double burn_in, GError **error)
{
    if (burn_in < 0 || burn_in >= 1) {
        fail_input(error, "--burn-in is the fraction of each chain to drop, from 0 to below 1, not %g", burn_in);
        return NULL;
    }
    g_autoptr(Samples) samples = g_new0(Samples, 1);
    samples->path = g_strdup(path);
    samples->notes = g_ptr_array_new_with_free_func(g_free);
    if (!load(samples, path, burn_in, error))
        return NULL;
    if (!samples->independent)
        note_uneven(samples);
    samples->parameters = schema_columns_through(samples->schema, ROLE_PARAMETER);
    samples->quantities = schema_columns_through(samples->schema, ROLE_DERIVED);
    return g_steal_pointer(&samples);
}

void samples_close(Samples *samples)
{
    if (!samples)
        return;
    for (int kind = 0; kind < DRAWS_KINDS && samples->source; kind++)
        g_free(samples->source->ahead[kind].values);
    if (samples->source)
        samples->source->close(samples->source);
    if (samples->is_view) {
        g_free(samples);
        return;
    }
    for (int kind = 0; kind < DRAWS_KINDS; kind++) {
        g_free(samples->rows[kind].starts);
        g_free(samples->rows[kind].weights);
    }
    json_decref(samples->record);
    json_decref(samples->provenance);
    g_ptr_array_unref(samples->notes);
    g_strfreev(samples->chain_names);
    g_free(samples->path);
    g_free(samples->name);
    g_free(samples);
}

bool samples_require_draws(const Samples *samples, GError **error)
{
    return samples->rows[DRAWS_POSTERIOR].count ||
           fail_input(error, "%s has no draws yet: it has not finished its warm-up", samples->name);
}

ptrdiff_t samples_statistic(const Samples *samples, const char *name)
{
    return schema_find_statistic(samples->schema, name);
}

bool samples_read_stretch(const Samples *samples, Stretch stretch, double *values, GError **error)
{
    return !stretch.rows || samples->source->read(samples->source, stretch, values, error);
}

static bool read_columns(const Samples *samples, DrawKind kind, size_t first, size_t count, double *values,
                         GError **error)
{
    const Rows *rows = &samples->rows[kind];
    for (int chain = 0; chain < samples->chains; chain++) {
        const Stretch stretch = {kind, chain, 0, rows_in_chain(rows, chain), first, count};
        if (!samples_read_stretch(samples, stretch, values + rows->starts[chain] * count, error))
            return false;
    }
    return true;
}

/* The file interleaves a vector's elements, so that several cost no more to read than one. */
bool samples_read(const Samples *samples, DrawKind kind, size_t column, double *values, GError **error)
{
    const Rows *rows = &samples->rows[kind];
    if (!rows->count)
        return true;
    ReadAhead *ahead = &samples->source->ahead[kind];
    if (column < ahead->first_column || column >= ahead->first_column + ahead->columns) {
        const Variable *variable = &samples->schema->variables[samples->schema->columns[column].variable];
        const size_t count = MIN(variable->first_column + variable->length - column, READ_AHEAD_VALUES / rows->count);
        if (count <= 1)
            return read_columns(samples, kind, column, 1, values, error);
        *ahead = (ReadAhead){column, 0, g_renew(double, ahead->values, count * rows->count)};
        if (!read_columns(samples, kind, column, count, ahead->values, error))
            return false;
        ahead->columns = count;
    }
    for (int chain = 0; chain < samples->chains; chain++) {
        const size_t start = rows->starts[chain], length = rows_in_chain(rows, chain);
        memcpy(values + start, ahead->values + start * ahead->columns + (column - ahead->first_column) * length,
               length * sizeof *values);
    }
    return true;
}

static double weight_between(const Rows *rows, size_t first, size_t end)
{
    if (!rows->weights)
        return (double)(end - first);
    double weight = 0;
    for (size_t row = first; row < end; row++)
        weight += rows->weights[row];
    return weight;
}

double samples_weight(const Samples *samples)
{
    return weight_between(&samples->rows[DRAWS_POSTERIOR], 0, samples->rows[DRAWS_POSTERIOR].count);
}

double samples_kish_ess(const Samples *samples)
{
    const Rows *rows = &samples->rows[DRAWS_POSTERIOR];
    const double weight = samples_weight(samples);
    return rows->weights ? weight * weight / dense_dot(rows->weights, rows->weights, rows->count) : weight;
}

double samples_chain_weight(const Samples *samples, int chain)
{
    const Rows *rows = &samples->rows[DRAWS_POSTERIOR];
    return weight_between(rows, rows->starts[chain], rows->starts[chain + 1]);
}

size_t samples_chain_length(const Samples *samples, int chain)
{
    const size_t rows = rows_in_chain(&samples->rows[DRAWS_POSTERIOR], chain);
    const size_t most = CLAMP(LARGE_SET / (size_t)samples->chains, MOST_REPEATS_IF_LARGE * rows, MOST_REPEATS * rows);
    return (size_t)fmin(ceil(samples_chain_weight(samples, chain)), (double)most);
}

size_t samples_even_length(const Samples *samples)
{
    size_t length = SIZE_MAX;
    for (int chain = 0; chain < samples->chains; chain++) {
        const size_t own = samples_chain_length(samples, chain);
        length = MIN(length, own);
    }
    return length;
}

static void resample(const Samples *samples, int chain, const double *values, size_t length, double *even)
{
    const Rows *rows = &samples->rows[DRAWS_POSTERIOR];
    const size_t first = rows->starts[chain], count = rows_in_chain(rows, chain);
    if (!rows->weights && length == count)
        memcpy(even, values + first, length * sizeof *even);
    else
        resample_evenly(values + first, rows->weights ? rows->weights + first : NULL, count, even, length);
}

void samples_chain(const Samples *samples, int chain, const double *values, double *even)
{
    const size_t length = samples_chain_length(samples, chain);
    if (length)
        resample(samples, chain, values, length, even);
}

void samples_even(const Samples *samples, const double *values, double *even)
{
    const size_t length = samples_even_length(samples);
    for (int chain = 0; length && chain < samples->chains; chain++)
        resample(samples, chain, values, length, even + (size_t)chain * length);
}
