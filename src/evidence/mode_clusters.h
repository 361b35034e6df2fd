/* Finds the modes among draws. Some of the draws are joined by their shortest spanning tree, and a link is cut if the
 * density along it dips well below both ends. What stays joined is an island, however curved. */
#pragma once

#include "model/target.h"

typedef struct Islands Islands;

/* `thetas` holds `count` rows; it and `log_densities` must outlive the result. */
Islands *islands_new(const Target *target, const double *thetas, const double *log_densities, size_t count);
void islands_free(Islands *islands);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Islands, islands_free)

/* The rows of theta at which the density is needed. */
GArray *islands_soundings(const Islands *islands);

/* From the log densities there: each island's "weight" and the "log_density" and "location" of its highest draw,
 * heaviest first. */
json_t *islands_list(const Islands *islands, const double *depths);
