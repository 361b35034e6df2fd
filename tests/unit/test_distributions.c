/* Each density, plain and truncated, against GSL; its gradient; and draws from it. */
#include <gsl/gsl_cdf.h>
#include <gsl/gsl_randist.h>
#include <gsl/gsl_sf_erf.h>
#include <gsl/gsl_sort_double.h>

#include "check.h"
#include "model/internal.h"
#include "numeric/dense.h"
#include "trial.h"

typedef double Reference(double x, double a, double b);

#define REFERENCE(name, density, mass)                                                                                 \
    static double name##_pdf(double x, G_GNUC_UNUSED double a, G_GNUC_UNUSED double b)                                 \
    {                                                                                                                  \
        return density;                                                                                                \
    }                                                                                                                  \
    static double name##_cdf(double x, G_GNUC_UNUSED double a, G_GNUC_UNUSED double b)                                 \
    {                                                                                                                  \
        return mass;                                                                                                   \
    }

static double expit(double x)
{
    return 1 / (1 + exp(-x));
}

REFERENCE(uniform, gsl_ran_flat_pdf(x, a / 9, 9 * b), gsl_cdf_flat_P(x, a / 9, 9 * b))
REFERENCE(log_uniform, gsl_ran_flat_pdf(log(x), log(a / 9), log(9 * b)) / x,
          gsl_cdf_flat_P(log(x), log(a / 9), log(9 * b)))
REFERENCE(normal, gsl_ran_gaussian_pdf(x - a, b), gsl_cdf_gaussian_P(x - a, b))
REFERENCE(student_t, gsl_ran_tdist_pdf((x - 1) / b, 3 * a) / b, gsl_cdf_tdist_P((x - 1) / b, 3 * a))
REFERENCE(cauchy, gsl_ran_cauchy_pdf(x - a, b), gsl_cdf_cauchy_P(x - a, b))
REFERENCE(laplace, gsl_ran_laplace_pdf(x - a, b), gsl_cdf_laplace_P(x - a, b))
REFERENCE(logistic, gsl_ran_logistic_pdf(x - a, b), gsl_cdf_logistic_P(x - a, b))
REFERENCE(lognormal, gsl_ran_lognormal_pdf(x, a, b), gsl_cdf_lognormal_P(x, a, b))
REFERENCE(exponential, gsl_ran_exponential_pdf(x, 1 / a), gsl_cdf_exponential_P(x, 1 / a))
REFERENCE(gamma, gsl_ran_gamma_pdf(x, a, 1 / b), gsl_cdf_gamma_P(x, a, 1 / b))
REFERENCE(inv_gamma, gsl_ran_gamma_pdf(1 / x, a, 1 / b) / (x * x), gsl_cdf_gamma_Q(1 / x, a, 1 / b))
REFERENCE(weibull, gsl_ran_weibull_pdf(x, b, a), gsl_cdf_weibull_P(x, b, a))
REFERENCE(beta, gsl_ran_beta_pdf(x, 8 * a, b), gsl_cdf_beta_P(x, 8 * a, b))
REFERENCE(sine, sin(x) / 2, (1 - cos(x)) / 2)
REFERENCE(cosine, cos(x) / 2, (1 + sin(x)) / 2)
REFERENCE(power_law, (a - b) * pow(x, a - b - 1) / (pow(9 * b, a - b) - pow(a / 9, a - b)),
          (pow(x, a - b) - pow(a / 9, a - b)) / (pow(9 * b, a - b) - pow(a / 9, a - b)))
REFERENCE(mixture, expit(a) * normal_pdf(x, a, b) + expit(-a) * exponential_pdf(x, b, 0) / exponential_cdf(2, b, 0),
          expit(a) * normal_cdf(x, a, b) + expit(-a) * exponential_cdf(x, b, 0) / exponential_cdf(2, b, 0))
REFERENCE(binomial, gsl_ran_binomial_pdf(x, a / 3, 9), gsl_cdf_binomial_P(x, a / 3, 9))
REFERENCE(binomial_logit, gsl_ran_binomial_pdf(x, expit(a - b), 9), gsl_cdf_binomial_P(x, expit(a - b), 9))
REFERENCE(poisson, gsl_ran_poisson_pdf(x, a), gsl_cdf_poisson_P(x, a))
REFERENCE(poisson_log, gsl_ran_poisson_pdf(x, exp(a)), gsl_cdf_poisson_P(x, exp(a)))
REFERENCE(neg_binomial, gsl_ran_negative_binomial_pdf(x, b / (a + b), b),
          gsl_cdf_negative_binomial_P(x, b / (a + b), b))

