/* Loads a library with BridgeStan's interface. */
#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

#include "base/compile.h"
#include "stan/internal.h"

#define FUNCTION(name)                                                                                                 \
    {                                                                                                                  \
        "bs_" #name, offsetof(Bridge, name)                                                                            \
    }
static const struct {
    const char *symbol;
    size_t offset;
} FUNCTIONS[] = {
    FUNCTION(model_construct),   FUNCTION(model_destruct),  FUNCTION(free_error_msg),
    FUNCTION(param_names),       FUNCTION(param_unc_names), FUNCTION(param_constrain),
    FUNCTION(param_unconstrain), FUNCTION(log_density),     FUNCTION(log_density_gradient),
    FUNCTION(rng_construct),     FUNCTION(rng_destruct),    FUNCTION(set_print_callback),
};

/* Never closed: Stan's threads and stanli's compiler do not survive being unloaded. */
static void *open_file(const char *path, GError **error)
{
    g_autofree char *absolute = g_canonicalize_filename(path, NULL);
    void *library = dlopen(absolute, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        fail_input(error, "cannot load %s", dlerror());
    return library;
}

/* The loader knows a library by its path, so it would give an interpreter the build that it loaded first. */
static void *open_copy(const char *path, GBytes *contents, GError **error)
{
    static GHashTable *opened; /* handles, by checksum */
    opened = opened ?: g_hash_table_new(g_str_hash, g_str_equal);
    g_autofree char *checksum = g_compute_checksum_for_bytes(G_CHECKSUM_SHA256, contents), *placed = NULL;
    void *library = g_hash_table_lookup(opened, checksum);
    const int file = library ? -1 : compile_place(contents, &placed, error);
    if (file < 0)
        return library;
    library = open_file(placed, NULL);
    /* Only the original finds the libraries that lie beside it, and has a name for messages. */
    if (!library && open_file(path, error))
        library = open_file(placed, error);
    if (library)
        g_hash_table_insert(opened, g_steal_pointer(&checksum), library);
    else
        close(file);
    return library;
}

void *bridge_load(Bridge *bridge, const char *path, GBytes *contents, GError **error)
{
    void *library = contents ? open_copy(path, contents, error) : open_file(path, error);
    if (!library)
        return NULL;
    for (size_t f = 0; f < G_N_ELEMENTS(FUNCTIONS); f++) {
        void **slot = G_STRUCT_MEMBER_P(bridge, FUNCTIONS[f].offset);
        if (!(*slot = dlsym(library, FUNCTIONS[f].symbol))) {
            fail_input(error, "%s lacks %s, so BridgeStan 2 did not build it. " HOW_TO_BUILD, path,
                       FUNCTIONS[f].symbol);
            return NULL;
        }
    }
    return library;
}

static bool printing;

static void print(const char *text, size_t length)
{
    if (printing)
        fwrite(text, 1, length, stderr);
}

void bridge_set_printing(const Bridge *bridge, bool on)
{
    printing = on;
    bridge->set_print_callback(print, NULL);
}

char *bridge_take_message(const Bridge *bridge, char *message)
{
    char *copy = g_strstrip(g_utf8_make_valid(message ? message : "no reason given", -1));
    bridge->free_error_msg(message);
    return copy;
}
