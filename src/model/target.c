/* Evaluates points, as many at a time as the compiled formulas have lanes. */
#include <math.h>
#include <string.h>

#include "model/internal.h"

/* Evaluations that share the lanes. Idle lanes read the first point again, and write to a spare row. */
typedef struct {
    Evaluation *members[MAX_LANES];
    size_t count;
    const double *slopes[MAX_LANES]; /* each member's gradient from the plugins */
} LaneGroup;

static double output(const Program *program, size_t slot, size_t lane)
{
    return program->out[slot * program->width + lane];
}

static double *extras_of(const Target *target, Point *point)
{
    return point->theta + target->dim;
}

typedef bool GroupStep(Target *target, LaneGroup *group, GError **error);

/* Runs a step on a group that has any members, and empties it. */
static bool flush(Target *target, LaneGroup *group, GroupStep *step, GError **error)
{
    const bool done = group->count == 0 || step(target, group, error);
    group->count = 0;
    return done;
}

/* Points with and without a gradient go to different groups, because their kernels round differently. */
static bool join(Target *target, LaneGroup groups[2], Evaluation *evaluation, const double *slopes, GroupStep *step,
                 GError **error)
{
    LaneGroup *group = &groups[evaluation->gradient != NULL];
    group->slopes[group->count] = slopes;
    group->members[group->count++] = evaluation;
    return group->count < target->parts->program->width || flush(target, group, step, error);
}

/* Loads `count` values from `offset` on in each point's theta and extras. */
static void load_points(const Program *program, const LaneGroup *group, size_t offset, size_t slot, size_t count)
{
    const double *rows[MAX_LANES];
    for (size_t lane = 0; lane < program->width; lane++)
        rows[lane] = group->members[lane < group->count ? lane : 0]->point->theta + offset;
    program_load(program, slot, count, rows);
}

static void store_extras(const Target *target, const LaneGroup *group, size_t slot, size_t offset, size_t count)
{
    const Program *program = target->parts->program;
    double *rows[MAX_LANES];
    for (size_t lane = 0; lane < program->width; lane++)
        rows[lane] =
            lane < group->count ? extras_of(target, group->members[lane]->point) + offset : target->parts->spare;
    program_store(program, slot, count, rows);
}

static void run_gradient(const Target *target, const LaneGroup *group)
{
    const TargetParts *parts = target->parts;
    const Program *program = parts->program;
    double *rows[MAX_LANES], *weights = program->in + parts->inputs.weight * program->width;
    for (size_t lane = 0; lane < program->width; lane++) {
        const Evaluation *member = lane < group->count ? group->members[lane] : NULL;
        weights[lane] = member ? member->likelihood_weight : 1;
        rows[lane] = member ? member->gradient : parts->spare;
    }
    program_run(program, KERNEL_GRADIENT);
    program_store(program, parts->outputs.array, target->dim, rows);
}

static bool fail_infinite(Target *target, const Point *point, const Line *line, GError **error)
{
    g_autofree char *where = schema_format_point(target->schema, point->theta, target->dim);
    const Entry *entry = line->term->key->entry;
    return fail_running(error, "%s: %s is +infinity at %s", entry->origin, entry->key, where);
}

/* The slow path, for a point where some term is not finite. Only a density that is written out can be +infinity: that
 * of a distribution comes of underflow. */
static bool settle_rejection(Target *target, Evaluation *evaluation, bool by_prior, GError **error)
{
    const TargetParts *parts = target->parts;
    Point *point = evaluation->point;
    const double *terms = extras_of(target, point);
    const Line *infinite = NULL;
    bool refused = by_prior && !isfinite(terms[0]), undefined = false;
    for (size_t l = 0; l < parts->lines->len && !refused; l++) {
        const Line *line = line_at(parts, l);
        if ((line->stage != STAGE_LIKELIHOOD) != by_prior || isfinite(terms[1 + l]))
            continue;
        if (terms[1 + l] == INFINITY && !line->term->law)
            infinite = line;
        else if (isnan(terms[1 + l]) && !by_prior && line_is_undefined(target, line, point))
            undefined = true;
        else
            refused = true;
    }
    point->log_likelihood = -INFINITY;
    if (by_prior)
        point->log_prior = -INFINITY;
    if (undefined && !refused)
        evaluation->outcome = OUTCOME_NAN;
    return !infinite || refused || fail_infinite(target, point, infinite, error);
}

