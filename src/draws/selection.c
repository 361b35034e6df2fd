#include "draws/selection.h"

#include <math.h>
#include <string.h>

#include "base/nearest.h"
#include "draws/getdist_files.h"
#include "draws/internal.h"

bool column_answers_to(const Schema *schema, size_t column, const char *name)
{
    const Variable *variable = schema_variable_of(schema, column);
    return variable->role != ROLE_WARMUP_STATISTIC &&
           (g_str_equal(schema->columns[column].name, name) || g_str_equal(variable->name, name));
}

static bool names_a_quantity(const GPtrArray *runs, const char *word)
{
    for (guint r = 0; r < runs->len; r++) {
        const Schema *schema = ((const Samples *)runs->pdata[r])->schema;
        for (size_t c = 0; c < schema->column_count; c++)
            if (column_answers_to(schema, c, word))
                return true;
    }
    return false;
}

static bool looks_like_a_run(const char *word)
{
    g_autoptr(GPtrArray) chains = getdist_chain_files(word);
    return chains->len || g_file_test(word, G_FILE_TEST_IS_REGULAR) || (strpbrk(word, "./") && !strchr(word, '['));
}

/* The run's name after the last `depth` of its folders. */
static char *name_with_folders(const Samples *run, size_t depth)
{
    g_autofree char *absolute = g_canonicalize_filename(run->path, NULL), *shown = g_filename_display_name(absolute);
    const char *end = strrchr(shown, '/') + 1, *start = end;
    for (; depth && start > shown + 1; depth--)
        start = (const char *)memrchr(shown, '/', (size_t)(start - 1 - shown)) + 1;
    return g_strdup_printf("%.*s%s", (int)(end - start), start, run->name);
}

static bool has_namesake(const GPtrArray *runs, size_t run, size_t depth)
{
    g_autofree char *own = name_with_folders(runs->pdata[run], depth);
    for (guint r = 0; r < runs->len; r++) {
        g_autofree char *other = name_with_folders(runs->pdata[r], depth);
        if (r != run && g_str_equal(own, other))
            return true;
    }
    return false;
}

static void tell_apart(GPtrArray *runs)
{
    enum { DEEPEST = 16 };
    g_autofree char **names = g_new(char *, runs->len);
    for (guint r = 0; r < runs->len; r++) {
        const Samples *run = runs->pdata[r];
        size_t depth = 0;
        while (depth < DEEPEST && has_namesake(runs, r, depth))
            depth++;
        names[r] = depth < DEEPEST ? name_with_folders(run, depth) : g_strdup_printf("%s (%u)", run->name, r + 1);
    }
    for (guint r = 0; r < runs->len; r++) {
        Samples *run = runs->pdata[r];
        g_free(run->name);
        run->name = names[r];
    }
}

GPtrArray *selection_open_runs(char ***words, double burn_in, GError **error)
{
    g_autoptr(GPtrArray) runs = g_ptr_array_new_with_free_func((GDestroyNotify)samples_close);
    for (; **words && !names_a_quantity(runs, **words) && (!runs->len || looks_like_a_run(**words)); ++*words) {
        Samples *run = samples_open(**words, burn_in, error);
        if (!run)
            return NULL;
        g_ptr_array_add(runs, run);
    }
    tell_apart(runs);
    return g_steal_pointer(&runs);
}

bool selection_fail_unknown(const Samples *const *runs, size_t count, const char *name, GError **error)
{
    g_autoptr(GPtrArray) known = g_ptr_array_new();
    for (size_t r = 0; r < count; r++)
        for (size_t c = 0; c < runs[r]->schema->column_count; c++)
            if (!g_str_equal(runs[r]->schema->columns[c].name, name))
                g_ptr_array_add(known, runs[r]->schema->columns[c].name);
    const char *nearest = nearest_name(name, (const char *const *)known->pdata, known->len);
    if (nearest)
        return fail_input(error, "there is no quantity or run called '%s'; did you mean '%s'?", name, nearest);
    return fail_input(error, "there is no quantity or run called '%s'; `mcmc-mpi summary RUN` lists the names", name);
}

typedef struct {
    SampleSource source;
    const Samples *whole;
    Schema *schema;
    GArray *columns; /* in `whole`, of each of its own */
} Selection;

static bool read_selected(SampleSource *source, Stretch stretch, double *values, GError **error)
{
    const Selection *selection = (Selection *)source;
    for (size_t done = 0; done < stretch.columns;) {
        const size_t column = stretch.first_column + done;
        const Variable *variable = schema_variable_of(selection->schema, column);
        Stretch part = stretch;
        part.first_column = g_array_index(selection->columns, size_t, column);
        part.columns = MIN(stretch.columns - done, variable->first_column + variable->length - column);
        if (!samples_read_stretch(selection->whole, part, values + done * stretch.rows, error))
            return false;
        done += part.columns;
    }
    return true;
}

static void close_selection(SampleSource *source)
{
    Selection *selection = (Selection *)source;
    schema_free(selection->schema);
    g_array_unref(selection->columns);
    g_free(selection);
}

/* Neighbouring elements of one variable. */
static void select_columns(Selection *selection, size_t first, size_t count)
{
    const Schema *schema = selection->whole->schema;
    Variable variable = *schema_variable_of(schema, first);
    g_autofree char **elements = variable.elements ? g_new0(char *, count + 1) : NULL;
    for (size_t i = 0; elements && i < count; i++)
        elements[i] = variable.elements[first - variable.first_column + i];
    variable.elements = elements;
    variable.axes = 0;
    Column *columns = schema_add(selection->schema, &variable);
    for (size_t c = first; c < first + count; c++, columns++) {
        columns->lower = schema->columns[c].lower;
        columns->upper = schema->columns[c].upper;
        columns->periodic = schema->columns[c].periodic;
        g_array_append_val(selection->columns, c);
    }
}

Samples *selection_new(const Samples *whole, char *const *names)
{
    Selection *selection = g_new(Selection, 1);
    *selection =
        (Selection){{read_selected, close_selection}, whole, schema_new(), g_array_new(FALSE, FALSE, sizeof(size_t))};
    g_autofree bool *taken = g_new0(bool, whole->quantities + 1);
    for (; *names; names++) {
        for (size_t first = 0, end = 0; first < whole->quantities; first = ++end) {
            while (end < whole->quantities && !taken[end] && column_answers_to(whole->schema, end, *names) &&
                   whole->schema->columns[end].variable == whole->schema->columns[first].variable)
                taken[end++] = true;
            if (end > first)
                select_columns(selection, first, end - first);
        }
    }
    Samples *view = g_memdup2(whole, sizeof *whole);
    view->parameters = view->quantities = selection->schema->column_count;
    if (samples_statistic(whole, "lp") >= 0)
        select_columns(selection, (size_t)samples_statistic(whole, "lp"), 1);
    view->schema = selection->schema;
    view->source = &selection->source;
    view->is_view = true;
    return view;
}
