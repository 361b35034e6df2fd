/* Decides whether a ladder's draws can be trusted, and reports its round trips and its stepping stones. */
#include "method/tempering/internal.h"

/* A round trip brings at most one new state from the prior, so these bound how small a mode the run can have missed. */
static const double TRIPS_FOR_EACH_EFFECTIVE_DRAW = 0.5, FEWEST_TRIPS = 100, FEWEST_TRIPS_OF_A_CHAIN = 2;
static const double SLOW_PROGRESS = 0.15, HOPELESS_SWEEPS = 3e6;
static const double SURE_HITS = 5; /* scouts that a peak must expect, for one to be all but certain */
enum {
    PATIENCE = 6, /* windows of sampling before slow mixing is blamed on the warm-up */
    MOST_REWARMS = 3,
};

double tempering_trips_wanted(const MethodContext *context)
{
    /* A longer run gives the modes' weights more precisely, but that is the stopping rule's business. */
    const double usual_ess = 1000;
    return fmax(FEWEST_TRIPS, TRIPS_FOR_EACH_EFFECTIVE_DRAW * fmin(context->settings->stop.ess, usual_ess));
}

void tempering_count_trips(TemperingMethod *self, const Walker *walkers)
{
    TemperingProgress *progress = &self->progress;
    g_autofree double *rejections = ladder_rejections(self->method.context, walkers, self->rungs);
    progress->barrier = ladder_barrier(rejections, self->rungs);
    progress->round_trips = 0;
    progress->fewest_trips = INFINITY;
    for (int c = 0; c < self->method.context->chains; c++) {
        progress->round_trips += tempering_tally(&walkers[c])->round_trips;
        progress->fewest_trips = fmin(progress->fewest_trips, tempering_tally(&walkers[c])->round_trips);
    }
}

static Review review_divergences(TemperingMethod *self, const Sampled *sampled, char **reason)
{
    TemperingProgress *progress = &self->progress;
    const double ess = fmax(method_effective_draws(self->method.context), sampled->ess);
    /* Trajectories that end at a wall count as divergent too, and hide nothing. */
    if ((double)sampled->divergences <= TAIL_ERROR * sqrt(ess) || self->fits[self->rungs - 1].met_wall)
        return REVIEW_TRUST;
    *reason = g_strdup_printf("%" G_GINT64_FORMAT " transitions of the coldest rung diverged at a target acceptance of "
                              "%.3g, so part of the posterior may be missed.",
                              sampled->divergences, progress->target_acceptance);
    if (progress->target_acceptance >= HIGHEST_ACCEPTANCE)
        return REVIEW_GIVE_UP;
    progress->target_acceptance = 1 - (1 - progress->target_acceptance) / CAUTION_FACTOR;
    progress->rewarms++;
    return REVIEW_REWARM;
}

static Review review_travel(TemperingMethod *self, const Sampled *sampled, char **reason)
{
    TemperingProgress *progress = &self->progress;
    const double wanted = tempering_trips_wanted(self->method.context);
    const double done = fmin(sampled->progress, progress->round_trips / wanted);
    const bool slow = sampled->steps >= PATIENCE * progress->window && !(done > SLOW_PROGRESS);
    if (slow && progress->rewarms < MOST_REWARMS) {
        progress->rewarms++;
        *reason = g_strdup("The ladder mixes more slowly than its warm-up promised.");
        return REVIEW_REWARM;
    }
    const bool hopeless = slow && !((double)sampled->steps < done * HOPELESS_SWEEPS);
    if (progress->round_trips >= wanted && progress->fewest_trips >= FEWEST_TRIPS_OF_A_CHAIN && !hopeless)
        return REVIEW_TRUST;
    *reason = g_strdup_printf("The ladders made %.0f round trips between the prior and the posterior, and the slowest "
                              "%.0f; a run needs %.0f, and %.0f from each. %s",
                              progress->round_trips, progress->fewest_trips, wanted, FEWEST_TRIPS_OF_A_CHAIN,
                              hopeless ? "At this rate of mixing more draws would not help. Narrow the priors, or "
                                         "leave `rungs` and `kernel` at their defaults."
                                       : "Raise max_draws in [stop] and run the same command again to continue.");
    return hopeless ? REVIEW_GIVE_UP : REVIEW_DOUBT;
}

Review tempering_review(Method *method, Walker *walkers, const Sampled *sampled, char **reason)
{
    TemperingMethod *self = (TemperingMethod *)method;
    TemperingProgress *progress = &self->progress;
    tempering_count_trips(self, walkers);
    if (!self->widths)
        progress->log_mass = ladder_log_mass(method->context, walkers, self->rungs, &progress->log_mass_error);
    const Review verdict = review_divergences(self, sampled, reason);
    return verdict == REVIEW_TRUST ? review_travel(self, sampled, reason) : verdict;
}

void tempering_describe(const Method *method, json_t *record)
{
    const TemperingMethod *self = (const TemperingMethod *)method;
    const TemperingProgress *progress = &self->progress;
    if (progress->phase != TEMPERING_SAMPLE)
        return;
    json_t *betas = json_array();
    for (size_t r = 0; r < self->rungs; r++)
        json_array_append_new(betas, json_real(self->betas[r]));
    json_object_set_new(record, "tempering",
                        json_pack("{s:s, s:o, s:o, s:I}", "kernel", self->tuner->kernel->name, "betas", betas,
                                  "barrier", json_from_double(progress->barrier), "round_trips",
                                  (json_int_t)progress->round_trips));
    method_note(record,
                "Each chain is a ladder of %zu rungs, moved by `%s`, with a barrier of %.1f. They made %.0f round "
                "trips between the prior and the posterior.",
                self->rungs, self->tuner->kernel->name, progress->barrier, progress->round_trips);
    if (progress->scouts)
        method_note(record,
                    "The search for narrow modes made %" G_GINT64_FORMAT
                    " draws from the prior. A peak that fills under "
                    "%.1g of the prior may have been missed; `starts` in [sampler] raises the number.",
                    progress->scouts, SURE_HITS / (double)progress->scouts);
}

MethodResult tempering_result(const Method *method)
{
    const TemperingProgress *progress = &((const TemperingMethod *)method)->progress;
    return (MethodResult){isfinite(progress->log_mass + progress->log_mass_error) ? "stepping stones" : NULL,
                          progress->log_mass, progress->log_mass_error, .modes_unlisted = true};
}
