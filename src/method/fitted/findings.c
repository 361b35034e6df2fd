/* What the fitted method learns on the side while it samples: the evidence. */
#include "method/fitted/internal.h"
#include "method/fitted/tuning.h"
#include "method/fitted/warmup.h"
#include "numeric/dense.h"
#include "numeric/pareto.h"

/* Of the mean excess, from the chains' scatter. Few chains may agree by chance, and each lingers where it is large. */
static double excess_variance(const MethodContext *context, const Walker *walkers, const ImportanceSums *all)
{
    const double shortest_stay = 4;
    double squares = 0;
    for (int c = 0; c < context->chains; c++) {
        const ImportanceSums *own = (const ImportanceSums *)walkers[c].scratch;
        squares += square(own->excess - own->count * all->excess / all->count);
    }
    return fmax(squares * context->chains / MAX(context->chains - 1, 1), shortest_stay * all->excess) /
           square(all->count);
}

void fitted_gather_findings(FittedMethod *fitted, const RoundStats *stats, const Walker *walkers)
{
    ImportanceSums all = {0, -INFINITY, -INFINITY, -INFINITY};
    for (int c = 0; c < fitted->method.context->chains; c++) {
        const ImportanceSums *own = (const ImportanceSums *)walkers[c].scratch;
        all.thinning.tried += own->thinning.tried;
        all.thinning.kept += own->thinning.kept;
        all.thinning.kept_squared += own->thinning.kept_squared;
        if (!own->count)
            continue;
        all.count += own->count;
        all.excess += own->excess;
        all.log_weights = log_add_exp(all.log_weights, own->log_weights);
        all.log_squared_weights = log_add_exp(all.log_squared_weights, own->log_squared_weights);
        all.log_largest_weight = fmax(all.log_largest_weight, own->log_largest_weight);
    }
    Findings *findings = &fitted->progress.findings;
    const Thinning *thinning = &all.thinning;
    const double from_weights = exp(all.log_squared_weights - 2 * all.log_weights) - 1 / all.count;
    const double from_thinning = thinning->kept_squared / square(thinning->kept) - 1 / thinning->tried;
    findings->excess = all.excess / all.count;
    const double from_excess = excess_variance(fitted->method.context, walkers, &all) / square(1 - findings->excess);
    findings->log_evidence =
        all.log_weights - log(all.count) + log(thinning->kept / thinning->tried) - log1p(-findings->excess);
    findings->error = sqrt(fmax(from_weights, 0) + fmax(from_thinning, 0) + from_excess);
    findings->largest_share = exp(all.log_largest_weight - all.log_weights);
    /* The shape comes from one round's samples, so a short round does not overrule a long one. */
    if (weighted_count(stats->proposals) >= findings->proposals) {
        findings->proposals = weighted_count(stats->proposals);
        findings->pareto_shape = stats->pareto_shape;
    }
}

MethodResult fitted_result(const Method *method)
{
    const Findings *findings = &((const FittedMethod *)method)->progress.findings;
    const bool heavy = isfinite(((const FittedMethod *)method)->learner->proposal->log_cap)
                           ? !(findings->excess < MOST_EXCESS)
                           : findings->largest_share > 0.1 ||
                                 (findings->pareto_shape > PARETO_SHAPE_LIMIT && findings->largest_share > 0.03);
    const bool sound = findings->proposals && !heavy && isfinite(findings->log_evidence + findings->error);
    return (MethodResult){sound ? "importance sampling" : NULL, findings->log_evidence, findings->error};
}

bool fitted_is_lost(const Method *method)
{
    return ((const FittedMethod *)method)->progress.lost;
}

double fitted_final_autocorrelation_time(const Method *method)
{
    const FittedProgress *progress = &((const FittedMethod *)method)->progress;
    return progress->stage >= FITTED_BURNING ? progress->autocorrelation_time : NAN;
}