typedef struct {
    const char *call; /* without its closing bracket */
    Reference *pdf, *cdf;
} Case;

#define CASE(name, arguments)                                                                                          \
    {                                                                                                                  \
#name "(" arguments, name##_pdf, name##_cdf                                                                    \
    }

static const Case continuous[] = {
    CASE(power_law, "a - b - 1, a / 9, 9 * b"),
    CASE(sine, ""),
    CASE(cosine, ""),
    CASE(uniform, "a / 9, 9 * b"),
    CASE(log_uniform, "a / 9, 9 * b"),
    CASE(normal, "a, b"),
    CASE(student_t, "3 * a, 1, b"),
    CASE(cauchy, "a, b"),
    CASE(laplace, "a, b"),
    CASE(logistic, "a, b"),
    CASE(lognormal, "a, b"),
    CASE(exponential, "a"),
    CASE(gamma, "a, b"),
    CASE(inv_gamma, "a, b"),
    CASE(weibull, "a, b"),
    CASE(beta, "8 * a, b"),
    CASE(mixture, "inv_logit(a), normal(a, b), exponential(b, upper=2)"),
};

static const Case discrete[] = {CASE(binomial, "9, a / 3"), CASE(binomial_logit, "9, a - b"), CASE(poisson, "a"),
                                CASE(poisson_log, "a"), CASE(neg_binomial, "a, b")};

static double between(Random *random, double low, double high)
{
    return low + (high - low) * random_uniform(random);
}

static void check_truncations(const Trial *trial, double density, double below_lower, double below_upper)
{
    assert_near(trial_column(trial, "log_likelihood_x_1"), log(density), 1e-11);
    assert_near(trial_column(trial, "log_likelihood_x_2"), log(density / (1 - below_lower)), 1e-9);
    assert_near(trial_column(trial, "log_likelihood_x_3"), log(density / below_upper), 1e-9);
    assert_near(trial_column(trial, "log_likelihood_x_4"), log(density / (below_upper - below_lower)), 1e-9);
}

/* What must come between a call and a further argument. */
static const char *comma(const char *call)
{
    return g_str_has_suffix(call, "(") ? "" : ", ";
}

static Trial *open_truncations(const char *declarations, const char *call)
{
    g_autofree char *open = g_strconcat(call, comma(call), NULL);
    return trial_open("[params]\na = flat()\nb = flat()\n%s\n[likelihood]\nx[1] = %s)\nx[2] = %slower=low)\n"
                      "x[3] = %supper=high)\nx[4] = %slower=low, upper=high)\n",
                      declarations, call, open, open, open);
}

static void continuous_densities_match_gsl(G_GNUC_UNUSED void **state)
{
    Random random = random_stream(1, 0);
    for (size_t c = 0; c < G_N_ELEMENTS(continuous); c++) {
        trial_use_instruction_set(c);
        const Case *law = &continuous[c];
        g_autoptr(Trial) trial = open_truncations("low = flat()\nhigh = flat()\nx[4] = flat()", law->call);
        for (int repeat = 0; repeat < 40; repeat++) {
            const double a = between(&random, 0.2, 2.5), b = between(&random, 0.5, 2.5), x = between(&random, 0.5, 0.7);
            const double low = between(&random, 0.3, 0.49), high = between(&random, 0.71, 0.99);
            trial_check_gradient(trial, (double[]){a, b, low, high, x, x, x, x});
            check_truncations(trial, law->pdf(x, a, b), law->cdf(low, a, b), law->cdf(high, a, b));
        }
        assert_true(trial_evaluate(trial, (double[]){1, 1, 0.6, 0.9, 0.7, 0.5, 0.7, 0.7}) == -INFINITY);
        assert_true(!*comma(law->call) ||
                    trial_evaluate(trial, (double[]){-1, -1, 0.4, 0.9, 0.7, 0.7, 0.7, 0.7}) == -INFINITY);
        assert_int_equal(trial->outcome, OUTCOME_EVALUATED);
    }
}

