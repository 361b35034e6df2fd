#include "report/export.h"

#include <glib/gstdio.h>
#include <string.h>

#include "draws/getdist_files.h"
#include "report/covariance.h"
#include "report/export_files.h"
#include "report/fields.h"
#include "table/covmat.h"

#define OWN_PROPERTY "written_by_mcmc_mpi"
#define CSV_START "chain,draw,"

typedef enum { LAYOUT_GETDIST, LAYOUT_CSV } ExportLayout;

/* `block` holds the stretch. Returns the end of the line. */
static char *format_row(const Samples *samples, ExportLayout layout, Stretch stretch, const double *block, size_t row,
                        ptrdiff_t lp, char *line)
{
    const Rows *rows = &samples->rows[DRAWS_POSTERIOR];
    const size_t draw = stretch.first_row + row;
    const double weight = rows->weights ? rows->weights[rows->starts[stretch.chain] + draw] : 1;
    const double getdist[] = {weight, lp < 0 ? 0 : -block[(size_t)lp * stretch.rows + row]};
    const double csv[] = {stretch.chain, (double)draw, weight};
    const bool is_csv = layout == LAYOUT_CSV;
    const size_t leading = is_csv && rows->weights ? 3 : 2, columns = is_csv ? stretch.columns : samples->quantities;
    for (size_t i = 0; i < leading + columns; i++) {
        line =
            field_number(line, i < leading ? (is_csv ? csv : getdist)[i] : block[(i - leading) * stretch.rows + row]);
        *line++ = is_csv ? ',' : ' ';
    }
    line[-1] = '\n';
    return line;
}

static bool write_chain(const Samples *samples, int chain, ExportLayout layout, FILE *file, GError **error)
{
    const size_t columns = schema_columns_through(samples->schema, ROLE_STATISTIC);
    const size_t count = rows_in_chain(&samples->rows[DRAWS_POSTERIOR], chain);
    const size_t block_rows = export_block_rows(columns);
    const ptrdiff_t lp = samples_statistic(samples, "lp");
    g_autofree double *block = g_new(double, block_rows *columns);
    g_autofree char *text = g_malloc(block_rows * (columns + 3) * FIELD_NUMBER_SIZE);
    for (size_t first = 0; first < count && !ferror(file); first += block_rows) {
        const Stretch stretch = {DRAWS_POSTERIOR, chain, first, MIN(block_rows, count - first), 0, columns};
        if (!samples_read_stretch(samples, stretch, block, error))
            return false;
        char *end = text;
        for (size_t row = 0; row < stretch.rows; row++)
            end = format_row(samples, layout, stretch, block, row, lp, end);
        fwrite(text, 1, (size_t)(end - text), file);
    }
    return true;
}

/* GetDist ends a name at a blank or #, and reads * and ? as wildcards. */
static char **getdist_names(const Samples *samples)
{
    g_autoptr(GHashTable) taken = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GRegex) forbidden = g_regex_new("[\\s\\p{C}\\p{Z}#*?]", 0, 0, NULL);
    char **names = g_new0(char *, samples->quantities + 1);
    for (size_t c = 0; c < samples->quantities; c++) {
        g_autofree char *valid = g_utf8_make_valid(samples->schema->columns[c].name, -1);
        names[c] = make_distinct(g_regex_replace_literal(forbidden, valid, -1, 0, "_", 0, NULL), taken);
    }
    return names;
}

static void append_bound(GString *text, double bound)
{
    char field[FIELD_NUMBER_SIZE] = "N";
    g_string_append_c(text, ' ');
    g_string_append_len(text, field, isfinite(bound) ? field_number(field, bound) - field : 1);
}

static bool write_descriptions(ExportFile *output, const Samples *samples, const char *root, char **names,
                               GError **error)
{
    g_autoptr(GString) paramnames = g_string_new(NULL), ranges = g_string_new(NULL);
    for (size_t c = 0; c < samples->quantities; c++) {
        const Column *column = &samples->schema->columns[c];
        g_autofree char *label = g_strdelimit(g_strdup(column->label ? column->label : ""), "#\n\r", ' ');
        g_string_append_printf(paramnames, "%s%s%s%s\n", names[c], c < samples->parameters ? "" : "*",
                               *label ? "\t" : "", label);
        g_string_append(ranges, names[c]);
        append_bound(ranges, column->lower);
        append_bound(ranges, column->upper);
        g_string_append(ranges, column->periodic ? " periodic\n" : "\n");
    }
    const bool burn_in_removed = samples->state || samples->independent || samples->rows[DRAWS_WARMUP].count;
    /* The defaults are spelled out to overrule a .updated.yaml that Cobaya left at this root. */
    g_autofree char *properties =
        g_strdup_printf("burn_removed = %c\nsampler = %s\ntemperature = 1\n" OWN_PROPERTY " = T\n",
                        burn_in_removed ? 'T' : 'F', samples->independent ? "uncorrelated" : "mcmc");
    return output_text(output, root, ".properties.ini", properties, error) &&
           output_text(output, root, ".paramnames", paramnames->str, error) &&
           output_text(output, root, ".ranges", ranges->str, error);
}

