#include "base/internal.h"

#include <ftw.h>
#include <glib/gstdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/process.h"

/* The first complaints are the useful ones. */
enum { COMPLAINT_LINES = 40 };

typedef struct {
    const Recipe *recipe;
    const char *const *compiler;
    char *scratch;
    const char *folder; /* where the compiler runs */
    GPtrArray *objects;
    GHashTable *inputs;
} Build;

bool compile_language(const char *path, Language *language)
{
    static const char *const endings[] = {"\\.c$", "\\.(cpp|cc|cxx|c\\+\\+|C)$", "(?i)\\.(f|for|f90|f95|f03|f08)$"};
    for (*language = LANGUAGE_C; *language <= LANGUAGE_FORTRAN; ++*language)
        if (g_regex_match_simple(endings[*language], path, G_REGEX_RAW, 0))
            return true;
    return false;
}

static void add_words(GPtrArray *command, const char *const *words)
{
    for (; words && *words; words++)
        g_ptr_array_add(command, (char *)*words);
}

#define ADD_WORDS(command, ...) add_words(command, (const char *const[]){__VA_ARGS__, NULL})

static GPtrArray *command_new(const Build *build)
{
    GPtrArray *command = g_ptr_array_new();
    add_words(command, build->compiler);
    ADD_WORDS(command, "-fPIC", "-I", build->scratch);
    add_words(command, build->recipe->flags);
    return command;
}

static char *first_complaints(int log)
{
    g_autofree char *text = memory_file_text(log);
    g_auto(GStrv) lines = g_strsplit(text, "\n", COMPLAINT_LINES + 1);
    if (g_strv_length(lines) > COMPLAINT_LINES)
        g_clear_pointer(&lines[COMPLAINT_LINES], g_free);
    return g_strjoinv("\n", lines);
}

/* Returns the command's standard output. */
static char *run(const Build *build, GPtrArray *command, GError **error)
{
    g_ptr_array_add(command, NULL);
    const int output = memory_file_new(NULL, error);
    const int log = output < 0 ? -1 : memory_file_new(NULL, error);
    const pid_t process = log < 0 ? -1
                                  : process_start((const char *const *)command->pdata, build->folder, NULL,
                                                  (int[]){-1, output, log}, 3, error);
    char *text = NULL;
    const int status = process < 0 ? 0 : process_wait(process);
    if (process >= 0 && status == 0) {
        text = memory_file_text(output);
    } else if (WIFSIGNALED(status)) {
        fail_running(error, "%s was ended by a signal: %s", build->compiler[0], g_strsignal(WTERMSIG(status)));
    } else if (process >= 0) {
        g_autofree char *complaints = first_complaints(log);
        fail_input(error, "%s failed:\n%s", build->compiler[0], complaints);
    }
    close(output);
    close(log);
    return text;
}

/* Returns whether `path` is a file that had not been noted. */
static bool note_input(Build *build, const char *path)
{
    char *absolute = g_path_is_absolute(path) ? g_strdup(path) : g_build_filename(build->folder, path, NULL);
    if (!g_str_has_prefix(absolute, build->scratch) && g_file_test(absolute, G_FILE_TEST_IS_REGULAR))
        return g_hash_table_add(build->inputs, absolute);
    g_free(absolute);
    return false;
}

/* The first group of each match. */
static char **find_all(const char *pattern, const char *text)
{
    g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_RAW | G_REGEX_MULTILINE, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    GPtrArray *found = g_ptr_array_new();
    for (g_regex_match(regex, text, 0, &match); g_match_info_matches(match); g_match_info_next(match, NULL))
        g_ptr_array_add(found, g_match_info_fetch(match, 1));
    g_ptr_array_add(found, NULL);
    return (char **)g_ptr_array_free(found, FALSE);
}

/* Reads the rule that -MD writes, in which make's special characters are escaped. */
static void note_rule(Build *build, const char *rule_path)
{
    g_autofree char *rule = NULL;
    if (!g_file_get_contents(rule_path, &rule, NULL, NULL))
        return;
    g_auto(GStrv) words = find_all("((?:\\\\ |\\S)+)", rule);
    g_autoptr(GRegex) escape = g_regex_new("\\\\(?=[ #])|\\$(?=\\$)", G_REGEX_RAW, 0, NULL);
    for (char **word = words; *word; word++) {
        g_autofree char *path = g_regex_replace_literal(escape, *word, -1, 0, "", 0, NULL);
        note_input(build, path);
    }
}

static void note_fortran(Build *build, const char *path, const char *source_folder);

static void note_fortran_reference(Build *build, const char *name, const char *source_folder)
{
    note_fortran(build, name, source_folder);
    g_autofree char *beside = g_build_filename(source_folder, name, NULL);
    note_fortran(build, beside, source_folder);
    for (const char *const *flag = build->recipe->flags; flag && *flag; flag++) {
        if (!g_str_has_prefix(*flag, "-I"))
            continue;
        g_autofree char *found = g_build_filename((*flag)[2] || !flag[1] ? *flag + 2 : flag[1], name, NULL);
        note_fortran(build, found, source_folder);
    }
}

