#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "cli/parallel.h"
#include "draws/notes.h"
#include "report/estimate_json.h"
#include "report/maximum.h"

enum { USUAL_POINTS = 21 };

typedef struct {
    char *covmat; /* as the user gave it, or NULL */
    gboolean overwrite, json;
    FILE *stream;
} OutputFile;

static bool is_taken(const char *path, const OutputFile *output)
{
    return !output->overwrite && g_file_test(path, G_FILE_TEST_EXISTS);
}

/* Before the work rather than after it. */
static bool check_output(const OutputFile *output, GError **error)
{
    if (!output->covmat)
        return true;
    g_autofree char *folder = g_path_get_dirname(output->covmat);
    if (!g_str_has_suffix(output->covmat, ".covmat"))
        return fail_input(error, "-o names the covariance's file, which must end in .covmat");
    if (is_taken(output->covmat, output))
        return fail_input(error, "%s exists. Choose another name, or add --overwrite.", output->covmat);
    return access(folder, W_OK) == 0 || fail_input(error, "cannot write in the folder %s", folder);
}

static char *default_covmat(const Config *config)
{
    const char *run = config->settings.run.output;
    g_autofree char *stem = g_strndup(run, strlen(run) - (g_str_has_suffix(run, ".h5") ? strlen(".h5") : 0));
    return g_strconcat(stem, ".covmat", NULL);
}

/* The result is printed even if the covariance cannot be written. */
static void present(const Maximum *maximum, const Config *config, const OutputFile *output, GError **error)
{
    g_autoptr(GPtrArray) notes = maximum_notes(maximum);
    g_autofree char *path = output->covmat ? g_strdup(output->covmat) : default_covmat(config);
    g_autofree char *shown = g_filename_display_name(path);
    const bool has_covariance = maximum->newton.covariance && maximum->top.converged;
    const bool written = has_covariance && !is_taken(path, output) && maximum_write_covmat(maximum, path, error);
    if (written)
        notes_add(notes, "The covariance is in %s.", shown);
    else if (has_covariance && !*error)
        notes_add(notes, "The covariance was not written, since %s exists; use -o or --overwrite.", shown);
    if (!output->json) {
        maximum_print(maximum, notes, output->stream);
        return;
    }
    json_t *object = maximum_json(maximum, notes);
    json_object_set_new(object, "covmat", written ? json_string(shown) : json_null());
    json_print_new(object, output->stream);
}

static ExitStatus conclude(Comm *comm, const Config *config, const MaximizeRequest *request, const OutputFile *output,
                           GError **error)
{
    const Team *team = &comm->team;
    g_auto(Maximum) maximum = {0};
    if (team->rank == 0)
        check_output(output, error);
    if (!team->agree(team, error) || !maximize(comm, config, request, &maximum, error))
        return EXIT_FAILED;
    if (team->rank == 0)
        present(&maximum, config, output, error);
    team->broadcast(team, &maximum.top.converged, sizeof maximum.top.converged);
    return !team->agree(team, error) ? EXIT_FAILED : maximum.top.converged ? EXIT_DONE : EXIT_NOT_CONVERGED;
}

static ExitStatus work(Comm *comm, char **argv, GError **error)
{
    g_auto(GStrv) overrides = NULL;
    g_autofree char *data = NULL;
    g_autofree char *covmat = NULL, *name = NULL;
    gboolean likelihood = FALSE;
    OutputFile output = {0};
    ProfileRequest profile = {NULL, NAN, NAN, USUAL_POINTS};
    const GOptionEntry options[] = {
        OPTION_SET(&overrides),
        OPTION_STAN_DATA(&data),
        {"likelihood", 0, 0, G_OPTION_ARG_NONE, &likelihood, "Maximise the likelihood, within the priors' limits",
         NULL},
        {"profile", 0, 0, G_OPTION_ARG_FILENAME, &name, "Also maximise at each of several values of NAME", "NAME"},
        {"from", 0, 0, G_OPTION_ARG_DOUBLE, &profile.from, "The profile's first value", "X"},
        {"to", 0, 0, G_OPTION_ARG_DOUBLE, &profile.to, "The profile's last value", "X"},
        {"points", 0, 0, G_OPTION_ARG_INT, &profile.points, "The number of its values (21)", "N"},
        {"output", 'o', 0, G_OPTION_ARG_FILENAME, &covmat, "Write the covariance to FILE", "FILE.covmat"},
        {"overwrite", 0, 0, G_OPTION_ARG_NONE, &output.overwrite, "Replace that file if it exists", NULL},
        {"json", 0, 0, G_OPTION_ARG_NONE, &output.json, "Print JSON", NULL},
        {0},
    };
    g_auto(GStrv) words = command_parse(&command_maximize, argv, options, 1, 1, error);
    command_add_stan_data(&overrides, data);
    if (!words)
        return EXIT_BAD_INPUT;
    if (!name && (!isnan(profile.from) || !isnan(profile.to) || profile.points != USUAL_POINTS)) {
        fail_input(error, "--from, --to and --points need --profile NAME");
        return EXIT_BAD_INPUT;
    }
    profile.name = name;
    output.covmat = covmat;
    g_autoptr(Config) config = config_read(&comm->team, words[0], (const char *const *)overrides, error);
    if (!config)
        return EXIT_BAD_INPUT;
    /* What a compiled plugin prints must not get into the results. Fortran holds it until exit, so this is not undone.
     */
    output.stream = fdopen(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0), "w");
    if (!output.stream || dup2(STDERR_FILENO, STDOUT_FILENO) < 0)
        fail_running(error, "cannot write to standard output");
    if (!comm->team.agree(&comm->team, error))
        return EXIT_FAILED;
    const ExitStatus status = conclude(comm, config, &(MaximizeRequest){likelihood, profile}, &output, error);
    if (fclose(output.stream) && !*error)
        fail_running(error, "cannot write to standard output");
    return status;
}

static ExitStatus run(char **argv, GError **error G_GNUC_UNUSED)
{
    return parallel_run(work, argv);
}

const Command command_maximize = {
    "maximize",
    "config.ini [--likelihood] [--profile NAME [--from X --to X] [--points N]] [-o FILE.covmat] [--json]",
    "Find the best fit, with its errors and profiles",
    run,
};
