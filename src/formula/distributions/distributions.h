/* The distributions, each written once for priors, likelihoods and gradients alike. */
#pragma once

#include "formula/ir/graph.h"
#include "numeric/random.h"

typedef enum {
    DOMAIN_REAL,
    DOMAIN_POSITIVE,
    DOMAIN_NONNEGATIVE,
    DOMAIN_PROBABILITY,
    DOMAIN_COUNT,
    DOMAIN_UPPER_END, /* positive, or infinite */
} Domain;

bool domain_holds(Domain domain, double x);

typedef enum {
    SUPPORT_REAL,
    SUPPORT_POSITIVE,
    SUPPORT_NONNEGATIVE,
    SUPPORT_UNIT,     /* strictly between 0 and 1 */
    SUPPORT_BETWEEN,  /* the last two arguments */
    SUPPORT_POLAR,    /* from 0 to pi */
    SUPPORT_LATITUDE, /* from -pi / 2 to pi / 2 */
    SUPPORT_COUNT,    /* this and the rest are whole numbers from 0 */
    SUPPORT_BINARY,
    SUPPORT_TRIALS, /* up to the first argument */
} Support;

/* Only the plain ones have functions here. Those up to a mixture can be truncated, and law.c puts them together. */
typedef enum {
    FAMILY_PLAIN,
    FAMILY_FLAT,
    FAMILY_MIXTURE,
    FAMILY_MULTI_NORMAL,
    FAMILY_DIRICHLET,
    FAMILY_CATEGORICAL
} Family;

enum { MAX_ARGUMENTS = 3, MAX_PARTS = 16 };

/* A log density in parts, each of which is summed over rows by itself. So a part that is the same in many rows costs
 * little, and terms that cancel must share a part. */
typedef struct {
    Node *parts[MAX_PARTS];
    size_t count;
} LogDensity;

typedef struct {
    const char *name;
    struct {
        const char *name;
        Domain domain;
    } arguments[MAX_ARGUMENTS];
    Support support;
    /* Both assume that the arguments are in their domains and x in the support. */
    void (*density)(Graph *graph, Node *x, Node *const *arguments, LogDensity *density);
    Node *(*log_tail)(Graph *graph, Node *x, Node *const *arguments, bool above); /* ln P(X > x) or ln P(X <= x) */
    double (*draw)(Random *random, const double *arguments);
    Family family;
    /* For those whose bulk can move any distance from a bound while the density there keeps its shape; else NULL. Adds
     * ln f(x) - ln f(edge) in a form that does not cancel, and returns the derivative of ln f at the edge. For positive
     * numbers, that is the derivative by ln x of the density of ln x. */
    Node *(*from_edge)(Graph *graph, Node *x, Node *edge, Node *const *arguments, LogDensity *density);
} Distribution;

/* NULL if there is none. */
const Distribution *distribution_find(const char *name);

/* All names, and a NULL. Free the array with g_free. */
const char **distribution_names(void);

static inline bool distribution_is_discrete(const Distribution *distribution)
{
    return distribution->support >= SUPPORT_COUNT;
}

static inline void density_add(LogDensity *density, Node *part)
{
    density->parts[density->count++] = part;
}

#define PLAIN_FUNCTIONS(name) name##_density, name##_tail, name##_draw, FAMILY_PLAIN

/* The tables, each ending with a NULL name. */
extern const Distribution bounded_distributions[], continuous_distributions[], discrete_distributions[];
