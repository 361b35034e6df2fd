/* The numbers that decide how hard the search looks. Those of a single BFGS run are in bfgs.c and hessian.c. */
#pragma once

/* The climbs. */
enum {
    FEWEST_CLIMBS = 8,
    USUAL_CLIMBS = 32, /* these miss a basin that holds a quarter of the prior one time in ten thousand */
    CHAINS_OF_A_CLUSTER = 16,
    RANKS_OF_A_CLUSTER = 64,
    CLIMBS_FOR_A_MODE = 16,
    MOST_CLIMBS = 512,
    MOST_SUMMITS = 128,
    MOST_POLISHED = 8, /* more summits than this are no accident of where climbs stopped */
    LONGEST_TRAIL = 2000,
    TRIALS_FOR_A_GUESS = 4, /* idle ranks go on from a line search while one trial in so many is still out */
};
/* Of the calls that sampling is expected to take: the climbs after the first eight may spend this much, or
 * the second once they have found several peaks. */
static const double CLIMBING_SHARE = 0.5, SHARE_AMONG_MODES = 5;
static const double RIVAL_PEAK = 0.02; /* of the heaviest one's mass; lighter ones are often bumps on its tail */

/* The scan along each axis. */
enum {
    DEAR_SCAN_POINTS = 12, /* a plateau shows if it spans three of them */
    CHEAP_SCAN_POINTS = 32,
    RUGGED_BUMPS = 2,     /* so few points show this many further bumps only if there are many more */
    PRIOR_NUMBERS = 20000 /* drawn to find the prior's quantiles */
};
/* A bump stands this far above a dip, and by this share of its depth, since a solver's error grows far from the peak.
 */
static const double LEAST_BUMP = 0.02, BUMP_SHARE = 0.002;
static const double MOST_JITTER = 0.1; /* more noise than this may be steps in the likelihood, and excuses no bump */
/* Over a sixth of the prior, a plateau changes by less than a share of its depth, within these limits. Its axis must
 * fall by LEAST_FALL somewhere, or the parameter merely has no effect. */
static const double FLAT_SHARE = 0.04, LEAST_FLAT_CHANGE = 0.01, MOST_FLAT_CHANGE = 0.5, LEAST_FALL = 2;
/* A bump or plateau less deep than this may hold mass that NUTS would seldom visit. */
static const double NEAR_DEPTH = 12;

/* The population. */
/* Below this log density one term has rounded the others away, and levels mean nothing. A gradient can still lead in.
 */
static const double NO_DIGITS_LEFT = -1e15;
enum {
    SMOOTH_PARTICLES = 24,
    ROUGH_PARTICLES = 48, /* with a plateau or a rugged axis */
    CHEAP_FACTOR = 4,     /* on both, where calls are cheap */
    FEWEST_STEPS = 4,     /* of each particle on a level, */
    AXES_FOR_A_STEP = 4,  /* and one more for every so many parameters */
    FREE_TRIES = 30,      /* moves that the prior refuses cost no call */
    SETTLING_LEVELS = 3,  /* for a population that grows from a few points of finite density */
    WANDERING_LEVELS = 10,
    MOST_LEVELS = 400,  /* and ten for each parameter: an infinite spike has no last level */
    KEPT_POINTS = 1500, /* of a finished population */
};
static const double SURVIVING_SHARE = 0.25;
static const double REDRAW_SHARE = 0.15, RUGGED_REDRAW_SHARE = 0.3, SHARE_ON_RUGGED_AXES = 0.85;
static const double POPULATION_ACCEPTANCE = 0.3;
/* In ln(mass): points that weigh so much less than the evidence are forgotten. */
static const double FORGOTTEN_DEPTH = 13;
/* A point is kept with a chance that goes as this power of its weight. Unweighted, those kept are a heated posterior.
 */
static const double KEEPING_POWER = 0.25;

/* The fine scan of a rugged axis, for a population of ROUGH_PARTICLES. A rate is the inverse of the likelihood's
 * correlation length, in shares of the prior. */
enum {
    FINE_SCAN_POINTS = 5000, /* at most */
    FEWEST_FINE_POINTS = 150,
    FINE_SCAN_ANCHORS = 200,
    ANCHORS_AMONG_BLOCKS = 40, /* the lower ones fit the other blocks so badly that they drown a faint one's peak */
    /* A smaller population's scan misses a faint block one time in five, so two may agree without it. */
    PARTICLES_FOR_A_FAINT_BLOCK = 2 * ROUGH_PARTICLES,
    KEPT_REDRAWS = 1000,
    PARTICLES_FOR_A_CLIMB = 6,
    MOST_REDRAW_CLIMBS = 100,
};
static const double PEAK_WIDTH = 4; /* in correlation lengths, as in a periodogram */
static const double FINE_SCAN_DENSITY =
    14; /* points for a unit of rate: some 19 on a peak, of which about one in four has a phase that suits the peak */

/* Comparing the populations. */
enum {
    MOST_DEAR_POPULATIONS = 6, /* after the first two, each is twice as large as the last */
    MOST_CHEAP_POPULATIONS = 7,
    PARTICLES_FOR_A_MODE = 32,
    LANDMARKS_OF_A_POPULATION = 150,
    MOST_SEEDED_MODES = 128,
    SHAPED_PARAMETERS = 24, /* as many as a smooth population has particles */
};
/* The share of the mass in modes that one population alone found estimates the share that none did (Good 1953). The
 * search grows while it is above the first, and the run cannot converge if it stays above the second. */
static const double TOLERATED_UNCONFIRMED = 0.05, DOUBTFUL_UNCONFIRMED = 0.2;
/* A summit that one search alone reached makes it grow too, if it has this share of the heaviest one's mass. */
static const double LONE_SUMMIT = 0.3;
static const double FEW_MODES = 2.5; /* with more, some population must have PARTICLES_FOR_A_MODE */
static const double ONE_MODE = 1.5;  /* with more, each peak counts as a mode; with fewer, a plateau joins them all */
/* ln Z of two populations may differ by this, times the root of the number of levels. */
static const double EVIDENCE_TOLERANCE = 1;
static const double SHORT_POPULATION_WEIGHT = 0.1; /* of one that differs by more, in the first fit */
/* A mode lighter than this changes no estimate by its Monte Carlo error. */
static const double WEIGHTY_MODE = 0.001;
/* Under this share of the heaviest one's mass, a peak gets too few points for a fit to better its climb's curvature. */
static const double LIGHT_MODE = 0.15;
static const double SEEDED_MODE = 1e-5; /* but its weight may be far out, so down to here it is proposed */
/* A population's points are correlated: this many are worth one draw. */
static const double POINTS_FOR_A_DRAW = 3;
static const double OUTSKIRTS_WEIGHT = 0.5;
static const double FAIR_WEIGHT = 0.1; /* that the modes share equally in the first mixture */
/* Chains this far below all of the populations' landmarks, and one more for each parameter, have lost the mass. */
static const double LOST_DEPTH = 10;
