#include <string.h>

#include "base/log.h"
#include "cli/command.h"
#include "config/number.h"
#include "draws/selection.h"
#include "report/estimate_json.h"
#include "report/summary_table.h"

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
    g_auto(GStrv) level_words = NULL, legends = NULL;
    const GOptionEntry options[] = {
        {"json", 0, 0, G_OPTION_ARG_NONE, &json, "Everything, for programs", NULL},
        {"csv", 0, 0, G_OPTION_ARG_NONE, &csv, "A row for each quantity, with every digit", NULL},
        {"latex", 0, 0, G_OPTION_ARG_NONE, &latex, "A table of constraints for a paper", NULL},
        {"level", 0, 0, G_OPTION_ARG_STRING_ARRAY, &level_words,
         "Credible levels (default: 68,95; for several runs, 68)", "P[,P...]"},
        {"legend", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &legends, "What to call each run in turn; may hold $LaTeX$",
         "TEXT"},
        SAMPLES_BURN_IN_OPTION(burn_in),
        {0},
    };
    g_auto(GStrv) words = command_parse(&command_summary, argv, options, 1, G_MAXUINT, error);
    double levels[SUMMARY_MAX_LEVELS];
    size_t level_count = 0;
    if (!words || !parse_levels(level_words, levels, &level_count, error))
        return EXIT_BAD_INPUT;
    if (json + csv + latex > 1) {
        fail_input(error, "choose one of --json, --csv and --latex");
        return EXIT_BAD_INPUT;
    }
    char **names = words;
    g_autoptr(GPtrArray) runs = selection_open_runs(&names, burn_in, error);
    if (!runs || !command_check_legends(legends, runs->len, error))
        return EXIT_BAD_INPUT;
    g_autoptr(SummaryTable) table = summary_table_new(runs, names, legends, levels, level_count, error);
    if (!table)
        return EXIT_FAILED;

    if (json)
        json_print_new(summary_table_to_json(table), stdout);
    else
        (csv ? summary_table_print_csv : latex ? summary_table_print_latex : summary_table_print_text)(table, stdout);
    for (guint r = 0; (csv || latex) && r < runs->len; r++) {
        const Summary *summary = table->summaries->pdata[r];
        for (guint i = 0; i < summary->notes->len; i++)
            log_note("%s%s%s", runs->len > 1 ? summary->samples->name : "", runs->len > 1 ? ": " : "",
                     (const char *)summary->notes->pdata[i]);
    }
    return EXIT_DONE;
}

const Command command_summary = {
    "summary", "RUN... [NAME...] [--json | --csv | --latex] [--level P]... [--legend TEXT]... [--burn-in F]",
    "Means, intervals, limits and correlations; several runs side by side", run};
