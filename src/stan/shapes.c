/* stanli takes any array of the right size, so it would scramble a transposed matrix that Stan refuses. It tells a
 * declared shape only in the message for a wrong size, so each matrix is offered to it empty. */
#include <string.h>

#include "stan/internal.h"

static const char DECLARED[] = "dims declared=(";

/* As "2 by 3". Axes of length 1 are left out, since they do not change the order of the elements. */
static void append_axis(GString *shape, size_t length)
{
    if (length != 1)
        g_string_append_printf(shape, "%s%zu", shape->len ? " by " : "", length);
}

/* Whether it is given with several axes, or seems to be declared so. That spares a model for each plain vector. */
static bool may_be_matrix(const char *essence, const char *name, const json_t *value)
{
    g_autofree char *word = g_regex_escape_string(name, -1);
    const char *type = json_is_array(json_array_get(value, 0)) ? "" : "(matrix|\\[[^;]*,[^;]*\\]|\\][^;]*vector)[^;]*";
    g_autofree char *pattern = g_strdup_printf("%s\\b%s[,;]", type, word);
    return json_array_size(value) && g_regex_match_simple(pattern, essence, 0, 0);
}

/* NULL if the program does not declare it. */
static char *declared_shape(const Bridge *bridge, json_t *root, const char *name, unsigned seed)
{
    g_autoptr(json_t) emptied = json_copy(root);
    json_object_set_new(emptied, name, json_array());
    g_autofree char *input = json_dumps(emptied, JSON_COMPACT);
    char *message = NULL;
    void *made = bridge->model_construct(input, seed, &message);
    if (made) {
        bridge->model_destruct(made);
        return NULL;
    }
    g_autofree char *reason = bridge_take_message(bridge, message);
    char *at = strstr(reason, DECLARED);
    if (!at)
        return NULL;
    GString *shape = g_string_new(NULL);
    for (at += strlen(DECLARED); g_ascii_isdigit(*at); at += *at == ',')
        append_axis(shape, g_ascii_strtoull(at, &at, 10));
    return g_string_free(shape, FALSE);
}

/* An integer too large for Jansson is read only if all are read as reals, but Stan takes no 2.0 for an int. */
static json_t *with_integers(json_t *value)
{
    const double number = json_real_value(value);
    if (json_is_real(value) && fabs(number) <= -(double)INT32_MIN && number == (double)(json_int_t)number)
        return json_integer((json_int_t)number);
    for (size_t i = 0; i < json_array_size(value); i++)
        json_array_set_new(value, i, with_integers(json_array_get(value, i)));
    for (void *member = json_object_iter(value); member; member = json_object_iter_next(value, member))
        json_object_iter_set_new(value, member, with_integers(json_object_iter_value(member)));
    return json_incref(value);
}

bool stanli_check_shapes(const StanModel *model, const char *input, unsigned seed, GError **error)
{
    g_autoptr(json_t) reals = json_loads(input, JSON_DECODE_INT_AS_REAL, NULL);
    g_autoptr(json_t) root = with_integers(reals);
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach(root, name, value)
    {
        if (!may_be_matrix(model->essence, name, value))
            continue;
        g_autoptr(GString) given = g_string_new(NULL);
        for (const json_t *part = value; json_is_array(part); part = json_array_get(part, 0))
            append_axis(given, json_array_size(part));
        g_autofree char *declared = declared_shape(&model->bridge, root, name, seed);
        if (declared && !g_str_equal(declared, given->str))
            return fail_input(error, "%s: %s is an array of %s, but %s declares %s", model->section.data, name,
                              given->str, model->section.file, declared);
    }
    return true;
}
