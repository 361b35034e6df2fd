/* Central differences along steps that are reshaped, pass by pass, until the surface is about round along them. Only
 * then do the narrow directions of a correlated posterior keep their digits. */
#include "maximize/newton.h"

#include <float.h>
#include <string.h>

#include "numeric/dense.h"

enum { MOST_PASSES = 10, MOST_BLOCKED = 3, PROBES_IN_A_ROUND = 4096 };

/* In standard deviations: short enough for a bent ridge, and long enough for rounding. */
static const double SHORTEST_STEP = 0.01;
static const double FINAL_GAIN = 1e-7;

typedef struct {
    Evaluations *pool;
    Top *top;
    Subspace *subspace;
    size_t dim, quantities;
    double noise, step_length;
    double *steps;              /* a row for each direction */
    bool *limited;              /* the row is as long as the bounds allow */
    double *ends;               /* the log densities one step forwards and backwards along each row */
    double *falls;              /* the second differences of those */
    double *changes;            /* for each row, half the difference of every quantity between those ends */
    double *second_derivatives; /* the downward curvature, in units of the steps */
    double *factor;             /* its Cholesky factor */
    size_t faulty;              /* a row */
} Stencils;

static void stencils_clear(Stencils *stencils)
{
    FREE_ALL(stencils->steps, stencils->limited, stencils->ends, stencils->falls, stencils->changes,
             stencils->second_derivatives, stencils->factor);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Stencils, stencils_clear)

void newton_clear(Newton *newton)
{
    g_clear_pointer(&newton->covariance, g_free);
    g_clear_pointer(&newton->errors, g_free);
}

static double *first_steps(const Stencils *stencils, const Basins *search, const Basin *basin)
{
    const size_t dim = stencils->dim;
    const Target *target = stencils->pool->context.target;
    double *steps =
        basin->curvature ? subspace_take_matrix(stencils->subspace, basin->curvature) : dense_new(dim * dim);
    if (!basin->curvature || !dense_cholesky(steps, dim)) {
        for (size_t i = 0; i < dim * dim; i++)
            steps[i] = i % (dim + 1) ? 0 : 1e-6 * search->widths[stencils->subspace->members[i / dim]];
        return steps;
    }
    g_autofree Space *boxed = space_new(target, SPACE_BOXED);
    g_autofree double *slopes = dense_new(target->dim);
    space_derivatives(boxed, stencils->top->point->theta, slopes);
    dense_invert_lower(steps, dim);
    for (size_t i = 0; i < dim * dim; i++)
        steps[i] *= stencils->step_length * slopes[stencils->subspace->members[i % dim]];
    return steps;
}

static void scale_row(Stencils *stencils, size_t row, double factor)
{
    for (size_t i = 0; i < stencils->dim; i++)
        stencils->steps[row * stencils->dim + i] *= factor;
}

/* Two steps together stay well inside the bounds. */
static void limit_steps(Stencils *stencils)
{
    const Column *columns = stencils->pool->context.target->schema->columns;
    for (size_t row = 0; row < stencils->dim; row++) {
        double room = INFINITY, bound = 0;
        for (size_t i = 0; i < stencils->dim; i++) {
            const size_t member = stencils->subspace->members[i];
            const Column *column = &columns[member];
            const double gap = column->periodic ? (column->upper - column->lower) / 4
                                                : gap_to_bound(column, stencils->top->point->theta[member], &bound);
            room = fmin(room, 0.2 * gap / fabs(stencils->steps[row * stencils->dim + i]));
        }
        stencils->limited[row] = room < 1;
        scale_row(stencils, row, fmin(1, room));
    }
}

/* Appends the top plus `size` times the sum of one or two vectors. */
static void add_probe(const Stencils *stencils, double size, const double *first, const double *second, GArray *thetas)
{
    double *x = g_newa(double, stencils->dim);
    subspace_take(stencils->subspace, stencils->top->point->theta, x);
    for (size_t i = 0; i < stencils->dim; i++)
        x[i] += size * (first[i] + (second ? second[i] : 0));
    subspace_add_place(stencils->subspace, x, thetas);
}