static bool take_prior(Target *target, Evaluation *evaluation, size_t lane, GError **error)
{
    evaluation->point->log_prior = output(target->parts->program, target->parts->outputs.prior, lane);
    evaluation->point->log_likelihood = 0;
    evaluation->outcome = OUTCOME_EVALUATED;
    evaluation->cost = 1;
    if (G_LIKELY(isfinite(evaluation->point->log_prior)))
        return true;
    evaluation->outcome = OUTCOME_PRIOR_REFUSED;
    evaluation->cost = 0;
    return settle_rejection(target, evaluation, true, error);
}

static bool take_rest(Target *target, Evaluation *evaluation, size_t lane, GError **error)
{
    const TargetParts *parts = target->parts;
    Point *point = evaluation->point;
    if (evaluation->outcome != OUTCOME_EVALUATED)
        return true;
    point->log_prior += output(parts->program, parts->outputs.late_prior, lane);
    point->log_likelihood += output(parts->program, parts->outputs.likelihood, lane);
    return G_LIKELY(isfinite(point_log_density(point))) ||
           settle_rejection(target, evaluation, !isfinite(point->log_prior), error);
}

/* Copies the terms of the stages from `first` to `last` into the extras, and zeroes later ones, so that no point keeps
 * anything of another. */
static void take_terms(const Target *target, const LaneGroup *group, TermStage first, TermStage last)
{
    const TargetParts *parts = target->parts;
    for (size_t t = 0; t < parts->term_count; t++) {
        const TermStage stage = t ? line_at(parts, t - 1)->stage : STAGE_PRIOR;
        for (size_t lane = 0; lane < group->count && stage >= first; lane++)
            extras_of(target, group->members[lane]->point)[t] = stage <= last ? output(parts->program, t, lane) : 0;
    }
}

static bool evaluate_formulas(Target *target, LaneGroup *group, GError **error)
{
    const Program *program = target->parts->program;
    load_points(program, group, 0, 0, target->dim);
    if (group->members[0]->gradient) {
        run_gradient(target, group);
    } else {
        program_run(program, KERNEL_PRIOR);
        program_run(program, KERNEL_REST);
    }
    store_extras(target, group, 0, 0, target->parts->term_count);
    for (size_t lane = 0; lane < group->count; lane++)
        if (!take_prior(target, group->members[lane], lane, error) ||
            !take_rest(target, group->members[lane], lane, error))
            return false;
    return true;
}

static bool evaluate_before_plugins(Target *target, LaneGroup *group, GError **error)
{
    const TargetParts *parts = target->parts;
    load_points(parts->program, group, 0, 0, target->dim);
    program_run(parts->program, KERNEL_PRIOR);
    take_terms(target, group, STAGE_PRIOR, STAGE_PRIOR);
    for (size_t lane = 0; lane < group->count; lane++) {
        double *results = extras_of(target, group->members[lane]->point) + parts->extras.plugin_likelihoods;
        memset(results, 0, (parts->plugin_count + parts->plugin_derived_count) * sizeof(double));
        if (!take_prior(target, group->members[lane], lane, error))
            return false;
    }
    if (!parts->inputs_are_theta) {
        program_run(parts->program, KERNEL_INPUTS);
        store_extras(target, group, parts->outputs.array, parts->extras.plugin_inputs, parts->plugin_input_count);
    }
    return true;
}

static bool evaluate_after_plugins(Target *target, LaneGroup *group, GError **error)
{
    const TargetParts *parts = target->parts;
    const Program *program = parts->program;
    load_points(program, group, 0, 0, target->dim);
    load_points(program, group, target->dim + parts->extras.plugin_derived, target->dim, parts->plugin_derived_count);
    if (group->members[0]->gradient) {
        for (size_t lane = group->count; lane < program->width; lane++)
            group->slopes[lane] = group->slopes[0];
        program_load(program, parts->inputs.plugin_gradient, parts->plugin_input_count, group->slopes);
        run_gradient(target, group);
    } else {
        program_run(program, KERNEL_REST);
    }
    take_terms(target, group, STAGE_LATE_PRIOR, STAGE_LIKELIHOOD);
    for (size_t lane = 0; lane < group->count; lane++)
        if (!take_rest(target, group->members[lane], lane, error))
            return false;
    return true;
}

static const double *plugin_inputs_of(const Target *target, const Point *point)
{
    return point->theta + (target->parts->inputs_are_theta ? 0 : target->dim + target->parts->extras.plugin_inputs);
}

