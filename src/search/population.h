/* A population that contracts from the prior, one level of the likelihood at a time: subset simulation (Au and Beck
 * 2001). On each level the particles make Metropolis moves under the prior, above the level, and every state that they
 * pass through counts. Its weights are rough. It shows where the mass is, for an exact sampler to weigh. */
#pragma once

#include "numeric/mixture.h"
#include "sampler/points.h"
#include "search/scan.h"

typedef struct {
    double weight; /* while it lives, the steps spent there; afterwards, ln of the posterior mass that it stands for */
    double score;  /* the part of the log density that takes a call */
    double log_density;
    double theta[];
} Particle;

static inline size_t particle_size(const Target *target)
{
    return sizeof(Particle) + target->dim * sizeof(double);
}

static inline Particle *particle_at(const GArray *particles, size_t index)
{
    return (Particle *)(particles->data + index * g_array_get_element_size((GArray *)particles));
}

int particles_by_score(const void *a, const void *b);

typedef enum { JUMP_DIFFERENCE, JUMP_FEW_AXES, JUMP_CRANK_NICOLSON, JUMP_REDRAW, JUMP_KINDS } JumpKind;

/* What populations are told of the problem. It must outlive them. */
typedef struct {
    PriorRange range;
    AxisScan *scans;
} Ground;

typedef struct {
    size_t size, asked;
    int levels, steps, settling;
    bool done;
    double level, log_volume, log_evidence;
    double scales[JUMP_KINDS], tried[JUMP_KINDS], accepted[JUMP_KINDS];
} PopulationProgress;

/* One particle's chain on this level. */
typedef struct {
    size_t at; /* among the live */
    JumpKind kind;
    size_t axis;      /* the rugged one that it redraws, or the dimension */
    double log_prior; /* of the point asked for; NaN if none was */
} Trail;

typedef struct {
    const Ground *ground;
    PopulationProgress progress;
    Random random;
    GArray *live, *dead; /* Particles */
    GArray *redraws;     /* the highest Particles that were proposed along rugged axes, with the axis for a weight */
    GArray *trails;
    Space *space;           /* with its seams away from the donors */
    WeightedPoints *donors; /* the best points of the last level, whose differences make moves */
    Mixture *mixture;       /* fitted to those */
} Population;

Population *population_new(const Ground *ground, size_t size, Random random);
void population_free(Population *population);
void population_pack(Population *population, Pack *pack);

/* Appends the rows that it needs, and then takes their results from row `first` on. If few draws from the prior have
 * a finite density, it grows from the Points in `known`. */
void population_ask(Population *population, GArray *thetas);
void population_tell(Population *population, const Points *results, size_t first, const GArray *known);

/* The dead point of the highest density. */
const Particle *population_best(const Population *population);

void population_add_redraw(Population *population, const Point *point, double log_prior, size_t axis);

/* population_moves.c */

/* Sets the donors and the mixture from the live points from `first` on. */
void population_learn(Population *population, size_t first);

/* Fills `to`, and returns ln q(from | to) - ln q(to | from). */
double population_propose(Population *population, Trail *trail, const double *from, double *to);
