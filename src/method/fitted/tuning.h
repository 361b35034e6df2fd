/* The numbers that shape the fit and its moves. They decide the cost of a run; sampling is exact whatever they are. */
#pragma once

/* The rounds of the fit. */
enum {
    MOST_SAMPLES = 10000, /* in a round, over all chains */
    MOST_FIT_ROUNDS = 24,
    MOST_REWARMS = 4,
    CRAWLING_STEPS = 40, /* for an effective draw, for each parameter; a random walk takes 3 */
};
/* A proper posterior falls by more than this so many of its widths away, or so far in the logarithm. */
static const double LEAST_FAR_FALL = 0.1, FAR_DEVIATIONS = 1e4, FAR_LOGARITHM = 100;

/* The stores of points. */
enum {
    MOST_POINTS = 10000, /* in each store */
    HELD_OUT_EVERY = 6,
};
/* What a point's weight keeps from round to round. A rugged posterior's rare regions need the longer memory. */
static const double AGEING = 0.7, AGEING_IF_RUGGED = 0.85;
/* Of the weight, what is kept for the search's points, so that no mode or thin branch is lost. */
static const double SEARCHED_SHARE = 0.08, SEARCHED_SHARE_AMONG_MODES = 0.25;

/* The mixture. */
enum {
    MOST_COMPONENTS = 32,
    NEGLECT_PASSES = 2, /* each costs a fit of the mixture */
};
static const double LEAST_SHARE = 0.04; /* of the copula, and twice that of the mixture, which alone knows the modes */
/* A point is neglected where the posterior is this many times the proposal. Its weight is the logarithm of the
 * excess, up to a limit, and all such points together get at most a share of the real weight. */
static const double NEGLECT_RATIO = 3, MOST_NEGLECT = 3, NEGLECTED_SHARE = 0.25;

/* The surrogates. Errors are those of the log density at held-out points. */
enum {
    MOST_SURROGATE_PARAMETERS = 1500, /* a fit's time grows with their cube */
    MOST_FAILURES = 2,                /* after a global search, before surrogates are given up */
};
static const double FINE_ERROR = 0.12;        /* below this, more units gain nothing */
static const double WORST_RUGGED_ERROR = 0.6; /* above this, the copula alone proposes better */
static const double SHAPING_ERROR = 0.7;      /* below this, free draws shape the mixture better than the calls do */
static const double USELESS_ACCEPTANCE = 0.07;
/* Multiplications that the fit may spend for each call that it could save, and in all in one refit. */
static const double WORK_FOR_A_CALL = 1e6, MOST_WORK = 6e10;
static const double WORK_FOR_A_DRAW = 5e5; /* that thinning may spend on one proposal */

/* The moves. */
/* Of all moves, the most that are independent. A copula with no surrogate leaves more to the local ones, which free a
 * chain from a point that it undervalues. Among many modes only those reach the ends of the thin branches. */
static const double MOST_INDEPENDENT = 0.94, MOST_INDEPENDENT_IF_RUGGED = 0.8, MOST_INDEPENDENT_AMONG_MODES = 0.35;
/* The share of proposals that ignore the surrogate, half from the mixture as a whole and half from its wide parts. */
static const double UNSCREENED_SHARE = 0.06;
/* Keeps the surrogate posterior proper, however the surrogate behaves far from its points. */
static const double LARGEST_LOG_LIFT = 14;
/* The metric of surrogate HMC is the surrogate's whitening, so a trajectory this long crosses a normal posterior. */
static const double CROSSING_TIME = 1.6;
