/* What the files of this folder share. */
#pragma once

#include "formula/check.h"
#include "formula/term.h"

/* Of a vector or a matrix that is made from fewer numbers. */
enum { MAX_ELEMENTS = 10000000 };

/* check.c. The value of a function's argument, or NULL. */
const Value *bindings_find(const Bindings *bindings, const Syntax *name);

/* labels.c */

/* The place of each element of `keys` among `labels`, or -1. */
double *find_labels(const Labels *labels, const Value *keys);
char *spell_key(const Value *keys, size_t index);

/* If the table of `value` has a row for each label, and the labels' column: puts it in their order. */
bool order_by_label(Scope *scope, const Syntax *where, const Labels *labels, Value *value);

/* index.c */

bool check_index(Scope *scope, const Syntax *syntax, const Bindings *bindings, Value *result);

/* The places in `vector`, from 0, that `index` means. `of` and `where` are their syntax. NULL after a failure. */
Node *index_places(Scope *scope, const Syntax *of, const Syntax *where, const Value *vector, const Value *index);

/* Fails if a table is indexed both by label and by position, and a number would mean a different row in each. */
bool check_lookups(Scope *scope);

/* A call of a built-in function. */
typedef struct {
    Scope *scope;
    const Syntax *name;
    const Syntax *const *operands;
    Value *values;
    size_t count;
} Call;

bool call_align(const Call *call, Value *result);

/* vectors.c. The functions that take or make whole vectors. */
typedef bool GeneralFunction(const Call *call, Value *result);
GeneralFunction call_sum, call_sd, call_length, call_extreme, call_log_sum_exp, call_cumulative_sum, call_linspace,
    call_dot, call_diagonal, call_interp;

/* The operands of a law and its components, as they are gathered. */
typedef struct {
    Scope *scope;
    GArray *values;
    GPtrArray *syntaxes;
    Term *term;
    Value categories; /* the probabilities of a categorical, if they are one vector */
} TermBuilder;

static inline Value *operand(const TermBuilder *builder, size_t index)
{
    return &g_array_index(builder->values, Value, index);
}

/* term.c */

void add_value(TermBuilder *builder, const Syntax *syntax, Value value);

/* Whether the key is `word` or word_NAME. */
bool key_is(const Syntax *key, const char *word);

/* Adds a part of the log density, for the elements where `holds`, a condition on data. */
void term_add_part(Graph *graph, Term *term, Node *part, Node *holds);

/* joint.c. Laws that tie the elements of a vector together, and categorical. */

bool build_multi_normal(TermBuilder *builder);
bool build_dirichlet(TermBuilder *builder);
bool build_categorical(TermBuilder *builder);
bool build_order(TermBuilder *builder);

/* The shares of independent gamma variables follow a dirichlet whatever their sum does. This raises the shape of the
 * sum's gamma distribution by their number, so that the density has its peak away from zero. */
void build_weights(TermBuilder *builder);

/* Adds an operand for each category. */
bool read_categories(TermBuilder *builder, Law *law);

/* Replaces observed categories by their numbers, from 1. */
bool number_categories(TermBuilder *builder, Value *x);

/* jacobian.c */

bool term_add_jacobian(Scope *scope, Term *term, const Value *left, const GPtrArray *section, bool is_prior);

/* The value of a symbol that has been checked, while `scope->trace` is set. */
bool trace_symbol(Scope *scope, Symbol *symbol, Value *value);

/* domains.c */

void refuse_where(TermBuilder *builder, Node *condition);

/* Finds a row that no value of the parameters can save, as in a + b * log(x) where x is negative. */
bool check_rows_defined(Scope *scope, const Syntax *syntax, const Value *value, bool allows_infinity);

/* Of the operand at `index`, which messages call `what`. */
bool check_domain(TermBuilder *builder, size_t index, Domain domain, const char *what);
bool check_law_arguments(TermBuilder *builder, const Law *law);
bool check_support(TermBuilder *builder, const Value *x, Node *outside);
