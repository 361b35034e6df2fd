#include "predict/predict.h"

#include <math.h>
#include <string.h>

#include "base/log.h"
#include "draws/notes.h"
#include "numeric/dense.h"
#include "predict/internal.h"
#include "store/arrays.h"

typedef enum { FILL_STORED, FILL_OBSERVED, FILL_NODE, FILL_DRAWS, FILL_SCORES } FillKind;

/* Where an array of the file gets its values. */
typedef struct {
    FillKind kind;
    DrawOrigin origin;
    size_t length;
    size_t first_column; /* in the run */
    const Node *node;
    Observable *observable;
} Filler;

typedef struct {
    Fit *fit;
    GPtrArray *observables;
    GArray *arrays, *fillers; /* FileArray and Filler, side by side */
    GPtrArray *nodes[2];      /* by origin */
    Batch *batches[2];
    ArrayFile *file;
    double *scratch;
    size_t longest, undefined;
} Prediction;

static void prediction_clear(Prediction *prediction)
{
    g_clear_pointer(&prediction->file, array_file_free);
    for (int origin = 0; origin < 2; origin++) {
        g_clear_pointer(&prediction->batches[origin], batch_free);
        g_ptr_array_unref(prediction->nodes[origin]);
    }
    g_array_unref(prediction->arrays);
    g_array_unref(prediction->fillers);
    g_ptr_array_unref(prediction->observables);
    g_free(prediction->scratch);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Prediction, prediction_clear)

static void add_array(Prediction *prediction, const char *group, Variable variable, Filler filler)
{
    const FileArray array = {group, variable, .has_draws = filler.kind != FILL_OBSERVED};
    filler.length = variable.length;
    g_array_append_val(prediction->arrays, array);
    g_array_append_val(prediction->fillers, filler);
    prediction->longest = MAX(prediction->longest, variable.length);
}

static void add_stored(Prediction *prediction)
{
    const Schema *schema = prediction->fit->run->schema;
    for (const Variable *variable = schema->variables; variable < schema->variables + schema->variable_count;
         variable++)
        if (variable->role <= ROLE_STATISTIC && variable->place == PLACE_USUAL)
            add_array(prediction, variable->role == ROLE_STATISTIC ? "sample_stats" : "posterior", *variable,
                      (Filler){FILL_STORED, .first_column = variable->first_column});
}

static bool has_unseen(const Fit *fit, const Variable *variable)
{
    for (size_t i = 0; i < variable->length; i++)
        if (fit->unseen[variable->first_column + i])
            return true;
    return false;
}

/* The prior has all that can be worked out. New data gives new groups, and derived vectors at its rows. */
static void add_quantities(Prediction *prediction, DrawOrigin origin)
{
    const Fit *fit = prediction->fit;
    const Schema *schema = fit->target->schema;
    for (const Variable *variable = schema->variables; variable < schema->variables + schema->variable_count;
         variable++) {
        const Symbol *symbol = fit_symbol(fit, variable);
        if (!symbol || !fit_can_evaluate(fit, origin, &symbol->value.node, 1, NULL))
            continue;
        if (origin == FROM_POSTERIOR &&
            (variable->role == ROLE_PARAMETER ? !has_unseen(fit, variable) : symbol->kind == SYMBOL_INPUT))
            continue;
        g_ptr_array_add(prediction->nodes[origin], symbol->value.node);
        add_array(prediction, origin == FROM_PRIOR ? "prior" : "predictions", *variable,
                  (Filler){FILL_NODE, origin, .node = symbol->value.node});
    }
}

static void add_observable(Prediction *prediction, const char *group, Filler filler)
{
    const Observable *observable = filler.observable;
    const Value *shape = &observable->term->shape;
    const bool is_score = filler.kind == FILL_SCORES, is_joint = is_score && observable->scores < observable->length;
    const size_t axes[] = {[DATA_SCALAR] = 0, [DATA_VECTOR] = 1, [DATA_MATRIX] = 2};
    const Labels *labels = is_joint ? NULL : shape->labels;
    add_array(prediction, group,
              (Variable){.name = observable->name,
                         .stored_as = observable->is_discrete && !is_score ? STORED_AS_INTEGER : STORED_AS_DOUBLE,
                         .length = is_joint ? 1 : observable->length,
                         .elements = labels ? labels->names : NULL,
                         .integer_labels = labels && labels->are_integers,
                         .axes = is_joint ? 0 : axes[shape->shape],
                         .shape = filler.observable->extents},
              filler);
}

