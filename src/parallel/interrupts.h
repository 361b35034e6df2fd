/* Reasons to stop early: signals and the clock. */
#pragma once

#include "config/settings.h"

typedef enum { INTERRUPT_NONE, INTERRUPT_TIME, INTERRUPT_WARNED, INTERRUPT_TERMINATED } Interrupt;

/* Between these two, USR1, TERM and INT only raise a flag. Calls may nest. */
void interrupts_catch(void);
void interrupts_release(void);

Interrupt interrupts_signalled(void);
/* Its number, or 0. USR1 yields to the others. It outlasts the release. */
int interrupts_last_signal(void);
const char *interrupt_explain(Interrupt interrupt);

/* By clock_seconds. */
typedef struct {
    double job_end, next_look;
} TimeLimit;

/* Returns the seconds from now in which to stop, by `max_time` (counted from `began`) or by the limit of the SLURM job.
 * Infinite if there is neither. */
double time_limit_start(TimeLimit *limit, const StopSettings *stop, double began);

/* Whether SLURM's limit has been moved, with the seconds that it now allows. It asks only now and then. */
bool time_limit_has_moved(TimeLimit *limit, double *seconds);
