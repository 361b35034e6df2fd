/* What a run will need, roughly. */
#pragma once

#include "sampler/method.h"

typedef struct {
    double calls;
    double file_bytes, disk_bytes; /* at the end, and at the peak */
    double rank_bytes;             /* of memory: for any rank, */
    double chain_bytes;            /* more for each chain that it runs, */
    double leader_bytes;           /* and more for rank 0 */
} Forecast;

/* Call it once the likelihood has been tried, since this process stands for a rank. */
Forecast forecast_run(const MethodContext *context, bool with_trajectories);

/* What the user may still write in the folder of `path`. Quotas do not show. */
double forecast_free_bytes(const char *path);
