/* Densities, the symptoms of unconverged chains, and figures as text. */
#include <gsl/gsl_randist.h>

#include "check.h"
#include "draws/digits.h"
#include "draws/notes.h"
#include "numeric/dense.h"
#include "numeric/random.h"
#include "report/fields.h"
#include "report/table.h"
#include "stats/density.h"
#include "stats/symptoms.h"

enum { DRAWS = 40000 };

static const Column unbounded = {.lower = -INFINITY, .upper = INFINITY};

/* Four standard errors of a kernel estimate of this height. Bias correction raises the variance by half, and a bound
 * ten times. */
static double tolerance(const Density *density, double height, double inflation)
{
    return 4 * sqrt(inflation * 1.5 * height / (2 * sqrt(G_PI) * density->bandwidth * DRAWS));
}

static void the_density_is_right_at_a_bound(void **state G_GNUC_UNUSED)
{
    Random random = random_stream(1, 0);
    g_autofree double *values = dense_new(DRAWS);
    for (size_t i = 0; i < DRAWS; i++)
        values[i] = -log(random_uniform(&random));
    Density density;
    assert_true(density_estimate(values, NULL, DRAWS, NAN, &(Column){.lower = 0, .upper = 100}, &density));
    assert_true(density.at_lower && !density.at_upper && density.from == 0);
    assert_near(density.height[0], 1, tolerance(&density, 1, 10));
    assert_near(density_at(&density, 1), exp(-1), tolerance(&density, exp(-1), 1));
}

static void the_density_is_right_at_an_edge_that_is_not_declared(void **state G_GNUC_UNUSED)
{
    Random random = random_stream(1, 0);
    g_autofree double *values = dense_new(DRAWS);
    for (size_t i = 0; i < DRAWS; i++)
        values[i] = 3 - fabs(random_normal(&random));
    Density density;
    assert_true(density_estimate(values, NULL, DRAWS, NAN, &unbounded, &density));
    const double peak = 2 * gsl_ran_ugaussian_pdf(0);
    assert_near(density.height[DENSITY_POINTS - 1], peak, tolerance(&density, peak, 10));
    assert_true(density_at(&density, 3.001) == 0 && density.height[0] < 0.01);
}

static void narrow_modes_stay_narrow_under_weights(void **state G_GNUC_UNUSED)
{
    Random random = random_stream(2, 0);
    g_autofree double *values = dense_new(DRAWS), *weights = dense_new(DRAWS);
    for (size_t i = 0; i < DRAWS; i++) {
        values[i] = i % 2 * 40.0 + random_normal(&random);
        weights[i] = i % 2 ? 0.25 : 0.75;
    }
    values[0] = NAN;
    Density density;
    assert_true(density_estimate(values, weights, DRAWS, NAN, &unbounded, &density));
    const double peak = gsl_ran_ugaussian_pdf(0);
    assert_near(density_at(&density, 0), 0.75 * peak, tolerance(&density, 0.75 * peak, 1.5));
    assert_near(density_at(&density, 40), 0.25 * peak, tolerance(&density, 0.25 * peak, 1));
    assert_near(density_at(&density, 20), 0, 0);
}

static void a_periodic_density_joins_up(void **state G_GNUC_UNUSED)
{
    Random random = random_stream(3, 0);
    g_autofree double *values = dense_new(DRAWS);
    for (size_t i = 0; i < DRAWS; i++)
        values[i] = fmod(10 + 0.3 * random_normal(&random), 1);
    Density density;
    assert_true(density_estimate(values, NULL, DRAWS, NAN, &(Column){.upper = 1, .periodic = true}, &density));
    const double opposite = 2 * (gsl_ran_gaussian_pdf(0.5, 0.3) + gsl_ran_gaussian_pdf(1.5, 0.3));
    assert_true(density.wraps);
    assert_near(density.height[0], density.height[DENSITY_POINTS - 1], 1e-12);
    assert_near(density.height[0], opposite, tolerance(&density, opposite, 1));
    assert_false(density_estimate((double[]){2, 2, NAN}, NULL, 3, NAN, &unbounded, &density));
}

/* Each test of drift allows one false alarm in a thousand, and there are three. */
static void settled_chains_seldom_show_symptoms(void **state G_GNUC_UNUSED)
{
    enum { TRIALS = 600, LENGTH = 600, MOST_CHAINS = 16 };
    Random random = random_stream(4, 0);
    g_autofree double *values = dense_new(MOST_CHAINS * LENGTH);
    int alarms = 0;
    for (int trial = 0; trial < TRIALS; trial++) {
        const size_t chains = 1 + random_below(&random, MOST_CHAINS);
        const double rho = 1 - pow(0.02, random_uniform(&random));
        double value = random_normal(&random);
        for (size_t i = 0; i < chains * LENGTH; i++) {
            value = rho * value + sqrt(1 - rho * rho) * random_normal(&random);
            values[i] = trial % 2 ? value : exp(value);
        }
        const Symptoms symptoms = symptoms_find(values, chains, LENGTH, 1);
        alarms += symptoms.drifting || symptoms.separated;
    }
    assert_in_range(alarms, 0, 7); /* a Poisson count of mean 1.8 passes 7 once in 2,000 times */
}

