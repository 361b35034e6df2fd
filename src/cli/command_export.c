#include "report/export.h"

#include "base/log.h"
#include "cli/command.h"

static ExitStatus run(char **argv, GError **error)
{
    g_autofree char *format = NULL, *root = NULL;
    gboolean overwrite = FALSE;
    double burn_in = NAN;
    const GOptionEntry options[] = {
        {"format", 0, 0, G_OPTION_ARG_STRING, &format, "getdist or csv", "FORMAT"},
        {"output", 'o', 0, G_OPTION_ARG_FILENAME, &root, "The files' name without its ending", "ROOT"},
        {"overwrite", 0, 0, G_OPTION_ARG_NONE, &overwrite, "Replace files that no export wrote", NULL},
        SAMPLES_BURN_IN_OPTION(burn_in),
        {0},
    };
    g_auto(GStrv) words = command_parse(&command_export, argv, options, 1, 1, error);
    if (!words)
        return EXIT_BAD_INPUT;
    const bool csv = format && !g_ascii_strcasecmp(format, "csv");
    if (!root || !*root || !format || (!csv && g_ascii_strcasecmp(format, "getdist") != 0)) {
        fail_input(error, "export needs --format getdist or --format csv, and -o ROOT");
        return EXIT_BAD_INPUT;
    }
    g_autoptr(Samples) samples = samples_open(words[0], burn_in, error);
    if (!samples || !samples_require_draws(samples, error) ||
        !(csv ? export_csv : export_getdist)(samples, root, overwrite, error))
        return EXIT_FAILED;
    for (size_t i = 0; i < samples->notes->len; i++)
        log_note("%s", (const char *)samples->notes->pdata[i]);
    if (g_strcmp0(samples->state, "not_converged") == 0)
        log_warning("%s did not converge", samples->name);
    return EXIT_DONE;
}

const Command command_export = {"export", "RUN --format getdist|csv -o ROOT [--overwrite]",
                                "The draws as GetDist chains or as CSV", run};
