/* Moves one rank's chains through a round, a batch of evaluations at a time. */
#pragma once

#include "engine/recorder.h"
#include "sampler/method.h"

/* A round, and which of its transitions become draws. */
typedef struct {
    Round round;
    int64_t first_iteration; /* transitions of earlier rounds of this kind */
    int64_t stride;          /* every so many are stored; 0 for none */
    int64_t likely_steps;    /* that later rounds are all but sure to add with the same tuning */
} Assignment;

void assignment_pack(Assignment *assignment, Pack *pack);

typedef struct Stepper Stepper;

/* For `slots` chains. `recorder` may be NULL if nothing is stored. */
Stepper *stepper_new(Target *target, Recorder *recorder, size_t slots);
void stepper_free(Stepper *stepper);

/* The round's kernel, which is kept until the tuning changes. NULL for a search. */
Kernel *stepper_kernel(Stepper *stepper, const Round *round);

/* Takes up the chains where they are in the round. */
void stepper_begin(Stepper *stepper, const Assignment *assignment, Chain *chains);
bool stepper_is_done(const Stepper *stepper);

/* What one chain needs next, which stays the same until it is told. Only for one with steps left. */
Evaluation stepper_ask(Stepper *stepper, size_t slot);
bool stepper_tell(Stepper *stepper, size_t slot, const Evaluation *result, GError **error);

/* The same for as many chains as are worth evaluating at once, which the second function does on this rank. */
const Evaluation *stepper_ask_batch(Stepper *stepper, size_t *count);
bool stepper_evaluate_batch(Stepper *stepper, GError **error);

/* From another thread, during that call: its results will be dropped, and the chains left waiting. */
void stepper_abandon(Stepper *stepper);
