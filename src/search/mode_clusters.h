/* The rule for whether points share a mode. Some of them are joined by their shortest spanning tree, and a link is cut
 * if the density along it dips well below both ends. What stays joined is one mode, however curved. */
#pragma once

#include "sampler/points.h"

typedef struct ModeClusters ModeClusters;

/* `thetas` holds `count` rows; it and `log_densities` must outlive the result. */
ModeClusters *mode_clusters_new(const Target *target, const double *thetas, const double *log_densities, size_t count);
void mode_clusters_free(ModeClusters *clusters);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ModeClusters, mode_clusters_free)

/* The rows of theta at which the density is needed. */
GArray *mode_clusters_probes(const ModeClusters *clusters);

/* From the results there: each mode's "weight" and the "log_density" and "location" of its highest point, heaviest
 * first. */
json_t *mode_clusters_list(const ModeClusters *clusters, const Points *probes);
