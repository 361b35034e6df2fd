#include "base/log.h"
#include "cli/command.h"
#include "predict/predict.h"

/* For a config that has not been run. */
enum { PRIOR_DRAWS = 1000 };

static ExitStatus run_predict(char **argv, GError **error)
{
    g_autofree char *output = NULL;
    g_auto(GStrv) data = NULL;
    gboolean prior = FALSE, overwrite = FALSE;
    int thin = 1;
    gint64 seed = -1;
    const GOptionEntry options[] = {
        {"output", 'o', 0, G_OPTION_ARG_FILENAME, &output, "The file to write, for ArviZ", "FILE.h5"},
        {"prior", 0, 0, G_OPTION_ARG_NONE, &prior, "Draw from the prior too; RUN may then be a config", NULL},
        {"data", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &data, "Predict at new data, in place of this line of [data]",
         "NAME=FILE"},
        {"thin", 0, 0, G_OPTION_ARG_INT, &thin, "Use every Nth draw, for a smaller file", "N"},
        {"seed", 0, 0, G_OPTION_ARG_INT64, &seed, "In place of the run's", "N"},
        {"overwrite", 0, 0, G_OPTION_ARG_NONE, &overwrite, "Replace FILE even if predict did not write it", NULL},
        {0},
    };
    g_auto(GStrv) words = command_parse(&command_predict, argv, options, 1, 1, error);
    if (!words)
        return EXIT_BAD_INPUT;
    const bool is_config = g_str_has_suffix(words[0], ".ini");
    if (thin < 1 || !output || (is_config && !prior)) {
        fail_input(error, thin < 1  ? "--thin must be at least 1"
                          : !output ? "name the new file with -o FILE.h5"
                                    : "a config has only its prior; add --prior, or name the .h5 file of its run");
        return EXIT_BAD_INPUT;
    }
    g_autoptr(Samples) run = is_config ? NULL : samples_open(words[0], NAN, error);
    if (run && !run_has_terms(run)) {
        fail_input(error,
                   "%s has no lines in [likelihood], so its observations are unknown. A plugin can derive its own "
                   "predictions, and a Stan program has generated quantities.",
                   words[0]);
        return EXIT_BAD_INPUT;
    }
    g_autoptr(Fit) fit = is_config ? fit_open_config(words[0], PRIOR_DRAWS, error) : run ? fit_open(run, error) : NULL;
    if (!fit || (data && !fit_use_data(fit, data, error)) || (prior && !fit_prepare_prior(fit, error)))
        return EXIT_BAD_INPUT;
    fit->seed = seed < 0 ? fit->seed : (uint64_t)seed;
    if (run)
        fit_thin(fit, (size_t)thin);
    for (guint n = 0; run && n < run->notes->len; n++)
        log_note("%s", (char *)run->notes->pdata[n]);
    if (run && g_str_equal(run->state, "not_converged"))
        log_warning("%s has not converged, so neither have its predictions.", words[0]);
    g_autoptr(GPtrArray) notes = g_ptr_array_new_with_free_func(g_free);
    if (!predict(fit, output, overwrite, notes, error))
        return EXIT_FAILED;
    for (guint n = 0; n < notes->len; n++)
        log_note("%s", (char *)notes->pdata[n]);
    return EXIT_DONE;
}

const Command command_predict = {
    .name = "predict",
    .arguments = "RUN [--prior] [--data NAME=FILE]... [--thin N] [--seed N] [--overwrite] -o FILE.h5",
    .purpose = "Draw replicated or new data, with each observation's log likelihood",
    .run = run_predict,
};
