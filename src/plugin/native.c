#include "plugin/native.h"

#include <dlfcn.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Memory that the plugin may hold on to until it closes. */
typedef struct LentArray {
    struct LentArray *next;
    double memory[];
} LentArray;

struct Native {
    mcmc_setup setup; /* first, so that the plugin's pointer leads back here */
    mcmc_random random;
    mcmc_callback functions;
    void (*close)(void *state);
    void *library;
    PluginSizes sizes;
    Asker *ask;
    void *context;
    LentArray *lent;
    char *failure;
};

/* Running out of memory aborts, as it does in GLib. */
static void *zeroed(size_t size)
{
    void *memory = calloc(1, size);
    if (!memory)
        abort();
    return memory;
}

static void *lend(Native *native, size_t size)
{
    LentArray *lent = zeroed(sizeof *lent + size);
    lent->next = native->lent;
    native->lent = lent;
    return lent->memory;
}

__attribute__((format(printf, 2, 3))) static void fail(Native *native, const char *format, ...)
{
    free(native->failure);
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&native->failure, format, arguments) < 0)
        abort();
    va_end(arguments);
}

static char *ask_and_keep(Native *native, MessageKind question, const char *name, size_t *size)
{
    const void *answer = native->ask(native->context, question, name, size);
    return answer ? memcpy(lend(native, *size + 1), answer, *size) : NULL;
}

static const char *const *split_list(Native *native, const char *list, size_t size, size_t *count)
{
    *count = 0;
    for (size_t i = 0; i < size; i++)
        *count += !list[i];
    const char **texts = lend(native, (*count + 1) * sizeof *texts);
    for (size_t i = 0; i < *count; i++, list += strlen(list) + 1)
        texts[i] = list;
    return texts;
}

static const char *const *ask_list(Native *native, MessageKind question, size_t *count)
{
    size_t size = 0;
    const char *list = ask_and_keep(native, question, "", &size);
    return split_list(native, list, list ? size : 0, count);
}

static const char *give_option(const mcmc_setup *setup, const char *key)
{
    size_t size;
    return ask_and_keep((Native *)setup, ASK_OPTION, key, &size);
}

static const mcmc_array *give_data(const mcmc_setup *setup, const char *name)
{
    Native *native = (Native *)setup;
    size_t size, level_count;
    const char *answer = ask_and_keep(native, ASK_DATA, name, &size);
    if (!answer)
        return NULL;
    const uint64_t *shape = (const uint64_t *)answer;
    mcmc_array *array = lend(native, sizeof *array);
    *array = (mcmc_array){.values = (const double *)(shape + 2), .rows = shape[0], .columns = shape[1]};
    const char *levels = (const char *)(array->values + array->rows * array->columns);
    if (levels < answer + size)
        array->levels = split_list(native, levels, answer + size - levels, &level_count);
    return array;
}

static int take_reason(const mcmc_setup *setup, const char *reason)
{
    fail((Native *)setup, "%s", reason);
    return 1;
}

static double ask_number(mcmc_random *random, MessageKind question)
{
    Native *native = (Native *)((char *)random - offsetof(Native, random));
    size_t size;
    const double *number = native->ask(native->context, question, "", &size);
    return number ? *number : NAN;
}

static double give_uniform(mcmc_random *random)
{
    return ask_number(random, ASK_UNIFORM);
}

static double give_normal(mcmc_random *random)
{
    return ask_number(random, ASK_NORMAL);
}

/* Whether the program uses another `symbol` than the one in `library`. */
static bool is_replaced(const char *symbol, const char *library)
{
    void *handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
    if (!handle)
        return false;
    const void *used = dlsym(RTLD_DEFAULT, symbol);
    const bool replaced = used && used != dlsym(handle, symbol);
    dlclose(handle);
    return replaced;
}

/* Deep binding lets a plugin reach its own fast BLAS rather than the plain one that GSL brought in. But it would also
 * lead past another allocator, or past the program's copy of a variable, and crash. */
