#include "cli/command.h"

#include <stdio.h>

#include "base/log.h"
#include "config/config.h"

void command_add_stan_data(char ***overrides, const char *path)
{
    if (!path)
        return;
    const guint count = *overrides ? g_strv_length(*overrides) : 0;
    *overrides = g_renew(char *, *overrides, count + 2);
    (*overrides)[count] = config_path_setting("stan.data", path);
    (*overrides)[count + 1] = NULL;
}

void command_print_error(const GError *error)
{
    log_clear_transient();
    fprintf(stderr, "mcmc-mpi: %s\n", error->message);
}

char **command_parse(const Command *command, char **argv, const GOptionEntry *options, unsigned least, unsigned most,
                     GError **error)
{
    g_autofree char *program = g_strconcat("mcmc-mpi ", command->name, NULL);
    g_set_prgname(program);
    g_autoptr(GOptionContext) context = g_option_context_new(command->arguments);
    g_option_context_set_summary(context, command->purpose);
    if (options)
        g_option_context_add_main_entries(context, options, NULL);

    g_auto(GStrv) words = g_strdupv(argv);
    g_autoptr(GError) cause = NULL;
    const bool parsed = g_option_context_parse_strv(context, &words, &cause);
    GPtrArray *rest = g_ptr_array_new_with_free_func(g_free);
    for (char **word = words + 1; parsed && *word; word++)
        if (!g_str_equal(*word, "--"))
            g_ptr_array_add(rest, g_strdup(*word));
    if (!parsed || rest->len < least || rest->len > most) {
        const char *problem = !parsed ? cause->message : rest->len < least ? "too few arguments" : "too many arguments";
        fail_input(error, "%s\nusage: %s %s", problem, program, command->arguments);
        g_ptr_array_unref(rest);
        return NULL;
    }
    g_ptr_array_add(rest, NULL);
    return (char **)g_ptr_array_free(rest, FALSE);
}

bool command_check_legends(char **legends, unsigned runs, GError **error)
{
    return !legends || g_strv_length(legends) <= runs ||
           fail_input(error, "--legend is given %u times, for %u runs", g_strv_length(legends), runs);
}
