#include "model/target_predict.h"

#include "formula/ir/algebra.h"
#include "model/internal.h"
#include "numeric/dense.h"

Scope *target_scope(const Target *target)
{
    return target->parts->scope;
}

size_t target_input_count(const Target *target)
{
    return target->dim + target->parts->plugin_derived_count;
}

GPtrArray *target_likelihood_terms(const Target *target)
{
    GPtrArray *terms = g_ptr_array_new();
    for (size_t l = 0; l < target->parts->lines->len; l++) {
        const Line *line = line_at(target->parts, l);
        if (line->stage == STAGE_LIKELIHOOD && !term_is_constraint(line->term))
            g_ptr_array_add(terms, line->term);
    }
    return terms;
}

void target_draw_parameters(Target *target, Random *random, const bool *wanted, double *theta)
{
    const GPtrArray *order = target->parts->draw_order;
    g_autofree double *drawn = dense_new(target->dim);
    for (size_t p = 0; p < order->len; p++) {
        const Parameter *parameter = order->pdata[p];
        bool is_drawn = false;
        for (size_t i = 0; i < parameter->symbol->value.length; i++) {
            if (!wanted[parameter->first + i])
                continue;
            if (!is_drawn)
                drawer_draw(parameter->drawer, random, theta, drawn);
            is_drawn = true;
            theta[parameter->first + i] = drawn[i];
        }
    }
}

Node *target_prior_constraints(const Target *target, GError **error)
{
    const TargetParts *parts = target->parts;
    for (size_t i = 0; i < target->dim; i++) {
        if (!target->improper[i])
            continue;
        fail_input(error, "the prior of %s is improper, so nothing can be drawn from it; give it a proper one",
                   target->schema->columns[i].name);
        return NULL;
    }
    Node *refused = graph_number(parts->scope->graph, 0);
    for (size_t l = 0; l < parts->lines->len; l++) {
        const Line *line = line_at(parts, l);
        const Entry *entry = line->term->key->entry;
        if (line->stage == STAGE_LIKELIHOOD)
            continue;
        if (line->stage == STAGE_LATE_PRIOR || !term_is_constraint(line->term)) {
            entry_fail(entry, error, "the prior cannot be drawn from directly, since `%s` in [prior] %s", entry->key,
                       line->stage == STAGE_LATE_PRIOR ? "needs a plugin" : "is no constraint; move it into [params]");
            return NULL;
        }
        refused = add(parts->scope->graph, refused, line->term->refused);
    }
    return refused;
}
