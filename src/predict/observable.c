#include <math.h>
#include <string.h>

#include "draws/notes.h"
#include "formula/ir/special.h"
#include "numeric/dense.h"
#include "predict/internal.h"

static Node *operand_node(const Observable *observable, size_t index)
{
    return observable->term->operands->pdata[index];
}

static Node *left_side(const Observable *observable)
{
    return operand_node(observable, observable->term->operands->len - 1);
}

/* The left side as it was typed, in the characters that netCDF allows. */
static char *variable_name(const Term *term, GHashTable *taken)
{
    GString *name = g_string_new(term->key->entry->key);
    g_string_replace(name, "`", "", 0);
    g_string_replace(name, "/", "\u2215", 0);
    g_strdelimit(name->str, "\t", ' ');
    if (!g_ascii_isalnum(*name->str) && *name->str != '_' && !(*name->str & 0x80))
        g_string_prepend_c(name, '_');
    while (!g_hash_table_add(taken, g_strdup(name->str)))
        g_string_append_c(name, '_');
    return g_string_free(name, FALSE);
}

static Observable *observable_new(const Fit *fit, const Term *term, size_t number, GHashTable *taken)
{
    Graph *graph = target_scope(fit->target)->graph;
    Observable *observable = g_new(Observable, 1);
    *observable = (Observable){term,
                               variable_name(term, taken),
                               number,
                               term->shape.length,
                               {term->shape.length / term->shape.columns, term->shape.columns}};
    const bool is_lacking = fit->unobserved && g_hash_table_contains(fit->unobserved, term->key->entry->key);
    observable->scores = is_lacking                                                  ? 0
                         : term->is_joint && !observable_is_multi_normal(observable) ? 1
                                                                                     : observable->length;
    if (!term->law)
        return observable;
    observable->observed = node_is_constant(left_side(observable)) && !is_lacking ? left_side(observable) : NULL;
    observable->is_discrete = law_is_discrete(term->law);
    observable->drawer = drawer_new(graph, term, observable->length);
    return observable;
}

static void observable_free(gpointer pointer)
{
    Observable *observable = pointer;
    drawer_free(observable->drawer);
    FREE_ALL(observable->name, observable->factor, observable->precision, observable);
}

static gint compare_names(gconstpointer a, gconstpointer b)
{
    return strcmp((*(Observable *const *)a)->name, (*(Observable *const *)b)->name);
}

GPtrArray *observables_find(const Fit *fit, GPtrArray *notes)
{
    GPtrArray *observables = g_ptr_array_new_with_free_func(observable_free);
    g_autoptr(GHashTable) taken = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_hash_table_add(taken, g_strdup("chain"));
    g_hash_table_add(taken, g_strdup("draw"));
    g_autoptr(GPtrArray) terms = target_likelihood_terms(fit->target);
    for (guint t = 0; t < terms->len; t++) {
        const Term *term = terms->pdata[t];
        if (term->law ? term->law->distribution->family != FAMILY_FLAT : term->shape.shape != DATA_SCALAR)
            g_ptr_array_add(observables, observable_new(fit, term, t + 1, taken));
        else if (notes && !node_is_constant(term->smooth))
            notes_add(notes, "`%s` is left out, since it is one number and no list of observations.",
                      term->key->entry->key);
    }
    for (guint o = 0; notes && o < observables->len; o++)
        if (!((const Observable *)observables->pdata[o])->scores)
            notes_add(notes, "The new data has no `%s`, which is therefore predicted but not scored.",
                      ((const Observable *)observables->pdata[o])->name);
    if (notes && fit->target->plugins && observables->len)
        notes_add(notes, "What the plugins add to the likelihood is left out, since it is no list of observations.");
    g_ptr_array_sort(observables, compare_names);
    return observables;
}

void observable_want_draws(const Observable *observable, GPtrArray *nodes)
{
    for (size_t k = 0; observable->drawer && k + 1 < observable->term->operands->len; k++)
        g_ptr_array_add(nodes, operand_node(observable, k));
}

void observable_want_scores(const Observable *observable, GPtrArray *nodes)
{
    if (observable->scores && observable_is_multi_normal(observable))
        g_ptr_array_extend(nodes, observable->term->operands, NULL, NULL);
    else if (observable->scores)
        g_ptr_array_add(nodes, observable->term->pointwise);
}

