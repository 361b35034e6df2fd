/* The learner's parts that a whole run shows only on rare seeds or after a long wait. */
#include "check.h"
#include "method/fitted/internal.h"
#include "numeric/dense.h"
#include "trial.h"

enum { DIM = 2, VALUES = 900 };

/* Its store holds draws of a banana about the origin. */
static Learner *learner_of_banana(const MethodContext *context)
{
    Learner *learner = learner_new(context);
    mixture_add(learner->proposal->mixture, 1, 0, (double[DIM]){0}, (double[]){1, 0, 0, 1});
    mixture_prepare(learner->proposal->mixture);
    learner->proposal->modes = 1;
    learner->floor = -10;
    for (int n = 0; n < VALUES; n++) {
        double x[DIM];
        random_normals(&learner->random, x, DIM);
        const double value = -dense_dot(x, x, DIM) / 2;
        x[1] += square(x[0]) / 2;
        weighted_add(learner->values, x, value);
    }
    return learner;
}

static bool read_flag(const void *flag)
{
    return *(const bool *)flag;
}

static void an_overdue_stop_ends_the_training(void **state G_GNUC_UNUSED)
{
    g_autoptr(Trial) trial = trial_open("[params]\nx[2] = uniform(-50, 50)\n[likelihood]\nx = normal(0, 1)");
    for (int turn = 0; turn < 2; turn++) {
        const bool overdue = turn;
        const MethodContext context = {trial->target, .seed = 1, .overdue = {read_flag, &overdue}};
        Learner *learner = learner_of_banana(&context);
        learner_revise_surrogates(learner, 1e12);
        assert_true(overdue ? learner->error > 0.3 : learner->error < 0.1);
        learner_free(learner);
    }
}

static void corner_probes_pair_an_end_of_one_parameter_with_the_prior_of_another(void **state G_GNUC_UNUSED)
{
    g_autoptr(Trial) trial = trial_open("[params]\nx[2] = uniform(-50, 50)\n[likelihood]\nx = normal(0, 1)");
    g_autoptr(Points) points = points_new(trial->target);
    const MethodContext context = {trial->target, .seed = 1, .points = points};
    Learner *learner = learner_of_banana(&context);
    Round round = {0};
    assert_int_equal(corner_probe_plan(learner, &context, 400, &round), 0);

    g_autoptr(WeightedPoints) prior = weighted_new(DIM);
    for (int n = 0; n < VALUES; n++)
        weighted_add(prior, (double[]){100 * random_uniform(&learner->random) - 50, 100.0 * n / VALUES - 50}, 1);
    learner->proposal->prior_marginals = marginals_fit(prior);
    assert_int_equal(corner_probe_plan(learner, &context, 400, &round), 400);
    /* Each of these squares expects some 10 probes, though no known point is near it. */
    int in_corner[4] = {0};
    for (size_t row = 0; row < points_count(points); row++) {
        const double *theta = points_at(points, row)->theta;
        in_corner[2 * (theta[0] > 0) + (theta[1] > 0)] += fabs(theta[0]) > 25 && fabs(theta[1]) > 25;
    }
    for (size_t corner = 0; corner < G_N_ELEMENTS(in_corner); corner++)
        assert_true(in_corner[corner] > 0);
    round_clear(&round);
    learner_free(learner);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_overdue_stop_ends_the_training),
        cmocka_unit_test(corner_probes_pair_an_end_of_one_parameter_with_the_prior_of_another),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
