/* What a plugin's code may ask of the config, wherever it runs. */
#include <stdlib.h>
#include <string.h>

#include "base/nearest.h"
#include "plugin/graph.h"

static void add_bytes(Plugin *plugin, const void *bytes, size_t size)
{
    g_byte_array_append(plugin->answer, bytes, size);
}

static void add_text(Plugin *plugin, const char *text)
{
    add_bytes(plugin, text, strlen(text) + 1);
}

static void add_list(Plugin *plugin, char **texts)
{
    for (; texts && *texts; texts++)
        add_text(plugin, *texts);
}

static void add_names(Plugin *plugin, const Schema *schema)
{
    for (size_t c = 0; c < schema->column_count; c++)
        add_text(plugin, schema->columns[c].name);
}

static void add_number(Plugin *plugin, double number)
{
    add_bytes(plugin, &number, sizeof number);
}

static bool answer_option(Plugin *plugin, const char *key)
{
    g_ptr_array_add(plugin->asked, g_strdup(key));
    for (guint i = 0; i < plugin->options->len; i++) {
        const Entry *option = plugin->options->pdata[i];
        if (g_ascii_strcasecmp(option->key, key) == 0) {
            add_text(plugin, option->value);
            return true;
        }
    }
    return false;
}

static bool is_called(const DataArray *array, const char *name)
{
    g_autofree char *in_full = array->table ? g_strconcat(array->table, ".", array->name, NULL) : NULL;
    return g_str_equal(array->name, name) || g_strcmp0(in_full, name) == 0;
}

static bool refuse(Plugin *plugin, char *reason)
{
    g_free(plugin->refusal);
    plugin->refusal = reason;
    return false;
}

static bool answer_data(Plugin *plugin, const char *name)
{
    const DataArray *found = NULL;
    for (guint i = 0; plugin->data && i < plugin->data->arrays->len; i++) {
        const DataArray *array = plugin->data->arrays->pdata[i];
        if (!is_called(array, name))
            continue;
        if (found)
            return refuse(plugin, g_strdup_printf("`%s` is in both `%s` and `%s` of [data]", name, found->entry->key,
                                                  array->entry->key));
        found = array;
    }
    if (!found)
        return false;
    if (found->unusable)
        return refuse(plugin, g_strdup(found->unusable));
    const uint64_t shape[] = {found->rows, found->columns};
    const size_t size = found->rows * found->columns * sizeof(double);
    if (size > G_MAXINT)
        return refuse(plugin, g_strdup_printf("`%s` is over the 2 GB that a plugin can be given", name));
    add_bytes(plugin, shape, sizeof shape);
    add_bytes(plugin, found->values, size);
    add_list(plugin, found->levels);
    return true;
}

/* As pairs of a name and a length, which is null for a scalar. */
static void list_variables(json_t *list, const Schema *schema)
{
    for (size_t v = 0; v < schema->variable_count; v++) {
        const Variable *variable = &schema->variables[v];
        json_t *length = variable->elements ? json_integer((json_int_t)variable->length) : json_null();
        json_array_append_new(list, json_pack("[so]", variable->name, length));
    }
}

static void answer_layout(Plugin *plugin)
{
    json_t *inputs = json_array(), *outputs = json_array(), *options = json_array(), *data = json_object();
    list_variables(inputs, plugin->params);
    for (guint i = 0; i < plugin->providers->len; i++)
        list_variables(inputs, ((const Plugin *)plugin->providers->pdata[i])->provides);
    list_variables(outputs, plugin->section.derived);
    list_variables(outputs, plugin->provides);
    for (guint i = 0; i < plugin->options->len; i++)
        json_array_append_new(options, json_string(((const Entry *)plugin->options->pdata[i])->key));
    for (guint i = 0; plugin->data && i < plugin->data->arrays->len; i++) {
        const DataArray *array = plugin->data->arrays->pdata[i];
        json_object_set_new(data, array->name, json_integer(array->shape));
    }
    g_autoptr(json_t) layout =
        json_pack("{si so so so so sI sI}", "batch_size", PLUGIN_BATCH_SIZE, "inputs", inputs, "outputs", outputs,
                  "options", options, "data", data, "input_length", (json_int_t)plugin->sizes.inputs, "result_length",
                  (json_int_t)result_length(&plugin->sizes, false));
    char *text = json_dumps(layout, 0);
    add_bytes(plugin, text, strlen(text));
    free(text);
}

static bool answer(Plugin *plugin, MessageKind question, const char *name)
{
    switch (question) {
    case ASK_SIZES:
        add_bytes(plugin, &plugin->sizes, sizeof plugin->sizes);
        return true;
    case ASK_LAYOUT:
        answer_layout(plugin);
        return true;
    case ASK_PARAMS:
        add_names(plugin, plugin->params);
        return true;
    case ASK_DERIVED:
        add_names(plugin, plugin->section.derived);
        return true;
    case ASK_FOLDER:
        add_bytes(plugin, plugin->folder, strlen(plugin->folder));
        return true;
    case ASK_OPTION:
        return answer_option(plugin, name);
    case ASK_DATA:
        return answer_data(plugin, name);
    case ASK_UNIFORM:
    case ASK_NORMAL:
        if (plugin->random)
            add_number(plugin, question == ASK_NORMAL ? random_normal(plugin->random) : random_uniform(plugin->random));
        return plugin->random != NULL;
    default:
        return false;
    }
}

const void *plugin_answer(void *context, MessageKind question, const char *name, size_t *size)
{
    Plugin *plugin = context;
    g_byte_array_set_size(plugin->answer, 0);
    const bool answered = answer(plugin, question, name);
    *size = plugin->answer->len;
    return answered ? plugin->answer->data : NULL;
}

static gboolean same_key(const void *a, const void *b)
{
    return g_ascii_strcasecmp(a, b) == 0;
}

bool plugin_check_answers(const Plugin *plugin, GError **error)
{
    if (plugin->refusal)
        return fail_input(error, "%s: %s: %s", plugin->origin, plugin->title, plugin->refusal);
    for (guint i = 0; i < plugin->options->len; i++) {
        const Entry *option = plugin->options->pdata[i];
        if (g_ptr_array_find_with_equal_func(plugin->asked, option->key, same_key, NULL))
            continue;
        g_autoptr(GPtrArray) known = plugin_known_keys();
        g_ptr_array_extend(known, plugin->asked, NULL, NULL);
        g_ptr_array_add(known, NULL);
        g_autofree char *advice = nearest_advice(option->key, (const char *const *)known->pdata);
        return entry_fail(option, error, "unknown key `%s`, which %s does not read either; %s", option->key,
                          plugin->title, advice);
    }
    return true;
}
