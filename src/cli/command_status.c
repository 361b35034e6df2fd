#include <stdio.h>

#include "base/clock.h"
#include "cli/command.h"
#include "draws/notes.h"
#include "report/estimate_json.h"
#include "store/reader.h"

/* The run's own record, with what only a reader can tell. */
static json_t *gather(const Reader *reader)
{
    const RunHeader *header = reader_header(reader);
    json_t *status = json_pack("{s:s, s:I, s:I, s:i, s:O?, s:s?}", "state", reader_run_state(reader), "draws",
                               (json_int_t)reader_draws(reader, DRAWS_POSTERIOR), "warmup_draws",
                               (json_int_t)reader_draws(reader, DRAWS_WARMUP), "chains", header->chains, "seed",
                               json_object_get(header->provenance, "seed"), "host", reader_host(reader));
    json_object_update_missing(status, reader_checkpoint(reader)->record);
    if (!g_str_equal(reader_run_state(reader), "running") && !g_str_equal(reader_run_state(reader), "stopped"))
        json_object_set_new(status, "seconds_left", json_null());
    return status;
}

static double number_at(const json_t *object, const char *key)
{
    return json_to_double(json_object_get(object, key));
}

static const char *text_at(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static void print_goal(const json_t *status, const char *title, const char *key, int decimals, const char *relation)
{
    const double goal = number_at(json_object_get(status, "stop"), key);
    if (!isnan(number_at(status, key)) && !isnan(goal))
        printf("%-8s%.*f at worst; the goal is %s %g\n", title, decimals, number_at(status, key), relation, goal);
}

static void print_time(const json_t *status)
{
    if (isnan(number_at(status, "seconds")))
        return;
    g_autofree char *spent = duration_format(number_at(status, "seconds"));
    printf("time    %s", spent);
    if (number_at(status, "seconds_left") > 0) {
        g_autofree char *left = duration_format(number_at(status, "seconds_left"));
        printf(", and %s %s to go", g_strcmp0(text_at(status, "phase"), "sampling") ? "very roughly" : "about", left);
    }
    putchar('\n');
}

static void print_text(const char *path, const json_t *status)
{
    const char *state = text_at(status, "state");
    const bool running = g_str_equal(state, "running");
    if (running)
        printf("%s: running on %s. As of its last checkpoint:\n", path, text_at(status, "host"));
    else
        printf("%s: %s\n", path, g_str_equal(state, "not_converged") ? "not converged" : state);
    if (text_at(status, "method") && text_at(status, "phase"))
        printf("method  %s (%s)\n", text_at(status, "method"), text_at(status, "phase"));
    printf("draws   %.0f in each of %.0f chains\n", number_at(status, "draws"), number_at(status, "chains"));
    if (!isnan(number_at(status, "calls")))
        printf("calls   %.0f\n", number_at(status, "calls"));
    print_goal(status, "R-hat", "rhat", 4, "under");
    print_goal(status, "ESS", "ess", 0, "at least");
    print_time(status);
    g_autofree char *search = describe_search(status);
    if (search)
        print_paragraph("search  ", search, stdout);
    const json_t *notes = json_object_get(status, "notes");
    for (size_t n = 0; n < json_array_size(notes); n++)
        print_paragraph("note    ", json_string_value(json_array_get(notes, n)), stdout);
    if (g_str_equal(state, "killed"))
        puts("\nIts job is gone. Run the same command again, without --overwrite, to continue from this checkpoint.");
    else if (!running && !g_str_equal(state, "converged") && text_at(status, "message"))
        printf("\n%s\n", text_at(status, "message"));
}

static ExitStatus run(char **argv, GError **error)
{
    gboolean as_json = FALSE;
    const GOptionEntry options[] = {{"json", 0, 0, G_OPTION_ARG_NONE, &as_json, "Print JSON", NULL}, {0}};
    g_auto(GStrv) words = command_parse(&command_status, argv, options, 1, 1, error);
    g_autoptr(Reader) reader = words ? reader_open(words[0], error) : NULL;
    if (!reader)
        return EXIT_BAD_INPUT;
    g_autoptr(json_t) status = gather(reader);
    if (as_json)
        json_print_new(json_incref(status), stdout);
    else
        print_text(words[0], status);
    return EXIT_DONE;
}

const Command command_status = {"status", "RUN [--json]", "Show the progress of a running, stopped or finished run",
                                run};
