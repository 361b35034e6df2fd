#include "base/schema.h"

#include "base/memory.h"

#include <math.h>

Schema *schema_new(void)
{
    return g_new0(Schema, 1);
}

void schema_add_copy(Schema *schema, const Schema *source, const Variable *variable)
{
    Column *columns = schema_add(schema, variable);
    for (size_t e = 0; e < variable->length; e++) {
        const Column *original = &source->columns[variable->first_column + e];
        columns[e].lower = original->lower;
        columns[e].upper = original->upper;
        columns[e].periodic = original->periodic;
    }
}

Schema *schema_copy(const Schema *schema)
{
    Schema *copy = schema_new();
    for (size_t v = 0; v < schema->variable_count; v++)
        schema_add_copy(copy, schema, &schema->variables[v]);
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
        g_free(schema->variables[v].shape);
    }
    for (size_t c = 0; c < schema->column_count; c++) {
        g_free(schema->columns[c].name);
        g_free(schema->columns[c].label);
    }
    FREE_ALL(schema->variables, schema->columns, schema);
}

static char **label_elements(const size_t *shape, size_t axes)
{
    size_t length = 1;
    for (size_t axis = 0; axis < axes; axis++)
        length *= shape[axis];
    char **labels = g_new0(char *, length + 1);
    for (size_t i = 0; i < length; i++) {
        GString *label = g_string_new(NULL);
        for (size_t axis = 0, stride = length; axis < axes; axis++) {
            stride /= shape[axis];
            g_string_append_printf(label, "%s%zu", axis ? "," : "", i / stride % shape[axis] + 1);
        }
        labels[i] = g_string_free(label, FALSE);
    }
    return labels;
}

Column *schema_add(Schema *schema, const Variable *variable)
{
    Variable added = *variable;
    added.name = g_strdup(variable->name);
    added.label = g_strdup(variable->label);
    const bool unlabelled = variable->axes && !variable->elements;
    added.elements = unlabelled ? label_elements(variable->shape, variable->axes) : g_strdupv(variable->elements);
    added.integer_labels |= unlabelled;
    added.length = added.elements ? g_strv_length(added.elements) : 1;
    added.axes = added.axes > 1 ? added.axes : added.elements != NULL;
    added.shape = g_memdup2(added.axes > 1 ? variable->shape : &added.length, added.axes * sizeof(size_t));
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

const Variable *schema_omitted_parameter(const Schema *schema)
{
    for (size_t v = 0; v < schema->variable_count; v++)
        if (schema->variables[v].role == ROLE_PARAMETER && schema->variables[v].place == PLACE_NOWHERE)
            return &schema->variables[v];
    return NULL;
}

size_t schema_columns_through(const Schema *schema, Role role)
{
    for (size_t v = 0; v < schema->variable_count; v++)
        if (schema->variables[v].role > role)
            return schema->variables[v].first_column;
    return schema->column_count;
}

static ptrdiff_t find_between(const Schema *schema, size_t first, size_t end, const char *name)
{
    for (size_t c = first; c < end; c++)
        if (g_str_equal(schema->columns[c].name, name))
            return (ptrdiff_t)c;
    return -1;
}

ptrdiff_t schema_find_column(const Schema *schema, const char *name)
{
    return find_between(schema, 0, schema_columns_through(schema, ROLE_DERIVED), name);
}

ptrdiff_t schema_find_statistic(const Schema *schema, const char *name)
{
    return find_between(schema, schema_columns_through(schema, ROLE_DERIVED), schema->column_count, name);
}

char *schema_format_point(const Schema *schema, const double *values, size_t count)
{
    GString *text = g_string_new(NULL);
    for (size_t c = 0; c < count; c++)
        g_string_append_printf(text, "%s%s = %.17g", c ? ", " : "", schema->columns[c].name, values[c]);
    return g_string_free(text, FALSE);
}
