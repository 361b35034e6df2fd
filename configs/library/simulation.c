/* An MPI program that samples on half of its ranks, with a likelihood that it holds in memory. */
#include <mcmc/mcmc.h>
#include <stdio.h>

typedef struct {
    double observed, error;
} Experiment;

static double loglike(void *state, const double *theta, double *derived)
{
    (void)derived;
    const Experiment *experiment = state;
    const double residual = (theta[0] - experiment->observed) / experiment->error;
    return -residual * residual / 2;
}

static int sample(MPI_Comm comm, const char *config, int rank)
{
    Experiment experiment = {.observed = 3, .error = 0.5};
    mcmc_run *run = mcmc_new(comm, config);
    mcmc_set_callback(run, &(mcmc_callback){.state = &experiment, .loglike = loglike});
    mcmc_set(run, "stop.ess=4000");
    const mcmc_status status = mcmc_sample(run);

    if (rank == 0) {
        puts(mcmc_message(run));
        const mcmc_estimate *estimate = NULL;
        for (size_t i = 0; (estimate = mcmc_estimate_at(run, i)); i++)
            printf("%s = %.4f +- %.4f\n", estimate->name, estimate->mean, estimate->sd);
    }
    mcmc_free(run);
    return status;
}

int main(int argc, char **argv)
{
    int provided = 0, rank = 0, status = 0;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm half;
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, rank, &half);
    if (rank % 2 == 0)
        status = sample(half, argc > 1 ? argv[1] : "mass.ini", rank);
    MPI_Comm_free(&half);
    MPI_Finalize();
    return status;
}
