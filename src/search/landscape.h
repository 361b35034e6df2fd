/* What the climbs and the populations have found together: the modes, who found each, and a first fit. */
#pragma once

#include "sampler/exchange.h"
#include "search/multistart.h"
#include "search/population.h"

typedef struct {
    int modes;              /* that the mixture has */
    int peaks;              /* separate summits, however light */
    double weighty;         /* modes that matter, with each order of exchangeable blocks counted */
    double effective_modes; /* of sorted blocks, by Kish's formula */
    bool many_modes;        /* more than a few of those */
    double unconfirmed;     /* the share of the mass in modes that only one of the searches found */
    bool evidence_differs;  /* no two populations agree on the highest ln Z */
    bool lone_summit;       /* only one search led to some summit that looks heavy */
    double lowest_typical;  /* a log density that most of the populations' mass lies above */
    Exchange symmetry;      /* if it has blocks, all that follows is sorted by it */
} LandscapeSummary;

struct Landscape {
    LandscapeSummary summary;
    Space *space;           /* SPACE_BOXED, with its seams where there is least mass */
    Mixture *mixture;       /* its modes are numbered from the heaviest; empty if no climb measured a width */
    WeightedPoints *points; /* the populations', in effective draws */
    GArray *log_densities;  /* of those, in `space` */
    GArray *starts;         /* rows of theta, one for each chain: in every weighty mode, and then by mass */
    GArray *shares;         /* of the mass, roughly, in each of the mixture's modes but the one for the outskirts */
};

Landscape *landscape_new(const Target *target);
void landscape_free(Landscape *landscape);
void landscape_pack(Landscape *landscape, Pack *pack);

typedef struct {
    const MethodContext *context;
    const Multistart *multistart;
    const GPtrArray *populations; /* finished */
    Exchange symmetry;
    bool is_rough; /* some axis has a plateau or many peaks */
} Finds;

/* The points at which the density is needed to tell the modes apart; perhaps none. */
GArray *landscape_probes(const Finds *finds);

/* From the results there. */
Landscape *landscape_from(const Finds *finds, const Points *probes);
