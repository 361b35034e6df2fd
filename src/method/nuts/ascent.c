/* Brings chains in from their starts by L-BFGS. A Hamiltonian trajectory must keep its energy, so on anything but a
 * normal slope it gains only about the dimension in log density, where a start may lack millions.
 *
 * The top is not the goal, for it may be the neck of a funnel. A walker follows the climb only while the log density
 * rises by more than the volume falls. */
#include <string.h>

#include "method/nuts/internal.h"
#include "numeric/dense.h"

static double log_density_of(const NutsMethod *self, const Point *point, double *x)
{
    return point_log_density(point) + space_from_theta(self->space, point->theta, x);
}

static void begin_ascent(const NutsMethod *self, Ascender *ascender, const Point *point)
{
    const Space *space = self->space;
    g_autofree double *x = dense_new(space->dim);
    g_clear_pointer(&ascender->lbfgs, lbfgs_free);
    const double unit = fmax(-log_density_of(self, point, x), 1);
    *ascender =
        (Ascender){lbfgs_new(space->dim, x, 1 / unit), unit, .merit = -INFINITY, .gradients = ascender->gradients};
    for (size_t i = 0; i < space->dim; i++)
        if (space->axes[i].follows || (space->axes[i].kind != AXIS_PLAIN && space->axes[i].kind != AXIS_PERIODIC))
            lbfgs_limit(ascender->lbfgs, i, LONGEST_LOG_STEP);
}

/* NaN in the middle of a line search. */
static double merit_of(const Ascender *ascender, size_t dim, const Point *point, double log_jacobian)
{
    const double *variances = lbfgs_variances(ascender->lbfgs);
    double log_volume = variances ? log_jacobian : NAN;
    for (size_t i = 0; variances && i < dim; i++)
        log_volume += (log(variances[i]) - log(ascender->unit)) / 2;
    return point_log_density(point) + VOLUME_WEIGHT * log_volume;
}

static void take_result(const NutsMethod *self, Ascender *ascender, Walker *walker, size_t row)
{
    const MethodContext *context = self->method.context;
    const size_t dim = self->space->dim;
    const Point *point = points_at(context->points, row);
    g_autofree double *x = dense_new(dim), *gradient = dense_copy(points_gradient(context->points, row), dim);
    double level = log_density_of(self, walker->point, x), reached = log_density_of(self, point, x);
    if (!hierarchy_is_resolved(self->space->hierarchy))
        reached = -INFINITY;
    space_pull_gradient(self->space, point->theta, gradient);
    for (size_t i = 0; i < dim; i++)
        gradient[i] /= ascender->unit;
    const bool going = lbfgs_tell(ascender->lbfgs, reached / ascender->unit, gradient);
    const double merit = merit_of(ascender, dim, point, reached - point_log_density(point)), gain = reached - level;
    ascender->idle++;
    if (gain > SURE_GAIN * (double)dim || (gain > LEAST_GAIN + (double)dim && merit > ascender->merit)) {
        memcpy(walker->point, point, context->target->point_size);
        ascender->merit = fmax(merit, ascender->merit);
        ascender->idle = 0;
        level = reached;
    }
    /* The curvature of ground so much steeper says nothing of this. */
    if (-level > ASCENT_DEPTH && -level < ascender->unit / (going ? ASCENT_RENEWAL : 2))
        begin_ascent(self, ascender, walker->point);
    else if (!going || ascender->idle >= ASCENT_PATIENCE)
        g_clear_pointer(&ascender->lbfgs, lbfgs_free);
    if (++ascender->gradients >= MOST_ASCENT_ROUNDS)
        g_clear_pointer(&ascender->lbfgs, lbfgs_free);
}

void nuts_ascent_clear(NutsMethod *self)
{
    for (int c = 0; c < self->method.context->chains; c++)
        g_clear_pointer(&self->ascenders[c].lbfgs, lbfgs_free);
}

void nuts_ascent_pack(NutsMethod *self, Pack *pack)
{
    for (int c = 0; self->progress.phase == NUTS_ASCEND && c < self->method.context->chains; c++) {
        PACK(pack, self->ascenders[c].unit);
        PACK(pack, self->ascenders[c].merit);
        PACK(pack, self->ascenders[c].idle);
        PACK(pack, self->ascenders[c].gradients);
        lbfgs_pack(&self->ascenders[c].lbfgs, self->space->dim, pack);
    }
}

bool nuts_ascend(NutsMethod *self, Walker *walkers, Round *round)
{
    const MethodContext *context = self->method.context;
    const size_t dim = self->space->dim;
    g_autoptr(GArray) thetas = g_array_new(FALSE, FALSE, sizeof(double));
    const size_t room = MAX(FEWEST_ASCENTS_AT_ONCE, MOST_ASCENDING_PARAMETERS / dim);
    for (size_t c = 0, row = 0; c < (size_t)context->chains; c++) {
        Ascender *ascender = &self->ascenders[c];
        if (ascender->lbfgs)
            take_result(self, ascender, &walkers[c], row++);
        else if (!ascender->gradients && thetas->len < room * dim)
            begin_ascent(self, ascender, walkers[c].point);
        if (!ascender->lbfgs)
            continue;
        g_array_set_size(thetas, thetas->len + dim);
        space_to_theta(self->space, lbfgs_ask(ascender->lbfgs), &g_array_index(thetas, double, thetas->len - dim));
    }
    self->progress.phase = NUTS_ASCEND;
    if (thetas->len)
        round_set_gradients(round, "ascent", context, thetas);
    else
        nuts_ascent_clear(self);
    return thetas->len;
}