static void exported_numbers_read_back_exactly(void **state G_GNUC_UNUSED)
{
    Random random = random_stream(5, 0);
    for (int trial = 0; trial < 400000; trial++) {
        const uint64_t bits = random_bits(&random);
        const double power = pow(10, (double)(bits % 200) - 100);
        double values[] = {0, power * random_normal(&random), power, nextafter(power, bits >> 63 ? 0 : INFINITY)};
        memcpy(&values[0], &bits, sizeof bits);
        const double value = values[trial % 4];
        char text[FIELD_NUMBER_SIZE];
        *field_number(text, value) = '\0';
        assert_true(isnan(value) ? g_str_equal(text, "nan") : g_ascii_strtod(text, NULL) == value);
    }
    const char *const plain[] = {"0", "1", "-250", "0.5", "0.0009765625", "1e+17", "-inf"};
    for (size_t i = 0; i < G_N_ELEMENTS(plain); i++) {
        char text[FIELD_NUMBER_SIZE];
        *field_number(text, g_ascii_strtod(plain[i], NULL)) = '\0';
        assert_string_equal(text, plain[i]);
    }
}

static void digits_round_well(void **state G_GNUC_UNUSED)
{
    static const struct {
        double value, uncertainty;
        const char *text;
    } cases[] = {
        {1.23456, 0.0996, "1.23"}, {-0.001, 1, "0.0"}, {1.26e30, 1e29, "1.26e30"}, {NAN, 1, "-"}, {0.25, 0, "0.25"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *text = digits_format(digits_for(cases[i].value, cases[i].uncertainty), cases[i].value);
        assert_string_equal(text, cases[i].text);
    }
}

static void a_long_table_keeps_its_worst_element(void **state G_GNUC_UNUSED)
{
    enum { LENGTH = 400 };
    g_auto(GStrv) elements = g_new0(char *, LENGTH + 1);
    g_autofree Estimate *estimates = g_new0(Estimate, LENGTH);
    for (size_t i = 0; i < LENGTH; i++) {
        elements[i] = g_strdup_printf("%zu", i + 1);
        estimates[i] = (Estimate){.sd = 1, .mcse = 0.1, .rhat = 1, .ess = i == 122 ? 50 : 1000};
    }
    g_autoptr(Schema) schema = schema_new();
    schema_add(schema, &(Variable){.name = "z", .elements = elements});
    char text[2000] = "";
    FILE *out = fmemopen(text, sizeof text, "w");
    table_print(out, schema, estimates, LENGTH);
    fclose(out);
    assert_non_null(strstr(text, "z[123]"));
    assert_non_null(strstr(text, "(394 more)"));
}

static void notes_give_modes_and_evidence(void **state G_GNUC_UNUSED)
{
    g_autoptr(Schema) schema = schema_new();
    schema_add(schema, &(Variable){.name = "x"});
    g_autoptr(json_t) record = json_pack("{s:[{s:f, s:[f]}, {s:f, s:[f]}], s:{s:f, s:f, s:s}}", "modes", "weight", 0.75,
                                         "location", -3.0, "weight", 0.25, "location", 4.5, "log_evidence", "value",
                                         -23.96612, "error", 0.0123, "method", "bridge sampling");
    g_autoptr(GPtrArray) none = g_ptr_array_new();
    g_autoptr(GPtrArray) notes = notes_gather(&(Samples){.stored = schema, .record = record, .notes = none});
    assert_int_equal(notes->len, 4);
    assert_string_equal(notes->pdata[2], "Mode 2 has about 25% of the mass, near x = 4.5.");
    assert_string_equal(notes->pdata[3], "Log evidence: ln Z = -23.966 +/- 0.012, by bridge sampling.");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_density_is_right_at_a_bound),
        cmocka_unit_test(the_density_is_right_at_an_edge_that_is_not_declared),
        cmocka_unit_test(narrow_modes_stay_narrow_under_weights),
        cmocka_unit_test(a_periodic_density_joins_up),
        cmocka_unit_test(settled_chains_seldom_show_symptoms),
        cmocka_unit_test(exported_numbers_read_back_exactly),
        cmocka_unit_test(digits_round_well),
        cmocka_unit_test(a_long_table_keeps_its_worst_element),
        cmocka_unit_test(notes_give_modes_and_evidence),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
