/* A fitted model read on other data. What the parameters mean must stay as it was in the fit. */
#pragma once

#include "formula/scope.h"

/* Before anything is checked: the summaries of data become those of `fit`, vectors over a column of numbers keep its
 * labels too, and an observation may be NaN. `fit` must outlive the scope. */
void scope_follow(Scope *scope, const Scope *fit);

/* Gives one symbol another value, and has the definitions worked out again, with the summaries as they were. */
void scope_substitute(Scope *scope, Symbol *symbol, Value value);

/* For the result of every built-in function. Notes a summary of data that centres or scales, such as mean(x), or puts
 * the fit's in its place. */
void scope_keep_summary(Scope *scope, const Syntax *name, const Value *arguments, size_t count, Value *result);
