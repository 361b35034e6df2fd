#include "config/recorded.h"

Config *recorded_config(const json_t *provenance, const char *path, char *const *lines, GError **error)
{
    const json_t *recorded = json_object_get(provenance, "overrides");
    g_autoptr(GPtrArray) overrides = g_ptr_array_new();
    for (size_t i = 0; i < json_array_size(recorded); i++)
        g_ptr_array_add(overrides, (char *)json_string_value(json_array_get(recorded, i)));
    for (; lines && *lines; lines++)
        g_ptr_array_add(overrides, *lines);
    g_ptr_array_add(overrides, NULL);
    return config_parse(json_string_value(json_object_get(provenance, "config_text")) ?: "", path,
                        (const char *const *)overrides->pdata, error);
}

static char *beside(const char *file, const char *name)
{
    g_autofree char *folder = g_path_get_dirname(file);
    return g_build_filename(folder, name, NULL);
}

GPtrArray *recorded_config_places(const json_t *provenance, const char *run_path, const char *neighbour)
{
    const char *path = json_string_value(json_object_get(provenance, "config_path")) ?: "";
    const char *directory = json_string_value(json_object_get(provenance, "directory"));
    g_autofree char *name = g_path_get_basename(path);
    GPtrArray *places = g_ptr_array_new_with_free_func(g_free);
    if (directory)
        g_ptr_array_add(places, g_canonicalize_filename(path, directory));
    g_ptr_array_add(places, g_strdup(path));
    if (neighbour)
        g_ptr_array_add(places, beside(neighbour, name));
    g_ptr_array_add(places, beside(run_path, path));
    g_ptr_array_add(places, beside(run_path, name));
    g_ptr_array_add(places, g_strdup(name));
    return places;
}
