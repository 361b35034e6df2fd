/* Stan's JSON format, for data and initial values. */
#include <string.h>

#include "config/text.h"
#include "stan/internal.h"

json_t *stan_json_read(const char *path, char **text, GError **error)
{
    g_autofree char *written = text_read(path, DATA_FILE_LIMIT, error);
    if (!written)
        return NULL;
    g_autofree char *strict = text_strict_json(written, NULL); /* Stan takes those words in quotes too */
    json_error_t cause;
    g_autoptr(json_t) root = json_loads(strict, JSON_DECODE_INT_AS_REAL | JSON_REJECT_DUPLICATES, &cause);
    if (!root && strstr(written, "<-"))
        fail_input(error, "%s looks like an R dump, and Stan's JSON is needed: cmdstanr::write_stan_json writes it",
                   path);
    else if (!root)
        fail_input(error, "%s:%d: this is not Stan's JSON: %s", path, MAX(cause.line, 1), cause.text);
    else if (!json_is_object(root))
        fail_input(error, "%s must hold one JSON object, such as {\"N\": 2, \"y\": [1.5, 3]}", path);
    if (!json_is_object(root))
        return NULL;
    if (text)
        *text = g_steal_pointer(&strict);
    return g_steal_pointer(&root);
}

/* Not finite if it is given as a word. */
static bool read_number(const json_t *value, double *number)
{
    char *end = NULL;
    *number = json_is_string(value) ? g_ascii_strtod(json_string_value(value), &end) : json_number_value(value);
    return json_is_number(value) || (end && !*end && !isfinite(*number));
}

static void add_to_checksum(GChecksum *checksum, const json_t *value)
{
    double number;
    if (read_number(value, &number)) {
        g_checksum_update(checksum, (const guchar *)&number, sizeof number);
        return;
    }
    g_checksum_update(checksum, (const guchar *)"[", 1);
    for (size_t i = 0; i < json_array_size(value); i++)
        add_to_checksum(checksum, json_array_get(value, i));
    for (size_t i = 0; i < json_object_size(value); i++) {
        g_autofree char *slot = g_strdup_printf("%zu", i + 1); /* of a tuple */
        add_to_checksum(checksum, json_object_get(value, slot));
    }
    g_checksum_update(checksum, (const guchar *)"]", 1);
}

char *stan_json_checksum(const json_t *value)
{
    g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_MD5);
    add_to_checksum(checksum, value);
    return g_strdup(g_checksum_get_string(checksum));
}

/* Puts nested arrays at the variable's positions in `values`. `element` counts those done. */
static bool place_values(const json_t *given, const StanVariable *variable, size_t axis, size_t *element,
                         double *values)
{
    if (axis == variable->shape->len) {
        /* R writes a scalar as an array of one. */
        const json_t *number = !axis && json_array_size(given) == 1 ? json_array_get(given, 0) : given;
        return read_number(number, &values[variable->positions[(*element)++]]);
    }
    const size_t length = g_array_index(variable->shape, size_t, axis);
    bool fits = json_array_size(given) == length;
    for (size_t i = 0; fits && i < length; i++)
        fits = place_values(json_array_get(given, i), variable, axis + 1, element, values);
    return fits;
}

static bool fail_shape(const char *path, const StanVariable *variable, GError **error)
{
    g_autoptr(GString) shape = g_string_new(variable->shape->len ? "an array of " : "a number");
    for (guint axis = 0; axis < variable->shape->len; axis++)
        g_string_append_printf(shape, "%s%zu", axis ? " by " : "", g_array_index(variable->shape, size_t, axis));
    return fail_input(error, "%s: %s must be %s", path, variable->name, shape->str);
}

static bool place_parameters(const char *path, const json_t *root, const GPtrArray *parameters, bool may_lack,
                             double *values, GError **error)
{
    bool any = false;
    for (guint p = 0; p < parameters->len; p++) {
        const StanVariable *variable = parameters->pdata[p];
        const json_t *given = json_object_get(root, variable->name);
        if (given && !place_values(given, variable, 0, &(size_t){0}, values))
            return fail_shape(path, variable, error);
        if (!given && !may_lack)
            return fail_input(error, "%s must give %s too, since the program rejects random values", path,
                              variable->name);
        any |= given != NULL;
    }
    return any || fail_input(error, "%s names none of the parameters, whose first is %s", path,
                             ((const StanVariable *)parameters->pdata[0])->name);
}

bool stan_read_init(StanModel *model, const GPtrArray *parameters, const double *fallback, GError **error)
{
    const Bridge *bridge = &model->bridge;
    const char *path = model->section.init;
    g_autoptr(json_t) root = stan_json_read(path, NULL, error);
    if (fallback)
        memcpy(model->values, fallback, model->parameter_count * sizeof(double));
    if (!root || !place_parameters(path, root, parameters, fallback, model->values, error))
        return false;
    char *message = NULL;
    if (bridge->param_unconstrain(bridge->model, model->values, model->init, &message)) {
        g_autofree char *reason = bridge_take_message(bridge, message);
        return fail_input(error, "%s: %s", path, reason);
    }
    g_autoptr(GArray) declarations = stan_declarations_parse(bridge->param_unc_names(bridge->model));
    for (guint d = 0; d < declarations->len; d++) {
        const Declaration *declared = &g_array_index(declarations, Declaration, d);
        for (double *x = model->init + declared->first; x < model->init + declared->first + declared->length; x++)
            if (!json_object_get(root, declared->name))
                *x = NAN;
            else if (!isfinite(*x))
                return fail_input(error, "%s: %s must start strictly inside its bounds", path, declared->name);
    }
    return true;
}
