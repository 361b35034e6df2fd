#include "base/schema.h"

#include "base/memory.h"

#include <math.h>

Schema *schema_new(void)
{
    return g_new0(Schema, 1);
}

Schema *schema_copy(const Schema *schema)
{
    Schema *copy = schema_new();
    for (size_t v = 0; v < schema->variable_count; v++)
        schema_add(copy, &schema->variables[v]);
    for (size_t c = 0; c < copy->column_count; c++) {
        copy->columns[c].lower = schema->columns[c].lower;
        copy->columns[c].upper = schema->columns[c].upper;
        copy->columns[c].periodic = schema->columns[c].periodic;
    }
    return copy;
}

void schema_free(Schema *schema)
{
    if (!schema)
        return;
    for (size_t v = 0; v < schema->variable_count; v++) {
        g_free(schema->variables[v].name);
        g_free(schema->variables[v].label);
        g_strfreev(schema->variables[v].elements);
    }
    for (size_t c = 0; c < schema->column_count; c++) {
        g_free(schema->columns[c].name);
        g_free(schema->columns[c].label);
    }
    FREE_ALL(schema->variables, schema->columns, schema);
}

Column *schema_add(Schema *schema, const Variable *variable)
{
    Variable added = *variable;
    added.name = g_strdup(variable->name);
    added.label = g_strdup(variable->label);
    added.elements = g_strdupv(variable->elements);
    added.length = added.elements ? g_strv_length(added.elements) : 1;
    added.first_column = schema->column_count;

    schema->column_count += added.length;
    schema->columns = g_renew(Column, schema->columns, schema->column_count);
    Column *columns = schema->columns + added.first_column;
    for (size_t i = 0; i < added.length; i++) {
        const char *element = added.elements ? added.elements[i] : NULL;
        columns[i] = (Column){
            .name = element ? g_strdup_printf("%s[%s]", added.name, element) : g_strdup(added.name),
            .label = element && added.label ? g_strdup_printf("%s[%s]", added.label, element) : g_strdup(added.label),
            .variable = schema->variable_count,
            .lower = -INFINITY,
            .upper = INFINITY,
        };
    }
    schema->variables = g_renew(Variable, schema->variables, schema->variable_count + 1);
    schema->variables[schema->variable_count++] = added;
    return columns;
}

size_t schema_columns_through(const Schema *schema, Role role)
{
    for (size_t v = 0; v < schema->variable_count; v++)
        if (schema->variables[v].role > role)
            return schema->variables[v].first_column;
    return schema->column_count;
}

ptrdiff_t schema_find_column(const Schema *schema, const char *name)
{
    for (size_t c = 0; c < schema->column_count; c++)
        if (g_str_equal(schema->columns[c].name, name))
            return (ptrdiff_t)c;
    return -1;
}

char *schema_format_point(const Schema *schema, const double *values, size_t count)
{
    GString *text = g_string_new(NULL);
    for (size_t c = 0; c < count; c++)
        g_string_append_printf(text, "%s%s = %.17g", c ? ", " : "", schema->columns[c].name, values[c]);
    return g_string_free(text, FALSE);
}
