/* Turns trees into nodes, checking names and shapes. */
#pragma once

#include "formula/scope.h"

/* For [params], and for each vector that a config declares. */
enum { MAX_PARAMETERS = 100000 };

/* The arguments of the function whose body is being checked. */
typedef struct {
    const Syntax *key;
    const Value *values;
} Bindings;

/* The result may be text. `bindings` is NULL outside functions. */
bool check_value(Scope *scope, const Syntax *syntax, const Bindings *bindings, Value *value);

/* Refuses text. */
bool check_numbers(Scope *scope, const Syntax *syntax, const Bindings *bindings, Value *value);
bool require_numbers(Scope *scope, const Syntax *syntax, const Value *value);

/* Works out a symbol's value, once. `use` gets the blame for a cycle, and may be NULL. */
bool check_symbol(Scope *scope, Symbol *symbol, const Syntax *use);

/* The shape that a key declares: `a`, `b[3]` or `z[column]`. Its node is left NULL. */
bool check_extent(Scope *scope, const Syntax *key, Value *shape);

/* Gives a value the declared shape, which it must have already unless it is a scalar. */
bool check_fits(Scope *scope, const Syntax *key, const Value *shape, const Syntax *syntax, Value *value);

/* Looks for mistakes in what nothing has used so far, and for those that only the whole config shows. */
bool check_unused(Scope *scope);
