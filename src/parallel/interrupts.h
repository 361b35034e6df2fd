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

/* Seconds from now in which to stop, by `max_time` (counted from `elapsed` seconds ago) or by the limit of the SLURM
 * job. Infinite if there is neither. */
double interrupts_time_allowed(const StopSettings *stop, double elapsed);
