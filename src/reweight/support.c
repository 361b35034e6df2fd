/* Weights can only move mass between places where the run has draws. This looks for places beside them that the old
 * model refused and the new one allows. */
#include "reweight/internal.h"

#include "base/fingerprint.h"
#include "config/recorded.h"
#include "numeric/dense.h"
#include "run/record.h"

/* Trial points: those that cost only formulas, and of those the ones that may call a plugin. */
enum { FREE_TRIALS = 4096, DEAR_TRIALS = 200, MOST_TRIAL_NUMBERS = 1 << 23 };

/* A trial point that the old model refused. */
typedef struct {
    double *theta; /* in the run's order */
    size_t spot;   /* the draw that it set out from */
    char *culprit; /* NULL for a point that the run itself recorded */
} Suspect;

static void suspect_clear(Suspect *suspect)
{
    FREE_ALL(suspect->theta, suspect->culprit);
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

typedef struct {
    const Source *source;
    Changes changes;
    Target *target; /* the old model, and then the new */
    GArray *suspects;
} SupportCheck;

static bool find_suspects(Scheduler *scheduler, void *data, GError **error)
{
    const SupportCheck *check = data;
    Target *old = check->target;
    const Changes before_plugins = CHANGED_PRIOR | (old->prior_needs_plugins ? 0 : CHANGED_JOINT_PRIOR);
    const size_t trials = MIN(FREE_TRIALS, MOST_TRIAL_NUMBERS * sizeof(double) / old->point_size);
    const size_t full_trials = !(check->changes & ~before_plugins) ? 0 : old->calls_are_dear ? DEAR_TRIALS : trials;
    g_autoptr(Points) points = points_new(old);
    g_autofree double *theta = dense_new(old->dim);
    size_t spots[FREE_TRIALS];
    for (size_t trial = 0; trial < trials; trial++) {
        spots[points_count(points)] = draw_trial(check->source, trial, theta);
        if (trial < full_trials || !target_prior_allows(old, theta))
            points_add(points, theta, 1);
    }
    if (!evaluate_points(scheduler, points, &(Supervisor){0}, NULL, error)) {
        g_prefix_error(error, "in the old model: ");
        return false;
    }
    for (size_t row = 0; row < points_count(points); row++) {
        const Point *point = points_at(points, row);
        if (!isfinite(point_log_density(point)))
            g_array_append_vals(
                check->suspects,
                &(Suspect){dense_copy(point->theta, old->dim), spots[row], target_explain_refusal(old, point)}, 1);
    }
    return true;
}

static bool has_runs_parameters(const Source *source, const Target *old, GError **error)
{
    bool same = old->dim == source->dim;
    for (size_t i = 0; same && i < old->dim; i++)
        same = g_str_equal(old->schema->columns[i].name, source->schema->columns[i].name);
    return same || fail_input(error, "its data now give it other parameters");
}

/* Collective. Data can set a limit, and once edited would hide where that was. */
static bool has_runs_data(const Team *team, const Source *source, const Target *old, GError **error)
{
    g_autoptr(json_t) now = team->rank == 0 ? target_fingerprint(old) : NULL;
    const char *changed =
        now ? fingerprint_changed_data(json_object_get(source->provenance, "fingerprint"), now) : NULL;
    if (changed)
        fail_input(error,
                   "the data in %s has changed since the run; put it back, and give the new data a file of its own",
                   changed);
    return team->agree(team, error);
}

static Target *open_old(const Team *team, const Source *source, const Config *config, Config **old_config,
                        GError **error)
{
    g_autoptr(GPtrArray) places = recorded_config_places(source->provenance, source->path, config->path);
    g_autoptr(GError) first = NULL;
    for (guint p = 0; p < places->len; p++) {
        g_autoptr(GError) cause = NULL;
        g_autoptr(Config) parsed = recorded_config(source->provenance, places->pdata[p], NULL, &cause);
        g_autoptr(Target) old =
            team->agree(team, &cause) ? target_open(team, parsed, store_read_dataset, &cause) : NULL;
        if (old && has_runs_data(team, source, old, &cause) && has_runs_parameters(source, old, &cause)) {
            *old_config = g_steal_pointer(&parsed);
            return g_steal_pointer(&old);
        }
        first = first ?: g_steal_pointer(&cause);
    }
    fail_input(error,
               "the new config drops or changes part of the model of %s, so that model must be opened to see what it "
               "excluded. Put its files beside the run or the new config.\n%s",
               source->path, first ? first->message : "");
    return NULL;
}

static bool ask_old_model(Comm *comm, const Config *config, SupportCheck *check, GError **error)
{
    g_autoptr(Config) old_config = NULL;
    g_autoptr(Target) old = check->target = open_old(&comm->team, check->source, config, &old_config, error);
    return old && scheduler_lead(comm, old, find_suspects, check, error);
}

/* Far below the draw that it set out from, a point holds no mass, and the old refusal may be mere overflow. */
static bool ask_new_model(Scheduler *scheduler, void *data, GError **error)
{
    const SupportCheck *check = data;
    const Source *source = check->source;
    Target *target = check->target;
    const double negligible = 12 + (double)target->dim;
    g_autoptr(Points) trials = points_new(target), bases = points_new(target);
    g_autoptr(GPtrArray) tried = g_ptr_array_new();
    g_autofree double *theta = dense_new(target->dim);
    for (unsigned s = 0; s < check->suspects->len; s++) {
        Suspect *suspect = &g_array_index(check->suspects, Suspect, s);
        if (suspect->culprit && target->calls_are_dear && tried->len > DEAR_TRIALS)
            continue;
        source_theta(source, suspect->theta, theta);
        if (target_prior_allows(target, theta)) {
            points_add(trials, theta, 1);
            g_ptr_array_add(tried, suspect);
        }
    }
    if (!evaluate_points(scheduler, trials, &(Supervisor){0}, NULL, error))
        return false;
    for (unsigned row = 0; row < tried->len; row++) {
        const Suspect *suspect = tried->pdata[row];
        const Point *point = points_at(trials, row);
        if (!isfinite(point_log_density(point)))
            continue;
        source_theta(source, source->spots + suspect->spot * source->width, theta);
        points_reset(bases);
        points_add(bases, theta, 1);
        if (!evaluate_points(scheduler, bases, &(Supervisor){0}, NULL, error))
            return false;
        if (point_log_density(point) < point_log_density(points_at(bases, 0)) - negligible)
            continue;
        g_autofree char *place = schema_format_point(target->schema, point->theta, target->dim);
        return fail_input(error,
                          "the new model allows a region in which %s has no draws, since %s excluded it. For example:\n"
                          "    %s\nKeep that limit, or sample the new model with `warm_start = %s` in [sampler].",
                          source->path, suspect->culprit ?: "its likelihood", place, source->path);
    }
    return true;
}

bool support_check(Comm *comm, const Source *source, const Config *config, Target **target, GError **error)
{
    const Team *team = &comm->team;
    SupportCheck check = {source, team->rank == 0 ? source_changes(source, *target) : 0};
    team->broadcast(team, &check.changes, sizeof check.changes);
    if (check.changes && (*target)->plugins)
        g_clear_pointer(target, target_free);
    g_autoptr(GArray) suspects = check.suspects = g_array_new(FALSE, FALSE, sizeof(Suspect));
    g_array_set_clear_func(suspects, (GDestroyNotify)suspect_clear);
    if (check.changes && !ask_old_model(comm, config, &check, error))
        return false;
    /* The old model's plugins may have been edited in place since, so what they refused then counts too. */
    g_autoptr(GArray) walls = record_walls(json_object_get(source->record, "walls"), source->dim);
    for (size_t at = 0; at < walls->len; at += source->dim)
        g_array_append_vals(suspects, &(Suspect){dense_copy(&g_array_index(walls, double, at), source->dim)}, 1);
    if (!check.changes && !walls->len)
        return true;
    check.target = *target = *target ?: target_open(team, config, store_read_dataset, error);
    return *target && scheduler_lead(comm, *target, ask_new_model, &check, error);
}
