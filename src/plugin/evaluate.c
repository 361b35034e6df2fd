/* Calls the plugins in order, sparing those whose inputs have not changed. */
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/process.h"
#include "plugin/graph.h"

/* One plugin's turn at a batch of calls, all with or all without gradients. */
typedef struct {
    Plugins *plugins;
    PluginNode *node;
    PluginCall *calls;
    bool with_gradient;
    size_t length; /* of a result */
} Turn;

static double *result_row(const PluginNode *node, size_t call)
{
    return node->results + call * result_length(&node->plugin->sizes, true);
}

static double *append(double *to, const double *values, size_t count)
{
    if (count)
        memcpy(to, values, count * sizeof *to);
    return to + count;
}

static const double *gather_key(const Turn *turn, const double *inputs, double *key)
{
    const Plugins *plugins = turn->plugins;
    if (!inputs || turn->node->key_length == plugins->input_count)
        return inputs;
    double *end = key;
    for (size_t i = 0; i < plugins->count; i++)
        if (turn->node->upstream[i])
            end = append(end, inputs + plugins->nodes[i].first_input, plugins->nodes[i].plugin->sizes.params);
    return key;
}

/* The plugin gets a copy, so that Fortran which writes to its argument harms nothing. */
static void gather_inputs(const Turn *turn, size_t call, double *row)
{
    const Plugin *plugin = turn->node->plugin;
    row = append(row, turn->calls[call].inputs + turn->node->first_input, plugin->sizes.params);
    for (guint p = 0; p < plugin->providers->len; p++) {
        const Plugin *provider = plugin->providers->pdata[p];
        const double *result = result_row(&turn->plugins->nodes[node_index(turn->plugins, provider)], call);
        const size_t count = provider->provides->column_count;
        row = append(row, result + 1 + provider->sizes.outputs - count, count);
    }
}

/* What a node's call costs when the inputs have changed for which `has_changed` holds. */
static double cost_of_change(const Plugins *plugins, const PluginNode *node, bool (*has_changed)(const void *, size_t),
                             const void *context)
{
    double cost = 0;
    for (const PluginNode *source = plugins->nodes; source < plugins->nodes + plugins->count; source++)
        for (size_t i = 0; node->upstream[source - plugins->nodes] && i < source->plugin->sizes.params; i++)
            if (has_changed(context, source->first_input + i)) {
                if (source != node || !node->fast[i])
                    return node->plugin->cost;
                cost = node->plugin->fast_cost;
            }
    return cost;
}

static bool is_marked(const void *changed, size_t input)
{
    return ((const bool *)changed)[input];
}

static bool has_moved(const void *context, size_t input)
{
    const PluginCall *call = context;
    return !call->kept_inputs || call->inputs[input] != call->kept_inputs[input];
}

double plugins_change_cost(const Plugins *plugins, const bool *changed)
{
    double cost = 0;
    for (size_t i = 0; i < plugins->count; i++)
        cost += cost_of_change(plugins, &plugins->nodes[i], is_marked, changed);
    return cost / plugins->total_cost;
}

static void charge(const Turn *turn, PluginCall *call)
{
    const Plugin *plugin = turn->node->plugin;
    const double partial = *plugin->fast ? cost_of_change(turn->plugins, turn->node, has_moved, call) : 0;
    call->cost += (partial > 0 ? partial : plugin->cost) / turn->plugins->total_cost;
}

static void refuse(const Turn *turn, PluginCall *call, Outcome outcome)
{
    call->log_likelihoods[turn->node - turn->plugins->nodes] = -INFINITY;
    call->outcome = outcome;
}

/* Hands the result in the call's row to the caller, and to the cache. */
static bool deliver(const Turn *turn, size_t index, GError **error)
{
    const PluginNode *node = turn->node;
    const Plugin *plugin = node->plugin;
    PluginCall *call = &turn->calls[index];
    const double *result = result_row(node, index);
    if (*result == INFINITY) {
        const Site site = {.theta = call->theta, .chain = call->chain};
        return plugin_fail(plugin, &site, (Ending){.cause = ENDED_AT_INFINITY}, NULL, error);
    }
    result_cache_keep(node->cache, call->chain, gather_key(turn, call->inputs, turn->plugins->key),
                      gather_key(turn, call->kept_inputs, turn->plugins->kept_key), result, turn->length);
    call->log_likelihoods[node - turn->plugins->nodes] = *result;
    if (isnan(*result))
        refuse(turn, call, OUTCOME_NAN);
    if (turn->plugins->derived_count)
        append(call->derived + node->first_derived, result + 1, plugin->sizes.outputs - plugin->provides->column_count);
    if (turn->with_gradient)
        append(call->gradient + node->first_input, result + 1 + plugin->sizes.outputs, plugin->sizes.params);
    return true;
}

