#pragma once

#include "numeric/surrogate.h"

/* Looks for a plane with the possible points on one side and most impossible ones on the other. */
void surrogate_find_wall(Surrogate *surrogate, const double *possible, size_t possible_count, const double *impossible,
                         size_t impossible_count);
