#include "config/config.h"

#include <string.h>

#include "base/memory.h"
#include "base/nearest.h"
#include "config/syntax.h"
#include "config/text.h"

enum { CONFIG_SIZE_LIMIT = 16 << 20, SECTION_LIMIT = 1000 };

static const char *const section_names[] = {"run",     "stop",  "sampler",    "data",   "params", "model",
                                            "derived", "prior", "likelihood", "plugin", "stan",   NULL};

typedef struct {
    Config *config;
    Section *section;    /* the one being filled */
    GHashTable *entries; /* from entry_identity to Entry */
    bool overriding;
} ConfigBuilder;

static void entry_free(void *pointer)
{
    Entry *entry = pointer;
    FREE_ALL(entry->key, entry->value, entry->origin, entry);
}

static void section_free(void *pointer)
{
    Section *section = pointer;
    FREE_ALL(section->name, section->qualifier, section->origin);
    g_ptr_array_unref(section->entries);
    g_free(section);
}

void config_free(Config *config)
{
    if (!config)
        return;
    FREE_ALL(config->path, config->text);
    g_strfreev(config->overrides);
    g_ptr_array_unref(config->sections);
    settings_clear(&config->settings);
    g_free(config);
}

static Section *find_section(const Config *config, const char *name, const char *qualifier)
{
    for (guint i = 0; i < config->sections->len; i++) {
        Section *section = config->sections->pdata[i];
        if (g_str_equal(section->name, name) && g_strcmp0(section->qualifier, qualifier) == 0)
            return section;
    }
    return NULL;
}

const GPtrArray *config_entries(const Config *config, const char *name)
{
    static const GPtrArray none = {0};
    const Section *section = find_section(config, name, NULL);
    return section ? section->entries : &none;
}

/* A Stan program, or a library built from one, can stand in the place of a config. */
static bool is_stan_program(const char *path)
{
    return g_str_has_suffix(path, ".stan") || g_str_has_suffix(path, ".so");
}

char *config_path_setting(const char *key, const char *path)
{
    g_autofree char *absolute = g_canonicalize_filename(path, NULL);
    const char quote = strchr(absolute, '"') ? '\'' : '"';
    return g_strdup_printf("%s = %c%s%c", key, quote, absolute, quote);
}

char *config_resolve(const Config *config, const char *path)
{
    if (g_str_has_prefix(path, "~/"))
        return g_build_filename(g_get_home_dir(), path + 2, NULL);
    g_autofree char *folder = is_stan_program(config->path) ? g_strdup(".") : g_path_get_dirname(config->path);
    return g_path_is_absolute(path) || g_str_equal(folder, ".") ? g_strdup(path) : g_build_filename(folder, path, NULL);
}

static bool check_heading(const char *name, const char *qualifier, const char *origin, GError **error)
{
    if (!g_strv_contains(section_names, name)) {
        g_autofree char *advice = nearest_advice(name, section_names);
        return fail_input(error, "%s: unknown section [%s]; %s", origin, name, advice);
    }
    if (qualifier && !g_str_equal(name, "plugin"))
        return fail_input(error, "%s: only [plugin] takes a name; write [%s]", origin, name);
    if (qualifier && !g_regex_match_simple("^[A-Za-z0-9_]+$", qualifier, 0, 0))
        return fail_input(error, "%s: the plugin's name `%s` may hold only letters, digits and _", origin, qualifier);
    return true;
}

/* A heading that comes again adds to the same section. */
static bool open_section(ConfigBuilder *builder, const char *heading, const char *origin, GError **error)
{
    const size_t length = strcspn(heading, " \t.");
    g_autofree char *name = g_ascii_strdown(heading, length);
    g_autofree char *qualifier = heading[length] ? g_strstrip(g_strdup(heading + length + 1)) : NULL;
    builder->section = find_section(builder->config, name, qualifier);
    if (builder->section)
        return true;
    if (!check_heading(name, qualifier, origin, error))
        return false;
    if (builder->config->sections->len == SECTION_LIMIT)
        return fail_input(error, "%s: more sections than the limit of %d", origin, SECTION_LIMIT);
    builder->section = g_new(Section, 1);
    *builder->section = (Section){g_steal_pointer(&name), g_steal_pointer(&qualifier), g_strdup(origin),
                                  g_ptr_array_new_with_free_func(entry_free)};
    g_ptr_array_add(builder->config->sections, builder->section);
    return true;
}

static bool section_is(const Section *section, const char *const *names)
{
    return g_strv_contains(names, section->name);
}

