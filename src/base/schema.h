/* The named quantities of a run. A draw is a row of doubles, with a column for each element of each variable. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* A schema lists its variables in this order. */
typedef enum {
    ROLE_PARAMETER,
    ROLE_DERIVED,
    ROLE_STATISTIC,        /* sample_stats */
    ROLE_WARMUP_STATISTIC, /* stored for warm-up draws only */
} Role;

enum { MOST_AXES = 30 }; /* HDF5's limit, less `chain` and `draw` */

typedef enum { STORED_AS_DOUBLE, STORED_AS_INTEGER, STORED_AS_BOOLEAN } StoredAs;

/* Where the file keeps a variable's draws. Summaries and plots show only those in the usual place. */
typedef enum {
    PLACE_USUAL,         /* posterior or sample_stats, by its role */
    PLACE_UNCONSTRAINED, /* a part of theta that is not one of the user's own variables */
    PLACE_POINTWISE,     /* a statistic that is the log likelihood of each observation */
    PLACE_NOWHERE,       /* it reads as NaN */
    PLACE_CHECKSUM,      /* the store's own */
} Placement;

typedef struct {
    char *name;
    char *label; /* LaTeX without dollars, or NULL */
    Role role;
    Placement place;
    bool generated; /* it may be random even at a given theta, and the stopping rule does not wait for it */
    StoredAs stored_as;
    size_t length;       /* 1 for a scalar */
    char **elements;     /* a vector's `length` element labels and a NULL; NULL for a scalar */
    bool integer_labels; /* every element label is an integer */
    size_t first_column;
    /* An array of two or more axes gives these in place of `elements`. It is laid out in C's order, last index fastest,
     * and its elements are labelled "1,1", "1,2" and so on. No extent may be 0. */
    size_t axes, *shape;
} Variable;

typedef struct {
    char *name;  /* "b[2]" */
    char *label; /* LaTeX without dollars, or NULL */
    size_t variable;
    double lower, upper; /* hard bounds; infinite where there is none */
    bool periodic;       /* lower and upper are then the same place */
} Column;

typedef struct {
    Variable *variables;
    Column *columns;
    size_t variable_count, column_count;
} Schema;

Schema *schema_new(void);
Schema *schema_copy(const Schema *schema);
void schema_free(Schema *schema);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Schema, schema_free)

/* Appends a copy of `variable`, working out `length`, `first_column`, and `axes` and `shape` or else `elements`.
 * Returns its columns, unbounded, for the caller to bound; they move at the next call. */
Column *schema_add(Schema *schema, const Variable *variable);

/* Appends a variable of `source`, with its bounds. */
void schema_add_copy(Schema *schema, const Schema *source, const Variable *variable);

static inline const Variable *schema_variable_of(const Schema *schema, size_t column)
{
    return &schema->variables[schema->columns[column].variable];
}

/* The first sampled variable that the file leaves out, or NULL. */
const Variable *schema_omitted_parameter(const Schema *schema);

/* How many columns have `role` or an earlier one. */
size_t schema_columns_through(const Schema *schema, Role role);

/* Users' names and ours are apart: a parameter may be called `lp`. Each of these gives a column, or -1. The first looks
 * among the parameters and derived quantities, the second among the statistics. */
ptrdiff_t schema_find_column(const Schema *schema, const char *name);
ptrdiff_t schema_find_statistic(const Schema *schema, const char *name);

/* "a = 1.5, b[1] = -2", with every digit, for the first `count` columns. */
char *schema_format_point(const Schema *schema, const double *values, size_t count);
