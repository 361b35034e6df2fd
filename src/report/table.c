#include "report/table.h"

#include <math.h>

#include "draws/digits.h"

enum {
    LONGEST_FULL_TABLE = 60, /* about a screen */
    ELEMENTS_SHOWN = 5,
};

void table_add_diagnostics(Grid *grid, const Estimate *estimate)
{
    grid_take(grid, format_error(estimate->mcse));
    grid_take(grid, format_rhat(estimate->rhat));
    grid_take(grid, format_ess(estimate, estimate->ess));
}

void table_add_location(Grid *grid, const Column *column, const Estimate *estimate)
{
    const Digits digits = digits_of_estimate(estimate);
    grid_take(grid, g_strdup(column->name));
    grid_take(grid, digits_format(digits, estimate->mean));
    grid_take(grid, digits_format(digits, estimate->sd));
    grid_take(grid, digits_format(digits, estimate->median));
}

static void add_row(Grid *grid, const Column *column, const Estimate *estimate)
{
    const Digits digits = digits_of_estimate(estimate);
    table_add_location(grid, column, estimate);
    grid_take(grid, digits_format_interval(digits, estimate->interval68));
    grid_take(grid, digits_format_interval(digits, estimate->interval95));
    table_add_diagnostics(grid, estimate);
}

static double ess_for_ranking(const Estimate *estimate)
{
    return estimate->constant ? INFINITY : isnan(estimate->ess) ? 0 : estimate->ess;
}

static void add_abridged(Grid *grid, const Column *columns, const Estimate *estimates, size_t count)
{
    for (size_t i = 0; i < ELEMENTS_SHOWN; i++)
        add_row(grid, &columns[i], &estimates[i]);
    size_t worst = ELEMENTS_SHOWN;
    for (size_t i = worst; i < count; i++)
        worst = ess_for_ranking(&estimates[i]) < ess_for_ranking(&estimates[worst]) ? i : worst;
    add_row(grid, &columns[worst], &estimates[worst]);
    grid_take(grid, g_strdup_printf("(%zu more)", count - ELEMENTS_SHOWN - 1));
    for (size_t cell = 1; cell < grid->columns; cell++)
        grid_take(grid, g_strdup(""));
}

void table_print(FILE *out, const Schema *schema, const Estimate *estimates, size_t count)
{
    g_autoptr(Grid) grid =
        grid_new((const char *[]){"", "mean", "sd", "median", "68%", "95%", "MCSE", "R-hat", "ESS", NULL});
    bool abridged = false;
    for (size_t c = 0, length; c < count; c += length) {
        length = MIN(schema->variables[schema->columns[c].variable].length, count - c);
        if (count > LONGEST_FULL_TABLE && length > 2 * ELEMENTS_SHOWN) {
            add_abridged(grid, schema->columns + c, estimates + c, length);
            abridged = true;
        } else {
            for (size_t i = c; i < c + length; i++)
                add_row(grid, &schema->columns[i], &estimates[i]);
        }
    }
    grid_print(grid, out);
    if (abridged)
        fputs("Long vectors show their first elements and the lowest ESS of the rest; `mcmc-mpi summary` shows all.\n",
              out);
}
