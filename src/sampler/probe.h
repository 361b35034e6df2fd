/* No Markov kernel: evaluates a list of points, shared out among the chains, and notes each result. */
#pragma once

#include "sampler/kernel.h"

extern const KernelType kernel_probe;

/* The same with gradients, for a target that has them. */
extern const KernelType kernel_gradient;

/* `thetas` holds rows of the target's dimension. Chain c takes rows c, c + chains, and so on. */
void probe_pack(Pack *tuning, int chains, GArray *thetas);

/* For kernel_gradient. The gradient is that of log_prior + likelihood_weight * log_likelihood. */
void slope_pack(Pack *tuning, int chains, GArray *thetas, double likelihood_weight);

size_t probe_sample_length(const Target *target);

/* The result for one row, once the round is over. `outcome` may be NULL. */
const Point *probe_result(const Target *target, const Walker *walkers, int chains, size_t row, Outcome *outcome);

/* The same for kernel_gradient. */
const Point *slope_result(const Target *target, const Walker *walkers, int chains, size_t row, const double **gradient);
