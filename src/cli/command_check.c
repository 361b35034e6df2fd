#include <errno.h>
#include <glib/gstdio.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "base/nearest.h"
#include "check/forecast.h"
#include "check/trial.h"
#include "cli/parallel.h"
#include "config/number.h"
#include "method/auto.h"
#include "plugin/plugins.h"
#include "run/restart.h"
#include "run/stopping.h"
#include "run/warm_start.h"
#include "store/file.h"
#include "store/reader.h"

enum {
    FEW_CHAINS = 8,
    MANY_CHAINS = 64,
};

/* Where the value starts, if `text` starts with "NAME =". Names come first, since a label may hold any character. */
static const char *after_name(const char *text, const char *name)
{
    if (!g_str_has_prefix(text, name))
        return NULL;
    text += strlen(name);
    text += strspn(text, " ");
    return *text == '=' ? text + 1 + strspn(text + 1, " ") : NULL;
}

static bool fail_name(const Target *target, const char *text, GError **error)
{
    g_autofree const char **names = g_new0(const char *, target->dim + 1);
    for (size_t c = 0; c < target->dim; c++)
        names[c] = target->schema->columns[c].name;
    g_autofree char *name = g_strstrip(g_strndup(text, strcspn(text, "=,")));
    g_autofree char *advice = nearest_advice(name, names);
    return fail_input(error, "--at takes 'NAME = VALUE, ...', and `%s` is not a sampled parameter with a value; %s",
                      name, advice);
}

static bool parse_point(const Target *target, const char *text, double *theta, GError **error)
{
    static const char separators[] = ",; \t\n";
    for (size_t c = 0; c < target->dim; c++)
        theta[c] = NAN;
    for (size_t column = 0; *(text += strspn(text, separators)); column++) {
        const char *value = NULL;
        for (size_t tried = 0; !value && tried < target->dim; tried++)
            if (!(value = after_name(text, target->schema->columns[column %= target->dim].name)))
                column++;
        if (!value)
            return fail_name(target, text, error);
        const size_t length = strcspn(value, separators);
        if (!number_parse(value, length, '.', &theta[column]))
            return fail_input(error, "--at: `%.*s` is not a number", (int)length, value);
        text = value + length;
    }
    for (size_t c = 0; c < target->dim; c++)
        if (isnan(theta[c]))
            return fail_input(error, "--at lacks a value for %s", target->schema->columns[c].name);
    return true;
}

static bool print_point(Target *target, Point *point, GError **error)
{
    const Schema *schema = target->schema;
    g_autofree double *row = g_new(double, schema->column_count);
    target_describe(target, point, 1, row, schema->column_count);
    for (size_t c = 0; c < schema->column_count; c++)
        printf("%s = %.17g\n", schema->columns[c].name, row[c]);
    if (!target->has_gradient)
        return true;
    fflush(stdout);
    if (!target_evaluate(target, &(Evaluation){point, row, 1, .chain = -1}, 1, error))
        return false;
    for (size_t c = 0; c < target->dim; c++)
        printf("gradient for %s = %.17g\n", schema->columns[c].name, row[c]);
    return true;
}

static bool replay(Target *target, const char *text, GError **error)
{
    g_autofree Point *point = g_malloc0(target->point_size);
    Evaluation evaluation = {.point = point, .likelihood_weight = 1, .chain = -1};
    if (!parse_point(target, text, point->theta, error) || !target_evaluate(target, &evaluation, 1, error))
        return false;
    if (isfinite(point_log_density(point)))
        return print_point(target, point, error);
    g_autofree char *reason = target_explain_refusal(target, point);
    if (evaluation.outcome > OUTCOME_EVALUATED)
        return fail_running(error, "%s %s at this point", reason,
                            evaluation.outcome == OUTCOME_NAN ? "gives NaN" : "fails");
    printf("This point is impossible: %s refuses it.\n", reason);
    return true;
}

/* By making a file, since permissions say nothing of quotas or read-only mounts. */
static bool try_output(const char *output, GError **error)
{
    g_autofree char *probe = path_beside(output, ".XXXXXX");
    const int file = g_file_test(output, G_FILE_TEST_IS_DIR) ? (errno = EISDIR, -1) : g_mkstemp(probe);
    const bool writable = file >= 0 && write(file, "", 1) == 1 && (g_access(output, W_OK) == 0 || errno == ENOENT);
    const int cause = errno;
    if (file >= 0) {
        close(file);
        g_unlink(probe);
    }
    return writable || fail_input(error, "cannot write the output %s: %s", output, g_strerror(cause));
}

