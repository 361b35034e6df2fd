/* Compiles a plugin from C, C++ or Fortran. */
#include <string.h>

#include "plugin/internal.h"

extern const char embedded_plugin_header[], embedded_plugin_module[];

/* No -march: the library must run on every node, with the same bits. -g1 gives a traceback its line numbers. */
static const char *const usual_flags[] = {"-O3", "-g1", NULL};

/* The plugin's own names win over like names in the rank, and a missing library is reported now, by the linker. */
static const char *const usual_libraries[] = {"-lm", "-Wl,-Bsymbolic", "-Wl,-z,defs", NULL};

static void add_all(GPtrArray *list, const char *const *words)
{
    for (; words && *words; words++)
        g_ptr_array_add(list, g_strdup(*words));
}

static void add_run_path(GPtrArray *list, const char *folder)
{
    add_all(list, (const char *const[]){"-Xlinker", "-rpath", "-Xlinker", folder, NULL});
}

/* Shared libraries are found at run time where they were found now, without LD_LIBRARY_PATH. */
static void add_link_words(GPtrArray *list, const Plugin *plugin, char **words)
{
    for (; words && *words; words++) {
        const bool is_folder = g_str_has_prefix(*words, "-L") && ((*words)[2] || words[1]);
        const char *path = !is_folder ? *words : (*words)[2] ? *words + 2 : *++words;
        g_autofree char *absolute = g_canonicalize_filename(path, plugin->folder);
        if (is_folder) {
            add_all(list, (const char *const[]){"-L", absolute, NULL});
            add_run_path(list, absolute);
        } else if (*path != '-' && strstr(path, ".so")) {
            g_autofree char *folder = g_path_get_dirname(absolute);
            g_ptr_array_add(list, g_strdup(absolute));
            add_run_path(list, folder);
        } else {
            g_ptr_array_add(list, g_strdup(path));
        }
    }
}

static const char *const *finish(GPtrArray *list)
{
    g_ptr_array_add(list, NULL);
    return (const char *const *)list->pdata;
}

bool plugin_compile(Plugin *plugin, const Team *team, GError **error)
{
    g_autoptr(GPtrArray) flags = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) libraries = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) sources = g_ptr_array_new_with_free_func(g_free);
    add_all(flags, usual_flags);
    add_all(flags, (const char *const *)plugin->flags);
    /* People put libraries among the flags too, where they would come before the code that needs them. */
    g_autoptr(GPtrArray) misplaced = g_ptr_array_new();
    for (char **flag = plugin->flags; flag && *flag; flag++)
        if ((g_str_has_prefix(*flag, "-l") || g_str_has_prefix(*flag, "-L")) && (*flag)[2])
            g_ptr_array_add(misplaced, *flag);
    add_link_words(libraries, plugin, (char **)finish(misplaced));
    add_link_words(libraries, plugin, plugin->libraries);
    add_all(libraries, usual_libraries);
    add_all(sources, (const char *const *)plugin->sources);
    g_ptr_array_add(sources, g_strdup(plugin->path));

    const SuppliedFile header = {"mcmc/plugin.h", embedded_plugin_header};
    const SuppliedFile module = {"mcmc_plugin.f90", embedded_plugin_module};
    const Recipe recipe = {
        .language = plugin->language,
        .compiler = (const char *const *)plugin->compiler,
        .flags = finish(flags),
        .libraries = finish(libraries),
        .supplied = (SuppliedFile[]){header, plugin->language == LANGUAGE_FORTRAN ? module : (SuppliedFile){0}, {0}},
        .sources = finish(sources),
        .folder = plugin->folder,
    };
    plugin->library = compile_recipe(team, &recipe, error);
    if (!plugin->library)
        g_prefix_error(error, "%s: cannot compile %s: ", plugin->origin, plugin->title);
    return plugin->library != NULL;
}
