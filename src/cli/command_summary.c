#include <string.h>

#include "base/log.h"
#include "cli/command.h"
#include "config/number.h"
#include "report/estimate_json.h"
#include "report/summary.h"

/* Each word lists levels, as probabilities or as percentages: "0.9", "68,95" or "99.7%". */
static bool parse_levels(char **words, double *levels, size_t *count, GError **error)
{
    g_autofree char *joined = words ? g_strjoinv(",", words) : g_strdup("");
    g_auto(GStrv) items = g_strsplit(joined, ",", -1);
    for (char **item = items; *item; item++) {
        const bool percent = g_str_has_suffix(g_strstrip(*item), "%");
        double level;
        if (!number_parse(*item, strlen(*item) - percent, '.', &level) || level <= 0 || level >= 100 ||
            (level == 1 && !percent))
            return fail_input(error, "--level takes a probability such as 0.9, or a percentage such as 90, not `%s`",
                              *item);
        if (*count == SUMMARY_MAX_LEVELS)
            return fail_input(error, "--level takes at most %d levels", SUMMARY_MAX_LEVELS);
        levels[(*count)++] = percent || level > 1 ? level / 100 : level;
    }
    return true;
}

static ExitStatus run(char **argv, GError **error)
{
    gboolean json = FALSE, csv = FALSE, latex = FALSE;
    double burn_in = NAN;
    g_auto(GStrv) level_words = NULL;
    const GOptionEntry options[] = {
        {"json", 0, 0, G_OPTION_ARG_NONE, &json, "Everything, for programs", NULL},
        {"csv", 0, 0, G_OPTION_ARG_NONE, &csv, "A row for each quantity, with every digit", NULL},
        {"latex", 0, 0, G_OPTION_ARG_NONE, &latex, "A table of constraints for a paper", NULL},
        {"level", 0, 0, G_OPTION_ARG_STRING_ARRAY, &level_words, "Credible levels (default: 68,95)", "P[,P...]"},
        SAMPLES_BURN_IN_OPTION(burn_in),
        {0},
    };
    g_auto(GStrv) words = command_parse(&command_summary, argv, options, 1, 1, error);
    double levels[SUMMARY_MAX_LEVELS];
    size_t level_count = 0;
    if (!words || !parse_levels(level_words, levels, &level_count, error))
        return EXIT_BAD_INPUT;
    if (json + csv + latex > 1) {
        fail_input(error, "choose one of --json, --csv and --latex");
        return EXIT_BAD_INPUT;
    }
    g_autoptr(Samples) samples = samples_open(words[0], burn_in, error);
    g_autoptr(Summary) summary = samples ? summary_new(samples, levels, level_count, error) : NULL;
    if (!summary)
        return EXIT_FAILED;

    if (json)
        json_print_new(summary_to_json(summary), stdout);
    else
        (csv ? summary_print_csv : latex ? summary_print_latex : summary_print_text)(summary, stdout);
    for (size_t i = 0; (csv || latex) && i < summary->notes->len; i++)
        log_note("%s", (const char *)summary->notes->pdata[i]);
    return EXIT_DONE;
}

const Command command_summary = {"summary", "RUN [--json | --csv | --latex] [--level P]... [--burn-in F]",
                                 "Means, intervals, limits and correlations", run};
