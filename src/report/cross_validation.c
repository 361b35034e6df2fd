#include "report/cross_validation.h"

#include <string.h>

#include "draws/digits.h"
#include "draws/notes.h"
#include "numeric/dense.h"
#include "predict/loo.h"
#include "report/estimate_json.h"
#include "report/grid.h"
#include "stats/autocovariance.h"
#include "stats/sort.h"

/* Below this the models predict alike, and the error of the difference is itself unreliable (Sivula and others 2020).
 */
#define SMALL_DIFFERENCE 4.0

typedef struct {
    char *path;
    Loo *loo;
    double total, error;
} Contender;

static void contender_clear(void *pointer)
{
    Contender *contender = pointer;
    g_free(contender->path);
    loo_free(contender->loo);
}

static int best_first(const void *a, const void *b)
{
    const double first = ((const Contender *)a)->total, second = ((const Contender *)b)->total;
    return (first < second) - (first > second);
}

static double *numbers_of(const GArray *array)
{
    return (double *)(void *)array->data;
}

static double sum_with_error(const double *values, size_t count, double *error)
{
    g_autofree double *centred = dense_copy(values, count);
    const double mean = subtract_mean(centred, count);
    *error = sqrt(dense_dot(centred, centred, count));
    return mean * (double)count;
}

/* Subtracts the best's scores, pairing observations by their values where they come in another order. */
static bool subtract_part(const LooPart *ours, const LooPart *theirs, const double *best, double *scores)
{
    const size_t count = ours->count;
    const bool is_comparable = ours->observed && theirs->observed && g_str_equal(ours->name, theirs->name);
    if (!is_comparable || !memcmp(ours->observed, theirs->observed, count * sizeof(double))) {
        for (size_t i = 0; i < count; i++)
            scores[i] -= best[i];
        return true;
    }
    g_autofree double *sorted = dense_new(2 * count);
    g_autofree uint32_t *order = g_new(uint32_t, 2 * count);
    sort_values(ours->observed, count, sorted, order);
    sort_values(theirs->observed, count, sorted + count, order + count);
    for (size_t i = 0; i < count; i++) {
        if (sorted[i] != sorted[count + i])
            return false;
        scores[order[i]] -= best[order[count + i]];
    }
    return true;
}

/* The first part of that name, or else of that subject, that is as long as `part` and not yet paired. */
static const LooPart *find_counterpart(const Loo *loo, const bool *paired, const LooPart *part, bool by_subject)
{
    for (guint p = 0; p < loo->parts->len; p++) {
        const LooPart *other = &g_array_index(loo->parts, LooPart, p);
        if (!paired[other->first] && other->count == part->count &&
            (by_subject ? g_str_equal(other->subject, part->subject) : g_str_equal(other->name, part->name)))
            return other;
    }
    return NULL;
}

/* The error of the difference, which is far below that of either score since they share their observations. */
static bool difference_error(const Contender *best, const Contender *other, double *result, GError **error)
{
    const size_t count = best->loo->scores->len;
    if (other->loo->scores->len != count)
        return fail_input(error, "%s has %zu observations and %s has %u; models can only be compared on the same ones",
                          best->path, count, other->path, other->loo->scores->len);
    g_autofree double *differences = dense_copy(numbers_of(other->loo->scores), count);
    const double *best_scores = numbers_of(best->loo->scores);
    g_autofree bool *ours_paired = g_new0(bool, count), *theirs_paired = g_new0(bool, count);
    /* Names go first, since `log(a.y)` and `log(b.y)` share a subject. */
    for (int by_subject = 0; by_subject < 2; by_subject++) {
        for (guint p = 0; p < other->loo->parts->len; p++) {
            const LooPart *ours = &g_array_index(other->loo->parts, LooPart, p);
            const LooPart *theirs = find_counterpart(best->loo, theirs_paired, ours, by_subject);
            if (!theirs || ours_paired[ours->first])
                continue;
            if (!subtract_part(ours, theirs, best_scores + theirs->first, differences + ours->first))
                return fail_input(
                    error,
                    "%s and %s have different values of %s; models can only be compared on the same observations",
                    best->path, other->path, ours->name);
            memset(ours_paired + ours->first, true, ours->count);
            memset(theirs_paired + theirs->first, true, ours->count);
        }
    }
    /* What has no namesake goes by position. */
    for (size_t i = 0, next = 0; i < count; i++) {
        while (next < count && theirs_paired[next])
            next++;
        if (!ours_paired[i])
            differences[i] -= best_scores[next++];
    }
    sum_with_error(differences, count, result);
    return true;
}

static json_t *describe_shapes(const Contender *contender, json_t *notes)
{
    const Loo *loo = contender->loo;
    const double limit = loo_shape_limit(loo);
    json_int_t above = 0;
    for (guint i = 0; i < loo->shapes->len; i++)
        above += numbers_of(loo->shapes)[i] > limit;
    g_autofree char *worst = g_utf8_make_valid(loo->worst, -1);
    if (above)
        json_array_append_new(
            notes, json_sprintf("%s: the score is unreliable, and likely too high. Pareto k is above %.2g for %lld of "
                                "the observations, and highest for %s. These sway the fit too much to be left out by "
                                "reweighting: they are outliers, or each has parameters of its own.",
                                contender->path, limit, above, worst));
    return json_pack("{s:f, s:I, s:o, s:s}", "limit", limit, "above_limit", above, "highest",
                     json_from_double(loo->worst_shape), "highest_at", worst);
}

