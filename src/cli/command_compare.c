#include "cli/command.h"
#include "report/comparison.h"
#include "report/cross_validation.h"
#include "report/estimate_json.h"

static ExitStatus run(char **argv, GError **error)
{
    gboolean json = FALSE, loo = FALSE;
    const GOptionEntry options[] = {
        {"loo", 0, 0, G_OPTION_ARG_NONE, &loo, "By leave-one-out cross-validation, which also scores a lone run", NULL},
        {"json", 0, 0, G_OPTION_ARG_NONE, &json, "The same, for programs", NULL},
        {0},
    };
    g_auto(GStrv) words = command_parse(&command_compare, argv, options, 1, G_MAXUINT, error);
    if (words && !words[1] && !loo) {
        fail_input(error, "too few arguments: a Bayes factor needs two runs\nusage: mcmc-mpi compare %s",
                   command_compare.arguments);
        return EXIT_BAD_INPUT;
    }
    g_autoptr(json_t) comparison = !words ? NULL
                                   : loo  ? cross_validation_new(words, json, error)
                                          : comparison_new(words, error);
    if (!comparison)
        return EXIT_FAILED;
    if (json)
        json_print_new(json_incref(comparison), stdout);
    else
        (loo ? cross_validation_print : comparison_print)(comparison, stdout);
    return EXIT_DONE;
}

const Command command_compare = {"compare", "RUN RUN... [--loo] [--json]",
                                 "Bayes factors between models, or their cross-validation", run};
