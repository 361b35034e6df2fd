/* Tunings by hand are wrong on purpose: a kernel must be exact however poor its fit, and a good fit hides mistakes. */
#include "check.h"

#include <float.h>

#include "method/fitted/kernel.h"
#include "method/metropolis/kernel.h"
#include "method/nuts/kernel.h"
#include "method/tempering/kernel.h"
#include "numeric/dense.h"
#include "numeric/moments.h"
#include "rig.h"

/* A variant is a kernel's own choice, in the low bits, and any of these. */
enum {
    CHOICE = 0xf,
    NATURAL = 1 << 4,
    UNBOUNDED = 1 << 5,
    FAST = 1 << 6,       /* fast moves follow each full one */
    STANDING = 1 << 7,   /* the full move goes nowhere */
    SURROGATES = 1 << 8, /* one for each of two regions */
    SPLITTING = 1 << 9,  /* steps so long that they must often be made in parts */
    SHALLOW = 1 << 10,   /* trajectories end at the limit on depth */
    HMC_MOVES = 1 << 11, /* a local move is one Hamiltonian step on a heated surrogate, and nothing else */
    PLANNED = 1 << 12,   /* most trajectories have a length that is chosen beforehand */
    COPULA = 1 << 13,    /* a copula shares the proposal, and parameters can be redrawn from its marginals */
    SORTED = 1 << 14,    /* three parameters are taken for exchangeable, which they are not */
    PHASES = 1 << 15,    /* the angle is taken to be free at two ends, which it is not */
};

static Exchange symmetry_of(const Rig *rig)
{
    return rig->subject->variant & SORTED ? (Exchange){3, 1, .members = {0, 1, 2}} : (Exchange){0};
}

static void draw_place(Rig *rig, const Space *space, double *x)
{
    const Exchange symmetry = symmetry_of(rig);
    rig->subject->specimen->draw(&rig->random, x);
    exchange_sort(&symmetry, x);
    space_from_theta(space, x, x);
}

/* A normal approximation in a kernel's space, moved by `shift` standard deviations and with its variance stretched. */
typedef struct {
    double mean[MOST_FEATURES], covariance[MOST_FEATURES * MOST_FEATURES], factor[MOST_FEATURES * MOST_FEATURES];
    double widths[MOST_FEATURES];
} Guess;

static Guess guess(Rig *rig, const Space *space, double shift, double stretch)
{
    const size_t dim = space->dim;
    Guess guess = {0};
    g_autoptr(Moments) moments = moments_new(dim);
    for (int i = 0; i < 500; i++) {
        double x[MOST_FEATURES];
        draw_place(rig, space, x);
        moments_add(moments, x, 1);
    }
    moments_covariance(moments, guess.covariance);
    for (size_t i = 0; i < dim; i++) {
        guess.widths[i] = sqrt(guess.covariance[i * dim + i]);
        guess.mean[i] = moments->mean[i] + (i % 2 ? shift : -shift) * guess.widths[i];
    }
    for (size_t i = 0; i < dim * dim; i++)
        guess.factor[i] = guess.covariance[i] *= stretch;
    dense_cholesky(guess.factor, dim);
    return guess;
}

static void freeze(Rig *rig, const KernelType *kernel, Pack *tuning)
{
    round_set(&rig->assignment.round, ROUND_SAMPLING, "test", kernel, tuning);
}

static void tune_fast_moves(Rig *rig, const Space *space, FastTuning *fast)
{
    if (!(rig->subject->variant & FAST))
        return;
    const Guess normal = guess(rig, space, 0.3, 1.3);
    fast_tuning_set(fast, rig->target, normal.mean, normal.covariance);
    assert_non_null(fast->mean);
}

static void tune_metropolis(Rig *rig)
{
    const size_t dim = rig->target->dim;
    const int variant = rig->subject->variant;
    const SpaceKind kind = variant & NATURAL ? SPACE_NATURAL : variant & UNBOUNDED ? SPACE_UNBOUNDED : SPACE_BOXED;
    g_autofree Space *space = space_new(rig->target, kind);
    const Guess normal = guess(rig, space, 0, 1);
    MetropolisTuning tuning = {kind, variant & CHOICE, .widths = dense_new(dim)};
    tuning.factor = variant & NATURAL ? NULL : dense_copy(normal.factor, dim * dim);
    for (size_t i = 0; i < dim && !(variant & STANDING); i++)
        tuning.widths[i] = metropolis_best_step(dim) * (tuning.factor ? 0.8 : normal.widths[i] / 2);
    tune_fast_moves(rig, space, &tuning.fast);
    Pack pack = pack_writer();
    metropolis_tuning_pack(&tuning, dim, &pack);
    metropolis_tuning_clear(&tuning);
    freeze(rig, &kernel_metropolis, &pack);
}

