/* Runs a plugin in the interpreter that called the library. */
#include <string.h>

#include "plugin/hosted.h"
#include "plugin/internal.h"
#include "plugin/workdir.h"

typedef struct {
    Workdir workdir;
    long children_before;
} Guest;

static void annotate(Schema *schema, Variable *variable, const json_t *notes)
{
    if (json_is_true(json_object_get(notes, "hidden")))
        variable->place = variable->role == ROLE_PARAMETER ? PLACE_UNCONSTRAINED : PLACE_NOWHERE;
    if (!variable->label)
        variable->label = g_strdup(json_string_value(json_object_get(notes, "label")));
    const json_t *lower = json_object_get(notes, "lower"), *upper = json_object_get(notes, "upper");
    for (size_t c = variable->first_column; c < variable->first_column + variable->length; c++) {
        Column *column = &schema->columns[c];
        column->lower = lower ? json_number_value(lower) : column->lower;
        column->upper = upper ? json_number_value(upper) : column->upper;
    }
}

void host_annotate(const Host *host, Schema *schema)
{
    g_autoptr(json_t) annotations = json_loads(host->annotations, 0, NULL);
    for (Variable *variable = schema->variables; variable < schema->variables + schema->variable_count; variable++)
        if (variable->role <= ROLE_DERIVED)
            annotate(schema, variable, json_object_get(annotations, variable->name));
}

static bool open_in_host(Plugin *plugin, GError **error)
{
    Host *host = plugin->config->host;
    if (plugin->timeout != UNSET)
        return fail_input(error, "`timeout` needs a plugin with a `file`, whose process can be ended");
    Guest *guest = plugin->running = g_new(Guest, 1);
    guest->children_before = children_faults();
    workdir_init(&guest->workdir);
    size_t size = 0;
    const char *answer = plugin_answer(plugin, ASK_LAYOUT, "", &size);
    g_autofree char *layout = g_strndup(answer, size);
    host->ending = HOST_BROKEN;
    host->open(layout);
    plugin->abilities = (host->has_gradient ? CAN_GRADIENT : 0) | (host->is_vectorised ? CAN_BATCH : 0);
    return host->ending == HOST_SERVED || fail_input(error, "%s", host->details ?: "interrupted");
}

static bool serve_in_host(Plugin *plugin, const Request *request, Blame *blame, GError **error)
{
    Host *host = plugin->config->host;
    Guest *guest = plugin->running;
    memcpy(host->inputs, request->inputs, request->rows * request->input_length * sizeof(double));
    host->ending = HOST_BROKEN; /* as it stays if Ctrl-C comes before the interpreter can catch it */
    host->details = NULL;
    workdir_enter(&guest->workdir);
    host->serve(plugin->only_prior                  ? HOST_PRIOR
                : request->kind == MESSAGE_GRADIENT ? HOST_GRADIENT
                                                    : HOST_CALL,
                request->rows);
    workdir_leave(&guest->workdir);
    if (host->ending == HOST_SERVED) {
        memcpy(request->results, host->results, request->rows * request->result_length * sizeof(double));
        return true;
    }
    const bool raised = host->ending == HOST_RAISED, is_any = host->is_vectorised && request->rows > 1;
    const size_t row = MIN(host->row, request->rows - 1);
    *blame = (Blame){raised ? OUTCOME_CRASHED : OUTCOME_EVALUATED, raised && is_any ? request->rows : row};
    if (!raised)
        return fail_running(error, "%s", host->details ?: "interrupted");
    return plugin_fail(plugin, &request->sites[row], (Ending){.cause = ENDED_BY_EXCEPTION}, host->details, error);
}

static bool is_exposed_in_host(const Plugin *plugin, bool only_warned G_GNUC_UNUSED)
{
    return children_faults() != ((const Guest *)plugin->running)->children_before;
}

static void close_in_host(Plugin *plugin)
{
    workdir_clear(&((Guest *)plugin->running)->workdir);
    g_free(plugin->running);
}

const Runner runner_in_host = {open_in_host, serve_in_host, is_exposed_in_host, close_in_host};
