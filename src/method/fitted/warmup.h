/* The warm-up of `fitted`: climb to the modes, fit a proposal in growing rounds, freeze it, and keep watch. */
#pragma once

#include "sampler/method.h"

extern const MethodType method_fitted;

/* How many summits its proposal covers; 0 until the climb is over. */
size_t fitted_summits(const Method *method);

/* The steps that an effective draw is expected to take, once the fit has ended. NaN before. */
double fitted_final_autocorrelation_time(const Method *method);