static bool probe_ends(Stencils *stencils, double size, bool with_gradients)
{
    g_autoptr(GArray) thetas = thetas_new();
    for (size_t end = 0; end < 2 * stencils->dim; end++)
        add_probe(stencils, end % 2 ? -size : size, stencils->steps + end / 2 * stencils->dim, NULL, thetas);
    return pool_probe(stencils->pool, thetas, with_gradients);
}

/* The second difference over the probes in this row of the pool and the next. */
static double fall_at(const Stencils *stencils, size_t row)
{
    const Evaluations *pool = stencils->pool;
    return 2 * stencils->top->log_density - pool_objective(pool, pool_point(pool, row)) -
           pool_objective(pool, pool_point(pool, row + 1));
}

static void read_ends(Stencils *stencils)
{
    const Evaluations *pool = stencils->pool;
    Target *target = pool->context.target;
    g_autofree double *values = dense_new(target->schema->column_count);
    memset(stencils->changes, 0, stencils->dim * stencils->quantities * sizeof(double));
    for (size_t end = 0; end < 2 * stencils->dim; end++) {
        stencils->ends[end] = pool_objective(pool, pool_point(pool, end));
        target_describe(target, pool_point(pool, end), 1, values, 0);
        for (size_t q = target->dim; q < stencils->quantities; q++)
            stencils->changes[end / 2 * stencils->quantities + q] += end % 2 ? -values[q] / 2 : values[q] / 2;
    }
    for (size_t row = 0; row < stencils->dim; row++) {
        stencils->second_derivatives[row * (stencils->dim + 1)] = stencils->falls[row] = fall_at(stencils, 2 * row);
        for (size_t i = 0; i < stencils->dim; i++)
            stencils->changes[row * stencils->quantities + stencils->subspace->members[i]] =
                stencils->steps[row * stencils->dim + i];
    }
}

static void read_gradients(Stencils *stencils)
{
    const size_t dim = stencils->dim;
    g_autofree double *falls = dense_new(dim * dim), *part = dense_new(dim);
    for (size_t end = 0; end < 2 * dim; end++) {
        pool_gradient(stencils->pool, end, stencils->subspace, part);
        for (size_t i = 0; i < dim; i++)
            falls[i * dim + end / 2] += isinf(stencils->ends[end]) ? NAN : end % 2 ? part[i] / 2 : -part[i] / 2;
    }
    dense_multiply(stencils->steps, falls, dim, dim, dim, stencils->second_derivatives);
    for (size_t i = 0; i < dim; i++)
        for (size_t j = 0; j < i; j++)
            stencils->second_derivatives[i * dim + j] = stencils->second_derivatives[j * dim + i] =
                (stencils->second_derivatives[i * dim + j] + stencils->second_derivatives[j * dim + i]) / 2;
}

static bool probe_corners(Stencils *stencils)
{
    const size_t dim = stencils->dim;
    double *second_derivatives = stencils->second_derivatives;
    g_autoptr(GArray) thetas = thetas_new();
    for (size_t first = 1, end = 1; first < dim; first = end) {
        for (g_array_set_size(thetas, 0); end < dim && thetas->len / dim < PROBES_IN_A_ROUND; end++)
            for (size_t corner = 0; corner < 2 * end; corner++)
                add_probe(stencils, corner % 2 ? -1 : 1, stencils->steps + end * dim,
                          stencils->steps + corner / 2 * dim, thetas);
        if (!pool_probe(stencils->pool, thetas, false))
            return false;
        for (size_t i = first, row = 0; i < end; i++)
            for (size_t j = 0; j < i; j++, row += 2)
                second_derivatives[i * dim + j] = second_derivatives[j * dim + i] =
                    (fall_at(stencils, row) - second_derivatives[i * dim + i] - second_derivatives[j * dim + j]) / 2;
    }
    return true;
}

static bool measure(Stencils *stencils)
{
    const bool has_gradient = stencils->pool->context.target->has_gradient;
    limit_steps(stencils);
    if (!probe_ends(stencils, 1, has_gradient))
        return false;
    read_ends(stencils);
    if (has_gradient)
        read_gradients(stencils);
    return has_gradient || probe_corners(stencils);
}

