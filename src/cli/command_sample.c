#include <stdio.h>

#include "base/clock.h"

#include "api/result.h"
#include "cli/parallel.h"
#include "draws/notes.h"
#include "parallel/interrupts.h"
#include "parallel/startup.h"
#include "report/table.h"

static double began;

static void print_result(const mcmc_run *run, ExitStatus status)
{
    const Schema *schema = NULL;
    const Estimate *estimates = run_estimates(run, &schema);
    if (estimates) {
        table_print(stdout, schema, estimates, schema_columns_through(schema, ROLE_DERIVED));
        putchar('\n');
        g_autoptr(GPtrArray) notes = notes_at_end(run_record(run));
        for (unsigned n = 0; n < notes->len; n++)
            print_paragraph("", notes->pdata[n], stdout);
    }
    fflush(stdout);
    fprintf(status == EXIT_DONE ? stdout : stderr, "%s\n", mcmc_message(run));
}

typedef struct {
    Comm *comm;
    mcmc_run *run;
    bool quiet;
} Invocation;

static void report(const Invocation *invocation, ExitStatus status, GError **error)
{
    if (status == EXIT_FAILED || status == EXIT_BAD_INPUT)
        g_set_error_literal(error, MCMC_ERROR, status, mcmc_message(invocation->run));
    else if (invocation->comm->team.rank == 0 && !(invocation->quiet && status == EXIT_DONE))
        print_result(invocation->run, status);
}

/* The likelihood is still running, so no exit handler may tear down what it uses. */
static void leave(ExitStatus status, void *data)
{
    const Invocation *invocation = data;
    GError *error = NULL;
    report(invocation, status, &error);
    startup_exit_at_once(parallel_finish(invocation->comm, status, error));
}

static ExitStatus sample(Comm *comm, char **argv, GError **error)
{
    g_auto(GStrv) overrides = NULL;
    g_autofree char *data = NULL;
    g_autofree char *output = NULL;
    gboolean overwrite = FALSE, quiet = FALSE;
    const GOptionEntry options[] = {
        OPTION_SET(&overrides),
        OPTION_STAN_DATA(&data),
        {"output", 'o', 0, G_OPTION_ARG_FILENAME, &output, "Write the run to FILE", "FILE"},
        {"overwrite", 0, 0, G_OPTION_ARG_NONE, &overwrite, "Discard the run that the output holds", NULL},
        {"quiet", 'q', 0, G_OPTION_ARG_NONE, &quiet, "Print only warnings and failures", NULL},
        {0},
    };
    g_auto(GStrv) words = command_parse(&command_sample, argv, options, 1, 1, error);
    command_add_stan_data(&overrides, data);
    if (!words)
        return EXIT_BAD_INPUT;

    mcmc_run *run = mcmc_new(comm->mpi, words[0]);
    for (char **override = overrides; override && *override; override++)
        mcmc_set(run, *override);
    mcmc_set_output(run, output);
    if (overwrite)
        mcmc_set_flag(run, MCMC_OVERWRITE);
    if (quiet)
        mcmc_set_flag(run, MCMC_QUIET);
    run_set_began(run, began);
    Invocation invocation = {comm, run, quiet};
    run_set_leave(run, leave, &invocation);

    const ExitStatus status = (ExitStatus)mcmc_sample(run);
    report(&invocation, status, error);
    mcmc_free(run);
    return status;
}

static ExitStatus start(char **argv, GError **error G_GNUC_UNUSED)
{
    began = clock_seconds();
    /* For good, so that a warning that comes while MPI starts or stops does not kill the job. */
    interrupts_catch();
    return parallel_run(sample, argv);
}

const Command command_sample = {
    "sample",
    "config.ini [--set SECTION.KEY=VALUE]... [-o FILE] [--overwrite] [--quiet]",
    "Sample the posterior, or continue the run in the output file (the default)",
    start,
};