static void discrete_densities_match_gsl(G_GNUC_UNUSED void **state)
{
    Random random = random_stream(2, 0);
    for (size_t c = 0; c < G_N_ELEMENTS(discrete); c++) {
        trial_use_instruction_set(c);
        const Case *law = &discrete[c];
        g_autoptr(Trial) trial =
            open_truncations("[data]\nlow = 2\nhigh = 6\nx = [3, 3, 3, 3]\ny = [0, 1, 9]", law->call);
        g_autoptr(Trial) ends =
            trial_open("[data]\ny = [0, 1, 9]\n[params]\na = flat()\nb = flat()\n[likelihood]\ny = %s)", law->call);
        for (int repeat = 0; repeat < 40; repeat++) {
            const double a = between(&random, 0.2, 2.5), b = between(&random, 0.5, 2.5);
            trial_check_gradient(trial, (double[]){a, b});
            check_truncations(trial, law->pdf(3, a, b), law->cdf(1, a, b), law->cdf(6, a, b));
            trial_check_gradient(ends, (double[]){a, b});
            assert_near(ends->point->log_likelihood, log(law->pdf(0, a, b) * law->pdf(1, a, b) * law->pdf(9, a, b)),
                        1e-11);
        }
    }
}

static void bernoulli_is_right_in_its_tails(G_GNUC_UNUSED void **state)
{
    trial_use_instruction_set(0);
    g_autoptr(Trial) trial =
        trial_open("[data]\ny = [1, 1, 0]\n[params]\na = flat()\np = flat()\n[likelihood]\n"
                   "y = bernoulli_logit(a)\ny * 1 = bernoulli(inv_logit(a))\ny + 0 = bernoulli(p)");
    trial_check_gradient(trial, (double[]){0, 0.3});
    assert_near(trial_column(trial, "log_likelihood_y"), -3 * M_LN2, 1e-15);
    assert_near(trial_column(trial, "log_likelihood_y_0"), log(0.3 * 0.3 * 0.7), 1e-15);
    trial_check_gradient(trial, (double[]){-2000, 0.3});
    assert_near(trial_column(trial, "log_likelihood_y"), -4000, 0);
    assert_near(trial_column(trial, "log_likelihood_y_1"), -4000, 0);
    assert_true(trial_evaluate(trial, (double[]){0, 1.1}) == -INFINITY);
}

/* Each has a known limit, which the textbook formula misses by cancellation or underflow. */
static void extreme_arguments_keep_their_digits(G_GNUC_UNUSED void **state)
{
    g_autoptr(Trial) trial = trial_open(
        "[data]\nn = 7\nm = 1e8\n[params]\nbig = flat()\nx = flat()\nfar = flat()\n[likelihood]\n"
        "x = student_t(big, 0, 1)\nn = neg_binomial(x, big)\n1e7 + x = gamma(1e14, 1e7)\n0.5 + x / 2e7 = beta(big / "
        "2e4, big / 2e4)\n"
        "far + x = normal(0, 1, lower=far)\n10 * far + x = gamma(1, 1, lower=10 * far)\nm = poisson(m + x * 1e4)\n");
    const double x = 1.25, far = 300, normal = log(gsl_ran_ugaussian_pdf(x));
    trial_evaluate(trial, (double[]){1e18, x, far});
    assert_near(trial_column(trial, "log_likelihood_x"), normal, 1e-13);
    assert_near(trial_column(trial, "log_likelihood_n"), log(gsl_ran_poisson_pdf(7, x)), 1e-12);
    assert_near(trial_column(trial, "log_likelihood_1e7_x"), normal, 1e-6);
    assert_near(trial_column(trial, "log_likelihood_0_5_x_2e7"), normal + log(2e7), 1e-6);
    assert_near(trial_column(trial, "log_likelihood_far_x"),
                -0.5 * square(far + x) - 0.5 * log(2 * M_PI) - gsl_sf_log_erfc(far / M_SQRT2) + M_LN2, 1e-9);
    assert_near(trial_column(trial, "log_likelihood_10_far_x"), -x, 1e-11);
    assert_near(trial_column(trial, "log_likelihood_m"), normal - log(1e4), 1e-3);
}

