#include "sampler/points.h"

#include <string.h>

#include "plugin/plugins.h"

/* The Point follows, then any gradient, then any known results. */
typedef struct {
    double outcome; /* NaN until it is evaluated */
    double cost;
} PointRow;

static size_t row_length(const Points *points)
{
    return (sizeof(PointRow) + points->target->point_size) / sizeof(double) +
           (points->with_gradients ? points->target->dim : 0) + points->known_length;
}

static PointRow *row_at(const Points *points, size_t row)
{
    return (PointRow *)&g_array_index(points->rows, double, row *row_length(points));
}

Points *points_new(const Target *target)
{
    Points *points = g_new(Points, 1);
    *points = (Points){target, .likelihood_weight = 1, .chain = -1, .rows = g_array_new(FALSE, TRUE, sizeof(double))};
    return points;
}

void points_free(Points *points)
{
    g_array_unref(points->rows);
    g_free(points);
}

void points_reset(Points *points)
{
    g_free(g_array_steal(points->rows, NULL));
    *points = (Points){points->target, .likelihood_weight = 1, .chain = -1, .rows = points->rows};
}

void points_add(Points *points, const double *thetas, size_t count)
{
    const size_t first = points_count(points), dim = points->target->dim;
    g_array_set_size(points->rows, (first + count) * row_length(points));
    for (size_t i = 0; i < count; i++) {
        PointRow *row = row_at(points, first + i);
        row->outcome = NAN;
        memcpy(((Point *)(row + 1))->theta, thetas + i * dim, dim * sizeof *thetas);
    }
}

bool points_are_plain(const Points *points)
{
    return !points->with_gradients && !points->afresh && !points->only_prior && points->likelihood_weight == 1 &&
           !points->known_length;
}

size_t points_count(const Points *points)
{
    return points->rows->len / row_length(points);
}

bool points_is_evaluated(const Points *points, size_t row)
{
    return !isnan(row_at(points, row)->outcome);
}

const Point *points_at(const Points *points, size_t row)
{
    return (const Point *)(row_at(points, row) + 1);
}

Outcome points_outcome(const Points *points, size_t row)
{
    return (Outcome)row_at(points, row)->outcome;
}

double points_cost(const Points *points, size_t row)
{
    return row_at(points, row)->cost;
}

const double *points_gradient(const Points *points, size_t row)
{
    return (const double *)points_at(points, row) + points->target->point_size / sizeof(double);
}

double *points_known(const Points *points, size_t row)
{
    return (double *)row_at(points, row + 1) - points->known_length;
}

bool points_evaluate_here(Points *points, Target *target, size_t first, size_t count, GError **error)
{
    g_autofree Evaluation *batch = g_new(Evaluation, count);
    for (size_t i = 0; i < count; i++)
        batch[i] = (Evaluation){
            .point = (Point *)points_at(points, first + i),
            .gradient = points->with_gradients ? (double *)points_gradient(points, first + i) : NULL,
            .likelihood_weight = points->likelihood_weight,
            .chain = points->chain,
            .known = points->known_length ? points_known(points, first + i) : NULL,
        };
    if (points->afresh && target->plugins)
        plugins_forget(target->plugins);
    if (points->only_prior)
        plugins_ask_only_prior(target->plugins, true);
    const bool done = target_evaluate(target, batch, count, error);
    if (points->only_prior)
        plugins_ask_only_prior(target->plugins, false);
    if (!done)
        return false;
    for (size_t i = 0; i < count; i++)
        *row_at(points, first + i) = (PointRow){batch[i].outcome, batch[i].cost};
    return true;
}

void points_pack(Points *points, Pack *pack)
{
    PACK(pack, points->with_gradients);
    PACK(pack, points->afresh);
    PACK(pack, points->only_prior);
    PACK(pack, points->likelihood_weight);
    PACK(pack, points->known_length);
    pack_array(pack, points->rows);
}

void points_pack_part(const Points *points, size_t first, size_t count, Pack *writer)
{
    g_autoptr(GArray) rows = g_array_new(FALSE, FALSE, sizeof(double));
    Points part = *points;
    part.rows = g_array_append_vals(rows, row_at(points, first), count * row_length(points));
    points_pack(&part, writer);
}

void points_merge(Points *points, size_t first, const Points *part)
{
    memcpy(row_at(points, first), part->rows->data, part->rows->len * sizeof(double));
}
