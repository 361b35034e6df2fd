/* stanli: one library from PyPI that compiles a Stan program and serves it through BridgeStan's interface. */
#include <dlfcn.h>
#include <string.h>
#include <unistd.h>

#include "base/process.h"
#include "stan/internal.h"

enum { MESSAGE_BYTES = 8192 };

/* Importing the package would load NumPy, which takes longer than many a run. */
static const char FIND_PACKAGE[] = "import importlib.util as u; s = u.find_spec('stanli'); "
                                   "print(s.submodule_search_locations[0] if s else '')";

static char *ask_python(const char *python, GError **error)
{
    const int output = memory_file_new(NULL, error);
    if (output < 0)
        return NULL;
    const pid_t process = process_start((const char *[]){python, "-c", FIND_PACKAGE, NULL}, NULL, NULL,
                                        (int[]){-1, output, STDERR_FILENO}, 3, error);
    if (process >= 0)
        process_wait(process);
    char *answer = process >= 0 ? g_strchomp(memory_file_text(output)) : NULL;
    close(output);
    return answer;
}

char *stanli_find(const StanSection *section, GError **error)
{
    g_autoptr(GError) cause = NULL;
    g_autofree char *answer = ask_python(section->python, &cause);
    const char *last_line = answer && strchr(answer, '\n') ? strrchr(answer, '\n') + 1 : answer;
    if (last_line && *last_line)
        return g_build_filename(last_line, "_bin", "libstanli.so", NULL);
    g_autofree char *finding = cause ? g_strdup(cause->message) : g_strdup_printf("%s lacks it", section->python);
    fail_input(error,
               "%s needs the package stanli, and %s. To install it:\n    %s -m pip install stanli\n"
               "If another Python has it, name that with `python` in [stan].",
               section->file, finding, section->python);
    return NULL;
}

json_t *stanli_compile(void *library, const StanSection *section, const char *source, GError **error)
{
    char *(*compile)(const char *source, const char *const *folders, size_t count, int fast_math, char *message,
                     size_t room);
    void (*string_free)(char *text);
    const char *(*build_id)(void);
    *(void **)&compile = dlsym(library, "stanli_stan_to_mir_with_opts");
    *(void **)&string_free = dlsym(library, "stanli_string_free");
    *(void **)&build_id = dlsym(library, "stanli_build_id");
    if (!compile || !string_free || !build_id) {
        fail_input(error, "this version of stanli cannot be used. To install one that can:\n    %s -m pip install %s",
                   section->python, "'stanli==0.24.*'");
        return NULL;
    }
    char message[MESSAGE_BYTES] = "";
    const GPtrArray *folders = section->include_paths;
    char *compiled = compile(source, (const char *const *)folders->pdata, folders->len, false, message, sizeof message);
    if (!compiled) {
        /* The compiler was given text, and calls it 'string'. */
        g_autoptr(GString) text = g_string_new(g_strstrip(message));
        g_autofree char *name = g_strdup_printf("'%s', line", section->file);
        g_string_replace(text, "'string', line", name, 0);
        fail_input(error, "%s", text->str);
        return NULL;
    }
    json_t *manifest = json_pack("{s:s, s:s, s:s}", "build_id", build_id(), "mir", compiled, "name", "model");
    string_free(compiled);
    return manifest;
}