static void gradients_hold_far_beyond_a_bound(G_GNUC_UNUSED void **state)
{
    const char *const lines[] = {
        "x = normal(-1e10 * a, 1e5 * b, lower=0)",
        "x = normal(a, 1e17 * b, lower=0, upper=5)",
        "x = lognormal(-1e10 * a, 1e5 * b, lower=1, upper=5)",
        "x = poisson(1e17 * a, upper=5)",
        "x = poisson_log(-800 * a, lower=1)",
        "x = neg_binomial(a, 1e17 * b, lower=1)",
        "x = neg_binomial(1e-14 * a, 1e-14 * b, lower=1)",
        "x = student_t(3 * a, b, 2, lower=b)",
    };
    g_autoptr(GString) text = g_string_new("[data]\nx = [2, 3, 4]\n[params]\na = flat()\nb = flat()\n[likelihood]\n");
    for (size_t l = 0; l < G_N_ELEMENTS(lines); l++)
        g_string_append_printf(text, "0 * %zu + %s\n", l, lines[l]);
    g_autoptr(Trial) trial = trial_open("%s", text->str);
    trial_check_gradient(trial, (double[]){1.3, 0.7});
}

static void a_power_law_may_reach_zero_or_infinity(G_GNUC_UNUSED void **state)
{
    g_autoptr(Trial) trial =
        trial_open("[data]\nx = [2, 3]\n[params]\na = flat()\n[likelihood]\nx = power_law(a, 0, 5)\n"
                   "x + 0 = power_law(-2 * a, 1, inf)\nx + 0 * 1 = power_law(a - 3, 1, 5)");
    trial_check_gradient(trial, &(double){2});
    assert_near(trial_column(trial, "log_likelihood_x"), log(36.0 * 9 / (125 * 125)), 1e-13);
    assert_near(trial_column(trial, "log_likelihood_x_0"), log(9.0 / (16 * 81)), 1e-13);
    assert_near(trial_column(trial, "log_likelihood_x_0_1"), -log(6 * square(log(5))), 1e-13);
}

static void limits_count_the_mass_beyond_them(G_GNUC_UNUSED void **state)
{
    trial_file("limits.csv", "y,n,kind\n1.5,2,seen\n0.7,1,below\n2.5,4,above\n0.9,0,seen\n40,3,above\n");
    g_autoptr(Trial) trial = trial_open("[data]\nt = limits.csv\n[params]\na = flat()\nb = flat()\n[model]\nlow = kind "
                                        "== \"below\"\nhigh = kind == \"above\"\n"
                                        "[likelihood]\ny = lognormal(a, b, is_upper_limit=low, is_lower_limit=high)\n"
                                        "log(y) = normal(a, b, is_upper_limit=low, is_lower_limit=high)\n"
                                        "n = poisson(a, upper=6, is_upper_limit=low, is_lower_limit=high)\n"
                                        "y - 0.7 = weibull(a, b, is_lower_limit=kind != \"seen\")");
    const double a = 1.2, b = 0.8, kept = poisson_cdf(6, a, 0);
    trial_check_gradient(trial, (double[]){a, b});
    const double expected = log(lognormal_pdf(1.5, a, b) * lognormal_pdf(0.9, a, b) * lognormal_cdf(0.7, a, b) *
                                (1 - lognormal_cdf(2.5, a, b)) * (1 - lognormal_cdf(40, a, b)));
    assert_near(trial_column(trial, "log_likelihood_y"), expected, 1e-11);
    assert_near(trial_column(trial, "log_likelihood_log_y"), expected, 1e-11);
    assert_near(trial_column(trial, "log_likelihood_n"),
                log(poisson_pdf(2, a, 0) * poisson_pdf(0, a, 0) * poisson_cdf(1, a, 0) * (kept - poisson_cdf(3, a, 0)) *
                    (kept - poisson_cdf(2, a, 0)) / pow(kept, 5)),
                1e-11);
    assert_near(trial_column(trial, "log_likelihood_y_0_7"),
                log(weibull_pdf(0.8, a, b) * weibull_pdf(0.2, a, b)) - pow(1.8 / b, a) - pow(39.3 / b, a), 1e-11);
}