/* Equal for two keys that define the same thing: `Seed` and `seed`, or the parameters `b[3]` and `b[4]`. */
static char *entry_identity(const Section *section, const char *key)
{
    const bool any_case = section_is(section, (const char *[]){"run", "stop", "sampler", "plugin", "stan", NULL});
    const bool declares = section_is(section, (const char *[]){"params", "model", NULL});
    GString *identity = g_string_new(NULL);
    g_string_printf(identity, "%p ", (const void *)section);
    for (; *key && !(declares && strchr("[(", *key)); key++)
        if (!g_ascii_isspace(*key))
            g_string_append_c(identity, any_case ? g_ascii_tolower(*key) : *key);
    return g_string_free(identity, FALSE);
}

static bool add_entry(ConfigBuilder *builder, const char *key, const char *value, const char *origin, GError **error)
{
    Section *section = builder->section;
    if (!*key)
        return fail_input(error, "%s: a name is missing before the =", origin);
    if (!section)
        return fail_input(error, "%s: `%s` needs a heading such as [params] or [run] above it", origin, key);
    const bool in_plugin = g_str_equal(section->name, "plugin");
    if (!*value && !in_plugin)
        return fail_input(error, "%s: `%s` has no value", origin, key);

    g_autofree char *identity = entry_identity(section, key);
    Entry *entry = g_hash_table_lookup(builder->entries, identity);
    if (entry && !builder->overriding)
        return fail_input(error, "%s: duplicate `%s` in [%s]; it is already given at %s%s", origin, key, section->name,
                          entry->origin, in_plugin ? " (each further plugin needs its own [plugin NAME])" : "");
    if (!entry) {
        entry = g_new0(Entry, 1);
        g_ptr_array_add(section->entries, entry);
        g_hash_table_insert(builder->entries, g_steal_pointer(&identity), entry);
    }
    FREE_ALL(entry->key, entry->value, entry->origin);
    *entry = (Entry){g_strdup(key), g_strdup(value), g_strdup(origin)};
    return true;
}

static bool take_line(void *builder, const char *key, const char *value, const char *origin, GError **error)
{
    return key ? add_entry(builder, key, value, origin, error) : open_section(builder, value, origin, error);
}

static bool apply_override(ConfigBuilder *builder, const char *override, GError **error)
{
    g_autofree char *heading = g_strdelimit(g_utf8_make_valid(override, -1), "\r\n", ' ');
    const size_t length = syntax_key_length(heading);
    char *equals = heading + length;
    /* A plugin's name may follow a dot, and elsewhere a key may hold one. */
    const bool plugin = g_ascii_strncasecmp(heading, "plugin", strlen("plugin")) == 0;
    char *dot = plugin ? memrchr(heading, '.', length) : memchr(heading, '.', length);
    if (*equals != '=' || !dot)
        return fail_input(error, "--set %s: write it as SECTION.KEY=VALUE, such as run.seed=1", heading);
    *dot = *equals = '\0';
    g_autofree char *value = syntax_clean_value(equals + 1);
    builder->overriding = true;
    return open_section(builder, g_strstrip(heading), "--set", error) &&
           add_entry(builder, g_strstrip(dot + 1), value, "--set", error);
}

Config *config_parse(const char *text, const char *path, const char *const *overrides, GError **error)
{
    g_autoptr(Config) config = g_new0(Config, 1);
    config->path = g_strdup(path);
    config->text = text_normalise(g_utf8_make_valid(text, -1));
    config->overrides = overrides ? g_strdupv((char **)overrides) : g_new0(char *, 1);
    config->sections = g_ptr_array_new_with_free_func(section_free);

    g_autoptr(GHashTable) entries = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    ConfigBuilder builder = {.config = config, .entries = entries};
    if (!syntax_read(config->text, path, take_line, &builder, error))
        return NULL;
    for (char **override = config->overrides; *override; override++)
        if (!apply_override(&builder, *override, error))
            return NULL;
    return settings_read(config, &config->settings, error) ? g_steal_pointer(&config) : NULL;
}

Config *config_read(const Team *team, const char *path, const char *const *overrides, GError **error)
{
    if (is_stan_program(path)) {
        g_autofree char *line = config_path_setting("file", path), *text = g_strconcat("[stan]\n", line, "\n", NULL);
        return config_parse(text, path, overrides, error);
    }
    char *text = team->rank == 0 ? text_read(path, CONFIG_SIZE_LIMIT, error) : NULL;
    g_autoptr(GBytes) bytes = text ? g_bytes_new_take(text, strlen(text) + 1) : NULL;
    if (!team->agree(team, error))
        return NULL;
    team_share(team, &bytes);
    return config_parse(g_bytes_get_data(bytes, NULL), path, overrides, error);
}
