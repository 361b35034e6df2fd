/* Wraps a plugin that was compiled with its mcmc_loglike renamed, so that no cost rests on what a sampler says. */
#undef mcmc_loglike

#include <stdio.h>
#include <time.h>

double uncounted_loglike(void *state, const double *theta, double *derived);

long counted_calls;
static double inside, first, last; /* seconds */

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

double mcmc_loglike(void *state, const double *theta, double *derived)
{
    const double began = now(), value = uncounted_loglike(state, theta, derived);
    first = counted_calls++ ? first : began;
    last = now();
    inside += last - began;
    return value;
}

__attribute__((destructor)) static void save_count(void)
{
    FILE *file = counted_calls ? fopen("calls.txt", "a") : NULL;
    if (file) {
        fprintf(file, "%ld %f %f %f\n", counted_calls, inside, first, last);
        fclose(file);
    }
}
