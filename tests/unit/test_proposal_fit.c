/* Seeded property tests of the mixture, the surrogate and their fits. */
#include "check.h"
#include "method/fitted/surrogate_fit.h"
#include "numeric/dense.h"
#include "numeric/mixture.h"

enum { DIM = 3 };
static const double ORIGIN[DIM] = {0}, UNIT[DIM * DIM] = {1, 0, 0, 0, 1, 0, 0, 0, 1};

static double log_density(const Mixture *mixture, const double *x)
{
    double distances[64], shares[128];
    mixture_distances(mixture, x, 1, distances);
    return mixture_shares(mixture, distances, shares);
}

/* If draws follow the density and it is normalised, any other density over it averages to 1. */
static void mixture_draws_follow_its_density(void **state G_GNUC_UNUSED)
{
    const double degrees[] = {1, 4, 16}, count = 200000;
    for (size_t d = 0; d < G_N_ELEMENTS(degrees); d++) {
        g_autoptr(Mixture) mixture = mixture_new(DIM);
        mixture->degrees = degrees[d];
        mixture_add(mixture, 2, 0, (double[]){1, 0, -1}, (double[]){2, 1, 0, 1, 2, 0.5, 0, 0.5, 3});
        mixture_add(mixture, 1, 0, ORIGIN, UNIT);
        mixture_prepare(mixture);
        Random random = random_stream(1, d);
        double sum = 0, squares = 0, x[DIM];
        for (int n = 0; n < (int)count; n++) {
            mixture_draw(mixture, &random, x);
            const double ratio = exp(-dense_dot(x, x, DIM) / 2 - DIM * log(2 * M_PI) / 2 - log_density(mixture, x));
            sum += ratio;
            squares += square(ratio);
        }
        assert_near(sum / count, 1, 4 * sqrt((squares / count - 1) / count));
    }
}

static void a_fit_splits_two_humps_and_not_one(void **state G_GNUC_UNUSED)
{
    for (int humps = 1; humps <= 2; humps++) {
        Random random = random_stream(2, humps);
        g_autoptr(WeightedPoints) points = weighted_new(DIM);
        for (int n = 0; n < 3000; n++) {
            double x[DIM];
            random_normals(&random, x, DIM);
            x[1] += 8 * (n % humps);
            weighted_add(points, x, 1);
        }
        g_autoptr(Mixture) mixture = mixture_new(DIM);
        mixture_add(mixture, 1, 0, ORIGIN, UNIT);
        mixture_prepare(mixture);
        mixture_fit(mixture, points, 8);
        mixture_fit(mixture, points, 8);
        assert_int_equal(mixture->count, humps);
    }
}

static Surrogate *random_surrogate(Random *random)
{
    Surrogate *surrogate = surrogate_new(DIM, (double[]){1, 2, 3}, (double[]){2, 0, 0, 1, 1, 0, -1, 0.5, 3});
    surrogate_grow(surrogate, 4, random);
    random_normals(random, surrogate->output, 4 * DIM);
    surrogate->flattening = random_uniform(random) / 4;
    surrogate_prepare(surrogate);
    return surrogate;
}

static double value_at(const Surrogate *surrogate, const double *x)
{
    double value = 0;
    surrogate_values(surrogate, x, 1, &value);
    return value;
}

static void surrogate_gradient_matches_differences(void **state G_GNUC_UNUSED)
{
    const double step = 3e-3; /* balances single precision's rounding against the third derivative */
    Random random = random_stream(3, 0);
    for (int trial = 0; trial < 50; trial++) {
        g_autoptr(Surrogate) surrogate = random_surrogate(&random);
        double x[DIM], gradient[DIM], ahead[DIM], behind[DIM];
        random_normals(&random, x, DIM);
        surrogate_gradient(surrogate, x, gradient);
        for (size_t axis = 0; axis < DIM; axis++) {
            for (size_t i = 0; i < DIM; i++) {
                ahead[i] = x[i] + step * surrogate->factor[i * DIM + axis];
                behind[i] = x[i] - step * surrogate->factor[i * DIM + axis];
            }
            assert_near(gradient[axis], (value_at(surrogate, ahead) - value_at(surrogate, behind)) / (2 * step),
                        2e-4 * (1 + fabs(value_at(surrogate, x))));
        }
    }
}

