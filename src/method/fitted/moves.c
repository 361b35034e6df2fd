/* Tunes the mix of moves, and the walk's size, to what each achieved. */
#include <string.h>

#include "method/fitted/internal.h"
#include "method/fitted/tuning.h"
#include "method/metropolis/kernel.h"
#include "numeric/dense.h"

void fitted_share_redraws(FittedMethod *fitted)
{
    const MoveRecord *records = fitted->progress.moves;
    double *shares = fitted->moves.shares;
    const double own = square(records[MOVE_REDRAW].jump),
                 others = square(records[MOVE_LOCAL].jump) + square(records[MOVE_WALK].jump);
    const double part =
        fitted->learner->proposal->marginals ? CLAMP((own + 1e-12) / (own + others + 3e-12), 0.2, 0.7) : 0;
    shares[MOVE_REDRAW] = part * (shares[MOVE_LOCAL] + shares[MOVE_WALK]);
    shares[MOVE_LOCAL] *= 1 - part;
    shares[MOVE_WALK] *= 1 - part;
}

void fitted_share_moves(FittedMethod *fitted, double least_independent)
{
    const MoveRecord *records = fitted->progress.moves;
    const Learner *learner = fitted->learner;
    MoveSettings *moves = &fitted->moves;

    /* A good surrogate promises more than the last round showed. */
    const double acceptance =
        fmax(records[MOVE_INDEPENDENT].acceptance, 1.5 / (1 + learner_expected_autocorrelation_time(learner)));
    const bool free_steps = proposal_has_surrogate(learner->proposal);
    /* Only surrogate HMC reaches what lies above the envelope. */
    const double uses_hmc =
        free_steps ? CLAMP(60 * learner->clipped, learner->proposal->envelope > 12 ? 0.25 : 0.08, 0.8) : 0;
    const double most = !learner->proposal->marginals || free_steps ? MOST_INDEPENDENT
                        : learner_has_many_modes(learner)           ? MOST_INDEPENDENT_AMONG_MODES
                                                                    : MOST_INDEPENDENT_IF_RUGGED;
    const double independent =
        fmax(fmin(CLAMP(1.4 * acceptance, 0.06, most), 1 - uses_hmc), fmin(least_independent, most));
    const double walk_jump = records[MOVE_WALK].jump, local_jump = records[MOVE_LOCAL].jump;
    const double walking =
        CLAMP((square(walk_jump) + 1e-12) / (square(walk_jump) + square(local_jump) + 2e-12), 0.2, 0.85);
    moves->shares[MOVE_INDEPENDENT] = independent;
    moves->shares[MOVE_WALK] = fmax(0.02, (1 - independent - uses_hmc) * walking);
    moves->shares[MOVE_LOCAL] = 1 - independent - moves->shares[MOVE_WALK];
    fitted_share_redraws(fitted);
    moves->local_steps = free_steps ? 4 : 1;
    /* One trajectory crosses a quadratic. */
    moves->hmc_moves = !free_steps ? 0 : learner_is_curved(learner) ? 3 : 1;
}

void fitted_tune_moves(FittedMethod *fitted, const RoundStats *stats)
{
    const size_t dim = fitted->method.context->target->dim;
    const MoveRecord *records = stats->moves;
    MoveSettings *moves = &fitted->moves;
    memcpy(fitted->progress.moves, records, sizeof stats->moves);
    fitted_share_moves(fitted, 0);
    const double weight = records[MOVE_WALK].tried / (records[MOVE_WALK].tried + 10),
                 best = metropolis_best_acceptance(dim);
    moves->walk_size *= pow(CLAMP((records[MOVE_WALK].acceptance + 0.02) / (best + 0.02), 0.1, 3), 0.6 * weight);
    moves->walk_size = fmin(moves->walk_size, 2 * metropolis_best_step(dim));
    moves->smallest_local = CLAMP(moves->walk_size / 3, 1e-4, 0.2);
}
