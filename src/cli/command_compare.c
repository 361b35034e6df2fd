#include "cli/command.h"
#include "report/comparison.h"
#include "report/estimate_json.h"

static ExitStatus run(char **argv, GError **error)
{
    gboolean json = FALSE;
    const GOptionEntry options[] = {{"json", 0, 0, G_OPTION_ARG_NONE, &json, "The same, for programs", NULL}, {0}};
    g_auto(GStrv) words = command_parse(&command_compare, argv, options, 2, G_MAXUINT, error);
    g_autoptr(json_t) comparison = words ? comparison_new(words, error) : NULL;
    if (!comparison)
        return EXIT_FAILED;
    if (json)
        json_print_new(json_incref(comparison), stdout);
    else
        comparison_print(comparison, stdout);
    return EXIT_DONE;
}

const Command command_compare = {"compare", "RUN RUN... [--json]", "Bayes factors between models", run};
