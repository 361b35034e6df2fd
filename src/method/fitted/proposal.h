/* A proposal fitted to the whole posterior: draws from a mixture, thinned by rejection towards a surrogate of the
 * posterior. Its density is known up to a constant, so the chain stays exact however poor the fit. */
#pragma once

#include "method/fitted/free_phases.h"
#include "method/fitted/surrogate.h"
#include "model/space.h"
#include "numeric/marginals.h"
#include "numeric/mixture.h"
#include "sampler/exchange.h"
#include "search/objective.h"

/* Only the heaviest modes can have a surrogate of their own. */
enum { PROPOSAL_SURROGATES = 3 };

typedef struct {
    Target *target;
    Space *space; /* SPACE_BOXED */
    Mixture *mixture;
    int modes;
    bool shares_surrogate; /* among the modes; otherwise each is a region with its own */
    Exchange symmetry;     /* x is the place of theta with these blocks sorted, and each proposal shuffles them */

    /* A copula may take a share from the mixture: a mixture of the coordinates' normal scores, which suits plateaus. */
    Marginals *marginals; /* or NULL */
    Mixture *scores;
    double copula_share;
    Marginals *prior_marginals; /* for redraws; or NULL */
    GArray *free_phases;        /* FreePhase */

    Surrogate *surrogates[PROPOSAL_SURROGATES]; /* of the log density less its known part; NULL where none serves */
    double ceiling;                             /* no surrogate is believed above this log density */
    double log_mass;                            /* of the surrogate posterior, over that of the mixture */
    double heat;     /* the surrogate's log density is scaled by 1 - heat, about the ceiling */
    double hmc_step; /* of a leapfrog on the surrogates */
    double log_cap;  /* on the importance weights that give the evidence; may be infinite */
    double envelope; /* about how many draws are thinned to one */
} Proposal;

Proposal *proposal_new(Target *target);
void proposal_free(Proposal *proposal);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Proposal, proposal_free)

void proposal_pack(Proposal *proposal, Pack *pack);

static inline int proposal_region(const Proposal *proposal, int mode)
{
    return proposal->shares_surrogate ? 0 : mode;
}

/* How many regions can have a surrogate. */
static inline int proposal_screened_regions(const Proposal *proposal)
{
    return proposal->shares_surrogate ? 1 : MIN(proposal->modes, PROPOSAL_SURROGATES);
}

/* NULL if none serves that mode. */
static inline const Surrogate *proposal_surrogate(const Proposal *proposal, int mode)
{
    const int region = proposal_region(proposal, mode);
    return region < PROPOSAL_SURROGATES ? proposal->surrogates[region] : NULL;
}

bool proposal_has_surrogate(const Proposal *proposal);

/* Between theta and x. Both return ln |d theta / d x|. An x that is not sorted gives a theta that the prior refuses. */
double proposal_locate(const Proposal *proposal, const double *theta, double *x);
double proposal_place(const Proposal *proposal, Random *random, const double *x, double *theta);

/* Fills x, and returns the point's log density in those coordinates. */
static inline double proposal_locate_point(const Proposal *proposal, const Point *point, double *x)
{
    return point_log_density(point) + proposal_locate(proposal, point->theta, x);
}

void proposal_draw_unthinned(const Proposal *proposal, Random *random, double *x);

/* The gradient at x of the prior and the Jacobian, which cost no call. */
void proposal_known_gradient(const Proposal *proposal, const double *x, double *gradient);

/* What the proposal says of a point. */
typedef struct {
    double log_known;      /* the prior and the Jacobian, which cost no call; -INFINITY outside the support */
    double log_mixture;    /* with the copula */
    double log_components; /* without it */
    double log_surrogate;  /* with the known part, and heated, but free to pass the ceiling */
    double log_ratio;      /* the surrogate posterior over the mixture; 0 where there is no surrogate */
    double lift;           /* that ratio plus a floor, so that no region is shut out; 0 outside the support */
    int mode;
} Weighing;

void proposal_weigh(const Proposal *proposal, const double *rows, size_t count, Weighing *weighings);

/* The chance that a draw from the mixture is kept. */
static inline double proposal_keeps(const Proposal *proposal, const Weighing *weighing)
{
    return fmin(1, weighing->lift / proposal->envelope);
}

/* Up to a constant. */
static inline double proposal_log_density(const Proposal *proposal, const Weighing *weighing)
{
    return weighing->log_mixture + log(proposal_keeps(proposal, weighing));
}

/* How draws have gone. The kept over the tried estimates the constant that normalises the proposal. */
typedef struct {
    double tried, kept, kept_squared;
} Thinning;

/* Adds to `thinning`. Returns false, rarely and regardless of any chain's state, if no draw is kept. */
bool proposal_draw(const Proposal *proposal, Random *random, double *x, Weighing *weighing, Thinning *thinning);

/* A Hamiltonian trajectory on the surrogate posterior costs no call, and follows a ridge to places that the mixture
 * does not reach. This is one such Metropolis step from x, reversible under the mixture times the lift and the tilt.
 * `here` is x's weighing, and moves with it. Returns the chance of acceptance that the leapfrog's error alone would
 * give, to tune the step by, or NaN. */
double surrogate_hmc(const Proposal *proposal, Tilt tilt, Random *random, double *x, Weighing *here);

/* About how many multiplications one leapfrog step takes. */
double hmc_step_cost(const Proposal *proposal);