static bool is_blocked(Stencils *stencils)
{
    for (size_t i = 0; i < stencils->dim; i++)
        for (size_t j = 0; j < stencils->dim; j++)
            if (!isfinite(stencils->second_derivatives[i * stencils->dim + j])) {
                stencils->faulty = MAX(i, j);
                return true;
            }
    return false;
}

static bool is_round(Stencils *stencils)
{
    const size_t dim = stencils->dim;
    const double wanted = square(stencils->step_length), slack = 10;
    for (size_t i = 0; i < dim; i++) {
        const double second_derivative = stencils->second_derivatives[i * dim + i],
                     own = square(stencils->factor[i * dim + i]);
        const double least = stencils->limited[i] ? 30 * stencils->noise : wanted / slack;
        if (second_derivative > slack * wanted || own < fmax(second_derivative / slack, least)) {
            stencils->faulty = i;
            return false;
        }
    }
    return true;
}

/* Replaces `rows`, each `width` long, by `mixing` times them. */
static void mix_rows(const double *mixing, size_t dim, size_t width, double *rows)
{
    g_autofree double *before = dense_copy(rows, dim * width);
    dense_multiply(mixing, before, dim, dim, width, rows);
}

/* A step may grow only so much at once, since a bend of next to nothing is mostly noise. */
static void reshape(Stencils *stencils, bool is_positive)
{
    const size_t dim = stencils->dim;
    const double most_growth = 1000;
    g_autofree double *mixing = dense_copy(stencils->factor, dim * dim), *values = dense_new(dim);
    if (is_positive)
        dense_invert_lower(mixing, dim);
    else
        dense_eigen(stencils->second_derivatives, dim, values, mixing);
    for (size_t row = 0; row < dim; row++) {
        const double growth = is_positive ? mixing[row * dim + row] : 1 / sqrt(fabs(values[row]));
        const double factor = fmin(stencils->step_length * growth, most_growth) / (is_positive ? growth : 1);
        for (size_t i = 0; i < dim; i++)
            mixing[row * dim + i] *= factor;
    }
    mix_rows(mixing, dim, dim, stencils->steps);
    stencils->faulty = is_positive ? stencils->faulty : 0;
}

/* Sets the gain that the step promised, and moves the top if some part of the step is higher. */
static bool take_newton_step(Stencils *stencils, double *promise, bool *moved)
{
    enum { SIZES = 3 };
    const size_t dim = stencils->dim;
    Evaluations *pool = stencils->pool;
    g_autofree double *slopes = dense_new(dim), *step = dense_new(dim);
    for (size_t row = 0; row < dim; row++)
        slopes[row] = (stencils->ends[2 * row] - stencils->ends[2 * row + 1]) / 2;
    g_autofree double *shares = dense_copy(slopes, dim);
    dense_cholesky_solve(stencils->factor, dim, shares);
    *promise = dense_dot(shares, slopes, dim) / 2;
    dense_apply_transposed(stencils->steps, shares, dim, dim, step);
    g_autoptr(GArray) thetas = thetas_new();
    for (int k = 0; k < SIZES; k++)
        add_probe(stencils, pow(0.3, k), step, NULL, thetas);
    if (!pool_probe(pool, thetas, false))
        return false;
    const double before = stencils->top->log_density;
    for (size_t row = 0; row < SIZES; row++)
        if (pool_objective(pool, pool_point(pool, row)) > stencils->top->log_density) {
            stencils->top->log_density = pool_objective(pool, pool_point(pool, row));
            memcpy(stencils->top->point, pool_point(pool, row), pool->context.target->point_size);
        }
    *moved = stencils->top->log_density > before + FINAL_GAIN + dim * stencils->noise;
    return true;
}

/* A kink, or a bent ridge that is level along its crest, has a curvature that depends on the step. */
static bool check_parabola(Stencils *stencils, NewtonStatus *status)
{
    if (!probe_ends(stencils, 2, false))
        return false;
    *status = NEWTON_MEASURED;
    for (size_t row = 0; row < stencils->dim; row++) {
        const double ratio = fall_at(stencils, 2 * row) / (4 * stencils->falls[row]);
        if (!(fabs(ratio - 1) < 0.35)) {
            stencils->faulty = row;
            *status = isinf(ratio) ? NEWTON_WALLED : ratio > 1 ? NEWTON_FLAT : NEWTON_ROUGH;
        }
    }
    return true;
}

