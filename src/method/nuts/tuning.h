/* The numbers that steer NUTS's warm-up and review. Those that tempering shares are in warmup.h, and those of a single
 * trajectory in kernel.c and leapfrog.c. */
#pragma once

/* The ascent. Down a funnel's neck the log density rises as fast as the log volume falls, so the volume must count for
 * more than once. A gain of the second for each parameter is beyond any neck that a double can hold. */
static const double VOLUME_WEIGHT = 1.5, SURE_GAIN = 1000;
static const double LEAST_GAIN = 5; /* beyond dim; a draw from a normal posterior lies less far below its top */
/* Towards a bound the density is nearly flat in the logarithm, and an overshoot there would go unnoticed. */
static const double LONGEST_LOG_STEP = 2;
/* Below minus the first, L-BFGS begins afresh whenever the log density has shrunk by the second. */
static const double ASCENT_DEPTH = 1e3, ASCENT_RENEWAL = 1e12;
enum {
    ASCENT_PATIENCE = 25,      /* gradients without a move; it takes some to learn the way along a narrow valley */
    MOST_ASCENT_ROUNDS = 2000, /* down an exponential, each gains a factor of about 2 */
    /* Rank 0 keeps some 40 numbers for each parameter of each ascent, so many wide chains take turns. */
    MOST_ASCENDING_PARAMETERS = 1 << 16,
    FEWEST_ASCENTS_AT_ONCE = 32,
};

/* The approach. It lasts only while some chain's own scales change by more than the noise in a few draws: after that a
 * pooled metric climbs faster. */
static const double RAPID_RESCALING = 20;
enum {
    APPROACH_STEPS = 6,
    APPROACH_DEPTH = 4, /* until the metric is known, many short trajectories get further than a few long ones */
    MOST_APPROACH_ROUNDS = 160,
};

/* The metric. */
static const double APPROACH_SHARE = 0.3, LEARN_SHARE = 0.85; /* where the phases end, within a given burn_in */
static const double SETTLED_LOSS = 1.3; /* a metric whose loss is within this factor of its successor's has settled */
static const double FAIR_LOSS = 2;      /* within this one, trajectories of planned length give its next draws */
static const double POOR_LOSS = 4;      /* and one beyond this is still improving faster than more draws would help */
/* Within this factor the posterior is so nearly normal that gradients give its metric from a few draws. */
static const double EXACT_LOSS = 1.05;
static const double SHARED_VARIANCE = 0.5; /* of any parameter, at least this much must lie within chains */
static const double OPEN_REACH = 100;      /* most that a fitted width may exceed the draws' own spread */
static const double WALLED_REACH = 2;      /* the same with hard bounds or periods, which gradients do not show */
enum {
    FIRST_WINDOW = 6,
    LONGEST_WINDOW = 300, /* chains that still disagree are left to the stopping rule */
    MOST_LEARNING_ROUNDS = 60,
    FEWEST_SAMPLES = 6, /* of each chain in a round */
    FEWEST_POOLED = 180,
    FEWEST_FOR_EXACT = 48,
    EXACT_DRAWS_A_PARAMETER = 4,
    MOST_POOLED = 4000,
    MOST_SAMPLED_DOUBLES = 1 << 23,
    /* Rank 0 holds a few copies of the pool. Unless a dense metric needs more, it stays within the larger of these. */
    USUAL_SAMPLED_DOUBLES = 1 << 21,
    USUAL_POOLED = 512,
    FEWEST_POOLED_CHAINS = 128, /* of more, only as many send their draws as that takes */
};

/* Chains that lag. */
static const double MASS_REACH = 1e6;  /* no limit in effect, or a slow chain's mass would be underrated */
static const double CATCHING_UP = 0.2; /* the share of its shortfall that a chain makes good in a round */
/* They are moved only to mass that this share of the chains, and at least two, found by themselves. The best of many
 * scattered chains is seldom the best there is. */
static const double QUORUM_SHARE = 0.25;
/* A chain has this many rounds, with trajectories of this depth, to show that it is catching up. */
enum { FEWEST_LAGGING_ROUNDS = 3, MOST_LAGGING_ROUNDS = 8, LAGGING_DEPTH = 6 };

/* The hierarchy's coordinates. A precision is sought from where the data would give this share in the widest draw, to
 * where they would outweigh the prior by this factor in the narrowest, and to this tolerance in its logarithm. */
static const double LEAST_DATA_SHARE = 0.01, GREATEST_DATA_GAIN = 1e4, PRECISION_TOLERANCE = 0.1;
/* A scale multiplies a vector if that leaves at most this share of its gradient's spread unexplained. A second vector
 * like it would leave 0.7. Centring that vector is worth the arithmetic once the data give the other share. */
static const double MOST_UNEXPLAINED = 0.8, LEAST_MULTIPLIED_SHARE = 0.05;
enum { MOST_RECENTRING_DRAWS = 256 }; /* these give a precision to about a tenth */

/* The step size. Its errors come mostly from the tails, where a chain sticks if the mean acceptance is much lower. */
static const double USUAL_ACCEPTANCE = 0.87;
static const double SETTLED_STEP = 0.15; /* in its logarithm */
enum {
    FEWEST_TUNING_DRAWS = 80, /* these give the acceptance to about 0.025 */
    MOST_TUNING_ROUNDS = 8,
    FIRST_HALVINGS = 8,
};

/* The length. On a normal posterior a quarter of an orbit gives an independent draw, and NUTS goes about three times as
 * far to find its U-turn. On others the same share of its path did better than longer ones, funnels included. */
static const double QUARTER_ORBIT = 1.7, USUAL_SHARE = 0.33;

/* The review. */
static const double UNMIXED_RHAT = 1.3; /* about three effective draws in each chain */
static const double NOTABLE_SATURATION = 0.2;
static const double SURE_EXCESS = 2; /* standard deviations of a count of divergences */
/* A metric this elongated has run out of digits. With this loss, the draws are still a hundred times longer. */
static const double THINNEST_RIDGE = 1e6, RUNAWAY_LOSS = 1e4;
/* A step is lost in rounding where a parameter's width is less than this share of it. */
static const double FEWEST_DIGITS = 1e-13;
static const double COARSEST_LOG_DENSITY = 0.1; /* rounding by more than this would distort the posterior */
enum {
    MOST_RELEARNING = 2,
    PATIENCE = 10, /* windows of sampling before slow mixing is blamed on the warm-up */
    FEWEST_PATIENT_STEPS = 500,
    HOPELESS_STEPS = 20000, /* chains that are unmixed by then would need about a million */
};
