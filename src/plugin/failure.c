#include <stdio.h>
#include <string.h>

#include "plugin/internal.h"

/* Without `timeout`, a call has hung once it outlasts both an hour and this many times the slowest so far. */
enum { LEAST_TIME_LIMIT = 3600, PATIENCE = 100 };

double plugin_time_limit(const Plugin *plugin)
{
    return plugin->timeout > 0 ? plugin->timeout : MAX(LEAST_TIME_LIMIT, PATIENCE * plugin->slowest);
}

typedef struct {
    void (*put)(void *context, const char *text);
    void *context;
} Sink;

static void put_text(const Sink *sink, const char *text)
{
    sink->put(sink->context, text);
}

G_GNUC_PRINTF(2, 3) static void put_short(const Sink *sink, const char *format, ...)
{
    char text[128];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    put_text(sink, text);
}

/* For the inside of a shell's single quotes. */
static void put_quoted(const Sink *sink, const char *text)
{
    for (; *text; text++)
        put_text(sink, *text == '\'' ? "'\\''" : (char[]){*text, 0});
}

static void put_cause(const Sink *sink, const Plugin *plugin, Ending ending)
{
    switch (ending.cause) {
    case ENDED_BY_EXCEPTION:
        put_text(sink, " raised an exception");
        break;
    case ENDED_BY_SIGNAL:
        put_short(sink, " crashed with signal %d (%s)", ending.number, strsignal(ending.number));
        break;
    case ENDED_BY_EXIT:
        put_short(sink, " called exit(%d)", ending.number);
        break;
    case ENDED_BY_TIMEOUT:
        put_short(sink, " outlasted its timeout of %g s", plugin_time_limit(plugin));
        break;
    case ENDED_AT_INFINITY:
        put_text(sink, " returned a log likelihood of +inf");
        break;
    case ENDED_MALFORMED:
        put_text(sink, " returned a value of the wrong form");
        break;
    }
}

static void put_point(const Sink *sink, const Plugin *plugin, const double *theta)
{
    for (size_t c = 0, dim = schema_columns_through(plugin->parameters, ROLE_PARAMETER); c < dim; c++) {
        put_quoted(sink, plugin->parameters->columns[c].name);
        put_short(sink, " = %.17g%s", theta[c], c + 1 < dim ? ", " : "");
    }
}

static void put_replay(const Sink *sink, const Plugin *plugin, const double *theta)
{
    if (plugin->config->host || plugin->config->callback) { /* the command lacks its likelihood */
        put_text(sink, " at ");
        put_point(sink, plugin, theta);
        return;
    }
    put_text(sink, ". To replay that point:\n    mcmc-mpi check '");
    put_quoted(sink, plugin->config->path);
    for (char **override = plugin->config->overrides; override && *override; override++) {
        put_text(sink, "' --set '");
        put_quoted(sink, *override);
    }
    put_text(sink, "' --at '");
    put_point(sink, plugin, theta);
    put_text(sink, "'");
}

void plugin_describe_ending(const Plugin *plugin, const Site *site, Ending ending,
                            void (*put)(void *context, const char *text), void *context)
{
    const Sink sink = {put, context};
    put_text(&sink, plugin->runner == &runner_in_host ? "the likelihood" : plugin->title);
    put_cause(&sink, plugin, ending);
    if (!site) {
        put_text(&sink, " while it was set up");
        return;
    }
    if (site->proposing)
        put_text(&sink, " while proposing a move");
    else if (site->chain >= 0)
        put_short(&sink, " in chain %d", site->chain);
    put_replay(&sink, plugin, site->theta);
}

static void append(void *string, const char *text)
{
    g_string_append(string, text);
}

bool plugin_fail(const Plugin *plugin, const Site *site, Ending ending, const char *details, GError **error)
{
    g_autoptr(GString) text = g_string_new(NULL);
    plugin_describe_ending(plugin, site, ending, append, text);
    if (details && *details)
        g_string_append_printf(text, "\n%s", details);
    return fail_running(error, "%s", text->str);
}
