/* The rule for whether points share a mode. Some of them are joined by their shortest spanning tree, and a link is cut
 * if the density along it dips well below both ends. What stays joined is one mode, however curved. */
#pragma once

#include "sampler/points.h"

enum { MOST_LANDMARKS = 800 }; /* of more points, only some are joined */

typedef struct ModeClusters ModeClusters;

/* `thetas` holds `count` rows; it and `log_densities` must outlive the result. */
ModeClusters *mode_clusters_new(const Target *target, const double *thetas, const double *log_densities, size_t count);
void mode_clusters_free(ModeClusters *clusters);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ModeClusters, mode_clusters_free)

/* The rows of theta at which the density is needed. */
GArray *mode_clusters_probes(const ModeClusters *clusters);

/* Takes the results there. The functions below need that. */
void mode_clusters_cut(ModeClusters *clusters, const Points *probes);

/* The mode of the nearest landmark, named by one of its landmarks. */
size_t mode_clusters_find(const ModeClusters *clusters, const double *theta);

/* The usual distance between neighbours along an axis of SPACE_BOXED. */
double mode_clusters_step(const ModeClusters *clusters, size_t axis);

/* Each mode's "weight" and the "log_density" and "location" of its highest point, heaviest first. */
json_t *mode_clusters_list(const ModeClusters *clusters);
