/* The language: its grammar, labels, integrals, and accuracy where that is hard. */
#include <float.h>

#include "check.h"
#include "numeric/dense.h"
#include "trial.h"

typedef struct {
    const char *formula;
    double expected; /* with a = 1; NaN if it must be NaN */
} Example;

/* Each as a derived quantity. */
static void check_examples(const char *preamble, const Example *examples, size_t count, double tolerance)
{
    g_autoptr(GString) text = g_string_new(preamble);
    g_string_append(text, "\n[likelihood]\nlog_density = 0\n[derived]\n");
    for (size_t e = 0; e < count; e++)
        g_string_append_printf(text, "d%zu = %s\n", e, examples[e].formula);
    g_autoptr(Trial) trial = trial_open("%s", text->str);
    trial_evaluate(trial, (double[]){1, 2, 3, 4});
    for (size_t e = 0; e < count; e++) {
        const double value = trial->row[trial->target->dim + e], expected = examples[e].expected;
        if (isnan(expected) ? !isnan(value)
                            : !(value == expected || fabs(value - expected) <= tolerance * fabs(expected)))
            fail_msg("%s is %.17g, not %.17g", examples[e].formula, value, expected);
    }
}

static void operators_bind_as_in_mathematics(G_GNUC_UNUSED void **state)
{
    const Example examples[] = {
        {"-2^2", -4},
        {"2^3^2", 512},
        {"2**-a", 0.5},
        {"8 / 4 / 2", 1},
        {"1 - 2 - 3", -4},
        {"1.0D+03 + .5", 1000.5},
        {"3 \u2212 a \u00d7 2", 1},
        {"0 < a < 0.5", 0},
        {"2 > a >= 1", 1},
        {"not a == 2 and 1 or 0", 1},
        {"(-2 * a)^3", -8},
        {"f(2)", 4},
        {"later", 7},
        {"beta * gamma", 6},
        {"[[1, 2], [3, a]][2, 1]", 3},
        {"sum(dot([[a, 2], [3, 4]], [1, a]))", 10},
        {"log10(1000) == 3", 1},
        {"min([3, a, 2])", 1},
        {"dot([1, 2], [a, 3])", 7},
        {"max(a, sqrt(-a))", NAN},
        {"interp(2.5 * a, [3, 2, 0], [10, 20, 0])", 15},
        {"interp(9 * a, [1, 2], [5, 6])", 6},
        {"interp(2, [a, 3 * a], [0, 4])", 2},
        {"interp(2, [3 * a, a], [0, 4])", NAN},
        {"two_pi", 2 * M_PI},
        {"\u03c3", 4},
    };
    check_examples("[data]\ntwo_pi = 2 * pi\n[params]\na = flat()\nbeta = flat()\ngamma = flat()\n\u03c3 = flat()\n"
                   "[model]\nf(a) = a^2\nlater = last + a\nlast = 6",
                   examples, G_N_ELEMENTS(examples), 1e-15);
}

static void labels_match_elements_to_rows(G_GNUC_UNUSED void **state)
{
    trial_file("houses.csv", "county,floor area (m2),zone\nScott,10,30\nAnoka,20,5\nScott,30,30\nSt Louis,40,5\n");
    trial_file("counties.csv", "county,uranium\nScott,200\nSt Louis,300\nAnoka,100\n");
    const Example examples[] = {
        {"z[Anoka]", 1},
        {"z[\"St Louis\"]", 3},
        {"sum(level[houses.county] * floor_area_m2)", 3 * 10 + 2 * 20 + 3 * 30 + 4 * 40},
        {"sum(`floor area (m2)`)", 100},
        {"(z + uranium)[Scott]", 202},
        {"uranium[houses.county][2]", 100},
        {"sum(houses.county == \"Scott\")", 2},
        {"fixed[30]", 8},
        {"sum(fixed[zone])", 30},
    };
    const char *preamble = "[data]\nhouses = houses.csv\ncounties = counties.csv\n[params]\nz[houses.county] = flat()\n"
                           "fixed[zone] = [7, 8]\n[model]\nlevel = 1 + z\n";
    check_examples(preamble, examples, G_N_ELEMENTS(examples), 0);

    g_autoptr(Trial) trial = trial_open(
        "%s[derived]\ntwice = 2 * level\nzones = fixed\n[likelihood]\nuranium = normal(100 * z, 1)", preamble);
    assert_near(trial_evaluate(trial, (double[]){1, 2, 3}), -1.5 * log(2 * M_PI), 1e-14);
    assert_near(trial_column(trial, "twice[St Louis]"), 8, 0);
    assert_near(trial_column(trial, "zones[5]"), 7, 0);
}

