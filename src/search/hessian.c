#include "search/hessian.h"

#include <string.h>

#include "numeric/dense.h"

enum { MOST_ATTEMPTS = 8, SHRINKS_BEFORE_ONE_SIDED = 1, PROBES_IN_A_ROUND = 4096 };

/* Over this share of a stencil, a third difference is all jitter. */
static const double JITTER_STEP = 0.3;

Survey *survey_new(size_t dim, double *axes, double drop)
{
    Survey *survey = g_new(Survey, 1);
    *survey = (Survey){dim, axes, g_array_new(FALSE, TRUE, sizeof(Stencil)), drop, .measured = dense_new(dim * dim)};
    g_array_set_size(survey->stencils, dim);
    for (size_t i = 0; i < dim; i++)
        g_array_index(survey->stencils, Stencil, i).size = sqrt(drop);
    return survey;
}

void survey_free(Survey *survey)
{
    if (!survey)
        return;
    g_free(survey->axes);
    g_array_unref(survey->stencils);
    g_free(survey->measured);
    g_free(survey);
}

void survey_pack(Survey **place, size_t dim, Pack *pack)
{
    bool present = *place;
    PACK(pack, present);
    if (pack_is_reading(pack)) {
        survey_free(*place);
        *place = present ? survey_new(dim, NULL, 0) : NULL;
    }
    Survey *survey = *place;
    if (!survey)
        return;
    pack_doubles(pack, &survey->axes, dim * dim);
    pack_array(pack, survey->stencils);
    PACK(pack, survey->drop);
    PACK(pack, survey->next_row);
    PACK(pack, survey->jitter);
    pack_doubles(pack, &survey->measured, dim * dim);
}

static Stencil *stencil_of(const Survey *survey, size_t axis)
{
    return &g_array_index(survey->stencils, Stencil, axis);
}

static double second_difference(const Stencil *stencil, double height)
{
    return stencil->one_sided ? 2 * stencil->forward - height - stencil->other
                              : 2 * height - stencil->forward - stencil->other;
}

static size_t end_of_rows(const Survey *survey)
{
    size_t end = survey->next_row;
    for (size_t probes = 0; end < survey->dim && probes < PROBES_IN_A_ROUND; end++)
        probes += end;
    return end;
}

void survey_ask(Survey *survey, const Terrain *terrain, const double *x, GArray *thetas)
{
    const size_t dim = survey->dim;
    for (size_t i = 0; !survey->next_row && i < dim; i++) {
        Stencil *stencil = stencil_of(survey, i);
        if (stencil->settled)
            continue;
        /* Two steps together stay inside the box. */
        const double longest = 0.4 * terrain_room(terrain, x, survey->axes + i * dim, true);
        stencil->at_limit = fabs(stencil->size) >= longest;
        stencil->size = copysign(fmin(fabs(stencil->size), longest), stencil->size);
        terrain_probe(terrain, x, stencil->size, survey->axes + i * dim, thetas);
        terrain_probe(terrain, x, (stencil->one_sided ? 2 : -1) * stencil->size, survey->axes + i * dim, thetas);
    }
    for (int multiple = 1; survey->next_row == 1 && multiple <= 3; multiple++)
        terrain_probe(terrain, x, multiple * JITTER_STEP * stencil_of(survey, dim - 1)->size,
                      survey->axes + (dim - 1) * dim, thetas);
    g_autofree double *corner = dense_new(dim);
    for (size_t i = survey->next_row; survey->next_row && i < end_of_rows(survey); i++) {
        for (size_t k = 0; k < dim; k++)
            corner[k] = x[k] + stencil_of(survey, i)->size * survey->axes[i * dim + k];
        for (size_t j = 0; j < i; j++)
            terrain_probe(terrain, corner, stencil_of(survey, j)->size, survey->axes + j * dim, thetas);
    }
}

