#include <gsl/gsl_errno.h>
#include <locale.h>
#include <stdio.h>
#include <string.h>

#include "base/nearest.h"
#include "cli/command.h"
#include "parallel/startup.h"
#include "store/reader.h"

#define LIST(name) &command_##name,
static const Command *const commands[] = {FOR_EACH_COMMAND(LIST) NULL};
#define NAME(name) #name,
static const char *const command_names[] = {FOR_EACH_COMMAND(NAME) NULL};

static const Command *find_command(const char *name)
{
    for (const Command *const *command = commands; *command; command++)
        if (g_str_equal((*command)->name, name))
            return *command;
    return NULL;
}

static void print_help(FILE *out)
{
    fputs("usage: mpirun -n 64 mcmc-mpi config.ini [--set SECTION.KEY=VALUE]... [-o FILE] [--overwrite] [--quiet]\n"
          "       mpirun -n 64 mcmc-mpi model.stan --data data.json ...\n"
          "       mcmc-mpi COMMAND ...\n\n",
          out);
    for (const Command *const *command = commands; *command; command++)
        fprintf(out, "  %-10s%s\n", (*command)->name, (*command)->purpose);
    fputs("\nWith no command it samples. `mcmc-mpi COMMAND --help` lists a command's options.\n"
          "`mcmc-mpi --srun-mpi` prints the value of srun's --mpi that suits this build.\n"
          "Exit status: 0 done, 1 failed, 2 bad input, 3 not converged, 75 stopped (run it again to continue).\n",
          out);
}

static ExitStatus dispatch(char **argv, GError **error)
{
    if (!argv[1]) {
        print_help(stderr);
        return EXIT_BAD_INPUT;
    }
    if (g_str_equal(argv[1], "help") && argv[2] && find_command(argv[2]))
        return find_command(argv[2])->run((char *[]){argv[2], "--help", NULL}, error);
    if (g_str_equal(argv[1], "--help") || g_str_equal(argv[1], "-h") || g_str_equal(argv[1], "help")) {
        print_help(stdout);
        return EXIT_DONE;
    }
    if (g_str_equal(argv[1], "--version")) {
        puts("mcmc-mpi " MCMC_VERSION);
        return EXIT_DONE;
    }
    if (g_str_equal(argv[1], "--srun-mpi")) {
        puts(startup_srun_plugin());
        return EXIT_DONE;
    }
    const Command *command = find_command(argv[1]);
    if (command)
        return command->run(argv + 1, error);
    /* A bare word that names no file is more likely a mistyped command than a config. */
    const bool is_word = g_ascii_isalpha(*argv[1]) && !strpbrk(argv[1], "./");
    if (is_word && argv[2] && *argv[2] != '-' && !g_file_test(argv[1], G_FILE_TEST_EXISTS)) {
        g_autofree char *advice = nearest_advice(argv[1], command_names);
        fail_input(error, "unknown command `%s`; %s", argv[1], advice);
        return EXIT_BAD_INPUT;
    }
    return find_command("sample")->run(argv, error);
}

int main(int argc G_GNUC_UNUSED, char **argv)
{
    setlocale(LC_CTYPE, ""); /* numbers keep their decimal point in every locale */
    gsl_set_error_handler_off();
    store_start();
    g_autoptr(GError) error = NULL;
    const ExitStatus status = dispatch(argv, &error);
    if (!error && (fflush(stdout) || ferror(stdout)))
        fail_running(&error, "cannot write to standard output");
    if (!error)
        return status;
    command_print_error(error);
    return error_status(error);
}
