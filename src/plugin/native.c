#include "plugin/native.h"

#include <dlfcn.h>
#include <fenv.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* An array that the plugin fills is followed by canaries, which show an overrun, and then by room for it to do no
 * harm. Pages of that room cost nothing until they are touched. */
enum { CANARIES = 16, SPARE_DOUBLES = 1 << 20 };
static const double CANARY = -0x1.5ca1ab1e0ddbap+1011;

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
    double *outputs, *vector; /* what the plugin fills: its derived values, and a gradient or a proposal */
    femode_t our_mode, its_mode;
    bool traps;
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

/* A plugin may turn on traps, change the rounding or, with -ffast-math, flush small numbers to zero. Those modes hold
 * only within its own code. */
static void enter(Native *native)
{
    if (native->traps)
        feclearexcept(FE_ALL_EXCEPT); /* on x87, a flag that we raised would trap there */
    fesetmode(&native->its_mode);
}

static void leave(Native *native)
{
    native->traps = fegetexcept() > 0;
    fegetmode(&native->its_mode);
    fesetmode(&native->our_mode);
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
    native->outputs = lend(native, (native->sizes.outputs + SPARE_DOUBLES) * sizeof(double));
    native->vector = lend(native, (native->sizes.params + SPARE_DOUBLES) * sizeof(double));
    fegetmode(&native->our_mode);
    if (path)
        load(native, path);
    else
        native->functions = *callback;
    leave(native);
    return native;
}

void native_close(Native *native)
{
    enter(native);
    if (native->close)
        native->close(native->functions.state);
    leave(native);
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

static void set_canaries(double *end)
{
    for (int i = 0; i < CANARIES; i++)
        end[i] = CANARY;
}

/* Copies an array that the plugin has filled, unless it wrote past the end. */
static bool collect(Native *native, const char *name, const double *values, size_t length, double *into)
{
    bool intact = true;
    for (int i = 0; i < CANARIES; i++)
        intact &= values[length + i] == CANARY;
    if (intact)
        memcpy(into, values, length * sizeof *values);
    else
        fail(native, "It wrote past the end of `%s`, which has room for %zu number%s.%s", name, length,
             length == 1 ? "" : "s",
             values == native->outputs ? " List all that it writes in its section, as in `derived = d[3], age`." : "");
    return intact;
}

bool native_call(Native *native, const double *inputs, bool with_gradient, double *result)
{
    const mcmc_callback *functions = &native->functions;
    const size_t count = native->sizes.outputs, dim = native->sizes.params;
    double *outputs = native->outputs, *gradient = native->vector;
    for (size_t i = 0; i < count; i++)
        outputs[i] = NAN;
    set_canaries(outputs + count);
    if (with_gradient) {
        memset(gradient, 0, dim * sizeof *gradient);
        set_canaries(gradient + dim);
    }
    enter(native);
    *result = with_gradient ? functions->loglike_grad(functions->state, inputs, outputs, gradient)
                            : functions->loglike(functions->state, inputs, outputs);
    leave(native);
    return collect(native, "derived", outputs, count, result + 1) &&
           (!with_gradient || collect(native, "gradient", gradient, dim, result + 1 + count));
}

bool native_propose(Native *native, const double *from, size_t dim, double *result)
{
    memcpy(native->vector, from, dim * sizeof *from);
    set_canaries(native->vector + dim);
    enter(native);
    *result = native->functions.propose(native->functions.state, from, native->vector, &native->random);
    leave(native);
    return collect(native, "to", native->vector, dim, result + 1);
}
