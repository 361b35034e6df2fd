/* Reads a [plugin] section. */
#include <stdlib.h>
#include <string.h>

#include "plugin/internal.h"

#include "base/memory.h"

/* Far more than a set of spectra, and small enough to keep twice for each chain. */
enum { MOST_OUTPUTS = 1000000 };

/* What a call costs when only `fast` inputs have changed, unless `fast_cost` says. */
static const double FAST_SHARE = 0.01;

typedef enum {
    KEY_FILE,
    KEY_PARAMS,
    KEY_DERIVED,
    KEY_NEEDS,
    KEY_PROVIDES,
    KEY_COST,
    KEY_FAST,
    KEY_FAST_COST,
    KEY_TIMEOUT,
    KEY_ON_ERROR,
    KEY_PYTHON,
    KEY_COMPILER,
    KEY_FLAGS,
    KEY_LIBRARIES,
    KEY_SOURCES,
    KEY_COUNT,
} Key;

static const char *const keys[KEY_COUNT] = {"file",   "params",   "derived",   "needs",     "provides",
                                            "cost",   "fast",     "fast_cost", "timeout",   "on_error",
                                            "python", "compiler", "flags",     "libraries", "sources"};

GPtrArray *plugin_known_keys(void)
{
    GPtrArray *known = g_ptr_array_new();
    for (Key key = 0; key < KEY_COUNT; key++)
        g_ptr_array_add(known, (char *)keys[key]);
    return known;
}

static void sort_entries(Plugin *plugin, const Section *section, const Entry **found)
{
    for (guint i = 0; section && i < section->entries->len; i++) {
        Entry *entry = section->entries->pdata[i];
        Key key = 0;
        while (key < KEY_COUNT && g_ascii_strcasecmp(entry->key, keys[key]) != 0)
            key++;
        if (key < KEY_COUNT)
            found[key] = entry;
        else
            g_ptr_array_add(plugin->options, entry);
    }
}

