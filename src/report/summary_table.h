/* The constraints of one run or of several, side by side. */
#pragma once

#include "report/summary.h"

/* One quantity, with its column in each summary, or -1. */
typedef struct {
    const Schema *schema; /* of the first that has it, or of the first that has a label for it */
    size_t column;
    ptrdiff_t *columns;
} TableRow;

typedef struct {
    GPtrArray *summaries; /* all at the same levels */
    char *const *legends; /* in place of the runs' names; it may be NULL, or end early */
    GArray *rows;
} SummaryTable;

/* Of the quantities in `names`, which ends with NULL, or of all if it is empty. The runs must outlive it. */
SummaryTable *summary_table_new(const GPtrArray *runs, char *const *names, char *const *legends, const double *levels,
                                size_t level_count, GError **error);
void summary_table_free(SummaryTable *table);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SummaryTable, summary_table_free)

/* A run's legend or name, with a warning if it has not converged. */
char *summary_table_heading(const SummaryTable *table, size_t run);

void summary_table_print_text(const SummaryTable *table, FILE *out);
void summary_table_print_csv(const SummaryTable *table, FILE *out);
void summary_table_print_latex(const SummaryTable *table, FILE *out);
json_t *summary_table_to_json(const SummaryTable *table);
