#include "numeric/marginals.h"

#include <float.h>
#include <gsl/gsl_cdf.h>
#include <gsl/gsl_sort.h>
#include <math.h>

#include "numeric/dense.h"

enum { FEWEST_KNOTS = 5, MOST_KNOTS = 41 };
static const double DRAWS_BEYOND_A_KNOT = 2;
/* Of the whole range: no interval is narrower, so that repeated points make no spike. */
static const double NARROWEST_SHARE = 1e-7;
static const double FEWEST_DOUBLES = 1e3; /* in an interval, or draws would round onto its knots */

static double spacing(const Marginals *self)
{
    return 2 * self->reach / (double)(self->knots - 1);
}

/* The quantiles of sorted values, each of which stands at the middle of its weight. */
static void find_knots(const Marginals *self, const double *values, const double *weights, size_t count, double total,
                       double *places)
{
    double middle = weights[0] / 2;
    for (size_t k = 0, at = 0; k < self->knots; k++) {
        const double goal = total * gsl_cdf_ugaussian_P((double)k * spacing(self) - self->reach);
        for (; at + 2 < count && middle + (weights[at] + weights[at + 1]) / 2 < goal; at++)
            middle += (weights[at] + weights[at + 1]) / 2;
        const double share = fmin(fmax(2 * (goal - middle) / (weights[at] + weights[at + 1]), 0), 1);
        places[k] = values[at] + share * (values[at + 1] - values[at]);
    }
    const double least =
        fmax(NARROWEST_SHARE * (places[self->knots - 1] - places[0]), FEWEST_DOUBLES * DBL_EPSILON * fabs(places[0]));
    for (size_t k = 1; k < self->knots; k++)
        places[k] = fmax(places[k], nextafter(places[k - 1] + least, INFINITY));
}

Marginals *marginals_fit(const WeightedPoints *points)
{
    const size_t dim = points->dim, count = weighted_count(points);
    const double total = weighted_total(points);
    if (count < 2 || !(total > 0))
        return NULL;
    g_autoptr(Marginals) self = g_new(Marginals, 1);
    *self = (Marginals){dim, CLAMP(sqrt(total), FEWEST_KNOTS, MOST_KNOTS),
                        gsl_cdf_ugaussian_Qinv(fmin(DRAWS_BEYOND_A_KNOT / total, 0.1))};
    self->places = dense_new(dim * self->knots);
    g_autofree double *values = dense_new(count), *weights = dense_new(count);
    for (size_t i = 0; i < dim; i++) {
        for (size_t p = 0; p < count; p++) {
            values[p] = weighted_row(points, p)[i];
            weights[p] = weighted_weights(points)[p];
        }
        gsl_sort2(values, 1, weights, 1, count);
        if (!isnormal(values[count - 1] - values[0]))
            return NULL;
        find_knots(self, values, weights, count, total, self->places + i * self->knots);
    }
    return g_steal_pointer(&self);
}

void marginals_free(Marginals *marginals)
{
    if (marginals)
        FREE_ALL(marginals->places, marginals);
}

void marginals_pack(Marginals **place, Pack *pack)
{
    const bool present = pack_presence(pack, *place);
    if (pack->reading) {
        marginals_free(*place);
        *place = present ? g_new0(Marginals, 1) : NULL;
    }
    if (!present)
        return;
    PACK(pack, (*place)->dim);
    PACK(pack, (*place)->knots);
    PACK(pack, (*place)->reach);
    pack_doubles(pack, &(*place)->places, (*place)->dim * (*place)->knots);
}

double marginals_place(const Marginals *marginals, size_t axis, double score)
{
    const double *places = marginals->places + axis * marginals->knots;
    const double position = (score + marginals->reach) / spacing(marginals);
    const size_t k = fmin(fmax(position, 0), (double)(marginals->knots - 2));
    return places[k] + (position - (double)k) * (places[k + 1] - places[k]);
}

double marginals_score(const Marginals *marginals, size_t axis, double x, double *derivative)
{
    const double *places = marginals->places + axis * marginals->knots;
    size_t low = 0;
    for (size_t high = marginals->knots - 1; low + 1 < high;) {
        const size_t middle = (low + high) / 2;
        *(places[middle] <= x ? &low : &high) = middle;
    }
    *derivative = spacing(marginals) / (places[low + 1] - places[low]);
    return (double)low * spacing(marginals) - marginals->reach + (x - places[low]) * *derivative;
}

double marginals_scores(const Marginals *marginals, const double *x, double *scores)
{
    double log_jacobian = 0, derivative = 0;
    for (size_t i = 0; i < marginals->dim; i++) {
        scores[i] = marginals_score(marginals, i, x[i], &derivative);
        log_jacobian += log(derivative);
    }
    return log_jacobian;
}

double marginals_log_density(const Marginals *marginals, size_t axis, double x)
{
    double derivative = 0;
    const double score = marginals_score(marginals, axis, x, &derivative);
    return log(derivative) - square(score) / 2;
}
