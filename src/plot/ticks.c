#include "plot/ticks.h"

#include <math.h>
#include <stdio.h>

#include "plot/label.h"

/* Labels with more digits than this get an offset or a power of ten. */
#define MAX_DIGITS 5

/* The least distance between ticks, and the least gap between labels, in units of the font size. */
#define TICK_SPACING 2.1
#define TIGHT_SPACING 1.4
#define LABEL_GAP 0.8

/* A long axis reads better with few ticks than with all that fit. */
#define MAX_INTERVALS 7.5

/* How far the label of a bound may reach past its panel. */
#define OVERHANG 1.0

/* Relative to its ends, the narrowest range that doubles can still divide into ticks. */
#define NARROWEST 1e-13

double axis_share(const PlotAxis *axis, double value)
{
    const Range range = axis->range;
    if (axis->logarithmic)
        return log(value / range.low) / log(range.high / range.low);
    return (value - range.low) / (range.high - range.low);
}

Range range_join(Range a, Range b)
{
    return (Range){fmin(a.low, b.low), fmax(a.high, b.high)};
}

Range range_of(const double *values, size_t count)
{
    Range range = RANGE_EMPTY;
    for (size_t i = 0; i < count; i++)
        if (isfinite(values[i]))
            range = (Range){MIN(range.low, values[i]), MAX(range.high, values[i])};
    return range;
}

Range range_pad(Range range, double share)
{
    if (!(range.low <= range.high))
        return (Range){0, 1};
    /* Beyond these, widths overflow and steps underflow. */
    const double largest = 1e300, smallest = 1e-290;
    range = (Range){CLAMP(range.low, -largest, largest), CLAMP(range.high, -largest, largest)};
    const double width = range.high - range.low, size = fmax(fabs(range.low), fabs(range.high));
    const double pad = width > fmax(NARROWEST * size, smallest) ? share * width : size > smallest ? 0.1 * size : 1;
    return (Range){range.low - pad, range.high + pad};
}

static int decade_of(double value)
{
    return (int)floor(log10(value) + 1e-9);
}

/* Keeps the tick if its label fits. */
static void add_tick(Ticks *ticks, const PlotAxis *axis, TickRoom room, double value, const char *label)
{
    const double width = label_width(label), place = axis_share(axis, value) * room.length;
    const double half = !room.contained ? 0 : room.lengthwise ? width / 2 + LABEL_GAP / 4 : TIGHT_SPACING / 2;
    const double before = axis->bounded ? fmax(half - OVERHANG, 0) : half;
    const double after = half + (room.overhung ? (room.lengthwise ? OVERHANG + LABEL_GAP / 4 : half) : 0);
    if (place < before - 1e-6 || place > room.length - after + 1e-6 || ticks->count == MAX_TICKS)
        return;
    ticks->values[ticks->count] = value;
    g_strlcpy(ticks->labels[ticks->count++], label, sizeof ticks->labels[0]);
    ticks->widest = fmax(ticks->widest, width);
}

static bool is_crowded(const Ticks *ticks, const PlotAxis *axis, TickRoom room, double least)
{
    for (size_t i = 1; i < ticks->count; i++) {
        const double apart =
            (axis_share(axis, ticks->values[i]) - axis_share(axis, ticks->values[i - 1])) * room.length;
        const double labels = (label_width(ticks->labels[i]) + label_width(ticks->labels[i - 1])) / 2 + LABEL_GAP;
        if (apart < fmax(least, room.length / MAX_INTERVALS) || (room.lengthwise && apart < labels))
            return true;
    }
    return false;
}

/* The number with the fewest digits that is close enough to the range to leave short labels. */
static double roundest_near(Range range)
{
    const double middle = (range.low + range.high) / 2;
    for (int decade = decade_of(fabs(middle));; decade--) {
        const double rounded = rint(middle / pow(10, decade)) * pow(10, decade);
        if (fabs(rounded - middle) <= 5 * (range.high - range.low))
            return rounded;
    }
}

