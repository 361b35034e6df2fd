/* Sums in a fixed number of lanes, so that their order does not depend on an array's alignment. They are plain arrays,
 * which the compiler maps to whatever registers there are: GCC keeps a vector type that is wider than those in memory,
 * at a twentieth of the speed. */
#pragma once

#include "numeric/dense.h"

enum { LANES = 8 };
typedef double LaneSums[LANES];

#define FOR_LANES(lane) _Pragma("omp simd") for (int(lane) = 0; (lane) < LANES; (lane)++)

ALWAYS_INLINE double lanes_total(const LaneSums sums)
{
    return ((sums[0] + sums[4]) + (sums[2] + sums[6])) + ((sums[1] + sums[5]) + (sums[3] + sums[7]));
}
