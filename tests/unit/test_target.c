/* Formulas and plugins together: bounds, rejections, starts and fingerprints. */
#include <string.h>

#include "check.h"
#include "numeric/dense.h"
#include "trial.h"

static void assert_refused_by(Trial *trial, const double *theta, Outcome outcome, const char *culprit)
{
    assert_true(trial_evaluate(trial, theta) == -INFINITY);
    assert_null(trial->error);
    assert_int_equal(trial->outcome, outcome);
    g_autofree char *explanation = target_explain_refusal(trial->target, trial->point);
    if (!strstr(explanation, culprit))
        fail_msg("refused by %s", explanation);
}

static void columns_have_the_bounds_of_their_priors(G_GNUC_UNUSED void **state)
{
    g_autoptr(Trial) trial = trial_open("[params]\nx = uniform(0, top)\ntop = gamma(2, 1, lower=-1, upper=5, "
                                        "label=\"$\\tau$\")\nw = -1\nf = flat(lower=w, start=3, width=0.01)\n"
                                        "phase = uniform(0, 2 * pi, periodic=yes, start=0, width=1)\nbox = "
                                        "flat(lower=1, upper=3)\n[likelihood]\nlog_density = 0");
    Target *target = trial->target;
    const double bounds[][2] = {{0, INFINITY}, {0, 5}, {-1, INFINITY}, {0, 2 * M_PI}, {1, 3}};
    assert_int_equal(target->dim, 5);
    for (size_t k = 0; k < target->dim; k++) {
        const Column *column = &target->schema->columns[k];
        assert_true(column->lower == bounds[k][0] && column->upper == bounds[k][1]);
        assert_true(column->periodic == (k == 3) && target->improper[k] == (k == 2));
    }
    assert_string_equal(target->schema->columns[1].label, "\\tau");
    assert_true(target->has_walls && !target->has_joint_prior);
    assert_near(trial_evaluate(trial, (double[]){1, 2, 0, 1, 2}),
                log(0.5 * 2 * exp(-2) / (1 - 6 * exp(-5)) / (4 * M_PI)), 1e-14);
    assert_refused_by(trial, (double[]){3, 2, 0, 1, 2}, OUTCOME_PRIOR_REFUSED, "the prior of x");

    Random random = random_stream(1, 0);
    for (int i = 0; i < 200; i++) {
        double theta[5], log_prior;
        target_draw_start(target, &random, theta);
        target_log_priors(target, theta, 1, &log_prior);
        assert_true(isfinite(log_prior) && log_prior == trial_evaluate(trial, theta));
        assert_near(theta[2], 3, 0.06);
    }
}

static void rejections_are_told_apart(G_GNUC_UNUSED void **state)
{
    g_autoptr(Trial) trial = trial_open(
        "[data]\ny = [1, 2]\n[params]\na = flat()\ns = flat()\nc = flat()\n[prior]\nrequire_small = a < 1e9\n"
        "[likelihood]\ny = normal(sqrt(a) + y * (exp(a) - exp(2 * a)), s)\nlog_density = 1 / c");
    double joint[2];
    target_log_joint_priors(trial->target, (double[]){1, 1, 1, 2e9, 1, 1}, 2, joint);
    assert_true(joint[0] == 0 && joint[1] == -INFINITY);
    assert_refused_by(trial, (double[]){2e9, 1, 1}, OUTCOME_PRIOR_REFUSED, "the constraint require_small");
    assert_refused_by(trial, (double[]){-1, 1, 1}, OUTCOME_NAN, "which is NaN");
    assert_refused_by(trial, (double[]){1000, 1, 1}, OUTCOME_EVALUATED, "the likelihood term y");
    assert_refused_by(trial, (double[]){1, -1, 1}, OUTCOME_EVALUATED, "the likelihood term y");
    assert_refused_by(trial, (double[]){1, 1e-320, 1}, OUTCOME_EVALUATED, "the likelihood term y");
    trial_evaluate(trial, (double[]){1, 1, 0});
    assert_non_null(strstr(trial->error, "log_density is +infinity at a = 1, s = 1, c = 0"));
}

static const char plugin_source[] =
    "double mcmc_loglike(void *state, const double *theta, double *derived)\n"
    "{ if (theta[0] < 0) __builtin_abort(); derived[0] = theta[0] + theta[1] + theta[2]; return -theta[0] * theta[1] * "
    "theta[2]; }\n"
    "double mcmc_loglike_grad(void *state, const double *theta, double *derived, double *gradient)\n"
    "{ for (int i = 0; i < 3; i++) gradient[i] = -theta[(i + 1) % 3] * theta[(i + 2) % 3];\n"
    "  return mcmc_loglike(state, theta, derived); }\n";

