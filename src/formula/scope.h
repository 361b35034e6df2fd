/* The names of a config, and what they stand for. */
#pragma once

#include "formula/ir/graph.h"
#include "formula/syntax/parse.h"
#include "table/data.h"

/* The distinct values of a column, sorted, as the elements of a vector declared over it. */
typedef struct {
    const DataArray *column; /* or NULL, if they come from an expression */
    size_t count;
    char **names;
    double *numbers; /* NULL for text */
    bool are_integers;
} Labels;

/* What an expression comes to. */
typedef struct {
    Node *node; /* NULL for quoted text */
    DataShape shape;
    size_t length, columns; /* all its elements; those in a row of a matrix */
    const Labels *labels;   /* or NULL */
    const DataArray *rows;  /* if its elements are the rows of a file: an array from that file */
    const DataArray *array; /* if it is data as it was read */
    const char *text;
    const DataArray *origin; /* the column that its elements are taken from, perhaps with an offset, as in t - 1 */
} Value;

typedef enum { SYMBOL_DATA, SYMBOL_DEFINITION, SYMBOL_FUNCTION, SYMBOL_INPUT } SymbolKind;

typedef struct Symbol Symbol;
struct Symbol {
    SymbolKind kind;
    char *name;
    char *label; /* LaTeX without dollars, or NULL */
    const char *section;
    const Entry *entry;
    const Syntax *key, *body; /* NULL for data and for what plugins derive */
    const DataArray *array;
    Value value;
    bool known, busy;
    bool used;        /* it shapes the posterior or its derived quantities */
    Symbol *weights;  /* for a dirichlet: what is sampled in its place */
    Symbol *namesake; /* columns may share a name, with each other and with one other symbol */
};

/* A use of an index on a table's column. */
typedef struct {
    const Syntax *syntax;
    const DataArray *rows;
    Symbol *key;  /* the column that named the rows; or NULL, and then */
    Node *places; /* the positions, from 0 */
} Lookup;

typedef struct Scope {
    Graph *graph;
    GPtrArray *symbols; /* in the order declared */
    GHashTable *names, *functions;
    GHashTable *labels; /* by column, or by node */
    GPtrArray *trees;   /* all that was parsed */
    GPtrArray *open;    /* the symbols being worked out, outermost first */
    GArray *lookups;    /* Lookup */
    size_t steps, depth;
    unsigned integrals; /* that enclose the current expression */
    bool marks_use;
    struct Trace *trace;     /* while data is kept from being folded, for a Jacobian */
    const struct Scope *fit; /* if this is a fitted model on other data (new_data.h) */
    GHashTable *summaries, *summary_counts;
    GError **error; /* where every function that takes the scope reports */
} Scope;

/* Declares all of `data`, which must outlive the scope. */
Scope *scope_new(const Data *data, GError **error);
void scope_free(Scope *scope);

/* The scope owns the result. */
const Syntax *scope_parse(Scope *scope, const Entry *entry, const char *text);

/* Declares `name = ...`, `name[extent] = ...` or `name(arguments) = ...`. */
Symbol *scope_define(Scope *scope, const char *section, const Entry *entry);

/* Declares a name whose value the caller fills in. */
Symbol *scope_declare(Scope *scope, const char *section, const Entry *entry, const char *name);

/* What a SYNTAX_NAME stands for. Sets `*symbol` to NULL if nothing does; fails if several things do. */
bool scope_find(Scope *scope, const Syntax *name, Symbol **symbol);

/* Fails with the nearest known name. */
bool scope_fail_unknown(Scope *scope, const Syntax *name);

/* The column called `name` in the table of `column`, or NULL. */
Symbol *scope_sibling(Scope *scope, const DataArray *column, const char *name);

/* Reads the argument keyword=yes or keyword=no of a call, if it is there. */
bool scope_flag(Scope *scope, const Syntax *call, const char *keyword, bool *flag);

/* Bad input, with a caret. Returns false. */
bool scope_fail(Scope *scope, const Syntax *where, const char *format, ...) G_GNUC_PRINTF(3, 4);

static inline Value value_scalar(Node *node)
{
    return (Value){.node = node, .shape = DATA_SCALAR, .length = 1, .columns = 1};
}

static inline Value value_vector(Node *node, size_t length)
{
    return (Value){.node = node, .shape = DATA_VECTOR, .length = length, .columns = 1};
}

/* "one number", "a vector of 12 elements", "a 3 by 4 matrix" */
char *value_describe(const Value *value);

/* " (radon.csv, line 17)", " (element 3)", or nothing for a scalar. */
char *value_locate(const Value *value, size_t index);