static int binding(void)
{
    const bool unsafe = is_replaced("malloc", "libc.so.6") || is_replaced("environ", "libc.so.6") ||
                        is_replaced("_ZSt4cout", "libstdc++.so.6") || is_replaced("_ZSt4cerr", "libstdc++.so.6");
    return unsafe ? 0 : RTLD_DEEPBIND;
}

static void call_open(Native *native, int (*open)(const mcmc_setup *, void **))
{
    mcmc_setup *setup = &native->setup;
    size_t size;
    *setup = (mcmc_setup){.option = give_option, .data = give_data, .fail = take_reason};
    setup->param_names = ask_list(native, ASK_PARAMS, &setup->param_count);
    setup->derived_names = ask_list(native, ASK_DERIVED, &setup->derived_count);
    setup->folder = ask_and_keep(native, ASK_FOLDER, "", &size);
    const int status = open(setup, &native->functions.state);
    if (status && !native->failure)
        fail(native, "mcmc_open returned %d", status);
}

static void load(Native *native, const char *path)
{
    /* A library stays mapped, since threads that it started may still be inside it. Its destructors run at exit. */
    native->library = dlopen(path, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE | binding());
    if (!native->library) {
        fail(native, "%s", dlerror());
        return;
    }
    native->functions = (mcmc_callback){
        .loglike = (mcmc_loglike_function *)dlsym(native->library, "mcmc_loglike"),
        .loglike_grad = (mcmc_loglike_grad_function *)dlsym(native->library, "mcmc_loglike_grad"),
        .propose = (mcmc_propose_function *)dlsym(native->library, "mcmc_propose"),
    };
    if (!native->functions.loglike) {
        fail(native, "it lacks the function\n"
                     "    double mcmc_loglike(void *state, const double *theta, double *derived)\n"
                     "which must not be static, and needs extern \"C\" in C++ and bind(c) in Fortran");
        return;
    }
    void *open = dlsym(native->library, "mcmc_open");
    if (open)
        call_open(native, (int (*)(const mcmc_setup *, void **))open);
    if (!native->failure)
        native->close = (void (*)(void *))dlsym(native->library, "mcmc_close");
}

Native *native_open(const char *path, const mcmc_callback *callback, Asker *ask, void *context)
{
    Native *native = zeroed(sizeof *native);
    *native = (Native){.random = {give_uniform, give_normal}, .ask = ask, .context = context};
    size_t size;
    const PluginSizes *sizes = ask(context, ASK_SIZES, "", &size);
    if (sizes)
        native->sizes = *sizes;
    if (path)
        load(native, path);
    else
        native->functions = *callback;
    return native;
}

void native_close(Native *native)
{
    if (native->close)
        native->close(native->functions.state);
    if (native->library)
        dlclose(native->library);
    while (native->lent) {
        LentArray *next = native->lent->next;
        free(native->lent);
        native->lent = next;
    }
    free(native->failure);
    free(native);
}

const char *native_failure(const Native *native)
{
    return native->failure;
}

uint64_t native_abilities(const Native *native)
{
    return (native->functions.loglike_grad ? CAN_GRADIENT : 0) | (native->functions.propose ? CAN_PROPOSE : 0);
}

void native_call(Native *native, const double *inputs, bool with_gradient, double *result)
{
    const mcmc_callback *functions = &native->functions;
    double *outputs = result + 1, *gradient = outputs + native->sizes.outputs;
    for (size_t i = 0; i < native->sizes.outputs; i++)
        outputs[i] = NAN;
    if (with_gradient) {
        memset(gradient, 0, native->sizes.params * sizeof *gradient);
        *result = functions->loglike_grad(functions->state, inputs, outputs, gradient);
    } else {
        *result = functions->loglike(functions->state, inputs, outputs);
    }
}

void native_propose(Native *native, const double *from, size_t dim, double *result)
{
    memcpy(result + 1, from, dim * sizeof *from);
    *result = native->functions.propose(native->functions.state, from, result + 1, &native->random);
}
