#include "base/log.h"
#include "cli/command.h"
#include "draws/selection.h"
#include "plot/plot.h"

static bool choose_format(const char *output, Format *format, GError **error)
{
    static const char *const endings[] = {[FORMAT_SVG] = ".svg", [FORMAT_PNG] = ".png", [FORMAT_PDF] = ".pdf"};
    g_autofree char *lower = g_ascii_strdown(output ? output : "", -1);
    for (*format = 0; *format < G_N_ELEMENTS(endings); ++*format)
        if (g_str_has_suffix(lower, endings[*format]))
            return true;
    return fail_input(error, "name the figure with -o FILE.png, -o FILE.svg or -o FILE.pdf");
}

static bool check_size(const char *option, double value, double least, double most, GError **error)
{
    return value == 0 || (value >= least && value <= most) ||
           fail_input(error, "%s must be from %g to %g", option, least, most);
}

static ExitStatus run_plot(char **argv, GError **error)
{
    g_autofree char *output = NULL, *x = NULL, *points = NULL, *curve = NULL;
    g_auto(GStrv) data = NULL, legends = NULL, ranges = NULL, marks = NULL;
    double burn_in = NAN;
    PlotRequest request = {0};
    const GOptionEntry options[] = {
        {"output", 'o', 0, G_OPTION_ARG_FILENAME, &output, "The figure: .png, .svg or .pdf", "FILE"},
        {"legend", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &legends, "What to call each run in turn; may hold $LaTeX$",
         "TEXT"},
        {"range", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &ranges, "The limits of an axis", "NAME=LOW:HIGH"},
        {"mark", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &marks, "A value to draw a dashed line at", "NAME=VALUE"},
        {"width", 0, 0, G_OPTION_ARG_DOUBLE, &request.inches, "The figure's width; text keeps its size", "INCHES"},
        {"dpi", 0, 0, G_OPTION_ARG_DOUBLE, &request.dots_per_inch, "The resolution of a PNG (200)", "N"},
        {"x", 0, 0, G_OPTION_ARG_FILENAME, &x, "For a band: the column to draw the curve against", "NAME"},
        {"points", 0, 0, G_OPTION_ARG_FILENAME, &points, "For a band: the data to show", "X,Y[,ERROR]"},
        {"data", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &data, "For a band: a table that the config lacks", "NAME=FILE"},
        SAMPLES_BURN_IN_OPTION(burn_in),
        {0},
    };
    g_auto(GStrv) words = command_parse(&command_plot, argv, options, 2, G_MAXUINT, error);
    const PlotKind *kind = words ? plot_kind_find(words[0], error) : NULL;
    if (!kind || !choose_format(output, &request.format, error) ||
        !check_size("--width", request.inches, 2, 100, error) ||
        !check_size("--dpi", request.dots_per_inch, 30, 2400, error))
        return EXIT_BAD_INPUT;

    request.names = words + 1;
    if (kind == &plot_band && words[2]) /* a formula may look like a path */
        curve = g_steal_pointer(&words[g_strv_length(words) - 1]);
    g_autoptr(GPtrArray) runs = selection_open_runs(&request.names, burn_in, error);
    if (!runs || !command_check_legends(legends, runs->len, error))
        return EXIT_BAD_INPUT;
    if (runs->len > PLOT_MAX_RUNS) {
        fail_input(error, "a plot holds at most %d runs", PLOT_MAX_RUNS);
        return EXIT_BAD_INPUT;
    }
    if (kind == &plot_band ? !curve || *request.names : x || points || data) {
        fail_input(error, "%s\nusage: mcmc-mpi plot band RUN... CURVE --x NAME -o FILE",
                   kind == &plot_band ? "name one curve, in quotes if it has spaces"
                                      : "--x, --points and --data are for a band");
        return EXIT_BAD_INPUT;
    }
    char *curves[] = {curve, NULL};
    request.names = curve ? curves : request.names;
    request.x = x;
    request.points = points;
    request.data = data;
    for (; request.run_count < runs->len; request.run_count++) {
        const Samples *run = request.runs[request.run_count] = runs->pdata[request.run_count];
        for (guint i = 0; i < run->notes->len; i++)
            log_note("%s: %s", run->name, (char *)run->notes->pdata[i]);
    }
    request.legends = legends;
    request.ranges = ranges;
    request.marks = marks;
    g_autoptr(GBytes) figure = plot_render(kind, &request, error);
    return figure && plot_save(output, figure, error) ? EXIT_DONE : EXIT_FAILED;
}

const Command command_plot = {
    .name = "plot",
    .arguments = "trace|corner|scatter|marginal|autocorr|progress|band RUN... [NAME...] -o FILE.png|svg|pdf",
    .purpose = "Draw traces, marginals, contours, diagnostics, or a curve's bands over the data",
    .run = run_plot,
};