static void resize(Stencil *stencil, double height, double drop)
{
    const double ratio = fabs(second_difference(stencil, height)) / drop, slack = 12, most = 50;
    const bool blocked = !isfinite(ratio), too_short = ratio < 1 / slack && !stencil->at_limit && !stencil->met_wall;
    stencil->met_wall |= blocked;
    if (++stencil->attempts == MOST_ATTEMPTS || !(blocked || too_short || ratio > slack)) {
        stencil->settled = true;
        stencil->flat = too_short && ratio < 1e-6;
    } else if (!blocked) {
        stencil->size *= CLAMP(1 / sqrt(ratio), 1 / square(most), most);
    } else if (!stencil->one_sided && stencil->attempts > SHRINKS_BEFORE_ONE_SIDED &&
               isfinite(stencil->forward) != isfinite(stencil->other)) {
        stencil->one_sided = true;
        stencil->size *= isfinite(stencil->forward) ? 1 : -1;
    } else {
        stencil->size /= 4;
    }
}

bool survey_tell(Survey *survey, double height, const double *heights)
{
    const size_t dim = survey->dim;
    if (survey->next_row == 1) {
        /* The third difference of four values has sqrt(20) times their noise. */
        const double third_difference = heights[2] - 3 * heights[1] + 3 * heights[0] - height;
        survey->jitter = isfinite(third_difference) ? fabs(third_difference) / sqrt(20) : 0;
        heights += 3;
    }
    if (survey->next_row) {
        const size_t end = end_of_rows(survey);
        for (size_t i = survey->next_row; i < end; i++)
            for (size_t j = 0; j < i; j++) {
                const double twist =
                    stencil_of(survey, i)->forward + stencil_of(survey, j)->forward - height - *heights++;
                survey->measured[i * dim + j] = survey->measured[j * dim + i] = isfinite(twist) ? twist : 0;
            }
        survey->next_row = end;
        return end == dim;
    }
    bool settled = true;
    for (size_t i = 0; i < dim; i++) {
        Stencil *stencil = stencil_of(survey, i);
        if (!stencil->settled) {
            stencil->forward = *heights++;
            stencil->other = *heights++;
            resize(stencil, height, survey->drop);
        }
        settled &= stencil->settled;
    }
    survey->next_row = settled;
    return false;
}

/* The largest factor by which the measured curvature, barrier included, departs from what the axes assumed. */
static double surprise(const Survey *survey, const Terrain *terrain, const double *x, const double *curvature)
{
    const size_t dim = survey->dim;
    g_autofree double *total = dense_copy(curvature, dim * dim);
    terrain_add_barrier(terrain, x, NULL, total);
    g_autofree double *along_axes = dense_sandwich(survey->axes, total, dim);
    g_autofree double *values = dense_new(dim);
    return dense_eigen(along_axes, dim, values, total) ? fmax(values[dim - 1], 1 / fabs(values[0])) : INFINITY;
}

double survey_result(Survey *survey, const Terrain *terrain, const double *x, double height, double *gradient,
                     double *curvature)
{
    const size_t dim = survey->dim;
    g_autofree double *measured = dense_copy(survey->measured, dim * dim);
    g_autofree double *slopes = dense_new(dim);
    g_autofree double *to_steps = dense_copy(survey->axes, dim * dim);
    terrain_invert_axes(terrain, to_steps);
    survey->clean = true;
    bool flat = false;
    for (size_t i = 0; i < dim; i++) {
        const Stencil *stencil = stencil_of(survey, i);
        const double bend = second_difference(stencil, height), slope = stencil->forward - height + bend / 2;
        measured[i * dim + i] = isfinite(bend) ? bend : survey->drop;
        survey->clean &= !stencil->met_wall;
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
    survey->clean &= values[0] > -0.1 * survey->drop;
    const double least = 1e-8 * fmax(survey->drop, fmax(values[dim - 1], -values[0]));
    for (size_t i = 0; i < dim; i++)
        values[i] = fmax(fabs(values[i]), least);
    dense_from_eigen(values, vectors, dim, measured);

    dense_apply(to_steps, slopes, dim, dim, gradient);
    g_autofree double *result = dense_sandwich(to_steps, measured, dim);
    memcpy(curvature, result, dim * dim * sizeof *result);
    return flat ? INFINITY : surprise(survey, terrain, x, curvature);
}
