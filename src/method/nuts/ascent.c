/* Brings chains in by L-BFGS from starts so poor that Hamiltonian steps are lost in the rounding of the log density,
 * as with a flat prior on a Julian date. */
#include <string.h>

#include "method/nuts/internal.h"
#include "numeric/dense.h"

static double log_density_of(const NutsMethod *self, const Point *point, double *x)
{
    return point_log_density(point) + space_from_theta(self->space, point->theta, x);
}

static void begin_ascent(const NutsMethod *self, Ascender *ascender, const Point *point)
{
    g_autofree double *x = dense_new(self->space->dim);
    g_clear_pointer(&ascender->lbfgs, lbfgs_free);
    ascender->unit = -log_density_of(self, point, x);
    if (ascender->unit > ASCENT_END)
        ascender->lbfgs = lbfgs_new(self->space->dim, x, 1 / ascender->unit);
}

static void take_result(const NutsMethod *self, Ascender *ascender, Walker *walker, size_t row)
{
    const MethodContext *context = self->method.context;
    const size_t dim = self->space->dim;
    const Point *point = points_at(context->points, row);
    g_autofree double *x = dense_new(dim), *gradient = dense_copy(points_gradient(context->points, row), dim);
    const double reached = log_density_of(self, point, x);
    if (reached > log_density_of(self, walker->point, x))
        memcpy(walker->point, point, context->target->point_size);
    const double depth = -log_density_of(self, walker->point, x);
    space_pull_gradient(self->space, point->theta, gradient);
    for (size_t i = 0; i < dim; i++)
        gradient[i] /= ascender->unit;
    const bool going = lbfgs_tell(ascender->lbfgs, reached / ascender->unit, gradient);
    /* The curvature of ground so much steeper says nothing of this. */
    if (depth < ASCENT_END || depth < ascender->unit / (going ? ASCENT_RENEWAL : 2))
        begin_ascent(self, ascender, walker->point);
    else if (!going)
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
        lbfgs_pack(&self->ascenders[c].lbfgs, self->space->dim, pack);
    }
}

bool nuts_ascend(NutsMethod *self, Walker *walkers, Round *round)
{
    const MethodContext *context = self->method.context;
    const size_t dim = self->space->dim;
    g_autoptr(GArray) thetas = g_array_new(FALSE, FALSE, sizeof(double));
    for (size_t c = 0, row = 0; c < (size_t)context->chains; c++) {
        Ascender *ascender = &self->ascenders[c];
        if (ascender->lbfgs)
            take_result(self, ascender, &walkers[c], row++);
        else if (self->progress.phase == NUTS_NEW && point_log_density(walkers[c].point) < -ASCENT_START)
            begin_ascent(self, ascender, walkers[c].point);
        if (!ascender->lbfgs || self->progress.rounds >= MOST_ASCENT_ROUNDS)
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