static json_t *describe(const Contender *contender, const Contender *best, double error, bool pointwise, json_t *notes)
{
    const Loo *loo = contender->loo;
    const size_t count = loo->scores->len;
    json_t *run = json_pack("{s:s, s:o, s:o, s:o, s:I, s:I, s:o}", "run", contender->path, "elpd_loo",
                            json_estimate(contender->total, contender->error), "elpd_diff",
                            json_estimate(contender->total - best->total, error), "p_loo",
                            json_from_double(loo->parameters), "observations", (json_int_t)count, "draws",
                            (json_int_t)loo->draws, "pareto_k", describe_shapes(contender, notes));
    if (pointwise)
        json_object_set_new(run, "pointwise",
                            json_pack("{s:o, s:o}", "elpd_loo", json_numbers(numbers_of(loo->scores), count),
                                      "pareto_k", json_numbers(numbers_of(loo->shapes), count)));
    for (guint n = 0; n < loo->notes->len; n++)
        json_array_append_new(notes, json_sprintf("%s: %s", contender->path, (char *)loo->notes->pdata[n]));
    return run;
}

json_t *cross_validation_new(char *const *paths, bool pointwise, GError **error)
{
    g_autoptr(GArray) contenders = g_array_new(FALSE, FALSE, sizeof(Contender));
    g_array_set_clear_func(contenders, contender_clear);
    for (char *const *path = paths; *path; path++) {
        Contender contender = {.loo = loo_new(*path, error)};
        if (!contender.loo)
            return NULL;
        contender.path = g_utf8_make_valid(*path, -1);
        contender.total =
            sum_with_error(numbers_of(contender.loo->scores), contender.loo->scores->len, &contender.error);
        g_array_append_val(contenders, contender);
    }
    g_array_sort(contenders, best_first);
    g_autoptr(json_t) runs = json_array(), notes = json_array();
    const Contender *best = &g_array_index(contenders, Contender, 0);
    for (const Contender *contender = best; contender < best + contenders->len; contender++) {
        double difference = 0;
        if (contender != best && !difference_error(best, contender, &difference, error))
            return NULL;
        json_array_append_new(runs, describe(contender, best, difference, pointwise, notes));
    }
    return json_pack("{s:O, s:O}", "runs", runs, "notes", notes);
}

static char *state_verdict(const json_t *best, const json_t *second)
{
    const char *winner = json_string_value(json_object_get(best, "run"));
    const char *loser = json_string_value(json_object_get(second, "run"));
    const double lead = -json_figure(second, "elpd_diff", "value"), error = json_figure(second, "elpd_diff", "error");
    if (lead < SMALL_DIFFERENCE)
        return g_strdup_printf("%s and %s predict about equally well: a difference below %g is small.", winner, loser,
                               SMALL_DIFFERENCE);
    if (lead <= 2 * error)
        return g_strdup_printf("%s and %s are level, within the errors.", winner, loser);
    return g_strdup_printf("%s predicts better than %s, by %.1f standard errors.", winner, loser, lead / error);
}

void cross_validation_print(const json_t *comparison, FILE *out)
{
    const json_t *runs = json_object_get(comparison, "runs"), *notes = json_object_get(comparison, "notes");
    g_autoptr(Grid) grid =
        grid_new((const char *[]){"run", "elpd_loo", "difference", "p_loo", "highest k", "k too high", NULL});
    for (size_t r = 0; r < json_array_size(runs); r++) {
        const json_t *run = json_array_get(runs, r);
        grid_take(grid, g_strdup(json_string_value(json_object_get(run, "run"))));
        grid_take(grid, g_strdup_printf("%.1f +/- %.1f", json_figure(run, "elpd_loo", "value"),
                                        json_figure(run, "elpd_loo", "error")));
        grid_take(grid,
                  r ? format_with_error(json_figure(run, "elpd_diff", "value"), json_figure(run, "elpd_diff", "error"))
                    : g_strdup("0"));
        grid_take(grid, format_fixed(json_to_double(json_object_get(run, "p_loo")), 1));
        grid_take(grid, format_fixed(json_figure(run, "pareto_k", "highest"), 2));
        grid_take(grid, g_strdup_printf("%.0f of %lld", json_figure(run, "pareto_k", "above_limit"),
                                        json_integer_value(json_object_get(run, "observations"))));
    }
    grid_print(grid, out);
    fputc('\n', out);
    g_autofree char *verdict =
        json_array_size(runs) > 1 ? state_verdict(json_array_get(runs, 0), json_array_get(runs, 1)) : NULL;
    if (verdict)
        print_paragraph("", verdict, out);
    print_paragraph("",
                    "elpd_loo sums the log density of each observation, as predicted from all the others; higher is "
                    "better. p_loo is the effective number of parameters.",
                    out);
    for (size_t n = 0; n < json_array_size(notes); n++)
        print_paragraph("", json_string_value(json_array_get(notes, n)), out);
}