static void tables_in_other_orders_are_matched_or_refused(G_GNUC_UNUSED void **state)
{
    trial_file("visits.csv", "site,id\nb,2\nc,3\na,1\nb,2\n");
    trial_file("heights.csv", "site,id,height\nc,3,30\na,1,10\nb,2,20\n");
    trial_file("depths.csv", "site,depth\nb,200\nc,300\na,100\n");
    trial_file("widths.csv", "id,width\n1,5\n2,6\n3,7\n");
    trial_file("typos.csv", "site,typo\nc,3\nA,1\nb,2\n");
    trial_file("repeats.csv", "site,repeat\nc,3\nb,1\nb,2\n");
    const char *preamble = "[data]\nvisits = visits.csv\nheights = heights.csv\ndepths = depths.csv\n"
                           "widths = widths.csv\ntypos = typos.csv\nrepeats = repeats.csv\n"
                           "[params]\nz[visits.site] = flat()\n";
    const Example examples[] = {
        {"height[visits.id][1]", 20},
        {"(z + height + depth)[c]", 333},
        {"(height + depth[heights.site] + z)[c]", 333},
        {"(height + width[heights.id])[1]", 37},
        {"(depth + width)[1]", 205},
    };
    check_examples(preamble, examples, G_N_ELEMENTS(examples), 0);

    const char *const refused[][2] = {
        {"height + depth + z", "with [heights.site]"}, {"height + width", "with [heights.id]"},
        {"depth + typo", "different orders"},          {"z + typo", "typos.csv, line 3) is not among"},
        {"z + repeat", "line 4) comes twice"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(refused); i++) {
        g_autofree char *text = g_strdup_printf("%s[likelihood]\nlog_density = %s\n", preamble, refused[i][0]);
        g_autoptr(Trial) trial = trial_attempt(text);
        if (!trial->error || !strstr(trial->error, refused[i][1]))
            fail_msg("%s: %s", refused[i][0], trial->error ? trial->error : "accepted");
    }
}

static void a_lag_goes_by_label_as_its_column_does(G_GNUC_UNUSED void **state)
{
    trial_file("newest.csv", "t,y\n4,40\n3,30\n2,20\n1,10\n");
    trial_file("years.csv", "year,w\n1992,2\n1990,0\n1991,1\n");
    trial_file("steps.csv", "t,before,year\n2,1,1991\n3,2,1992\n4,3,1992\n");
    const char *preamble = "[data]\nnewest = newest.csv\nyears = years.csv\nsteps = steps.csv\n[params]\na = flat()\n"
                           "[model]\nlagged = steps.t - 1\nback(n) = y[steps.t - n]\n";
    const Example examples[] = {
        {"sum(y[steps.t])", 90},       {"sum(y[steps.t - 1])", 60},         {"sum(y[lagged])", 60},
        {"sum(back(1))", 60},          {"sum(y[max(steps.t - 2, 1)])", 40}, {"sum((a * y)[steps.t[2:] - 1])", 50},
        {"sum(w[steps.year - 1])", 2}, {"sum(w[steps.year - 1989])", 2},
    };
    check_examples(preamble, examples, G_N_ELEMENTS(examples), 0);

    const char *const ambiguous[] = {"y[steps.t] - y[before]", "y[1] + y[steps.t]", "y[max(newest.t - 1, 1)]"};
    for (size_t i = 0; i < G_N_ELEMENTS(ambiguous); i++) {
        g_autofree char *text = g_strdup_printf("%s[likelihood]\nlog_density = %s\n", preamble, ambiguous[i]);
        g_autoptr(Trial) trial = trial_attempt(text);
        if (!trial->error || !strstr(trial->error, "or its row where `t` is"))
            fail_msg("%s: %s", ambiguous[i], trial->error ? trial->error : "accepted");
    }
}

static void slices_and_functions_of_vectors(G_GNUC_UNUSED void **state)
{
    trial_file("years.csv", "year,town\n1992,a\n1990,b\n1991,b\n");
    const char *preamble =
        "[data]\nyears = years.csv\nm = [[1, 2, 3], [4, 5, 6]]\n[params]\na = flat()\nb[year] = flat()\n"
        "[model]\nv = linspace(a, 2, 5)\n";
    const Example examples[] = {
        {"sum(v[2:4])", 4.5},
        {"sum(v[2:] - v[:length(v) - 1])", 1},
        {"sum(b[1991:]) + sum(b[:1990])", 9},
        {"sum(m[2, :]) * sum(m[:, 3])", 135},
        {"sum(dot(m[:, 2:], [a, 10])) + m[[2, 2, 1], 2:3][3, 1]", 99},
        {"length(town) + length(b[:])", 6},
        {"linspace(0.1, 0.7, 4)[4] == 0.7", 1},
        {"cumulative_sum(b)[1991] + cumulative_sum([a, a, a])[3] + cumulative_sum(m[1, :])[2]", 11},
        {"sd(b) + sd(1e9 + m[1, :])", 2},
        {"log_sum_exp(1000 + b)", 1004 + log(1 + exp(-1) + exp(-2))},
        {"log_sum_exp(-1000 * a, -inf, -1000)", -1000 + M_LN2},
        {"log_sum_exp(log(b - b))", -INFINITY},
        {"normal_cdf(a) + normal_cdf(3, 5, 2 * a)", 1},
        {"normal_cdf(1, 0, -a)", NAN},
    };
    check_examples(preamble, examples, G_N_ELEMENTS(examples), 1e-15);
    g_autoptr(Trial) trial = trial_open("%s[likelihood]\nv[2:4] = normal(cumulative_sum(b^2)[:], sd(b))\n"
                                        "log_density = log_sum_exp(b * a) * log_sum_exp(b, a) * normal_cdf(b, a, v[3])",
                                        preamble);
    trial_check_gradient(trial, (double[]){0.3, 0.5, -0.7, 1.1});
}

/* In each, the probability as written rounds to 0 or 1. */
static void probabilities_do_not_saturate(G_GNUC_UNUSED void **state)
{
    const double probit = -1254.8313611394199; /* ln normal_cdf(-50) */
    const Example failures[] = {
        {"1 / (1 + exp(-a * x))", -50},
        {"1 / (exp(-100 * a * x) + 1)", -5000},
        {"exp(100 * a * x) / (1 + exp(100 * a * x))", -5000},
        {"1 - 1 / (1 + exp(a * x))", -50},
        {"0.5 + 0.5 * tanh(a * x)", -100},
        {"(1 + erf(a * x / sqrt(2))) / 2", probit},
        {"normal_cdf(a * x)", probit},
        {"1 - exp(-20 * a * x)", -1000},
        {"exp(-exp(-a * x))", -50},
        {"1 / (1 + 10^(-a * x))", -50 * M_LN10},
        {"x^(20 * a) / (a + x^(20 * a))", -20 * log(50)},
        {"0.2 + 0.8 * inv_logit(a * x)", log(0.8) - 50},
        {"a / 4 + (1 - a / 4) / (1 + exp(-a * x))", log(0.75) - 50},
        {"inv_logit(a * x) * inv_logit(a * x + 1)", log(1 + exp(-1)) - 50},
        {"ifelse(a > 0, inv_logit(a * x), 0.5)", -50},
    };
    g_autoptr(GString) text = g_string_new("[data]\nx = [50, 50.5]\nk = [0, 1]\n[params]\na = flat()\n[likelihood]\n");
    for (size_t f = 0; f < G_N_ELEMENTS(failures); f++)
        g_string_append_printf(
            text, "k * 1^%zu = bernoulli(%s)\nk * 1^%zu = binomial(1, %s)\nlog_density_%zu = (1 - k) * log(1 - (%s))\n",
            f, failures[f].formula, 100 + f, failures[f].formula, f, failures[f].formula);
    g_autoptr(Trial) trial = trial_open("%s", text->str);
    trial_check_gradient(trial, &(double){1});
    for (size_t f = 0; f < 3 * G_N_ELEMENTS(failures); f++) {
        g_autofree char *name =
            g_strdup_printf("log_likelihood_%s_%zu", f % 3 == 2 ? "log_density" : "k_1", f / 3 + 100 * (f % 3 == 1));
        if (!(fabs(trial_column(trial, name) / failures[f / 3].expected - 1) < 1e-13))
            fail_msg("%s of %s is %.17g", name, failures[f / 3].formula, trial_column(trial, name));
    }

    const Example sums[] = {
        {"log(1 + exp(1000 * a))", 1000},
        {"log1p(exp(1000 * a))", 1000},
        {"log(0.25 * exp(-1000 * a) + 0.75 * a * exp(-1001 * a))", log(0.25 + 0.75 * exp(-1)) - 1000},
        {"log(1 - exp(-1e-20 * a))", log(1e-20)},
    };
    check_examples("[params]\na = flat()", sums, G_N_ELEMENTS(sums), 1e-15);
}

static void integrals_are_right_or_nan(G_GNUC_UNUSED void **state)
{
    const char *preamble =
        "[data]\nends = [3, 0.5, 3, 0, 2]\n[params]\na = flat()\n[model]\n"
        "smooth(x) = exp(a * x)\nwave(x) = sin(50 * a * x)^2\npeak(x) = 1 + 100 * exp(-((x - 0.37 * a) / 1e-4)^2)\n"
        "line(x) = 1 + 1e-12 / (1e-12 + (x - 0.37 * a)^2) * 1e3\nstep(x) = x > 0.9991 * a\nwindow(x) = 1 + 1e3 * "
        "(abs(x - 0.3 * a) < 1e-4)\n"
        "kink(x) = abs(x - a / 3)\nroot(x) = a / sqrt(x)\nlogarithm(x) = log(a * x)\nplanck(x) = x^3 / expm1(a * "
        "x)\npole(x) = a / x\n"
        "bell(x) = exp(-a * x^2)\ninner(y, x) = a * x * y\nouter(x) = integral(inner, 0, x, x)\ntable(x) = interp(x, "
        "[0, 0.4, 0.401, 0.402, 1], [0, 0, 1, 0, 0]) * a\n"
        "knots(x) = interp(x, [0, 1, 2], [a, 3 * a, a])\nseries(x) = sum([1, a] * x^[1, 2])\nlevel(x) = a\nwild(x) = "
        "sin(a / x^3)\n";
    const Example examples[] = {
        {"integral(smooth, 0, 20)", expm1(20)},
        {"integral(smooth, 2, a)", M_E - exp(2)},
        {"integral(wave, 0, pi)", M_PI_2},
        {"integral(peak, 0, 1)", 1 + 0.01 * sqrt(M_PI)},
        {"integral(line, 0, 1)", 1 + 1e-3 * (atan(0.63e6) + atan(0.37e6))},
        {"integral(step, 0, 1)", 0.0009},
        {"integral(window, 0, 1)", 1.2},
        {"integral(kink, 0, 1)", 5.0 / 18},
        {"integral(root, 0, 4)", 4},
        {"integral(logarithm, 0, 1)", -1},
        {"integral(planck, 0, inf)", pow(M_PI, 4) / 15},
        {"integral(bell, -inf, inf)", sqrt(M_PI)},
        {"integral(bell, -1000, 3000)", sqrt(M_PI)},
        {"integral(outer, 0, 2)", 2},
        {"integral(table, 0, 1)", 0.001},
        {"integral(knots, 0, 2)", 4},
        {"integral(series, 0, 3)", 13.5},
        {"integral(level, 1, 4)", 3},
        {"integral(sin, 0, pi)", 2},
        {"integral(root, 0, 0)", 0},
        {"integral(smooth, 0, ends)[5]", expm1(2)},
        {"integral(smooth, ends, 4)[2]", exp(4) - exp(0.5)},
        {"integral(smooth, 1, ends)[4]", 1 - M_E},
        {"integral(pole, 0, 1)", NAN},
        {"integral(pole, 1, inf)", NAN},
        {"integral(wild, 0, 1)", NAN},
    };
    check_examples(preamble, examples, G_N_ELEMENTS(examples), 1e-8);
    g_autoptr(Trial) trial = trial_open("%s[likelihood]\nlog_density = ends * integral(smooth, 0, ends) + "
                                        "integral(outer, 0, a) + integral(knots, 0, 2)",
                                        preamble);
    trial_check_gradient(trial, (double[]){0.8});
}

static void gradients_survive_zeros_and_overflow(G_GNUC_UNUSED void **state)
{
    const char *const means[] = {"sqrt(a * t) + (b * t)^1.5 + (a * t)^b + t^a + (a * t)^0.3 + 1 / (1 + exp(900 * a * "
                                 "(t - b))) + ifelse(a < 0, sqrt(-a) * exp(b * t), 0)",
                                 "exp(-a / t) + 1 / (1 + (a / t)^b) + exp(b * log(a * t)) + atan(b / t)"};
    for (size_t m = 0; m < G_N_ELEMENTS(means); m++) {
        g_autoptr(Trial) trial = trial_open(
            "[data]\nt = [0, 1, 2]\n[params]\na = flat()\nb = flat()\n[likelihood]\nt = normal(%s, 1)", means[m]);
        trial_check_gradient(trial, (double[]){1.3, 0.6});
    }
}

static void elementary_functions_are_accurate_everywhere(G_GNUC_UNUSED void **state)
{
    const double special[] = {0, -1, 1, -2, DBL_MIN / 8, DBL_MAX, -DBL_MAX, 709.7, 709.8, -745, -750, 1e-300};
    for (size_t turn = 0; turn < 3; turn++) {
        trial_use_instruction_set(turn);
        g_autoptr(Trial) trial = trial_open(
            "[params]\nx = flat()\n[likelihood]\nlog_density = 0\n[derived]\ne = exp(x)\nl = log(x)\np = log1p(x)");
        Random random = random_stream(1, turn);
        for (size_t i = 0; i < 20000; i++) {
            const double x = i < G_N_ELEMENTS(special)
                                 ? special[i]
                                 : random_normal(&random) * exp((i % 2 ? 2 : 60) * random_normal(&random));
            trial_evaluate(trial, &x);
            const double expected[] = {exp(x), log(x), log1p(x)};
            for (size_t f = 0; f < 3; f++)
                if (!isnan(expected[f]) || !isnan(trial->row[1 + f]))
                    assert_near(trial->row[1 + f], expected[f],
                                isinf(expected[f]) ? 0 : 3 * DBL_EPSILON * fabs(expected[f]) + DBL_TRUE_MIN);
        }
    }
    trial_use_instruction_set(0);
}

/* Data near 1e7 with a spread of 0.1, through sufficient statistics, and through products of many rows. */
static void long_sums_keep_their_digits(G_GNUC_UNUSED void **state)
{
    enum { ROWS = 5000 };
    const double theta[] = {1e7, 0.5, 0.1, 0.2, -0.1, 0.3, 0.08, 0.11, 0.13}, *z = theta + 3, *widths = z + 3;
    g_autoptr(GString) table = g_string_new("x,g,y\n");
    Random random = random_stream(2, 0);
    long double squares = 0, grouped = 0, logs = 0, tiny = 0, huge = 0;
    for (int i = 0; i < ROWS; i++) {
        const double x = 2000 + random_normal(&random), y = 1e7 + 0.5 * x + z[i % 3] + 0.1 * random_normal(&random);
        g_string_append_printf(table, "%.17g,%d,%.17g\n", x, i % 3, y);
        const long double residual = (long double)y - 1e7 - 0.5 * x - z[i % 3];
        squares += residual * residual / 0.01 + logl(2 * M_PI * 0.01);
        grouped += residual * residual / square(widths[i % 3]) + logl(2 * M_PI * square(widths[i % 3]));
        logs += logl(y + 0.5);
        tiny += log1pl(exp(-x / 40 - 0.5));
        huge += log1pl(exp(x / 40 - 0.5));
    }
    trial_file("offset.csv", table->str);
    g_autoptr(Trial) trial = trial_open(
        "[data]\nt = offset.csv\n[params]\na = flat()\nb = flat()\ns = flat()\nz[g] = flat()\nw[g] = flat()\n"
        "[likelihood]\ny = normal(a + b * x + z[g], s)\ny - a = normal(b * x + z[g], w[g])\n[derived]\n"
        "logs = sum(log(y + b))\ntiny = sum(log1p(exp(-x / 40 - b)))\nhuge = sum(log1p(exp(x / 40 - b)))");
    trial_evaluate(trial, theta);
    assert_true(trial->target->operations < ROWS);
    /* A residual is known to about 1e-9, which is 1e-8 of its spread. */
    assert_near(trial_column(trial, "log_likelihood_y"), (double)(-squares / 2), 1e-8 * ROWS);
    assert_near(trial_column(trial, "log_likelihood_y_a"), (double)(-grouped / 2), 1e-8 * ROWS);
    assert_near(trial_column(trial, "logs") / (double)logs, 1, 1e-14);
    assert_near(trial_column(trial, "tiny") / (double)tiny, 1, 1e-13);
    assert_near(trial_column(trial, "huge") / (double)huge, 1, 1e-14);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(operators_bind_as_in_mathematics),
        cmocka_unit_test(labels_match_elements_to_rows),
        cmocka_unit_test(tables_in_other_orders_are_matched_or_refused),
        cmocka_unit_test(a_lag_goes_by_label_as_its_column_does),
        cmocka_unit_test(slices_and_functions_of_vectors),
        cmocka_unit_test(probabilities_do_not_saturate),
        cmocka_unit_test(integrals_are_right_or_nan),
        cmocka_unit_test(gradients_survive_zeros_and_overflow),
        cmocka_unit_test(elementary_functions_are_accurate_everywhere),
        cmocka_unit_test(long_sums_keep_their_digits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
