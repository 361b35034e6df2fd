/* One [plugin] section, as the files of this folder see it. Other code uses plugins.h. */
#pragma once

#include <stdatomic.h>
#include <sys/types.h>

#include "base/compile.h"
#include "mcmc/plugin.h"
#include "plugin/channel.h"
#include "plugin/plugins.h"

typedef enum { PLUGIN_CALLBACK, PLUGIN_LIBRARY, PLUGIN_SOURCE, PLUGIN_PYTHON } PluginKind;

typedef struct Plugin Plugin;

/* Where a call is made, for messages. */
typedef struct {
    const double *theta;
    int chain; /* negative for none */
    bool proposing;
} Site;

typedef struct {
    MessageKind kind; /* MESSAGE_CALL, MESSAGE_GRADIENT or MESSAGE_PROPOSE */
    size_t rows;      /* only a worker takes more than one */
    const Site *sites;
    const double *inputs;
    double *results;
    size_t input_length, result_length; /* of a row */
} Request;

/* What is to blame for a failed request. */
typedef struct {
    Outcome outcome; /* stays OUTCOME_EVALUATED if it is not a point */
    size_t row;      /* the number of rows, if a vectorised plugin had them all in hand */
} Blame;

/* Where a plugin's code runs. */
typedef struct {
    /* Sets `abilities` and `running`. */
    bool (*open)(Plugin *plugin, GError **error);
    bool (*serve)(Plugin *plugin, const Request *request, Blame *blame, GError **error);
    /* Whether a signal to stop, which came during the last request, may have killed a program that the plugin ran. */
    bool (*is_exposed)(const Plugin *plugin, bool only_warned);
    void (*close)(Plugin *plugin);
} Runner;

extern const Runner runner_in_rank, runner_in_worker, runner_in_host;

/* in_host.c */
void host_annotate(const struct Host *host, Schema *schema);

/* It grows whenever a child process has ended. */
long children_faults(void);

struct Plugin {
    /* What the section says. */
    PluginSection section;
    const Config *config;
    char *title;        /* "[plugin theory] boltzmann.py" */
    const char *origin; /* of `file`, or else of the section */
    PluginKind kind;
    Language language;
    char *path, *folder;                                        /* absolute: the file, and the config's folder */
    char **python, **compiler, **flags, **libraries, **sources; /* each may be NULL */
    const Entry *needs_entry, *fast_entry;
    char **needs, **fast;
    Schema *provides;
    GPtrArray *options; /* Entry: the keys that are the plugin's own */
    double cost, fast_cost;
    double timeout; /* seconds, or UNSET */
    bool rejects;

    /* Once it is open. */
    GPtrArray *providers; /* Plugin, in the order of `needs` */
    const Schema *params, *parameters;
    const Data *data;
    PluginSizes sizes;
    GBytes *library; /* compiled from source */
    const Runner *runner;
    void *running;
    uint64_t abilities;
    bool only_prior;     /* see plugins_ask_only_prior */
    double slowest;      /* seconds */
    char *crash_record;  /* a file to which a crash adds its report, or NULL */
    atomic_int *speaker; /* shared by the ranks of a node: the first to raise it reports a crash */

    /* For the questions that its code asks. */
    GByteArray *answer;
    GPtrArray *asked; /* keys */
    char *refusal;    /* why it cannot have the data that it asked for */
    Random *random;   /* during a proposal */
};

/* section.c. `section` is NULL for a callback that has none. */
Plugin *plugin_declare(const Config *config, const Section *section, GError **error);
void plugin_free(Plugin *plugin);
/* The keys that are ours rather than a plugin's own. */
GPtrArray *plugin_known_keys(void);

/* source.c. Collective: sets `library`. */
bool plugin_compile(Plugin *plugin, const Team *team, GError **error);

/* answer.c. An Asker, whose context is the plugin. */
const void *plugin_answer(void *context, MessageKind question, const char *name, size_t *size);
/* After opening: fails if the code was refused data, or left a key unread. */
bool plugin_check_answers(const Plugin *plugin, GError **error);

/* failure.c */

/* Time is counted in ticks rather than read from the clock, so that a job's suspension does not use it up. */
#define PLUGIN_TICK_SECONDS 0.05
double plugin_time_limit(const Plugin *plugin);

/* How a call ended badly. */
typedef struct {
    enum {
        ENDED_BY_EXCEPTION,
        ENDED_BY_SIGNAL,
        ENDED_BY_EXIT,
        ENDED_BY_TIMEOUT,
        ENDED_AT_INFINITY,
        ENDED_MALFORMED
    } cause;
    int number; /* the signal or exit status */
} Ending;

/* Says what happened, where, and how to replay it. `site` is NULL during set-up. It avoids the heap, and passes the
 * text in pieces to `put`. */
void plugin_describe_ending(const Plugin *plugin, const Site *site, Ending ending,
                            void (*put)(void *context, const char *text), void *context);

/* The same as an error, followed by `details` if there are any. Returns false. */
bool plugin_fail(const Plugin *plugin, const Site *site, Ending ending, const char *details, GError **error);

/* host.c. Starts a worker's process. `trace` takes the worker's traceback, and is -1 to go without. Returns the
 * keeper's process, or -1. */
pid_t host_start(const Plugin *plugin, int socket, int trace, int progress, GError **error);
