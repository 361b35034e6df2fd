#include <gsl/gsl_sort_double.h>

#include "check.h"
#include "numeric/dense.h"
#include "numeric/pareto.h"
#include "numeric/random.h"
#include "stats/autocovariance.h"
#include "stats/estimate.h"
#include "stats/r_minus_1.h"
#include "stats/sort.h"
#include "stats/split_chains.h"

static const Column unbounded = {.lower = -INFINITY, .upper = INFINITY};

/* Standard normal draws whose autocorrelation time is (1 + rho) / (1 - rho). */
static double *autoregression(uint64_t seed, size_t count, double rho)
{
    Random random = random_stream(seed, 0);
    double *values = dense_new(count), value = random_normal(&random);
    for (size_t i = 0; i < count; i++)
        values[i] = value = rho * value + sqrt(1 - rho * rho) * random_normal(&random);
    return values;
}

static Estimate estimate_exact(const double *values, size_t chains, size_t draws, const Column *column)
{
    g_autoptr(Estimator) estimator = estimator_new(chains, draws);
    return estimator_run(estimator, values, column);
}

typedef struct {
    const double *values;
    size_t draws;
} Stored;

static bool read_stored(void *context, size_t chain, size_t first, size_t count, double *values,
                        GError **error G_GNUC_UNUSED)
{
    const Stored *stored = context;
    assert_true(first + count <= stored->draws);
    memcpy(values, stored->values + chain * stored->draws + first, count * sizeof *values);
    return true;
}

static Estimate estimate_bounded(const double *values, size_t chains, size_t draws, const Column *column)
{
    Estimate estimate;
    assert_true(estimate_long(chains, draws, read_stored, &(Stored){values, draws}, column, &estimate, NULL));
    return estimate;
}

typedef Estimate Form(const double *values, size_t chains, size_t draws, const Column *column);
static Form *const forms[] = {estimate_exact, estimate_bounded};

static double awkward_value(Random *random, int kind)
{
    const double normal = random_normal(random), uniform = random_uniform(random);
    const double kinds[] = {
        normal,
        normal / random_normal(random),
        round(3 * normal),
        copysign(pow(10, 600 * uniform - 300), normal),
        1e-320 * normal,
        1.7e308 * (2 * uniform - 1),
        1 + 1e-15 * normal,
    };
    return kinds[kind];
}

static void sorts_any_finite_values(void **state G_GNUC_UNUSED)
{
    Random random = random_stream(1, 0);
    for (int trial = 0; trial < 140; trial++) {
        const size_t count = (size_t)pow(30000, random_uniform(&random));
        g_autofree double *values = dense_new(count), *sorted = dense_new(count);
        g_autofree uint32_t *order = g_new(uint32_t, count);
        for (size_t i = 0; i < count; i++)
            values[i] = awkward_value(&random, trial % 7);
        sort_values(values, count, sorted, order);
        g_autofree double *expected = dense_copy(values, count);
        gsl_sort(expected, 1, count);
        for (size_t i = 0; i < count; i++)
            assert_true(sorted[i] == expected[i] && values[order[i]] == sorted[i]);
    }
}

static void direct_lags_match_the_fourier_transform(void **state G_GNUC_UNUSED)
{
    for (size_t length = 2; length < 100; length++) {
        g_autofree double *values = autoregression(length, length, 0.5), *all = all_lag_sums(values, 1, length);
        double sums[7 * LAG_BLOCK] = {0};
        for (size_t lag = 0; lag < G_N_ELEMENTS(sums); lag += LAG_BLOCK)
            add_lag_block(values, length, lag, sums + lag);
        for (size_t lag = 0; lag < G_N_ELEMENTS(sums); lag++)
            assert_near(sums[lag], lag < length ? all[lag] : 0, 1e-11);
    }
}

static void marks_give_the_ess_of_their_values(void **state G_GNUC_UNUSED)
{
    Random random = random_stream(5, 0);
    for (int trial = 0; trial < 300; trial++) {
        const size_t length = trial % 3 ? 6 + random_below(&random, 400) : 64 * (1 + random_below(&random, 4));
        const double switching = pow(10, -2.5 * random_uniform(&random));
        g_auto(SplitChains) halves = split_chains_new(4, length);
        g_autofree double *values = g_new(double, 4 * length);
        g_autofree uint32_t *places = g_new(uint32_t, 4 * length);
        size_t count = 0;
        for (uint32_t i = 0; i < 4 * length; i++) {
            values[i] = i < 2 ? i : (values[i - 1] > 0) != (random_uniform(&random) < switching);
            places[count] = i;
            count += values[i] > 0;
        }
        const double ess = split_chains_ess_of_marks(&halves, places, count);
        split_chains_centre(&halves, values);
        assert_near(ess, split_chains_ess(&halves, values), 1e-9 * ess);
    }
}

