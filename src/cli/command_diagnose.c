#include "cli/command.h"
#include "report/diagnosis.h"
#include "report/estimate_json.h"

static ExitStatus run(char **argv, GError **error)
{
    gboolean json = FALSE;
    double burn_in = NAN;
    const GOptionEntry options[] = {
        {"json", 0, 0, G_OPTION_ARG_NONE, &json, "Every test of every chain, for programs", NULL},
        SAMPLES_BURN_IN_OPTION(burn_in),
        {0},
    };
    g_auto(GStrv) words = command_parse(&command_diagnose, argv, options, 1, 1, error);
    g_autoptr(Samples) samples = words ? samples_open(words[0], burn_in, error) : NULL;
    g_autoptr(Diagnosis) diagnosis = samples ? diagnosis_new(samples, error) : NULL;
    if (!diagnosis)
        return EXIT_FAILED;
    if (json)
        json_print_new(diagnosis_to_json(diagnosis), stdout);
    else
        diagnosis_print_text(diagnosis, stdout);
    return EXIT_DONE;
}

const Command command_diagnose = {"diagnose", "RUN [--json] [--burn-in F]",
                                  "Convergence tests, and a verdict in plain words", run};
