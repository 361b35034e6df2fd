#include "search/bfgs.h"

#include <string.h>

#include "numeric/dense.h"

enum { MOST_ATTEMPTS = 8, SHRINKS_BEFORE_ONE_SIDED = 1, PROBES_IN_A_ROUND = 4096 };

/* Over this share of a stencil, a third difference is all jitter. */
static const double JITTER_STEP = 0.3;

Hessian *hessian_new(size_t dim, double *axes, double drop)
{
    Hessian *hessian = g_new(Hessian, 1);
    *hessian = (Hessian){dim, axes, g_array_new(FALSE, TRUE, sizeof(Stencil)), drop, .measured = dense_new(dim * dim)};
    g_array_set_size(hessian->stencils, dim);
    for (size_t i = 0; i < dim; i++)
        g_array_index(hessian->stencils, Stencil, i).size = sqrt(drop);
    return hessian;
}

void hessian_free(Hessian *hessian)
{
    if (!hessian)
        return;
    g_free(hessian->axes);
    g_array_unref(hessian->stencils);
    FREE_ALL(hessian->measured, hessian);
}

void hessian_pack(Hessian **place, size_t dim, Pack *pack)
{
    const bool present = pack_presence(pack, *place);
    if (pack->reading) {
        hessian_free(*place);
        *place = present ? hessian_new(dim, NULL, 0) : NULL;
    }
    Hessian *hessian = *place;
    if (!hessian)
        return;
    pack_doubles(pack, &hessian->axes, dim * dim);
    pack_array(pack, hessian->stencils);
    PACK(pack, hessian->drop);
    PACK(pack, hessian->next_row);
    PACK(pack, hessian->jitter);
    pack_doubles(pack, &hessian->measured, dim * dim);
}

static Stencil *stencil_of(const Hessian *hessian, size_t axis)
{
    return &g_array_index(hessian->stencils, Stencil, axis);
}

static double second_difference(const Stencil *stencil, double log_density)
{
    return stencil->one_sided ? 2 * stencil->forward - log_density - stencil->other
                              : 2 * log_density - stencil->forward - stencil->other;
}

static size_t end_of_rows(const Hessian *hessian)
{
    size_t end = hessian->next_row;
    for (size_t probes = 0; end < hessian->dim && probes < PROBES_IN_A_ROUND; end++)
        probes += end;
    return end;
}

void hessian_ask(Hessian *hessian, const Objective *objective, const double *x, GArray *thetas)
{
    const size_t dim = hessian->dim;
    for (size_t i = 0; !hessian->next_row && i < dim; i++) {
        Stencil *stencil = stencil_of(hessian, i);
        if (stencil->settled)
            continue;
        /* Two steps together stay inside the box. */
        const double longest = 0.4 * objective_room(objective, x, hessian->axes + i * dim, true);
        stencil->at_limit = fabs(stencil->size) >= longest;
        stencil->size = copysign(fmin(fabs(stencil->size), longest), stencil->size);
        objective_probe(objective, x, stencil->size, hessian->axes + i * dim, thetas);
        objective_probe(objective, x, (stencil->one_sided ? 2 : -1) * stencil->size, hessian->axes + i * dim, thetas);
    }
    for (int multiple = 1; hessian->next_row == 1 && multiple <= 3; multiple++)
        objective_probe(objective, x, multiple * JITTER_STEP * stencil_of(hessian, dim - 1)->size,
                        hessian->axes + (dim - 1) * dim, thetas);
    g_autofree double *corner = dense_new(dim);
    for (size_t i = hessian->next_row; hessian->next_row && i < end_of_rows(hessian); i++) {
        for (size_t k = 0; k < dim; k++)
            corner[k] = x[k] + stencil_of(hessian, i)->size * hessian->axes[i * dim + k];
        for (size_t j = 0; j < i; j++)
            objective_probe(objective, corner, stencil_of(hessian, j)->size, hessian->axes + j * dim, thetas);
    }
}

static void resize(Stencil *stencil, double log_density, double drop)
{
    const double ratio = fabs(second_difference(stencil, log_density)) / drop, slack = 12, most = 50;
    const bool blocked = !isfinite(ratio), too_short = ratio < 1 / slack && !stencil->at_limit && !stencil->met_wall;
    stencil->met_wall |= blocked;
    stencil->shrank_in_vain |= !blocked && stencil->kink_ratio > 0 && ratio > stencil->kink_ratio;
    stencil->kink_ratio = 0;
    if (++stencil->attempts == MOST_ATTEMPTS || !(blocked || too_short || ratio > slack)) {
        stencil->settled = true;
        stencil->flat = too_short && ratio < 1e-6;
    } else if (!blocked) {
        const double factor = CLAMP(1 / sqrt(ratio), 1 / square(most), most);
        stencil->size *= factor;
        stencil->kink_ratio = factor < 1 ? ratio * factor : 0;
    } else if (!stencil->one_sided && stencil->attempts > SHRINKS_BEFORE_ONE_SIDED &&
               isfinite(stencil->forward) != isfinite(stencil->other)) {
        stencil->one_sided = true;
        stencil->size *= isfinite(stencil->forward) ? 1 : -1;
    } else {
        stencil->size /= 4;
    }
}