static void shares_and_categories_have_their_densities(G_GNUC_UNUSED void **state)
{
    trial_file("votes.csv", "party,k,x\nred,3,0\nblue,1,1\nred,3,2\ngreen,2,3\n");
    g_autoptr(Trial) trial = trial_open("[data]\nt = votes.csv\nf = [0.2, 0.3, 0.5]\n[params]\np[party] = "
                                        "dirichlet([1, 2, 3])\nb = flat()\n[likelihood]\n"
                                        "party = categorical(p)\nk = categorical(1, exp(b * x), 2)\nf = dirichlet(10 * "
                                        "p)\nk + 0 = categorical(p[:] * 7)");
    trial_check_gradient(trial, (double[]){1, 3, 4, 0.5});
    assert_near(trial_column(trial, "p[green]"), 0.375, 1e-15);
    assert_near(trial_column(trial, "log_likelihood_party"), log(0.5 * 0.125 * 0.5 * 0.375), 1e-13);
    assert_near(trial_column(trial, "log_likelihood_k_0"), log(0.5 * 0.125 * 0.5 * 0.375), 1e-13);
    assert_near(trial_column(trial, "log_likelihood_k"),
                log(0.5 / (3 + exp(0.5)) * 2 / (3 + exp(1)) * exp(1.5) / (3 + exp(1.5))), 1e-13);
    assert_near(trial_column(trial, "log_likelihood_f"),
                gsl_ran_dirichlet_lnpdf(3, (double[]){1.25, 3.75, 5}, (double[]){0.2, 0.3, 0.5}), 1e-12);
}

static double reference_multi_normal(const double *residual, double *covariance, size_t dim)
{
    gsl_matrix_view factor = gsl_matrix_view_array(covariance, dim, dim);
    g_autofree double *zeros = dense_new(2 * dim);
    gsl_vector_const_view x = gsl_vector_const_view_array(residual, dim);
    gsl_vector_view mean = gsl_vector_view_array(zeros, dim), work = gsl_vector_view_array(zeros + dim, dim);
    assert_true(dense_cholesky(covariance, dim));
    double log_density;
    gsl_ran_multivariate_gaussian_log_pdf(&x.vector, &mean.vector, &factor.matrix, &log_density, &work.vector);
    return log_density;
}

static void multi_normal_takes_fixed_and_varying_covariances(G_GNUC_UNUSED void **state)
{
    enum { DIM = 11 };
    g_autoptr(GString) distances = g_string_new(NULL);
    for (int i = 0; i < DIM * DIM; i++)
        g_string_append_printf(distances, "%d%c", abs(i / DIM - i % DIM), i % DIM == DIM - 1 ? '\n' : ' ');
    trial_file("distances.txt", distances->str);
    g_autoptr(Trial) trial =
        trial_open("[data]\nd = matrix(distances.txt)\n[params]\ns = flat()\nr = flat()\nx[%d] = flat()\n[likelihood]\n"
                   "x = multi_normal(r, s * exp(-d))\nx + 0 = multi_normal(0, exp(-d / r) + diagonal(s + 0 * x))\n",
                   DIM);
    double theta[DIM + 2] = {0.7, 1.9}, residual[DIM], fixed[DIM * DIM], varying[DIM * DIM];
    Random random = random_stream(3, 0);
    random_normals(&random, theta + 2, DIM);
    for (int i = 0; i < DIM * DIM; i++) {
        const int distance = abs(i / DIM - i % DIM);
        residual[i % DIM] = theta[2 + i % DIM] - theta[1];
        fixed[i] = theta[0] * exp(-distance);
        varying[i] = exp(-distance / theta[1]) + (distance ? 0 : theta[0]);
    }
    trial_check_gradient(trial, theta);
    assert_near(trial_column(trial, "log_likelihood_x"), reference_multi_normal(residual, fixed, DIM), 1e-12);
    assert_near(trial_column(trial, "log_likelihood_x_0"), reference_multi_normal(theta + 2, varying, DIM), 1e-12);
    theta[0] = -5;
    assert_true(trial_evaluate(trial, theta) == -INFINITY);
    assert_int_equal(trial->outcome, OUTCOME_EVALUATED);
}

