#include "plot/profile.h"

#include "base/memory.h"
#include "plot/contour.h"
#include "plot/draws.h"
#include "stats/circle.h"
#include "stats/estimate.h"

/* An axis leaves out this share at each end, and is then widened a little: about 3.5 sd of a normal. */
#define HIDDEN_TAIL 0.0015
#define AXIS_PADDING 0.09

/* Smoothing depends so little on the ESS that the first so many draws are enough to judge it. */
#define PILOT_DRAWS 100000
#define LEAST_PILOT_LENGTH 200

struct Profiler {
    const Samples *samples;
    Estimator *estimator;
    double *values, *even;
    const Column *column; /* the last */
};

Picks picks_choose(const Rows *rows, size_t most, bool even)
{
    const size_t room = MIN(rows->count, most);
    Picks picks = {.rows = g_new(size_t, room), .weights = rows->weights ? g_new(float, room) : NULL};
    double total = rows->weights ? 0 : (double)rows->count;
    for (size_t i = 0; rows->weights && i < rows->count; i++)
        total += rows->weights[i];
    const double step = total / room;
    const bool all = rows->count <= most && !even;
    double sum = 0;
    for (size_t i = 0; i < rows->count && picks.count < room; i++) {
        const double weight = (rows->weights ? rows->weights[i] : 1) / step;
        const double copies = all ? weight : floor(sum + weight + 0.5) - floor(sum + 0.5);
        sum += weight;
        if (!(copies > 0))
            continue;
        if (picks.weights)
            picks.weights[picks.count] = (float)copies;
        picks.rows[picks.count++] = i;
    }
    return picks;
}

void picks_clear(Picks *picks)
{
    FREE_ALL(picks->rows, picks->weights);
}

static size_t pilot_length(const Samples *samples)
{
    const size_t length = samples_even_length(samples);
    return MIN(length, (size_t)MAX(PILOT_DRAWS / samples->chains, LEAST_PILOT_LENGTH));
}

Profiler *profiler_new(const Samples *samples)
{
    const size_t length = samples_even_length(samples);
    Profiler *profiler = g_new(Profiler, 1);
    *profiler = (Profiler){
        .samples = samples,
        .estimator = estimator_new(samples->chains, pilot_length(samples)),
        .values = g_new(double, samples->rows[DRAWS_POSTERIOR].count),
        .even = g_new(double, length * samples->chains),
    };
    return profiler;
}

void profiler_free(Profiler *profiler)
{
    estimator_free(profiler->estimator);
    FREE_ALL(profiler->values, profiler->even, profiler);
}

static double point_mass(const Density *density, size_t index)
{
    const double step = (density->to - density->from) / (DENSITY_POINTS - 1);
    return density->height[index] * step * (index == 0 || index == DENSITY_POINTS - 1 ? 0.5 : 1);
}

static double density_quantile(const Density *density, double probability)
{
    double rest = 1;
    for (size_t i = 0; i < DENSITY_POINTS; i++)
        rest -= point_mass(density, i);
    double below = fmax(rest, 0) / 2;
    size_t index = 0;
    while (index < DENSITY_POINTS - 1 && (below += point_mass(density, index)) < probability)
        index++;
    return density_point(density, index);
}

Range profile_central_range(const PlotMarginal *profile, double share)
{
    return (Range){density_quantile(&profile->density, (1 - share) / 2),
                   density_quantile(&profile->density, (1 + share) / 2)};
}

/* Ends at a hard bound if it comes near one. A heavy tail may take less of the axis than the central 95% does. */
static Range visible_range(const PlotMarginal *profile)
{
    const Range core = range_pad(profile_central_range(profile, 0.95), 0.7);
    const Range wide = profile_central_range(profile, 1 - 2 * HIDDEN_TAIL);
    const Range range = range_pad((Range){fmax(core.low, wide.low), fmin(core.high, wide.high)}, AXIS_PADDING);
    return (Range){fmax(range.low, profile->density.from), fmin(range.high, profile->density.to)};
}

static double effective_draws(const Profiler *profiler)
{
    if (profiler->samples->independent)
        return samples_kish_ess(profiler->samples);
    const size_t length = samples_even_length(profiler->samples), pilot = pilot_length(profiler->samples);
    samples_even(profiler->samples, profiler->values, profiler->even);
    chains_shorten(profiler->even, profiler->samples->chains, length, pilot);
    return estimator_run(profiler->estimator, profiler->even, profiler->column).ess_bulk * length / pilot;
}

