/* A subcommand. The file command_NAME.c defines `const Command command_NAME`, and the build lists it. */
#pragma once

#include "base/error.h"
#include "commands.h"

typedef struct {
    const char *name;
    const char *arguments; /* "RUN [--json]" */
    const char *purpose;   /* one line */
    /* `argv` starts with the command's name. To fail, set `error`: main prints it and exits with its status. */
    ExitStatus (*run)(char **argv, GError **error);
} Command;

#define DECLARE_COMMAND(name) extern const Command command_##name;
FOR_EACH_COMMAND(DECLARE_COMMAND)

/* Parses the options, serves --help, and returns the other words, of which there must be from `least` to `most`. */
char **command_parse(const Command *command, char **argv, const GOptionEntry *options, unsigned least, unsigned most,
                     GError **error);

/* The option --data, and what adds its path, if there is one, to the overrides of --set. */
#define OPTION_STAN_DATA(path)                                                                                         \
    {                                                                                                                  \
        "data", 0, 0, G_OPTION_ARG_FILENAME, path, "The data of a Stan program", "FILE.json"                           \
    }
void command_add_stan_data(char ***overrides, const char *path);

/* Of the option --legend, which may be NULL. */
bool command_check_legends(char **legends, unsigned runs, GError **error);

/* Prints a failure. */
void command_print_error(const GError *error);
