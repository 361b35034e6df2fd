/* From the user's files to a constructed model. Rank 0 reads and compiles, and every rank constructs. */
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/fingerprint.h"
#include "config/text.h"
#include "stan/internal.h"

/* Collective. */
static void share_text(const Team *team, char **text)
{
    g_autoptr(GBytes) bytes = *text ? g_bytes_new_take(*text, strlen(*text) + 1) : NULL;
    team_share(team, &bytes);
    *text = g_bytes_unref_to_data(g_steal_pointer(&bytes), &(gsize){0});
}

static char *read_data(StanModel *model, GError **error)
{
    if (!model->section.data)
        return g_strdup("{}");
    char *text = NULL;
    g_autoptr(json_t) root = stan_json_read(model->section.data, &text, error);
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach(root, name, value)
    {
        g_autofree char *checksum = stan_json_checksum(value);
        fingerprint_set(model->fingerprint, "arrays", name, json_string(checksum));
    }
    return text;
}

static bool note_source(StanModel *model, const char *source, GError **error)
{
    const StanSection *section = &model->section;
    GString *strings = g_string_new(NULL);
    const char *essence = model->essence = stan_source_essence(section, source, strings);
    model->strings = g_string_free(strings, FALSE);
    g_autofree char *checksum = g_compute_checksum_for_string(G_CHECKSUM_MD5, essence, -1);
    fingerprint_set(model->fingerprint, "stan", "file", json_string(checksum));
    if (section->normalized && g_regex_match_simple("~|_lup[dm]f\\(", essence, 0, 0))
        return fail_input(error,
                          "normalized = yes, but %s has a `~` statement or an _lupdf or _lupmf function, and those "
                          "drop constants. Write each as in `target += normal_lpdf(y | mu, sigma)`.",
                          section->file);
    return true;
}

/* stanli takes the compiled program as one more member of the data. */
static char *add_program(StanModel *model, void *library, const char *source, const char *data, GError **error)
{
    g_autoptr(json_t) manifest = stanli_compile(library, &model->section, source, error);
    if (!manifest || !note_source(model, source, error))
        return NULL;
    g_autofree char *program = json_dumps(manifest, JSON_COMPACT);
    const char *members = strchr(data, '{') + 1;
    const bool is_empty = members[strspn(members, " \t\n")] == '}';
    return g_strconcat("{\"__stanli\":", program, is_empty ? "" : ",", members, NULL);
}

/* Only its bytes tell of an edit to the generated quantities, or of one too slight to show at a few points. */
static GBytes *read_library(StanModel *model, GError **error)
{
    const StanSection *section = &model->section;
    g_autoptr(GError) cause = NULL;
    char *bytes = NULL;
    gsize size = 0;
    if (!g_file_get_contents(section->file, &bytes, &size, &cause)) {
        fail_input(error, "cannot load the library: %s", cause->message);
        return NULL;
    }
    GBytes *contents = g_bytes_new_take(bytes, size);
    g_autofree char *checksum = g_compute_checksum_for_bytes(G_CHECKSUM_SHA256, contents);
    fingerprint_set(model->fingerprint, "stan", "file", json_string(checksum));
    /* It changes the constants in a library's density, and so what the stored values mean. */
    if (section->normalized)
        fingerprint_set(model->fingerprint, "stan", "normalized", json_true());
    return contents;
}

/* On rank 0: the library's path, its contents if it is the user's, and what to construct the model from. */
static void prepare(StanModel *model, char **path, GBytes **contents, char **input, GError **error)
{
    const StanSection *section = &model->section;
    g_autofree char *data = read_data(model, error);
    if (data && section->is_library) {
        *path = g_strdup(section->file);
        *contents = read_library(model, error);
        model->essence = g_strdup("");
        model->strings = g_strdup("");
        *input = g_steal_pointer(&data);
    } else if (data) {
        g_autofree char *source = text_read(section->file, DATA_FILE_LIMIT, error);
        *path = source ? stanli_find(section, error) : NULL;
        void *library = *path ? bridge_load(&model->bridge, *path, NULL, error) : NULL;
        *input = library ? add_program(model, library, source, data, error) : NULL;
    }
}

/* Returns a copy of standard error to put back, or -1. */
static int silence_standard_error(void)
{
    const int saved = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0), sink = open("/dev/null", O_WRONLY | O_CLOEXEC);
    if (saved >= 0 && sink >= 0)
        dup2(sink, STDERR_FILENO);
    if (sink >= 0)
        close(sink);
    return saved;
}

static bool construct(StanModel *model, const char *input, unsigned seed, bool quietly, GError **error)
{
    Bridge *bridge = &model->bridge;
    const StanSection *section = &model->section;
    char *message = NULL;
    bridge_set_printing(bridge, true);
    const int saved = quietly ? silence_standard_error() : -1;
    bridge->model = bridge->model_construct(input, seed, &message);
    if (saved >= 0) {
        dup2(saved, STDERR_FILENO);
        close(saved);
    }
    if (bridge->model)
        return true;
    g_autofree char *reason = bridge_take_message(bridge, message);
    return fail_input(error, "%s, with %s%s: %s%s", section->file,
                      section->data ? "the data in " : "no data (--data FILE.json)", section->data ? section->data : "",
                      reason, stan_construction_advice(model, reason));
}

bool stan_load(StanModel *model, const Team *team, unsigned seed, GError **error)
{
    g_autofree char *path = NULL, *input = NULL;
    g_autoptr(GBytes) contents = NULL;
    if (team->rank == 0)
        prepare(model, &path, &contents, &input, error);
    if (!team->agree(team, error))
        return false;
    share_text(team, &path);
    share_text(team, &input);
    share_text(team, &model->essence);
    share_text(team, &model->strings);
    if (model->section.is_library)
        team_share(team, &contents);
    /* The library's warnings, and what the transformed data print, are the same on every rank. */
    if (bridge_load(&model->bridge, path, contents, error) && construct(model, input, seed, team->rank != 0, error) &&
        team->rank == 0 && !model->section.is_library)
        stanli_check_shapes(model, input, seed, error);
    return team->agree(team, error);
}
