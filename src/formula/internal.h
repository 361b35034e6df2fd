/* What the files that build a term share. */
#pragma once

#include "formula/term.h"

/* The operands of a law and its components, as they are gathered. */
typedef struct {
    Scope *scope;
    GArray *values;
    GPtrArray *syntaxes;
    Term *term;
} TermBuilder;

static inline Value *operand(const TermBuilder *builder, size_t index)
{
    return &g_array_index(builder->values, Value, index);
}

/* domains.c */

void refuse_where(TermBuilder *builder, Node *condition);

/* Finds a row that no value of the parameters can save, as in a + b * log(x) where x is negative. */
bool check_rows_defined(Scope *scope, const Syntax *syntax, const Value *value, bool allows_infinity);

/* Of the operand at `index`, which messages call `what`. */
bool check_domain(TermBuilder *builder, size_t index, Domain domain, const char *what);
bool check_law_arguments(TermBuilder *builder, const Law *law);
bool check_support(TermBuilder *builder, const Value *x, Node *outside);
