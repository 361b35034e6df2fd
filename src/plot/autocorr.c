#include "plot/draws.h"
#include "plot/figure.h"
#include "stats/autocovariance.h"

/* The axis runs to a few times the lag at which the slowest run's autocorrelation has died away. */
#define DIED_AWAY 0.05
#define REACH 2.5
#define LEAST_LAGS 12

#define MAX_CURVE_POINTS 200

/* Of one quantity in one run, for each lag. */
typedef struct {
    size_t lags;
    double *mean;
    Range *spread; /* among the chains */
} Decay;

static void decay_clear(Decay *decay)
{
    g_clear_pointer(&decay->mean, g_free);
    g_clear_pointer(&decay->spread, g_free);
}

/* A chain that never moves is fully correlated. */
static Decay decay_new(const double *even, size_t chains, size_t length, size_t lags)
{
    Decay decay = {lags, g_new0(double, lags), g_new(Range, lags)};
    g_autofree double *rho = g_new(double, lags);
    for (size_t chain = 0; chain < chains; chain++) {
        autocorrelation(even + chain * length, length, lags, rho);
        for (size_t lag = 0; lag < lags; lag++) {
            const double value = isnan(rho[lag]) ? 1 : rho[lag];
            decay.mean[lag] += value / chains;
            decay.spread[lag] = range_join(chain ? decay.spread[lag] : RANGE_EMPTY, (Range){value, value});
        }
    }
    return decay;
}

static size_t lags_worth_showing(const Decay *decay)
{
    size_t lag = 0;
    while (lag < decay->lags && fabs(decay->mean[lag]) > DIED_AWAY)
        lag++;
    return MAX((size_t)(REACH * lag), LEAST_LAGS);
}

/* Finds at least `lags` lags, and more until they reach far enough, up to half a chain's length. */
static bool find_decay(const Samples *samples, size_t index, size_t lags, Decay *decay, GError **error)
{
    const size_t count = samples->rows[DRAWS_POSTERIOR].count, length = samples_even_length(samples);
    g_autofree double *values = g_new(double, count);
    if (!draws_read_unwrapped(samples, DRAWS_POSTERIOR, index, &(double){NAN}, values, error))
        return false;

    g_autofree double *even = g_new(double, length * samples->chains);
    samples_even(samples, values, even);
    for (const size_t most = length / 2 + 1; length && decay->lags < MIN(lags, most);
         lags = lags_worth_showing(decay)) {
        decay_clear(decay);
        *decay = decay_new(even, samples->chains, length, MIN(2 * lags, most));
    }
    return true;
}

static void draw_decay(const Panel *panel, const Decay *decay, size_t run, bool with_spread)
{
    if (!decay->mean)
        return;
    const size_t lags = MIN(decay->lags, (size_t)panel->x.range.high + 1), count = MIN(lags, MAX_CURVE_POINTS);
    Position curve[MAX_CURVE_POINTS], band[2 * MAX_CURVE_POINTS];
    for (size_t i = 0; i < count; i++) {
        const size_t lag = count > 1 ? i * (lags - 1) / (count - 1) : 0;
        curve[i] = (Position){(double)lag, decay->mean[lag]};
        band[i] = (Position){(double)lag, decay->spread[lag].high};
        band[2 * count - 1 - i] = (Position){(double)lag, decay->spread[lag].low};
    }
    if (with_spread)
        panel_path(panel, band, 2 * count, (Style){.fill = colour_tint(palette_colour(run), 0.25)});
    panel_path(panel, curve, count, palette_line(run));
}

static bool draw_subject(const Figure *figure, size_t index, Decay *decays, GError **error)
{
    const Subject *subject = figure_subject(figure, index);
    const size_t runs = figure->request->run_count;
    size_t lags = LEAST_LAGS;
    /* Twice, since a quick run's curve must reach as far as a later slow one's. */
    for (size_t i = 0; i < 2 * runs - 1; i++) {
        const size_t r = i % runs;
        if (subject->columns[r] < 0 || decays[r].lags >= lags)
            continue;
        if (!find_decay(figure->request->runs[r], subject->columns[r], lags, &decays[r], error))
            return false;
        lags = MAX(lags, MIN(lags_worth_showing(&decays[r]), decays[r].lags));
    }
    Range heights = {-0.15, 1.05};
    for (size_t r = 0; r < runs; r++)
        heights.low = fmin(heights.low, range_of(decays[r].mean, MIN(lags, decays[r].lags)).low - 0.1);
    const Panel panel =
        figure_panel(figure, index, (PlotAxis){.range = {0, (double)lags - 1}, .label = "\\text{lag}", .whole = true},
                     (PlotAxis){.range = heights, .label = "\\text{autocorrelation}"});
    for (size_t r = 0; r < runs; r++)
        draw_decay(&panel, &decays[r], r, runs == 1);
    panel_horizontal(&panel, 0, guide_style);
    panel_frame(&panel);
    const Position corner = {panel.box.x + panel.box.width - 7, panel.box.y + TITLE_FONT + 5};
    canvas_label(panel.canvas, subject->label, (TextStyle){corner, TITLE_FONT, 1, 0, 0.75 * panel.box.width, INK});
    return true;
}

static bool draw_autocorrelations(Figure *figure, GError **error)
{
    const size_t count = figure->subjects->len;
    figure_add_run_keys(figure, palette_line);
    if (figure->request->run_count == 1 && figure->request->runs[0]->chains > 1) {
        if (!figure->legend->len)
            figure_add_key(figure, "\\text{mean of the chains}", palette_line(0));
        figure_add_key(figure, "\\text{range of the chains}", (Style){.fill = colour_tint(palette_colour(0), 0.25)});
    }
    bool drawn = figure_open_grid(figure, count, 0, count == 1 ? (Position){240, 130} : (Position){135, 90}, 0, error);
    for (size_t s = 0; drawn && s < count; s++) {
        Decay decays[PLOT_MAX_RUNS] = {0};
        drawn = draw_subject(figure, s, decays, error);
        for (size_t r = 0; r < PLOT_MAX_RUNS; r++)
            decay_clear(&decays[r]);
    }
    return drawn;
}

const PlotKind plot_autocorr = {.name = "autocorr", .usual = 100, .most = 1000, .draw = draw_autocorrelations};