/* As the run will, so that a job does not wait in a queue only to be refused. */
static bool try_continuing(const Config *config, const Target *target, GError **error)
{
    g_autoptr(Reader) reader = reader_open(config->settings.run.output, error);
    uint64_t seed = 0;
    int chains = 0;
    return reader && restart_check_config(reader, config, target, &seed, &chains, error) &&
           stopping_check_chains(&config->settings.stop, chains, error);
}

static void print_parameters(const Config *config, const Target *target)
{
    const GPtrArray *entries = config_entries(config, "params");
    int width = 0;
    for (guint i = 0; i < entries->len; i++)
        width = MAX(width, (int)strlen(((const Entry *)entries->pdata[i])->key));
    const size_t derived = schema_columns_through(target->schema, ROLE_DERIVED) - target->dim;
    printf("Parameters: %zu sampled, %zu derived\n", target->dim, derived);
    for (guint i = 0; i < entries->len; i++) {
        const Entry *entry = entries->pdata[i];
        printf("  %-*s = %s\n", width, entry->key, entry->value);
    }
}

static char *format_seconds(double seconds)
{
    static const char *const units[] = {"s", "ms", "us", "ns"};
    size_t unit = 0;
    for (; seconds < 1 && unit + 1 < G_N_ELEMENTS(units); unit++)
        seconds *= 1000;
    return g_strdup_printf("%.*f %s", seconds < 10 ? 1 : 0, seconds, units[unit]);
}

static void print_costs(const Target *target, const Trial *trial)
{
    printf("Starts: %zu of %zu have a finite density; the best log density is %.6g\n", trial->finite, trial->drawn,
           trial->best_log_density);
    g_autofree char *whole = format_seconds(trial->seconds);
    printf("Cost: %s for a point, %s\n", whole, target->has_gradient ? "with its gradient" : "which has no gradient");
    for (size_t i = 0; target->plugins && i < plugins_count(target->plugins); i++) {
        g_autofree char *each = format_seconds(trial->plugin_seconds[i]);
        const char *name = plugins_section(target->plugins, i)->name;
        printf("  %s%s: %s a call\n", g_str_equal(name, "plugin") ? "" : "plugin ", name, each);
    }
}

static char *format_bytes(double bytes)
{
    static const char *const units[] = {"kB", "MB", "GB", "TB", "PB"};
    size_t unit = 0;
    for (bytes /= 1000; bytes >= 1000 && unit + 1 < G_N_ELEMENTS(units); unit++)
        bytes /= 1000;
    return g_strdup_printf("%.*f %s", bytes < 10, bytes, units[unit]);
}

static void print_forecast(MethodContext context, Trial *trial, int chains, double free_bytes)
{
    context.chains = chains;
    const Forecast forecast =
        forecast_run(&context, sampler_has_trajectories(context.target, &context.settings->sampler));
    const double hours = forecast.calls * trial->seconds / 3600;
    printf("  %d chains: about %.0f calls and ", chains, forecast.calls);
    printf(hours < 0.01 ? "under 0.01 core-hours\n" : hours < 10 ? "%.2g core-hours\n" : "%.0f core-hours\n", hours);
    g_autofree char *file = format_bytes(forecast.file_bytes), *disk = format_bytes(forecast.disk_bytes);
    g_autofree char *rank = format_bytes(forecast.rank_bytes), *chain = format_bytes(forecast.chain_bytes);
    g_autofree char *leader = format_bytes(forecast.rank_bytes + forecast.leader_bytes);
    printf("    disk: a file of %s, and up to %s while it is written\n", file, disk);
    printf("    memory: %s on rank 0 and %s on the others, plus %s for each chain there\n", leader, rank, chain);
    g_autofree char *room = forecast.disk_bytes > free_bytes ? format_bytes(free_bytes) : NULL;
    if (room)
        g_ptr_array_add(trial->doubts,
                        g_strdup_printf("%d chains may need %s of disk, and the output's has %s free. `thin` in [run] "
                                        "stores fewer draws.",
                                        chains, disk, room));
}

