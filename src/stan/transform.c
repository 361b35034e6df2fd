/* Stan's transforms of bounded scalars, and how to recognise them. BridgeStan tells nothing of a declaration, so the
 * bounds are read from what the program makes of a few points.
 *
 * A mistake here cannot bias the draws: theta is then just another coordinate for Stan's x, with the right Jacobian,
 * and what is stored always comes from Stan. */
#include "stan/internal.h"

/* Relative to the numbers involved: what rounding may do to a fitted bound, and to a value predicted from it. */
static const double BOUND_ROUNDING = 1e-14, VALUE_ROUNDING = 1e-11;

static double logistic(double x)
{
    return 1 / (1 + exp(-x));
}

double transform_constrain(const Transform *transform, double x)
{
    const double lower = transform->lower, upper = transform->upper;
    if (isfinite(lower) && isfinite(upper))
        return lower + (upper - lower) * logistic(x);
    return isfinite(lower) ? lower + exp(x) : isfinite(upper) ? upper - exp(x) : x;
}

Unconstrained transform_unconstrain(const Transform *transform, double theta)
{
    const bool has_lower = isfinite(transform->lower), has_upper = isfinite(transform->upper);
    if (!has_lower && !has_upper)
        return (Unconstrained){theta, 1, 0, 0};
    const double below = theta - transform->lower, above = transform->upper - theta;
    if (has_lower != has_upper) {
        const double x = log(has_lower ? below : above);
        return (Unconstrained){x, has_lower ? below : -above, x, 1};
    }
    const double width = transform->upper - transform->lower, slope = below * (above / width);
    return (Unconstrained){log(below / above), slope, log(slope), (above - below) / width};
}

/* One unconstrained value and one parameter's element, across the probes. */
typedef struct {
    const Probes *probes;
    size_t index, position;
} Pairing;

static double x_at(Pairing pairing, size_t probe)
{
    return pairing.probes->x[probe * pairing.probes->dim + pairing.index];
}

static double value_at(Pairing pairing, size_t probe)
{
    return pairing.probes->values[probe * pairing.probes->width + pairing.position];
}

static bool explains(Pairing pairing, const Transform *transform)
{
    const double size = fmax(isfinite(transform->lower) ? fabs(transform->lower) : 0,
                             isfinite(transform->upper) ? fabs(transform->upper) : 0);
    for (size_t probe = 0; probe < pairing.probes->count; probe++) {
        const double value = value_at(pairing, probe), x = x_at(pairing, probe);
        if (!(fabs(transform_constrain(transform, x) - value) <= VALUE_ROUNDING * (size + fabs(value))))
            return false;
    }
    return transform->lower < transform->upper;
}

/* The shortest decimal within `slack`, which is what the user wrote. */
static double tidy(double bound, double slack)
{
    double rounded = 0;
    for (int digits = 0; digits < 17 && !(fabs(rounded - bound) <= slack); digits++) {
        char text[G_ASCII_DTOSTR_BUF_SIZE];
        g_snprintf(text, sizeof text, "%.*e", digits, bound);
        rounded = g_ascii_strtod(text, NULL);
    }
    return rounded;
}

static bool fit(Pairing pairing, Transform *transform)
{
    size_t low = 0, high = 0;
    for (size_t probe = 1; probe < pairing.probes->count; probe++) {
        low = x_at(pairing, probe) < x_at(pairing, low) ? probe : low;
        high = x_at(pairing, probe) > x_at(pairing, high) ? probe : high;
    }
    const double x = x_at(pairing, low), value = value_at(pairing, low), gap = exp(x);
    const double rise = logistic(x_at(pairing, high)) - logistic(x), width = (value_at(pairing, high) - value) / rise;
    const double lower = value - width * logistic(x);
    const double slack = BOUND_ROUNDING * (fabs(value) + gap);
    const double both_slack = BOUND_ROUNDING * (fabs(value) + fabs(width)) / fmax(rise, 0.01);
    const Transform candidates[] = {
        {pairing.index, -INFINITY, INFINITY},
        {pairing.index, tidy(value - gap, slack), INFINITY},
        {pairing.index, -INFINITY, tidy(value + gap, slack)},
        {pairing.index, tidy(lower, both_slack), tidy(lower + width, both_slack)},
    };
    for (size_t c = 0; c < G_N_ELEMENTS(candidates); c++) {
        *transform = candidates[c];
        if (explains(pairing, transform))
            return true;
    }
    return false;
}

/* The elements lie in x as blocks of `rows` by `columns`, each of them column by column. */
static bool fit_all(const Probes *probes, const StanVariable *variable, size_t first, size_t rows, size_t columns,
                    Transform *transforms)
{
    for (size_t e = 0; e < variable->length; e++) {
        const size_t within = e % (rows * columns),
                     index = first + e - within + within % columns * rows + within / columns;
        const Pairing pairing = {probes, index, variable->positions[e]};
        /* Neighbours mostly share their bounds. */
        transforms[e] = e ? (Transform){index, transforms[e - 1].lower, transforms[e - 1].upper} : (Transform){index};
        if (!explains(pairing, &transforms[e]) && !fit(pairing, &transforms[e]))
            return false;
    }
    return true;
}

bool transforms_find(const Probes *probes, const StanVariable *variable, size_t first, Transform *transforms)
{
    const size_t rank = variable->shape->len, *shape = (const size_t *)(const void *)variable->shape->data;
    /* The last two indices are an array's or a matrix's, and the names do not say which. */
    return fit_all(probes, variable, first, 1, 1, transforms) ||
           (rank >= 2 && fit_all(probes, variable, first, shape[rank - 2], shape[rank - 1], transforms));
}
