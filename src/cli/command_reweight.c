#include "base/log.h"
#include "cli/parallel.h"
#include "report/table.h"
#include "reweight/reweight.h"

static void print_result(const Reweighted *result)
{
    table_print(stdout, result->schema, result->estimates, schema_columns_through(result->schema, ROLE_DERIVED));
    putchar('\n');
    fflush(stdout);
    fprintf(result->status == EXIT_DONE ? stdout : stderr, "%s\n", result->message);
}

static ExitStatus work(Comm *comm, char **argv, GError **error)
{
    g_auto(GStrv) overrides = NULL;
    g_autofree char *output = NULL;
    gboolean overwrite = FALSE, quiet = FALSE;
    int thin = 1;
    const GOptionEntry options[] = {
        OPTION_SET(&overrides),
        {"output", 'o', 0, G_OPTION_ARG_FILENAME, &output, "Write the new draws to FILE", "FILE"},
        {"thin", 0, 0, G_OPTION_ARG_INT, &thin, "Use every Nth draw, to spare calls", "N"},
        {"overwrite", 0, 0, G_OPTION_ARG_NONE, &overwrite, "Replace FILE if it exists", NULL},
        {"quiet", 'q', 0, G_OPTION_ARG_NONE, &quiet, "Print only warnings and failures", NULL},
        {0},
    };
    g_auto(GStrv) words = command_parse(&command_reweight, argv, options, 2, 2, error);
    if (!words)
        return EXIT_BAD_INPUT;
    if (thin < 1 || !output) {
        fail_input(error, thin < 1 ? "--thin must be at least 1" : "name the new file with -o FILE");
        return EXIT_BAD_INPUT;
    }
    if (quiet && comm->team.rank == 0)
        log_set_level(LOG_QUIET);
    g_autoptr(Config) config = config_read(&comm->team, words[1], (const char *const *)overrides, error);
    const ReweightRequest request = {words[0], output, (size_t)thin, overwrite};
    Reweighted result = {0};
    if (config && reweight(comm, config, &request, &result, error) && comm->team.rank == 0 &&
        !(quiet && result.status == EXIT_DONE))
        print_result(&result);
    reweighted_clear(&result);
    return result.status;
}

static ExitStatus run(char **argv, GError **error G_GNUC_UNUSED)
{
    return parallel_run(work, argv);
}

const Command command_reweight = {
    "reweight",
    "RUN new.ini -o FILE [--set SECTION.KEY=VALUE]... [--thin N] [--overwrite] [--quiet]",
    "Turn a finished run into one of other priors or likelihoods, without sampling again",
    run,
};
