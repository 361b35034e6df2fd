/* Chains on a specimen, moved by the stepper of a real run under one frozen kernel. */
#pragma once

#include "engine/stepper.h"
#include "specimen.h"

enum { RIG_CHAINS = 128 };

typedef struct Rig Rig;

/* A kernel and how it is tuned. */
typedef struct {
    const char *name;
    const Specimen *specimen;
    void (*tune)(Rig *rig); /* sets the rig's round */
    int variant;            /* for `tune` */
    const char *settings;   /* further lines of the config, or NULL */
    double transitions;     /* for each check of the quick form */
    enum {
        REVERSIBLE,
        COMPOSITE, /* reversible moves in a fixed order, which keeps the posterior but not detailed balance */
        EXTENDED,  /* its state is more than the point, so it needs a burn-in even from an exact draw */
    } kind;
} Subject;

struct Rig {
    const Subject *subject;
    Config *config;
    Target *target;
    Random random; /* for exact draws */
    Chain *chains;
    Stepper *stepper;
    Assignment assignment;
};

Rig *rig_open(const Subject *subject);
void rig_free(Rig *rig);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Rig, rig_free)

/* A `tune` that runs the real warm-up of the config's method until it freezes a kernel. */
void rig_warm_up(Rig *rig);

/* Puts every chain on a fresh exact draw. */
void rig_scatter(Rig *rig);

void rig_advance(Rig *rig, int64_t transitions);
void rig_features(const Rig *rig, double features[RIG_CHAINS][MOST_FEATURES]);

/* Every kernel and move, ending with a zeroed one. */
extern const Subject subjects[];
