/* The target in words: why it refused a point, and what defines it. */
#include <math.h>
#include <string.h>

#include "base/fingerprint.h"
#include "model/internal.h"

static const double *inputs_of(const Target *target, const Point *point)
{
    const TargetParts *parts = target->parts;
    memcpy(parts->point_inputs, point->theta, target->dim * sizeof(double));
    memcpy(parts->point_inputs + target->dim, point->theta + target->dim + parts->extras.plugin_derived,
           parts->plugin_derived_count * sizeof(double));
    return parts->point_inputs;
}

bool line_is_undefined(Target *target, const Line *line, const Point *point)
{
    TargetParts *parts = target->parts;
    if (!parts->inspector) {
        g_autoptr(GPtrArray) operands = g_ptr_array_new();
        for (size_t l = 0; l < parts->lines->len; l++)
            g_ptr_array_extend(operands, line_at(parts, l)->term->operands, NULL, NULL);
        parts->inspector = evaluator_new(parts->scope->graph, (Node *const *)operands->pdata, operands->len);
    }
    evaluator_run(parts->inspector, inputs_of(target, point));
    for (size_t k = 0; k < line->term->operands->len; k++)
        if (evaluator_is_undefined(parts->inspector, line->term->operands->pdata[k]))
            return true;
    return false;
}

static char *explain_parameters(Target *target, const Point *point)
{
    const TargetParts *parts = target->parts;
    Graph *graph = parts->scope->graph;
    for (size_t p = 0; p < parts->draw_order->len; p++) {
        const Parameter *parameter = parts->draw_order->pdata[p];
        Node *value = term_value(graph, parameter->prior->smooth, parameter->prior->refused);
        g_autoptr(Evaluator) evaluator = evaluator_new(graph, &value, 1);
        evaluator_run(evaluator, point->theta);
        if (!isfinite(evaluator_at(evaluator, value, 0)))
            return g_strdup_printf("the prior of %s (%s)", parameter->symbol->name, parameter->symbol->entry->origin);
    }
    return g_strdup("the priors in [params]");
}

static char *explain_line(Target *target, const Line *line, const Point *point)
{
    const Entry *entry = line->term->key->entry;
    if (term_is_constraint(line->term))
        return g_strdup_printf("the constraint %s (%s)", entry->key, entry->origin);
    return g_strdup_printf(
        "the %s term %s (%s)%s", line->stage == STAGE_LIKELIHOOD ? "likelihood" : "prior", entry->key, entry->origin,
        line_is_undefined(target, line, point) ? ", which is NaN: look for a root or logarithm of a negative number, 0 "
                                                 "/ 0, or an integral that does not converge"
                                               : "");
}

char *target_explain_refusal(Target *target, const Point *point)
{
    if (target->stan)
        return stan_explain_refusal(target->stan, point->theta);
    const TargetParts *parts = target->parts;
    const double *extras = point->theta + target->dim;
    if (!isfinite(extras[0]))
        return explain_parameters(target, point);
    for (size_t l = 0; l < parts->lines->len; l++)
        if (!isfinite(extras[1 + l]))
            return explain_line(target, line_at(parts, l), point);
    for (size_t p = 0; p < parts->plugin_count; p++) {
        const char *name = plugins_section(target->plugins, p)->name;
        if (!isfinite(extras[parts->extras.plugin_likelihoods + p]))
            return g_str_equal(name, "plugin") ? g_strdup("the likelihood in [plugin]")
                                               : g_strdup_printf("the likelihood in [plugin %s]", name);
    }
    return g_strdup("the likelihood");
}

static void add_formula(json_t *fingerprint, const char *section, const char *name, const Syntax *key,
                        const Syntax *body, const char *jacobian_by)
{
    g_autoptr(GString) text = g_string_new(NULL);
    syntax_spell(key, cosmetic_keywords, text);
    g_autofree char *label = g_strdup(name ? name : text->str);
    syntax_spell(body, cosmetic_keywords, g_string_append(text, " = "));
    if (jacobian_by)
        g_string_append_printf(text, " with a Jacobian by %s", jacobian_by);
    /* Two lines may be about the same thing: `a` and `(a)`. */
    const char *earlier = json_string_value(fingerprint_get(fingerprint, section, label));
    fingerprint_set(fingerprint, section, label, json_string(g_string_append(text, earlier ? earlier : "")->str));
}

static void add_data(json_t *fingerprint, const DataArray *array)
{
    g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_MD5);
    g_checksum_update(checksum, (const guchar *)array->values, (gssize)(array->rows * array->columns * sizeof(double)));
    for (char **level = array->levels; level && *level; level++)
        g_checksum_update(checksum, (const guchar *)*level, (gssize)strlen(*level) + 1);
    g_autofree char *name = array->table ? g_strconcat(array->table, ".", array->name, NULL) : g_strdup(array->name);
    fingerprint_set(fingerprint, "arrays", name,
                    json_sprintf("%zu by %zu, %s", array->rows, array->columns, g_checksum_get_string(checksum)));
}

/* The order of the stored columns is that of the lines. */
static void add_order(json_t *fingerprint, const Schema *schema, Role role, const char *section)
{
    g_autoptr(GString) names = g_string_new(NULL);
    for (size_t v = 0; v < schema->variable_count; v++)
        if (schema->variables[v].role == role)
            g_string_append_printf(names, "%s%s", names->len ? ", " : "", schema->variables[v].name);
    fingerprint_set(fingerprint, "order", section, json_string(names->str));
}

json_t *target_fingerprint(const Target *target)
{
    if (target->stan)
        return stan_fingerprint(target->stan);
    const TargetParts *parts = target->parts;
    json_t *fingerprint = json_object();
    for (size_t s = 0; s < parts->scope->symbols->len; s++) {
        const Symbol *symbol = parts->scope->symbols->pdata[s];
        if (symbol->used && symbol->array)
            add_data(fingerprint, symbol->array);
        else if (symbol->used && symbol->body)
            add_formula(fingerprint, symbol->section, symbol->name, symbol->key, symbol->body, NULL);
    }
    for (size_t l = 0; l < parts->lines->len; l++) {
        const Line *line = line_at(parts, l);
        add_formula(fingerprint, line->stage == STAGE_LIKELIHOOD ? "likelihood" : "prior", NULL, line->term->key,
                    line->term->body, line->term->jacobian_by);
    }
    add_order(fingerprint, target->schema, ROLE_PARAMETER, "params");
    add_order(fingerprint, target->schema, ROLE_DERIVED, "derived");
    if (target->plugins)
        plugins_fingerprint(target->plugins, fingerprint);
    return fingerprint;
}
