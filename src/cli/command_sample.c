#include <stdio.h>

#include "base/clock.h"
#include "base/log.h"
#include "cli/parallel.h"
#include "report/table.h"
#include "run/interrupts.h"
#include "run/run.h"

extern const Command command_sample;

static double began;

static void print_result(const RunResult *result)
{
    if (result->estimates)
        table_print(stdout, result->schema, result->estimates, schema_columns_through(result->schema, ROLE_DERIVED));
    fflush(stdout);
    fprintf(result->status == EXIT_DONE ? stdout : stderr, "%s%s\n", result->estimates ? "\n" : "", result->message);
}

static ExitStatus sample(Post *post, char **argv, GError **error)
{
    g_auto(GStrv) overrides = NULL;
    g_autofree char *output = NULL;
    gboolean overwrite = FALSE, quiet = FALSE;
    const GOptionEntry options[] = {
        OPTION_SET(&overrides),
        {"output", 'o', 0, G_OPTION_ARG_FILENAME, &output, "Write the run to FILE", "FILE"},
        {"overwrite", 0, 0, G_OPTION_ARG_NONE, &overwrite, "Discard the run that the output holds", NULL},
        {"quiet", 'q', 0, G_OPTION_ARG_NONE, &quiet, "Print only warnings and failures", NULL},
        {0},
    };
    g_auto(GStrv) words = command_parse(&command_sample, argv, options, 1, 1, error);
    if (!words)
        return EXIT_BAD_INPUT;
    if (quiet && post->team.rank == 0)
        log_set_level(LOG_QUIET);
    g_autoptr(Config) config = config_read(&post->team, words[0], (const char *const *)overrides, error);
    if (!config)
        return EXIT_BAD_INPUT;
    if (output) {
        g_free(config->settings.run.output);
        config->settings.run.output = g_steal_pointer(&output);
    }

    RunResult result = {0};
    if (run_sample(post, config, overwrite, began, &result, error) && post->team.rank == 0 &&
        !(quiet && result.status == EXIT_DONE))
        print_result(&result);
    run_result_clear(&result);
    return result.status;
}

static ExitStatus run(char **argv, GError **error G_GNUC_UNUSED)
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
    run,
};
