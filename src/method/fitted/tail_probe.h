/* Tests the surrogates where the posterior ends. A thin tail that bends away holds too little mass for the fit's rounds
 * to follow it, and chains that share the proposal would then all miss it together. */
#pragma once

#include "method/fitted/learner.h"

/* Each parameter has two ends. One stays open while its probes get further, or surprise the surrogates. */
typedef struct {
    int rounds;    /* since all ends were open */
    bool revised;  /* the surrogates, in any of them */
    GArray *open;  /* size_t: twice the parameter's index, plus 1 for its upper end */
    GArray *asked; /* size_t: the end of each point in the round */
} TailProbe;

TailProbe tail_probe_new(void);
void tail_probe_clear(TailProbe *tail_probe);
void tail_probe_pack(TailProbe *tail_probe, Pack *pack);

void tail_probe_open(TailProbe *tail_probe, const Learner *learner);

/* Plans a round of probes on the surrogate posterior's ridge, far out towards each open end. Returns how many, or 0 if
 * there is nothing more to learn. */
size_t tail_probe_plan(TailProbe *tail_probe, Learner *learner, const MethodContext *context, Round *round);

/* Closes the ends that brought no news, and revises the surrogates after a surprise. */
void tail_probe_learn(TailProbe *tail_probe, Learner *learner, const MethodContext *context);
