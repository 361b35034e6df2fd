/* The coordinates of a hierarchy are a change of variables, whatever has been measured of it. */
#include <gsl/gsl_linalg.h>

#include "check.h"
#include "model/space.h"
#include "numeric/dense.h"
#include "trial.h"

static const double STEP = 1e-6;
enum { PRECISION = 7 }; /* its place in theta */

/* Declared with the children first, and with every kind of level. */
static Trial *open_hierarchy(void)
{
    trial_file("rows.csv", "g,x\n1,0.5\n1,-1\n2,2\n");
    trial_file("design.txt", "1 0.5\n-1 2\n0.3 0.1\n");
    return trial_open(
        "[data]\nrows = rows.csv\ndesign = matrix(design.txt)\n[params]\n"
        "leaf[3] = student_t(4, top[g] + x * mu, 1 / sqrt(precision))\n"
        "top[g] = normal(10 * mu, tau)\nmu = normal(0, 0.1)\ntau = uniform(0.2, 2)\n"
        "precision = gamma(5, 5)\nlocal[3] = lognormal(mu, tau / 4)\nshrunk[3] = laplace(0, tau * local)\n"
        "above[2] = normal(mu, tau, lower=0)\nbelow = logistic(mu, tau, upper=1)\n"
        "rate[2] = gamma(5 + precision, tau)\nregressed[3] = normal(dot(design, top), tau)\n"
        "pooled = normal(mean(shrunk), tau)\nhalf[2] = normal(0, tau, lower=0)\n"
        "cuts[3] = normal(0, 1, ordered=yes)\nboxed[3] = uniform(0, 1, ordered=yes)\nshare = beta(0.9, 2)\n"
        "falling[2] = normal(0, 1, upper=0, ordered=yes)\ncut = normal(cuts[2], boxed[3])\n"
        "standard[3] = normal(0, 1)\nlifted[3] = normal(precision * standard, tau)\n"
        "shifted = normal(mu, 1)\n[likelihood]\nlog_density = -sum((leaf - x)^2)");
}

static void scramble(Hierarchy *hierarchy, Random *random)
{
    for (Level *level = hierarchy->levels; level < hierarchy->levels + hierarchy->count; level++) {
        level->active = random_uniform(random) < 0.8;
        level->multiplier = PRECISION;
        level->relative = random_uniform(random) < 0.5;
        for (size_t j = 0; j < level->length; j++) {
            level->precisions[j] = exp(random_normal(random));
            level->pulls[j] = random_normal(random);
        }
    }
}

static double log_density_at(Trial *trial, const Space *space, double *x, size_t axis, double step, double *theta)
{
    const double kept = x[axis];
    x[axis] += step;
    const double log_jacobian = space_to_theta(space, x, theta);
    x[axis] = kept;
    return trial_evaluate(trial, theta) + log_jacobian;
}

static void check_point(Trial *trial, const Space *space, const double *theta)
{
    const size_t dim = space->dim;
    g_autofree double *x = dense_copy(theta, dim), *up = dense_new(dim), *down = dense_new(dim);
    const double log_jacobian = space_from_theta(space, x, x);
    assert_near(space_to_theta(space, x, up), log_jacobian, 1e-9);
    for (size_t i = 0; i < dim; i++)
        assert_near(up[i], theta[i], 1e-9);

    trial_check_gradient(trial, theta);
    g_autofree double *natural = dense_copy(trial->gradient, dim), *gradient = dense_copy(natural, dim);
    g_autofree double *jacobian = dense_new(dim * dim), *slopes = dense_new(dim);
    space_pull_gradient(space, theta, gradient);
    space_derivatives(space, theta, slopes);
    for (size_t i = 0; i < dim; i++) {
        const double rise =
            log_density_at(trial, space, x, i, STEP, up) - log_density_at(trial, space, x, i, -STEP, down);
        assert_near(gradient[i], rise / (2 * STEP), 1e-4 * (1 + fabs(gradient[i])));
        for (size_t k = 0; k < dim; k++)
            jacobian[i * dim + k] = (up[k] - down[k]) / (2 * STEP);
        assert_near(slopes[i], jacobian[i * dim + i], 1e-6);
    }
    space_push_gradient(space, theta, gradient);
    for (size_t i = 0; i < dim; i++)
        assert_near(gradient[i], natural[i], 1e-7 * (1 + fabs(natural[i])));

    gsl_matrix_view matrix = gsl_matrix_view_array(jacobian, dim, dim);
    gsl_permutation *permutation = gsl_permutation_alloc(dim);
    gsl_linalg_LU_decomp(&matrix.matrix, permutation, &(int){0});
    gsl_permutation_free(permutation);
    assert_near(gsl_linalg_LU_lndet(&matrix.matrix), log_jacobian, 1e-4);
}

static void inverses_jacobians_and_gradients_match_differences(G_GNUC_UNUSED void **state)
{
    g_autoptr(Trial) trial = open_hierarchy();
    Target *target = trial->target;
    assert_int_equal(target->hierarchy->count, 12);
    assert_int_equal(target->hierarchy->multiplied, 1);
    assert_string_equal(target->schema->columns[PRECISION].name, "precision");
    Random random = random_stream(1, 0);
    g_autofree double *theta = dense_new(target->dim);
    for (int turn = 0; turn < 40; turn++) {
        g_autofree Space *space = space_new(target, turn % 2 ? SPACE_BOXED : SPACE_UNBOUNDED);
        scramble(target->hierarchy, &random);
        target_draw_prior(target, &random, theta);
        check_point(trial, space, theta);
    }
}

static void check_marks(const Target *target, size_t marked, Random *random)
{
    const size_t dim = target->dim;
    g_autofree Space *space = space_new(target, SPACE_UNBOUNDED);
    g_autofree double *x = dense_new(dim), *before = dense_new(dim), *after = dense_new(dim);
    g_autofree bool *marks = g_new0(bool, dim);
    marks[marked] = true;
    space_mark_parents(space, marks);
    random_normals(random, x, dim);
    space_to_theta(space, x, before);
    size_t moved = 0;
    for (size_t i = 0; i < dim; i++) {
        x[i] += marks[i] ? 0 : random_normal(random);
        moved += !marks[i];
    }
    space_to_theta(space, x, after);
    assert_true(moved > dim / 2);
    for (size_t i = 0; i < dim; i++)
        assert_int_equal(after[i] == before[i], marks[i]);
}

static void unmarked_coordinates_move_no_marked_parameter(G_GNUC_UNUSED void **state)
{
    g_autoptr(Trial) trial = open_hierarchy();
    Random random = random_stream(2, 0);
    for (int turn = 0; turn < 5; turn++)
        for (size_t marked = 0; marked < trial->target->dim; marked++) {
            scramble(trial->target->hierarchy, &random);
            check_marks(trial->target, marked, &random);
        }
}

static void priors_with_fixed_scales_make_no_hierarchy(G_GNUC_UNUSED void **state)
{
    g_autoptr(Trial) trial = trial_open("[params]\na = normal(0, 1)\nb = normal(a, 2)\n[likelihood]\nlog_density = 0");
    assert_null(trial->target->hierarchy);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(inverses_jacobians_and_gradients_match_differences),
        cmocka_unit_test(unmarked_coordinates_move_no_marked_parameter),
        cmocka_unit_test(priors_with_fixed_scales_make_no_hierarchy),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
