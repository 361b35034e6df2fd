#include "reweight/support.h"

#include <string.h>

#include "numeric/dense.h"

/* Trial points over all ranks: those that cost only formulas, and of those the ones that may call a plugin. */
enum { FREE_TRIALS = 4096, DEAR_TRIALS = 200, MOST_TRIAL_NUMBERS = 1 << 23 };

/* A trial point that the old model refused. */
typedef struct {
    double *theta; /* in the run's order */
    size_t spot;   /* the draw that it set out from */
    char *culprit;
} Suspect;

static void suspect_clear(Suspect *suspect)
{
    g_free(suspect->theta);
    g_free(suspect->culprit);
}

/* A draw plus a multiple of the difference of two others, which follows the posterior's shape just past its edges. */
static size_t draw_trial(const Source *source, size_t trial, double *theta)
{
    const double shortest = 0.1, longest = 3;
    Random random = random_stream(0, trial);
    const size_t spot = random_below(&random, source->spot_count);
    const double *base = source->spots + spot * source->width;
    const double *from = source->spots + random_below(&random, source->spot_count) * source->width;
    const double *to = source->spots + random_below(&random, source->spot_count) * source->width;
    const double size = shortest * pow(longest / shortest, random_uniform(&random));
    for (size_t i = 0; i < source->dim; i++) {
        const Column *column = &source->schema->columns[i];
        const double moved = base[i] + size * (to[i] - from[i]);
        theta[i] = moved > column->lower && moved < column->upper ? moved : base[i];
    }
    return spot;
}

static bool evaluate(Target *target, Point *point, GError **error)
{
    return target_evaluate(target, &(Evaluation){.point = point, .likelihood_weight = 1}, 1, error);
}

static bool prior_allows(Target *target, const Point *point)
{
    double log_prior = 0;
    target_log_priors(target, point->theta, 1, &log_prior);
    return isfinite(log_prior);
}

static bool find_suspects(const Team *team, const Source *source, Target *old, Changes changes, GArray *suspects,
                          GError **error)
{
    const Changes before_plugins = CHANGED_PRIOR | (old->prior_needs_plugins ? 0 : CHANGED_JOINT_PRIOR);
    const size_t trials = MIN(FREE_TRIALS, MOST_TRIAL_NUMBERS / source->dim);
    const size_t full_trials = !(changes & ~before_plugins) ? 0 : old->calls_are_dear ? DEAR_TRIALS : trials;
    g_autofree Point *point = g_malloc0(old->point_size);
    for (size_t trial = team->rank; trial < trials; trial += team->size) {
        const size_t spot = draw_trial(source, trial, point->theta);
        if (trial >= full_trials && prior_allows(old, point))
            continue;
        if (!evaluate(old, point, error))
            return false;
        if (!isfinite(point_log_density(point)))
            g_array_append_vals(
                suspects, &(Suspect){dense_copy(point->theta, source->dim), spot, target_explain_refusal(old, point)},
                1);
    }
    return true;
}

static Config *recorded_config(const Source *source, const char *path, GError **error)
{
    const json_t *recorded = json_object_get(source->provenance, "overrides");
    g_autofree const char **overrides = g_new0(const char *, json_array_size(recorded) + 1);
    for (size_t i = 0; i < json_array_size(recorded); i++)
        overrides[i] = json_string_value(json_array_get(recorded, i));
    return config_parse(json_string_value(json_object_get(source->provenance, "config_text")) ?: "", path, overrides,
                        error);
}

static bool has_runs_parameters(const Source *source, const Target *old, GError **error)
{
    bool same = old->dim == source->dim;
    for (size_t i = 0; same && i < old->dim; i++)
        same = g_str_equal(old->schema->columns[i].name, source->schema->columns[i].name);
    return same || fail_input(error, "its data now give it other parameters");
}

