/* A peak on a rugged axis, such as a period, can fill too little of the prior for a population to find. So such an axis
 * is also scanned as finely as its bumps are narrow, as a periodogram would be, for climbs to start from. */
#pragma once

#include "search/population.h"

/* Appends the points that measure how fast the likelihood varies along each rugged axis. */
void fine_scan_ask_rates(Ground *ground, const Point *anchor, Random *random, GArray *thetas);

/* Takes their results. */
void fine_scan_tell_rates(Ground *ground, const Points *results);

/* Whether one of several like blocks, such as planets, has more bumps on its axis than a scan can afford. */
bool fine_scan_may_miss_a_block(const Ground *ground);

/* Appends the scan that goes with a finished population. Its points take their other parameters from the population's
 * best redraws, which vary enough that some will suit any peak. */
void fine_scan_ask(Population *population, GArray *thetas);

/* Takes the results from row `first` on, and leaves in `redraws` only the highest points that lie apart. */
void fine_scan_tell(Population *population, const Points *results, size_t first);
