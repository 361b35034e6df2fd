/* A summary for people. */
#include "draws/digits.h"
#include "draws/notes.h"
#include "report/summary_table.h"
#include "report/table.h"

enum {
    LARGEST_MATRIX = 10, /* fits a page */
    PAIRS_SHOWN = 10,
};

Grid *summary_estimates_grid(const Summary *summary)
{
    Grid *grid = grid_new((const char *[]){"", "mean", "sd", "median", "best", "MCSE", "R-hat", "ESS", NULL});
    for (size_t c = 0; c < summary->samples->quantities; c++) {
        const Estimate *estimate = &summary->marginals[c].estimate;
        table_add_location(grid, &summary->samples->schema->columns[c], estimate);
        grid_take(grid, digits_format(digits_of_estimate(estimate, &summary->samples->schema->columns[c]),
                                      summary->marginals[c].best));
        table_add_diagnostics(grid, estimate);
    }
    return grid;
}

static char *format_quote(Digits digits, const Credible *credible)
{
    if (credible->quote == QUOTE_INTERVAL)
        return digits_format_interval(digits, credible->highest_density);
    if (credible->quote == QUOTE_NOTHING)
        return g_strdup("unconstrained");
    g_autofree char *limit = digits_format(digits, credible->limit);
    return g_strconcat(credible->quote == QUOTE_UPPER_LIMIT ? "< " : "> ", limit, NULL);
}

Grid *summary_intervals_grid(const Summary *summary)
{
    g_auto(GStrv) headings = g_new0(char *, 2 * summary->level_count + 2);
    headings[0] = g_strdup("");
    for (size_t l = 0; l < summary->level_count; l++) {
        headings[2 * l + 1] = g_strdup_printf("%.10g%% equal-tailed", 100 * summary->levels[l]);
        headings[2 * l + 2] = g_strdup_printf("%.10g%% HDI or limit", 100 * summary->levels[l]);
    }
    Grid *grid = grid_new((const char *const *)headings);
    for (size_t c = 0; c < summary->samples->quantities; c++) {
        const Marginal *marginal = &summary->marginals[c];
        const Digits digits = digits_of_estimate(&marginal->estimate, &summary->samples->schema->columns[c]);
        grid_take(grid, g_strdup(summary->samples->schema->columns[c].name));
        for (size_t l = 0; l < summary->level_count; l++) {
            grid_take(grid, digits_format_interval(digits, marginal->credible[l].equal_tailed));
            grid_take(grid, format_quote(digits, &marginal->credible[l]));
        }
    }
    return grid;
}

static Grid *correlation_matrix(const Summary *summary)
{
    const size_t dim = summary->correlated;
    const Column *columns = summary->samples->schema->columns;
    const char *headings[LARGEST_MATRIX + 1] = {"correlation"};
    for (size_t j = 0; j + 1 < dim; j++)
        headings[j + 1] = columns[j].name;
    Grid *grid = grid_new(headings);
    for (size_t i = 1; i < dim; i++) {
        grid_take(grid, g_strdup(columns[i].name));
        for (size_t j = 0; j + 1 < dim; j++)
            grid_take(grid, j < i ? format_fixed(summary->correlation[i * dim + j], 2) : g_strdup(""));
    }
    return grid;
}

/* Among the parameters alone, since derived quantities follow theirs as a matter of course. */
static Grid *strongest_pairs(const Summary *summary)
{
    const size_t dim = summary->correlated, parameters = MIN(dim, summary->samples->parameters);
    const Column *columns = summary->samples->schema->columns;
    g_autofree double *left = g_memdup2(summary->correlation, dim * dim * sizeof *left);
    Grid *grid = grid_new((const char *[]){"strongest pairs of parameters", "correlation", NULL});
    for (int pair = 0; pair < PAIRS_SHOWN; pair++) {
        size_t strongest = 0;
        left[0] = 0;
        for (size_t i = 1; i < parameters; i++)
            for (size_t j = 0; j < i; j++)
                strongest = fabs(left[i * dim + j]) > fabs(left[strongest]) ? i * dim + j : strongest;
        if (!strongest)
            break;
        grid_take(grid, g_strconcat(columns[strongest % dim].name, ", ", columns[strongest / dim].name, NULL));
        grid_take(grid, format_fixed(left[strongest], 2));
        left[strongest] = 0;
    }
    return grid;
}

static void print_one(const Summary *summary, FILE *out)
{
    print_paragraph("", summary->heading, out);
    if (summary->samples->rows[DRAWS_POSTERIOR].count) {
        grid_print_section(summary_estimates_grid(summary), out);
        grid_print_section(summary_intervals_grid(summary), out);
        grid_print_section((summary->correlated <= LARGEST_MATRIX ? correlation_matrix : strongest_pairs)(summary),
                           out);
    }
    if (summary->notes->len)
        fputc('\n', out);
    for (size_t i = 0; i < summary->notes->len; i++)
        print_paragraph("- ", summary->notes->pdata[i], out);
}

static char *format_constraint(const Summary *summary, ptrdiff_t column, size_t level)
{
    if (column < 0)
        return g_strdup("");
    const Marginal *marginal = &summary->marginals[column];
    const Digits digits = digits_of_estimate(&marginal->estimate, &summary->samples->schema->columns[column]);
    g_autofree char *quote = format_quote(digits, &marginal->credible[level]);
    g_autofree char *mean = digits_format(digits, if_located(&marginal->estimate, marginal->estimate.mean));
    if (marginal->estimate.constant || isnan(marginal->estimate.mean))
        return g_steal_pointer(&mean);
    return marginal->credible[level].quote == QUOTE_INTERVAL ? g_strconcat(mean, " ", quote, NULL)
                                                             : g_steal_pointer(&quote);
}

static Grid *side_by_side(const SummaryTable *table, size_t level)
{
    const Summary *const *summaries = (const Summary *const *)table->summaries->pdata;
    g_auto(GStrv) headings = g_new0(char *, table->summaries->len + 2);
    headings[0] = g_strdup_printf("mean [%.10g%% HDI], or limit", 100 * summaries[0]->levels[level]);
    for (guint s = 0; s < table->summaries->len; s++)
        headings[s + 1] = summary_table_heading(table, s);
    Grid *grid = grid_new((const char *const *)headings);
    for (guint r = 0; r < table->rows->len; r++) {
        const TableRow *row = &g_array_index(table->rows, TableRow, r);
        grid_take(grid, g_strdup(row->schema->columns[row->column].name));
        for (guint s = 0; s < table->summaries->len; s++)
            grid_take(grid, format_constraint(summaries[s], row->columns[s], level));
    }
    return grid;
}

void summary_table_print_text(const SummaryTable *table, FILE *out)
{
    const Summary *const *summaries = (const Summary *const *)table->summaries->pdata;
    if (table->summaries->len == 1) {
        print_one(summaries[0], out);
        return;
    }
    for (guint s = 0; s < table->summaries->len; s++) {
        print_paragraph("", summaries[s]->heading, out);
        for (guint i = 0; i < summaries[s]->notes->len; i++)
            print_paragraph("- ", summaries[s]->notes->pdata[i], out);
    }
    for (size_t level = 0; level < summaries[0]->level_count; level++)
        grid_print_section(side_by_side(table, level), out);
}
