/* R-hat and ESS of the first so many draws. They are worked out afresh, so that text chains have them too. */
#include "plot/draws.h"
#include "plot/figure.h"
#include "stats/estimate.h"

/* Each length is this much less than the next, so all of them cost three times the last. */
#define LENGTH_RATIO 1.5
#define MAX_LENGTHS 12
#define SHORTEST 12

/* R-hat less 1 can be negative by chance, which a logarithmic axis cannot show. */
#define LEAST_EXCESS 1e-4

enum { EXCESS, BULK, TAIL, MEASURES };

/* The worst of the quantities, from the longest length down. */
typedef struct {
    size_t count;
    Position curves[MEASURES][MAX_LENGTHS];
} History;

static History history_new(size_t length)
{
    History history = {0};
    for (; history.count < MAX_LENGTHS && length >= SHORTEST; length = (size_t)(length / LENGTH_RATIO)) {
        for (int m = 0; m < MEASURES; m++)
            history.curves[m][history.count] = (Position){(double)length, NAN};
        history.count++;
    }
    return history;
}

/* Cuts the chains in `even` shorter and shorter, in place. */
static void add_quantity(History *history, double *even, int chains, const Column *column)
{
    for (size_t i = 0; i < history->count; i++) {
        const size_t length = (size_t)history->curves[0][i].x;
        chains_shorten(even, chains, (size_t)history->curves[0][i ? i - 1 : 0].x, length);
        g_autoptr(Estimator) estimator = estimator_new(chains, length);
        const Estimate estimate = estimator_run(estimator, even, column);
        const double excess = estimate.rhat - 1 < LEAST_EXCESS ? LEAST_EXCESS : estimate.rhat - 1;
        history->curves[EXCESS][i].y = fmax(history->curves[EXCESS][i].y, excess);
        history->curves[BULK][i].y = fmin(history->curves[BULK][i].y, estimate.ess_bulk);
        history->curves[TAIL][i].y = fmin(history->curves[TAIL][i].y, estimate.ess_tail);
    }
}

static bool find_history(const Figure *figure, size_t run, History *history, GError **error)
{
    const Samples *samples = figure->request->runs[run];
    const size_t length = samples_even_length(samples);
    *history = history_new(length);
    if (!history->count)
        return fail_input(error, "%s has %zu draws in each chain, too few for R-hat or ESS", samples->name, length);
    g_autofree double *values = g_new(double, samples->rows[DRAWS_POSTERIOR].count);
    g_autofree double *even = g_new(double, length * samples->chains);
    for (size_t s = 0; s < figure->subjects->len; s++) {
        const ptrdiff_t column = figure_subject(figure, s)->columns[run];
        if (column < 0)
            continue;
        if (!samples_read(samples, DRAWS_POSTERIOR, column, values, error))
            return false;
        samples_even(samples, values, even);
        add_quantity(history, even, samples->chains, &samples->schema->columns[column]);
    }
    return true;
}

/* What the run's stopping rule asked for, or NaN. */
static double target_of(const Samples *samples, int measure)
{
    const json_t *stop = json_object_get(samples->record, "stop");
    const double target = measure == EXCESS ? json_to_double(json_object_get(stop, "rhat")) - 1
                                            : json_to_double(json_object_get(stop, "ess"));
    return target > 0 ? target : NAN;
}

static PlotAxis logarithmic_axis(Range range, const char *label, double ratio)
{
    range = range.low <= range.high ? range : (Range){1, 10};
    return (PlotAxis){.range = {range.low / ratio, range.high * ratio}, .label = label, .logarithmic = true};
}

static Style curve_style(size_t run, int measure)
{
    return (Style){.stroke = palette_colour(run), .width = 1.2, .dash = measure == TAIL ? 1.3 : 0, .gap = 1.6};
}

static Style run_style(size_t run)
{
    return curve_style(run, BULK);
}

static void draw_measures(const Figure *figure, const History *histories, int first, int last, const char *label)
{
    const size_t runs = figure->request->run_count;
    const double target = target_of(figure->request->runs[0], first);
    Range across = RANGE_EMPTY, up = range_of(&target, 1);
    for (size_t r = 0; r < runs; r++) {
        for (int m = first; m <= last; m++) {
            for (const Position *point = histories[r].curves[m]; point < histories[r].curves[m] + histories[r].count;
                 point++) {
                across = range_join(across, range_of(&point->x, 1));
                up = range_join(up, range_of(&point->y, 1));
            }
        }
    }
    const Panel panel = figure_panel(figure, first, logarithmic_axis(across, "\\text{draws in each chain}", 1.15),
                                     logarithmic_axis(up, label, 1.6));
    panel_horizontal(&panel, target, guide_style);
    for (size_t r = 0; r < runs; r++) {
        for (int m = first; m <= last; m++)
            panel_path(&panel, histories[r].curves[m], histories[r].count, curve_style(r, m));
        for (const Position *point = histories[r].curves[first];
             point < histories[r].curves[first] + histories[r].count; point++)
            if (isfinite(point->y))
                canvas_dot(panel.canvas, panel_point(&panel, point->x, point->y), 1.7, palette_colour(r));
    }
    panel_frame(&panel);
}

static bool draw_progress(Figure *figure, GError **error)
{
    History histories[PLOT_MAX_RUNS] = {0};
    for (size_t r = 0; r < figure->request->run_count; r++)
        if (!find_history(figure, r, &histories[r], error))
            return false;
    figure_add_run_keys(figure, run_style);
    for (int m = BULK; m <= TAIL; m++) {
        Style style = curve_style(0, m);
        style.stroke = figure->legend->len > (guint)(m - BULK) ? INK : style.stroke;
        figure_add_key(figure, m == BULK ? "\\text{bulk ESS}" : "\\text{tail ESS}", style);
    }
    if (!isnan(target_of(figure->request->runs[0], EXCESS)))
        figure_add_key(figure, "\\text{stopping rule}", guide_style);
    if (!figure_open_grid(figure, 2, 2, (Position){185, 130}, 0, error))
        return false;
    draw_measures(figure, histories, EXCESS, EXCESS, "\\text{worst }\\hat{R}-1");
    draw_measures(figure, histories, BULK, TAIL, "\\text{lowest ESS}");
    return true;
}

const PlotKind plot_progress = {
    .name = "progress", .usual = 5000, .most = 5000, .derived = true, .draw = draw_progress};
