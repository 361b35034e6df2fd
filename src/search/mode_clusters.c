#include "search/mode_clusters.h"

#include <gsl/gsl_sort.h>

#include "model/space.h"
#include "numeric/dense.h"
#include "numeric/moments.h"

static const double DEEP_VALLEY = 2.5; /* in log density, below the lower end of a link */
static const double LONG_LINK = 6;     /* in squared length */
enum {
    STRAY_SHARE = 300,  /* under one landmark in so many are a stray part of some tail */
    FEWEST_PROBED = 20, /* the longest links, and any other that is long beside the median */
    MOST_PROBED = 150,
    PROBES = 3, /* along each, unevenly, so that evenly spaced modes cannot lie under them all */
};

/* Landmarks are every `stride`th draw. Each but the first has a link to its parent. */
struct ModeClusters {
    const double *thetas, *log_densities;
    size_t count, landmarks, stride, probed;
    Space *space;
    double *rows, *inverse_widths;
    size_t *parents, *longest; /* once cut, each parent is the landmark that names its mode */
};

static const double *landmark(const ModeClusters *self, size_t index)
{
    return self->rows + index * self->stride * self->space->dim;
}

static double difference(const ModeClusters *self, size_t i, const double *a, const double *b)
{
    const Axis *axis = &self->space->axes[i];
    return axis->kind == AXIS_PERIODIC ? remainder(a[i] - b[i], axis->upper - axis->lower) : a[i] - b[i];
}

static double distance(const ModeClusters *self, const double *a, const double *b)
{
    double total = 0;
    for (size_t i = 0; i < self->space->dim; i++)
        total += square(difference(self, i, a, b) * self->inverse_widths[i]);
    return total;
}

/* Prim's algorithm. */
static void span(ModeClusters *self)
{
    g_autofree double *lengths = dense_new(self->landmarks);
    g_autofree bool *joined = g_new0(bool, self->landmarks);
    for (size_t newest = 0, left = self->landmarks - 1; left; left--) {
        joined[newest] = true;
        size_t nearest = 0;
        for (size_t l = 1; l < self->landmarks; l++) {
            if (joined[l])
                continue;
            const double length = distance(self, landmark(self, l), landmark(self, newest));
            if (!newest || length < lengths[l]) {
                lengths[l] = length;
                self->parents[l] = newest;
            }
            nearest = !nearest || lengths[l] < lengths[nearest] ? l : nearest;
        }
        newest = nearest;
    }
    lengths[0] = -1;
    gsl_sort_largest_index(self->longest, self->landmarks, lengths, 1, self->landmarks);
    const double median = lengths[self->longest[self->landmarks / 2]];
    self->probed = MIN(self->landmarks - 1, MOST_PROBED);
    while (self->probed > FEWEST_PROBED && lengths[self->longest[self->probed - 1]] < LONG_LINK * median)
        self->probed--;
}

/* Most links lie within a mode, so they give its widths, which the spread of all draws does not. */
static void rescale(ModeClusters *self)
{
    g_autofree double *steps = dense_new(self->landmarks);
    for (size_t i = 0; i < self->space->dim; i++) {
        size_t count = 0;
        for (size_t l = 1; l < self->landmarks; l++) {
            steps[count] = fabs(difference(self, i, landmark(self, l), landmark(self, self->parents[l])));
            count += steps[count] > 0;
        }
        if (count)
            self->inverse_widths[i] = 1 / dense_median(steps, count);
    }
}

ModeClusters *mode_clusters_new(const Target *target, const double *thetas, const double *log_densities, size_t count)
{
    const size_t dim = target->dim, stride = (count + MOST_LANDMARKS - 1) / MOST_LANDMARKS, landmarks = count / stride;
    ModeClusters *self = g_new(ModeClusters, 1);
    *self = (ModeClusters){thetas,
                           log_densities,
                           count,
                           landmarks,
                           stride,
                           .space = space_new(target, SPACE_BOXED),
                           .rows = dense_new(count * dim),
                           .inverse_widths = dense_new(dim),
                           .parents = g_new0(size_t, landmarks),
                           .longest = g_new(size_t, landmarks)};
    for (size_t r = 0; r < count; r++)
        space_from_theta(self->space, thetas + r * dim, self->rows + r * dim);
    g_autofree double *means = dense_new(dim);
    column_moments(self->rows, count, dim, means, self->inverse_widths);
    for (size_t i = 0; i < dim; i++)
        self->inverse_widths[i] = self->inverse_widths[i] > 0 ? 1 / self->inverse_widths[i] : 0;
    span(self);
    rescale(self);
    span(self);
    return self;
}

