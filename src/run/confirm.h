/* Diagnostics from the stored draws, read back from the file. */
#pragma once

#include "parallel/comm.h"
#include "stats/estimate.h"
#include "store/writer.h"

/* Collective: the ranks share the parameters and derived quantities, and rank 0 gets their `estimates`. */
bool confirm_estimates(Comm *comm, Writer *writer, const RunHeader *header, int64_t draws, Estimate *estimates,
                       GError **error);

/* Collective: the same for one column alone. */
bool confirm_column(Comm *comm, Writer *writer, const RunHeader *header, int64_t draws, size_t column,
                    Estimate *estimates, GError **error);

/* Rank 0 only, after confirm_estimates. */
bool confirm_r_minus_1(Writer *writer, const RunHeader *header, int64_t draws, const Estimate *estimates, double *value,
                       GError **error);