bool profiler_run(Profiler *profiler, ptrdiff_t column, PlotMarginal *profile, GError **error)
{
    const Samples *samples = profiler->samples;
    const Rows *rows = &samples->rows[DRAWS_POSTERIOR];
    *profile = (PlotMarginal){.range = RANGE_EMPTY};
    if (column < 0)
        return true;
    if (!samples_read(samples, DRAWS_POSTERIOR, column, profiler->values, error))
        return false;
    profiler->column = &samples->schema->columns[column];
    profile->varies = density_estimate(profiler->values, rows->weights, rows->count, effective_draws(profiler),
                                       profiler->column, &profile->density);
    profile->range = profile->varies ? visible_range(profile) : RANGE_EMPTY;
    for (size_t i = rows->count; i-- > 0 && profile->range.low > profile->range.high;)
        profile->range = range_of(profiler->values + i, 1);
    return true;
}

float *profiler_shares(const Profiler *profiler, const PlotMarginal *profile, const Picks *picks)
{
    const Range range = profile->range;
    const double middle = (range.low + range.high) / 2, scale = profile->varies ? 1 / (range.high - range.low) : 0;
    float *shares = g_new(float, picks->count);
    for (size_t i = 0; i < picks->count; i++) {
        const double value = profiler->values[picks->rows[i]];
        const double near = profiler->column->periodic ? unwrap(value, middle, profiler->column) : value;
        const double share = (near - range.low) * scale;
        shares[i] = isfinite(value) ? (float)CLAMP(share, -1e6, 1e6) : NAN;
    }
    return shares;
}

static void align_periods(const Subject *subject, PlotMarginal *profiles, size_t count)
{
    double middle = (subject->range.low + subject->range.high) / 2;
    for (PlotMarginal *profile = profiles; profile < profiles + count; profile++) {
        const double own = (profile->range.low + profile->range.high) / 2, shift = subject_shift(subject, own, middle);
        profile->range = (Range){profile->range.low + shift, profile->range.high + shift};
        profile->density.from += shift;
        profile->density.to += shift;
        middle = isnan(middle) ? own : middle;
    }
}

PlotAxis profiles_axis(const Subject *subject, PlotMarginal *profiles, size_t count)
{
    align_periods(subject, profiles, count);
    Range range = RANGE_EMPTY;
    bool constant = false;
    for (size_t r = 0; r < count; r++) {
        range = range_join(range, profiles[r].range);
        constant |= profiles[r].range.low == profiles[r].range.high;
    }
    PlotAxis axis = subject_axis(subject, range_pad(range, constant ? 0.05 : 0));
    for (size_t r = 0; r < count; r++)
        axis.bounded |=
            profiles[r].varies && profiles[r].density.at_lower && profiles[r].density.from == axis.range.low;
    return axis;
}

/* Fills under the parts of the curve that are above `level`. */
static void shade_above(const Panel *panel, const Position *curve, double level, Colour colour)
{
    g_autoptr(GArray) outline = g_array_new(FALSE, FALSE, sizeof(Position));
    for (size_t first = 0, end = 0; first < DENSITY_POINTS; first = ++end) {
        while (end < DENSITY_POINTS && curve[end].y > level)
            end++;
        if (end == first)
            continue;
        const Position base[] = {{curve[end - 1].x, 0}, {curve[first].x, 0}, POINT_BREAK};
        g_array_append_vals(outline, curve + first, end - first);
        g_array_append_vals(outline, base, G_N_ELEMENTS(base));
    }
    panel_path(panel, (Position *)outline->data, outline->len, (Style){.fill = colour});
}

static void draw_curve(const Panel *panel, const Density *density, size_t run, bool shaded)
{
    const double peak = range_of(density->height, DENSITY_POINTS).high;
    Position curve[DENSITY_POINTS];
    float heights[DENSITY_POINTS], masses[DENSITY_POINTS];
    for (size_t i = 0; i < DENSITY_POINTS; i++) {
        curve[i] = (Position){density_point(density, i), density->height[i] / peak};
        heights[i] = (float)curve[i].y;
        masses[i] = (float)point_mass(density, i);
    }
    for (int region = 0; shaded && region < CREDIBLE_REGIONS; region++)
        shade_above(panel, curve, contour_level(heights, masses, DENSITY_POINTS, credible_shares[region]),
                    colour_tint(palette_colour(run), region ? 0.4 : 0.17));
    panel_path(panel, curve, DENSITY_POINTS, palette_line(run));
}

void profiles_draw(const Panel *panel, const Subject *subject, const PlotMarginal *profiles, size_t count)
{
    for (size_t r = 0; r < count; r++) {
        if (profiles[r].varies)
            draw_curve(panel, &profiles[r].density, r, count == 1);
        else if (isfinite(profiles[r].range.low))
            panel_vertical(panel, profiles[r].range.low, palette_line(r));
    }
    panel_vertical(panel, subject_mark(subject, panel->x.range), guide_style);
}
