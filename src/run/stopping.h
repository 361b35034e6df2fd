/* The stopping rule: what the draws so far amount to, and how many more are needed. */
#pragma once

#include "config/settings.h"
#include "engine/chain.h"
#include "stats/estimate.h"

/* The worst figures over all quantities. NaN if any that counts is undefined. */
typedef struct {
    double rhat, ess;
    size_t rhat_column, ess_column;
} Worst;

typedef struct {
    int64_t draws; /* for each chain */
    Worst moments; /* from the chains' batches */
    Worst omitted; /* the same for those that the file leaves out, which have nothing else to be judged by */

    /* From the stored draws, when there were `confirmed_draws` of them: */
    int64_t confirmed_draws;
    Worst confirmed;
    double r_minus_1;
    double calibration; /* the confirmed ESS over that from the batches */
} Assessment;

Assessment assessment_none(void);
void assessment_gather(Assessment *assessment, const Target *target, int64_t draws, const Mixing *columns);
void assessment_confirm(Assessment *assessment, const Target *target, const Estimate *estimates);

/* A sentence, to be freed with g_free, if the draws show mass closer to a bound than a double can get, or a
 * parameter that is too narrow for its digits; or NULL. */
char *stopping_rounding_loss(const Assessment *assessment, const Target *target, const Estimate *estimates);

static inline bool assessment_is_confirmed(const Assessment *assessment)
{
    return assessment->draws && assessment->confirmed_draws == assessment->draws;
}

/* The best figures at hand. */
Worst assessment_worst(const Assessment *assessment);

/* Whether the moments make it worth reading the draws back. */
bool stopping_wants_confirmation(const Assessment *assessment, const StopSettings *stop);

/* Whether one column's fresh estimate shows that a few more draws are needed, which spares reading all the others. If
 * so, it sets the calibration. */
bool stopping_is_put_off(Assessment *assessment, const StopSettings *stop, const Estimate *estimate);

/* Whether the verdict rests on an R-1 that has not been worked out. */
bool stopping_lacks_r_minus_1(const Assessment *assessment, const StopSettings *stop);
bool stopping_is_met(const Assessment *assessment, const StopSettings *stop);

/* The draws that each chain is expected to need in all, min_draws aside. */
double stopping_forecast(const Assessment *assessment, const StopSettings *stop);

/* Draws for each chain after the first round, given a guess at the total, and after each later one. */
int64_t stopping_first_goal(double guess, int chains);
int64_t stopping_next_goal(const Assessment *assessment, const StopSettings *stop, bool calls_are_dear);

/* Why a confirmed assessment falls short, with what to try on a second line. `spent` draws of max_draws went to
 * repeated warm-ups. */
char *stopping_explain(const Assessment *assessment, const StopSettings *stop, int64_t spent, const Target *target,
                       const Estimate *estimates);

/* Bad input if the rule cannot judge so few chains. */
bool stopping_check_chains(const StopSettings *stop, int chains, GError **error);
