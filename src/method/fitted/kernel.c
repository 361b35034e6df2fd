#include "method/fitted/kernel.h"

#include <string.h>

#include "method/fitted/proposal.h"
#include "numeric/dense.h"

/* Of redraws, those from the whole prior or between the bounds. They go on looking for what the search missed, such as
 * a corner where a parameter has no effect and so is free. */
static const double WIDE_REDRAW_SHARE = 0.5;

static const double ALONG_AXES_SHARE = 0.9, AXIS_STEP = 3; /* in widths of the bulk, since the tail is longer */

typedef struct {
    Kernel kernel;
    Proposal *proposal;
    MoveSettings moves;
    FastTuning fast_tuning;
    FastMoves *fast;
    double *x, *trial, *distances, *shares;
} Fitted;

typedef struct {
    ImportanceSums sums;
    double moves_made;    /* in this transition, which is one full move and then any fast ones */
    double redraws_phase; /* whether the pending move is one more after those, of a free phase */
    double move, acceptance;
    double log_correction; /* what the pending move adds to the gain in log density */
    double log_proposal;   /* the pending independent proposal's density, in the parameters' own units */
} Scratch;

void fitted_pack(Proposal *proposal, MoveSettings *moves, FastTuning *fast, Pack *pack)
{
    proposal_pack(proposal, pack);
    PACK(pack, *moves);
    fast_tuning_pack(fast, proposal->target->dim, pack);
}

size_t fitted_sample_length(const Target *target)
{
    return (sizeof(FittedSample) + 2 * target->point_size) / sizeof(double);
}

static Kernel *fitted_open(Target *target, Pack *tuning)
{
    Fitted *fitted = g_new0(Fitted, 1);
    fitted->kernel = (Kernel){&kernel_fitted, target, sizeof(Scratch) / sizeof(double)};
    fitted->proposal = proposal_new(target);
    fitted_pack(fitted->proposal, &fitted->moves, &fitted->fast_tuning, tuning);
    fitted->fast = fast_moves_new(target, fitted->proposal->space, &fitted->fast_tuning);
    fitted->kernel.foresees = !fast_moves_count(fitted->fast);
    fitted->x = dense_new(target->dim);
    fitted->trial = dense_new(target->dim);
    fitted->distances = dense_new(fitted->proposal->mixture->count);
    fitted->shares = dense_new(2 * fitted->proposal->mixture->count);
    return &fitted->kernel;
}

static void fitted_close(Kernel *kernel)
{
    Fitted *fitted = (Fitted *)kernel;
    fast_moves_free(fitted->fast);
    fast_tuning_clear(&fitted->fast_tuning);
    proposal_free(fitted->proposal);
    FREE_ALL(fitted->x, fitted->trial, fitted->distances, fitted->shares, fitted);
}

/* Each move changes `fitted->x`, and returns ln q(from | to) - ln q(to | from), or -INFINITY for no move. */

static double move_independently(Fitted *fitted, Random *random, Scratch *scratch)
{
    Weighing from, to;
    proposal_weigh(fitted->proposal, fitted->x, 1, &from);
    const bool drawn = proposal_draw(fitted->proposal, random, fitted->x, &to, &scratch->sums.thinning);
    scratch->log_proposal = drawn ? proposal_log_density(fitted->proposal, &to) : NAN;
    return drawn ? proposal_log_density(fitted->proposal, &from) - scratch->log_proposal : -INFINITY;
}

static void crank_nicolson_step(Fitted *fitted, Random *random, Weighing *here)
{
    const Mixture *mixture = fitted->proposal->mixture;
    mixture_distances(mixture, fitted->x, 1, fitted->distances);
    mixture_shares(mixture, fitted->distances, fitted->shares);
    const size_t part = random_choice(random, fitted->shares, 2 * mixture->count);
    const double size = pow(fitted->moves.smallest_local, random_uniform(random));
    mixture_crank_nicolson(mixture, part, fitted->distances[part / 2], size, random, fitted->x, fitted->trial);
    Weighing there;
    proposal_weigh(fitted->proposal, fitted->trial, 1, &there);
    const double copula_gain = (there.log_mixture - there.log_components) - (here->log_mixture - here->log_components);
    if (random_uniform(random) * here->lift < there.lift * exp(copula_gain)) {
        memcpy(fitted->x, fitted->trial, mixture->dim * sizeof *fitted->x);
        *here = there;
    }
}

static double move_locally(Fitted *fitted, Random *random)
{
    Weighing from, here;
    proposal_weigh(fitted->proposal, fitted->x, 1, &from);
    here = from;
    /* Shuffled, since a sequence of reversible steps is reversible only if its reverse is as likely. */
    int64_t hmc_moves = fitted->moves.hmc_moves;
    for (int64_t left = fitted->moves.local_steps + hmc_moves; left > 0 && from.lift > 0; left--) {
        if ((int64_t)random_below(random, left) < hmc_moves) {
            hmc_moves--;
            surrogate_hmc(fitted->proposal, (Tilt){0}, random, fitted->x, &here);
        } else {
            crank_nicolson_step(fitted, random, &here);
        }
    }
    const bool moved = here.log_mixture != from.log_mixture;
    return moved ? from.log_mixture + log(from.lift) - here.log_mixture - log(here.lift) : -INFINITY;
}

