#include "cli/command.h"
#include "plot/plot.h"
#include "report/page.h"

static ExitStatus run_report(char **argv, GError **error)
{
    g_autofree char *output = NULL;
    double burn_in = NAN;
    const GOptionEntry options[] = {
        {"output", 'o', 0, G_OPTION_ARG_FILENAME, &output, "The page to write", "FILE.html"},
        SAMPLES_BURN_IN_OPTION(burn_in),
        {0},
    };
    g_auto(GStrv) words = command_parse(&command_report, argv, options, 1, 1, error);
    if (!words)
        return EXIT_BAD_INPUT;
    /* The ending also keeps a slip from overwriting a run. */
    g_autofree char *lower = g_ascii_strdown(output ? output : "", -1);
    if (!g_str_has_suffix(lower, ".html") && !g_str_has_suffix(lower, ".htm")) {
        fail_input(error, "name the page with -o FILE.html");
        return EXIT_BAD_INPUT;
    }
    g_autoptr(Samples) samples = samples_open(words[0], burn_in, error);
    g_autoptr(GBytes) page = samples ? page_render(samples, error) : NULL;
    return page && plot_save(output, page, error) ? EXIT_DONE : EXIT_FAILED;
}

const Command command_report = {
    .name = "report",
    .arguments = "RUN -o FILE.html",
    .purpose = "Write one page with the verdict, tables, plots and config",
    .run = run_report,
};
