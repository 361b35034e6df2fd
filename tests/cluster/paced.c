/* A bent Gaussian that counts its calls and takes its time. Neither changes its values.
 *   PACED_COUNTER  a file of eight bytes, to which all ranks add; it survives SIGKILL
 *   PACED_SECONDS  the time of one call
 *   PACED_OFFSET   is added to the result, as when a likelihood changes behind the same file name
 *   PACED_STUCK    in the first try of a SLURM job, the 500th call of rank 1 makes the file stuck-JOB and never ends
 * Without WITH_GRADIENT it is a black box. */
#include <fcntl.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static _Atomic int64_t *counter;
static double seconds, owed, offset;

static double number_in(const char *variable)
{
    const char *text = getenv(variable);
    return text ? strtod(text, NULL) : 0;
}

__attribute__((constructor)) static void read_environment(void)
{
    seconds = number_in("PACED_SECONDS");
    offset = number_in("PACED_OFFSET");
    const char *path = getenv("PACED_COUNTER");
    if (path)
        counter = mmap(NULL, sizeof *counter, PROT_READ | PROT_WRITE, MAP_SHARED, open(path, O_RDWR | O_CLOEXEC), 0);
}

static void stick(void)
{
    const double rank = number_in(getenv("PMIX_RANK") ? "PMIX_RANK" : "PMI_RANK");
    if (!number_in("PACED_STUCK") || rank != 1 || number_in("SLURM_RESTART_COUNT"))
        return;
    char name[64];
    snprintf(name, sizeof name, "stuck-%.0f", number_in("SLURM_JOB_ID"));
    close(creat(name, 0666));
    for (;;)
        pause();
}

static double evaluate(const double *theta, double *derived, double *gradient)
{
    static int calls;
    if (++calls == 500)
        stick();
    if (counter)
        ++*counter;
    owed += seconds;
    if (owed > 1e-3) {
        usleep((useconds_t)(1e6 * owed));
        owed = 0;
    }
    const double a = theta[0], bend = theta[1] - 0.2 * a * a, tilt = theta[2] - a;
    derived[0] = bend;
    gradient[0] = -a + 0.4 * a * bend + tilt;
    gradient[1] = -bend;
    gradient[2] = -tilt;
    return offset - 0.5 * (a * a + bend * bend + tilt * tilt);
}

double mcmc_loglike(void *state, const double *theta, double *derived)
{
    (void)state;
    double gradient[3];
    return evaluate(theta, derived, gradient);
}

#ifdef WITH_GRADIENT
double mcmc_loglike_grad(void *state, const double *theta, double *derived, double *gradient)
{
    (void)state;
    return evaluate(theta, derived, gradient);
}
#endif
