/* A libFuzzer entry that offers each input to the config reader, and as a file to the table and matrix readers. */
#include <glib/gstdio.h>
#include <math.h>
#include <stdint.h>

#include "base/log.h"
#include "table/covmat.h"
#include "table/data.h"
#include "table/matrix.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static bool read_no_dataset(const char *file, const char *dataset, DataArray *array G_GNUC_UNUSED, GError **error)
{
    return fail_input(error, "no %s in %s", dataset, file);
}

static void check_outcome(const void *result, GError **error)
{
    g_assert_true(!result != !*error);
    g_assert_true(result || (error_status(*error) == EXIT_BAD_INPUT && g_utf8_validate((*error)->message, -1, NULL)));
    g_clear_error(error);
}

static void check_array(const DataArray *array)
{
    const size_t levels = array->levels ? g_strv_length(array->levels) : 0;
    g_assert_true(array->rows > 0 && array->columns > 0 && !array->levels == !array->not_numeric);
    for (size_t i = 1; i < levels; i++)
        g_assert_cmpstr(array->levels[i - 1], <, array->levels[i]);
    for (size_t i = 0; !array->unusable && i < array->rows * array->columns; i++)
        g_assert_true(array->levels ? array->values[i] >= 0 && array->values[i] < levels : isfinite(array->values[i]));
    g_free(data_locate_row(array, array->rows - 1));
}

static bool check_block(void *context G_GNUC_UNUSED, const Matrix *block, GError **error G_GNUC_UNUSED)
{
    g_assert_true(block->rows && block->columns && (!block->names || g_strv_length(block->names) == block->columns));
    return true;
}

static void load(const char *text)
{
    GError *error = NULL;
    g_autoptr(Config) config = config_parse(text, "a.ini", NULL, &error);
    check_outcome(config, &error);
    if (!config)
        return;
    g_autoptr(Data) data = data_load(&team_of_one, config, read_no_dataset, &error);
    check_outcome(data, &error);
    for (guint i = 0; data && i < data->arrays->len; i++)
        check_array(data->arrays->pdata[i]);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    g_log_set_always_fatal(G_LOG_LEVEL_CRITICAL | G_LOG_LEVEL_WARNING);
    log_set_level(LOG_SILENT);
    FILE *file = fopen("d.csv", "w");
    g_assert_nonnull(file);
    fwrite(bytes, 1, size, file);
    fclose(file);

    g_autofree char *text = g_strndup((const char *)bytes, size);
    if (!strpbrk(text, "/~")) /* a made-up config stays in this folder */
        load(text);
    config_free(config_parse("", "a.ini", (const char *[]){text, NULL}, NULL));
    load("[data]\nt = d.csv\n[likelihood]\ny = normal(x, 1)");
    load("[data]\nt = table(d.csv, header=2, missing=drop)");
    load("[data]\nt = table(d.csv, names=[x, y])");
    load("[data]\nm = matrix(d.csv)");
    bool cut;
    matrix_read_chain("d.csv", check_block, NULL, &cut, NULL);
    covmat_free(covmat_read("d.csv", NULL));
    return 0;
}
