/* A linear map from whitened coordinates z, in which the posterior is about as wide as a standard normal, to a
 * sampler's coordinates: x = scale * L R z. R is symmetric. It stretches a few orthonormal directions and leaves the
 * rest alone, so rank 0 is a diagonal metric and rank `dim` a dense one. L is a sparse shear, and mostly the identity.
 */
#pragma once

#include "base/pack.h"
#include "numeric/dense.h"

/* Vectors that a metric reads or writes are padded with zeros to whole Quads. Wider ones would straddle cache lines,
 * because a walker's scratch cannot be aligned. */
enum { QUAD = 4 };
typedef double Quad __attribute__((vector_size(QUAD * sizeof(double)), aligned(sizeof(double)), may_alias));

static inline size_t quad_padded(size_t count)
{
    return (count + QUAD - 1) / QUAD * QUAD;
}

ALWAYS_INLINE double quad_total(const Quad *sums)
{
    return ((*sums)[0] + (*sums)[2]) + ((*sums)[1] + (*sums)[3]);
}

/* L adds `slope` times the parent to the child. A parent's own edge comes before those of its children. */
typedef struct {
    size_t child, parent;
    double slope;
} MetricEdge;

typedef struct {
    size_t dim, padded, rank, edge_count;
    double *scale;      /* `padded` */
    double *directions; /* `rank` rows of `padded` */
    double *widths;     /* R's eigenvalue along each direction */
    double *matrix;     /* R itself, where that is quicker to apply; else NULL */
    MetricEdge *edges;
} Metric;

/* Copies its arguments. The rows of `directions` are `dim` long. */
Metric *metric_new(size_t dim, const double *scale, size_t rank, const double *directions, const double *widths);
void metric_free(Metric *metric);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Metric, metric_free)

/* Reading frees what `*metric` held. NULL comes back as NULL. */
void metric_pack(Metric **metric, Pack *pack);

static inline bool metric_is_diagonal(const Metric *metric)
{
    return !metric->rank && !metric->edge_count;
}

/* out = L R * vector, and its inverse. `out` must not be `vector`. */
void metric_stretch(const Metric *metric, const double *vector, double *out);
void metric_unstretch(const Metric *metric, const double *vector, double *out);

/* Their transposes, for gradients: the first whitens one, and spoils `vector`. */
void metric_pull(const Metric *metric, double *vector, double *out);
void metric_push(const Metric *metric, const double *vector, double *out);

/* ln |dx / dz|. */
double metric_log_volume(const Metric *metric);
