/* What the command needs of a run beyond the library's public interface. */
#pragma once

#include <jansson.h>
#include <mcmc/mcmc.h>

#include "config/config.h"
#include "stats/estimate.h"

/* Collective. Stands in for reading the file and applying the settings. */
typedef Config *ConfigReader(const Team *team, void *data, GError **error);
void run_set_reader(mcmc_run *run, ConfigReader *reader, void *data);

/* The full estimates, or NULL if the run stopped or failed. They last as long as mcmc_message. */
const Estimate *run_estimates(const mcmc_run *run, const Schema **schema);

/* The record of a run that has estimates, on rank 0; otherwise NULL. It lasts as long as they do. */
const json_t *run_record(const mcmc_run *run);

/* Counts `max_time` from this reading of the clock, rather than from mcmc_sample. */
void run_set_began(mcmc_run *run, double began);

/* If the run is over while the likelihood is stuck in a call, mcmc_sample cannot return. `leave` is then called on
 * another thread, with the result in place, and must end the process. */
typedef void RunLeave(ExitStatus status, void *data);
void run_set_leave(mcmc_run *run, RunLeave *leave, void *data);
