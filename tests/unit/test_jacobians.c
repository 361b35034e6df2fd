/* A transformed left side is the same model as the distribution that it implies, or else it is refused. */
#include <string.h>

#include "check.h"
#include "trial.h"

static const char preamble[] =
    "[data]\ny = [2.1, 5.6, 0.95]\nx = [1, 2, 4]\none = 3\nlogged = log(y)\n"
    "[params]\na = flat(lower=0)\nb[2] = flat(lower=0)\nm = uniform(0, 2)\ns = exponential(1)\n"
    "[model]\nmagnitude(f) = -2.5 * log10(f)\n[likelihood]\nlog_density_0 = 0\n";

static void transformed_sides_match_their_plain_forms(G_GNUC_UNUSED void **state)
{
    const char *const pairs[][2] = {
        {"log(y) = normal(m, s)", "y = lognormal(m, s)"},
        {"logged[2:] = normal(m, s)", "y[2:] = lognormal(m, s)"},
        {"log(one) = normal(m, s)", "one = lognormal(m, s)"},
        {"magnitude(y) = normal(m, s)", "y = lognormal(-m * log(10) / 2.5, s * log(10) / 2.5)"},
        {"log(y / x) = normal(m, s)", "y = lognormal(m + log(x), s)"},
        {"1 / y = gamma(m, s)", "y = inv_gamma(m, s)"},
        {"(y - mean(y)) / sd(y) = normal(m, s)", "y = normal(mean(y) + m * sd(y), s * sd(y))"},
        {"(m * x - y) / x = normal(0, s)", "y = normal(m * x, s * x)"},
        {"m * x = normal(y, s)", "y = normal(m * x, s)"},
        {"log(y) = multi_normal(m, diagonal(x))", "y = lognormal(m, sqrt(x))"},
        {"(y - m) / s = normal(0, 1, jacobian=y)", "y = normal(m, s)"},
        {"log(y) = normal(m, s, jacobian=no)\nlog_density = -sum(logged)", "y = lognormal(m, s)"},
        {"log(a) = normal(1, s)", "log_density = -0.5 * ((log(a) - 1) / s)^2 - log(s * sqrt(2 * pi))"},
        {"[prior]\nlog(a) = normal(m, s)", "[prior]\na = lognormal(m, s)"},
        {"[prior]\n1 / b = gamma(2, 3)", "[prior]\nb = inv_gamma(2, 3)"},
        {"[prior]\nlog(b[2]) = normal(0, 1)", "[prior]\nb[2] = lognormal(0, 1)"},
        {"[prior]\ncos(m) = uniform(-1, 1, jacobian=m)", "[prior]\nm = sine()"},
        {"[prior]\n(b - m) / s = normal(0, 1, jacobian=b)", "[prior]\nb = normal(m, s)"},
        {"[prior]\nb - m = normal(0, s)", "[prior]\nb = normal(m, s)"},
        {"[prior]\nm * s^2 = normal(1, 2)", "[prior]\n1 = normal(m * s^2, 2)"},
    };
    const double theta[] = {1.7, 0.4, 2.2, 0.9, 1.3};
    for (size_t p = 0; p < G_N_ELEMENTS(pairs); p++) {
        g_autoptr(Trial) transformed = trial_open("%s%s", preamble, pairs[p][0]);
        g_autoptr(Trial) plain = trial_open("%s%s", preamble, pairs[p][1]);
        trial_check_gradient(transformed, theta);
        const double gap = trial_evaluate(transformed, theta) - trial_evaluate(plain, theta);
        if (!(fabs(gap) < 1e-12))
            fail_msg("%s is off by %g", pairs[p][0], gap);
    }
}

static void doubtful_jacobians_are_refused(G_GNUC_UNUSED void **state)
{
    const char *const refused[][2] = {
        {"(y - m) / s = normal(0, 1)", "Add jacobian=y"},
        {"(y^m - 1) / m = normal(a, s)", "depends on parameters"},
        {"log(y) = normal(m, s)\nlog_density = -sum(logged)", "may already hold its Jacobian"},
        {"log(y) = normal(m, s, jacobian=x)", "that the left side transforms"},
        {"[prior]\nlog(s) = normal(0, 1)", "has a prior in [params] too"},
        {"[prior]\n(b - m) / s = normal(0, 1)", "Add jacobian=b"},
        {"[prior]\nlgamma(a) = normal(0, 1)", "has no gradient"},
    };
    for (size_t r = 0; r < G_N_ELEMENTS(refused); r++) {
        g_autofree char *text = g_strconcat(preamble, refused[r][0], NULL);
        g_autoptr(Trial) trial = trial_attempt(text);
        if (!trial->error || !strstr(trial->error, refused[r][1]))
            fail_msg("%s: %s", refused[r][0], trial->error ? trial->error : "accepted");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(transformed_sides_match_their_plain_forms),
                                       cmocka_unit_test(doubtful_jacobians_are_refused)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
