/* Stan lists an array's elements one by one, first index fastest: "m.1.1,m.2.1". Tuples add ":2", and complex numbers
 * ".real" and ".imag". */
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "stan/internal.h"

static void variable_free(gpointer pointer)
{
    StanVariable *variable = pointer;
    g_array_unref(variable->shape);
    FREE_ALL(variable->name, variable->positions, variable);
}

/* Splits an element's name into its indices and the rest. Returns where the next name starts. */
static const char *split_name(const char *at, GString *name, GArray *indices)
{
    g_string_truncate(name, 0);
    g_array_set_size(indices, 0);
    while (*at && *at != ',') {
        if (*at == '.' && g_ascii_isdigit(at[1])) {
            const size_t index = strtoul(at + 1, (char **)&at, 10);
            g_array_append_val(indices, index);
        } else {
            g_string_append_c(name, *at++);
        }
    }
    return at + (*at == ',');
}

GPtrArray *stan_variables_parse(const char *names)
{
    GPtrArray *variables = g_ptr_array_new_with_free_func(variable_free);
    g_autoptr(GHashTable) by_name = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GString) name = g_string_new(NULL);
    g_autoptr(GArray) indices = g_array_new(FALSE, FALSE, sizeof(size_t));
    for (const char *at = names; *at;) {
        at = split_name(at, name, indices);
        StanVariable *variable = g_hash_table_lookup(by_name, name->str);
        if (!variable) {
            variable = g_new(StanVariable, 1);
            *variable = (StanVariable){g_strdup(name->str), g_array_new(FALSE, FALSE, sizeof(size_t))};
            g_ptr_array_add(variables, variable);
            g_hash_table_insert(by_name, variable->name, variable);
        }
        /* In any order, the last element has the highest of every index. */
        g_array_append_vals(g_array_set_size(variable->shape, 0), indices->data, indices->len);
        variable->length++;
    }
    size_t position = 0;
    for (const char *at = names; *at; position++) {
        at = split_name(at, name, indices);
        StanVariable *variable = g_hash_table_lookup(by_name, name->str);
        size_t element = 0;
        for (guint axis = 0; axis < indices->len; axis++)
            element = element * g_array_index(variable->shape, size_t, axis) + g_array_index(indices, size_t, axis) - 1;
        if (!variable->positions)
            variable->positions = g_new0(size_t, variable->length);
        variable->positions[MIN(element, variable->length - 1)] = position;
    }
    return variables;
}

static void declaration_clear(gpointer declaration)
{
    g_free(((Declaration *)declaration)->name);
}

GArray *stan_declarations_parse(const char *names)
{
    GArray *declarations = g_array_new(FALSE, FALSE, sizeof(Declaration));
    g_array_set_clear_func(declarations, declaration_clear);
    Declaration *last = NULL;
    for (size_t index = 0; *names; index++) {
        const size_t length = strcspn(names, ".:,");
        if (!last || strlen(last->name) != length || strncmp(last->name, names, length) != 0) {
            g_array_append_vals(declarations, &(Declaration){g_strndup(names, length), index}, 1);
            last = &g_array_index(declarations, Declaration, declarations->len - 1);
        }
        last->length++;
        names += strcspn(names, ",");
        names += *names == ',';
    }
    return declarations;
}