#define WITH_PLUGIN                                                                                                    \
    "[params]\na = exponential(1)\nb[2] = normal(0, 1)\nunseen = normal(0, 1)\n[model]\ncubes = b^3\n"                 \
    "[plugin]\nfile = product.c\nparams = a, cubes\nderived = total\n[derived]\nhalf = total / 2, label='T / 2'\n"

static void plugin_gradients_pass_through_formulas(G_GNUC_UNUSED void **state)
{
    trial_file("product.c", plugin_source);
    g_autoptr(Trial) trial = trial_open(WITH_PLUGIN "[likelihood]\nunseen = normal(a, 2)");
    const double theta[] = {0.5, 2, -1, 0.3};
    trial_check_gradient(trial, theta);
    assert_near(trial_column(trial, "log_likelihood_plugin"), 4, 0);
    assert_near(trial_column(trial, "half"), 3.75, 0);
    assert_string_equal(trial->target->schema->columns[4].label, "T / 2");
    assert_true(trial->target->change_cost[1] == 1 && trial->target->change_cost[3] == 0);

    double tempered[4];
    Evaluation evaluation = {.point = trial->point, .gradient = tempered, .likelihood_weight = 0.25};
    assert_true(target_evaluate(trial->target, &evaluation, 1, NULL));
    assert_near(tempered[1], -2 + 0.25 * (trial->gradient[1] + 2), 1e-14);
    assert_refused_by(trial, (double[]){-1, 2, -1, 0.3}, OUTCOME_PRIOR_REFUSED, "the prior of a");
}

static void priors_can_use_what_plugins_derive(G_GNUC_UNUSED void **state)
{
    trial_file("product.c", plugin_source);
    g_autoptr(Trial) trial =
        trial_open(WITH_PLUGIN "[prior]\ntotal = uniform(0, 10)\n[likelihood]\nlog_density = -half");
    assert_true(trial->target->prior_needs_plugins && !trial->target->has_gradient);
    const double theta[] = {0.5, 2, -1, 0.3};
    double early;
    target_log_priors(trial->target, theta, 1, &early);
    assert_near(trial_evaluate(trial, theta), early - log(10) + 4 - 3.75, 1e-14);
    assert_near(target_log_joint_prior(trial->target, trial->point), -log(10), 1e-14);
    double slopes[4];
    target_prior_gradient(trial->target, theta, slopes);
    assert_memory_equal(slopes, ((double[]){-1, -2, 1, -0.3}), sizeof slopes);
    assert_near(trial_column(trial, "log_prior_total"), -log(10), 1e-15);
    assert_refused_by(trial, (double[]){0.5, 3, -1, 0.3}, OUTCOME_EVALUATED, "the prior term total");
}

/* The keys whose texts differ, joined. */
static char *changes(const char *before, const char *after)
{
    g_autoptr(Trial) first = trial_open("%s", before), second = trial_open("%s", after);
    g_autoptr(json_t) a = target_fingerprint(first->target), b = target_fingerprint(second->target);
    g_autoptr(GArray) differences = fingerprint_compare(a, b);
    GString *keys = g_string_new(NULL);
    for (guint d = 0; d < differences->len; d++) {
        g_autofree char *subject = fingerprint_subject(&g_array_index(differences, FingerprintChange, d));
        g_string_append_printf(keys, "%s;", subject);
    }
    return g_string_free(keys, FALSE);
}

static void fingerprints_follow_meaning(G_GNUC_UNUSED void **state)
{
    trial_file("one.csv", "y,note\n1,a\n2,b\n");
    trial_file("two.csv", "note;y\nc;1.0\nd;2e0\n");
    trial_file("three.csv", "y\n1\n3\n");
#define FIT(file, prior, rest)                                                                                         \
    "[data]\nt = " file "\n[params]\ntau = " prior "\n[likelihood]\ny = normal(0, tau)\n" rest
    const char *original = FIT("one.csv", "normal(0, 5, lower=0, upper=9)", "");
    g_autofree char *none = changes(
        original, FIT("two.csv", "normal( (0.0),5e0, upper = 9,lower=0, start=1, label=\"t\")", "[model]\nidle = 2"));
    g_autofree char *both = changes(original, FIT("three.csv", "normal(0, 6, lower=0, upper=9)", ""));
    assert_string_equal(none, "");
    assert_string_equal(both, "the data in t.y;[params] tau;");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(columns_have_the_bounds_of_their_priors),
        cmocka_unit_test(rejections_are_told_apart),
        cmocka_unit_test(plugin_gradients_pass_through_formulas),
        cmocka_unit_test(priors_can_use_what_plugins_derive),
        cmocka_unit_test(fingerprints_follow_meaning),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
