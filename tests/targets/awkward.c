/* Awkward likelihoods whose posteriors are known exactly. awkward.py holds their priors and answers. */
#include <math.h>
#include <mcmc/plugin.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static size_t dim;
static double amount;

static double square(double x)
{
    return x * x;
}

/* Neighbours are correlated by 0.9, and the widths run from 0.01 to 100. */
static double squared_distance(const double *x, double grid)
{
    double total = 0, previous = 0;
    for (size_t i = 0; i < dim; i++) {
        double z = x[i] / pow(10, (double)(i % 5) - 2);
        z = grid > 0 ? grid * round(z / grid) : z;
        total += i ? square(z - 0.9 * previous) / (1 - 0.81) : square(z);
        previous = z;
    }
    return total;
}

static double normal(const double *x)
{
    return -squared_distance(x, 0) / 2;
}

static double hashed_uniform(const double *x)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < dim; i++) {
        uint64_t bits = 0;
        memcpy(&bits, &x[i], sizeof bits);
        hash = (hash ^ bits) * 0x9e3779b97f4a7c15;
        hash ^= hash >> 29;
    }
    return (double)((hash * 0x9e3779b97f4a7c15) >> 11) * 0x1p-53;
}

/* As from an adaptive solver: repeatable noise with a standard deviation of `amount`. */
static double jitter(const double *x)
{
    return normal(x) + amount * sqrt(12) * (hashed_uniform(x) - 0.5);
}

/* As from a look-up table. */
static double steps(const double *x)
{
    return -squared_distance(x, amount) / 2;
}

/* Sleeps for a half to one and a half times `amount` seconds. */
static double sleepy(const double *x)
{
    nanosleep(&(struct timespec){.tv_nsec = (long)(1e9 * amount * (0.5 + hashed_uniform(x)))}, NULL);
    return normal(x);
}

static double student(const double *x)
{
    return -(amount + (double)dim) / 2 * log1p(squared_distance(x, 0) / amount);
}

/* A wall that the priors do not show cuts off the peak. */
static double wall(const double *x)
{
    double total = 0;
    for (size_t i = 0; i < dim; i++)
        total -= square(x[i]) / 2;
    return (x[0] + x[1]) / sqrt(2) > amount ? total : -INFINITY;
}

static double funnel(const double *x)
{
    double total = -square(x[0] / 3) / 2;
    for (size_t i = 1; i < dim; i++)
        total -= (x[0] + square(x[i]) * exp(-x[0])) / 2;
    return total;
}

static double ring(const double *x)
{
    const double radius = hypot(x[0], x[1]);
    return -square((radius - 10) / amount) / 2 - log(radius);
}

static double bananas(const double *x)
{
    double total = 0;
    for (size_t i = 0; i < dim; i += 2)
        total -= (square(x[i]) + square((x[i + 1] - square(x[i])) / amount)) / 2;
    return total;
}

/* Thin ridges over a standard normal x[0]. One winds, and the other turns a corner at 1, beyond which lies 16%. */
static double winding(const double *x)
{
    return -(square(x[0]) + square((x[1] - sin(2 * x[0])) / amount)) / 2;
}

static double hinge(const double *x)
{
    return -(square(x[0]) + square((x[1] - 2 * fmax(x[0] - 1, 0)) / amount)) / 2;
}

/* Normal in all but three of its directions, each of which is a difference of two parameters. */
static double wide(const double *x)
{
    double total = 0;
    for (size_t i = 0; i < dim; i += 2) {
        const double along = (x[i] + x[i + 1]) / sqrt(2), across = (x[i] - x[i + 1]) / sqrt(2);
        total -= (square(along) + square(across - (i < 6 ? amount * square(along) : 0))) / 2;
    }
    return total;
}

/* Logarithms that are correlated normals, under priors that do not say so. */
static double skewed(const double *x)
{
    double total = 0;
    for (size_t i = 0; i < dim; i++) {
        const double z = log(x[i]) / amount, previous = i ? log(x[i - 1]) / amount : 0;
        total -= (i ? square(z - 0.6 * previous) / 0.64 : square(z)) / 2 + log(x[i]);
    }
    return total;
}

/* Where a chain of pendulums ends up, given its angles and speeds. The leapfrog keeps volumes, so the end is normal. */
static double pendulums(const double *x)
{
    double angles[3] = {x[0], x[1], x[2]}, speeds[3] = {x[3], x[4], x[5]}, total = 0;
    for (int step = 0; step < 40; step++) {
        for (int i = 0; i < 3; i++)
            speeds[i] -= 0.05 * (sin(angles[i]) + 0.5 * sin(angles[i] - angles[(i + 1) % 3]));
        for (int i = 0; i < 3; i++)
            angles[i] += 0.05 * speeds[i];
    }
    for (int i = 0; i < 3; i++)
        total -= (square((angles[i] - 1) / 0.02) + square(speeds[i] / amount)) / 2;
    return total;
}

static double (*chosen)(const double *x);

int mcmc_open(const mcmc_setup *setup, void **state)
{
    static const struct {
        const char *name;
        double (*loglike)(const double *x);
    } shapes[] = {{"normal", normal},   {"jitter", jitter}, {"steps", steps},         {"sleepy", sleepy},
                  {"student", student}, {"wall", wall},     {"funnel", funnel},       {"ring", ring},
                  {"bananas", bananas}, {"skewed", skewed}, {"pendulums", pendulums}, {"wide", wide},
                  {"winding", winding}, {"hinge", hinge}};
    (void)state;
    dim = setup->param_count;
    amount = strtod(setup->option(setup, "amount"), NULL);
    for (size_t s = 0; s < sizeof shapes / sizeof *shapes; s++)
        if (strcmp(shapes[s].name, setup->option(setup, "shape")) == 0)
            chosen = shapes[s].loglike;
    return chosen ? 0 : setup->fail(setup, "no such shape");
}

double mcmc_loglike(void *state, const double *theta, double *derived)
{
    (void)state;
    (void)derived;
    return chosen(theta);
}
