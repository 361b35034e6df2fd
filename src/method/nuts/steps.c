/* The size of the steps, and their number in a trajectory of planned length. */
#include <gsl/gsl_cdf.h>

#include "method/nuts/internal.h"
#include "method/nuts/leapfrog.h"
#include "numeric/dense.h"

/* What falls short of 1 adds the plain leapfrog's error in one dimension. That costs little, and like it helps a chain
 * back from a tail. */
double nuts_curvature(const NutsMethod *self)
{
    return 1 - 1 / sqrt(self->space->dim);
}

double nuts_typical_step_size(const NutsMethod *self)
{
    const int chains = self->method.context->chains;
    g_autofree double *sizes = dense_copy(self->step_sizes, chains);
    return fmin(dense_median(sizes, chains), leapfrog_longest_step(nuts_curvature(self)));
}

typedef struct {
    double acceptance, steps;
} PerTransition;

static PerTransition per_transition(const NutsMethod *self, const Walker *walkers)
{
    double acceptance = 0, transitions = 0, steps = 0;
    for (int c = 0; c < self->method.context->chains; c++) {
        acceptance += nuts_tally(&walkers[c])->acceptance;
        transitions += nuts_tally(&walkers[c])->transitions;
        steps += nuts_tally(&walkers[c])->steps;
    }
    return (PerTransition){acceptance / transitions, steps / transitions};
}

double nuts_usual_steps(const NutsMethod *self, const Walker *walkers, double past_size, double size)
{
    const double curvature = nuts_curvature(self);
    const double path = per_transition(self, walkers).steps * leapfrog_duration(past_size, curvature);
    return fmax(QUARTER_ORBIT, USUAL_SHARE * path) / leapfrog_duration(size, curvature);
}

/* For normal errors in energy the acceptance is 2 Phi(-c step^2) (Beskos and others 2013). It falls faster than that
 * near the limit of stability, so the correction is damped. */
double nuts_better_step_size(const NutsMethod *self, const Walker *walkers)
{
    const NutsProgress *progress = &self->progress;
    const double acceptance = CLAMP(per_transition(self, walkers).acceptance, 1e-3, 1 - 1e-6);
    const double ratio =
        gsl_cdf_ugaussian_Pinv(progress->target_acceptance / 2) / gsl_cdf_ugaussian_Pinv(acceptance / 2);
    const double change = CLAMP(0.4 * log(ratio), -1.5, 0.5);
    return fmin(progress->step_size * exp(change), leapfrog_longest_step(progress->curvature));
}
