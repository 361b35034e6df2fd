/* The operators and built-in functions. */
#pragma once

#include "formula/scope.h"

bool functions_has(const Syntax *name);

/* Whether each element of the result comes from the same element of the arguments. */
bool functions_is_elementwise(const Syntax *call);

/* Fails, with the nearest, unless `name` names one. */
bool functions_check_name(Scope *scope, const Syntax *name);

/* `operands` has the syntax of each value. */
bool functions_apply(Scope *scope, const Syntax *name, const Syntax *const *operands, Value *values, size_t count,
                     Value *result);
