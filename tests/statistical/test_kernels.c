/* Audits every subject, or those that match a pattern. $MCMC_EFFORT multiplies the transitions. */
#include "check.h"

#include "audit.h"

static void audit_passes(void **state)
{
    const Audit audit = audit_subject(*state, g_ascii_strtod(g_getenv("MCMC_EFFORT") ?: "1", NULL));
    bool passed = true;
    for (int kind = 0; kind < AUDIT_COUNT; kind++) {
        const Finding *finding = &audit.findings[kind];
        if (finding->figure[0])
            print_message("%s %.1f (%s); ", audit_names[kind], finding->score, finding->figure);
        passed &= finding->score < AUDIT_LIMIT;
    }
    print_message("%.0f%% moved; variances to %.2f%%\n", 100 * audit.moving, 100 * audit.variance_error);
    assert_true(passed);
    assert_true(audit.moving > 0.05);
}

int main(int argc, char **argv)
{
    g_autoptr(GArray) tests = g_array_new(FALSE, FALSE, sizeof(struct CMUnitTest));
    for (const Subject *subject = subjects; subject->name; subject++) {
        const struct CMUnitTest test = {subject->name, audit_passes, .initial_state = (void *)subject};
        if (argc < 2 || g_pattern_match_simple(argv[1], subject->name))
            g_array_append_val(tests, test);
    }
    return _cmocka_run_group_tests("kernels", (struct CMUnitTest *)tests->data, tests->len, NULL, NULL);
}
