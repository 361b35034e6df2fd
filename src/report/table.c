#include "report/table.h"

#include <math.h>

#include "draws/digits.h"

enum {
    LONGEST_FULL_TABLE = 60, /* about a screen */
    ELEMENTS_SHOWN = 5,
};

void table_add_diagnostics(Grid *grid, const Estimate *estimate)
{
    grid_take(grid, format_error(if_located(estimate, estimate->mcse)));
    grid_take(grid, format_rhat(estimate->rhat));
    grid_take(grid, format_ess(estimate, estimate->ess));
}

/* An angle with no mean direction may still have several peaks. Without any, intervals take their share of the circle.
 */
static bool is_uniform_angle(const Column *column, const Estimate *estimate)
{
    const double period = column->upper - column->lower, tolerance = 0.06;
    return estimate->no_direction &&
           fabs((estimate->interval68[1] - estimate->interval68[0]) / period - 0.68) < tolerance &&
           fabs((estimate->interval95[1] - estimate->interval95[0]) / period - 0.95) < tolerance;
}

void table_add_location(Grid *grid, const Column *column, const Estimate *estimate)
{
    const Digits digits = digits_of_estimate(estimate, column);
    const char *absence = is_uniform_angle(column, estimate) ? "unconstrained" : "no direction";
    Digits of_spread = digits;
    of_spread.anchors[1] = of_spread.anchors[2] = NAN;
    grid_take(grid, g_strdup(column->name));
    grid_take(grid, estimate->no_direction ? g_strdup(absence) : digits_format(digits, estimate->mean));
    grid_take(grid, digits_format(of_spread, if_located(estimate, estimate->sd)));
    grid_take(grid, digits_format(digits, if_located(estimate, estimate->median)));
}

static void add_row(Grid *grid, const Column *column, const Estimate *estimate)
{
    const Digits digits = digits_of_estimate(estimate, column);
    const double none[] = {NAN, NAN};
    table_add_location(grid, column, estimate);
    grid_take(grid, digits_format_interval(digits, estimate->no_direction ? none : estimate->interval68));
    grid_take(grid, digits_format_interval(digits, estimate->no_direction ? none : estimate->interval95));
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
        if (schema_variable_of(schema, c)->place != PLACE_USUAL)
            continue;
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