/* Has the plugin itself work out the calls with these indexes, and puts the results in their rows. */
static bool serve(const Turn *turn, const size_t *indexes, size_t count, Blame *blame, GError **error)
{
    PluginNode *node = turn->node;
    const size_t width = node->plugin->sizes.inputs;
    Site sites[PLUGIN_BATCH_SIZE];
    for (size_t i = 0; i < count; i++) {
        gather_inputs(turn, indexes[i], node->sent + i * width);
        sites[i] = (Site){.theta = turn->calls[indexes[i]].theta, .chain = turn->calls[indexes[i]].chain};
    }
    const MessageKind kind = turn->with_gradient ? MESSAGE_GRADIENT : MESSAGE_CALL;
    const Request request = {kind, count, sites, node->sent, node->received, width, turn->length};
    const double started = clock_seconds();
    const sig_atomic_t warnings = warnings_caught, terminations = terminations_caught;
    const bool served = node->plugin->runner->serve(node->plugin, &request, blame, error);
    /* A solver that the signal killed looks like a refused point or a failure, or leaves a stale result. */
    if ((warnings != warnings_caught || terminations != terminations_caught) &&
        node->plugin->runner->is_exposed(node->plugin, terminations == terminations_caught)) {
        g_clear_error(error);
        *blame = (Blame){OUTCOME_EVALUATED, 0};
        return serve(turn, indexes, count, blame, error);
    }
    node->tally.seconds += clock_seconds() - started;
    node->tally.calls += served ? count : 1;
    for (size_t i = 0; served && i < count; i++)
        append(result_row(node, indexes[i]), node->received + i * turn->length, turn->length);
    return served;
}

static void reject(const Turn *turn, PluginCall *call, Outcome outcome, const GError *cause)
{
    if (!turn->node->has_warned)
        log_warning("%s\nSuch points are rejected (on_error = reject), and only this one is shown.", cause->message);
    turn->node->has_warned = true;
    charge(turn, call);
    refuse(turn, call, outcome);
}

static bool compute(const Turn *turn, const size_t *indexes, size_t count, GError **error)
{
    Blame blame = {OUTCOME_EVALUATED, 0};
    g_autoptr(GError) cause = NULL;
    if (!count || serve(turn, indexes, count, &blame, &cause)) {
        for (size_t i = 0; i < count; i++) {
            charge(turn, &turn->calls[indexes[i]]);
            if (!deliver(turn, indexes[i], error))
                return false;
        }
        return true;
    }
    const bool rejects = turn->node->plugin->rejects && blame.outcome != OUTCOME_EVALUATED;
    if (blame.row == count) { /* any of them may be the one */
        for (size_t i = 0; i < count; i++)
            if (!compute(turn, indexes + i, 1, error))
                return false;
        return rejects || fail_running(error, "%s\nThat was the first of a batch of %zu, none of which fails alone",
                                       cause->message, count);
    }
    if (!rejects) {
        g_propagate_error(error, g_steal_pointer(&cause));
        return false;
    }
    reject(turn, &turn->calls[indexes[blame.row]], blame.outcome, cause);
    return compute(turn, indexes, blame.row, error) &&
           compute(turn, indexes + blame.row + 1, count - blame.row - 1, error);
}

static bool is_refused(const Plugins *plugins, const PluginCall *call)
{
    for (size_t i = 0; i < plugins->count; i++)
        if (call->log_likelihoods[i] == -INFINITY)
            return true;
    return false;
}