static void finds_a_known_autocorrelation_time(void **state G_GNUC_UNUSED)
{
    g_autofree double *values = autoregression(2, 400000, 0.8);
    for (size_t f = 0; f < G_N_ELEMENTS(forms); f++) {
        const Estimate estimate = forms[f](values, 8, 50000, &unbounded);
        /* The relative error of the time is sqrt(4 lags / draws), 2% at 40 lags. */
        assert_near(400000 / estimate.ess_bulk, 9, 4 * 0.02 * 9);
        assert_near(estimate.mean, 0, 4 * estimate.mcse);
        assert_near(estimate.rhat, 1, 0.001);
    }
}

static void scale_changes_nothing(void **state G_GNUC_UNUSED)
{
    enum { CHAINS = 3, DRAWS = 1001, COUNT = CHAINS * DRAWS };
    g_autofree double *values = autoregression(3, COUNT, 0.7), *scaled = dense_new(COUNT);
    const double scales[] = {1e30, 1e-30, 1e250, 1e-250};
    for (size_t f = 0; f < G_N_ELEMENTS(forms); f++)
        for (size_t s = 0; s < G_N_ELEMENTS(scales); s++) {
            for (size_t i = 0; i < COUNT; i++)
                scaled[i] = values[i] * scales[s];
            const Estimate a = forms[f](values, CHAINS, DRAWS, &unbounded),
                           b = forms[f](scaled, CHAINS, DRAWS, &unbounded);
            assert_near(b.rhat, a.rhat, 1e-9);
            assert_near(b.ess_bulk, a.ess_bulk, 1e-6);
            assert_near(b.ess_tail, a.ess_tail, 1e-6);
            assert_near(b.sd / scales[s], a.sd, 1e-12);
            assert_near(b.mcse / scales[s], a.mcse, 1e-12);
        }
}

static void one_stuck_chain_in_64_has_no_ess(void **state G_GNUC_UNUSED)
{
    g_autofree double *values = autoregression(4, 64000, 0);
    for (size_t i = 17000; i < 18000; i++)
        values[i] = 0.67;
    for (size_t f = 0; f < G_N_ELEMENTS(forms); f++) {
        const Estimate estimate = forms[f](values, 64, 1000, &unbounded);
        assert_true(estimate.rhat < 1.01 && estimate.ess_bulk > 1000 && estimate.ess_tail > 1000);
        assert_true(estimate.stuck && isnan(estimate.ess));
        assert_int_equal(estimate.odd_chain, 17);
    }
}

static void an_indicator_can_converge(void **state G_GNUC_UNUSED)
{
    g_autofree double *values = autoregression(5, 8000, 0);
    for (size_t i = 0; i < 8000; i++)
        values[i] = values[i] > 0.5;
    for (size_t f = 0; f < G_N_ELEMENTS(forms); f++) {
        const Estimate estimate = forms[f](values, 8, 1000, &unbounded);
        assert_true(isnan(estimate.ess_tail) && estimate.rhat < 1.01);
        assert_near(estimate.ess, estimate.ess_bulk, 1e-6);
    }
}

static void undefined_figures_are_nan(void **state G_GNUC_UNUSED)
{
    for (size_t f = 0; f < G_N_ELEMENTS(forms); f++) {
        double values[400] = {0};
        Estimate estimate = forms[f](values, 4, 100, &unbounded);
        assert_true(estimate.constant && isnan(estimate.rhat) && isnan(estimate.ess) && estimate.sd == 0);
        for (size_t chain = 0; chain < 4; chain++)
            for (size_t i = 0; i < 100; i++)
                values[100 * chain + i] = 0.1 * (double)chain;
        estimate = forms[f](values, 4, 100, &unbounded);
        assert_true(estimate.stuck && estimate.rhat > 100 && isnan(estimate.ess));
        values[5] = INFINITY;
        estimate = forms[f](values, 4, 100, &unbounded);
        assert_true(estimate.not_finite && isnan(estimate.mean) && isnan(estimate.rhat));
        g_autofree double *few = autoregression(6, 44, 0);
        for (size_t draws = 0; draws <= 11; draws++) {
            estimate = forms[f](few, 4, draws, &unbounded);
            assert_true(isnan(estimate.rhat) && isnan(estimate.ess) && isnan(estimate.mean) == !draws);
        }
    }
}

static void a_mode_on_the_seam_stays_whole(void **state G_GNUC_UNUSED)
{
    const Column degrees = {.lower = 0, .upper = 360, .periodic = true};
    g_autofree double *values = autoregression(7, 40000, 0);
    for (size_t i = 0; i < 40000; i++)
        values[i] = fmod(360 + 355 + 10 * values[i], 360);
    for (size_t f = 0; f < G_N_ELEMENTS(forms); f++) {
        const Estimate estimate = forms[f](values, 4, 10000, &degrees);
        assert_near(estimate.mean, 355, 4 * 0.05);
        assert_near(estimate.sd, 10, 4 * 0.036);
        assert_near(estimate.interval95[1], 374.6, 4 * 0.134);
    }
}