/* Lists a call for each point that the prior let through. */
static void list_calls(Target *target, Evaluation *batch, size_t count)
{
    TargetParts *parts = target->parts;
    g_array_set_size(parts->calls, 0);
    g_array_set_size(parts->call_gradients, count * parts->plugin_input_count + 1);
    for (Evaluation *evaluation = batch; evaluation < batch + count; evaluation++) {
        if (evaluation->outcome != OUTCOME_EVALUATED)
            continue;
        double *extras = extras_of(target, evaluation->point);
        double *slopes = &g_array_index(parts->call_gradients, double, parts->calls->len * parts->plugin_input_count);
        const PluginCall call = {.inputs = plugin_inputs_of(target, evaluation->point),
                                 .kept_inputs = evaluation->from ? plugin_inputs_of(target, evaluation->from) : NULL,
                                 .theta = evaluation->point->theta,
                                 .chain = evaluation->chain,
                                 .log_likelihoods = extras + parts->extras.plugin_likelihoods,
                                 .derived = extras + parts->extras.plugin_derived,
                                 .gradient = evaluation->gradient ? slopes : NULL,
                                 .known = evaluation->known};
        g_array_append_val(parts->calls, call);
    }
}

/* Returns whether the point has not been rejected. */
static bool take_call(const Target *target, Evaluation *evaluation, const PluginCall *call)
{
    evaluation->outcome = call->outcome;
    evaluation->cost = call->cost;
    for (size_t p = 0; p < target->parts->plugin_count; p++)
        evaluation->point->log_likelihood += call->log_likelihoods[p];
    if (call->outcome == OUTCOME_EVALUATED && isfinite(evaluation->point->log_likelihood))
        return true;
    evaluation->point->log_likelihood = -INFINITY;
    return false;
}

static bool call_plugins(Target *target, Evaluation *batch, size_t count, GError **error)
{
    TargetParts *parts = target->parts;
    list_calls(target, batch, count);
    PluginCall *call = (PluginCall *)(void *)parts->calls->data;
    if (target->around_call)
        target->around_call(target->around_call_data, true);
    const bool called = !parts->calls->len || plugins_evaluate(target->plugins, call, parts->calls->len, error);
    if (target->around_call)
        target->around_call(target->around_call_data, false);
    if (!called)
        return false;
    LaneGroup groups[2];
    groups[0].count = groups[1].count = 0;
    for (size_t e = 0; e < count; e++) {
        if (batch[e].outcome != OUTCOME_EVALUATED)
            continue;
        if (take_call(target, &batch[e], call) &&
            !join(target, groups, &batch[e], call->gradient, evaluate_after_plugins, error))
            return false;
        call++;
    }
    return flush(target, &groups[0], evaluate_after_plugins, error) &&
           flush(target, &groups[1], evaluate_after_plugins, error);
}

bool target_evaluate(Target *target, Evaluation *batch, size_t count, GError **error)
{
    if (target->stan)
        return target_evaluate_stan(target, batch, count, error);
    GroupStep *step = target->plugins ? evaluate_before_plugins : evaluate_formulas;
    LaneGroup groups[2];
    groups[0].count = groups[1].count = 0;
    for (size_t e = 0; e < count; e++)
        if (!join(target, groups, &batch[e], NULL, step, error))
            return false;
    return flush(target, &groups[0], step, error) && flush(target, &groups[1], step, error) &&
           (!target->plugins || call_plugins(target, batch, count, error));
}

bool target_ties_chains_to_ranks(const Target *target)
{
    /* A parameter that costs less than this share to move owes that to results kept from the last call. */
    const double cheap = 0.5;
    for (size_t i = 0; target->plugins && i < target->dim; i++)
        if (target->change_cost[i] > 0 && target->change_cost[i] <= cheap)
            return true;
    return target->plugins && plugins_have_proposal(target->plugins);
}

size_t target_batch_size_now(const Target *target)
{
    return target->plugins ? plugins_batch_size_now(target->plugins) : target->batch_size;
}

