/* Theta maps to unbounded x, and that to white z. There the density is a mixture, or in many dimensions a normal one.
 */
#include "evidence/bridge_proposal.h"

#include <string.h>

#include "model/space.h"
#include "numeric/dense.h"
#include "numeric/mixture.h"
#include "numeric/moments.h"
#include "sampler/metric_fit.h"
#include "sampler/points.h"

static const double GRADIENT_REACH = 10; /* times the spread of the draws, which are few */
/* Beyond these a dense scale matrix costs too much, with a metric and without. */
enum { DENSE_WITH_METRIC = 64, DENSE_WITHOUT = 500, FITTING_PASSES = 3 };

struct BridgeProposal {
    size_t dim;
    Space *space;
    const Metric *metric;
    Metric *own_metric;
    double *origin;           /* in x */
    double *centres, *widths; /* after the metric */
    double log_volume;        /* ln |dx / dz| */
    Mixture *mixture;
    double *x, *bent, *straight; /* padded */
};

/* Returns ln |d theta / d z|. */
static double whiten(const BridgeProposal *self, const double *theta, double *z)
{
    const double log_jacobian = space_from_theta(self->space, theta, self->x);
    for (size_t i = 0; i < self->dim; i++)
        self->bent[i] = (self->x[i] - self->origin[i]) / (self->metric ? self->metric->scale[i] : 1);
    if (self->metric)
        metric_unstretch(self->metric, self->bent, self->straight);
    const double *straight = self->metric ? self->straight : self->bent;
    for (size_t i = 0; i < self->dim; i++)
        z[i] = (straight[i] - self->centres[i]) / self->widths[i];
    return log_jacobian + self->log_volume;
}

/* The inverse, or -INFINITY if there is none. */
static double colour(const BridgeProposal *self, const double *z, double *theta)
{
    for (size_t i = 0; i < self->dim; i++)
        self->straight[i] = self->centres[i] + self->widths[i] * z[i];
    if (self->metric)
        metric_stretch(self->metric, self->straight, self->bent);
    for (size_t i = 0; i < self->dim; i++)
        self->x[i] = self->origin[i] + (self->metric ? self->metric->scale[i] * self->bent[i] : self->straight[i]);
    bool inside = space_wrap(self->space, self->x);
    const double log_jacobian = space_to_theta(self->space, self->x, theta);
    for (size_t i = 0; i < self->dim; i++)
        inside &= axis_contains(&self->space->axes[i], theta[i]);
    if (!inside)
        space_to_theta(self->space, self->origin, theta);
    return inside ? log_jacobian + self->log_volume : -INFINITY;
}

/* Centres and scales the columns of `rows`, which become z. */
static void standardise(BridgeProposal *self, double *rows, size_t count)
{
    column_moments(rows, count, self->dim, self->centres, self->widths);
    for (size_t i = 0; i < self->dim; i++)
        self->log_volume += log(self->widths[i]);
    for (size_t r = 0; r < count; r++)
        for (size_t i = 0; i < self->dim; i++)
            rows[r * self->dim + i] = (rows[r * self->dim + i] - self->centres[i]) / self->widths[i];
}

static bool fit_mixture(BridgeProposal *self, const double *rows, size_t count, double weight, size_t most_components)
{
    const size_t dim = self->dim;
    g_autofree double *centre = dense_new(dim), *scale = dense_identity(dim);
    if (!self->metric) {
        dense_multiply_transposed(rows, rows, dim, count, dim, scale);
        for (size_t i = 0; i < dim * dim; i++)
            scale[i] /= (double)count;
    }
    self->mixture = mixture_new(dim);
    if (!mixture_add(self->mixture, 1, 0, centre, scale))
        return false;
    mixture_prepare(self->mixture);
    g_autoptr(WeightedPoints) points = weighted_new(dim);
    for (size_t r = 0; r < count; r++)
        weighted_add(points, rows + r * dim, weight);
    for (int pass = 0; pass < (most_components > 1 ? FITTING_PASSES : 1); pass++)
        mixture_fit(self->mixture, points, most_components);
    return true;
}

static BridgeProposal *bridge_proposal_begin(const Target *target, const double *thetas, size_t count)
{
    const size_t dim = target->dim, padded = quad_padded(dim);
    BridgeProposal *self = g_new(BridgeProposal, 1);
    *self = (BridgeProposal){.dim = dim,
                             .space = space_new(target, SPACE_UNBOUNDED),
                             .origin = dense_new(dim),
                             .centres = dense_new(dim),
                             .widths = dense_new(dim),
                             .x = dense_new(padded),
                             .bent = dense_new(padded),
                             .straight = dense_new(padded)};
    space_centre(self->space, thetas, count, dim);
    space_from_theta(self->space, thetas, self->origin);
    for (size_t i = 0; i < dim; i++)
        self->widths[i] = 1;
    return self;
}

