#include "base/compile.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <glib/gstdio.h>
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/internal.h"
#include "base/process.h"

/* A few named levels, rather than -march=native, let a login node compile for compute nodes of another make. The
 * features are spelled out because the compilers of many clusters predate -march=x86-64-v3. */
typedef enum { ISA_BASELINE, ISA_AVX2, ISA_AVX512, ISA_COUNT } InstructionSet;
static const char *const isa_names[] = {"baseline", "avx2", "avx512"};
static const char *const isa_flags[] = {
    "",
    "-mavx2 -mfma -mbmi -mbmi2",
    "-mavx2 -mfma -mbmi -mbmi2 -mavx512f -mavx512dq -mavx512vl -mavx512bw -mavx512cd",
};

static const struct {
    const char *variable, *usual;
} compilers[] = {{"CC", "cc"}, {"CXX", "c++"}, {"FC", "gfortran"}};

/* Environment modules choose among versions of a library through these. */
static const char *const search_variables[] = {"CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH"};

static char **compiler_command(const Recipe *recipe)
{
    if (recipe->compiler)
        return g_strdupv((char **)recipe->compiler);
    char **words = NULL;
    if (g_shell_parse_argv(g_getenv(compilers[recipe->language].variable) ?: "", NULL, &words, NULL))
        return words;
    return g_strsplit(compilers[recipe->language].usual, " ", 1);
}

/* Tells compilers apart without starting them. NULL if this node lacks it. */
static char *compiler_identity(char **command)
{
    g_autofree char *program = g_find_program_in_path(command[0]);
    g_autofree char *real = program ? realpath(program, NULL) : NULL;
    GStatBuf status;
    if (!real || g_stat(real, &status) != 0)
        return NULL;
    g_autofree char *arguments = g_strjoinv(" ", command + 1);
    GString *identity = g_string_new(NULL);
    g_string_printf(identity, "%s %s\n%jd %jd", real, arguments, (intmax_t)status.st_size, (intmax_t)status.st_mtime);
    for (size_t i = 0; i < G_N_ELEMENTS(search_variables); i++)
        g_string_append_printf(identity, "\n%s", g_getenv(search_variables[i]) ?: "");
    return g_string_free(identity, FALSE);
}

/* Returns NULL without an error if there is neither an entry nor a compiler. */
static GBytes *find_or_build(const Recipe *recipe, GError **error)
{
    g_auto(GStrv) command = compiler_command(recipe);
    g_autofree char *identity = compiler_identity(command);
    /* $CC is otherwise left out of the entry's name, so that a node without it finds the entry. */
    Recipe key = *recipe;
    for (char **word = command; *word; word++)
        if (flag_is_native(*word))
            key.compiler = (const char *const *)command;
    GBytes *library = cache_find(&key, identity);
    if (library || !identity)
        return library;
    const gint64 started = g_get_real_time();
    g_autoptr(GHashTable) inputs = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    library = build_library(recipe, (const char *const *)command, inputs, error);
    if (library)
        cache_keep(&key, identity, inputs, started, library);
    return library;
}

static void fail_without_compiler(const Recipe *recipe, const char *check_command, GError **error)
{
    g_auto(GStrv) command = compiler_command(recipe);
    fail_input(error,
               "%s has no compiler `%s`, and the cache lacks this model. Set %s to a compiler, or first run `%s` with "
               "the same config on a node that has one and shares the cache ($MCMC_CACHE or ~/.cache/mcmc-mpi)",
               g_get_host_name(), command[0], compilers[recipe->language].variable, check_command);
}

/* Takes rank 0's `library`, or its error. */
static GBytes *share(const Team *team, GBytes *library, GError **error)
{
    if (!team->agree(team, error))
        return NULL;
    team_share(team, &library);
    return library;
}

GBytes *compile_recipe(const Team *team, const Recipe *recipe, GError **error)
{
    GBytes *library = team->rank == 0 ? find_or_build(recipe, error) : NULL;
    if (team->rank == 0 && !library && !*error)
        fail_without_compiler(recipe, "mcmc-mpi check", error);
    return share(team, library, error);
}

