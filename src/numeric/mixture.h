/* A mixture of Student-t densities. Each component has a core, and a wider copy with heavy tails. */
#pragma once

#include "base/pack.h"
#include "numeric/random.h"
#include "numeric/weighted_points.h"

/* The wide copies' share of the mass. */
#define MIXTURE_WIDE_SHARE 0.07

typedef struct {
    double weight;
    int mode; /* which of the posterior's modes it belongs to */
    double *mean;
    double *factor; /* the lower Cholesky factor of the scale matrix */
    bool is_fixed;  /* a fit keeps its shape, and leaves it a good share of its mode */
} Component;

typedef struct {
    size_t dim, count;
    double degrees; /* of the cores */
    Component *components;

    /* Set by mixture_prepare: */
    double *whiteners; /* dim rows of count * dim: each component's inverse factor, transposed */
    double *offsets;   /* each mean's whitened distance from the first */
    double *log_peaks; /* each component's weighted log density at its mean: core, then wide */
} Mixture;

/* The cores' degrees at first. They grow with the dimension, to match a normal density equally well in any. */
double mixture_most_degrees(size_t dim);

Mixture *mixture_new(size_t dim);
Mixture *mixture_copy(const Mixture *mixture);
void mixture_free(Mixture *mixture);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Mixture, mixture_free)

/* Returns false, adding nothing, if `scale` is not positive definite. */
bool mixture_add(Mixture *mixture, double weight, int mode, const double *mean, const double *scale);
void mixture_remove(Mixture *mixture, size_t index);

/* The summed weight of a mode's components, and a new one for them. */
double mixture_mode_weight(const Mixture *mixture, int mode);
void mixture_weigh_mode(Mixture *mixture, int mode, double weight);

/* Replaces a mode's components by copies of those that `other` has for it. */
void mixture_take_mode(Mixture *mixture, int mode, const Mixture *other);

/* Normalises the weights. Call it after any change, before the functions below. */
void mixture_prepare(Mixture *mixture);

void mixture_pack(Mixture *mixture, Pack *pack);

/* A component's scale matrix, to be freed with g_free. */
double *component_scale(const Component *component, size_t dim);

/* The mean and scale of one mode's components together, or of all for a negative mode. Returns their weight. */
double mixture_moments(const Mixture *mixture, int mode, double *mean, double *scale);

/* The squared whitened distance of each of `count` rows from each component. */
void mixture_distances(const Mixture *mixture, const double *rows, size_t count, double *distances);

/* The inverse scale of the component that is nearest to x, to be freed with g_free. NULL if it has none. */
double *mixture_nearest_precision(const Mixture *mixture, const double *x);

/* A part is a component's core or its wide copy: parts 2k and 2k + 1. From one row's distances, fills each part's
 * share of the density there, and returns the log density. */
double mixture_shares(const Mixture *mixture, const double *distances, double *shares);

void mixture_draw(const Mixture *mixture, Random *random, double *x);

/* A t-preconditioned Crank-Nicolson move, which is reversible under one part.
 * `size` is 1 for an independent draw. */
void mixture_crank_nicolson(const Mixture *mixture, size_t part, double distance, double size, Random *random,
                            const double *from, double *to);

/* Adds a normal step of `size` times a random component's factor. */
void mixture_walk(const Mixture *mixture, double size, Random *random, double *x);

/* Fits a mixture to a point set by weighted EM, and gives it more components where the point set can pay for them.
 * Starts from the mixture as it is, and stays near it where the point set is thin. Every mode keeps some weight. */
void mixture_fit(Mixture *mixture, const WeightedPoints *points, size_t most_components);
