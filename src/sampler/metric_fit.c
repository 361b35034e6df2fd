#include "sampler/metric_fit.h"

#include <math.h>
#include <string.h>

#include "numeric/dense.h"
#include "numeric/moments.h"
#include "numeric/random.h"
#include "sampler/metric_forest.h"

/* The share of a mean gradient that counts as spread, so that a constant one still gives a finite width. */
static const double SLOPE_SHARE = 0.01;
static const double VISIBLE_MOVE = 1e-15;     /* of a value; a smaller scale would be lost in rounding */
static const double RIDGE = 1e-7;             /* its square must stand clear of an eigenvalue's rounding error */
static const double RELATIVE_RIDGE = 1e-14;   /* and it of a covariance's */
static const double NOTABLE_WIDTH = M_SQRT2;  /* less stretch than this is mostly noise, and gains little */
static const double LARGEST_CORRECTION = 100; /* to a scale; any more comes from a parameter that did not move */
static const double WORTHWHILE_LOSS = 0.95;   /* a forest must cut the loss to this share */
static const double RANK_PENALTY = 0.002;     /* for each direction, which costs time and fits some noise */
enum {
    DENSE_DIM = 48,   /* up to here a dense metric costs less than the rest of a leapfrog step */
    FIRST_BLOCK = 16, /* directions sought at first; the search doubles while nearly all are notable */
    LARGEST_RANK = 256,
    POWER_STEPS = 4,
};

GradientSamples gradient_samples_new(size_t dim, size_t count)
{
    return (GradientSamples){dim, count, dense_new(dim * count), dense_new(dim * count)};
}

void gradient_samples_clear(GradientSamples *draws)
{
    FREE_ALL(draws->positions, draws->gradients);
    *draws = (GradientSamples){0};
}

GradientSamples gradient_samples_whitened(const GradientSamples *draws, const Metric *metric)
{
    const size_t dim = draws->dim;
    GradientSamples whitened = gradient_samples_new(dim, draws->count);
    g_autofree double *scaled = dense_new(metric->padded), *stretched = dense_new(metric->padded);
    for (size_t at = 0; at < draws->count * dim; at += dim) {
        /* From the first draw, lest a large offset swamp a narrow direction. */
        for (size_t i = 0; i < dim; i++)
            scaled[i] = (draws->positions[at + i] - draws->positions[i]) / metric->scale[i];
        metric_unstretch(metric, scaled, stretched);
        memcpy(whitened.positions + at, stretched, dim * sizeof(double));
        for (size_t i = 0; i < dim; i++)
            scaled[i] = draws->gradients[at + i] * metric->scale[i];
        metric_pull(metric, scaled, stretched);
        memcpy(whitened.gradients + at, stretched, dim * sizeof(double));
    }
    return whitened;
}

typedef struct {
    double *mean, *spread, *slope, *slope_spread;
} Columns;

static Columns columns_of(const GradientSamples *draws)
{
    const size_t dim = draws->dim;
    double *all = dense_new(4 * dim);
    const Columns columns = {all, all + dim, all + 2 * dim, all + 3 * dim};
    column_moments(draws->positions, draws->count, dim, columns.mean, columns.spread);
    column_moments(draws->gradients, draws->count, dim, columns.slope, columns.slope_spread);
    return columns;
}

static void columns_clear(Columns *columns)
{
    g_free(columns->mean);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Columns, columns_clear)

double metric_loss(const Metric *metric, const GradientSamples *draws)
{
    g_auto(GradientSamples) whitened = gradient_samples_whitened(draws, metric);
    g_auto(Columns) columns = columns_of(&whitened);
    return dense_dot(columns.spread, columns.spread, draws->dim) +
           dense_dot(columns.slope_spread, columns.slope_spread, draws->dim);
}

double metric_fit_scale(double spread, double slope, double slope_spread, double reach)
{
    const double scale = fmin(sqrt(spread / fmax(slope_spread, SLOPE_SHARE * fabs(slope))), reach * spread);
    return isnormal(scale) ? scale : 0;
}

double metric_least_scale(double x)
{
    return VISIBLE_MOVE * fabs(x);
}

void metric_fit_scales(const GradientSamples *draws, double reach, double *scales)
{
    g_auto(Columns) columns = columns_of(draws);
    for (size_t i = 0; i < draws->dim; i++)
        scales[i] = metric_fit_scale(columns.spread[i], columns.slope[i], columns.slope_spread[i], reach)
                        ?: fmax(scales[i], metric_least_scale(columns.mean[i]));
}

/* Centred, and in units of the scales. */
static GradientSamples standardised(const GradientSamples *draws, const double *scales)
{
    const size_t dim = draws->dim;
    g_auto(Columns) columns = columns_of(draws);
    GradientSamples result = gradient_samples_new(dim, draws->count);
    for (size_t at = 0; at < draws->count * dim; at += dim)
        for (size_t i = 0; i < dim; i++) {
            result.positions[at + i] = (draws->positions[at + i] - columns.mean[i]) / scales[i];
            result.gradients[at + i] = (draws->gradients[at + i] - columns.slope[i]) * scales[i];
        }
    return result;
}

