#include "sampler/method.h"

#include <math.h>

void round_set(Round *round, RoundKind kind, const char *activity, const KernelType *kernel, Pack *writer)
{
    round->kind = kind;
    g_strlcpy(round->activity, activity, sizeof round->activity);
    g_strlcpy(round->kernel, kernel->name, sizeof round->kernel);
    g_clear_pointer(&round->tuning, g_bytes_unref);
    round->tuning = pack_finish(writer);
}

static void set_search(Round *round, const char *activity, Points *points, const GArray *thetas, bool with_gradients)
{
    round_clear(round);
    g_strlcpy(round->activity, activity, sizeof round->activity);
    points_reset(points);
    points->with_gradients = with_gradients;
    points_add(points, (const double *)thetas->data, thetas->len / points->target->dim);
}

void round_set_points(Round *round, const char *activity, const MethodContext *context, const GArray *thetas)
{
    set_search(round, activity, context->points, thetas, false);
}

void round_set_gradients(Round *round, const char *activity, const MethodContext *context, const GArray *thetas)
{
    set_search(round, activity, context->points, thetas, true);
}

void round_pack(Round *round, Pack *pack)
{
    PACK(pack, round->kind);
    PACK(pack, round->activity);
    PACK(pack, round->kernel);
    pack_bytes(pack, &round->tuning);
    pack_bytes(pack, &round->coordinates);
    PACK(pack, round->steps);
    PACK(pack, round->samples_per_round);
    PACK(pack, round->keep_scratch);
    PACK(pack, round->tuning_is_final);
}

void round_clear(Round *round)
{
    g_clear_pointer(&round->tuning, g_bytes_unref);
    g_clear_pointer(&round->coordinates, g_bytes_unref);
    *round = (Round){0};
}

double *method_warm_widths(const MethodContext *context)
{
    const size_t dim = context->target->dim;
    const WarmStart *warm = context->warm;
    double *widths = g_new(double, dim);
    for (size_t i = 0; i < dim; i++)
        widths[i] =
            warm && warm->known[i] ? sqrt(warm->covariance[i * dim + i]) : fmax(context->settings->sampler.scale, 0);
    return widths;
}

double method_effective_draws(const MethodContext *context)
{
    /* Split R-hat is about 1 + 1 / (effective draws in one chain). */
    const StopSettings *stop = &context->settings->stop;
    return fmax(stop->ess, context->chains / (stop->rhat - 1));
}

ExpectedCalls method_expected_calls(const MethodContext *context, bool with_trajectories)
{
    const double calls_for_a_draw = 3, warmup_calls = 1500, warmup_calls_for_a_squared_dim = 10;
    const double gradients_for_a_draw = 20, warmup_gradients_for_a_chain = 10000;
    const double draws = method_effective_draws(context), dim = (double)context->target->dim;
    return with_trajectories
               ? (ExpectedCalls){warmup_gradients_for_a_chain * context->chains, gradients_for_a_draw * draws}
               : (ExpectedCalls){warmup_calls + warmup_calls_for_a_squared_dim * dim * dim, calls_for_a_draw * draws};
}

bool method_check_proper(const MethodContext *context, const Walker *walkers, const double *widths, GError **error)
{
    /* Past any quantity in any physical units, with room left to square it; and a log density with no digits left. */
    const double runaway = 1e100, absurd_density = 1e15;
    const Target *target = context->target;
    double farthest = 0, highest = -INFINITY;
    size_t culprit = 0;
    for (int c = 0; c < context->chains; c++) {
        highest = fmax(highest, point_log_density(walkers[c].point));
        for (size_t i = 0; i < target->dim; i++) {
            if (!target->improper[i])
                continue;
            const double width = !widths ? 0 : isnan(widths[i]) ? INFINITY : widths[i];
            const double reach = fmax(fabs(walkers[c].point->theta[i]), width);
            if (reach > farthest) {
                farthest = reach;
                culprit = i;
            }
        }
    }
    if (farthest < runaway && !(farthest > 0 && highest > absurd_density))
        return true;
    return fail_running(
        error,
        "the posterior looks improper: %s runs off to infinity, alone or with others, so the likelihood "
        "does not hold it. Give it a proper prior, or fix it to a number. If it is the intercept for "
        "data far from zero, subtract their mean first.",
        target->schema->columns[culprit].name);
}

char *method_advise_offset(const char *name, double value)
{
    return g_strdup_printf("%s is fixed to more digits than a double holds. Sample its offset from %.15g instead.",
                           name, value);
}
