/* Shows that the audit can fail. The linker puts these wrappers between the kernels and the functions that they call
 * (tests/CMakeLists.txt), so the faults are in the real kernels and the product has no switch for them. */
#include "check.h"

#include "audit.h"
#include "method/fitted/kernel.h"
#include "method/fitted/proposal.h"
#include "plugin/plugins.h"

typedef enum { NO_FAULT, DROPPED_JACOBIAN, DROPPED_HASTINGS, SHARED_STREAM } Fault;
static Fault fault;

// NOLINTBEGIN(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp)
#define WRAPPED(name) __typeof__(name) __real_##name, __wrap_##name
WRAPPED(space_to_theta);
WRAPPED(space_from_theta);
WRAPPED(plugins_propose);
WRAPPED(fast_moves_propose);
WRAPPED(proposal_weigh);
WRAPPED(proposal_draw);
WRAPPED(surrogate_hmc);
WRAPPED(random_stream);

static double unless(Fault dropping, double term)
{
    /* Not to zero itself, since a kernel may compare terms to see whether it has moved. */
    return fault == dropping ? 1e-12 * term : term;
}

double __wrap_space_to_theta(const Space *space, const double *x, double *theta)
{
    return unless(DROPPED_JACOBIAN, __real_space_to_theta(space, x, theta));
}

double __wrap_space_from_theta(const Space *space, const double *theta, double *x)
{
    return unless(DROPPED_JACOBIAN, __real_space_from_theta(space, theta, x));
}

double __wrap_plugins_propose(Plugins *plugins, Random *random, const double *from, double *to)
{
    return unless(DROPPED_HASTINGS, __real_plugins_propose(plugins, random, from, to));
}

double __wrap_fast_moves_propose(FastMoves *moves, Walker *walker, double *theta)
{
    return unless(DROPPED_HASTINGS, __real_fast_moves_propose(moves, walker, theta));
}

void __wrap_proposal_weigh(const Proposal *proposal, const double *rows, size_t count, Weighing *weighings)
{
    __real_proposal_weigh(proposal, rows, count, weighings);
    for (size_t r = 0; r < count; r++) {
        weighings[r].log_mixture = unless(DROPPED_HASTINGS, weighings[r].log_mixture);
        weighings[r].log_components = unless(DROPPED_HASTINGS, weighings[r].log_components);
    }
}

bool __wrap_proposal_draw(const Proposal *proposal, Random *random, double *x, Weighing *weighing, Thinning *thinning)
{
    const bool drawn = __real_proposal_draw(proposal, random, x, weighing, thinning);
    if (drawn)
        weighing->log_mixture = unless(DROPPED_HASTINGS, weighing->log_mixture);
    return drawn;
}

/* A surrogate HMC move stays exact on any surrogate, so the wrappers above leave it right. Its Hastings term is the
 * lift. */
double __wrap_surrogate_hmc(const Proposal *proposal, Tilt tilt, Random *random, double *x, Weighing *here)
{
    const double lift = here->lift, accuracy = __real_surrogate_hmc(proposal, tilt, random, x, here);
    here->lift = fault == DROPPED_HASTINGS ? lift : here->lift;
    return accuracy;
}

Random __wrap_random_stream(uint64_t seed, uint64_t stream)
{
    return __real_random_stream(seed, fault == SHARED_STREAM ? 0 : stream);
}
// NOLINTEND(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp)

/* Each check from `first` to `last` must catch the fault by itself, with a fraction of the quick form's work. */
static void assert_caught(Fault injected, const char *name, AuditKind first, AuditKind last)
{
    const Subject *subject = subjects;
    while (!g_str_equal(subject->name, name))
        subject++;
    fault = injected;
    const Audit audit = audit_subject(subject, 0.4);
    fault = NO_FAULT;
    for (AuditKind kind = first; kind <= last; kind++) {
        print_message("%s: %s %.1f\n", name, audit_names[kind], audit.findings[kind].score);
        assert_true(audit.findings[kind].score > AUDIT_LIMIT);
    }
}

static void a_dropped_jacobian_is_caught(void **state G_GNUC_UNUSED)
{
    const char *names[] = {"metropolis student_t", "metropolis fast alone", "fitted independent surrogate",
                           "fitted local", "nuts dense"};
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
        assert_caught(DROPPED_JACOBIAN, names[i], AUDIT_INVARIANCE, AUDIT_MOMENTS);
}

static void a_dropped_hastings_term_is_caught(void **state G_GNUC_UNUSED)
{
    const char *names[] = {"metropolis plugin",      "fitted fast alone", "fitted independent",
                           "fitted local surrogate", "fitted glide",      "fitted two states"};
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
        assert_caught(DROPPED_HASTINGS, names[i], AUDIT_INVARIANCE, AUDIT_MOMENTS);
}

static void a_shared_random_stream_is_caught(void **state G_GNUC_UNUSED)
{
    const char *names[] = {"metropolis student_t", "fitted independent"};
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
        assert_caught(SHARED_STREAM, names[i], AUDIT_INDEPENDENCE, AUDIT_INDEPENDENCE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_dropped_jacobian_is_caught),
        cmocka_unit_test(a_dropped_hastings_term_is_caught),
        cmocka_unit_test(a_shared_random_stream_is_caught),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