/* Ticks at multiples of `digit` times 10^decade. */
static Ticks linear_ticks(const PlotAxis *axis, TickRoom room, double digit, int decade)
{
    const Range range = axis->range;
    const double step = digit * pow(10, decade);
    const int last_place = decade - (digit != floor(digit));
    Ticks ticks = {.minor_step = step / (digit == 2 || digit == 4 ? 4 : 5)};
    if (decade_of(fmax(fabs(range.low), fabs(range.high))) - last_place >= MAX_DIGITS)
        ticks.offset = roundest_near(range);
    const int first_place = decade_of(fmax(fabs(range.low - ticks.offset), fabs(range.high - ticks.offset)));
    if (first_place >= MAX_DIGITS || (last_place <= -MAX_DIGITS && first_place < -1))
        ticks.exponent = first_place;

    const double first = ceil((range.low - ticks.offset) / step - 1e-6);
    for (int i = 0; i < MAX_TICKS; i++) {
        const double shown = (first + i) * step + 0.0;
        char label[32];
        snprintf(label, sizeof label, "%.*f", MAX(ticks.exponent - last_place, 0), shown / pow(10, ticks.exponent));
        add_tick(&ticks, axis, room, ticks.offset + shown, label);
    }
    return ticks;
}

static Ticks choose_linear(const PlotAxis *axis, TickRoom room)
{
    static const double digits[] = {1, 2, 2.5, 4, 5};
    const int finest = decade_of((axis->range.high - axis->range.low) / 10);
    Ticks crowded = {0};
    /* Odd digits and tight spacing serve only where the usual ones leave too few ticks to read a scale from. */
    for (int odd = 0; odd < 2; odd++) {
        for (size_t i = 0; i < 3 * G_N_ELEMENTS(digits); i++) {
            const double digit = digits[i % G_N_ELEMENTS(digits)];
            const int decade = (axis->whole ? MAX(finest, 0) : finest) + (int)(i / G_N_ELEMENTS(digits));
            if ((digit == 2.5 || digit == 4) && !odd)
                continue;
            const Ticks ticks = linear_ticks(axis, room, digit, decade);
            if (ticks.count < 2)
                continue;
            if (!is_crowded(&ticks, axis, room, odd ? TIGHT_SPACING : TICK_SPACING))
                return ticks;
            crowded = ticks;
        }
    }
    /* No neighbouring labels fit, so every other one is left out. */
    for (size_t i = 1; i < crowded.count; i += 2)
        crowded.labels[i][0] = '\0';
    return crowded;
}

/* With a stride of 0, ticks at 1, 2 and 5 in every decade. */
static Ticks logarithmic_ticks(const PlotAxis *axis, TickRoom room, int stride)
{
    static const int digits[] = {1, 2, 5};
    const int first = decade_of(axis->range.low), last = decade_of(axis->range.high);
    const bool plain = first > -MAX_DIGITS && last < MAX_DIGITS;
    Ticks ticks = {0};
    for (int decade = first; decade <= last; decade++) {
        for (size_t i = 0; i < (stride ? decade % stride == 0 : G_N_ELEMENTS(digits)); i++) {
            const double value = digits[i] * pow(10, decade);
            char label[32];
            if (plain)
                snprintf(label, sizeof label, "%g", value);
            else if (i)
                snprintf(label, sizeof label, "%d{\\times}10^{%d}", digits[i], decade);
            else
                snprintf(label, sizeof label, "10^{%d}", decade);
            add_tick(&ticks, axis, room, value, label);
        }
    }
    return ticks;
}

Ticks ticks_choose(const PlotAxis *axis, TickRoom room)
{
    if (!axis->logarithmic)
        return choose_linear(axis, room);
    for (int stride = 0;; stride++) {
        const Ticks ticks = logarithmic_ticks(axis, room, stride);
        if (!is_crowded(&ticks, axis, room, TIGHT_SPACING))
            return ticks;
    }
}

char *ticks_title(const Ticks *ticks, const PlotAxis *axis)
{
    GString *title = g_string_new(NULL);
    g_string_printf(title, "{%s}", axis->label);
    if (ticks->offset != 0) {
        g_autofree char *number = g_strdup_printf("%.15g", fabs(ticks->offset));
        g_auto(GStrv) parts = g_strsplit(number, "e", 2);
        g_string_append_printf(title, "%c%s", ticks->offset > 0 ? '-' : '+', parts[0]);
        if (parts[1])
            g_string_append_printf(title, "\\times10^{%d}", (int)strtol(parts[1], NULL, 10));
    }
    if (ticks->exponent)
        g_string_append_printf(title, "\\;[\\times10^{%d}]", ticks->exponent);
    return g_string_free(title, FALSE);
}
