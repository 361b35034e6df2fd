/* Each quantity that fails gets the one fault that explains it best, and each fault one finding. Geweke's and Raftery
 * and Lewis's tests do not affect the verdict: among thousands of them, some always fail. */
#include "report/diagnosis.h"

#include "base/fingerprint.h"
#include "draws/column_reader.h"
#include "draws/digits.h"

#define LOW_ACCEPTANCE 0.1
#define HIGH_ACCEPTANCE 0.8
#define AIMED_RHAT_EXCESS 0.005 /* half of what is allowed, so that a longer run passes and does not merely tie */

/* From the most particular to the least. */
typedef enum { FAULT_NOT_FINITE, FAULT_STUCK, FAULT_MODES, FAULT_BURN_IN, FAULT_SLOW, FAULT_NONE } Fault;

/* The quantities that have one fault. */
typedef struct {
    const Diagnosis *diagnosis;
    size_t count;
    const QuantityTests *worst;
    const Column *column; /* of the worst */
    char *names;          /* "a", or "a and 3 more" */
} Case;

static Fault fault_of(const Diagnosis *diagnosis, size_t column)
{
    const QuantityTests *tests = &diagnosis->quantities[column];
    const Estimate *estimate = &tests->estimate;
    if (is_exempt(diagnosis->samples, column, estimate))
        return FAULT_NONE;
    if (estimate->not_finite)
        return FAULT_NOT_FINITE;
    if (estimate->stuck || estimate->constant)
        return FAULT_STUCK;
    if (tests->symptoms.separated && !is_trusted(estimate))
        return FAULT_MODES;
    if (tests->symptoms.drifting)
        return FAULT_BURN_IN;
    return is_trusted(estimate) ? FAULT_NONE : FAULT_SLOW;
}

/* How many times longer the run must be. R-hat's excess over 1 falls as the length grows. */
static double shortfall(const Estimate *estimate)
{
    const double for_rhat = estimate->rhat > TRUSTED_RHAT ? (estimate->rhat - 1) / AIMED_RHAT_EXCESS : 0;
    return isnan(estimate->ess) ? INFINITY : fmax(TRUSTED_ESS / estimate->ess, for_rhat);
}

static double gravity(Fault fault, const QuantityTests *tests)
{
    return fault == FAULT_BURN_IN ? tests->symptoms.unsettled : shortfall(&tests->estimate);
}

static Case gather_case(const Diagnosis *diagnosis, Fault fault)
{
    Case found = {.diagnosis = diagnosis};
    for (size_t c = 0; c < diagnosis->samples->quantities; c++) {
        if (fault_of(diagnosis, c) != fault)
            continue;
        if (!found.count++ || gravity(fault, &diagnosis->quantities[c]) > gravity(fault, found.worst)) {
            found.worst = &diagnosis->quantities[c];
            found.column = &diagnosis->samples->schema->columns[c];
        }
    }
    if (found.count)
        found.names = found.count == 1 ? g_strdup(found.column->name)
                                       : g_strdup_printf("%s (and %zu more)", found.column->name, found.count - 1);
    return found;
}

static bool is_run(const Case *found)
{
    return found->diagnosis->samples->state;
}

static const char *chain_name(const Case *found, int chain)
{
    return found->diagnosis->samples->chain_names[chain];
}

static Finding explain_not_finite(const Case *found)
{
    return (Finding){"not_finite", g_strdup_printf("Some draws of %s are not finite.", found->names),
                     g_strdup("Check that the posterior is proper: give the parameter a prior that bounds it.")};
}

static Finding explain_stuck(const Case *found)
{
    const Estimate *estimate = &found->worst->estimate;
    char *problem = estimate->constant
                        ? g_strdup_printf("Stuck chains: no chain ever moves in %s.", found->names)
                        : g_strdup_printf("A stuck chain: for half its length or more, chain %s hardly moves in %s.",
                                          chain_name(found, estimate->odd_chain), found->names);
    return (Finding){"stuck_chain", problem,
                     g_strdup("Look at where it sits with `mcmc-mpi plot trace`, and check the likelihood there for a "
                              "spike or a numerical fault. If there is none, the steps are too large for that place: "
                              "let the sampler adapt, or reparametrise. Dropping the chain would bias the result.")};
}

static Finding explain_modes(const Case *found)
{
    const Symptoms *symptoms = &found->worst->symptoms;
    const double *means = symptoms->apart_means;
    const Digits digits = digits_for(fmax(fabs(means[0]), fabs(means[1])), fabs(means[1] - means[0]));
    g_autofree char *low = digits_format(digits, means[0]), *high = digits_format(digits, means[1]);
    return (Finding){
        "different_modes",
        g_strdup_printf("Chains in different modes: each mixes well by itself, but in %s chain %s stays near %s and "
                        "chain %s near %s, so the weights of the modes are unknown.",
                        found->names, chain_name(found, symptoms->apart[0]), low, chain_name(found, symptoms->apart[1]),
                        high),
        g_strdup_printf("Running longer will hardly help. Use %s, or restrict the prior to one mode.",
                        is_run(found) ? "`method = auto` or `method = tempering` under [sampler]"
                                      : "a sampler that crosses between modes, such as parallel tempering")};
}