static void rebasing_changes_no_value(void **state G_GNUC_UNUSED)
{
    Random random = random_stream(4, 0);
    g_autoptr(Surrogate) surrogate = random_surrogate(&random);
    g_autoptr(Surrogate) rebased = surrogate_copy(surrogate);
    surrogate_rebase(rebased, (double[]){-1, 0, 4}, (double[]){0.5, 0, 0, -2, 3, 0, 1, 1, 0.1});
    for (int trial = 0; trial < 20; trial++) {
        double x[DIM];
        random_normals(&random, x, DIM);
        assert_near(value_at(rebased, x), value_at(surrogate, x), 1e-5 * (1 + fabs(value_at(surrogate, x))));
    }
}

/* The kernel weighs a point alone and among others, and is exact only if both agree. */
static void a_value_depends_on_neither_its_neighbours_nor_the_level(void **state G_GNUC_UNUSED)
{
    enum { ROWS = 11 };
    const double level = -3e9;
    Random random = random_stream(4, 1);
    g_autoptr(Surrogate) surrogate = random_surrogate(&random);
    g_autoptr(Surrogate) lowered = surrogate_copy(surrogate);
    lowered->input[DIM * surrogate_features(lowered) + DIM] += level;
    surrogate_prepare(lowered);
    double rows[ROWS * DIM], values[ROWS];
    random_normals(&random, rows, G_N_ELEMENTS(rows));
    surrogate_values(surrogate, rows, ROWS, values);
    for (size_t r = 0; r < ROWS; r++) {
        assert_true(values[r] == value_at(surrogate, rows + r * DIM));
        assert_near(value_at(lowered, rows + r * DIM) - level, values[r], 1e-5);
    }
}

/* A normal density but for one banana, which lies along no axis. Returns the errors before and after it gets units. */
static void fit_banana(size_t dim, size_t count, bool holds_quadratic, double errors[2])
{
    Random random = random_stream(5, dim);
    g_autofree double *rows = dense_new(count * dim), *values = dense_new(count), *known = dense_new(count);
    for (size_t n = 0; n < count; n++) {
        double *x = rows + n * dim;
        random_normals(&random, x, dim);
        values[n] = -dense_dot(x, x, dim) / 2;
        const double bend = square(x[0] + x[1]) / 4;
        x[0] += bend * M_SQRT1_2;
        x[1] -= bend * M_SQRT1_2;
    }
    const size_t held = count / 4;
    const double floor = -8 - (double)dim;
    const Observations held_out = {held, rows, known, values, floor};
    const Observations training = {count - held, rows + held * dim, known, values + held, floor};
    g_autofree double *origin = dense_new(dim), *unit = dense_identity(dim);
    g_autoptr(Surrogate) surrogate = surrogate_new(dim, origin, unit);
    surrogate_fit(surrogate, holds_quadratic, &training, &held_out, (Effort){50});
    errors[0] = surrogate_error(surrogate, &held_out);
    surrogate_add_units(surrogate, 4, &training, &random);
    surrogate_fit(surrogate, holds_quadratic, &training, &held_out, (Effort){600});
    errors[1] = surrogate_error(surrogate, &held_out);
}

static void units_learn_a_bend_that_a_quadratic_cannot(void **state G_GNUC_UNUSED)
{
    double errors[2];
    fit_banana(DIM, 900, false, errors);
    assert_true(errors[0] > 0.3 && errors[1] < 0.1);
}

static void a_wide_fit_needs_fewer_points_than_a_quadratic_has_parameters(void **state G_GNUC_UNUSED)
{
    double errors[2];
    fit_banana(100, 5000, true, errors);
    assert_true(errors[0] > 0.3 && errors[1] < 0.1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(mixture_draws_follow_its_density),
        cmocka_unit_test(a_fit_splits_two_humps_and_not_one),
        cmocka_unit_test(surrogate_gradient_matches_differences),
        cmocka_unit_test(rebasing_changes_no_value),
        cmocka_unit_test(a_value_depends_on_neither_its_neighbours_nor_the_level),
        cmocka_unit_test(units_learn_a_bend_that_a_quadratic_cannot),
        cmocka_unit_test(a_wide_fit_needs_fewer_points_than_a_quadratic_has_parameters),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