static bool take_known(const Turn *turn, const PluginCall *call)
{
    const PluginNode *node = turn->node;
    const size_t index = node - turn->plugins->nodes;
    if (!call->known || isnan(call->known[index]))
        return false;
    call->log_likelihoods[index] = call->known[index];
    append(call->derived + node->first_derived, call->known + turn->plugins->count + node->first_derived,
           node->plugin->section.derived->column_count);
    return true;
}

static bool take_turn(const Turn *turn, size_t count, GError **error)
{
    const PluginNode *node = turn->node;
    const bool together = node->takes_batches;
    size_t waiting[PLUGIN_BATCH_SIZE], waiting_count = 0;
    for (size_t i = 0; i < count; i++) {
        const PluginCall *call = &turn->calls[i];
        if (is_refused(turn->plugins, call) || take_known(turn, call))
            continue;
        const double *key = gather_key(turn, call->inputs, turn->plugins->key);
        if (result_cache_find(node->cache, call->chain, key, result_row(node, i), turn->length)) {
            if (!deliver(turn, i, error))
                return false;
        } else if (together) {
            waiting[waiting_count++] = i;
        } else if (!compute(turn, &i, 1, error)) {
            return false;
        }
    }
    return compute(turn, waiting, waiting_count, error);
}

static void clear_call(const Plugins *plugins, PluginCall *call)
{
    call->outcome = OUTCOME_EVALUATED;
    call->cost = 0;
    memset(call->log_likelihoods, 0, plugins->count * sizeof(double));
    for (size_t i = 0; i < plugins->derived_count; i++)
        call->derived[i] = NAN;
    if (call->gradient)
        memset(call->gradient, 0, plugins->input_count * sizeof(double));
}

bool plugins_evaluate(Plugins *plugins, PluginCall *calls, size_t count, GError **error)
{
    if (plugins->failed_proposal) {
        g_propagate_error(error, g_steal_pointer(&plugins->failed_proposal));
        return false;
    }
    while (count) {
        const bool with_gradient = calls->gradient != NULL;
        size_t size = 0;
        while (size < MIN(count, plugins->batch_size) && (calls[size].gradient != NULL) == with_gradient)
            clear_call(plugins, &calls[size++]);
        for (size_t i = 0; i < plugins->count; i++) {
            PluginNode *node = &plugins->nodes[plugins->order[i]];
            const Turn turn = {plugins, node, calls, with_gradient, result_length(&node->plugin->sizes, with_gradient)};
            if (!take_turn(&turn, size, error))
                return false;
        }
        calls += size;
        count -= size;
    }
    return true;
}

size_t plugins_batch_size_now(const Plugins *plugins)
{
    /* Beyond this the exchange with a worker no longer shows, and a batch would keep a request to stop waiting. */
    const double quick_seconds = 1e-3;
    const size_t least_calls = 32;
    const PluginNode *node = plugins->nodes;
    const bool batches_by_choice = plugins->count > 1 || node->plugin->abilities & CAN_BATCH;
    const bool quick =
        node->tally.calls >= least_calls && node->tally.seconds < quick_seconds * (double)node->tally.calls;
    return batches_by_choice || quick ? plugins->batch_size : 1;
}

void plugins_forget(Plugins *plugins)
{
    for (size_t i = 0; i < plugins->count; i++)
        result_cache_clear(plugins->nodes[i].cache);
}

PluginTally plugins_tally(const Plugins *plugins, size_t index)
{
    return plugins->nodes[index].tally;
}

double plugins_propose(Plugins *plugins, Random *random, const double *from, double *to)
{
    const PluginNode *node = plugins->nodes;
    while (!(node->plugin->abilities & CAN_PROPOSE))
        node++;
    Plugin *plugin = node->plugin;
    const size_t dim = schema_columns_through(plugin->parameters, ROLE_PARAMETER);
    g_autofree double *result = g_new(double, 1 + dim);
    const Site site = {.theta = from, .chain = -1, .proposing = true};
    const Request request = {MESSAGE_PROPOSE, 1, &site, from, result, dim, 1 + dim};
    Blame blame;
    plugin->random = random;
    const bool served =
        !plugins->failed_proposal && plugin->runner->serve(plugin, &request, &blame, &plugins->failed_proposal);
    plugin->random = NULL;
    memmove(to, served ? result + 1 : from, dim * sizeof *to);
    return served ? *result : 0; /* the next evaluation reports the failure */
}