static char *advise_burn_in(const Case *found)
{
    const Samples *samples = found->diagnosis->samples;
    const double share = found->worst->symptoms.unsettled;
    if (share > 0.5)
        return g_strdup("They have not settled even by their middle. Run several times longer, and drop all of these "
                        "draws as burn-in. If the drift goes on, check that the posterior is proper.");
    if (is_run(found) && !fingerprint_get(json_object_get(samples->provenance, "fingerprint"), "sampler", "burn_in"))
        return g_strdup("The warm-up ended before the chains had settled. Run again with another seed, or with "
                        "`warm_start` under [sampler] naming this run, so that the chains begin among these draws.");
    if (is_run(found))
        return g_strdup_printf("Run again with a `burn_in` under [sampler] that is longer by %.0f draws, or leave it "
                               "out, so that the warm-up finds its own length.",
                               ceil(share * found->diagnosis->chains[0].draws));
    const double dropped = (double)samples->rows[DRAWS_WARMUP].count,
                 kept = (double)samples->rows[DRAWS_POSTERIOR].count;
    return g_strdup_printf("Drop more of each chain: try `--burn-in %.2g`.",
                           fmin((dropped + share * kept) / (dropped + kept), 0.99));
}

static Finding explain_burn_in(const Case *found)
{
    return (Finding){"burn_in",
                     g_strdup_printf("The burn-in is too short: the first draws of %s lie away from the later ones, "
                                     "most plainly in chain %s.",
                                     found->names, chain_name(found, found->worst->symptoms.drifter)),
                     advise_burn_in(found)};
}

static const char *advise_on_steps(const Diagnosis *diagnosis)
{
    const Samples *samples = diagnosis->samples;
    const char *method = json_string_value(json_object_get(samples->record, "method"));
    if (samples->state && g_strcmp0(method, "metropolis") != 0)
        return "";
    double acceptance = 0;
    for (int chain = 0; chain < samples->chains; chain++)
        acceptance += diagnosis->chains[chain].acceptance / samples->chains;
    return acceptance < LOW_ACCEPTANCE    ? " Few proposals are accepted, so smaller steps would mix faster."
           : acceptance > HIGH_ACCEPTANCE ? " Nearly every proposal is accepted, so larger steps would mix faster."
                                          : "";
}

static Finding explain_slow(const Case *found)
{
    const Estimate *estimate = &found->worst->estimate;
    if (found->diagnosis->samples->independent)
        return (Finding){"too_few_draws",
                         g_strdup_printf("Too few points: their weights give an ESS of %.0f, where %d are needed.",
                                         floor(estimate->ess), TRUSTED_ESS),
                         g_strdup("Run again with more live points, or more draws.")};
    if (isnan(estimate->rhat + estimate->ess))
        return (Finding){"too_few_draws",
                         g_strdup_printf("The shortest chain has too few draws to test %s.", found->names),
                         g_strdup("Run longer.")};
    const bool slow = estimate->ess < 0.1 * samples_weight(found->diagnosis->samples);
    return (Finding){
        slow ? "slow_mixing" : "too_few_draws",
        g_strdup_printf("%s: %s has an R-hat of %.3f and an ESS of %.0f, where at most %g and at least %d are needed.",
                        slow ? "Slow mixing" : "Too few draws", found->names, estimate->rhat, floor(estimate->ess),
                        TRUSTED_RHAT, TRUSTED_ESS),
        g_strdup_printf("Run at least %.0f times as long%s.%s", ceil(fmin(shortfall(estimate), 1e6)),
                        is_run(found) ? ": the same command goes on from here, if [stop] asks for more" : "",
                        advise_on_steps(found->diagnosis))};
}

static void add_finding(Verdict *verdict, Finding finding)
{
    verdict->findings = g_renew(Finding, verdict->findings, verdict->finding_count + 1);
    verdict->findings[verdict->finding_count++] = finding;
}

static bool are_copies(const Diagnosis *diagnosis, int first, int second)
{
    bool moved = false;
    for (size_t c = 0; c < diagnosis->samples->parameters; c++) {
        const Spread a = diagnosis->quantities[c].chains[first].spread,
                     b = diagnosis->quantities[c].chains[second].spread;
        if (a.mean != b.mean || a.sd != b.sd)
            return false;
        moved |= a.sd > 0;
    }
    return moved;
}

