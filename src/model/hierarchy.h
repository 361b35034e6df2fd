/* Hierarchical priors, such as theta = normal(mu, tau), and the coordinates that remove their funnels.
 *
 * Let u be an element on its axis: theta, or the logarithm of its distance from a bound. Its prior has a location mu
 * and a scale tau that depend on other parameters, and the rest of the posterior acts on it about as one measurement y
 * of precision p would. Samplers then move in
 *
 *     z = (u - m) / s,    1 / s^2 = 1 / tau^2 + p,    m = s^2 (mu / tau^2 + p y)
 *
 * which is non-centred where tau is small and centred where it is large. Any p and y give a valid change of variables,
 * so poor ones cost only time. */
#pragma once

#include "base/pack.h"
#include "model/target.h"

typedef struct LevelFormulas LevelFormulas;

/* One line of [params]. */
typedef struct {
    const char *name;
    size_t first, length; /* in theta */
    bool location_moves;

    bool active;   /* if not, its elements stay centred, at no cost */
    bool relative; /* the data fix u - mu rather than u, as when two sets of effects share a mean; y measures that */
    double *precisions, *pulls; /* p and p y, for each element */

    double *locations, *scales, *centres, *widths; /* mu, tau, m and s, at the latest level_locate */
    double *elements;                              /* room for u */
    LevelFormulas *formulas;                       /* NULL for a multiplied level */
    size_t multiplier;                             /* its tau, in theta */
} Level;

struct Hierarchy {
    size_t count;
    size_t multiplied; /* the first so many are vectors that the model may multiply by a scale; see multiplier.c */
    Level levels[];    /* each after those that it depends on */
};

/* NULL if no prior's scale depends on a parameter. No level is active at first. */
Hierarchy *hierarchy_find(const Target *target);
/* Adds to the target's hierarchy, which may be NULL, a level for each vector that some scale might multiply. Only
 * gradients can show whether one does, and which. */
void hierarchy_add_multiplied(Target *target);
bool hierarchy_may_multiply(const Target *target, size_t column);
void hierarchy_free(Hierarchy *hierarchy);

/* These take NULL too. */
bool hierarchy_is_active(const Hierarchy *hierarchy);
void hierarchy_pack(Hierarchy *hierarchy, Pack *pack);
GBytes *hierarchy_save(Hierarchy *hierarchy);
void hierarchy_restore(Hierarchy *hierarchy, GBytes *saved);

/* Activates every level but the multiplied ones, with p = 0. */
void hierarchy_non_centre(Hierarchy *hierarchy);

/* After a map through a Space: whether every element's width still spans many doubles. If not, theta has lost z. */
bool hierarchy_is_resolved(const Hierarchy *hierarchy);

#define UNRESOLVED_ADVICE                                                                                              \
    "A prior's scale gets so small that its elements round to its location. Keep that scale above 1e-12 of the "       \
    "location, or sample z = normal(0, 1) and put location + scale * z in [model]."

/* Reads only the parameters that the level depends on. Returns the sum of ln s. */
double level_locate(Level *level, const double *theta);

/* After level_locate. Takes the elements' u and a log density's gradient by them, and adds `sign` times what the other
 * parameters gain through m, s and the Jacobian to `gradient`. */
void level_chain(Level *level, const double *theta, const double *u, const double *by_u, double sign, double *gradient);

/* Sets the marks of the parameters that the level depends on. */
void level_mark_parents(const Level *level, bool *marks);

/* The log prior of its elements. */
double level_log_prior(Level *level, const double *theta);

/* After level_locate: the mean share of an element's precision that the data give. */
double level_data_share(const Level *level);

/* With a greater share than this the funnel is too slight to be worth the arithmetic. */
#define CENTRED_SHARE 0.9
