/* Which element goes with which: labels and shapes. */
#pragma once

#include "formula/scope.h"

/* Of a vector of data. The scope owns them. */
const Labels *labels_of(Scope *scope, const Value *column);

/* The label of each element, and a NULL; NULL for a scalar. */
char **value_labels(const Value *value);

/* Finds the one shape that `values` combine to, element by element; its node is left NULL. Where a labelled vector
 * meets a table with a row for each label, the rows are put in the labels' order. `operands` has the syntax of each
 * value. */
bool values_align(Scope *scope, const Syntax *where, const Syntax *const *operands, Value *values, size_t count,
                  Value *joint);

/* Replaces two values, of which one is text, by numbers that are equal where the texts are. */
bool values_code_text(Scope *scope, const Syntax *const *operands, Value *values);

static inline bool value_is_text(const Value *value)
{
    return value->text || (value->array && value->array->levels);
}