static void find_copies(const Diagnosis *diagnosis, Verdict *verdict)
{
    const Samples *samples = diagnosis->samples;
    for (int second = 1; second < samples->chains; second++)
        for (int first = 0; first < second; first++)
            if (are_copies(diagnosis, first, second)) {
                add_finding(verdict, (Finding){"identical_chains",
                                               g_strdup_printf(
                                                   "Chains %s and %s are the same, so their agreement shows nothing.",
                                                   samples->chain_names[first], samples->chain_names[second]),
                                               g_strdup("Remove the copy, or give each chain its own seed.")});
                return;
            }
}

/* A run that converged has weighed its divergences already, knowing where they happened, and has left a note. */
static void find_divergences(const Diagnosis *diagnosis, Verdict *verdict)
{
    double divergences = 0;
    for (int chain = 0; chain < diagnosis->samples->chains; chain++)
        divergences += diagnosis->chains[chain].divergences;
    const double share = divergences / samples_weight(diagnosis->samples);
    if (share > 0 && !g_str_equal(diagnosis->samples->state, "converged"))
        add_finding(verdict,
                    (Finding){"divergences",
                              g_strdup_printf("%.0f trajectories diverged (%.2g%%), so the chains may be missing "
                                              "a narrow part of the posterior.",
                                              divergences, 100 * share),
                              g_strdup("Reparametrise. In a hierarchical model, sample standard normals and "
                                       "scale them under [model].")});
}

/* The sampler knows more than its draws show, such as a missed tail, or a stricter target. */
static void find_unfinished(const Samples *samples, Verdict *verdict)
{
    if (!samples->state || g_str_equal(samples->state, "converged"))
        return;
    const bool ended = g_str_equal(samples->state, "not_converged") || g_str_equal(samples->state, "failed");
    if (ended && verdict->finding_count)
        return;
    const char *advice = ended ? "The note on how it ended gives the cause. Remove that, and run the same command "
                                 "again, without --overwrite."
                         : g_str_equal(samples->state, "running")
                             ? "Let it finish."
                             : "Run the same command again, without --overwrite, to continue it.";
    add_finding(verdict, (Finding){"unfinished", g_strdup("The run has not met its stopping rule."), g_strdup(advice)});
}

static size_t count_judged(const Diagnosis *diagnosis)
{
    size_t judged = 0;
    for (size_t c = 0; c < diagnosis->samples->quantities; c++)
        judged += !is_exempt(diagnosis->samples, c, &diagnosis->quantities[c].estimate);
    return judged;
}

static char *write_headline(const Diagnosis *diagnosis, bool trusted)
{
    if (!trusted)
        return g_strdup("Not converged: do not rely on these draws yet.");
    if (diagnosis->samples->independent)
        return g_strdup("The weighted points are enough. Whether their sampler found all of the mass cannot be told "
                        "from them.");
    if (diagnosis->samples->chains == 1)
        return g_strdup(
            "The chain looks converged, but one chain cannot show a mode that it never found: run several.");
    return g_strdup_printf("Converged: the chains agree and have settled, with R-hat at most %g and ESS at least %d.",
                           TRUSTED_RHAT, TRUSTED_ESS);
}

Verdict verdict_reach(const Diagnosis *diagnosis)
{
    static Finding (*const explain[])(const Case *) = {
        [FAULT_NOT_FINITE] = explain_not_finite, [FAULT_STUCK] = explain_stuck, [FAULT_MODES] = explain_modes,
        [FAULT_BURN_IN] = explain_burn_in,       [FAULT_SLOW] = explain_slow,
    };
    Verdict verdict = {0};
    for (Fault fault = 0; fault < FAULT_NONE && diagnosis->samples->rows[DRAWS_POSTERIOR].count; fault++) {
        const Case found = gather_case(diagnosis, fault);
        /* A graver fault raises R-hat elsewhere too, and running longer would not cure it. */
        if (found.count && (fault != FAULT_SLOW || !verdict.finding_count))
            add_finding(&verdict, explain[fault](&found));
        g_free(found.names);
    }
    if (!count_judged(diagnosis))
        add_finding(&verdict, (Finding){"stuck_chain", g_strdup("Stuck chains: every quantity is constant."),
                                        g_strdup("Check the start and the size of the steps.")});
    find_copies(diagnosis, &verdict);
    find_divergences(diagnosis, &verdict);
    find_unfinished(diagnosis->samples, &verdict);
    verdict.trusted = !verdict.finding_count;
    verdict.headline = write_headline(diagnosis, verdict.trusted);
    return verdict;
}

void verdict_clear(Verdict *verdict)
{
    for (size_t i = 0; i < verdict->finding_count; i++) {
        g_free(verdict->findings[i].problem);
        g_free(verdict->findings[i].advice);
    }
    g_free(verdict->findings);
    g_free(verdict->headline);
}
