#include <dlfcn.h>
#include <glib/gstdio.h>
#include <unistd.h>

#include "base/compile.h"
#include "check.h"

static char *folder;

static void put(const char *name, const char *text)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);
    assert_true(g_file_set_contents(path, text, -1, NULL));
}

static int answer_of(void *handle)
{
    assert_non_null(handle);
    return ((int (*)(void))dlsym(handle, "answer"))();
}

static void *load_text(const char *source, GError **error)
{
    return compile_text(&team_of_one, source, NULL, error);
}

/* Compiles the file `name`, and returns its answer, or -1 on an error. */
static int answer_of_file(const char *name, Language language)
{
    g_autofree char *source = g_build_filename(folder, name, NULL);
    const Recipe recipe = {.language = language, .sources = (const char *const[]){source, NULL}, .folder = folder};
    g_autoptr(GError) error = NULL;
    g_autoptr(GBytes) library = compile_recipe(&team_of_one, &recipe, &error);
    if (!library)
        return -1;
    g_autofree char *path = NULL;
    const int file = compile_place(library, &path, &error);
    const int answer = answer_of(dlopen(path, RTLD_NOW));
    close(file);
    return answer;
}

static void libraries_that_are_loaded_together_stay_apart(void **state G_GNUC_UNUSED)
{
    g_autoptr(GError) error = NULL;
    void *first = load_text("int answer(void) { return 1; }", &error);
    void *second = load_text("int answer(void) { return 2; }", &error);
    assert_int_equal(answer_of(first), 1);
    assert_int_equal(answer_of(second), 2);
}

static void a_node_without_a_compiler_uses_the_cache(void **state G_GNUC_UNUSED)
{
    const char *source = "int answer(void) { return 3; }";
    g_autoptr(GError) error = NULL;
    g_setenv("MCMC_ISA", "baseline", TRUE);
    assert_int_equal(answer_of(load_text(source, &error)), 3);
    g_unsetenv("MCMC_ISA");
    g_setenv("CC", "no-such-compiler", TRUE);
    assert_int_equal(answer_of(load_text(source, &error)), 3);
    assert_null(load_text("int answer(void) { return 4; }", &error));
    g_unsetenv("CC");
    assert_non_null(strstr(error->message, "mcmc-mpi check"));
}

static void a_killed_compiler_is_not_bad_input(void **state G_GNUC_UNUSED)
{
    g_autoptr(GError) error = NULL;
    g_setenv("CC", "sh -c 'kill $$'", TRUE);
    assert_null(load_text("int answer(void) { return 10; }", &error));
    g_unsetenv("CC");
    assert_int_equal(error_status(error), EXIT_FAILED);
    assert_non_null(strstr(error->message, "signal"));
}

static void an_included_file_is_part_of_the_key(void **state G_GNUC_UNUSED)
{
    put("main.c", "#include \"odd $name#.h\"\nint answer(void) { return VALUE; }");
    put("odd $name#.h", "#define VALUE 5");
    assert_int_equal(answer_of_file("main.c", LANGUAGE_C), 5);
    put("odd $name#.h", "#define VALUE 6");
    assert_int_equal(answer_of_file("main.c", LANGUAGE_C), 6);
    put("odd $name#.h", "#error broken");
    assert_int_equal(answer_of_file("main.c", LANGUAGE_C), -1);
}

static void fortran_includes_are_followed(void **state G_GNUC_UNUSED)
{
    put("main.f90", "! reads data/*.txt\ninteger function answer() bind(c)\n  INCLUDE 'outer.inc'\nend\n");
    put("outer.inc", "include \"inner.inc\"\n");
    put("inner.inc", "answer = 7\n");
    assert_int_equal(answer_of_file("main.f90", LANGUAGE_FORTRAN), 7);
    put("inner.inc", "answer = 8\n");
    assert_int_equal(answer_of_file("main.f90", LANGUAGE_FORTRAN), 8);
}

static void a_damaged_entry_is_rebuilt(void **state G_GNUC_UNUSED)
{
    put("whole.c", "int answer(void) { return 9; }");
    assert_int_equal(answer_of_file("whole.c", LANGUAGE_C), 9);
    g_autoptr(GDir) entries = g_dir_open(g_getenv("MCMC_CACHE"), 0, NULL);
    for (const char *name; (name = g_dir_read_name(entries));) {
        g_autofree char *path = g_build_filename(g_getenv("MCMC_CACHE"), name, NULL);
        assert_int_equal(truncate(path, 3000), 0);
    }
    assert_int_equal(answer_of_file("whole.c", LANGUAGE_C), 9);
}

static void remove_folder(const char *path)
{
    g_autoptr(GDir) entries = g_dir_open(path, 0, NULL);
    for (const char *name; (name = g_dir_read_name(entries));) {
        g_autofree char *file = g_build_filename(path, name, NULL);
        g_remove(file);
    }
    g_rmdir(path);
}

int main(void)
{
    folder = g_dir_make_tmp(NULL, NULL);
    g_autofree char *cache = g_build_filename(folder, "cache", NULL);
    g_setenv("MCMC_CACHE", cache, TRUE);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(libraries_that_are_loaded_together_stay_apart),
        cmocka_unit_test(a_node_without_a_compiler_uses_the_cache),
        cmocka_unit_test(a_killed_compiler_is_not_bad_input),
        cmocka_unit_test(an_included_file_is_part_of_the_key),
        cmocka_unit_test(fortran_includes_are_followed),
        cmocka_unit_test(a_damaged_entry_is_rebuilt),
    };
    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    remove_folder(cache);
    remove_folder(folder);
    return failures;
}
