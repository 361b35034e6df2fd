#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/fingerprint.h"
#include "base/memory.h"
#include "base/nearest.h"
#include "plugin/graph.h"
#include "plugin/hosted.h"

/* It bounds the work of ordering them. */
enum { MOST_PLUGINS = 256 };

static bool add_node(Plugins *plugins, const Config *config, const Section *section, GError **error)
{
    if (plugins->count == MOST_PLUGINS)
        return fail_input(error, "%s: there can be at most %d plugins", config->path, MOST_PLUGINS);
    Plugin *plugin = plugin_declare(config, section, error);
    if (!plugin)
        return false;
    plugins->nodes = g_renew(PluginNode, plugins->nodes, plugins->count + 1);
    plugins->nodes[plugins->count++] = (PluginNode){.plugin = plugin, .first_derived = plugins->derived_count};
    plugins->derived_count += plugin->section.derived->column_count;
    plugins->total_cost += plugin->cost;
    return true;
}

static bool read_sections(Plugins *plugins, const Config *config, GError **error)
{
    bool callback_has_section = false;
    for (guint i = 0; i < config->sections->len; i++) {
        const Section *section = config->sections->pdata[i];
        if (!g_str_equal(section->name, "plugin"))
            continue;
        if (!add_node(plugins, config, section, error))
            return false;
        if (plugins->nodes[plugins->count - 1].plugin->kind != PLUGIN_CALLBACK)
            continue;
        if (callback_has_section)
            return fail_input(error, "%s: only one [plugin] can go without a `file`", section->origin);
        callback_has_section = true;
    }
    return !(config->callback || config->host) || callback_has_section || add_node(plugins, config, NULL, error);
}

static bool find_providers(const Plugins *plugins, Plugin *plugin, GError **error)
{
    g_autofree const char **names = g_new0(const char *, plugins->count + 1);
    for (size_t i = 0; i < plugins->count; i++)
        names[i] = plugins->nodes[i].plugin->section.name;
    for (char **need = plugin->needs; *need; need++) {
        size_t i = 0;
        while (i < plugins->count && !g_str_equal(names[i], *need))
            i++;
        if (i == plugins->count) {
            g_autofree char *advice = nearest_advice(*need, names);
            return entry_fail(plugin->needs_entry, error, "there is no [plugin %s]; %s", *need, advice);
        }
        if (!plugins->nodes[i].plugin->provides->column_count)
            return entry_fail(plugin->needs_entry, error, "[plugin %s] needs a line such as `provides = spectrum[100]`",
                              *need);
        g_ptr_array_add(plugin->providers, plugins->nodes[i].plugin);
    }
    return true;
}

static bool can_be_placed(const Plugins *plugins, const PluginNode *node)
{
    for (guint i = 0; i < node->plugin->providers->len; i++)
        if (!plugins->nodes[node_index(plugins, node->plugin->providers->pdata[i])].upstream)
            return false;
    return !node->upstream;
}

static void place(Plugins *plugins, size_t index)
{
    PluginNode *node = &plugins->nodes[index];
    node->upstream = g_new0(bool, plugins->count);
    node->upstream[index] = true;
    for (guint i = 0; i < node->plugin->providers->len; i++) {
        const PluginNode *provider = &plugins->nodes[node_index(plugins, node->plugin->providers->pdata[i])];
        for (size_t other = 0; other < plugins->count; other++)
            node->upstream[other] |= provider->upstream[other];
    }
}

/* Providers first, and otherwise the cheapest, whose refusal spares the dear ones. */
static bool put_in_order(Plugins *plugins, GError **error)
{
    for (size_t i = 0; i < plugins->count; i++)
        if (!find_providers(plugins, plugins->nodes[i].plugin, error))
            return false;
    plugins->order = g_new(size_t, plugins->count);
    for (size_t placed = 0; placed < plugins->count; placed++) {
        const PluginNode *next = NULL, *waiting = plugins->nodes;
        for (const PluginNode *node = plugins->nodes; node < plugins->nodes + plugins->count; node++) {
            if (can_be_placed(plugins, node) && (!next || node->plugin->cost < next->plugin->cost))
                next = node;
            if (!node->upstream)
                waiting = node;
        }
        if (!next)
            return entry_fail(waiting->plugin->needs_entry, error, "the plugins' `needs` go round in a circle");
        plugins->order[placed] = next - plugins->nodes;
        place(plugins, plugins->order[placed]);
    }
    return true;
}

bool plugins_declare(const Config *config, Plugins **plugins, GError **error)
{
    *plugins = g_new0(Plugins, 1);
    const bool declared = read_sections(*plugins, config, error) && put_in_order(*plugins, error);
    if (!declared || !(*plugins)->count)
        g_clear_pointer(plugins, plugins_free);
    return declared;
}

