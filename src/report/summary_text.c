/* A summary for people. */
#include "draws/digits.h"
#include "draws/notes.h"
#include "report/summary.h"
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

void summary_print_text(const Summary *summary, FILE *out)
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
