#pragma once

/* How an evaluation went. Anything after OUTCOME_EVALUATED is a rejection that the run counts and reports. */
typedef enum {
    OUTCOME_PRIOR_REFUSED, /* no plugin was called */
    OUTCOME_EVALUATED,
    OUTCOME_NAN,
    OUTCOME_CRASHED,   /* only with on_error = reject */
    OUTCOME_TIMED_OUT, /* likewise */
    OUTCOME_COUNT,
} Outcome;
