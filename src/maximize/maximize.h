/* The highest point of the posterior or of the likelihood, from a config. */
#pragma once

#include "config/config.h"
#include "maximize/profile.h"

typedef struct {
    bool likelihood_only; /* the priors then only say where the parameters may go */
    ProfileRequest profile;
} MaximizeRequest;

typedef struct {
    Target *target;
    bool likelihood_only;
    uint64_t seed;
    size_t starts, populations; /* none of those unless the search was global */
    Tally tally;

    Top top;
    double *row;     /* the schema's columns there */
    bool *on_bound;  /* for each parameter */
    ptrdiff_t spike; /* a parameter along which the density rises without limit, or -1 */
    Newton newton;
    GArray *others; /* Top: the lower maxima, highest first */
    Profile profile;
} Maximum;

/* Collective. Only rank 0 gets more than the target. On a failure every rank gets the error. */
bool maximize(Comm *comm, const Config *config, const MaximizeRequest *request, Maximum *maximum, GError **error);

void maximum_clear(Maximum *maximum);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Maximum, maximum_clear)