static void take_metric(BridgeProposal *self, const Metric *metric)
{
    self->metric = metric;
    self->log_volume = metric ? metric_log_volume(metric) : 0;
}

static bool find_gradients(const BridgeProposal *self, Target *target, const double *thetas, GradientSamples *cloud)
{
    const size_t dim = self->dim;
    g_autoptr(Points) points = points_new(target);
    points->with_gradients = true;
    points_add(points, thetas, cloud->count);
    g_autoptr(GError) error = NULL;
    if (!points_evaluate_here(points, target, 0, cloud->count, &error))
        return false;
    for (size_t r = 0; r < cloud->count; r++) {
        memcpy(cloud->gradients + r * dim, points_gradient(points, r), dim * sizeof *thetas);
        space_from_theta(self->space, thetas + r * dim, cloud->positions + r * dim);
        space_pull_gradient(self->space, thetas + r * dim, cloud->gradients + r * dim);
    }
    return isfinite(dense_dot(cloud->gradients, cloud->gradients, cloud->count * dim));
}

BridgeProposal *bridge_proposal_from_gradients(Target *target, const double *thetas, size_t count)
{
    const size_t dim = target->dim;
    g_autoptr(BridgeProposal) self = bridge_proposal_begin(target, thetas, count);
    g_auto(GradientSamples) cloud = gradient_samples_new(dim, count);
    if (!find_gradients(self, target, thetas, &cloud))
        return NULL;
    g_autofree double *spreads = dense_new(dim);
    column_moments(cloud.gradients, count, dim, self->bent, spreads);
    column_moments(cloud.positions, count, dim, self->origin, spreads);
    self->own_metric = metric_fit(&cloud, METRIC_DENSE, GRADIENT_REACH, spreads);
    take_metric(self, self->own_metric);
    /* In white coordinates the mean gradient points from the draws' mean to the true one. */
    for (size_t i = 0; i < dim; i++)
        self->bent[i] *= self->metric->scale[i];
    metric_pull(self->metric, self->bent, self->straight);
    memcpy(self->centres, self->straight, dim * sizeof *self->centres);
    return isfinite(self->log_volume) ? g_steal_pointer(&self) : NULL;
}

BridgeProposal *bridge_proposal_new(const Target *target, const double *thetas, size_t count, double weight,
                                    const Metric *metric, size_t most_components)
{
    const size_t dim = target->dim;
    g_autoptr(BridgeProposal) self = bridge_proposal_begin(target, thetas, count);
    take_metric(self, metric);
    g_autofree double *rows = dense_new(count * dim);
    for (size_t r = 0; r < count; r++)
        whiten(self, thetas + r * dim, rows + r * dim);
    standardise(self, rows, count);
    const bool dense = dim <= (metric ? DENSE_WITH_METRIC : DENSE_WITHOUT);
    if (!isfinite(self->log_volume) || (dense && !fit_mixture(self, rows, count, weight, most_components)))
        return NULL;
    return g_steal_pointer(&self);
}

void bridge_proposal_free(BridgeProposal *bridge)
{
    g_clear_pointer(&bridge->mixture, mixture_free);
    metric_free(bridge->own_metric);
    FREE_ALL(bridge->space, bridge->origin, bridge->centres, bridge->widths, bridge->x, bridge->bent, bridge->straight,
             bridge);
}

static double log_density_of(const BridgeProposal *self, const double *z)
{
    if (!self->mixture)
        return -(dense_dot(z, z, self->dim) + (double)self->dim * log(2 * M_PI)) / 2;
    g_autofree double *distances = g_new(double, 3 * self->mixture->count);
    mixture_distances(self->mixture, z, 1, distances);
    return mixture_shares(self->mixture, distances, distances + self->mixture->count);
}

void bridge_proposal_log_densities(const BridgeProposal *bridge, const double *thetas, size_t count,
                                   double *log_densities)
{
    g_autofree double *z = dense_new(bridge->dim);
    for (size_t r = 0; r < count; r++) {
        const double log_jacobian = whiten(bridge, thetas + r * bridge->dim, z);
        log_densities[r] = log_density_of(bridge, z) - log_jacobian;
    }
}

void bridge_proposal_draw(const BridgeProposal *bridge, Random *random, size_t count, double *thetas,
                          double *log_densities)
{
    g_autofree double *z = dense_new(bridge->dim);
    for (size_t r = 0; r < count; r++) {
        if (bridge->mixture)
            mixture_draw(bridge->mixture, random, z);
        else
            random_normals(random, z, bridge->dim);
        log_densities[r] = log_density_of(bridge, z) - colour(bridge, z, thetas + r * bridge->dim);
    }
}