/* Commas or spaces part the names, except inside brackets and in label="...". */
static bool read_names(const Entry *entry, char ***names, GError **error)
{
    if (!entry) {
        *names = g_new0(char *, 1);
        return true;
    }
    g_autoptr(GRegex) name =
        g_regex_new("label\\s*=\\s*(?:\"[^\"]*\"|'[^']*')|(?:[^\\s,\\[]|\\s*\\[[^\\]]*\\]?)+", 0, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    g_autofree char *list = g_strdup(entry->value);
    if (*list == '[' && g_str_has_suffix(list, "]")) /* as in YAML */
        list[0] = list[strlen(list) - 1] = ' ';
    GPtrArray *found = g_ptr_array_new();
    const char *repeated = NULL;
    for (g_regex_match(name, list, 0, &match); g_match_info_matches(match); g_match_info_next(match, NULL)) {
        char *word = g_match_info_fetch(match, 0);
        g_ptr_array_add(found, word);
        if (!strchr(word, '=') && !g_hash_table_add(seen, word))
            repeated = word;
    }
    g_ptr_array_add(found, NULL);
    *names = (char **)g_ptr_array_free(found, FALSE);
    return !repeated || entry_fail(entry, error, "%s lists `%s` twice", entry->key, repeated);
}

/* The text of label="...", without any dollar signs around it; or NULL for another item. */
static char *read_label(const char *item)
{
    g_autoptr(GRegex) form = g_regex_new("^label\\s*=\\s*([\"'])(\\$?)(.*)\\2\\1$", 0, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    return item && g_regex_match(form, item, 0, &match) ? g_match_info_fetch(match, 3) : NULL;
}

/* Names of numbers, and of arrays with their lengths. A label may follow each. */
static bool read_outputs(const Entry *entry, Schema *outputs, GError **error)
{
    g_auto(GStrv) items = NULL;
    if (!read_names(entry, &items, error))
        return false;
    g_autoptr(GRegex) form = g_regex_new("^([^\\s\\[\\]]+)(?:\\s*\\[\\s*([1-9][0-9]*)\\s*\\])?$", 0, 0, NULL);
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (char **item = items; *item; item++) {
        g_autoptr(GMatchInfo) match = NULL;
        if (g_str_has_prefix(*item, "label") && strchr(*item, '='))
            return entry_fail(entry, error, "a label follows its name, in quotes, as in `age, label=\"t_0\"`");
        if (!g_regex_match(form, *item, 0, &match))
            return entry_expected(entry, "names, with a length for each array, like `spectrum[2500], age`", error);
        g_autofree char *name = g_match_info_fetch(match, 1), *digits = g_match_info_fetch(match, 2);
        if (!g_hash_table_add(seen, g_strdup(name)))
            return entry_fail(entry, error, "%s lists `%s` twice; list an array once, with its length, as in %s[3]",
                              entry->key, name, name);
        const double length = digits ? g_ascii_strtod(digits, NULL) : 0;
        if (length + (double)outputs->column_count > MOST_OUTPUTS)
            return entry_fail(entry, error, "%s can list at most %d numbers", entry->key, MOST_OUTPUTS);
        g_auto(GStrv) elements = length > 0 ? g_new0(char *, (size_t)length + 1) : NULL;
        for (size_t i = 0; elements && i < (size_t)length; i++)
            elements[i] = g_strdup_printf("%zu", i + 1);
        g_autofree char *label = read_label(item[1]);
        item += label != NULL;
        schema_add(outputs, &(Variable){.name = name, .label = label, .elements = elements});
    }
    return true;
}

static bool read_positive(const Entry *entry, bool (*parse)(const Entry *, double *, GError **), double *number,
                          GError **error)
{
    return !entry || (parse(entry, number, error) && (*number > 0 || entry_expected(entry, "above zero", error)));
}

/* Quotes group words as in a shell, but nothing is expanded. */
static bool read_words(const Entry *entry, char ***words, GError **error)
{
    if (!entry || !*entry->value)
        return true;
    if (strstr(entry->value, "$(") || strchr(entry->value, '`'))
        return entry_fail(entry, error, "%s does not pass through a shell; write out what the command prints",
                          entry->key);
    return g_shell_parse_argv(entry->value, NULL, words, NULL) ||
           entry_expected(entry, "words with matching quotes", error);
}

static char *absolute_path(const Plugin *plugin, const char *path)
{
    if (g_path_is_absolute(path) || g_str_has_prefix(path, "~/"))
        return config_resolve(plugin->config, path);
    return g_build_filename(plugin->folder, path, NULL);
}

static void make_absolute(const Plugin *plugin, char **path)
{
    g_autofree char *given = *path;
    *path = absolute_path(plugin, given);
}

/* A bare name is looked for in PATH; anything with a slash is a path like any other in the config. */
static bool read_command(const Plugin *plugin, const Entry *entry, char ***words, GError **error)
{
    g_autofree char *whole = entry && strchr(entry->value, '/') ? absolute_path(plugin, entry->value) : NULL;
    if (whole && g_file_test(whole, G_FILE_TEST_EXISTS))
        *words = g_strdupv((char *[]){whole, NULL});
    else if (!read_words(entry, words, error))
        return false;
    if (*words && strchr(**words, '/'))
        make_absolute(plugin, *words);
    return true;
}

static bool read_file(Plugin *plugin, const Entry *entry, GError **error)
{
    if (!entry)
        return plugin->config->callback || plugin->config->host ||
               fail_input(error, "%s: %s needs a line such as `file = like.c`", plugin->origin, plugin->title);
    plugin->origin = entry->origin;
    plugin->path = absolute_path(plugin, entry->value);
    g_autofree char *heading = plugin->title;
    plugin->title = g_strdup_printf("%s %s", heading, entry->value);
    if (compile_language(entry->value, &plugin->language))
        plugin->kind = PLUGIN_SOURCE;
    else if (g_str_has_suffix(entry->value, ".py"))
        plugin->kind = PLUGIN_PYTHON;
    else if (g_regex_match_simple("\\.so(\\.[0-9.]+)?$", entry->value, 0, 0))
        plugin->kind = PLUGIN_LIBRARY;
    else
        return entry_expected(entry, "a .c, .cpp, .f90, .f, .py or .so file", error);
    return true;
}

static bool read_toolchain(Plugin *plugin, const Entry **found, GError **error)
{
    for (Key key = KEY_PYTHON; key <= KEY_SOURCES; key++)
        if (found[key] && plugin->kind != (key == KEY_PYTHON ? PLUGIN_PYTHON : PLUGIN_SOURCE))
            return entry_fail(found[key], error, "`%s` applies only to a plugin in %s", keys[key],
                              key == KEY_PYTHON ? "Python" : "C, C++ or Fortran source");
    if (!read_command(plugin, found[KEY_PYTHON], &plugin->python, error) ||
        !read_command(plugin, found[KEY_COMPILER], &plugin->compiler, error) ||
        !read_words(found[KEY_FLAGS], &plugin->flags, error) ||
        !read_words(found[KEY_LIBRARIES], &plugin->libraries, error) ||
        !read_names(found[KEY_SOURCES], &plugin->sources, error))
        return false;
    for (char **source = plugin->sources; *source; source++)
        make_absolute(plugin, source);
    if (!plugin->python)
        plugin->python = g_strdupv((char *[]){(char *)plugin->config->python ?: "python3", NULL});
    return true;
}

static bool read_costs_and_failures(Plugin *plugin, const Entry **found, GError **error)
{
    int on_error = 0;
    if (found[KEY_ON_ERROR] &&
        !entry_choice(found[KEY_ON_ERROR], (const char *const[]){"stop", "reject", NULL}, &on_error, error))
        return false;
    plugin->rejects = on_error == 1;
    if (!read_positive(found[KEY_COST], entry_number, &plugin->cost, error))
        return false;
    plugin->fast_cost = FAST_SHARE * plugin->cost;
    if (!read_positive(found[KEY_FAST_COST], entry_number, &plugin->fast_cost, error))
        return false;
    if (plugin->fast_cost > plugin->cost)
        return entry_expected(found[KEY_FAST_COST], "at most `cost`", error);
    return read_positive(found[KEY_TIMEOUT], entry_seconds, &plugin->timeout, error);
}

static bool read_section(Plugin *plugin, const Section *section, GError **error)
{
    const Entry *found[KEY_COUNT] = {0};
    sort_entries(plugin, section, found);
    plugin->section.params_entry = found[KEY_PARAMS];
    plugin->section.derived_entry = found[KEY_DERIVED];
    plugin->needs_entry = found[KEY_NEEDS];
    plugin->fast_entry = found[KEY_FAST];
    return read_file(plugin, found[KEY_FILE], error) && read_names(found[KEY_PARAMS], &plugin->section.params, error) &&
           read_outputs(found[KEY_DERIVED], plugin->section.derived, error) &&
           read_names(found[KEY_NEEDS], &plugin->needs, error) && read_names(found[KEY_FAST], &plugin->fast, error) &&
           read_outputs(found[KEY_PROVIDES], plugin->provides, error) &&
           read_costs_and_failures(plugin, found, error) && read_toolchain(plugin, found, error);
}

/* With links resolved, since nodes may reach the folder by different names and share one cache. */
static char *config_folder(const Config *config)
{
    g_autofree char *folder = g_path_get_dirname(config->path);
    return realpath(folder, NULL) ?: g_canonicalize_filename(folder, NULL);
}

Plugin *plugin_declare(const Config *config, const Section *section, GError **error)
{
    const char *qualifier = section ? section->qualifier : "callback";
    Plugin *plugin = g_new(Plugin, 1);
    *plugin = (Plugin){
        .section.name = g_strdup(qualifier ?: "plugin"),
        .section.derived = schema_new(),
        .config = config,
        .title = qualifier ? g_strdup_printf("[plugin %s]", qualifier) : g_strdup("[plugin]"),
        .origin = section ? section->origin : config->path,
        .folder = config_folder(config),
        .provides = schema_new(),
        .options = g_ptr_array_new(),
        .cost = 1,
        .timeout = UNSET,
        .providers = g_ptr_array_new(),
        .answer = g_byte_array_sized_new(sizeof(PluginSizes)),
        .asked = g_ptr_array_new_with_free_func(g_free),
    };
    if (!read_section(plugin, section, error))
        g_clear_pointer(&plugin, plugin_free);
    return plugin;
}

void plugin_free(Plugin *plugin)
{
    if (plugin->running)
        plugin->runner->close(plugin);
    char **lists[] = {plugin->section.params, plugin->python,  plugin->compiler, plugin->flags,
                      plugin->libraries,      plugin->sources, plugin->needs,    plugin->fast};
    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
        g_strfreev(lists[i]);
    FREE_ALL(plugin->section.name, plugin->title, plugin->path, plugin->folder, plugin->refusal, plugin->crash_record);
    schema_free(plugin->section.derived);
    schema_free(plugin->provides);
    g_ptr_array_unref(plugin->options);
    g_ptr_array_unref(plugin->providers);
    g_ptr_array_unref(plugin->asked);
    g_byte_array_unref(plugin->answer);
    g_bytes_unref(plugin->library);
    g_free(plugin);
}
