/* Reads [stan]. */
#include <string.h>

#include "base/memory.h"
#include "base/nearest.h"
#include "config/number.h"
#include "stan/internal.h"

typedef enum { KEY_FILE, KEY_DATA, KEY_INIT, KEY_INCLUDE_PATHS, KEY_NORMALIZED, KEY_PYTHON, KEY_COUNT } StanKey;
static const char *const KEYS[KEY_COUNT + 1] = {"file", "data", "init", "include_paths", "normalized", "python"};

bool stan_is_declared(const Config *config)
{
    return config_entries(config, "stan")->len;
}

static bool refuse_other_models(const Config *config, GError **error)
{
    static const char *const own[] = {"stan", "run", "stop", "sampler", NULL};
    for (guint s = 0; s < config->sections->len; s++) {
        const Section *section = config->sections->pdata[s];
        if (!g_strv_contains(own, section->name))
            return fail_input(error, "%s: [%s] cannot go with [stan], whose program and data are the whole model",
                              section->origin, section->name);
    }
    return true;
}

static bool find_entries(const Config *config, const Entry *found[KEY_COUNT], GError **error)
{
    const GPtrArray *entries = config_entries(config, "stan");
    for (guint e = 0; e < entries->len; e++) {
        const Entry *entry = entries->pdata[e];
        StanKey key = 0;
        while (key < KEY_COUNT && g_ascii_strcasecmp(entry->key, KEYS[key]) != 0)
            key++;
        if (key == KEY_COUNT) {
            g_autofree char *advice = nearest_advice(entry->key, KEYS);
            return entry_fail(entry, error, "unknown key `%s` in [stan]; %s", entry->key, advice);
        }
        found[key] = entry;
    }
    return true;
}

static bool read_init(const Config *config, const Entry *entry, StanSection *section, GError **error)
{
    if (!entry)
        return true;
    if (number_parse(entry->value, strlen(entry->value), '.', &section->radius))
        return (section->radius >= 0 && isfinite(section->radius)) ||
               entry_expected(entry, "a JSON file, or a radius of 0 or more", error);
    section->radius = STAN_INIT_RADIUS;
    section->init = config_resolve(config, entry->value);
    return true;
}

static bool read_include_paths(const Config *config, const Entry *entry, StanSection *section, GError **error)
{
    g_auto(GStrv) folders = g_strsplit(entry ? entry->value : "", ",", -1);
    for (char **folder = folders; *folder; folder++) {
        char *path = config_resolve(config, g_strstrip(*folder));
        g_ptr_array_add(section->include_paths, path);
        if (!g_file_test(path, G_FILE_TEST_IS_DIR))
            return entry_fail(entry, error, "there is no folder %s", path);
    }
    g_ptr_array_add(section->include_paths, g_path_get_dirname(section->file));
    return true;
}

bool stan_section_read(const Config *config, StanSection *section, GError **error)
{
    const Entry *found[KEY_COUNT] = {0};
    *section = (StanSection){.include_paths = g_ptr_array_new_with_free_func(g_free), .radius = STAN_INIT_RADIUS};
    if (!find_entries(config, found, error))
        return false;
    if (!found[KEY_FILE])
        return fail_input(error, "%s names no Stan program: --data and [stan] need `file = model.stan` in [stan]",
                          config->path);
    section->file = config_resolve(config, found[KEY_FILE]->value);
    section->is_library = g_str_has_suffix(section->file, ".so");
    section->data = found[KEY_DATA] ? config_resolve(config, found[KEY_DATA]->value) : NULL;
    const char *python = found[KEY_PYTHON] ? found[KEY_PYTHON]->value : config->python ?: "python3";
    section->python = strchr(python, '/') ? config_resolve(config, python) : g_strdup(python);
    return refuse_other_models(config, error) && read_init(config, found[KEY_INIT], section, error) &&
           read_include_paths(config, found[KEY_INCLUDE_PATHS], section, error) &&
           (!found[KEY_NORMALIZED] || entry_flag(found[KEY_NORMALIZED], &section->normalized, error));
}

void stan_section_clear(StanSection *section)
{
    FREE_ALL(section->file, section->data, section->init, section->python);
    g_clear_pointer(&section->include_paths, g_ptr_array_unref);
}
