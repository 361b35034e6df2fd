#include "predict/loo.h"

#include <math.h>
#include <string.h>

#include "draws/notes.h"
#include "formula/ir/rows.h"
#include "numeric/dense.h"
#include "numeric/pareto.h"
#include "predict/internal.h"
#include "stats/split_chains.h"
#include "store/arrays.h"

/* Observations are taken in blocks, with all their draws. Larger blocks gain little. */
enum { BLOCK_VALUES = 1 << 23 };

typedef struct {
    Loo *loo;
    const char *path;
    Psis *psis;
} Scorer;

static size_t block_rows(size_t rows, size_t values_in_row)
{
    return CLAMP(BLOCK_VALUES / values_in_row, 1, rows);
}

/* Of the mean, from split chains. */
static double effective_share(double *values, size_t chains, size_t draws)
{
    const size_t half = draws / 2;
    for (size_t h = 0; h < 2 * chains; h++)
        memmove(values + h * half, values + h / 2 * draws + h % 2 * (draws - half), half * sizeof *values);
    g_auto(SplitChains) halves = split_chains_new(2 * chains, half);
    split_chains_centre(&halves, values);
    const double share = split_chains_ess(&halves, values) / (double)(chains * draws);
    return isfinite(share) ? share : 1;
}

/* The mean over the posterior's quantities, as ArviZ takes it. It only sets the length of the tails. */
static bool find_efficiency(const char *path, double *efficiency, GError **error)
{
    g_autoptr(GPtrArray) arrays = draw_arrays_open(path, "posterior", error);
    double sum = 0, count = 0;
    for (guint a = 0; arrays && a < arrays->len; a++) {
        const DrawArray *array = arrays->pdata[a];
        const size_t draws = array->chains * array->draws;
        if (array->chains == 1 || array->draws < (size_t)2 * SHORTEST_HALF)
            continue;
        const size_t rows = block_rows(array->rows, draws * array->row_length), elements = rows * array->row_length;
        g_autofree double *values = dense_new(elements * draws);
        if (!draw_array_read(array, 0, rows, values, error))
            return false;
        const double weight = (double)array->rows / (double)rows; /* the first block speaks for a long vector */
        for (size_t e = 0; e < elements; e++)
            sum += weight * effective_share(values + e * draws, array->chains, array->draws);
        count += weight * (double)elements;
    }
    *efficiency = count > 0 ? sum / count : 1;
    return arrays;
}

static void add_part(Loo *loo, const char *name, const char *subject, size_t count, const Node *observed)
{
    const LooPart part = {g_strdup(name), g_strdup(subject ? subject : name), loo->scores->len, count,
                          observed ? dense_new(count) : NULL};
    for (size_t i = 0; observed && i < count; i++)
        part.observed[i] = node_at(observed, i);
    g_array_append_val(loo->parts, part);
}

/* Scores `count` elements of the newest part, from `first` on. */
static bool score(const Scorer *scorer, const Value *shape, size_t first, size_t count, const double *values,
                  GError **error)
{
    Loo *loo = scorer->loo;
    for (size_t i = 0; i < count; i++) {
        const PsisResult result = psis_run(scorer->psis, values + i * loo->draws);
        if (!loo->worst || !(result.shape <= loo->worst_shape)) {
            g_autofree char *place = value_locate(shape, first + i);
            g_free(loo->worst);
            loo->worst = g_strconcat(g_array_index(loo->parts, LooPart, loo->parts->len - 1).name, place, NULL);
            loo->worst_shape = result.shape;
        }
        if (isnan(result.left_out))
            return fail_input(error, "%s: the log likelihood of %s is not finite at every draw", scorer->path,
                              loo->worst);
        g_array_append_val(loo->scores, result.left_out);
        g_array_append_val(loo->shapes, result.shape);
        loo->parameters += result.left_in - result.left_out;
    }
    return true;
}

static bool score_array(const Scorer *scorer, const DrawArray *array, GError **error)
{
    const size_t draws = array->chains * array->draws, step = block_rows(array->rows, draws * array->row_length);
    if (draws != scorer->loo->draws)
        return fail_input(error, "%s: the log likelihoods have different numbers of draws", scorer->path);
    const Value shape = value_vector(NULL, array->rows * array->row_length);
    add_part(scorer->loo, array->name, NULL, shape.length, NULL);
    g_autofree double *values = g_new(double, (step * array->row_length * draws));
    for (size_t first = 0; first < array->rows; first += step) {
        const size_t rows = MIN(step, array->rows - first);
        if (!draw_array_read(array, first, rows, values, error) ||
            !score(scorer, &shape, first * array->row_length, rows * array->row_length, values, error))
            return false;
    }
    return true;
}

/* Its elements cannot be had apart, so each block goes through all of them. */
static bool collect_multi_normal(Batch *batch, Observable *observable, size_t draws, size_t first, size_t count,
                                 double *values, GError **error)
{
    g_autofree double *scratch = dense_new(observable->length);
    for (size_t draw = 0; draw < draws; draw++) {
        if (!batch_seek(batch, draw, error))
            return false;
        const Elements scores = observable_score(observable, batch, scratch);
        for (size_t i = 0; i < count; i++)
            values[i * draws + draw] = element_at(scores, first + i);
    }
    return true;
}

