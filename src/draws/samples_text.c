/* GetDist text chains as Samples. They are parsed once, into a nameless temporary file that can be read by column. */
#include <errno.h>
#include <float.h>
#include <glib/gstdio.h>
#include <string.h>
#include <unistd.h>

#include "draws/getdist_files.h"
#include "draws/internal.h"
#include "table/matrix.h"

/* Some rows of one chain, stored column after column. */
typedef struct {
    size_t first_row, rows; /* counted over all chains */
} Slab;

typedef struct {
    size_t first_slab, first_row, burnt, rows;
} TextChain;

typedef struct {
    SampleSource source;
    Schema *schema;
    size_t *file_columns; /* of each column of the schema */
    size_t width;
    int spill;
    GArray *slabs, *chains;
    GArray *weights;   /* of every row, until they are shared out */
    GArray *densities; /* the log posterior of every row, likewise */
    ChainOrigin origin;
    char **header;
    const char *path; /* of the chain being parsed */
} TextSource;

static bool fail_spill(GError **error)
{
    return fail_running(error, "cannot keep the parsed chains in %s: %s; set TMPDIR to a folder with room",
                        g_get_tmp_dir(), g_strerror(errno ? errno : ENOSPC));
}

static bool read_text(SampleSource *source, Stretch stretch, double *values, GError **error)
{
    const TextSource *text = (TextSource *)source;
    const TextChain *chain = &g_array_index(text->chains, TextChain, stretch.chain);
    const size_t first = chain->first_row + (stretch.kind == DRAWS_POSTERIOR ? chain->burnt : 0) + stretch.first_row;
    const Slab *slab = &g_array_index(text->slabs, Slab, chain->first_slab);
    for (size_t row = first, end = first + stretch.rows; row < end; slab++) {
        const size_t slab_end = slab->first_row + slab->rows;
        if (slab_end <= row)
            continue;
        const size_t count = MIN(end, slab_end) - row, bytes = count * sizeof *values;
        for (size_t c = 0; c < stretch.columns; c++) {
            const size_t column = text->file_columns[stretch.first_column + c];
            const size_t place = slab->first_row * text->width + column * slab->rows + row - slab->first_row;
            double *into = values + c * stretch.rows + row - first;
            if (pread(text->spill, into, bytes, (off_t)(place * sizeof *values)) != (ssize_t)bytes)
                return fail_spill(error);
        }
        row += count;
    }
    return true;
}

static void close_text(SampleSource *source)
{
    TextSource *text = (TextSource *)source;
    if (text->spill >= 0)
        close(text->spill);
    schema_free(text->schema);
    g_free(text->file_columns);
    g_array_unref(text->slabs);
    g_array_unref(text->chains);
    g_clear_pointer(&text->weights, g_array_unref);
    g_clear_pointer(&text->densities, g_array_unref);
    g_strfreev(text->header);
    g_free(text);
}

static bool check_columns(TextSource *text, const Matrix *block, GError **error)
{
    if (block->columns <= GETDIST_QUANTITIES)
        return fail_input(error, "%s: a row must hold a weight, minus the log posterior, and the parameters",
                          text->path);
    if (text->width && block->columns != text->width)
        return fail_input(error, "%s has %zu columns, but the chains before it have %zu", text->path, block->columns,
                          text->width);
    text->width = block->columns;
    if (!block->names)
        return true;
    if (!g_regex_match_simple("^(w|wg?ts?|weight.*|mult.*)$", block->names[GETDIST_WEIGHT], G_REGEX_CASELESS, 0))
        return fail_input(error, "%s: the first column is `%s`, but in a GetDist chain it is the weight", text->path,
                          block->names[GETDIST_WEIGHT]);
    if (!text->header)
        text->header = g_strdupv(block->names);
    return g_strv_equal((const char *const *)text->header, (const char *const *)block->names) ||
           fail_input(error, "%s names other columns than the chains before it", text->path);
}

/* Rows of no weight are left out. */
static bool add_block(void *context, const Matrix *block, GError **error)
{
    TextSource *text = context;
    if (!check_columns(text, block, error))
        return false;
    Slab slab = {.first_row = text->weights->len};
    g_autofree const double **kept = g_new(const double *, block->rows);
    for (size_t r = 0; r < block->rows; r++) {
        const double *row = block->values + r * text->width, weight = row[GETDIST_WEIGHT];
        if (weight < 0 || !isfinite(weight))
            return fail_input(error, "%s: a row starts with %g, but the first column of a GetDist chain is a weight",
                              text->path, weight);
        if (weight > 0) {
            kept[slab.rows++] = row;
            g_array_append_val(text->weights, weight);
            g_array_append_vals(text->densities, &(double){-row[GETDIST_MINUS_LP]}, 1);
        }
    }
    g_autofree double *columns = g_new(double, slab.rows * text->width);
    for (size_t c = 0; c < text->width; c++)
        for (size_t r = 0; r < slab.rows; r++)
            columns[c * slab.rows + r] = c == GETDIST_MINUS_LP ? -text->origin.temperature * kept[r][c] : kept[r][c];
    g_array_append_val(text->slabs, slab);
    const size_t bytes = slab.rows * text->width * sizeof *columns;
    errno = 0;
    return write(text->spill, columns, bytes) == (ssize_t)bytes || fail_spill(error);
}