GArray *mode_clusters_probes(const ModeClusters *clusters)
{
    const size_t dim = clusters->space->dim;
    GArray *thetas = g_array_new(FALSE, FALSE, sizeof(double));
    g_autofree double *x = dense_new(dim), *theta = dense_new(dim);
    for (size_t s = 0; s < clusters->probed * PROBES; s++) {
        const size_t link = clusters->longest[s / PROBES];
        const double *from = landmark(clusters, link), *to = landmark(clusters, clusters->parents[link]);
        for (size_t i = 0; i < dim; i++)
            x[i] = from[i] + difference(clusters, i, to, from) * fmod((double)(s % PROBES + 1) * M_SQRT2, 1);
        space_to_theta(clusters->space, x, theta);
        g_array_append_vals(thetas, theta, dim);
    }
    return thetas;
}

void mode_clusters_cut(ModeClusters *clusters, const Points *probes)
{
    const ModeClusters *self = clusters;
    size_t *roots = self->parents;
    for (size_t s = 0; s < self->probed * PROBES; s++) {
        const size_t link = self->longest[s / PROBES];
        const double lower_end =
            fmin(self->log_densities[link * self->stride], self->log_densities[self->parents[link] * self->stride]);
        if (point_log_density(points_at(probes, s)) < lower_end - DEEP_VALLEY)
            roots[link] = link;
    }
    for (size_t l = 0; l < self->landmarks; l++)
        while (roots[l] != roots[roots[l]])
            roots[l] = roots[roots[l]];
}

/* With `sizes`, strays are passed over. */
static size_t cluster_of(const ModeClusters *self, const size_t *sizes, const double *x)
{
    const size_t *roots = self->parents;
    size_t cluster = 0;
    double least = INFINITY;
    for (size_t l = 0; l < self->landmarks; l++) {
        const double length =
            sizes && sizes[roots[l]] * STRAY_SHARE < self->landmarks ? INFINITY : distance(self, x, landmark(self, l));
        if (length < least) {
            least = length;
            cluster = roots[l];
        }
    }
    return cluster;
}

size_t mode_clusters_find(const ModeClusters *clusters, const double *theta)
{
    g_autofree double *x = dense_new(clusters->space->dim);
    space_from_theta(clusters->space, theta, x);
    return cluster_of(clusters, NULL, x);
}

double mode_clusters_step(const ModeClusters *clusters, size_t axis)
{
    return clusters->inverse_widths[axis] > 0 ? 1 / clusters->inverse_widths[axis] : 0;
}

static json_t *describe(const ModeClusters *self, double weight, size_t summit)
{
    json_t *location = json_array();
    for (size_t i = 0; i < self->space->dim; i++)
        json_array_append_new(location, json_from_double(self->thetas[summit * self->space->dim + i]));
    return json_pack("{s:f, s:o, s:o}", "weight", weight, "log_density", json_from_double(self->log_densities[summit]),
                     "location", location);
}

json_t *mode_clusters_list(const ModeClusters *clusters)
{
    const size_t landmarks = clusters->landmarks;
    g_autofree size_t *sizes = g_new0(size_t, landmarks);
    g_autofree size_t *summits = g_new0(size_t, landmarks), *order = g_new(size_t, landmarks);
    g_autofree double *members = dense_new(landmarks);
    for (size_t l = 0; l < landmarks; l++)
        sizes[clusters->parents[l]]++;
    for (size_t r = 0; r < clusters->count; r++) {
        const size_t cluster = cluster_of(clusters, sizes, clusters->rows + r * clusters->space->dim);
        if (!members[cluster]++ || clusters->log_densities[r] > clusters->log_densities[summits[cluster]])
            summits[cluster] = r;
    }
    gsl_sort_index(order, members, 1, landmarks);
    json_t *list = json_array();
    for (size_t l = landmarks; l-- > 0 && members[order[l]] > 0;)
        json_array_append_new(list, describe(clusters, members[order[l]] / (double)clusters->count, summits[order[l]]));
    return list;
}

void mode_clusters_free(ModeClusters *clusters)
{
    FREE_ALL(clusters->space, clusters->rows, clusters->inverse_widths, clusters->parents, clusters->longest, clusters);
}