/* Its files are sought where they were, and then, as after a move, beside the new config and beside the run. */
static Target *open_old(const Team *team, const Source *source, const Config *config, Config **old_config,
                        GError **error)
{
    const char *recorded = json_string_value(json_object_get(source->provenance, "config_path")) ?: "";
    const char *neighbours[] = {recorded, config->path, source->path};
    g_autofree char *name = g_path_get_basename(recorded);
    g_autoptr(GError) first = NULL;
    for (size_t n = 0; n < G_N_ELEMENTS(neighbours); n++) {
        g_autofree char *folder = g_path_get_dirname(neighbours[n]);
        g_autofree char *path = n ? g_build_filename(folder, name, NULL) : g_strdup(recorded);
        g_autoptr(GError) cause = NULL;
        g_autoptr(Config) parsed = recorded_config(source, path, &cause);
        g_autoptr(Target) old =
            team->agree(team, &cause) ? target_open(team, parsed, store_read_dataset, &cause) : NULL;
        if (old && has_runs_parameters(source, old, &cause)) {
            *old_config = g_steal_pointer(&parsed);
            return g_steal_pointer(&old);
        }
        first = first ?: g_steal_pointer(&cause);
    }
    fail_input(error,
               "the new config drops or changes part of the model of %s, so that model must be opened to see what it "
               "excluded. Put its files beside the run or the new config.\n%s",
               source->path, first->message);
    return NULL;
}

static bool ask_old_model(const Team *team, const Source *source, const Config *config, Changes changes,
                          GArray *suspects, GError **error)
{
    g_autoptr(Config) old_config = NULL;
    g_autoptr(Target) old = open_old(team, source, config, &old_config, error);
    if (!old)
        return false;
    if (!find_suspects(team, source, old, changes, suspects, error))
        g_prefix_error(error, "in the old model: ");
    return team->agree(team, error);
}

/* Far below the draw that it set out from, a point holds no mass, and the old refusal may be mere overflow. */
static bool ask_new_model(const Team *team, const Source *source, Target *target, const GArray *suspects,
                          GError **error)
{
    const double negligible = 12 + (double)target->dim;
    g_autofree Point *point = g_malloc0(target->point_size), *base = g_malloc0(target->point_size);
    size_t calls_left = target->calls_are_dear ? 1 + DEAR_TRIALS / (size_t)team->size : suspects->len;
    for (unsigned s = 0; s < suspects->len && calls_left; s++) {
        const Suspect *suspect = &g_array_index(suspects, Suspect, s);
        source_theta(source, suspect->theta, point->theta);
        source_theta(source, source->spots + suspect->spot * source->width, base->theta);
        if (!prior_allows(target, point))
            continue;
        calls_left--;
        if (!evaluate(target, point, error))
            return false;
        if (!isfinite(point_log_density(point)))
            continue;
        if (!evaluate(target, base, error))
            return false;
        if (point_log_density(point) < point_log_density(base) - negligible)
            continue;
        g_autofree char *place = schema_format_point(target->schema, point->theta, target->dim);
        return fail_input(error,
                          "the new model allows a region in which %s has no draws, since %s excluded it. For example:\n"
                          "    %s\nKeep that limit, or sample the new model with `warm_start = %s` in [sampler].",
                          source->path, suspect->culprit, place, source->path);
    }
    return true;
}

bool support_check(const Team *team, const Source *source, const Config *config, Target **target, GError **error)
{
    Changes changes = team->rank == 0 ? source_changes(source, *target) : 0;
    team->broadcast(team, &changes, sizeof changes);
    if (!changes)
        return true;
    if ((*target)->plugins)
        g_clear_pointer(target, target_free);
    g_autoptr(GArray) suspects = g_array_new(FALSE, FALSE, sizeof(Suspect));
    g_array_set_clear_func(suspects, (GDestroyNotify)suspect_clear);
    if (!ask_old_model(team, source, config, changes, suspects, error))
        return false;
    *target = *target ?: target_open(team, config, store_read_dataset, error);
    if (!*target)
        return false;
    ask_new_model(team, source, *target, suspects, error);
    return team->agree(team, error);
}
