/* Adaptive Clenshaw-Curtis quadrature, in which each lane subdivides as if it were alone. The rule reaches the ends of
 * each panel, so no step can hide there. */
#ifndef FORMULA_QUADRATURE_H
#define FORMULA_QUADRATURE_H

#ifndef FORMULA_LANES_H
#include "formula/runtime/lanes.h"
#endif

/* Promised, relative to the integral of the absolute value. A panel may use a part of that, relative to itself or, far
 * less, to the whole. */
#define INTEGRAL_TOLERANCE 1e-8
#define PANEL_TOLERANCE 5e-9
#define NEGLIGIBLE_PANEL 1e-11

/* Sentinels need only be seen, and features under 2^-30 of the range are beyond them. */
#define SENTINEL_TOLERANCE 1e-3
#define SENTINEL_DEPTH 30

/* Enough for an integrable singularity, and for the kinks of a long table. Past them the result is NaN. */
#define QUADRATURE_DEPTH 200
#define QUADRATURE_PANELS 50000
#define QUADRATURE_PASSES 4

/* An integrand fills `count` values: itself; then sentinels, which are rough wherever it may hide a narrow feature;
 * then its derivatives, which follow along. */
typedef struct {
    void (*evaluate)(const Lanes *arguments, Lanes *values, const void *context);
    const void *context;
    Lanes *arguments; /* the first is the variable of integration */
    unsigned sentinels, count;
} Integrand;

typedef struct {
    Lanes error, size;
    Mask rough; /* some sentinel is not resolved */
} Subinterval;

/* A stride of 1 compares 17 points with 9 of them; a stride of 4 compares 5 with 3. */
INLINE Subinterval integrate_panel(Integrand f, int stride, Lanes from, Lanes to, Lanes *sums)
{
    static const double places[16] = {
        0,
        0.009607359798384776,
        0.03806023374435662,
        0.08426519384872735,
        0.14644660940672624,
        0.22221488349019888,
        0.3086582838174551,
        0.40245483899193585,
        0.5,
        0.5975451610080642,
        0.6913417161825449,
        0.777785116509801,
        0.8535533905932737,
        0.9157348061512728,
        0.9619397662556434,
        0.9903926402016151,
    };
    /* For each pair of points, from the ends inwards. The middle point pairs with itself. */
    static const double weights[4][9] = {
        {1.0 / 510, 0.018684351418602807, 0.03774116577157592, 0.054452776290945464, 0.06947823418411654,
         0.08158633214085165, 0.09073689211824668, 0.09625693230646282, 0.09820506291094527 / 2},
        {1.0 / 126, 0, 0.07310932460800908, 0, 44.0 / 315, 0, 0.1808589293602449, 0, 31.0 / 315},
        {1.0 / 30, 0, 0, 0, 4.0 / 15, 0, 0, 0, 0.2},
        {1.0 / 6, 0, 0, 0, 0, 0, 0, 0, 1.0 / 3}};
    const double *fine = weights[stride / 2], *coarse = weights[stride / 2 + 1];
    const Lanes width = to - from;
    /* The ends are taken just inside, where sin(x) / x and the like are defined. */
    const Lanes least = choose(equal(width, splat(0)), splat(0), 0x1p-52 / lanes_abs(width));
    const Lanes inset[2] = {lanes_at_least(least * lanes_abs(from), splat(0x1p-47)),
                            lanes_at_least(least * lanes_abs(to), splat(0x1p-47))};

    Lanes xs[17], values[17][f.count];
    xs[0] = from + width * inset[0];
    xs[16] = to - width * inset[1];
    for (int point = stride; point < 16; point += stride)
        xs[point] = from + width * places[point];
    for (int point = 0; point <= 16; point += stride) {
        f.arguments[0] = xs[point];
        f.evaluate(f.arguments, values[point], f.context);
    }
    Subinterval panel = {splat(0), splat(0), (Mask){0}};
#pragma GCC unroll 9
    for (int point = 0; point <= 8; point += stride)
        panel.size += fine[point] * (lanes_abs(values[point][0]) + lanes_abs(values[16 - point][0]));
    panel.size = lanes_times(lanes_abs(width), panel.size);
    for (unsigned c = 0; c < f.count; c++) {
        Lanes sum = splat(0), change = splat(0);
#pragma GCC unroll 9
        for (int point = 0; point <= 8; point += stride) {
            const Lanes pair = values[point][c] + values[16 - point][c];
            sum += fine[point] * pair;
            change += (fine[point] - coarse[point]) * pair;
        }
        sums[c] = lanes_times(width, sum);
        if (c == 0)
            panel.error = lanes_abs(lanes_times(width, change));
        else if (c <= f.sentinels)
            panel.rough |= less(SENTINEL_TOLERANCE * sum, lanes_abs(change));
    }
    return panel;
}

