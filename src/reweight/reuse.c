/* The plugins whose results the run has stored, and which need not be called again. */
#include "reweight/internal.h"

#include "numeric/dense.h"
#include "plugin/plugins.h"

enum { SPOT_CHECKS = 6 };

/* Rounding, as from another compiler or CPU, in a log likelihood and relative to a derived value. */
static const double ROUNDING = 1e-6;

/* One entry of `known`. */
typedef struct {
    size_t plugin;
    ptrdiff_t old, new; /* columns */
} ReusedResult;

static GArray *list_results(const Source *source, const Target *target)
{
    const size_t count = plugins_count(target->plugins);
    GArray *results = g_array_new(FALSE, FALSE, sizeof(ReusedResult));
    for (size_t p = 0; p < count; p++)
        g_array_append_vals(results, &(ReusedResult){p, .new = (ptrdiff_t)target_plugin_column(target, p)}, 1);
    for (size_t p = 0; p < count; p++) {
        const Schema *derived = plugins_section(target->plugins, p)->derived;
        for (size_t c = 0; c < derived->column_count; c++) {
            const ptrdiff_t column = schema_find_column(target->schema, derived->columns[c].name);
            g_array_append_vals(results, &(ReusedResult){p, .new = column}, 1);
        }
    }
    for (unsigned r = 0; r < results->len; r++) {
        ReusedResult *result = &g_array_index(results, ReusedResult, r);
        result->old = (r < count ? schema_find_statistic
                                 : schema_find_column)(source->schema, target->schema->columns[result->new].name);
    }
    return results;
}

static bool agrees(double old, double new, bool is_log_likelihood)
{
    const double tolerance = is_log_likelihood ? ROUNDING + 1e-12 * fabs(old) : ROUNDING * fabs(old);
    return old == new || (isnan(old) && isnan(new)) || fabs(old - new) <= tolerance;
}

/* Marks the plugins that give other values than the run stored; all, if the new model allows too few draws to tell. */
static bool check_spots(const Source *source, Target *target, const GArray *results, bool *changed, GError **error)
{
    const size_t count = plugins_count(target->plugins), stride = 37; /* which goes round the spots in long steps */
    g_autofree Point *point = g_malloc0(target->point_size);
    g_autofree double *row = dense_new(target->schema->column_count);
    size_t checked = 0;
    for (size_t s = 0; s < source->spot_count && checked < SPOT_CHECKS; s++) {
        const double *stored = source->spots + s * stride % source->spot_count * source->width;
        source_theta(source, stored, point->theta);
        if (!target_evaluate(target, &(Evaluation){.point = point, .likelihood_weight = 1}, 1, error))
            return false;
        if (!isfinite(point->log_prior))
            continue;
        target_describe(target, point, 1, row, 0);
        const bool allowed = isfinite(point->log_likelihood);
        checked += allowed;
        for (unsigned r = 0; r < results->len; r++) {
            const ReusedResult *result = &g_array_index(results, ReusedResult, r);
            /* After one plugin refuses, the others are not called. */
            if (result->old >= 0 && (allowed || (r < count && row[result->new] == -INFINITY)))
                changed[result->plugin] |= !agrees(stored[result->old], row[result->new], r < count);
        }
    }
    for (size_t p = 0; p < count; p++)
        changed[p] |= checked < SPOT_CHECKS;
    return true;
}

static bool find_changed(const Source *source, Target *target, const GArray *results, bool *changed, GError **error)
{
    const size_t count = plugins_count(target->plugins);
    const bool inputs_changed = source_changes(source, target) & CHANGED_INPUT;
    for (unsigned r = 0; r < results->len; r++)
        changed[g_array_index(results, ReusedResult, r).plugin] |= g_array_index(results, ReusedResult, r).old < 0;
    bool some_may_stand = false;
    for (size_t p = 0; p < count; p++) {
        changed[p] |= inputs_changed || !source_has_plugin(source, target, plugins_section(target->plugins, p)->name);
        some_may_stand |= !changed[p];
    }
    return !some_may_stand || check_spots(source, target, results, changed, error);
}

/* What depends on a changed plugin has changed too, and a provider's arrays are not stored. */
static bool must_call(const Plugins *plugins, const bool *changed, size_t plugin)
{
    for (size_t user = 0; user < plugins_count(plugins); user++)
        for (size_t other = 0; plugins_depend(plugins, user, plugin) && other < plugins_count(plugins); other++)
            if (changed[other] && plugins_depend(plugins, user, other))
                return true;
    return false;
}

bool reuse_plan(const Team *team, const Source *source, Target *target, Reuse *reuse, GError **error)
{
    *reuse = (Reuse){0};
    if (!target->plugins)
        return true;
    const size_t count = plugins_count(target->plugins);
    g_autoptr(GArray) results = list_results(source, target);
    g_autofree bool *changed = g_new0(bool, count);
    if (team->rank == 0)
        find_changed(source, target, results, changed, error);
    if (!team->agree(team, error))
        return false;
    team->broadcast(team, changed, count * sizeof *changed);
    *reuse = (Reuse){results->len, g_new(ptrdiff_t, results->len)};
    for (unsigned r = 0; r < results->len; r++) {
        const ReusedResult *result = &g_array_index(results, ReusedResult, r);
        reuse->columns[r] = must_call(target->plugins, changed, result->plugin) ? -1 : result->old;
    }
    return true;
}
