#include "report/summary_table.h"

#include "draws/selection.h"

static void row_clear(gpointer row)
{
    g_free(((TableRow *)row)->columns);
}

/* Adds the columns that answer to `name`, or else those of `role`. Returns whether there are any. */
static bool add_rows(SummaryTable *table, GHashTable *places, const char *name, Role role)
{
    bool found = false;
    for (guint s = 0; s < table->summaries->len; s++) {
        const Samples *samples = ((const Summary *)table->summaries->pdata[s])->samples;
        for (size_t c = 0; c < samples->quantities; c++) {
            if (name ? !column_answers_to(samples->schema, c, name)
                     : schema_variable_of(samples->schema, c)->role != role)
                continue;
            found = true;
            char *key = samples->schema->columns[c].name;
            if (!g_hash_table_contains(places, key)) {
                const TableRow row = {samples->schema, c, g_new(ptrdiff_t, table->summaries->len)};
                for (guint other = 0; other < table->summaries->len; other++)
                    row.columns[other] = -1;
                g_hash_table_insert(places, key, GSIZE_TO_POINTER(table->rows->len));
                g_array_append_val(table->rows, row);
            }
            TableRow *row = &g_array_index(table->rows, TableRow, GPOINTER_TO_SIZE(g_hash_table_lookup(places, key)));
            row->columns[s] = (ptrdiff_t)c;
            if (!row->schema->columns[row->column].label && samples->schema->columns[c].label)
                *row = (TableRow){samples->schema, c, row->columns};
        }
    }
    return found;
}

SummaryTable *summary_table_new(const GPtrArray *runs, char *const *names, char *const *legends, const double *levels,
                                size_t level_count, GError **error)
{
    static const double one_level = 0.68;
    const bool is_narrow = runs->len > 1 && !level_count;
    g_autoptr(SummaryTable) table = g_new(SummaryTable, 1);
    *table = (SummaryTable){g_ptr_array_new_with_free_func((GDestroyNotify)summary_free), legends,
                            g_array_new(FALSE, FALSE, sizeof(TableRow))};
    g_array_set_clear_func(table->rows, row_clear);
    for (guint r = 0; r < runs->len; r++) {
        Summary *summary =
            summary_new(runs->pdata[r], names, is_narrow ? &one_level : levels, level_count + is_narrow, error);
        if (!summary)
            return NULL;
        g_ptr_array_add(table->summaries, summary);
    }
    g_autoptr(GHashTable) places = g_hash_table_new(g_str_hash, g_str_equal);
    for (Role role = ROLE_PARAMETER; !*names && role <= ROLE_DERIVED; role++)
        add_rows(table, places, NULL, role);
    for (; *names; names++)
        if (!add_rows(table, places, *names, 0) &&
            !selection_fail_unknown((const Samples *const *)runs->pdata, runs->len, *names, error))
            return NULL;
    return g_steal_pointer(&table);
}

void summary_table_free(SummaryTable *table)
{
    g_array_unref(table->rows);
    g_ptr_array_unref(table->summaries);
    g_free(table);
}

char *summary_table_heading(const SummaryTable *table, size_t run)
{
    const Summary *summary = table->summaries->pdata[run];
    const bool renamed = table->legends && run < g_strv_length((char **)table->legends);
    g_autofree char *name = g_utf8_make_valid(renamed ? table->legends[run] : summary->samples->name, -1);
    return g_strconcat(name, summary->converged ? "" : " (not converged)", NULL);
}
