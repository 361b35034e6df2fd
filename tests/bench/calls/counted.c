/* Wraps a plugin that was compiled with its mcmc_loglike renamed, so that no cost rests on what a sampler says. */
#undef mcmc_loglike

#include <stdio.h>

double uncounted_loglike(void *state, const double *theta, double *derived);

long counted_calls;

double mcmc_loglike(void *state, const double *theta, double *derived)
{
    counted_calls++;
    return uncounted_loglike(state, theta, derived);
}

__attribute__((destructor)) static void save_count(void)
{
    FILE *file = counted_calls ? fopen("calls.txt", "a") : NULL;
    if (file) {
        fprintf(file, "%ld\n", counted_calls);
        fclose(file);
    }
}
