/* A distribution as a config calls it: with its arguments, its truncation and, for a mixture, its components. */
#pragma once

#include "formula/distributions/distributions.h"
#include "formula/scope.h"

/* A law's operands. Those of its components follow. */
enum { LAW_LOWER, LAW_UPPER, LAW_ARGUMENTS };

typedef struct Law Law;
struct Law {
    const Distribution *distribution;
    const Syntax *syntax;
    size_t first; /* of its operands, among those of the outermost law */
    size_t count; /* of its arguments that are numbers */
    Law *components[2];
};

void law_free(Law *law);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Law, law_free)

/* The functions below take the operands of the outermost law. They serve the families up to FAMILY_MIXTURE. */

typedef struct {
    LogDensity density;
    Node *outside; /* a condition: x is not in the support, and `density` means nothing */
} LawDensity;

LawDensity law_density(Graph *graph, const Law *law, Node *const *operands, Node *x);

/* The sum of the parts, or -infinity outside. */
Node *law_density_value(Graph *graph, const LawDensity *density);

/* The log of the mass between two places, before the law's own truncation. For counts, `from` itself is left out. */
Node *law_log_mass(Graph *graph, const Law *law, Node *const *operands, Node *from, Node *to);

/* The same between the law's own bounds. */
Node *law_log_kept_mass(Graph *graph, const Law *law, Node *const *operands);

/* The log probability of x or more, or of x or less, with truncation. */
Node *law_log_share(Graph *graph, const Law *law, Node *const *operands, Node *x, bool above);

/* The ends of the support, with truncation. With `constant_only`, bounds that depend on parameters are left out. */
void law_bounds(Graph *graph, const Law *law, Node *const *operands, bool constant_only, Node **lower, Node **upper);

/* Whether some component of a mixture ends inside the bounds of the whole. */
bool law_has_gaps(Graph *graph, const Law *law, Node *const *operands);

bool law_is_discrete(const Law *law);

/* The log density of `dim` residuals. NULL after a failure, which `syntax`, that of the covariance, gets the blame for.
 */
Node *multi_normal_density(Scope *scope, Node *residual, size_t dim, const Syntax *syntax, const Value *covariance);
