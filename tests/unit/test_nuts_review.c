/* When divergences cost a run its draws. */
#include <string.h>

#include "check.h"
#include "method/nuts/kernel.h"
#include "method/nuts/warmup.h"
#include "trial.h"

static Review review_after(double divergences, double ess)
{
    g_autoptr(Trial) trial = trial_open("[params]\na = normal(0, 1)\n[likelihood]\nlog_density = 0");
    const MethodContext context = {trial->target, &trial->config->settings, .chains = 1};
    Method *method = method_nuts.create(&context, NULL);
    Walker walker;
    walker_init(&walker, trial->target, 1, 0);
    walker.point->log_prior = 0;
    const size_t length = nuts_tally_length(1);
    NutsTally *tally = memset(walker_sample(&walker, length), 0, length * sizeof(double));
    tally->transitions = 800 * ess;
    tally->unstable = divergences;
    const Sampled sampled = {.steps = (int64_t)tally->transitions, .rhat = 1.005, .ess = ess};
    g_autofree char *reason = NULL;
    const Review review = method_nuts.review(method, &walker, &sampled, &reason);
    walker_clear(&walker);
    method_nuts.destroy(method);
    return review;
}

static void a_handful_is_tolerated_at_the_end_but_not_at_the_start(G_GNUC_UNUSED void **state)
{
    assert_int_equal(review_after(11, 950), REVIEW_TRUST);
    assert_int_equal(review_after(20, 950), REVIEW_REWARM);
    assert_int_equal(review_after(11, 100), REVIEW_REWARM);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_handful_is_tolerated_at_the_end_but_not_at_the_start)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
