/* Runs the sampler from your own MPI program. MPI must be initialised, with MPI_THREAD_FUNNELED or better. With
 * MPI_THREAD_MULTIPLE, ranks share slow calls and keep checkpointing during them. Calls stay on your thread.
 *
 *     mcmc_run *run = mcmc_new(comm, "fit.ini");
 *     mcmc_set_callback(run, &(mcmc_callback){.state = simulation, .loglike = loglike});
 *     int status = mcmc_sample(run);
 *     puts(mcmc_message(run));
 *     mcmc_free(run);
 *
 * Every rank of the communicator makes the same calls. A process samples one run at a time. */
#ifndef MCMC_MCMC_H
#define MCMC_MCMC_H

#include <mpi.h>

#include "plugin.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct mcmc_run mcmc_run;

/* The command's exit statuses. */
typedef enum mcmc_status {
    MCMC_CONVERGED = 0,
    MCMC_FAILED = 1,    /* the last checkpoint stands */
    MCMC_BAD_INPUT = 2, /* nothing was touched */
    MCMC_NOT_CONVERGED = 3,
    MCMC_STOPPED = 75 /* by a signal or by max_time; sample again to continue */
} mcmc_status;

/* As the command's --overwrite and --quiet. */
typedef enum mcmc_flag { MCMC_OVERWRITE, MCMC_QUIET } mcmc_flag;

/* Of one parameter or derived quantity. An undefined figure is NaN. Later versions add fields only at the end. */
typedef struct mcmc_estimate {
    const char *name; /* "omega_m", "b[2]" */
    double mean, sd, median, mcse, rhat, ess_bulk, ess_tail;
} mcmc_estimate;

#pragma GCC visibility push(default)

/* These only take note, copying their arguments. Any mistake shows in mcmc_sample. */
mcmc_run *mcmc_new(MPI_Comm comm, const char *config_path);
void mcmc_set(mcmc_run *run, const char *setting); /* "stop.ess=4000", as --set */
void mcmc_set_output(mcmc_run *run, const char *path);
void mcmc_set_flag(mcmc_run *run, mcmc_flag flag);

/* The likelihood of the config's [plugin] section that has no `file`, or else a further one. Each rank calls it on its
 * own, so it must not communicate over the run's communicator. */
void mcmc_set_callback(mcmc_run *run, const mcmc_callback *callback);

/* Collective. Samples, or continues the run in the output file, and gives every rank the same result. Meanwhile USR1,
 * TERM and INT stop the run instead of the program. */
mcmc_status mcmc_sample(mcmc_run *run);

/* How the last mcmc_sample ended, or why it failed. This and the estimates last until the next one, or mcmc_free. */
const char *mcmc_message(const mcmc_run *run);

/* The parameters in order and then the derived quantities; NULL past the last, or if the run stopped or failed. */
const mcmc_estimate *mcmc_estimate_at(const mcmc_run *run, size_t index);

void mcmc_free(mcmc_run *run);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
