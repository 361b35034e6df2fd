/* A curved posterior of six parameters, whose calls sleep and are logged. A call's time follows from its point.
 *   UNEVEN_SECONDS     the mean time, stragglers aside
 *   UNEVEN_SPREAD      the standard deviation of its logarithm
 *   UNEVEN_STRAGGLERS  the share of points that take 30 times as long
 *   UNEVEN_SLOWNESS    how many times as long rank 1 takes
 *   UNEVEN_LOG         gets two doubles for each call: when it began and when it ended */
#include <fcntl.h>
#include <math.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { DIM = 6, STRAGGLING = 30 };

static double setting(const char *variable)
{
    const char *text = getenv(variable);
    return text ? strtod(text, NULL) : 0;
}

static double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* Far-down digits of a weighted sum are as good as uniform. */
static double uniform_at(const double *theta, int which)
{
    double sum = 0;
    for (int i = 0; i < DIM; i++)
        sum += fabs(theta[i]) * sqrt(2 + i + DIM * which);
    return fmod(1e9 * sum, 1);
}

static double seconds_for(const double *theta)
{
    const double spread = setting("UNEVEN_SPREAD");
    const double normal = sqrt(-2 * log1p(-uniform_at(theta, 0))) * sin(2 * M_PI * uniform_at(theta, 1));
    double seconds = setting("UNEVEN_SECONDS") * exp(spread * normal - spread * spread / 2);
    if (uniform_at(theta, 2) < setting("UNEVEN_STRAGGLERS"))
        seconds *= STRAGGLING;
    return setting("OMPI_COMM_WORLD_RANK") == 1 ? seconds * setting("UNEVEN_SLOWNESS") : seconds;
}

double mcmc_loglike(void *state, const double *theta, double *derived)
{
    (void)state, (void)derived;
    double times[] = {seconds_now(), 0};
    usleep((useconds_t)(1e6 * seconds_for(theta)));
    times[1] = seconds_now();
    const char *path = getenv("UNEVEN_LOG");
    const int log = path ? open(path, O_WRONLY | O_APPEND | O_CREAT, 0666) : -1;
    if (log < 0 || write(log, times, sizeof times) != sizeof times)
        abort();
    close(log);

    const double width = 0.14, coupling = 0.7, bend = 0.75;
    double total = 0;
    for (int i = 0; i < DIM; i++) {
        const double mean = i ? theta[i - 1] * (coupling + (i == 1 ? bend * theta[0] : 0)) : 0;
        total -= pow((theta[i] - mean) / width, 2) / 2;
    }
    return total;
}
