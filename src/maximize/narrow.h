/* A peak may be so much narrower than its prior, as a cross-section of 3e-26 is under uniform(0, 1), that at every
 * start its term rounds all others away. No climb by differences works from there. */
#pragma once

#include "maximize/pool.h"

/* If that is so, finds such parameters one at a time, by comparisons alone, and moves every Point in `starts` close to
 * their peak. `spreads` are those of the starts. */
bool narrow_starts(Evaluations *pool, const double *spreads, GArray *starts);
