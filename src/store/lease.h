/* One job at a time on an output. The lease is a file beside it, with a heartbeat. Rank 0 holds it. */
#pragma once

#include "base/error.h"
#include "base/json.h"

typedef struct Lease Lease;

/* Bad input if another job is alive on `output`, or if it cannot be written. Leaves nothing behind on failure. */
Lease *lease_acquire(const char *output, GError **error);

/* Fails if another job has taken over, as it may after this one was suspended. Cheap. */
bool lease_check(const Lease *lease, GError **error);

void lease_release(Lease *lease);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Lease, lease_release)

/* Which attempt of which SLURM job this is; NULL outside one. */
json_t *lease_job(void);

/* Whether `job` is the present one, before it was requeued. */
bool lease_job_was_ours(const json_t *job);

/* The host of the job that is alive on `output`, or NULL if none is. Neither writes nor waits. */
char *lease_holder(const char *output);

/* A rank that crashes can write no checkpoint, so it adds its report to the lease's file, after the first line. */
char *lease_path(const char *output);
char *lease_crash_report(const char *output); /* NULL if there is none */