void plugins_free(Plugins *plugins)
{
    if (!plugins)
        return;
    for (PluginNode *node = plugins->nodes; node && node < plugins->nodes + plugins->count; node++) {
        plugin_free(node->plugin);
        result_cache_free(node->cache);
        FREE_ALL(node->upstream, node->fast, node->results, node->sent, node->received);
    }
    if (plugins->speaker)
        munmap(plugins->speaker, sizeof *plugins->speaker);
    g_clear_error(&plugins->failed_proposal);
    FREE_ALL(plugins->nodes, plugins->order, plugins->key, plugins->kept_key, plugins);
}

size_t plugins_count(const Plugins *plugins)
{
    return plugins->count;
}

const PluginSection *plugins_section(const Plugins *plugins, size_t index)
{
    return &plugins->nodes[index].plugin->section;
}

bool plugins_depend(const Plugins *plugins, size_t user, size_t provider)
{
    return plugins->nodes[user].upstream[provider];
}

/* Collective: a flag in memory that the ranks of a node share, or else one of this rank's own. */
static atomic_int *share_flag(const Team *team)
{
    const int protection = PROT_READ | PROT_WRITE;
    void *flag = MAP_FAILED;
    if (team->size > 1) {
        char name[48];
        g_snprintf(name, sizeof name, "/mcmc-mpi-%08x%08x", g_random_int(), g_random_int());
        team->broadcast(team, name, sizeof name);
        const int file = shm_open(name, O_RDWR | O_CREAT, 0600);
        if (file >= 0 && posix_fallocate(file, 0, sizeof(atomic_int)) == 0)
            flag = mmap(NULL, sizeof(atomic_int), protection, MAP_SHARED, file, 0);
        g_autoptr(GError) none = NULL;
        team->agree(team, &none); /* all have opened it */
        shm_unlink(name);
        close(file);
    }
    return flag != MAP_FAILED ? flag : mmap(NULL, sizeof(atomic_int), protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static bool mark_fast(PluginNode *node, GError **error)
{
    const Plugin *plugin = node->plugin;
    const Schema *params = plugin->params;
    node->fast = g_new0(bool, params->column_count);
    for (char **name = plugin->fast; *name; name++) {
        const Variable *variable = params->variables, *end = variable + params->variable_count;
        while (variable < end && !g_str_equal(variable->name, *name))
            variable++;
        if (variable == end)
            return entry_fail(plugin->fast_entry, error, "`%s` is not among this plugin's params", *name);
        memset(node->fast + variable->first_column, true, variable->length);
    }
    return true;
}

static bool lay_out(Plugins *plugins, Schema *const *inputs, const Schema *parameters, const Data *data, GError **error)
{
    for (size_t i = 0; i < plugins->count; i++) {
        PluginNode *node = &plugins->nodes[i];
        Plugin *plugin = node->plugin;
        plugin->params = inputs[i];
        plugin->parameters = parameters;
        plugin->data = data;
        plugin->speaker = plugins->speaker;
        plugin->sizes.params = plugin->sizes.inputs = inputs[i]->column_count;
        plugin->sizes.outputs = plugin->section.derived->column_count + plugin->provides->column_count;
        for (guint p = 0; p < plugin->providers->len; p++)
            plugin->sizes.inputs += ((const Plugin *)plugin->providers->pdata[p])->provides->column_count;
        node->first_input = plugins->input_count;
        plugins->input_count += plugin->sizes.params;
        for (size_t other = 0; other < plugins->count; other++)
            node->key_length += node->upstream[other] ? inputs[other]->column_count : 0;
        if (!mark_fast(node, error))
            return false;
    }
    return true;
}

static bool open_plugin(Plugin *plugin, const Team *team, GError **error)
{
    const bool is_read_here = plugin->path && (team->rank == 0 || plugin->kind != PLUGIN_SOURCE);
    if (is_read_here && access(plugin->path, R_OK) != 0)
        fail_input(error, "%s: cannot read %s: %s", plugin->origin, plugin->path, g_strerror(errno));
    if (!team->agree(team, error) || (plugin->kind == PLUGIN_SOURCE && !plugin_compile(plugin, team, error)))
        return false;
    const bool apart = plugin->kind == PLUGIN_PYTHON || (plugin->rejects && plugin->kind != PLUGIN_CALLBACK);
    const bool hosted = plugin->kind == PLUGIN_CALLBACK && plugin->config->host;
    plugin->runner = apart ? &runner_in_worker : hosted ? &runner_in_host : &runner_in_rank;
    if (plugin->runner->open(plugin, error) || plugin->refusal) {
        g_clear_error(error); /* a refusal of data is the cause of whatever followed */
        plugin_check_answers(plugin, error);
    }
    return team->agree(team, error);
}

static void allocate(Plugins *plugins)
{
    /* Among several plugins, points go one at a time where they can, so that each may reuse the last one's results. */
    plugins->batch_size = 1;
    for (PluginNode *node = plugins->nodes; node < plugins->nodes + plugins->count; node++) {
        const Plugin *plugin = node->plugin;
        node->takes_batches = plugin->runner != &runner_in_rank && plugin->sizes.inputs &&
                              (plugin->abilities & CAN_BATCH || plugins->count == 1);
        if (node->takes_batches)
            plugins->batch_size = PLUGIN_BATCH_SIZE;
    }
    plugins->key = g_new(double, plugins->input_count + 1);
    plugins->kept_key = g_new(double, plugins->input_count + 1);
    for (PluginNode *node = plugins->nodes; node < plugins->nodes + plugins->count; node++) {
        const size_t longest = result_length(&node->plugin->sizes, true);
        const size_t rows = node->takes_batches ? PLUGIN_BATCH_SIZE : 1;
        node->cache = result_cache_new(node->key_length, longest);
        node->results = g_new(double, plugins->batch_size *longest);
        node->sent = g_new(double, rows * node->plugin->sizes.inputs + 1);
        node->received = g_new(double, rows *longest);
    }
}

bool plugins_open(Plugins *plugins, const Team *team, Schema *const *inputs, Schema *parameters, const Data *data,
                  GError **error)
{
    plugins->speaker = share_flag(team);
    const Host *host = plugins->nodes->plugin->config->host;
    if (host)
        host_annotate(host, parameters);
    if (!lay_out(plugins, inputs, parameters, data, error))
        return false;
    for (size_t i = 0; i < plugins->count; i++)
        if (!open_plugin(plugins->nodes[i].plugin, team, error))
            return false;
    allocate(plugins);
    return true;
}

void plugins_record_crashes(Plugins *plugins, const char *path)
{
    g_autofree char *here = g_get_current_dir();
    for (size_t i = 0; i < plugins->count; i++) {
        Plugin *plugin = plugins->nodes[i].plugin;
        g_free(plugin->crash_record);
        plugin->crash_record = g_path_is_absolute(path) ? g_strdup(path) : g_build_filename(here, path, NULL);
    }
}

size_t plugins_batch_size(const Plugins *plugins)
{
    return plugins->batch_size;
}

bool plugins_have_gradient(const Plugins *plugins)
{
    for (size_t i = 0; i < plugins->count; i++) {
        const Plugin *plugin = plugins->nodes[i].plugin;
        if (!(plugin->abilities & CAN_GRADIENT) || plugin->providers->len)
            return false;
    }
    return true;
}

bool plugins_have_prior(const Plugins *plugins)
{
    const Plugin *plugin = plugins->nodes->plugin;
    return plugins->count == 1 && plugin->runner == &runner_in_host && plugin->config->host->has_prior;
}

void plugins_ask_only_prior(Plugins *plugins, bool only)
{
    plugins->nodes->plugin->only_prior = only;
    plugins_forget(plugins);
}

bool plugins_tolerate_nan(const Plugins *plugins)
{
    for (size_t i = 0; i < plugins->count; i++)
        if (plugins->nodes[i].plugin->rejects)
            return true;
    return false;
}

bool plugins_have_proposal(const Plugins *plugins)
{
    for (size_t i = 0; i < plugins->count; i++)
        if (plugins->nodes[i].plugin->abilities & CAN_PROPOSE)
            return true;
    return false;
}

static int compare_texts(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

/* Where the code lives, what it costs and what becomes of its failures may all change between restarts. */
static char *describe(const Plugin *plugin)
{
    g_autoptr(GPtrArray) parts = g_ptr_array_new_with_free_func(g_free);
    for (guint i = 0; i < plugin->options->len; i++) {
        const Entry *option = plugin->options->pdata[i];
        g_autofree char *key = g_ascii_strdown(option->key, -1);
        g_ptr_array_add(parts, g_strconcat(key, " = ", option->value, NULL));
    }
    g_ptr_array_sort(parts, compare_texts);
    for (size_t v = 0; v < plugin->params->variable_count; v++)
        g_ptr_array_add(parts, g_strconcat("takes ", plugin->params->variables[v].name, NULL));
    for (size_t c = 0; c < plugin->section.derived->column_count; c++)
        g_ptr_array_add(parts, g_strconcat("derives ", plugin->section.derived->columns[c].name, NULL));
    for (char **name = plugin->needs; *name; name++)
        g_ptr_array_add(parts, g_strconcat("needs ", *name, NULL));
    g_ptr_array_add(parts, NULL);
    return g_strjoinv("; ", (char **)parts->pdata);
}

void plugins_fingerprint(const Plugins *plugins, json_t *fingerprint)
{
    for (size_t i = 0; i < plugins->count; i++) {
        const Plugin *plugin = plugins->nodes[i].plugin;
        g_autofree char *text = describe(plugin);
        fingerprint_set(fingerprint, "plugins", plugin->section.name, json_string(text));
    }
}

json_t *plugins_provenance(const Plugins *plugins)
{
    json_t *provenance = json_object();
    for (size_t i = 0; i < plugins->count; i++) {
        const Plugin *plugin = plugins->nodes[i].plugin;
        g_autofree char *checksum = plugin->path ? compile_checksum(plugin->path) : NULL;
        g_autofree char *path = plugin->path ? g_filename_display_name(plugin->path) : NULL;
        json_object_set_new(provenance, plugin->section.name, json_pack("{ss? ss?}", "file", path, "sha256", checksum));
    }
    return provenance;
}