static void redraw_uniformly(Fitted *fitted, Random *random, size_t i)
{
    const Space *space = fitted->proposal->space;
    const Axis *axis = &space->axes[i];
    fitted->x[i] = axis->lower + random_uniform(random) * (axis->upper - axis->lower);
    space_wrap(space, fitted->x);
}

static double move_by_redrawing(Fitted *fitted, Random *random)
{
    const Proposal *proposal = fitted->proposal;
    double hastings = 0;
    for (size_t axes = 1 + random_below(random, 2); axes > 0; axes--) {
        const size_t i = random_below(random, proposal->target->dim);
        const Axis *axis = &proposal->space->axes[i];
        const bool is_wide = random_uniform(random) < WIDE_REDRAW_SHARE;
        if (is_wide && axis_is_finite(axis)) {
            redraw_uniformly(fitted, random, i);
            continue;
        }
        const Marginals *marginals =
            is_wide && proposal->prior_marginals ? proposal->prior_marginals : proposal->marginals;
        hastings += marginals_log_density(marginals, i, fitted->x[i]);
        fitted->x[i] = marginals_place(marginals, i, random_normal(random));
        hastings -= marginals_log_density(marginals, i, fitted->x[i]);
        /* A second redraw could bring it back inside, by a path that has no reverse. */
        const bool is_outside = axis_is_boxed(axis) && !axis_contains(axis, fitted->x[i]);
        if (is_outside || !space_wrap(proposal->space, fitted->x))
            return -INFINITY;
    }
    return hastings;
}

static double move_by_walking(Fitted *fitted, Random *random)
{
    const DoubtedAxes *doubted = &fitted->moves.doubted;
    if (doubted->count && random_uniform(random) < ALONG_AXES_SHARE) {
        const size_t which = random_below(random, doubted->count);
        fitted->x[doubted->axes[which]] += AXIS_STEP * doubted->widths[which] * random_normal(random);
        return 0;
    }
    /* A step of any size now and then, in case the posterior is much narrower or wider here than where it was fitted.
     */
    const double odd_share = 0.15, odd_range = 10;
    const double stretch = random_uniform(random) < odd_share ? pow(odd_range, 2 * random_uniform(random) - 1.4) : 1;
    mixture_walk(fitted->proposal->mixture, stretch * fitted->moves.walk_size, random, fitted->x);
    /* An angle that is not declared periodic cuts a rugged posterior into pieces, and the search may miss one. A step
     * that leaves by one wall and enters by the other is still symmetric. */
    if (fitted->proposal->marginals)
        space_wrap_boxes(fitted->proposal->space, fitted->x);
    return 0;
}

/* A full move takes two numbers from the chain's stream: one keys a stream of its own, and one decides acceptance. So
 * the streams of later moves are known beforehand. */
enum { NUMBERS_FOR_A_MOVE = 2 };

static Random stream_of_move(Random *chain)
{
    return random_stream(random_bits(chain), chain->stream);
}

/* The redraw of a phase takes none, since whether it is made depends on the point. */
typedef struct {
    FreePhase free_phase;
    double decider; /* uniform, for Metropolis's rule */
    Random random;
} PhaseRedraw;

static PhaseRedraw phase_redraw_of(const Fitted *fitted, const Walker *walker)
{
    const GArray *free_phases = fitted->proposal->free_phases;
    Random chain = walker->random;
    Random random = random_stream(random_bits(&chain), ~chain.stream);
    const FreePhase free_phase = g_array_index(free_phases, FreePhase, random_below(&random, free_phases->len));
    const double decider = random_uniform(&random);
    return (PhaseRedraw){free_phase, decider, random};
}

/* The redraw leaves this condition as it was, so it is reversible. */
static bool has_free_phase(Fitted *fitted, const Walker *walker)
{
    if (!fitted->proposal->free_phases->len)
        return false;
    proposal_locate(fitted->proposal, walker->point->theta, fitted->x);
    return free_phase_holds(phase_redraw_of(fitted, walker).free_phase, fitted->x);
}

/* Returns what the move adds to the gain in log density. */
static double propose_phase(Fitted *fitted, const Walker *walker, double *theta)
{
    PhaseRedraw redraw = phase_redraw_of(fitted, walker);
    const double log_jacobian_before = proposal_locate(fitted->proposal, walker->point->theta, fitted->x);
    redraw_uniformly(fitted, &redraw.random, redraw.free_phase.phase);
    return proposal_place(fitted->proposal, &redraw.random, fitted->x, theta) - log_jacobian_before;
}

