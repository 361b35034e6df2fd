/* The CSV files of CmdStan's sampler, with the comments that its readers rely on. */
#include <glib/gstdio.h>
#include <math.h>

#include "base/fingerprint.h"
#include "report/export.h"
#include "report/export_files.h"
#include "report/fields.h"

#define FIRST_LINE "# Written by mcmc-mpi\n"

/* A fingerprint lists no setting that is at its default. */
static const double DEFAULT_MAX_DEPTH = 10;

/* Readers want all of them, so those that a method lacks are 0. */
static const struct {
    const char *theirs, *ours;
} STATISTICS[] = {
    {"lp__", "lp"},
    {"accept_stat__", "acceptance_rate"},
    {"stepsize__", "step_size"},
    {"treedepth__", "tree_depth"},
    {"n_leapfrog__", "n_steps"},
    {"divergent__", "diverging"},
    {"energy__", "energy"},
};

/* A dot would start an index, and two underscores end the name of a statistic. */
static char *stan_name(const char *name, GHashTable *taken)
{
    char *plain = g_strcanon(g_strdup(name), G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS ":", '_');
    char *distinct = make_distinct(plain, taken);
    if (!g_str_has_suffix(distinct, "__"))
        return distinct;
    g_autofree char *reserved = distinct;
    return make_distinct(g_strconcat(reserved, "0", NULL), taken);
}

/* Stan lists elements with the first index fastest. */
static void add_variable(const Variable *variable, const char *name, GString *header, GArray *columns)
{
    const size_t axes = variable->axes > 1 ? variable->axes : variable->elements != NULL;
    const size_t *shape = axes > 1 ? variable->shape : &variable->length;
    for (size_t e = 0; e < variable->length; e++) {
        g_string_append_printf(header, ",%s", name);
        size_t rest = e, offset = 0;
        for (size_t axis = 0; axis < axes; rest /= shape[axis++]) {
            g_string_append_printf(header, ".%zu", rest % shape[axis] + 1);
            offset = offset * shape[axis] + rest % shape[axis];
        }
        g_array_append_vals(columns, &(ptrdiff_t){(ptrdiff_t)(variable->first_column + offset)}, 1);
    }
}

/* `columns` gets the column of the samples for each name, or -1. */
static char *make_header(const Samples *samples, GArray *columns)
{
    GString *header = g_string_new(NULL);
    for (size_t s = 0; s < G_N_ELEMENTS(STATISTICS); s++) {
        g_string_append_printf(header, "%s%s", s ? "," : "", STATISTICS[s].theirs);
        g_array_append_vals(columns, &(ptrdiff_t){samples_statistic(samples, STATISTICS[s].ours)}, 1);
    }
    g_autoptr(GHashTable) taken = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (size_t v = 0; v < samples->schema->variable_count; v++) {
        const Variable *variable = &samples->schema->variables[v];
        if (variable->place == PLACE_POINTWISE || (variable->place == PLACE_USUAL && variable->role <= ROLE_DERIVED)) {
            g_autofree char *name = stan_name(variable->name, taken);
            add_variable(variable, name, header, columns);
        }
    }
    return g_string_free(header, FALSE);
}

static void write_comments(const Samples *samples, int chain, FILE *file)
{
    const json_t *depth = fingerprint_get(json_object_get(samples->provenance, "fingerprint"), "sampler", "max_depth");
    const json_t *nuts = json_object_get(samples->record, "nuts");
    g_autofree char *name = g_strcanon(g_strdup(samples->name), G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS, '_');
    fprintf(file,
            FIRST_LINE "# stan_version_major = 2\n# stan_version_minor = 36\n# stan_version_patch = 0\n"
                       "# model = %s_model\n# method = sample\n#   num_samples = %zu\n#   num_warmup = 0\n"
                       "#   save_warmup = false\n#   thin = 1\n#   algorithm = hmc\n#   engine = nuts\n"
                       "#   max_depth = %.0f\n#   metric = diag_e\n#   stepsize = %.17g\n# id = %d\n"
                       "# seed = %" JSON_INTEGER_FORMAT "\n# num_threads = 1\n",
            name, rows_in_chain(&samples->rows[DRAWS_POSTERIOR], chain),
            depth ? json_number_value(depth) : DEFAULT_MAX_DEPTH, json_number_value(json_object_get(nuts, "step_size")),
            chain + 1, json_integer_value(json_object_get(samples->provenance, "seed")));
}

static char *write_number(char *into, double value)
{
    return isfinite(value) ? field_number(into, value)
                           : g_stpcpy(into, isnan(value) ? "nan"
                                            : value > 0  ? "inf"
                                                         : "-inf");
}

static bool write_rows(const Samples *samples, int chain, const GArray *columns, FILE *file, GError **error)
{
    const size_t width = schema_columns_through(samples->schema, ROLE_STATISTIC), block_rows = export_block_rows(width);
    const size_t count = rows_in_chain(&samples->rows[DRAWS_POSTERIOR], chain);
    g_autofree double *block = g_new(double, block_rows *width);
    g_autofree char *line = g_malloc((size_t)columns->len * FIELD_NUMBER_SIZE);
    for (size_t first = 0; first < count && !ferror(file); first += block_rows) {
        const Stretch stretch = {DRAWS_POSTERIOR, chain, first, MIN(block_rows, count - first), 0, width};
        if (!samples_read_stretch(samples, stretch, block, error))
            return false;
        for (size_t row = 0; row < stretch.rows; row++) {
            char *end = line;
            for (guint c = 0; c < columns->len; c++) {
                const ptrdiff_t column = g_array_index(columns, ptrdiff_t, c);
                end = write_number(end, column < 0 ? 0 : block[(size_t)column * stretch.rows + row]);
                *end++ = c + 1 < columns->len ? ',' : '\n';
            }
            fwrite(line, 1, (size_t)(end - line), file);
        }
    }
    return true;
}

static char *chain_path(const char *root, int chain)
{
    return g_strdup_printf("%s_%d.csv", root, chain + 1);
}

bool export_stan(const Samples *samples, const char *root, bool overwrite, GError **error)
{
    if (samples->rows[DRAWS_POSTERIOR].weights)
        return fail_input(error, "the rows of %s have weights, and Stan's files have no place for them", samples->name);
    g_autoptr(GArray) columns = g_array_new(FALSE, FALSE, sizeof(ptrdiff_t));
    g_autofree char *header = make_header(samples, columns);
    g_auto(ExportFile) output = output_new();
    if (!prepare_root(root, error))
        return false;
    for (int chain = 0; chain < samples->chains; chain++) {
        g_autofree char *path = chain_path(root, chain);
        if (!overwrite && is_foreign(path, FIRST_LINE))
            return refuse_foreign(path, error);
        FILE *file = output_open(&output, path, "", error);
        if (!file)
            return false;
        write_comments(samples, chain, file);
        fprintf(file, "%s\n", header);
        if (!output_close(&output, file, write_rows(samples, chain, columns, file, error), error))
            return false;
    }
    if (!output_commit(&output, error))
        return false;
    for (int chain = samples->chains;; chain++) { /* those of a larger export would be read as part of this one */
        g_autofree char *path = chain_path(root, chain);
        if (is_foreign(path, FIRST_LINE) || g_unlink(path))
            return true;
    }
}