bool hessian_tell(Hessian *hessian, double log_density, const double *log_densities)
{
    const size_t dim = hessian->dim;
    if (hessian->next_row == 1) {
        /* The third difference of four values has sqrt(20) times their noise. */
        const double third_difference = log_densities[2] - 3 * log_densities[1] + 3 * log_densities[0] - log_density;
        hessian->jitter = isfinite(third_difference) ? fabs(third_difference) / sqrt(20) : 0;
        log_densities += 3;
    }
    if (hessian->next_row) {
        const size_t end = end_of_rows(hessian);
        for (size_t i = hessian->next_row; i < end; i++)
            for (size_t j = 0; j < i; j++) {
                const double twist =
                    stencil_of(hessian, i)->forward + stencil_of(hessian, j)->forward - log_density - *log_densities++;
                hessian->measured[i * dim + j] = hessian->measured[j * dim + i] = isfinite(twist) ? twist : 0;
            }
        hessian->next_row = end;
        return end == dim;
    }
    bool settled = true;
    for (size_t i = 0; i < dim; i++) {
        Stencil *stencil = stencil_of(hessian, i);
        if (!stencil->settled) {
            stencil->forward = *log_densities++;
            stencil->other = *log_densities++;
            resize(stencil, log_density, hessian->drop);
        }
        settled &= stencil->settled;
    }
    hessian->next_row = settled;
    return false;
}

bool hessian_shrank_in_vain(const Hessian *hessian)
{
    for (size_t i = 0; i < hessian->dim; i++)
        if (stencil_of(hessian, i)->shrank_in_vain)
            return true;
    return false;
}

/* The largest factor by which the measured curvature, barrier included, departs from what the axes assumed. */
static double surprise(const Hessian *hessian, const Objective *objective, const double *x, const double *curvature)
{
    const size_t dim = hessian->dim;
    g_autofree double *total = dense_copy(curvature, dim * dim);
    objective_add_barrier(objective, x, NULL, total);
    g_autofree double *along_axes = dense_sandwich(hessian->axes, total, dim);
    g_autofree double *values = dense_new(dim);
    return dense_eigen(along_axes, dim, values, total) ? fmax(values[dim - 1], 1 / fabs(values[0])) : INFINITY;
}

double hessian_result(Hessian *hessian, const Objective *objective, const double *x, double log_density,
                      double *gradient, double *curvature)
{
    const size_t dim = hessian->dim;
    g_autofree double *measured = dense_copy(hessian->measured, dim * dim);
    g_autofree double *slopes = dense_new(dim);
    g_autofree double *to_steps = dense_copy(hessian->axes, dim * dim);
    objective_invert_axes(objective, to_steps);
    hessian->clean = true;
    bool flat = false;
    for (size_t i = 0; i < dim; i++) {
        const Stencil *stencil = stencil_of(hessian, i);
        const double second_derivative = second_difference(stencil, log_density),
                     slope = stencil->forward - log_density + second_derivative / 2;
        measured[i * dim + i] = isfinite(second_derivative) ? second_derivative : hessian->drop;
        hessian->clean &= !stencil->met_wall;
        flat |= stencil->flat;
        slopes[i] = isfinite(slope) ? slope : 0;
        for (size_t k = 0; k < dim; k++)
            to_steps[k * dim + i] /= stencil->size;
    }

    /* Where the surface curves upwards, the size of its curvature still says how far a step may go. */
    g_autofree double *values = dense_new(dim);
    g_autofree double *vectors = dense_new(dim * dim);
    if (!dense_eigen(measured, dim, values, vectors))
        return INFINITY;
    hessian->clean &= values[0] > -0.1 * hessian->drop;
    const double least = 1e-8 * fmax(hessian->drop, fmax(values[dim - 1], -values[0]));
    for (size_t i = 0; i < dim; i++)
        values[i] = fmax(fabs(values[i]), least);
    dense_from_eigen(values, vectors, dim, measured);

    dense_apply(to_steps, slopes, dim, dim, gradient);
    g_autofree double *result = dense_sandwich(to_steps, measured, dim);
    memcpy(curvature, result, dim * dim * sizeof *result);
    return flat ? INFINITY : surprise(hessian, objective, x, curvature);
}
