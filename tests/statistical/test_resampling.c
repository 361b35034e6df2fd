/* The MCSE of reweighted draws must cover the truth, though it is computed as if they had never had weights. */
#include "check.h"

#include "numeric/dense.h"
#include "reweight/internal.h"
#include "stats/estimate.h"

enum { REPLICATES = 400 };

/* Chains on a standard normal, reweighted to another normal. */
typedef struct {
    size_t chains, length;
    double correlation, mean, sd;
} Case;

/* The error of the mean in MCSEs, and that of the log evidence in its own. */
static void replicate(Case trial, Random *random, double errors[2])
{
    const size_t count = trial.chains * trial.length;
    g_autofree double *draws = dense_new(count), *resampled = dense_new(count);
    g_autofree Score *scores = g_new(Score, count);
    g_autofree size_t *ends = g_new(size_t, count);
    for (size_t i = 0; i < count; i++) {
        const double keep = i % trial.length ? trial.correlation : 0;
        draws[i] = (i ? keep * draws[i - 1] : 0) + sqrt(1 - square(keep)) * random_normal(random);
        const double log_density = -square((draws[i] - trial.mean) / trial.sd) / 2 - log(trial.sd);
        scores[i] = (Score){log_density + square(draws[i]) / 2, log_density};
    }
    const Weights weights = weights_resample(scores, trial.chains, trial.length, random, ends);
    assert_int_equal(ends[count - 1], count);
    for (size_t i = 0, next = 0; i < count; i++)
        while (next < ends[i])
            resampled[next++] = draws[i];
    g_autoptr(Estimator) estimator = estimator_new(weights.chains, count / weights.chains);
    const Estimate estimate = estimator_run(estimator, resampled, &(Column){.lower = -INFINITY, .upper = INFINITY});
    errors[0] = (estimate.mean - trial.mean) / estimate.mcse;
    errors[1] = weights.log_mean / weights.log_mean_error;
}

static void errors_do_not_flatter(void **state G_GNUC_UNUSED)
{
    const Case cases[] = {
        {8, 250, 0, 1, 0.6}, {8, 1000, 0.8, 0.7, 0.9}, {64, 60, 0.2, 1.5, 0.5}, {4, 800, -0.3, 0, 0.3}};
    Random random = random_stream(1, 0);
    for (size_t c = 0; c < G_N_ELEMENTS(cases); c++) {
        double squares[2] = {0}, errors[2];
        for (int r = 0; r < REPLICATES; r++) {
            replicate(cases[c], &random, errors);
            for (int k = 0; k < 2; k++)
                squares[k] += square(errors[k]) / REPLICATES;
        }
        print_message("true over stated error: %.2f for the mean, %.2f for the evidence\n", sqrt(squares[0]),
                      sqrt(squares[1]));
        for (int k = 0; k < 2; k++)
            assert_near(sqrt(squares[k]), 1, 4.5 / sqrt(2 * REPLICATES));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(errors_do_not_flatter)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