static bool add_chain(TextSource *text, const char *path, double burn_in, GPtrArray *names, GPtrArray *notes,
                      GError **error)
{
    TextChain chain = {.first_slab = text->slabs->len, .first_row = text->weights->len};
    bool cut = false;
    text->path = path;
    if (!matrix_read_chain(path, add_block, text, &cut, error))
        return false;
    chain.rows = text->weights->len - chain.first_row;
    chain.burnt = (size_t)rint(burn_in * (double)chain.rows); /* by rows, as GetDist counts it */
    g_autofree char *name = g_filename_display_basename(path);
    if (chain.burnt == chain.rows) {
        notes_add(notes, "%s has no draws, and was left out.", name);
        return true;
    }
    if (cut)
        notes_add(notes, "The last row of %s is unfinished, and was left out.", name);
    g_array_append_val(text->chains, chain);
    g_ptr_array_add(names, g_steal_pointer(&name));
    return true;
}

static void add_column(TextSource *text, const Description *description, Role role, size_t file_column)
{
    text->file_columns[text->schema->column_count] = file_column;
    Column *column =
        schema_add(text->schema, &(Variable){.name = description->name, .label = description->label, .role = role});
    column->lower = description->lower;
    column->upper = description->upper;
    column->periodic = description->periodic;
}

static bool make_schema(TextSource *text, const char *root, GPtrArray *notes, GError **error)
{
    g_autoptr(GArray) all = getdist_describe(root, text->header, text->width - GETDIST_QUANTITIES, notes, error);
    if (!all)
        return false;
    text->file_columns = g_new(size_t, text->width);
    for (Role role = ROLE_PARAMETER; role <= ROLE_DERIVED; role++)
        for (size_t i = 0; i < all->len; i++)
            if (g_array_index(all, Description, i).derived == (role == ROLE_DERIVED))
                add_column(text, &g_array_index(all, Description, i), role, GETDIST_QUANTITIES + i);
    const Description lp = {.name = "lp", .lower = -INFINITY, .upper = INFINITY};
    add_column(text, &lp, ROLE_STATISTIC, GETDIST_MINUS_LP);
    return true;
}

/* A chain's density rises in about half of its steps, but nested sampling writes its points from the lowest up. */
static const double NESTED_RISING_SHARE = 0.8;

/* Tells what the rows are where no file says. A table of plain draws has no weights, and must not lose two columns. */
static bool recognise_rows(TextSource *text, const char *root, GError **error)
{
    const double *weights = (double *)(void *)text->weights->data, *lp = (double *)(void *)text->densities->data;
    const size_t count = text->weights->len;
    size_t rising = 0;
    double sum = 0;
    bool whole = true;
    for (size_t i = 0; i < count; i++) {
        whole &= weights[i] == floor(weights[i]);
        sum += weights[i];
        rising += i && lp[i] > lp[i - 1];
    }
    text->origin.independent |= !whole && (double)rising > NESTED_RISING_SHARE * (double)count;
    if (whole || text->header || text->origin.known || text->origin.independent || fabs(sum - 1) < 1e-3)
        return true;
    return fail_input(
        error,
        "nothing says what the columns of %s are, and the first, which starts with %g, does not look like "
        "the weight. A GetDist chain's rows start with the weight and minus the log posterior: name its "
        "other columns in %s.paramnames. If these are plain draws, as from emcee, also put the two "
        "columns `1 0` before them",
        root, weights[0], root);
}

/* The rows hold lp / T, and sample exp of that. What is missing from their weights is exp(lp - lp / T). */
static void cool(TextSource *text, GPtrArray *notes)
{
    const double temperature = text->origin.temperature, *lp = (double *)(void *)text->densities->data;
    double highest = -INFINITY;
    for (size_t i = 0; i < text->weights->len; i++)
        highest = fmax(highest, (temperature - 1) * lp[i]);
    for (size_t i = 0; i < text->weights->len; i++)
        g_array_index(text->weights, double, i) *= fmax(exp((temperature - 1) * lp[i] - highest), DBL_MIN);
    notes_add(notes, "The chains ran at a temperature of %g, and were reweighted to the posterior itself.",
              temperature);
}

