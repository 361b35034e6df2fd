#include "specimen.h"

#include <gsl/gsl_randist.h>

#include "mcmc/plugin.h"
#include "numeric/dense.h"

#define MIXED_PRIORS                                                                                                   \
    "[params]\n"                                                                                                       \
    "a = normal(0, 1)\n"                                                                                               \
    "b = flat()\n"                                                                                                     \
    "walled = normal(a, 1)\n"                                                                                          \
    "above = exponential(1)\n"                                                                                         \
    "below = normal(2, 1, upper=2)\n"                                                                                  \
    "boxed = uniform(-1, 3)\n"                                                                                         \
    "angle = uniform(0, 2 * pi, periodic=yes)\n"                                                                       \
    "[prior]\n"                                                                                                        \
    "require = walled > a - 1\n"

#define MIXED_LIKELIHOOD                                                                                               \
    "[likelihood]\n"                                                                                                   \
    "log_density = -2 * (b - a - 0.2 * a^2)^2 + 2 * log(above) + log(3 - boxed) + cos(angle - 0.5)\n"

static const double ANGLE_PEAK = 0.5;

static double ridge(double a)
{
    return a + 0.2 * a * a;
}

static double mixed_log_likelihood(void *state G_GNUC_UNUSED, const double *theta, double *derived G_GNUC_UNUSED)
{
    return -2 * square(theta[B] - ridge(theta[A])) + 2 * log(theta[ABOVE]) + log(3 - theta[BOXED]) +
           cos(theta[ANGLE] - ANGLE_PEAK);
}

/* Every step drifts, and `above` is multiplied, so the Hastings term is far from zero. */
static double propose_lopsidedly(void *state G_GNUC_UNUSED, const double *from, double *to, mcmc_random *random)
{
    const double size = 0.4, drift = 0.1;
    double log_ratio = 0;
    for (int i = 0; i < MIXED_DIM; i++) {
        const double step = drift + size * random->normal(random);
        to[i] = i == ABOVE ? from[i] * exp(step) : from[i] + step;
        log_ratio += (i == ABOVE ? step : 0) - 2 * drift * step / square(size);
    }
    return log_ratio;
}

static void draw_mixed(Random *random, double *theta)
{
    const gsl_rng generator = random_for_gsl(random);
    theta[A] = random_normal(random);
    theta[B] = ridge(theta[A]) + random_normal(random) / 2;
    theta[WALLED] = theta[A] + gsl_ran_ugaussian_tail(&generator, -1);
    theta[ABOVE] = gsl_ran_erlang(&generator, 1, 3);
    theta[BELOW] = 2 - fabs(random_normal(random));
    theta[BOXED] = 3 - 4 * sqrt(random_uniform(random));
    do
        theta[ANGLE] = 2 * M_PI * random_uniform(random);
    while (log(random_uniform(random)) > cos(theta[ANGLE] - ANGLE_PEAK) - 1);
}

static void mixed_features(const double *theta, double *features)
{
    const double cut_mean = 0.2875999709391784;    /* of a standard normal above -1 */
    const double mean_cosine = 0.4463899658965345; /* I1(1) / I0(1), which is also the mean squared sine */
    const double turn = theta[ANGLE] - ANGLE_PEAK;
    features[A] = theta[A];
    features[B] = 2 * (theta[B] - ridge(theta[A]));
    features[WALLED] = (theta[WALLED] - theta[A] - cut_mean) / sqrt(1 - cut_mean - square(cut_mean));
    features[ABOVE] = (theta[ABOVE] - 3) / sqrt(3);
    features[BELOW] = (2 - theta[BELOW] - sqrt(M_2_PI)) / sqrt(1 - M_2_PI);
    features[BOXED] = (theta[BOXED] - 1.0 / 3) / sqrt(8.0 / 9);
    features[ANGLE] = (cos(turn) - mean_cosine) / sqrt(1 - mean_cosine - square(mean_cosine));
    features[ANGLE + 1] = sin(turn) / sqrt(mean_cosine);
}

#define MIXED_ANSWERS                                                                                                  \
    draw_mixed, mixed_features, 8,                                                                                     \
    {                                                                                                                  \
        "a", "b", "walled", "above", "below", "boxed", "cosine", "sine"                                                \
    }

const Specimen specimen_mixed = {MIXED_PRIORS MIXED_LIKELIHOOD, NULL, MIXED_ANSWERS};

const Specimen specimen_plugin = {
    MIXED_PRIORS "[plugin]\nfast = b, above, boxed, angle\nfast_cost = 0.04\n",
    &(const mcmc_callback){.loglike = mixed_log_likelihood, .propose = propose_lopsidedly},
    MIXED_ANSWERS,
};

static void draw_poles(Random *random, double *theta)
{
    theta[0] = square(sin(M_PI_2 * random_uniform(random)));
    theta[1] = random_normal(random);
}

static void pole_features(const double *theta, double *features)
{
    features[0] = (theta[0] - 0.5) * sqrt(8);
    features[1] = theta[1];
}

const Specimen specimen_poles = {
    "[params]\nshare = beta(0.5, 0.5)\nx = flat()\n[likelihood]\nlog_density = -x^2 / 2\n",
    NULL,
    draw_poles,
    pole_features,
    2,
    {"share", "x"},
};

static void draw_state(Random *random, double *theta)
{
    theta[0] = (random_uniform(random) < 0.1) + random_uniform(random);
}

static void state_features(const double *theta, double *features)
{
    features[0] = (floor(theta[0]) - 0.1) / 0.3;
    features[1] = (theta[0] - floor(theta[0]) - 0.5) * sqrt(12);
}

const Specimen specimen_two_states = {
    "[params]\nx = uniform(0, 2)\n[likelihood]\nlog_density = ifelse(x < 1, log(0.9), log(0.1))\n",
    NULL,
    draw_state,
    state_features,
    2,
    {"state", "place"},
};