static bool iterate(Stencils *stencils, Newton *newton)
{
    const size_t dim = stencils->dim;
    for (int pass = 1, blocked = 0; pass <= MOST_PASSES && blocked < MOST_BLOCKED; pass++) {
        if (!measure(stencils))
            return false;
        newton->status = is_blocked(stencils) ? NEWTON_WALLED : NEWTON_FLAT;
        if (newton->status == NEWTON_WALLED) {
            blocked++;
            stencils->step_length /= 4;
            for (size_t row = 0; row < dim; row++)
                scale_row(stencils, row, 0.25);
            continue;
        }
        memcpy(stencils->factor, stencils->second_derivatives, dim * dim * sizeof(double));
        const bool is_positive = dense_cholesky(stencils->factor, dim);
        if (is_positive && is_round(stencils)) {
            bool moved = false;
            if (!take_newton_step(stencils, &newton->gain_left, &moved))
                return false;
            if (!moved || pass == MOST_PASSES)
                return check_parabola(stencils, &newton->status);
        }
        reshape(stencils, is_positive);
    }
    return true;
}

static void read_errors(Stencils *stencils, Newton *newton)
{
    const size_t dim = stencils->dim, full = stencils->subspace->full_dim, width = stencils->quantities;
    dense_invert_lower(stencils->factor, dim);
    mix_rows(stencils->factor, dim, width, stencils->changes);
    g_autofree double *deviations = dense_new(dim * full);
    newton->errors = dense_new(width);
    for (size_t row = 0; row < dim; row++) {
        memcpy(deviations + row * full, stencils->changes + row * width, full * sizeof(double));
        for (size_t q = 0; q < width; q++)
            newton->errors[q] = hypot(newton->errors[q], stencils->changes[row * width + q]);
    }
    newton->covariance = dense_new(full * full);
    dense_multiply_transposed(deviations, deviations, full, dim, full, newton->covariance);
}

static void find_culprit(const Stencils *stencils, const Basins *search, Newton *newton)
{
    const size_t *members = stencils->subspace->members;
    const double *step = stencils->steps + stencils->faulty * stencils->dim;
    size_t most = 0;
    for (size_t i = 1; i < stencils->dim; i++)
        if (fabs(step[i]) / search->widths[members[i]] > fabs(step[most]) / search->widths[members[most]])
            most = i;
    newton->culprit = members[most];
    /* Steps that grew this long before they were refused found no fall on the way. */
    if (fabs(step[most]) > search->widths[members[most]])
        newton->status = NEWTON_FLAT;
}

bool newton_measure(Evaluations *pool, const Basins *search, const Basin *basin, const bool *held, Top *top,
                    Newton *newton)
{
    const Target *target = pool->context.target;
    *newton = (Newton){target->dim > NEWTON_MOST_PARAMETERS ? NEWTON_TOO_LARGE : NEWTON_MEASURED};
    g_autoptr(Subspace) subspace = subspace_new(target, SPACE_NATURAL, top->point->theta, held);
    const size_t dim = subspace->dim, quantities = schema_columns_through(target->schema, ROLE_DERIVED);
    if (!dim || newton->status == NEWTON_TOO_LARGE)
        return true;

    const double noise =
        top->jitter + 8 * DBL_EPSILON * (1 + fabs(top->point->log_likelihood) + fabs(top->log_density));
    g_auto(Stencils)
        stencils = {pool, top, subspace, dim, quantities, noise, CLAMP(30 * sqrt(noise), SHORTEST_STEP, 1)};
    stencils.steps = first_steps(&stencils, search, basin);
    stencils.limited = g_new0(bool, dim);
    stencils.ends = dense_new(2 * dim);
    stencils.falls = dense_new(dim);
    stencils.changes = dense_new(dim * quantities);
    stencils.second_derivatives = dense_new(dim * dim);
    stencils.factor = dense_new(dim * dim);
    if (!iterate(&stencils, newton))
        return false;
    if (newton->status == NEWTON_MEASURED)
        read_errors(&stencils, newton);
    else
        find_culprit(&stencils, search, newton);
    return true;
}
