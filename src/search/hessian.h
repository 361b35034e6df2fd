/* Measures the gradient and the curvature at a point by differences, over several rounds of probes. The differences are
 * taken along axes that the last estimate makes round, and are long enough to see past a solver's jitter. */
#pragma once

#include "search/objective.h"

typedef struct {
    double size; /* of the forward step; the other is as long, backwards, or twice as long beside a wall */
    double forward, other;
    int attempts;
    bool one_sided, met_wall, at_limit, settled;
    bool flat; /* as far out as was tried */
} Stencil;

typedef struct {
    size_t dim;
    double *axes; /* lower triangular rows */
    GArray *stencils;
    double drop;     /* the second difference to aim for */
    size_t next_row; /* of the cross terms; 0 while the stencils are being sized */
    double *measured;
    double jitter; /* the size of the noise in the heights */
    bool clean;    /* from survey_result: no wall was met, and nothing curves upwards */
} Survey;

/* Takes `axes`. */
Survey *survey_new(size_t dim, double *axes, double drop);
void survey_free(Survey *survey);

/* `*survey` may be NULL. */
void survey_pack(Survey **place, size_t dim, Pack *pack);

void survey_ask(Survey *survey, const Terrain *terrain, const double *x, GArray *thetas);

/* Takes the heights of the probes asked for. Returns true when the survey is complete. */
bool survey_tell(Survey *survey, double height, const double *heights);

/* Makes the curvature positive definite. Returns how far it was from round along the survey's axes, as the largest
 * ratio of variances either way; infinite if there is an axis with none. */
double survey_result(Survey *survey, const Terrain *terrain, const double *x, double height, double *gradient,
                     double *curvature);