/* A quadratic, bent by random units, with a wall where the posterior has none. */
static Surrogate *crooked_surrogate(Rig *rig, const Space *space, double shift)
{
    enum { UNITS = 3 };
    const size_t dim = space->dim;
    /* A surrogate HMC move crosses the whole surrogate, so under a very wide one it would seldom be accepted. */
    const Guess normal = guess(rig, space, shift, rig->subject->variant & HMC_MOVES ? 1.5 : 4);
    Surrogate *surrogate = surrogate_new(dim, normal.mean, normal.factor);
    g_autofree double *quadratic = surrogate->input;
    surrogate->units = UNITS;
    const size_t width = surrogate_features(surrogate);
    surrogate->input = dense_new((dim + 1) * width);
    surrogate->output = dense_new(UNITS * dim);
    surrogate->wall = dense_new(dim + 1);
    for (size_t i = 0; i <= dim; i++)
        for (size_t j = 0; j < width; j++)
            surrogate->input[i * width + j] = j <= dim ? quadratic[i * (dim + 1) + j] : random_normal(&rig->random) / 3;
    for (size_t i = 0; i < UNITS * dim; i++)
        surrogate->output[i] = random_normal(&rig->random) / 3;
    surrogate->wall[0] = 4;
    surrogate->flattening = 0.05;
    surrogate_prepare(surrogate);
    return surrogate;
}

/* Scales the surrogates to the mixture, with a ceiling and an envelope that both cut in often. */
static void scale_surrogates(Rig *rig, Proposal *proposal)
{
    enum { COUNT = 200 };
    double ratios[COUNT], heights[COUNT];
    proposal->ceiling = DBL_MAX;
    for (int i = 0; i < COUNT; i++) {
        double x[MOST_FEATURES];
        Weighing weighing;
        draw_place(rig, proposal->space, x);
        proposal_weigh(proposal, x, 1, &weighing);
        ratios[i] = weighing.log_ratio;
        heights[i] = weighing.log_ratio + weighing.log_mixture;
    }
    proposal->log_mass = dense_median(ratios, COUNT);
    proposal->ceiling = dense_median(heights, COUNT) + 1.5;
    assert_true(isfinite(proposal->log_mass));
    proposal->envelope = 2;
    proposal->heat = rig->subject->variant & HMC_MOVES ? 0.2 : 0;
    proposal->hmc_step = 0.15;
}

/* With lumpy marginals, and scores that are off centre. */
static void add_copula(Rig *rig, Proposal *proposal)
{
    const size_t dim = rig->target->dim;
    g_autoptr(WeightedPoints) draws = weighted_new(dim);
    double x[MOST_FEATURES];
    for (int i = 0; i < 400; i++) {
        draw_place(rig, proposal->space, x);
        weighted_add(draws, x, 1);
    }
    proposal->marginals = marginals_fit(draws);
    assert_non_null(proposal->marginals);
    /* Wider than those, and lopsided. */
    for (size_t i = 0; i < weighted_count(draws) * draws->dim; i++)
        weighted_row(draws, 0)[i] = 1.5 * weighted_row(draws, 0)[i] + 0.3;
    proposal->prior_marginals = marginals_fit(draws);
    g_autofree double *identity = dense_identity(dim);
    for (size_t i = 0; i < dim; i++)
        x[i] = i % 2 ? 0.2 : -0.2;
    mixture_add(proposal->scores, 1, 0, x, identity);
    mixture_prepare(proposal->scores);
    proposal->copula_share = 0.6;
}