typedef struct {
    Lanes *sums;
    Lanes error, size, panels, negligible;
} QuadratureSums;

ROUTINE void integrate_adaptively(const Integrand *f, Lanes from, Lanes to, Mask active, int depth,
                                  QuadratureSums *tally)
{
    Lanes sums[f->count];
    const Subinterval panel = integrate_panel(*f, 1, from, to, sums);
    Mask split = less(PANEL_TOLERANCE * panel.size, panel.error) & less(tally->negligible, panel.error);
    if (depth < SENTINEL_DEPTH)
        split |= panel.rough;
    tally->panels += choose(active, splat(1), splat(0));
    split &= active & less(tally->panels, splat(depth < QUADRATURE_DEPTH ? QUADRATURE_PANELS : 0));

    const Mask accepted = active & ~split;
    for (unsigned c = 0; c < f->count; c++)
        tally->sums[c] = choose(accepted, tally->sums[c] + sums[c], tally->sums[c]);
    tally->error += choose(accepted, panel.error, splat(0));
    tally->size += choose(accepted, panel.size, splat(0));
    if (any(split)) {
        const Lanes middle = from + 0.5 * (to - from);
        integrate_adaptively(f, from, middle, split, depth + 1, tally);
        integrate_adaptively(f, middle, to, split, depth + 1, tally);
    }
}

/* `size` is a guess at the integral of the absolute value. If it proves too large, or too many panels were thought
 * negligible, another pass follows. */
ROUTINE void integrate_carefully(const Integrand *f, Lanes from, Lanes to, Mask active, Lanes size, Lanes *sums)
{
    double negligible = NEGLIGIBLE_PANEL;
    for (int pass = 0; pass < QUADRATURE_PASSES && any(active); pass++) {
        for (unsigned c = 0; c < f->count; c++)
            sums[c] = choose(active, splat(0), sums[c]);
        QuadratureSums tally = {.sums = sums, .negligible = negligible * size};
        integrate_adaptively(f, from, to, active, 0, &tally);
        const Mask exhausted = at_most(splat(QUADRATURE_PANELS), tally.panels);
        active &= less(INTEGRAL_TOLERANCE * tally.size, tally.error) | exhausted;
        sums[0] = choose(active, splat(UNDEFINED), sums[0]);
        active &= ~exhausted;
        size = tally.size;
        negligible /= 32;
    }
}

INLINE void integrate(Integrand f, int stride, Lanes from, Lanes to, Lanes *sums)
{
    const Subinterval panel = integrate_panel(f, stride, from, to, sums);
    const Mask failed = panel.rough | less(PANEL_TOLERANCE * panel.size, panel.error);
    if (__builtin_expect(any(failed), 0)) {
        const Integrand copy = f;
        integrate_carefully(&copy, from, to, failed, panel.size, sums);
    }
    /* A point that fell on a pole says nothing of the integral. */
    sums[0] = choose(equal(lanes_abs(sums[0]), splat(INFINITE)), splat(UNDEFINED), sums[0]);
}

#endif