/* gfortran lists dependencies only through the C preprocessor, which chokes on ordinary Fortran comments. So follow
 * `include` and `use` lines to every place where the compiler would look. */
static void note_fortran(Build *build, const char *path, const char *source_folder)
{
    g_autofree char *absolute = g_canonicalize_filename(path, build->folder);
    g_autofree char *text = NULL;
    if (!note_input(build, absolute) || !g_file_get_contents(absolute, &text, NULL, NULL))
        return;
    g_auto(GStrv) includes = find_all("(?i)^[\\s#]*include\\s*['\"<]([^'\">\\n]+)", text);
    for (char **name = includes; *name; name++)
        note_fortran_reference(build, *name, source_folder);
    g_auto(GStrv) modules = find_all("(?i)(?:^|;)\\s*use\\b(?:.*::)?\\s*(\\w+)", text);
    for (char **module = modules; *module; module++) {
        g_autofree char *lower = g_ascii_strdown(*module, -1);
        g_autofree char *name = g_strconcat(lower, ".mod", NULL);
        note_fortran_reference(build, name, source_folder);
    }
}

static bool compile_source(Build *build, const char *source, GError **error)
{
    char *object = g_strdup_printf("%s/%u.o", build->scratch, build->objects->len);
    g_ptr_array_add(build->objects, object);
    g_autofree char *rule = g_strconcat(object, ".d", NULL);
    g_autoptr(GPtrArray) command = command_new(build);
    ADD_WORDS(command, "-c", source, "-o", object);
    Language language;
    if (compile_language(source, &language) && language == LANGUAGE_FORTRAN) {
        ADD_WORDS(command, "-J", build->scratch);
        if (g_str_has_prefix(source, build->scratch)) /* whatever the user's flags say of their own files */
            ADD_WORDS(command, "-ffree-form");
        g_autofree char *source_folder = g_path_get_dirname(source);
        note_fortran(build, source, source_folder);
    } else {
        ADD_WORDS(command, "-MD", "-MF", rule);
    }
    g_autofree char *output = run(build, command, error);
    note_input(build, source);
    note_rule(build, rule);
    return output != NULL;
}

static bool supply(Build *build, const SuppliedFile *file, GError **error)
{
    g_autofree char *path = g_build_filename(build->scratch, file->name, NULL);
    g_autofree char *folder = g_path_get_dirname(path);
    g_mkdir_with_parents(folder, 0700);
    return g_file_set_contents_full(path, file->text, -1, G_FILE_SET_CONTENTS_NONE, 0600, error) &&
           (g_str_has_suffix(path, ".h") || compile_source(build, path, error));
}

static GBytes *link_library(Build *build, GError **error)
{
    g_autofree char *path = g_build_filename(build->scratch, "library.so", NULL);
    g_autoptr(GPtrArray) command = command_new(build);
    ADD_WORDS(command, "-shared", "-Wl,--trace", "-o", path);
    g_ptr_array_extend(command, build->objects, NULL, NULL);
    add_words(command, build->recipe->libraries);
    g_autofree char *trace = run(build, command, error);
    char *bytes;
    gsize size;
    if (!trace || !g_file_get_contents(path, &bytes, &size, error))
        return NULL;

    /* Archives and objects are copied into the library. The compiler's own go with its version. */
    g_auto(GStrv) copied = find_all("(?:^|\\()(?!.*/gcc/)([^()\\n]+\\.[ao])(?:\\)|$)", trace);
    for (char **file = copied; *file; file++)
        note_input(build, *file);
    for (const char *const *word = build->recipe->libraries; word && *word; word++)
        if (!strstr(*word, ".so"))
            note_input(build, *word);
    return g_bytes_new_take(bytes, size);
}

static GBytes *build_in_scratch(Build *build, GError **error)
{
    for (const SuppliedFile *file = build->recipe->supplied; file && file->name; file++)
        if (!supply(build, file, error))
            return NULL;
    for (const char *const *source = build->recipe->sources; source && *source; source++)
        if (!compile_source(build, *source, error))
            return NULL;
    return link_library(build, error);
}

static int remove_entry(const char *path, const struct stat *status G_GNUC_UNUSED, int kind G_GNUC_UNUSED,
                        struct FTW *place G_GNUC_UNUSED)
{
    return g_remove(path);
}

GBytes *build_library(const Recipe *recipe, const char *const *compiler, GHashTable *inputs, GError **error)
{
    g_autofree char *made = g_dir_make_tmp("mcmc-mpi-XXXXXX", error);
    if (!made)
        return NULL;
    g_autofree char *scratch = g_canonicalize_filename(made, NULL);
    g_autoptr(GPtrArray) objects = g_ptr_array_new_with_free_func(g_free);
    Build build = {recipe, compiler, scratch, recipe->folder ?: scratch, objects, inputs};
    GBytes *library = build_in_scratch(&build, error);
    nftw(scratch, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
    return library;
}
