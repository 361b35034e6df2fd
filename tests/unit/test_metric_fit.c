#include "check.h"

#include <string.h>

#include "numeric/dense.h"
#include "numeric/moments.h"
#include "numeric/random.h"
#include "sampler/metric_fit.h"

/* Scales over 60 orders of magnitude, and Fourier modes that are in turn `width` times wide and narrow. */
static Metric *true_metric(size_t dim, size_t rank, double width)
{
    g_autofree double *scales = dense_new(dim), *directions = dense_new(rank * dim), *widths = dense_new(rank);
    for (size_t i = 0; i < dim; i++)
        scales[i] = pow(10, 60. * i / dim - 30);
    for (size_t k = 0; k < rank; k++) {
        widths[k] = k % 2 ? width : 1 / width;
        for (size_t i = 0; i < dim; i++)
            directions[k * dim + i] = sqrt((k ? 2. : 1.) / dim) * cos(M_PI * k * (i + 0.5) / dim);
    }
    return metric_new(dim, scales, rank, directions, widths);
}

/* Each parameter follows the one `lag` before it, in chains of `length`. */
static Metric *sheared(Metric *metric, size_t lag, size_t length, double slope)
{
    metric->edges = g_new(MetricEdge, metric->dim);
    for (size_t i = 0; i < metric->dim; i++)
        if (i / lag % length)
            metric->edges[metric->edge_count++] = (MetricEdge){i, i - lag, slope};
    return metric;
}

/* Normal draws, about a point `offset` standard deviations from the mean. */
static GradientSamples draw_cloud(const Metric *truth, size_t count, double offset, uint64_t seed)
{
    const size_t dim = truth->dim;
    Random random = random_stream(seed, 0);
    GradientSamples cloud = gradient_samples_new(dim, count);
    g_autofree double *z = dense_new(truth->padded), *x = dense_new(truth->padded), *g = dense_new(truth->padded);
    for (size_t row = 0; row < count; row++) {
        for (size_t i = 0; i < dim; i++)
            z[i] = offset + random_normal(&random);
        metric_stretch(truth, z, x);
        metric_push(truth, z, g);
        for (size_t i = 0; i < dim; i++) {
            cloud.positions[row * dim + i] = x[i] * truth->scale[i];
            cloud.gradients[row * dim + i] = -g[i] / truth->scale[i];
        }
    }
    return cloud;
}

/* The loss on fresh draws, over that of the truth. */
static double excess_loss(const Metric *truth, size_t count, double offset, MetricChoice choice, size_t *rank)
{
    g_auto(GradientSamples) cloud = draw_cloud(truth, count, offset, 1);
    g_auto(GradientSamples) fresh = draw_cloud(truth, 2000, 0, 2);
    g_autofree double *fallback = dense_new(truth->dim);
    g_autoptr(Metric) fitted = metric_fit(&cloud, choice, 100, fallback);
    *rank = fitted->rank;
    return metric_loss(fitted, &fresh) / metric_loss(truth, &fresh);
}

static void stretching_is_undone(void **state G_GNUC_UNUSED)
{
    Random random = random_stream(3, 0);
    for (size_t dim = 1; dim < 40; dim++)
        for (size_t rank = 0; rank <= dim; rank++) {
            g_autoptr(Metric) metric = sheared(true_metric(dim, rank, 7), 2, 1 + rank % 4, 0.5);
            double z[40] = {0}, x[40], back[40], gradient[40];
            random_normals(&random, z, dim);
            metric_stretch(metric, z, x);
            metric_unstretch(metric, x, back);
            for (size_t i = 0; i < metric->padded; i++)
                assert_near(back[i], z[i], 1e-12);
            metric_push(metric, z, gradient);
            assert_near(dense_dot(gradient, x, dim), dense_dot(z, z, dim), 1e-11);
            metric_pull(metric, gradient, back);
            for (size_t i = 0; i < metric->padded; i++)
                assert_near(back[i], z[i], 1e-12);
        }
}

static void a_few_stray_draws_give_a_normal_exactly(void **state G_GNUC_UNUSED)
{
    size_t rank;
    g_autoptr(Metric) diagonal = true_metric(30, 0, 1);
    assert_near(excess_loss(diagonal, 6, 5, METRIC_DIAGONAL, &rank), 1, 1e-9);
    g_autoptr(Metric) dense = true_metric(12, 12, 300);
    assert_near(excess_loss(dense, 30, 5, METRIC_AUTO, &rank), 1, 1e-3);
    assert_int_equal(rank, 12);
}

static void low_rank_finds_the_directions(void **state G_GNUC_UNUSED)
{
    size_t rank;
    g_autoptr(Metric) few = true_metric(400, 6, 30);
    assert_true(excess_loss(few, 300, 0, METRIC_DIAGONAL, &rank) > 3);
    assert_near(excess_loss(few, 300, 0, METRIC_AUTO, &rank), 1, 0.1);
    assert_in_range(rank, 6, 12);
    g_autoptr(Metric) many = true_metric(100, 50, 10);
    assert_near(excess_loss(many, 400, 0, METRIC_LOW_RANK, &rank), 1, 0.1);
}

static void a_forest_finds_pairs_and_series(void **state G_GNUC_UNUSED)
{
    size_t rank;
    g_autoptr(Metric) pairs = sheared(true_metric(300, 2, 2), 150, 2, -3);
    assert_true(excess_loss(pairs, 300, 0, METRIC_LOW_RANK, &rank) > 1.5);
    assert_near(excess_loss(pairs, 300, 0, METRIC_AUTO, &rank), 1, 0.1);
    g_autoptr(Metric) walk = sheared(true_metric(300, 0, 1), 1, 300, 0.95);
    assert_near(excess_loss(walk, 400, 0, METRIC_AUTO, &rank), 1, 0.1);
    assert_in_range(rank, 0, 8);
}

static void flat_and_linear_densities_give_finite_metrics(void **state G_GNUC_UNUSED)
{
    g_autoptr(Metric) truth = true_metric(3, 0, 1);
    g_auto(GradientSamples) cloud = draw_cloud(truth, 100, 0, 1);
    for (size_t row = 0; row < cloud.count; row++) {
        memcpy(cloud.gradients + 3 * row, (double[]){0, 1e10}, 2 * sizeof(double));
        cloud.positions[3 * row + 2] = cloud.gradients[3 * row + 2] = 7;
    }
    for (MetricChoice choice = METRIC_AUTO; choice <= METRIC_DENSE; choice++) {
        g_autoptr(Metric) metric = metric_fit(&cloud, choice, 2, (double[]){1, 1, 42});
        g_auto(GradientSamples) whitened = gradient_samples_whitened(&cloud, metric);
        double means[3], spreads[3];
        column_moments(whitened.positions, cloud.count, 3, means, spreads);
        assert_near(spreads[0], 0.5, 0.1);
        assert_near(spreads[1], 0.5, 0.1);
        assert_near(metric->scale[2], 42, 0);
        assert_true(isfinite(metric_log_volume(metric)));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(stretching_is_undone),
        cmocka_unit_test(a_few_stray_draws_give_a_normal_exactly),
        cmocka_unit_test(low_rank_finds_the_directions),
        cmocka_unit_test(a_forest_finds_pairs_and_series),
        cmocka_unit_test(flat_and_linear_densities_give_finite_metrics),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
