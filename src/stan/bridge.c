/* Loads a library with BridgeStan's interface. */
#include <dlfcn.h>
#include <stdio.h>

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

void *bridge_load(Bridge *bridge, const char *path, GError **error)
{
    g_autofree char *absolute = g_canonicalize_filename(path, NULL);
    /* Never closed: Stan's threads and stanli's compiler do not survive being unloaded. */
    void *library = dlopen(absolute, RTLD_NOW | RTLD_LOCAL);
    if (!library) {
        fail_input(error, "cannot load %s", dlerror());
        return NULL;
    }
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