static void tune_fitted(Rig *rig)
{
    const int variant = rig->subject->variant;
    g_autoptr(Proposal) proposal = proposal_new(rig->target);
    for (size_t i = 0; i < rig->target->dim; i++)
        proposal->space->axes[i].centre = proposal->space->axes[i].kind == AXIS_PERIODIC ? 0.9 : 0;
    proposal->modes = 2;
    proposal->symmetry = symmetry_of(rig);
    proposal->mixture->degrees = 7;
    for (int mode = 0; mode < proposal->modes; mode++) {
        const Guess normal = guess(rig, proposal->space, mode ? 0.3 : -0.15, mode ? 1.4 : 0.8);
        mixture_add(proposal->mixture, 1 + mode, mode, normal.mean, normal.covariance);
        if (variant & SURROGATES)
            proposal->surrogates[mode] = crooked_surrogate(rig, proposal->space, mode ? -0.2 : 0.2);
    }
    mixture_prepare(proposal->mixture);
    if (variant & PHASES)
        g_array_append_vals(proposal->free_phases, (FreePhase[]){{ANGLE, 2 * BOXED, -0.5}, {ANGLE, 2 * A + 1, 0}}, 2);
    if (variant & COPULA)
        add_copula(rig, proposal);
    if (variant & SURROGATES)
        scale_surrogates(rig, proposal);

    MoveSettings moves = {.smallest_local = 0.2, .hmc_moves = (variant & SURROGATES) && rig->target->plugins};
    moves.local_steps = variant & HMC_MOVES ? 0 : variant & SURROGATES ? 2 : 1;
    moves.walk_size = variant & STANDING ? 0 : 0.7 * metropolis_best_step(rig->target->dim);
    for (int move = 0; move < MOVE_COUNT; move++)
        moves.shares[move] = (variant & CHOICE) == move || (variant & CHOICE) == MOVE_COUNT;
    moves.shares[MOVE_REDRAW] *= proposal->marginals != NULL;
    moves.doubted = (DoubtedAxes){proposal->marginals ? 2 : 0, {0, 1}, {0.3, 0.2}};
    FastTuning fast = {0};
    tune_fast_moves(rig, proposal->space, &fast);
    Pack pack = pack_writer();
    fitted_pack(proposal, &moves, &fast, &pack);
    fast_tuning_clear(&fast);
    freeze(rig, &kernel_fitted, &pack);
}

static void tune_nuts(Rig *rig)
{
    const size_t dim = rig->target->dim;
    const int variant = rig->subject->variant, choice = variant & CHOICE;
    g_autofree Space *space = space_new(rig->target, SPACE_UNBOUNDED);
    Guess normal = guess(rig, space, 0, 1);
    double widths[MOST_FEATURES], directions[MOST_FEATURES * MOST_FEATURES];
    for (size_t i = 0; i < dim * dim; i++)
        normal.covariance[i] /= normal.widths[i / dim] * normal.widths[i % dim];
    dense_eigen(normal.covariance, dim, widths, directions);
    for (size_t i = 0; i < dim; i++)
        widths[i] = pow(widths[i], 0.4);
    const size_t rank = choice == METRIC_DENSE ? dim : choice == METRIC_LOW_RANK ? 2 : 0;
    g_autoptr(Metric) metric = metric_new(dim, normal.widths, rank, directions, widths);
    double step_size = (rank ? 0.5 : 0.3) * (variant & SPLITTING ? 2.2 : 1);
    NutsTuning tuning = {1,
                         1,
                         &metric,
                         &step_size,
                         .usual_steps = variant & PLANNED ? 2.5 : 0,
                         .curvature = rank ? 0.7 : 0,
                         .max_depth = variant & SHALLOW ? 3 : 6,
                         .most_halvings = variant & SPLITTING ? 3 : 0};
    Pack pack = pack_writer();
    nuts_tuning_pack(&tuning, &pack);
    freeze(rig, &kernel_nuts, &pack);
}

/* Fixed rungs around one of the kernels above. Metropolis's step and NUTS's metric suit the cold rung alone. */
static void temper(Rig *rig)
{
    Round *round = &rig->assignment.round;
    double betas[] = {0, 0.3, 0.6, 1};
    g_autoptr(GBytes) inner = g_steal_pointer(&round->tuning);
    GBytes *tunings[] = {inner, inner, inner, inner};
    TemperingTuning tuning = {.rungs = G_N_ELEMENTS(betas), .betas = betas, .tunings = tunings, .moves = 1};
    g_strlcpy(tuning.kernel, round->kernel, sizeof tuning.kernel);
    Pack pack = pack_writer();
    tempering_tuning_pack(&tuning, rig->target->dim, &pack);
    freeze(rig, &kernel_tempering, &pack);
}

static void temper_metropolis(Rig *rig)
{
    tune_metropolis(rig);
    temper(rig);
}

static void temper_nuts(Rig *rig)
{
    tune_nuts(rig);
    temper(rig);
}

#define MIXED &specimen_mixed
#define PLUGIN &specimen_plugin
#define POLES &specimen_poles
#define STATES &specimen_two_states
#define WARM_UP(method) rig_warm_up, 0, "[sampler]\nmethod = " method "\n"