static void settle_burn_in(Samples *samples, TextSource *text, const char *root, double burn_in)
{
    samples->independent = text->origin.independent;
    for (size_t c = 0; samples->independent && c < text->chains->len; c++)
        g_array_index(text->chains, TextChain, c).burnt = 0;
    if (samples->independent)
        notes_add(samples->notes, "These are independent weighted points, as from nested sampling. Burn-in and R-hat "
                                  "do not apply, so none was dropped, and the ESS is that of the weights.");
    else if (burn_in > 0)
        notes_add(samples->notes, "The first %g%% of each chain's rows were dropped as burn-in.", 100 * burn_in);
    else if (isnan(burn_in) && !getdist_has_property(root, "burn_removed"))
        notes_add(samples->notes, "No burn-in was dropped. `--burn-in 0.3` drops the first 30%% of each chain.");
}

/* Whole weights count repeats. Others have no scale of their own, and get a mean of 1. Returns whether all are 1. */
static bool scale_weights(double *weights, size_t count)
{
    double largest = 0, sum = 0;
    bool whole = true;
    for (size_t i = 0; i < count; i++) {
        largest = fmax(largest, weights[i]);
        whole &= weights[i] == floor(weights[i]) && weights[i] < G_MAXINT;
    }
    if (whole)
        return largest == 1;
    for (size_t i = 0; i < count; i++)
        sum += weights[i] /= largest;
    for (size_t i = 0; i < count; i++)
        weights[i] *= (double)count / sum;
    return sum == (double)count;
}

static void share_rows(Samples *samples, TextSource *text)
{
    double *weights = (double *)(void *)text->weights->data;
    const bool unweighted = scale_weights(weights, text->weights->len);
    for (DrawKind kind = 0; kind < DRAWS_KINDS; kind++) {
        Rows *rows = &samples->rows[kind];
        rows->starts = g_new0(size_t, samples->chains + 1);
        rows->weights = unweighted ? NULL : g_new(double, text->weights->len);
        for (int c = 0; c < samples->chains; c++) {
            const TextChain *chain = &g_array_index(text->chains, TextChain, c);
            const size_t first = kind == DRAWS_WARMUP ? 0 : chain->burnt;
            const size_t count = (kind == DRAWS_WARMUP ? chain->burnt : chain->rows) - first;
            if (rows->weights)
                memcpy(rows->weights + rows->count, weights + chain->first_row + first, count * sizeof *weights);
            rows->starts[c + 1] = rows->count += count;
        }
    }
    g_clear_pointer(&text->weights, g_array_unref);
    g_clear_pointer(&text->densities, g_array_unref);
}

static TextSource *text_source_new(void)
{
    TextSource *text = g_new(TextSource, 1);
    *text = (TextSource){
        .source = {.read = read_text, .close = close_text},
        .schema = schema_new(),
        .slabs = g_array_new(FALSE, FALSE, sizeof(Slab)),
        .chains = g_array_new(FALSE, FALSE, sizeof(TextChain)),
        .weights = g_array_new(FALSE, FALSE, sizeof(double)),
        .densities = g_array_new(FALSE, FALSE, sizeof(double)),
    };
    g_autofree char *path = NULL;
    text->spill = g_file_open_tmp("mcmc-chains-XXXXXX", &path, NULL);
    if (path)
        g_unlink(path);
    return text;
}

bool samples_load_text(Samples *samples, const char *root, double burn_in, GError **error)
{
    TextSource *text = text_source_new();
    samples->source = &text->source;
    if (text->spill < 0)
        return fail_spill(error);
    text->origin = getdist_origin(root);
    g_autoptr(GPtrArray) files = getdist_chain_files(root), names = g_ptr_array_new_with_free_func(g_free);
    for (size_t i = 0; i < files->len; i++)
        if (!add_chain(text, files->pdata[i], isnan(burn_in) ? 0 : burn_in, names, samples->notes, error))
            return false;
    if (!names->len)
        return fail_input(error, "the chains of %s hold no draws", root);
    if (!recognise_rows(text, root, error) || !make_schema(text, root, samples->notes, error))
        return false;
    if (text->origin.temperature != 1)
        cool(text, samples->notes);
    settle_burn_in(samples, text, root, burn_in);
    samples->schema = text->schema;
    samples->chains = (int)names->len;
    g_ptr_array_add(names, NULL);
    samples->chain_names = (char **)g_ptr_array_free(g_steal_pointer(&names), FALSE);
    samples->record = json_object();
    samples->provenance = json_object();
    share_rows(samples, text);
    return true;
}