static double *ridged_covariance(const double *rows, size_t count, size_t dim)
{
    double *covariance = dense_new(dim * dim), trace = 0;
    dense_multiply_transposed(rows, rows, dim, count, dim, covariance);
    for (size_t i = 0; i < dim * dim; i++)
        covariance[i] /= count;
    for (size_t i = 0; i < dim; i++)
        trace += covariance[i * dim + i];
    for (size_t i = 0; i < dim; i++)
        covariance[i * dim + i] += RIDGE + RELATIVE_RIDGE * trace;
    return covariance;
}

/* Solves S cov(g) S = cov(x) for centred draws: with cov(g) = L L', S = inv(L') sqrt(L' cov(x) L) inv(L). Gives S's
 * eigenvectors and the roots of its eigenvalues, ascending. */
static bool fit_dense(const GradientSamples *draws, double reach, double *directions, double *widths)
{
    const size_t dim = draws->dim;
    g_autofree double *spread = ridged_covariance(draws->positions, draws->count, dim);
    g_autofree double *factor = ridged_covariance(draws->gradients, draws->count, dim);
    g_autofree double *product = dense_new(dim * dim);
    if (!dense_cholesky(factor, dim))
        return false;
    dense_multiply(spread, factor, dim, dim, dim, product);
    dense_multiply_transposed(factor, product, dim, dim, dim, spread);
    if (!dense_eigen(spread, dim, widths, directions))
        return false;
    /* Too few draws have no spread along some directions, which must not be taken for narrow ones. */
    const bool spans = draws->count > 2 * dim;
    for (size_t i = 0; i < dim; i++) {
        const double variance = fmax(widths[i], square(RIDGE));
        widths[i] = spans ? fmin(sqrt(variance), square(reach) * variance) : sqrt(variance);
    }
    dense_invert_lower(factor, dim);
    dense_multiply(directions, factor, dim, dim, dim, product);
    dense_from_eigen(widths, product, dim, spread);
    if (!dense_eigen(spread, dim, widths, directions))
        return false;
    for (size_t i = 0; i < dim; i++)
        widths[i] = sqrt(fmax(widths[i], RELATIVE_RIDGE * widths[dim - 1]));
    return widths[0] > 0;
}

/* Gram-Schmidt, twice over, since the rows may be all but parallel. A row that vanishes is drawn anew. */
static void orthonormalise(double *rows, size_t count, size_t dim, Random *random)
{
    g_autofree double *overlaps = dense_new(count), *inside = dense_new(dim);
    for (size_t k = 0; k < count; k++) {
        double *row = rows + k * dim;
        for (int clean_passes = 0; clean_passes < 2;) {
            dense_apply(rows, row, k, dim, overlaps);
            dense_apply_transposed(rows, overlaps, k, dim, inside);
            for (size_t i = 0; i < dim; i++)
                row[i] -= inside[i];
            const double length = sqrt(dense_dot(row, row, dim));
            clean_passes = isnormal(length) ? clean_passes + 1 : 0;
            for (size_t i = 0; i < dim; i++)
                row[i] = clean_passes ? row[i] / length : random_normal(random);
        }
    }
}

static GradientSamples projected(const GradientSamples *draws, const double *basis, size_t size)
{
    g_autofree double *columns = dense_new(size * draws->dim);
    dense_transpose(basis, size, draws->dim, columns);
    GradientSamples result = gradient_samples_new(size, draws->count);
    dense_multiply(draws->positions, columns, draws->count, draws->dim, size, result.positions);
    dense_multiply(draws->gradients, columns, draws->count, draws->dim, size, result.gradients);
    return result;
}

/* The leading eigenvectors of cov(x) - cov(g), by subspace iteration. Wide directions show in the first term and narrow
 * ones in the second. Along all others g is about -x, so their sampling noise cancels. */
static double *leading_subspace(const GradientSamples *draws, size_t size)
{
    const size_t dim = draws->dim;
    Random random = random_stream(0, RANDOM_STREAM_DRIVER);
    double *basis = dense_new(size * dim);
    g_autofree double *narrow = dense_new(size * dim);
    random_normals(&random, basis, size * dim);
    for (int step = 0; step < POWER_STEPS; step++) {
        g_auto(GradientSamples) along = projected(draws, basis, size);
        dense_multiply_transposed(along.positions, draws->positions, size, draws->count, dim, basis);
        dense_multiply_transposed(along.gradients, draws->gradients, size, draws->count, dim, narrow);
        for (size_t i = 0; i < size * dim; i++)
            basis[i] -= narrow[i];
        orthonormalise(basis, size, dim, &random);
    }
    return basis;
}