/* Leaves the Cholesky factor or the inverse of the covariance in `*matrix`, where that of fixed data stays. */
static void transform_covariance(const Observable *observable, Batch *batch, bool (*transform)(double *, size_t),
                                 double **matrix)
{
    const Node *node = operand_node(observable, LAW_ARGUMENTS + 1);
    const size_t dim = observable->length;
    if (*matrix && node_is_constant(node))
        return;
    *matrix = *matrix ? *matrix : dense_new(dim * dim);
    const Elements covariance = batch_values(batch, node);
    for (size_t i = 0; i < dim; i++)
        for (size_t j = 0; j < dim; j++)
            (*matrix)[i * dim + j] = (element_at(covariance, i * dim + j) + element_at(covariance, j * dim + i)) / 2;
    const bool is_positive = transform(*matrix, dim);
    for (size_t i = 0; !is_positive && i < dim * dim; i++)
        (*matrix)[i] = NAN;
}

static void draw_multi_normal(Observable *observable, Batch *batch, Random *random, double *values)
{
    const size_t dim = observable->length;
    const Elements mean = batch_values(batch, operand_node(observable, LAW_ARGUMENTS));
    transform_covariance(observable, batch, dense_cholesky, &observable->factor);
    random_normals(random, values, dim);
    for (size_t i = dim; i--;)
        values[i] = element_at(mean, i) + dense_dot(observable->factor + i * dim, values, i + 1);
}

static bool is_plain_normal(const Observable *observable)
{
    return g_str_equal(observable->term->law->distribution->name, "normal") &&
           node_is(operand_node(observable, LAW_LOWER), -INFINITY) &&
           node_is(operand_node(observable, LAW_UPPER), INFINITY);
}

/* The same numbers as a Drawer gives, in half of the time. */
static void draw_normal(const Observable *observable, Batch *batch, Random *random, double *values)
{
    const Elements means = batch_values(batch, operand_node(observable, LAW_ARGUMENTS));
    const Elements scales = batch_values(batch, operand_node(observable, LAW_ARGUMENTS + 1));
    random_normals(random, values, observable->length);
    for (size_t i = 0; i < observable->length; i++)
        values[i] = element_at(scales, i) > 0 ? element_at(means, i) + element_at(scales, i) * values[i] : NAN;
}

void observable_draw(Observable *observable, Batch *batch, Random random, double *values)
{
    if (observable_is_multi_normal(observable)) {
        draw_multi_normal(observable, batch, &random, values);
        return;
    }
    if (is_plain_normal(observable)) {
        draw_normal(observable, batch, &random, values);
        return;
    }
    if (observable->term->is_joint) {
        drawer_draw(observable->drawer, &random, batch_inputs(batch), values);
        return;
    }
    const size_t count = observable->term->operands->len - 1;
    g_autofree Elements *operands = g_new0(Elements, count + 1);
    g_autofree double *own = dense_new(count + 1);
    for (size_t k = 0; k < count; k++)
        operands[k] = batch_values(batch, operand_node(observable, k));
    for (size_t i = 0; i < observable->length; i++) {
        for (size_t k = 0; k < count; k++)
            own[k] = element_at(operands[k], i);
        values[i] = drawer_draw_element(observable->drawer, own, &random);
    }
}

Elements observable_score(Observable *observable, Batch *batch, double *scratch)
{
    if (!observable_is_multi_normal(observable))
        return batch_values(batch, observable->term->pointwise);
    /* With P the precision and r the residual, element i given the rest is off by (P r)_i / P_ii, with the variance
     * 1 / P_ii (Sundararajan and Keerthi 2001). */
    const size_t dim = observable->length;
    const Elements mean = batch_values(batch, operand_node(observable, LAW_ARGUMENTS));
    const Elements observed = batch_values(batch, left_side(observable));
    g_autofree double *residual = dense_new(dim);
    for (size_t i = 0; i < dim; i++)
        residual[i] = element_at(observed, i) - element_at(mean, i);
    transform_covariance(observable, batch, dense_invert_symmetric, &observable->precision);
    dense_apply_transposed(observable->precision, residual, dim, dim, scratch);
    for (size_t i = 0; i < dim; i++) {
        const double precision = observable->precision[i * dim + i];
        scratch[i] = (log(precision) - square(scratch[i]) / precision) / 2 - LOG_SQRT_2PI;
    }
    return (Elements){scratch, 1};
}
