/* The numbers that shape the fit and its moves. They decide the cost of a run; sampling is exact whatever they are. */
#pragma once

/* The rounds of the fit. */
enum {
    MOST_SAMPLES = 10000, /* in a round, over all chains, unless a surrogate waits for more */
    FIRST_CALLS = 240,    /* enough to show a bend; up to 3 dimensions, fewer are */
    FIRST_POINTS_FOR_AN_AXIS = 20,
    MOST_FIRST_STEPS = 10, /* of each chain, where that makes more calls */
    MOST_FIT_ROUNDS = 24,
    MOST_RESUMPTIONS = 2,       /* of the fit, after tail probes that did not finish */
    MOST_RIDGE_RESUMPTIONS = 4, /* and after climbs that found more of a ridge */
    MOST_REWARMS = 4,
    CRAWLING_STEPS = 40, /* for an effective draw, for each parameter; a random walk takes 3 */
};
static const double MOST_SAMPLED_NUMBERS = 4e6; /* in such a round */
static const double CORNER_SHARE = 0.06;        /* of a round's calls, spent on probing the corners after it */
/* A proper posterior falls by more than this so many of its widths away, or so far in the logarithm. */
static const double LEAST_FAR_FALL = 0.1, FAR_DEVIATIONS = 1e4, FAR_LOGARITHM = 100;

/* In a funnel the log density has this many times a normal posterior's variance. Plateaus and heavy tails reach 3, and
 * Neal's funnel 30. So many effective draws show it, after a fit of so many calls for each parameter. */
static const double FUNNEL_SPREAD = 8, FUNNEL_DRAWS = 100, FUNNEL_FIT_CALLS = 2000;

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
    MOST_FOLLOWINGS = 3, /* refits to free draws in a round, while thinning leaves out MUCH_CLIPPED */
    NEGLECT_PASSES = 2,  /* each costs a fit of the mixture */
};
/* Shares of the surrogate posterior above the envelope: the aim, one that is not worth a refit, and one worth several.
 */
static const double HARDLY_CLIPPED = 0.002, LITTLE_CLIPPED = 0.02, MUCH_CLIPPED = 0.1;
static const double CHEAP_ENVELOPE = 16; /* a refit would cost more than thinning so few draws does */
static const double LEAST_SHARE = 0.04;  /* of the copula, and twice that of the mixture, which alone knows the modes */
/* Chains seldom enter a mode that is proposed too rarely, and may agree without it, while the opposite only wastes a
 * few calls. So a light one gets this many times its share of the mass, up to a weight. */
static const double LIGHT_MODE_EXCESS = 2.5, LIGHT_MODE_WEIGHT = 0.12;
/* A point is neglected where the posterior is this many times the proposal. Its weight is the logarithm of the
 * excess, up to a limit, and all such points together get at most a share of the real weight. */
static const double NEGLECT_RATIO = 3, MOST_NEGLECT = 3, NEGLECTED_SHARE = 0.25;

/* The surrogates. Errors are those of the log density at held-out points. */
enum {
    UNITS_AT_A_TIME = 4,
    FIRST_UNITS = 16, /* an awkward direction takes about one, and spare ones ease the descent */
    MOST_UNITS = 64,
    WIDE_PARAMETERS = 48, /* from here the quadratic has half as many parameters as the first units */
    FEWEST_PASSES = 150,  /* that new units need to find their directions */
    MOST_PASSES = 600,
    MOST_FAILURES = 5, /* after a global search, before surrogates are given up */
};
/* Training points for each of a surrogate's parameters. With fewer it is slow to tell its errors from their noise, and
 * under a share of these it only learns them by heart. */
static const double AMPLE_POINTS = 2, AMPLE_POINTS_IF_WIDE = 3, ENOUGH_OF_AMPLE = 0.75;
static const double MOST_STORED_NUMBERS = 2e7; /* in the store of values, which each checkpoint holds */
static const double REVISION_SHARE = 0.03;     /* of a refit's work, after a surprise in a tail */
static const double FINE_ERROR = 0.12;         /* below this, more units gain nothing */
static const double ROUGH_ERROR = 0.4;         /* above this, it has the wrong shape even in the bulk */
static const double STRAINED_ERROR = 0.9;      /* above this, a quadratic is of no use */
static const double WORTH_BENDING = 0.9;       /* of a quadratic's, that the first units must get under */
static const double WORST_RUGGED_ERROR = 0.6;  /* above this, the copula alone proposes better, */
static const double RUGGED_SAVING = 10;  /* unless the error still promises chains this much faster than the copula's */
static const double SHAPING_ERROR = 0.7; /* below this, free draws shape the mixture better than the calls do */
/* The autocorrelation time is about the first of these, times e to the error times the second. Measured over many
 * posteriors; it is mostly the rare large errors that slow a chain. */
static const double BEST_AUTOCORRELATION_TIME = 1.25, SLOWING_BY_ERROR = 2.2;
static const double UNTRIED_GAIN = 2; /* between that promise and what the chains have shown */
/* Independent proposals that are accepted this often leave no large region without points. */
static const double COVERING_ACCEPTANCE = 0.3;
static const double USELESS_ACCEPTANCE = 0.07, WALLED_SHARE = 0.3; /* of the calls, that give -infinity */
/* Multiplications that a refit may spend for each call that it has cost or could save. Most end far sooner. */
static const double WORK_FOR_A_CALL = 4e6;
/* And that it may spend to lower the error by 1, which saves some 4,000 calls: a call is worth a few milliseconds. */
static const double WORK_FOR_AN_ERROR = 4e11;
static const double WORK_FOR_FREE_DRAWS = 1e8; /* for one fit of the mixture; twice as much saves no calls */
static const double WORK_FOR_A_DRAW = 5e5;     /* that thinning may spend on one proposal */

/* The moves. */
/* Of all moves, the most that are independent. A copula with no surrogate leaves more to the local ones, which free a
 * chain from a point that it undervalues. Among many modes only those reach the ends of the thin branches. */
static const double MOST_INDEPENDENT = 0.94, MOST_INDEPENDENT_IF_RUGGED = 0.8, MOST_INDEPENDENT_AMONG_MODES = 0.35;
/* With a surrogate rougher than this, walks along the axes that it underrates take so many of the moves. */
static const double DOUBTED_ERROR = 0.25, DOUBTED_SHARE = 0.2;
static const double COLLECTING_SHARE = 0.9; /* at least, while a surrogate waits for points */
/* The share of proposals that ignore the surrogate, half from the mixture as a whole and half from its wide parts. */
static const double UNSCREENED_SHARE = 0.06;
/* Thinning leaves rare large weights, and their mean would fall short of the evidence without showing it. So they are
 * capped at this many times the usual, and the chains measure what that leaves out, up to a share of the mass. */
static const double WEIGHT_CAP = 6, MOST_EXCESS = 0.6;
/* Keeps the surrogate posterior proper, however the surrogate behaves far from its points. */
static const double LARGEST_LOG_LIFT = 14;
/* The metric of surrogate HMC is the surrogate's whitening, so a trajectory this long crosses a normal posterior. */
static const double CROSSING_TIME = 1.6;