const Subject subjects[] = {
    {"metropolis normal", MIXED, tune_metropolis, PROPOSAL_NORMAL, NULL, 2e6},
    {"metropolis student_t", MIXED, tune_metropolis, PROPOSAL_STUDENT_T | UNBOUNDED, NULL, 1e6},
    {"metropolis uniform", MIXED, tune_metropolis, PROPOSAL_UNIFORM | NATURAL, NULL, 1e6},
    {"metropolis plugin", PLUGIN, tune_metropolis, PROPOSAL_PLUGIN | NATURAL, NULL, 6e5},
    {"metropolis fast alone", PLUGIN, tune_metropolis, FAST | STANDING, NULL, 2e5},
    {"metropolis fast", PLUGIN, tune_metropolis, FAST | UNBOUNDED, NULL, 2e5, COMPOSITE},
    {"metropolis two states", STATES, tune_metropolis, PROPOSAL_NORMAL, NULL, 1e6},
    {"metropolis warmed up", MIXED, WARM_UP("metropolis"), 6e5},

    {"fitted independent", MIXED, tune_fitted, MOVE_INDEPENDENT, NULL, 4e5},
    {"fitted independent surrogate", MIXED, tune_fitted, MOVE_INDEPENDENT | SURROGATES, NULL, 2e5},
    {"fitted local", MIXED, tune_fitted, MOVE_LOCAL, NULL, 4e5},
    {"fitted local surrogate", PLUGIN, tune_fitted, MOVE_LOCAL | SURROGATES, NULL, 1e5},
    {"fitted glide", PLUGIN, tune_fitted, MOVE_LOCAL | SURROGATES | HMC_MOVES, NULL, 1e5},
    {"fitted walk", MIXED, tune_fitted, MOVE_WALK, NULL, 6e5},
    {"fitted fast alone", PLUGIN, tune_fitted, MOVE_WALK | FAST | STANDING, NULL, 2e5},
    {"fitted all moves", PLUGIN, tune_fitted, MOVE_COUNT | SURROGATES | FAST, NULL, 2e5, COMPOSITE},
    {"fitted two states", STATES, tune_fitted, MOVE_COUNT | SURROGATES, NULL, 2e5},
    {"fitted independent copula", MIXED, tune_fitted, MOVE_INDEPENDENT | COPULA, NULL, 2e5},
    {"fitted local copula", MIXED, tune_fitted, MOVE_LOCAL | COPULA, NULL, 2e5},
    {"fitted glide copula", PLUGIN, tune_fitted, MOVE_LOCAL | SURROGATES | HMC_MOVES | COPULA, NULL, 5e4},
    {"fitted walk copula", MIXED, tune_fitted, MOVE_WALK | COPULA, NULL, 6e5},
    {"fitted redraw", MIXED, tune_fitted, MOVE_REDRAW | COPULA, NULL, 1e6},
    {"fitted walk phase", MIXED, tune_fitted, MOVE_WALK | PHASES, NULL, 3e5, COMPOSITE},
    {"fitted all moves phase", PLUGIN, tune_fitted, MOVE_COUNT | COPULA | FAST | PHASES, NULL, 1e5, COMPOSITE},
    {"fitted all moves poles", POLES, tune_fitted, MOVE_COUNT | SURROGATES | COPULA, NULL, 2e5},
    {"fitted independent sorted", MIXED, tune_fitted, MOVE_INDEPENDENT | SORTED, NULL, 2e5},
    {"fitted all moves sorted", PLUGIN, tune_fitted, MOVE_COUNT | SURROGATES | COPULA | SORTED, NULL, 1e5},
    {"fitted warmed up", MIXED, WARM_UP("fitted"), 1e5},

    {"nuts diagonal", MIXED, tune_nuts, METRIC_DIAGONAL, NULL, 2e5},
    {"nuts low rank", MIXED, tune_nuts, METRIC_LOW_RANK, NULL, 2e5},
    {"nuts dense", MIXED, tune_nuts, METRIC_DENSE, NULL, 2e5},
    {"nuts shallow", MIXED, tune_nuts, METRIC_DENSE | SHALLOW, NULL, 2e5},
    {"nuts split steps", MIXED, tune_nuts, METRIC_DENSE | SPLITTING, NULL, 2e5},
    {"nuts planned lengths", MIXED, tune_nuts, METRIC_DENSE | PLANNED | SPLITTING, NULL, 2e5},
    {"nuts two states", STATES, tune_nuts, METRIC_DIAGONAL | SPLITTING, NULL, 2e5},
    {"nuts warmed up", MIXED, WARM_UP("nuts"), 2e5},

    {"tempering metropolis two states", STATES, temper_metropolis, PROPOSAL_NORMAL, NULL, 4e5, EXTENDED},
    {"tempering nuts two states", STATES, temper_nuts, METRIC_DIAGONAL, NULL, 1e5, EXTENDED},
    {"tempering metropolis warmed up", MIXED, WARM_UP("tempering\nkernel = metropolis"), 5e4, EXTENDED},
    {"tempering fitted warmed up", MIXED, WARM_UP("tempering\nkernel = fitted"), 3e4, EXTENDED},
    {"tempering nuts warmed up", MIXED, WARM_UP("tempering\nkernel = nuts"), 3e4, EXTENDED},
    {0},
};
