/* Takes the lines of a config through every pass of the formula compiler, up to the C compiler. */
#include <stdint.h>
#include <string.h>

#include "base/compile.h"
#include "model/target.h"
#include "plugin/plugins.h"
#include "stan/stan.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

/* The names in the seeds and in t.csv. None of them may reach generated code. */
#define CANARY "zq"

void *compile_text(G_GNUC_UNUSED const Team *team, const char *source, G_GNUC_UNUSED const char *const *flags,
                   GError **error)
{
    g_assert(!strstr(source, CANARY));
    fail_input(error, "not compiled");
    return NULL;
}

bool plugins_declare(G_GNUC_UNUSED const Config *config, Plugins **plugins, G_GNUC_UNUSED GError **error)
{
    *plugins = NULL;
    return true;
}

bool stan_is_declared(G_GNUC_UNUSED const Config *config)
{
    return false;
}

void stan_free(G_GNUC_UNUSED StanModel *model)
{
}

static bool reads_no_other_file(const Config *config)
{
    return config_entries(config, "data")->len == 3;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    g_autofree char *lines = g_utf8_make_valid(size ? (const char *)bytes : "", (gssize)size);
    g_autofree char *text =
        g_strconcat("[data]\nt = t.csv\nv = [1, 2, 4]\nm = [[2, 1, 0], [1, 2, 1], [0, 1, 2]]\n[params]\n", lines, NULL);
    g_autoptr(GError) error = NULL;
    g_autoptr(Config) config = config_parse(text, "fuzz.ini", NULL, &error);
    if (!config || !reads_no_other_file(config))
        return 0;
    g_assert(!target_open(&team_of_one, config, NULL, &error));
    g_assert(error_status(error) == EXIT_BAD_INPUT && g_utf8_validate(error->message, -1, NULL));
    return 0;
}