static bool collect_block(Fit *fit, Observable *observable, size_t first, size_t count, double *values, GError **error)
{
    Graph *graph = target_scope(fit->target)->graph;
    g_autoptr(GPtrArray) nodes = g_ptr_array_new();
    if (observable_is_multi_normal(observable))
        observable_want_scores(observable, nodes);
    else
        g_ptr_array_add(nodes, graph_take(graph, observable->term->pointwise, graph_range(graph, first, count)));
    g_autoptr(Batch) batch = batch_new(fit, FROM_POSTERIOR, nodes, error);
    return batch && (observable_is_multi_normal(observable)
                         ? collect_multi_normal(batch, observable, fit_draws(fit), first, count, values, error)
                         : batch_collect(batch, nodes->pdata[0], count, values, error));
}

static bool score_observable(const Scorer *scorer, Fit *fit, Observable *observable, GError **error)
{
    const size_t draws = fit_draws(fit), total = observable->scores, step = block_rows(total, draws);
    const Value shape = total == observable->length ? observable->term->shape : value_scalar(NULL);
    add_part(scorer->loo, observable->name, observable->term->jacobian_by, total, observable->observed);
    g_autofree double *values = g_new(double, (step * draws));
    for (size_t done = 0; done < total; done += step) {
        /* The last block reaches back to be as long as the others, so that it shares their compiled code. */
        const size_t first = MIN(done, total - step), known = done - first;
        if (!collect_block(fit, observable, first, step, values, error) ||
            !score(scorer, &shape, done, step - known, values + known * draws, error))
            return false;
    }
    return true;
}

static bool start(Scorer *scorer, size_t draws, GError **error)
{
    double efficiency;
    if (draws < 2)
        return fail_input(error, "%s has too few draws to leave observations out", scorer->path);
    if (!find_efficiency(scorer->path, &efficiency, error))
        return false;
    scorer->loo->draws = draws;
    scorer->psis = psis_new(draws, efficiency);
    return true;
}

static bool score_arrays(Scorer *scorer, const GPtrArray *arrays, GError **error)
{
    const DrawArray *first = arrays->pdata[0];
    bool scored = start(scorer, first->chains * first->draws, error);
    for (guint a = 0; scored && a < arrays->len; a++)
        scored = score_array(scorer, arrays->pdata[a], error);
    return scored;
}

/* Leaves the Loo empty if no line lists observations. */
static bool score_terms(Scorer *scorer, const Samples *run, GError **error)
{
    g_autoptr(Fit) fit = fit_open(run, error);
    if (!fit)
        return false;
    g_autoptr(GPtrArray) observables = observables_find(fit, scorer->loo->notes);
    bool scored = !observables->len || start(scorer, fit_draws(fit), error);
    for (guint o = 0; scored && o < observables->len; o++)
        scored = score_observable(scorer, fit, observables->pdata[o], error);
    return scored;
}

/* The name that Stan's users give to their own pointwise log likelihood, and R's loo looks for. */
static GPtrArray *open_log_lik(const char *path, GError **error)
{
    GPtrArray *arrays = draw_arrays_open(path, "posterior", error);
    for (guint a = arrays ? arrays->len : 0; a--;)
        if (!g_str_equal(((const DrawArray *)arrays->pdata[a])->name, "log_lik"))
            g_ptr_array_remove_index(arrays, a);
    return arrays;
}

static bool score_file(Scorer *scorer, GError **error)
{
    g_autoptr(Samples) run = NULL;
    if (path_is_run(scorer->path) &&
        !((run = samples_open(scorer->path, NAN, error)) && samples_require_draws(run, error)))
        return false;
    if (run && !g_str_equal(run->state, "converged"))
        notes_add(scorer->loo->notes, "The run has not converged.");
    g_autoptr(GPtrArray) arrays = draw_arrays_open(scorer->path, "log_likelihood", error);
    if (arrays && !arrays->len) {
        g_ptr_array_unref(arrays);
        arrays = open_log_lik(scorer->path, error);
    }
    if (!arrays || (arrays->len ? !score_arrays(scorer, arrays, error)
                                : run && run_has_terms(run) && !score_terms(scorer, run, error)))
        return false;
    return scorer->loo->scores->len ||
           fail_input(error,
                      "%s has no log likelihood for each observation. That comes from a line such as `y = normal(mu, "
                      "sigma)` in [likelihood], or from a vector `log_lik` that a plugin derives or Stan generates.",
                      scorer->path);
}

static void part_clear(gpointer pointer)
{
    LooPart *part = pointer;
    FREE_ALL(part->name, part->subject, part->observed);
}

Loo *loo_new(const char *path, GError **error)
{
    g_autoptr(Loo) loo = g_new(Loo, 1);
    *loo = (Loo){.parts = g_array_new(FALSE, FALSE, sizeof(LooPart)),
                 .scores = g_array_new(FALSE, FALSE, sizeof(double)),
                 .shapes = g_array_new(FALSE, FALSE, sizeof(double)),
                 .notes = g_ptr_array_new_with_free_func(g_free)};
    g_array_set_clear_func(loo->parts, part_clear);
    Scorer scorer = {loo, path};
    const bool scored = score_file(&scorer, error);
    g_clear_pointer(&scorer.psis, psis_free);
    return scored ? g_steal_pointer(&loo) : NULL;
}

void loo_free(Loo *loo)
{
    g_array_unref(loo->parts);
    g_array_unref(loo->scores);
    g_array_unref(loo->shapes);
    g_ptr_array_unref(loo->notes);
    FREE_ALL(loo->worst, loo);
}

double loo_shape_limit(const Loo *loo)
{
    return fmin(1 - 1 / log10((double)loo->draws), PARETO_SHAPE_LIMIT);
}