/* The narrow truncation is drawn mostly by inversion, and the wide one by rejection. */
static void draws_follow_the_prior(G_GNUC_UNUSED void **state)
{
    enum { COUNT = G_N_ELEMENTS(continuous), DRAWS = 1500 };
    const double a = 0.8, b = 1.7, lowers[] = {0.1, 0.6}, uppers[] = {0.95, 0.602};
    g_autoptr(GString) text = g_string_new("[data]\na = 0.8\nb = 1.7\n[likelihood]\nlog_density = 0\n[params]\n");
    for (size_t c = 0; c < COUNT; c++)
        g_string_append_printf(text, "x%zu[2] = %s%slower=[0.1, 0.6], upper=[0.95, 0.602])\n", c, continuous[c].call,
                               comma(continuous[c].call));
    g_autoptr(Trial) trial = trial_open("%s", text->str);
    g_autofree double *draws = dense_new((size_t)DRAWS * 2 * COUNT);
    Random random = random_stream(4, 0);
    for (size_t d = 0; d < DRAWS; d++)
        target_draw_prior(trial->target, &random, draws + d * 2 * COUNT);
    for (size_t k = 0; k < (size_t)2 * COUNT; k++) {
        Reference *cdf = continuous[k / 2].cdf;
        const double first = cdf(lowers[k % 2], a, b), mass = cdf(uppers[k % 2], a, b) - first;
        gsl_sort(draws + k, (size_t)2 * COUNT, DRAWS);
        /* Kolmogorov's limit at 3e-5. */
        for (size_t d = 0; d < DRAWS; d++)
            assert_near((cdf(draws[d * 2 * COUNT + k], a, b) - first) / mass, (d + 0.5) / DRAWS, 2.36 / sqrt(DRAWS));
    }
}

/* Draws new values of the only line of [likelihood], whose elements are alike. */
static double *draw_observations(Trial *trial, const double *theta, size_t count, Random *random)
{
    const Term *term = line_at(trial->target->parts, 0)->term;
    Drawer *drawer = drawer_new(trial->target->parts->scope->graph, term, term->shape.length);
    double *draws = dense_new(count * term->shape.length);
    for (size_t d = 0; d < count; d++)
        drawer_draw(drawer, random, theta, draws + d * term->shape.length);
    drawer_free(drawer);
    return draws;
}

/* The truncation far above the mean is drawn by inversion. */
static void counts_are_drawn_as_their_density_says(G_GNUC_UNUSED void **state)
{
    enum { DRAWS = 4000, MOST = 100 };
    const struct {
        int lower, upper;
        double a;
    } settings[] = {{0, MOST, 2.6}, {1, 4, 0.8}, {7, 9, 0.3}, {0, 1, 2.9}};
    Random random = random_stream(5, 0);
    for (size_t k = 0; k < G_N_ELEMENTS(discrete) * G_N_ELEMENTS(settings); k++) {
        const Case *law = &discrete[k / G_N_ELEMENTS(settings)];
        const int lower = settings[k % 4].lower, upper = settings[k % 4].upper;
        const double a = settings[k % 4].a, b = 1.3;
        g_autoptr(Trial) trial =
            trial_open("[params]\na = flat()\nb = flat()\n[likelihood]\n%d = %s, lower=%d, upper=%d)", lower, law->call,
                       lower, upper);
        g_autofree double *draws = draw_observations(trial, (double[]){a, b}, DRAWS, &random);
        double total = 0, expected = 0, seen = 0;
        for (int x = lower; x <= upper; x++)
            total += law->pdf(x, a, b);
        for (int x = lower; x <= upper; x++) {
            expected += law->pdf(x, a, b) / total;
            for (size_t d = 0; d < DRAWS; d++)
                seen += draws[d] == x;
            assert_near(seen / DRAWS, expected, 2.36 / sqrt(DRAWS));
        }
        assert_near(seen, DRAWS, 0);
    }
}