static bool fitted_foresee(Kernel *kernel, const Walker *walker, int64_t transitions, double *theta)
{
    Fitted *fitted = (Fitted *)kernel;
    Random chain = walker->random;
    const bool has_decided = ((const Scratch *)walker->scratch)->redraws_phase;
    for (int64_t skipped = has_decided ? NUMBERS_FOR_A_MOVE : 1; skipped < NUMBERS_FOR_A_MOVE * transitions; skipped++)
        random_bits(&chain);
    Random random = stream_of_move(&chain);
    if (random_choice(&random, fitted->moves.shares, MOVE_COUNT) != MOVE_INDEPENDENT ||
        !proposal_draw(fitted->proposal, &random, fitted->x, &(Weighing){0}, &(Thinning){0}))
        return false;
    proposal_place(fitted->proposal, &random, fitted->x, theta);
    return true;
}

static void fitted_ask(Kernel *kernel, Walker *walker, Evaluation *request)
{
    Fitted *fitted = (Fitted *)kernel;
    Scratch *scratch = (Scratch *)walker->scratch;
    double *theta = request->point->theta;
    if (scratch->moves_made > 0) {
        scratch->log_correction = scratch->redraws_phase ? propose_phase(fitted, walker, theta)
                                                         : fast_moves_propose(fitted->fast, walker, theta);
        return;
    }
    const double log_jacobian_before = proposal_locate(fitted->proposal, walker->point->theta, fitted->x);
    Random random = stream_of_move(&walker->random);
    const Move move = random_choice(&random, fitted->moves.shares, MOVE_COUNT);
    const double hastings = move == MOVE_INDEPENDENT ? move_independently(fitted, &random, scratch)
                            : move == MOVE_LOCAL     ? move_locally(fitted, &random)
                            : move == MOVE_REDRAW    ? move_by_redrawing(fitted, &random)
                                                     : move_by_walking(fitted, &random);
    const double log_jacobian = proposal_place(fitted->proposal, &random, fitted->x, theta);
    scratch->move = move;
    scratch->log_proposal = move == MOVE_INDEPENDENT ? scratch->log_proposal - log_jacobian -
                                                           exchange_log_orders(&fitted->proposal->symmetry)
                                                     : NAN;
    scratch->log_correction = hastings + log_jacobian - log_jacobian_before;
    /* With nothing to propose, ask for a point that the prior refuses at no cost. */
    if (hastings == -INFINITY && isnan(scratch->log_proposal))
        theta[0] = NAN;
}

static void add_weights(ImportanceSums *sums, double log_weight, double log_weight_of_state, double log_cap)
{
    if (!sums->count++)
        sums->log_weights = sums->log_squared_weights = sums->log_largest_weight = -INFINITY;
    sums->log_weights = log_add_exp(sums->log_weights, fmin(log_weight, log_cap));
    sums->log_squared_weights = log_add_exp(sums->log_squared_weights, 2 * fmin(log_weight, log_cap));
    sums->log_largest_weight = fmax(sums->log_largest_weight, log_weight);
    sums->excess += log_weight_of_state > log_cap ? -expm1(log_cap - log_weight_of_state) : 0;
}

static void sample_move(const Fitted *fitted, Walker *walker, const Point *proposed, FittedSample made)
{
    const Target *target = fitted->kernel.target;
    const size_t length = fitted_sample_length(target);
    if (walker->samples->len >= fitted->moves.most_samples * length)
        return;
    FittedSample *sample = (FittedSample *)walker_sample(walker, length);
    *sample = made;
    memcpy(sample + 1, proposed, target->point_size);
    memcpy((Point *)fitted_sample_state(sample, target), walker->point, target->point_size);
}

static bool fitted_tell(Kernel *kernel, Walker *walker, const Evaluation *result, Transition *transition)
{
    Fitted *fitted = (Fitted *)kernel;
    Scratch *scratch = (Scratch *)walker->scratch;
    double acceptance = 0;
    const double gain = point_log_density(result->point) - point_log_density(walker->point) + scratch->log_correction;
    const bool accepted = scratch->redraws_phase ? log(phase_redraw_of(fitted, walker).decider) < gain
                                                 : walker_accepts(walker, gain, &acceptance);
    if (scratch->moves_made == 0) {
        scratch->acceptance = acceptance;
        const double log_weight = point_log_density(result->point) - scratch->log_proposal;
        if (!isnan(log_weight))
            add_weights(&scratch->sums, log_weight,
                        point_log_density(walker->point) - scratch->log_proposal - scratch->log_correction,
                        fitted->proposal->log_cap);
        sample_move(fitted, walker, result->point, (FittedSample){scratch->move, acceptance, log_weight});
    } else if (fitted->moves.samples_fast_moves && !scratch->redraws_phase) {
        sample_move(fitted, walker, result->point, (FittedSample){MOVE_FAST, acceptance, NAN});
    }
    if (accepted)
        memcpy(walker->point, result->point, kernel->target->point_size);
    if (scratch->moves_made++ < fast_moves_count(fitted->fast))
        return false;
    scratch->redraws_phase = !scratch->redraws_phase && has_free_phase(fitted, walker);
    if (scratch->redraws_phase)
        return false;
    scratch->moves_made = 0;
    transition->acceptance = scratch->acceptance;
    return true;
}

const KernelType kernel_fitted = {"fitted", fitted_open, fitted_close, fitted_ask, fitted_tell, fitted_foresee};
