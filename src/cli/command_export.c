#include "report/export.h"

#include "base/log.h"
#include "cli/command.h"

static const struct {
    const char *name;
    bool (*write)(const Samples *samples, const char *root, bool overwrite, GError **error);
} FORMATS[] = {{"getdist", export_getdist}, {"csv", export_csv}, {"stan", export_stan}};

static ExitStatus run(char **argv, GError **error)
{
    g_autofree char *format = NULL, *root = NULL;
    gboolean overwrite = FALSE;
    double burn_in = NAN;
    const GOptionEntry options[] = {
        {"format", 0, 0, G_OPTION_ARG_STRING, &format, "getdist, csv or stan", "FORMAT"},
        {"output", 'o', 0, G_OPTION_ARG_FILENAME, &root, "The files' name without its ending", "ROOT"},
        {"overwrite", 0, 0, G_OPTION_ARG_NONE, &overwrite, "Replace files that no export wrote", NULL},
        SAMPLES_BURN_IN_OPTION(burn_in),
        {0},
    };
    g_auto(GStrv) words = command_parse(&command_export, argv, options, 1, 1, error);
    if (!words)
        return EXIT_BAD_INPUT;
    size_t chosen = 0;
    while (chosen < G_N_ELEMENTS(FORMATS) && (!format || g_ascii_strcasecmp(format, FORMATS[chosen].name) != 0))
        chosen++;
    if (!root || !*root || chosen == G_N_ELEMENTS(FORMATS)) {
        fail_input(error, "export needs --format getdist, csv or stan, and -o ROOT");
        return EXIT_BAD_INPUT;
    }
    g_autoptr(Samples) samples = samples_open(words[0], burn_in, error);
    if (!samples || !samples_require_draws(samples, error) || !FORMATS[chosen].write(samples, root, overwrite, error))
        return EXIT_FAILED;
    for (size_t i = 0; i < samples->notes->len; i++)
        log_note("%s", (const char *)samples->notes->pdata[i]);
    if (g_strcmp0(samples->state, "not_converged") == 0)
        log_warning("%s did not converge", samples->name);
    return EXIT_DONE;
}

const Command command_export = {"export", "RUN --format getdist|csv|stan -o ROOT [--overwrite]",
                                "The draws as GetDist chains, CSV or CmdStan's files", run};