static bool write_covmat(ExportFile *output, const Samples *samples, const char *root, char **names, GError **error)
{
    g_autoptr(Covariance) covariance =
        covariance_new(samples, MIN(samples->parameters, MAX_COVARIANCE_PARAMETERS), error);
    if (!covariance)
        return false;
    g_autofree size_t *kept = covariance_drop_fixed(covariance, (size_t)samples->chains);
    const size_t dim = covariance->pooled->dim;
    g_autofree char **kept_names = g_new0(char *, dim + 1);
    for (size_t i = 0; i < dim; i++)
        kept_names[i] = names[kept[i]];
    g_autofree double *matrix = g_new(double, dim *dim);
    moments_covariance(covariance->pooled, matrix);
    return covmat_write(&(Covmat){dim, kept_names, matrix}, output_add(output, root, ".covmat"), error);
}

/* What GetDist would take for part of `root`. */
static GPtrArray *files_in_the_way(const char *root)
{
    GPtrArray *files = getdist_chain_files(root);
    const char *const endings[] = {".txt", ".paramnames", ".ranges", ".covmat", ".properties.ini"};
    for (size_t i = 0; i < G_N_ELEMENTS(endings); i++) {
        g_autofree char *path = g_strconcat(root, endings[i], NULL);
        if (g_file_test(path, G_FILE_TEST_EXISTS))
            g_ptr_array_add(files, g_steal_pointer(&path));
    }
    return files;
}

bool export_getdist(const Samples *samples, const char *root, bool overwrite, GError **error)
{
    g_autoptr(GPtrArray) earlier = files_in_the_way(root);
    const bool exported = getdist_has_property(root, OWN_PROPERTY);
    for (size_t i = 0; !overwrite && i < earlier->len; i++) {
        const char *path = earlier->pdata[i];
        const bool other_chain = g_str_has_suffix(path, ".txt") && path[strlen(root)] != '_';
        if (!exported || other_chain)
            return refuse_foreign(path, error);
    }
    g_auto(ExportFile) output = output_new();
    g_auto(GStrv) names = getdist_names(samples);
    if (!prepare_root(root, error) || !write_descriptions(&output, samples, root, names, error) ||
        !write_covmat(&output, samples, root, names, error))
        return false;
    for (int chain = 0; chain < samples->chains; chain++) {
        g_autofree char *ending = g_strdup_printf("_%d.txt", chain + 1);
        FILE *file = output_open(&output, root, ending, error);
        if (!file || !output_close(&output, file, write_chain(samples, chain, LAYOUT_GETDIST, file, error), error))
            return false;
    }
    for (size_t i = 0; i < earlier->len; i++) /* chains of a larger export would be read as part of this one */
        if (g_str_has_suffix(earlier->pdata[i], ".txt"))
            g_unlink(earlier->pdata[i]);
    return output_commit(&output, error);
}

static char *csv_header(const Samples *samples)
{
    const bool weighted = samples->rows[DRAWS_POSTERIOR].weights;
    GString *header = g_string_new(weighted ? CSV_START "weight," : CSV_START);
    g_autoptr(GHashTable) taken = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_hash_table_add(taken, g_strdup("chain"));
    g_hash_table_add(taken, g_strdup("draw"));
    if (weighted)
        g_hash_table_add(taken, g_strdup("weight"));
    for (size_t c = 0, count = schema_columns_through(samples->schema, ROLE_STATISTIC); c < count; c++) {
        g_autofree char *name = make_distinct(g_strdup(samples->schema->columns[c].name), taken);
        field_append_text(header, name);
        g_string_append_c(header, c + 1 < count ? ',' : '\n');
    }
    return g_string_free(header, FALSE);
}

bool export_csv(const Samples *samples, const char *root, bool overwrite, GError **error)
{
    g_autofree char *path = g_strconcat(root, g_str_has_suffix(root, ".csv") ? "" : ".csv", NULL);
    if (!overwrite && is_foreign(path, CSV_START))
        return refuse_foreign(path, error);
    g_auto(ExportFile) output = output_new();
    FILE *file = prepare_root(root, error) ? output_open(&output, path, "", error) : NULL;
    if (!file)
        return false;
    g_autofree char *header = csv_header(samples);
    fputs(header, file);
    bool written = true;
    for (int chain = 0; written && chain < samples->chains; chain++)
        written = write_chain(samples, chain, LAYOUT_CSV, file, error);
    return output_close(&output, file, written, error) && output_commit(&output, error);
}