static bool report_findings(const Trial *trial, GError **error)
{
    fflush(stdout);
    for (guint i = 0; i < trial->doubts->len; i++)
        log_warning("%s", (const char *)trial->doubts->pdata[i]);
    if (!trial->faults->len)
        return true;
    g_autoptr(GString) text = g_string_new(NULL);
    for (guint i = 0; i < trial->faults->len; i++)
        g_string_append_printf(text, "%s%s", i ? "\n" : "", (const char *)trial->faults->pdata[i]);
    return fail_input(error, "%s", text->str);
}

/* Setting the sampler up tries its settings against the target. */
static bool try_sampler(MethodContext context, GError **error)
{
    g_autoptr(WarmStart) warm = NULL;
    if (!warm_start_load(&context.settings->sampler, context.target, &warm, error))
        return false;
    context.warm = warm;
    Method *sampler = method_sampler.create(&context, error);
    if (!sampler)
        return false;
    printf("Method: %s\n", sampler_method_name(sampler));
    method_sampler.destroy(sampler);
    return true;
}

static bool check(const Config *config, Target *target, bool overwrite, GError **error)
{
    const RunSettings *asked = &config->settings.run;
    const char *output = asked->output;
    const MethodContext context = {.target = target,
                                   .settings = &config->settings,
                                   .seed = asked->seed == UNSET ? 1 : (uint64_t)asked->seed,
                                   .chains = asked->chains == UNSET ? FEW_CHAINS : (int)asked->chains};
    if (!stopping_check_chains(&config->settings.stop, context.chains, error) || !try_output(output, error) ||
        !try_sampler(context, error))
        return false;
    print_parameters(config, target);
    fflush(stdout); /* the calls may be slow, or crash */
    g_autoptr(Trial) trial = trial_run(target, context.seed, error);
    if (!trial)
        return false;
    print_costs(target, trial);
    puts("Forecast, for one thread a rank; a curved or many-peaked posterior can take ten times as much:");
    print_forecast(context, trial, context.chains, forecast_free_bytes(output));
    if (asked->chains == UNSET)
        print_forecast(context, trial, MANY_CHAINS, forecast_free_bytes(output));
    if (!report_findings(trial, error))
        return false;
    const bool exists = g_file_test(output, G_FILE_TEST_EXISTS);
    if (exists && !overwrite && !try_continuing(config, target, error))
        return false;
    const char *fate = overwrite ? " exists, and would be discarded" : " exists, and would be continued";
    printf("Output: %s%s\n", output, exists ? fate : "");
    printf("%s is ready to run.\n", config->path);
    return true;
}

static ExitStatus run(char **argv, GError **error)
{
    g_auto(GStrv) overrides = NULL;
    g_autofree char *data = NULL;
    g_autofree char *at = NULL, *output = NULL;
    gboolean overwrite = FALSE;
    const GOptionEntry options[] = {
        OPTION_SET(&overrides),
        OPTION_STAN_DATA(&data),
        {"at", 0, 0, G_OPTION_ARG_FILENAME, &at, "Evaluate just this point", "'NAME = VALUE, ...'"},
        {"output", 'o', 0, G_OPTION_ARG_FILENAME, &output, "The file that the run would write", "FILE"},
        {"overwrite", 0, 0, G_OPTION_ARG_NONE, &overwrite, "The run would discard what that file holds", NULL},
        {0},
    };
    g_auto(GStrv) words = command_parse(&command_check, argv, options, 1, 1, error);
    command_add_stan_data(&overrides, data);
    g_autoptr(Config) config =
        words ? config_read(&team_of_one, words[0], (const char *const *)overrides, error) : NULL;
    if (config && output) {
        g_free(config->settings.run.output);
        config->settings.run.output = g_steal_pointer(&output);
    }
    g_autoptr(Target) target = config ? target_open(&team_of_one, config, store_read_dataset, error) : NULL;
    const bool passed = target && (at ? replay(target, at, error) : check(config, target, overwrite, error));
    return passed ? EXIT_DONE : error_status(*error);
}

const Command command_check = {
    "check", "config.ini [--set SECTION.KEY=VALUE]... [-o FILE] [--overwrite] [--at 'NAME = VALUE, ...']",
    "Try everything on a login node before queueing", run};
