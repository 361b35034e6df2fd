/* One line of [params], [prior] or [likelihood], as a log density. */
#pragma once

#include "formula/distributions/law.h"

typedef struct {
    const Syntax *key, *body;
    Node *smooth;            /* the log density, where the point is not refused */
    Node *refused;           /* a scalar that is positive where a value or an argument is out of range */
    GPtrArray *operands;     /* Node: those of the law, if any, and last the value that it is a law of */
    Law *law;                /* NULL for a constraint or a density that is written out */
    bool has_walls;          /* something that depends on parameters may leave the support */
    bool is_declaration;     /* a line of [params] */
    Node *pointwise;         /* the log density of each element; NULL for a constraint */
    Value shape;             /* that of those elements: their number, labels and rows */
    bool is_joint;           /* the elements have one density between them, so `pointwise` is one number */
    bool is_weights;         /* the weights of a dirichlet in [params]: see build_weights */
    bool is_ordered;         /* a vector in [params] whose elements must increase */
    const char *jacobian_by; /* the variable whose Jacobian is part of the density, or NULL */
    Node *is_measured;       /* a condition on data: the element is not just a limit */
} Term;

/* Fails unless `syntax` calls a distribution, with the nearest name. */
bool term_require_law(Scope *scope, const Syntax *syntax);

/* `x` follows the distribution that `body` calls. `keywords`, which ends with NULL, lists those that the caller reads
 * itself. With `is_declaration`, x is a parameter, whose shape the arguments must fit. */
Term *term_from_law(Scope *scope, const Syntax *key, Value x, const Syntax *body, const char *const *keywords,
                    bool is_declaration);

/* A line of [prior] or [likelihood]. `section` has all the entries of its section. */
Term *term_from_entry(Scope *scope, const Entry *entry, const GPtrArray *section, bool is_prior);

/* What is sampled for a line of [params]: the symbol itself, or for a dirichlet new weights, of which the symbol
 * becomes the shares. NULL after a failure. */
Symbol *term_sampled_symbol(Scope *scope, Symbol *symbol);

void term_free(Term *term);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Term, term_free)

bool term_is_constraint(const Term *term);

/* `smooth`, or -infinity where `refused`. */
Node *term_value(Graph *graph, Node *smooth, Node *refused);
