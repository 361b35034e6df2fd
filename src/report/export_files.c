#include "report/export_files.h"

#include <errno.h>
#include <glib/gstdio.h>
#include <unistd.h>

ExportFile output_new(void)
{
    return (ExportFile){g_ptr_array_new_with_free_func(g_free), g_ptr_array_new_with_free_func(g_free)};
}

void output_clear(ExportFile *output)
{
    for (size_t i = 0; i < output->drafts->len; i++)
        g_unlink(output->drafts->pdata[i]);
    g_ptr_array_unref(output->paths);
    g_ptr_array_unref(output->drafts);
}

const char *output_add(ExportFile *output, const char *root, const char *ending)
{
    char *draft = g_strdup_printf("%s%s.%d.tmp", root, ending, (int)getpid());
    g_ptr_array_add(output->paths, g_strconcat(root, ending, NULL));
    g_ptr_array_add(output->drafts, draft);
    return draft;
}

FILE *output_open(ExportFile *output, const char *root, const char *ending, GError **error)
{
    FILE *file = fopen(output_add(output, root, ending), "w");
    if (!file)
        fail_input(error, "cannot write %s%s: %s", root, ending, g_strerror(errno));
    return file;
}

bool output_close(const ExportFile *output, FILE *file, bool written, GError **error)
{
    const bool failed = ferror(file);
    if ((fclose(file) || failed) && written)
        return fail_running(error, "cannot write %s: %s", (const char *)output->paths->pdata[output->paths->len - 1],
                            g_strerror(errno));
    return written;
}

bool output_text(ExportFile *output, const char *root, const char *ending, const char *text, GError **error)
{
    FILE *file = output_open(output, root, ending, error);
    if (!file)
        return false;
    fputs(text, file);
    return output_close(output, file, true, error);
}

bool output_commit(ExportFile *output, GError **error)
{
    for (size_t i = 0; i < output->paths->len; i++)
        if (g_rename(output->drafts->pdata[i], output->paths->pdata[i]))
            return fail_running(error, "cannot write %s: %s", (const char *)output->paths->pdata[i], g_strerror(errno));
    return true;
}

bool refuse_foreign(const char *path, GError **error)
{
    return fail_input(error, "%s exists, and no export wrote it; choose another -o, or add --overwrite", path);
}

bool prepare_root(const char *root, GError **error)
{
    if (g_str_has_suffix(root, "/"))
        return fail_input(error, "-o takes the start of the files' names, such as %sfit, not a folder", root);
    g_autofree char *folder = g_path_get_dirname(root);
    return !g_mkdir_with_parents(folder, 0777) ||
           fail_input(error, "cannot make the folder %s: %s", folder, g_strerror(errno));
}

char *make_distinct(char *name, GHashTable *taken)
{
    while (!g_hash_table_add(taken, g_strdup(name))) {
        g_autofree char *shorter = name;
        name = g_strconcat(shorter, "_", NULL);
    }
    return name;
}

bool is_foreign(const char *path, const char *own_start)
{
    FILE *file = fopen(path, "r");
    if (!file)
        return g_file_test(path, G_FILE_TEST_EXISTS);
    g_autofree char *start = g_malloc0(strlen(own_start) + 1);
    const size_t length = fread(start, 1, strlen(own_start), file);
    fclose(file);
    return length && !g_str_equal(start, own_start);
}