int compile_place(GBytes *library, char **path, GError **error)
{
    int file = memory_file_new(library, error);
    while (file >= 0) {
        /* The loader knows a library by its path, and one that is still loaded may have had this descriptor. */
        *path = g_strdup_printf("/proc/self/fd/%d", file);
        void *earlier = dlopen(*path, RTLD_LAZY | RTLD_NOLOAD);
        if (!earlier)
            break;
        dlclose(earlier);
        g_clear_pointer(path, g_free);
        const int moved = fcntl(file, F_DUPFD_CLOEXEC, file + 1);
        close(file);
        file = moved;
        if (file < 0)
            fail_running(error, "too many compiled libraries are loaded");
    }
    return file;
}

static InstructionSet processor_isa(void)
{
#ifdef __x86_64__
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || !__builtin_cpu_supports("bmi2"))
        return ISA_BASELINE;
    return __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") ? ISA_AVX512 : ISA_AVX2;
#else
    return ISA_BASELINE;
#endif
}

/* The best that every rank has, so that all of them round alike. */
static InstructionSet common_isa(const Team *team, InstructionSet own)
{
    InstructionSet isa = ISA_COUNT - 1;
    for (; isa > ISA_BASELINE; isa--) {
        g_autoptr(GError) lacking = NULL;
        if (own < isa)
            fail_running(&lacking, "no %s", isa_names[isa]);
        if (team->agree(team, &lacking))
            break;
    }
    return isa;
}

static bool choose_isa(const Team *team, InstructionSet *isa, GError **error)
{
    const char *asked = g_getenv("MCMC_ISA");
    InstructionSet limit = asked && *asked ? ISA_BASELINE : ISA_COUNT - 1;
    while (asked && *asked && limit < ISA_COUNT && g_ascii_strcasecmp(asked, isa_names[limit]) != 0)
        limit++;
    if (limit == ISA_COUNT)
        fail_input(error, "MCMC_ISA is `%s`; it can be baseline, avx2 or avx512", asked);
    *isa = common_isa(team, MIN(limit, processor_isa()));
    return team->agree(team, error);
}

/* A node without a compiler settles for a library that was cached for a lesser instruction set. */
static GBytes *find_or_build_for(Recipe recipe, InstructionSet best, GError **error)
{
    const char *const *flags = recipe.flags;
    for (int isa = best; isa >= ISA_BASELINE; isa--) {
        g_auto(GStrv) features = g_strsplit(isa_flags[isa], " ", 0);
        g_autoptr(GPtrArray) all = g_ptr_array_new();
        for (char **feature = features; *feature; feature++)
            g_ptr_array_add(all, *feature);
        for (const char *const *flag = flags; flag && *flag; flag++)
            g_ptr_array_add(all, (char *)*flag);
        g_ptr_array_add(all, NULL);
        recipe.flags = (const char *const *)all->pdata;
        GBytes *library = find_or_build(&recipe, error);
        if (library || *error)
            return library;
    }
    g_autofree char *check_command = g_strdup_printf("MCMC_ISA=%s mcmc-mpi check", isa_names[best]);
    fail_without_compiler(&recipe, check_command, error);
    return NULL;
}

static void *load(GBytes *library, GError **error)
{
    g_autofree char *path = NULL;
    const int file = compile_place(library, &path, error);
    if (file < 0)
        return NULL;
    void *handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!handle)
        fail_running(error, "cannot load the compiled formulas: %s", dlerror());
    close(file);
    return handle;
}

void *compile_text(const Team *team, const char *source, const char *const *flags, GError **error)
{
    InstructionSet isa;
    if (!choose_isa(team, &isa, error))
        return NULL;
    const Recipe recipe = {.flags = flags, .supplied = (SuppliedFile[]){{"model.c", source}, {0}}};
    g_autoptr(GBytes) library = share(team, team->rank == 0 ? find_or_build_for(recipe, isa, error) : NULL, error);
    if (!library)
        return NULL;
    void *handle = load(library, error);
    if (!team->agree(team, error) && handle)
        dlclose(g_steal_pointer(&handle));
    return handle;
}
