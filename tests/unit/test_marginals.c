/* The map between a coordinate and its normal score, on random samples of awkward shapes. */
#include <gsl/gsl_cdf.h>

#include "check.h"
#include "numeric/marginals.h"

enum { NORMAL, SKEWED, SPIKE_ON_PLATEAU, REPEATED, FAR_FROM_ZERO, DIM };

static WeightedPoints *sample(Random *random, size_t count)
{
    WeightedPoints *points = weighted_new(DIM);
    for (size_t p = 0; p < count; p++) {
        const double z = random_normal(random), u = random_uniform(random);
        const double row[DIM] = {z, exp(3 * z), p % 2 ? 1e-3 * z : 10 * u, (double)(p % 3), 2459000 + 1e-3 * u};
        weighted_add(points, row, exp(random_normal(random)));
    }
    return points;
}

static void scores_invert_places_with_the_right_derivative(void **state G_GNUC_UNUSED)
{
    Random random = random_stream(1, 0);
    for (size_t count = 2; count < 5000; count *= 2) {
        g_autoptr(WeightedPoints) points = sample(&random, count);
        g_autoptr(Marginals) marginals = marginals_fit(points);
        assert_non_null(marginals);
        for (int trial = 0; trial < 200; trial++) {
            double wanted[DIM], x[DIM], scores[DIM], log_jacobian = 0;
            for (size_t i = 0; i < DIM; i++) {
                wanted[i] = 3 * random_normal(&random);
                x[i] = marginals_place(marginals, i, wanted[i]);
                double derivative = 0;
                const double score = marginals_score(marginals, i, x[i], &derivative);
                assert_true(derivative > 0 && isfinite(derivative));
                assert_near(score, wanted[i], 1e-12 + 1e-15 * fabs(x[i]) * derivative);
                assert_true(marginals_place(marginals, i, wanted[i] + 0.1) >= x[i]);
                log_jacobian += log(derivative);
            }
            assert_near(marginals_scores(marginals, x, scores), log_jacobian, 1e-9);
        }
    }
}

/* Over each of many thin slices, the density must hold the normal distribution's mass. */
static void the_density_is_that_of_a_normal_score(void **state G_GNUC_UNUSED)
{
    const double step = 1e-4;
    Random random = random_stream(2, 0);
    g_autoptr(WeightedPoints) points = sample(&random, 300);
    g_autoptr(Marginals) marginals = marginals_fit(points);
    for (size_t i = 0; i < REPEATED; i++) {
        const double knot_spacing = 2 * marginals->reach / (double)(marginals->knots - 1);
        for (int k = -3; k < (int)marginals->knots + 3; k++) {
            const double score = (k + 0.5) * knot_spacing - marginals->reach;
            const double low = marginals_place(marginals, i, score - step);
            const double high = marginals_place(marginals, i, score + step);
            const double mass = exp(marginals_log_density(marginals, i, (low + high) / 2)) * (high - low);
            const double exact = gsl_cdf_ugaussian_P(score + step) - gsl_cdf_ugaussian_P(score - step);
            assert_near(mass / sqrt(2 * M_PI) / exact, 1, 1e-5);
        }
    }
}

/* Draws of N(0, 1) with weights exp(z) stand for N(1, 1). */
static void knots_are_weighted_quantiles(void **state G_GNUC_UNUSED)
{
    enum { COUNT = 20000 };
    g_autoptr(WeightedPoints) points = weighted_new(1);
    for (size_t p = 0; p < COUNT; p++) {
        const double z = gsl_cdf_ugaussian_Pinv(((double)(p * 7919 % COUNT) + 0.5) / COUNT);
        weighted_add(points, &z, exp(z));
    }
    g_autoptr(Marginals) marginals = marginals_fit(points);
    for (int score = -2; score <= 1; score++)
        assert_near(marginals_place(marginals, 0, score), 1 + score, 0.005);
}

static void points_that_do_not_vary_have_no_map(void **state G_GNUC_UNUSED)
{
    g_autoptr(WeightedPoints) points = weighted_new(2);
    for (int p = 0; p < 4; p++) {
        assert_null(marginals_fit(points));
        weighted_add(points, (double[]){p, 1}, 1);
    }
}

static void packing_keeps_the_bits_and_the_absence(void **state G_GNUC_UNUSED)
{
    Random random = random_stream(3, 0);
    g_autoptr(WeightedPoints) points = sample(&random, 100);
    g_autoptr(Marginals) written = marginals_fit(points);
    Marginals *read = NULL;
    Pack writer = pack_writer();
    marginals_pack(&written, &writer);
    marginals_pack(&read, &writer);
    g_autoptr(GBytes) bytes = pack_finish(&writer);
    Pack reader = pack_reader(bytes);
    marginals_pack(&read, &reader);
    for (size_t i = 0; i < DIM; i++)
        assert_near(marginals_place(read, i, 0.7), marginals_place(written, i, 0.7), 0);
    marginals_pack(&read, &reader);
    assert_null(read);
    assert_true(!reader.left && !reader.overrun);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(scores_invert_places_with_the_right_derivative),
        cmocka_unit_test(the_density_is_that_of_a_normal_score),
        cmocka_unit_test(knots_are_weighted_quantiles),
        cmocka_unit_test(points_that_do_not_vary_have_no_map),
        cmocka_unit_test(packing_keeps_the_bits_and_the_absence),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
