/* The method that a run drives: finds a start for every chain, then hands over to the method that the settings pick. */
#pragma once

#include "sampler/method.h"

extern const MethodType method_sampler;

/* Every kernel that a round may name, and a NULL. */
extern const KernelType *const kernel_types[];

/* Whether the run's draws will come with the statistics of NUTS. The same on every rank. */
bool sampler_has_trajectories(const Target *target, const SamplerSettings *settings);

/* The name of the method at work. */
const char *sampler_method_name(const Method *sampler);

/* Whether every chain has a start, and the method has been settled. */
bool sampler_has_started(const Method *sampler);

/* Whether a search for modes has yet to decide the method. */
bool sampler_is_scouting(const Method *sampler);

/* During a round of points. */
void sampler_foresee(const Method *sampler, Foresight *foresight);
