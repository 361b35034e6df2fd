/* A fitted model read on other data. What the parameters mean must stay as it was in the fit. */
#pragma once

#include "formula/scope.h"

/* Before anything is checked: the summaries of data become those of `fit`, vectors over a column of numbers keep its
 * labels too, and an observation may be NaN. `fit` must outlive the scope. */
void scope_follow(Scope *scope, const Scope *fit);

/* Has the definitions worked out again, but for those that are mere inputs, with the summaries as they were. */
void scope_rework(Scope *scope);

/* As functions_apply. It notes a summary of data that centres or scales, such as mean(x), or gives the fit's. */
bool functions_apply_as_fitted(Scope *scope, const Syntax *name, const Syntax *const *operands, Value *values,
                               size_t count, Value *result);