/* Fits within the `size` directions that stand out most, and keeps those that are notable. */
static Metric *fit_subspace(const GradientSamples *draws, size_t size, double reach, const double *scales)
{
    const size_t dim = draws->dim;
    g_auto(GradientSamples) standard = standardised(draws, scales);
    g_autofree double *basis = leading_subspace(&standard, size), *directions = dense_new(size * dim);
    g_autofree double *rotation = dense_new(size * size), *widths = dense_new(size);
    g_auto(GradientSamples) along = projected(&standard, basis, size);
    const bool solved = fit_dense(&along, reach, rotation, widths);
    size_t rank = 0;
    for (size_t k = 0; solved && k < size; k++)
        if (fmax(widths[k], 1 / widths[k]) > NOTABLE_WIDTH) {
            dense_apply_transposed(basis, rotation + k * size, size, dim, directions + rank * dim);
            widths[rank++] = widths[k];
        }
    return metric_new(dim, scales, rank, directions, widths);
}

/* Extreme directions distort the first scales, which makes many of the other directions look notable. So the scales are
 * corrected by what a first few directions leave unexplained. */
static void correct_scales(const GradientSamples *draws, size_t size, double reach, double *scales)
{
    g_autoptr(Metric) rough = fit_subspace(draws, size, reach, scales);
    g_auto(GradientSamples) whitened = gradient_samples_whitened(draws, rough);
    g_autofree double *factors = dense_new(draws->dim);
    metric_fit_scales(&whitened, reach, factors);
    for (size_t i = 0; i < draws->dim; i++)
        scales[i] *= fabs(log(factors[i])) < log(LARGEST_CORRECTION) ? factors[i] : 1;
}

static Metric *fit_low_rank(const GradientSamples *draws, double reach, double *scales)
{
    const size_t largest = MIN(MIN(draws->dim, (size_t)LARGEST_RANK), (draws->count + 2) / 3);
    for (size_t size = FIRST_BLOCK;; size *= 2) {
        correct_scales(draws, MIN(size, largest), reach, scales);
        Metric *metric = fit_subspace(draws, MIN(size, largest), reach, scales);
        /* In a block that is too small, wide and narrow directions mix, and some of them pass for neither. */
        if (size >= largest || 2 * metric->rank <= size)
            return metric;
        metric_free(metric);
    }
}

/* A low rank on what a forest leaves unexplained. NULL if there is no forest. */
static Metric *fit_with_forest(const GradientSamples *draws, double reach, const double *fallback)
{
    const size_t dim = draws->dim;
    g_autofree double *ones = dense_new(dim), *scales = dense_copy(fallback, dim);
    for (size_t i = 0; i < dim; i++)
        ones[i] = 1;
    g_autoptr(Metric) shear = metric_new(dim, ones, 0, NULL, NULL);
    shear->edges = g_new(MetricEdge, dim);
    if (!(shear->edge_count = forest_fit(draws, shear->edges)))
        return NULL;
    g_auto(GradientSamples) rest = gradient_samples_whitened(draws, shear);
    metric_fit_scales(&rest, reach, scales);
    Metric *metric = fit_low_rank(&rest, reach, scales);
    metric->edge_count = shear->edge_count;
    metric->edges = g_steal_pointer(&shear->edges);
    for (MetricEdge *edge = metric->edges; edge < metric->edges + metric->edge_count; edge++)
        edge->slope *= scales[edge->parent] / scales[edge->child];
    return metric;
}

static double penalised_loss(const Metric *metric, const GradientSamples *draws)
{
    return metric_loss(metric, draws) * (1 + RANK_PENALTY * (double)metric->rank);
}

/* One stiff direction correlates all the gradients, and a forest would only blur it. So the loss decides. */
static Metric *fit_sparse(const GradientSamples *draws, double reach, double *scales)
{
    g_autoptr(Metric) sheared = fit_with_forest(draws, reach, scales);
    g_autoptr(Metric) plain = fit_low_rank(draws, reach, scales);
    const bool helps = sheared && penalised_loss(sheared, draws) < WORTHWHILE_LOSS * penalised_loss(plain, draws);
    return helps ? g_steal_pointer(&sheared) : g_steal_pointer(&plain);
}

Metric *metric_fit(const GradientSamples *draws, MetricChoice choice, double reach, const double *fallback)
{
    const size_t dim = draws->dim;
    g_autofree double *scales = dense_copy(fallback, dim);
    metric_fit_scales(draws, reach, scales);
    if (choice == METRIC_DIAGONAL || dim == 1)
        return metric_new(dim, scales, 0, NULL, NULL);
    const bool dense = choice == METRIC_DENSE || (choice == METRIC_AUTO && dim <= DENSE_DIM);
    if (!dense && choice == METRIC_AUTO)
        return fit_sparse(draws, reach, scales);
    if (!dense || 2 * draws->count < 3 * dim)
        return fit_low_rank(draws, reach, scales);
    g_auto(GradientSamples) standard = standardised(draws, scales);
    g_autofree double *directions = dense_new(dim * dim), *widths = dense_new(dim);
    const bool solved = fit_dense(&standard, reach, directions, widths);
    return metric_new(dim, scales, solved ? dim : 0, directions, widths);
}
