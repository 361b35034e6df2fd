/* One start's way up: quasi-Newton steps with gradients by differences, and a fresh survey when those falter. */
#pragma once

#include "search/hessian.h"

typedef enum {
    CLIMBER_SURVEYING,
    CLIMBER_SLOPING,   /* taking the gradient */
    CLIMBER_SEARCHING, /* along a line */
    CLIMBER_ARRIVED,   /* it expects no more gain; climber_confirm checks */
    CLIMBER_SUMMIT,
    CLIMBER_STALLED,
} ClimberStage;

typedef struct {
    ClimberStage stage;
    size_t hands; /* how many probes could be evaluated at once; with several, a line is searched in one round */
    int number;   /* for its owner */
    double height;
    double promise;     /* the gain expected of the next step */
    double recent_gain; /* a running mean of the last steps' */
    int steps, steps_since_survey, surveys, confirmations, failures;
    bool borrowed; /* the curvature comes from elsewhere, and its scale is yet to be seen */
    bool confirming, clean;
    double gain_since_survey, surprise, jitter;
    double size, best_size, best_total; /* in the line search */
    int trials;
} Ascent;

typedef struct {
    size_t dim;
    Ascent ascent;
    Point *point, *best_point;
    double *x, *gradient;
    double *curvature; /* downwards, without the barrier */
    double *step;      /* the line being searched, and afterwards the step taken */
    Survey *survey;
} Climber;

/* With `survey_first`, `curvature` only sets the scale of the first survey. */
Climber *climber_new(const Terrain *terrain, const Target *target, const Point *start, const double *curvature,
                     bool survey_first);
void climber_free(Climber *climber);

/* Reading creates the climber. */
void climber_pack(Climber **place, const Target *target, Pack *pack);

static inline bool climber_is_moving(const Climber *climber)
{
    return climber->ascent.stage < CLIMBER_ARRIVED;
}

/* Appends the probes that a moving climber needs, and then takes their results. */
void climber_ask(Climber *climber, const Terrain *terrain, GArray *thetas);
void climber_tell(Climber *climber, const Terrain *terrain, const Target *target, const Point *const *results,
                  size_t count);

/* Has a climber that has arrived measure the curvature, and go on if that shows more to gain. */
void climber_confirm(Climber *climber, const Terrain *terrain);

/* Laplace's approximation to the mass around the climber. */
double climber_log_mass(const Climber *climber, const Terrain *terrain);

/* The covariance of that approximation, to be freed with g_free. NULL if it has none. */
double *climber_covariance(const Climber *climber, const Terrain *terrain);

/* The squared distance of x in that covariance's units. */
double climber_distance(const Climber *climber, const Terrain *terrain, const double *x);