static void the_bounded_form_agrees_with_the_exact_one(void **state G_GNUC_UNUSED)
{
    enum { CHAINS = 6, DRAWS = 200001, COUNT = CHAINS * DRAWS };
    const double rhos[] = {-0.3, 0.6, 0.99};
    for (size_t r = 0; r < G_N_ELEMENTS(rhos); r++) {
        g_autofree double *values = autoregression(8, COUNT, rhos[r]);
        for (size_t i = 0; i < COUNT; i++)
            values[i] = 1e6 + exp(values[i] * (r == 2 && i < DRAWS ? 0.7 : 0.5));
        const Estimate a = estimate_exact(values, CHAINS, DRAWS, &unbounded),
                       b = estimate_bounded(values, CHAINS, DRAWS, &unbounded);
        assert_near(b.mean, a.mean, 1e-8);
        assert_near(b.sd, a.sd, 1e-8);
        assert_near(b.median, a.median, 0.2 * a.mcse);
        assert_near(b.interval68[0], a.interval68[0], 0.2 * a.mcse);
        assert_near(b.interval95[1], a.interval95[1], a.mcse); /* whose own error is six times the mean's */
        assert_near(b.rhat, a.rhat, 1e-5 + 0.02 * (a.rhat - 1));
        assert_near(b.ess_bulk / a.ess_bulk, 1, 0.03);
        assert_near(b.ess_tail / a.ess_tail, 1, 0.03);
        assert_near(b.mcse / a.mcse, 1, 0.02);
    }
}

static void r_minus_1_finds_the_narrow_direction(void **state G_GNUC_UNUSED)
{
    /* Along (1, -1) the variance within is 1 - 0.9, and that between is 2 * 2 * 0.1^2. */
    double scatter[] = {1e60, 0.9, 0.9, 1e-60};
    const Moments within = {.dim = 2, .weight = 1, .scatter = scatter};
    assert_near(r_minus_1((const double[]){1e29, -1e-31, -1e29, 1e-31}, 2, &within), 0.4, 1e-12);
    assert_true(isnan(r_minus_1((const double[]){1, 2, 1, 2}, 2, &within)));
    scatter[0] = 0;
    assert_true(isnan(r_minus_1((const double[]){1, 2, 3, 4}, 2, &within)));
}

static void pareto_shape_is_recovered(void **state G_GNUC_UNUSED)
{
    enum { COUNT = 100000 };
    Random random = random_stream(9, 0);
    g_autofree double *log_weights = dense_new(COUNT);
    assert_true(pareto_shape(log_weights, COUNT) == -INFINITY);
    assert_true(isnan(pareto_shape(log_weights, 20)));
    const double shapes[] = {0.2, 0.5, 1.2};
    for (size_t s = 0; s < G_N_ELEMENTS(shapes); s++) {
        for (size_t i = 0; i < COUNT; i++)
            log_weights[i] = i % 10 ? -5000 - shapes[s] * log(random_uniform(&random)) : -INFINITY;
        const double shape = pareto_shape(log_weights, COUNT), largest = log_sum_exp(log_weights, COUNT);
        assert_near(shape, shapes[s], 4 * (1 + shapes[s]) / sqrt(3 * sqrt(COUNT)));
        assert_near(pareto_smooth(log_weights, COUNT), shape, 0);
        if (shapes[s] < PARETO_SHAPE_LIMIT)
            assert_near(log_sum_exp(log_weights, COUNT), largest, 0.02);
    }
    for (size_t i = 0; i < COUNT; i++)
        log_weights[i] = -10.0 * (double)i;
    assert_true(pareto_shape(log_weights, COUNT) > PARETO_SHAPE_LIMIT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sorts_any_finite_values),
        cmocka_unit_test(direct_lags_match_the_fourier_transform),
        cmocka_unit_test(marks_give_the_ess_of_their_values),
        cmocka_unit_test(finds_a_known_autocorrelation_time),
        cmocka_unit_test(scale_changes_nothing),
        cmocka_unit_test(one_stuck_chain_in_64_has_no_ess),
        cmocka_unit_test(an_indicator_can_converge),
        cmocka_unit_test(undefined_figures_are_nan),
        cmocka_unit_test(a_mode_on_the_seam_stays_whole),
        cmocka_unit_test(the_bounded_form_agrees_with_the_exact_one),
        cmocka_unit_test(r_minus_1_finds_the_narrow_direction),
        cmocka_unit_test(pareto_shape_is_recovered),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