static void log_priors_of(const Target *target, const double *thetas, size_t count, bool joint_only, double *log_priors)
{
    if (target->stan) {
        memset(log_priors, 0, count * sizeof *log_priors);
        return;
    }
    const Program *program = target->parts->program;
    const double *rows[MAX_LANES];
    for (size_t first = 0; first < count; first += program->width) {
        const size_t lanes = MIN(count - first, program->width);
        for (size_t lane = 0; lane < program->width; lane++)
            rows[lane] = thetas + (first + (lane < lanes ? lane : 0)) * target->dim;
        program_load(program, 0, target->dim, rows);
        program_run(program, KERNEL_PRIOR);
        for (size_t lane = 0; lane < lanes; lane++) {
            const double log_prior = output(program, target->parts->outputs.prior, lane);
            const double omitted = joint_only ? output(program, 0, lane) : 0;
            log_priors[first + lane] = isfinite(log_prior) ? log_prior - omitted : -INFINITY;
        }
    }
}

void target_log_priors(Target *target, const double *thetas, size_t count, double *log_priors)
{
    log_priors_of(target, thetas, count, false, log_priors);
}

void target_log_joint_priors(Target *target, const double *thetas, size_t count, double *log_terms)
{
    log_priors_of(target, thetas, count, true, log_terms);
}

double target_log_joint_prior(const Target *target, const Point *point)
{
    return isfinite(point->log_prior) ? point->log_prior - point->theta[target->dim] : -INFINITY;
}

void target_prior_gradient(Target *target, const double *theta, double *gradient)
{
    if (target->stan) {
        memset(gradient, 0, target->dim * sizeof *gradient);
        return;
    }
    const Program *program = target->parts->program;
    const double *rows[MAX_LANES] = {theta, theta, theta, theta, theta, theta, theta, theta};
    program_load(program, 0, target->dim, rows);
    program_run(program, KERNEL_PRIOR_GRADIENT);
    for (size_t k = 0; k < target->dim; k++)
        gradient[k] = output(program, target->parts->outputs.array + k, 0);
}

static const Point *point_at(const Target *target, const Point *points, size_t index)
{
    return (const Point *)(const void *)((const char *)points + index * target->point_size);
}

static void describe_derived(Target *target, const Point *points, size_t count, double *rows, size_t stride)
{
    const TargetParts *parts = target->parts;
    const Program *program = parts->program;
    const double *thetas[MAX_LANES], *from_plugins[MAX_LANES];
    double *destinations[MAX_LANES];
    for (size_t first = 0; first < count; first += program->width) {
        for (size_t lane = 0; lane < program->width; lane++) {
            const bool is_idle = first + lane >= count;
            thetas[lane] = point_at(target, points, is_idle ? first : first + lane)->theta;
            from_plugins[lane] = thetas[lane] + target->dim + parts->extras.plugin_derived;
            destinations[lane] = is_idle ? parts->spare : rows + (first + lane) * stride + target->dim;
        }
        program_load(program, 0, target->dim, thetas);
        program_load(program, target->dim, parts->plugin_derived_count, from_plugins);
        program_run(program, KERNEL_DERIVED);
        program_store(program, parts->outputs.array, parts->derived_count, destinations);
    }
}

static void describe_formulas(Target *target, const Point *points, size_t count, double *rows, size_t stride)
{
    const TargetParts *parts = target->parts;
    if (parts->derived_count)
        describe_derived(target, points, count, rows, stride);
    for (size_t i = 0; i < count; i++) {
        const Point *point = point_at(target, points, i);
        const double *extras = point->theta + target->dim;
        double *row = rows + i * stride, *statistics = row + target->dim + parts->derived_count;
        memcpy(row, point->theta, target->dim * sizeof(double));
        statistics[0] = point->log_prior;
        statistics[1] = point->log_likelihood;
        statistics[2] = extras[0];
        for (size_t l = 0; l < parts->lines->len; l++)
            if (line_at(parts, l)->column >= 0)
                row[line_at(parts, l)->column] = extras[1 + l];
        for (size_t p = 0; p < parts->plugin_count; p++)
            row[parts->plugin_columns[p]] = extras[parts->extras.plugin_likelihoods + p];
    }
}

void target_describe_draws(Target *target, DrawKey key, const Point *points, size_t count, double *rows, size_t stride)
{
    if (!target->stan)
        describe_formulas(target, points, count, rows, stride);
    for (size_t i = 0; target->stan && i < count; i++, key.first++)
        target_describe_stan(target, key, point_at(target, points, i), rows + i * stride);
}

void target_describe(Target *target, const Point *points, size_t count, double *rows, size_t stride)
{
    target_describe_draws(target, (DrawKey){0}, points, count, rows, stride);
}

size_t target_plugin_column(const Target *target, size_t plugin)
{
    return (size_t)target->parts->plugin_columns[plugin];
}