static void plan(Prediction *prediction)
{
    const Fit *fit = prediction->fit;
    if (fit->run)
        add_stored(prediction);
    if (fit->run && fit->fitted)
        add_quantities(prediction, FROM_POSTERIOR);
    if (fit->constraints)
        add_quantities(prediction, FROM_PRIOR);
    for (guint o = 0; o < prediction->observables->len; o++) {
        Observable *observable = prediction->observables->pdata[o];
        if (observable->observed)
            add_observable(prediction, "observed_data",
                           (Filler){FILL_OBSERVED, .node = observable->observed, .observable = observable});
        for (DrawOrigin origin = 0; origin < 2 && observable->drawer; origin++) {
            if (origin == FROM_PRIOR ? !fit->constraints : !fit->run)
                continue;
            observable_want_draws(observable, prediction->nodes[origin]);
            add_observable(prediction, origin == FROM_PRIOR ? "prior_predictive" : "posterior_predictive",
                           (Filler){FILL_DRAWS, origin, .observable = observable});
        }
        if (fit->run && observable->scores) {
            observable_want_scores(observable, prediction->nodes[FROM_POSTERIOR]);
            add_observable(prediction, "log_likelihood", (Filler){FILL_SCORES, .observable = observable});
        }
    }
}

/* NULL after a failure. */
static const double *fill(Prediction *prediction, const Filler *filler, size_t draw, GError **error)
{
    double *scratch = prediction->scratch;
    if (filler->kind == FILL_STORED) {
        const double *row = fit_row(prediction->fit, draw, error);
        return row ? row + filler->first_column : NULL;
    }
    Batch *batch = prediction->batches[filler->origin];
    if (filler->kind != FILL_OBSERVED && !batch_seek(batch, draw, error))
        return NULL;
    if (filler->kind == FILL_DRAWS) {
        observable_draw(filler->observable, batch,
                        fit_random(prediction->fit, filler->origin, draw, filler->observable->number), scratch);
        size_t undefined = 0;
        for (size_t i = 0; i < filler->length; i++)
            undefined += isnan(scratch[i]) != 0;
        prediction->undefined += undefined;
        return scratch;
    }
    const Elements elements = filler->kind == FILL_SCORES ? observable_score(filler->observable, batch, scratch)
                                                          : batch_values(batch, filler->node);
    for (size_t i = 0; !elements.stride && i < filler->length; i++)
        scratch[i] = *elements.values;
    return elements.stride ? elements.values : scratch;
}

static bool write_draws(Prediction *prediction, GError **error)
{
    for (size_t draw = 0; draw < fit_draws(prediction->fit); draw++) {
        for (guint a = 0; a < prediction->fillers->len; a++) {
            const Filler *filler = &g_array_index(prediction->fillers, Filler, a);
            if (draw && filler->kind == FILL_OBSERVED)
                continue;
            const double *values = fill(prediction, filler, draw, error);
            if (!values || !array_file_append(prediction->file, a, values, filler->length, error))
                return false;
        }
    }
    return array_file_finish(prediction->file, error);
}

static void describe(const Prediction *prediction, const char *path, GPtrArray *notes)
{
    const Fit *fit = prediction->fit;
    if (fit->unseen_count) {
        const size_t first = (size_t)((const bool *)memchr(fit->unseen, true, fit->target->dim) - fit->unseen);
        notes_add(notes,
                  "The new data brings %zu parameter%s that the run lacks, such as %s. Each is drawn from its prior, "
                  "given the others.",
                  fit->unseen_count, plural((double)fit->unseen_count), fit->target->schema->columns[first].name);
    }
    if (prediction->undefined)
        notes_add(
            notes,
            "For %zu replicates an argument is out of range, such as a negative scale. They are NaN, or -1 for counts.",
            prediction->undefined);
    g_autoptr(GString) groups = g_string_new(NULL);
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint a = 0; a < prediction->arrays->len; a++) {
        const char *group = g_array_index(prediction->arrays, FileArray, a).group;
        if (g_hash_table_add(seen, (char *)group))
            g_string_append_printf(groups, "%s%s", a ? ", " : "", group);
    }
    g_autofree char *size = g_format_size(array_file_size(prediction->file));
    notes_add(notes, "Wrote %s (%s), with %zu draws: %s.", path, size, fit_draws(fit), groups->str);
}

bool predict(Fit *fit, const char *path, bool overwrite, GPtrArray *notes, GError **error)
{
    g_auto(Prediction) prediction = {fit,
                                     observables_find(fit, notes),
                                     g_array_new(FALSE, FALSE, sizeof(FileArray)),
                                     g_array_new(FALSE, FALSE, sizeof(Filler)),
                                     {g_ptr_array_new(), g_ptr_array_new()}};
    if (!prediction.observables->len)
        return fail_input(
            error, "there is nothing to predict: that takes a line such as `y = normal(mu, sigma)` in [likelihood]");
    if (fit->fitted && fit->target->plugins)
        notes_add(notes, "What the plugins derive is taken from the run; they do not see the new data.");
    plan(&prediction);
    for (DrawOrigin origin = 0; origin < 2; origin++)
        if (prediction.nodes[origin]->len &&
            !(prediction.batches[origin] = batch_new(fit, origin, prediction.nodes[origin], error)))
            return false;
    prediction.scratch = dense_new(prediction.longest);
    prediction.file = array_file_new(path, overwrite, prediction.arrays, fit->chains, fit->length, error);
    if (!prediction.file || !write_draws(&prediction, error))
        return false;
    describe(&prediction, path, notes);
    return true;
}
