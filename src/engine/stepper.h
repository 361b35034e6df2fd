/* Moves one rank's chains through a round, a batch of evaluations at a time. */
#pragma once

#include "engine/recorder.h"
#include "sampler/method.h"

/* A round, and which of its transitions become draws. */
typedef struct {
    Round round;
    int64_t first_iteration; /* transitions of earlier rounds of this kind */
    int64_t stride;          /* every so many are stored; 0 for none */
} Assignment;

void assignment_pack(Assignment *assignment, Pack *pack);

typedef struct Stepper Stepper;

/* For `slots` chains. `recorder` may be NULL if nothing is stored. */
Stepper *stepper_new(Target *target, Recorder *recorder, size_t slots);
void stepper_free(Stepper *stepper);

/* The round's kernel, which is kept until the tuning changes. NULL for a search. */
const Kernel *stepper_kernel(Stepper *stepper, const Round *round);

/* Takes up the chains where they are in the round. Slot s is `chains[s * spacing]`. */
void stepper_begin(Stepper *stepper, const Assignment *assignment, Chain *chains, size_t spacing);

bool stepper_is_done(const Stepper *stepper);
bool stepper_advance(Stepper *stepper, GError **error);
