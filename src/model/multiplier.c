/* Levels that the model has non-centred itself: it samples u = normal(0, 1), and the data see tau u. Where they say
 * much, that is a funnel the other way up. With the data's precision p on tau u, as in hierarchy.h,
 *
 *     z = (u - m) / s,    1 / s^2 = 1 + p tau^2,    m = s^2 tau p y */
#include <string.h>

#include "model/hierarchy.h"
#include "model/internal.h"
#include "model/space.h"
#include "numeric/dense.h"

enum { FEWEST_ELEMENTS = 3 }; /* with fewer the funnel is slight */

static bool is_in_level(const Hierarchy *hierarchy, size_t column)
{
    for (size_t l = 0; hierarchy && l < hierarchy->count; l++)
        if (column - hierarchy->levels[l].first < hierarchy->levels[l].length)
            return true;
    return false;
}

bool hierarchy_may_multiply(const Target *target, size_t column)
{
    return target->schema->columns[column].lower == 0 && !is_in_level(target->hierarchy, column);
}

static bool may_be_multiplied(const Target *target, const Space *space, const Variable *variable)
{
    bool plain = variable->length >= FEWEST_ELEMENTS && !is_in_level(target->hierarchy, variable->first_column);
    for (size_t i = variable->first_column; plain && i < variable->first_column + variable->length; i++)
        plain = space->axes[i].kind == AXIS_PLAIN && !space->axes[i].follows;
    return plain;
}

void hierarchy_add_multiplied(Target *target)
{
    bool has_multiplier = false;
    for (size_t i = 0; i < target->dim; i++)
        has_multiplier |= hierarchy_may_multiply(target, i);
    if (!has_multiplier || !target->has_gradient)
        return;
    g_autofree Space *space = space_new(target, SPACE_UNBOUNDED);
    g_autoptr(GArray) levels = g_array_new(FALSE, FALSE, sizeof(Level));
    for (const Variable *variable = target->schema->variables; variable->role == ROLE_PARAMETER; variable++)
        if (may_be_multiplied(target, space, variable))
            g_array_append_vals(levels, (Level[]){level_new(variable->name, variable->first_column, variable->length)},
                                1);
    const size_t multiplied = levels->len;
    if (!multiplied)
        return;
    if (target->hierarchy)
        g_array_append_vals(levels, target->hierarchy->levels, target->hierarchy->count);
    target->hierarchy = g_realloc(target->hierarchy, sizeof(Hierarchy) + levels->len * sizeof(Level));
    *target->hierarchy = (Hierarchy){levels->len, multiplied};
    memcpy(target->hierarchy->levels, levels->data, levels->len * sizeof(Level));
}

VECTORISED void multiplied_locate(Level *level, const double *theta)
{
    const double scale = CLAMP(theta[level->multiplier], 1 / LARGEST_SCALE, LARGEST_SCALE);
    const double *precisions = level->precisions, *pulls = level->pulls;
    double *scales = level->scales, *centres = level->centres, *widths = level->widths;
#pragma omp simd
    for (size_t j = 0; j < level->length; j++) {
        const double variance = 1 / (1 + precisions[j] * scale * scale);
        scales[j] = scale;
        centres[j] = variance * scale * pulls[j];
        widths[j] = sqrt(variance);
    }
}

VECTORISED double multiplied_chain(const Level *level, const double *u, const double *by_u)
{
    const double *precisions = level->precisions, *pulls = level->pulls, *centres = level->centres;
    const double *widths = level->widths, scale = level->scales[0];
    double total = 0;
#pragma omp simd reduction(+ : total)
    for (size_t j = 0; j < level->length; j++) {
        /* d ln s / d tau = -p tau s^2, and d u / d tau = s^2 p y + (m + u) d ln s / d tau. */
        const double narrowing = precisions[j] * scale * (1 + by_u[j] * (centres[j] + u[j]));
        total += widths[j] * widths[j] * (by_u[j] * pulls[j] - narrowing);
    }
    return total;
}
