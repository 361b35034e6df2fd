/* Tells a finished climb's separate modes from summits on one plateau, as a log-uniform prior makes. */
#pragma once

#include "search/multistart.h"

/* Plans probes between the summits that matter. Returns false if there are under two of them. */
bool valleys_plan(const Multistart *multistart, Round *round);

/* How many modes those summits make. `points` hold the probes' results, or are NULL if none were planned. */
size_t valleys_count_modes(const Multistart *multistart, const Points *points);