static void large_and_binary_counts_have_the_right_moments(G_GNUC_UNUSED void **state)
{
    enum { DRAWS = 20000 };
    const struct {
        const char *call;
        double mean, variance;
    } cases[] = {{"poisson(40 * a)", 40, 40},
                 {"poisson(1e13 * a)", 1e13, 1e13},
                 {"binomial(1e12, 0.3 * a)", 3e11, 2.1e11},
                 {"neg_binomial(1e10 * a, 1e10)", 1e10, 2e10},
                 {"bernoulli(0.3 * a)", 0.3, 0.21},
                 {"bernoulli_logit(log(4 * a))", 0.8, 0.16},
                 {"categorical([a, 2, 1])", 2, 0.5},
                 {"categorical(a, 0, 3)", 2.5, 0.75},
                 {"mixture(0.5, bernoulli(0), poisson(2 * a))", 1, 2}};
    Random random = random_stream(6, 0);
    for (size_t c = 0; c < G_N_ELEMENTS(cases); c++) {
        g_autoptr(Trial) trial = trial_open("[params]\na = flat()\n[likelihood]\n1 = %s", cases[c].call);
        g_autofree double *draws = draw_observations(trial, &(double){1}, DRAWS, &random);
        double sum = 0, squares = 0;
        for (size_t d = 0; d < DRAWS; d++) {
            sum += (draws[d] - cases[c].mean) / sqrt(cases[c].variance);
            squares += square(draws[d] - cases[c].mean) / cases[c].variance;
        }
        assert_near(sum / DRAWS, 0, 4 / sqrt(DRAWS));
        assert_near(squares / DRAWS, 1, 4 * sqrt(4.5 / DRAWS)); /* no kurtosis here is above 5.5 */
    }
}

/* Each share follows a beta distribution, and so does each of an ordered vector's uniform elements. */
static void shares_and_ordered_vectors_are_drawn_as_their_density_says(G_GNUC_UNUSED void **state)
{
    enum { DRAWS = 2000 };
    const double shapes[] = {0.2, 1, 3};
    g_autoptr(Trial) trial = trial_open("[data]\nf = [0.2, 0.3, 0.5]\n[params]\nc[3] = uniform(0, 1, ordered=yes)\n"
                                        "p[3] = dirichlet([0.2, 1, 3])\n[likelihood]\nf = dirichlet([0.2, 1, 3])");
    Random random = random_stream(7, 0);
    double theta[6] = {0}, ranks[10][DRAWS];
    g_autofree double *observed = draw_observations(trial, theta, DRAWS, &random);
    for (size_t d = 0; d < DRAWS; d++) {
        target_draw_prior(trial->target, &random, theta);
        assert_true(isfinite(trial_evaluate(trial, theta)));
        ranks[9][d] = gsl_cdf_gamma_P(theta[3] + theta[4] + theta[5], 4.2 + 3, 1);
        for (int k = 0; k < 3; k++) {
            ranks[k][d] = gsl_cdf_beta_P(theta[k], k + 1, 3 - k);
            ranks[3 + k][d] = gsl_cdf_beta_P(trial->row[6 + k], shapes[k], 4.2 - shapes[k]);
            ranks[6 + k][d] = gsl_cdf_beta_P(observed[3 * d + k], shapes[k], 4.2 - shapes[k]);
        }
    }
    for (size_t k = 0; k < G_N_ELEMENTS(ranks); k++) {
        gsl_sort(ranks[k], 1, DRAWS);
        for (size_t d = 0; d < DRAWS; d++)
            assert_near(ranks[k][d], (d + 0.5) / DRAWS, 2.36 / sqrt(DRAWS));
    }
    theta[0] = 1;
    assert_true(trial_evaluate(trial, theta) == -INFINITY);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(continuous_densities_match_gsl),
        cmocka_unit_test(discrete_densities_match_gsl),
        cmocka_unit_test(bernoulli_is_right_in_its_tails),
        cmocka_unit_test(extreme_arguments_keep_their_digits),
        cmocka_unit_test(gradients_hold_far_beyond_a_bound),
        cmocka_unit_test(a_power_law_may_reach_zero_or_infinity),
        cmocka_unit_test(limits_count_the_mass_beyond_them),
        cmocka_unit_test(shares_and_categories_have_their_densities),
        cmocka_unit_test(shares_and_ordered_vectors_are_drawn_as_their_density_says),
        cmocka_unit_test(multi_normal_takes_fixed_and_varying_covariances),
        cmocka_unit_test(draws_follow_the_prior),
        cmocka_unit_test(counts_are_drawn_as_their_density_says),
        cmocka_unit_test(large_and_binary_counts_have_the_right_moments),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
