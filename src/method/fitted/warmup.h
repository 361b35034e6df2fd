/* The warm-up of `fitted`: fit a proposal to the context's landscape in growing rounds, freeze it, and keep watch. */
#pragma once

#include "sampler/method.h"

extern const MethodType method_fitted;

/* The most that the warm-up holds, in memory and in a checkpoint: to the end, and for one round. */
typedef struct {
    double kept, passing;
} FittedBytes;
FittedBytes fitted_most_bytes(const Target *target);

/* Whether the fit has found that the search did not end where the mass is. */
bool fitted_is_lost(const Method *method);

/* The steps that an effective draw is expected to take, once the fit has ended. NaN before. */
double fitted_final_autocorrelation_time(const Method *method);
