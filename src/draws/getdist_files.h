/* The files that describe GetDist text chains. */
#pragma once

#include "base/error.h"
#include <glib.h>

/* A chain's row is the weight, minus the log posterior, and then the quantities. */
enum { GETDIST_WEIGHT, GETDIST_MINUS_LP, GETDIST_QUANTITIES };

/* The paths root_N.txt in order of N, or else root.N.txt, or else root.txt. Empty if there is none. */
GPtrArray *getdist_chain_files(const char *root);

typedef struct {
    char *name, *label;
    bool derived, periodic;
    double lower, upper;
} Description;

/* A Description for each of the `count` quantities: from root.paramnames or else the chains' `header`, which may be
 * NULL, and from root.ranges or else Cobaya's root.updated.yaml. */
GArray *getdist_describe(const char *root, char **header, size_t count, GPtrArray *notes, GError **error);

/* What root.properties.ini or Cobaya's root.updated.yaml says of the sampler. */
typedef struct {
    double temperature; /* the rows sample the posterior to the power 1 / temperature */
    bool independent;   /* nested or importance sampling */
    bool known;         /* some file describes these as GetDist chains */
} ChainOrigin;

ChainOrigin getdist_origin(const char *root);

/* Whether root.properties.ini sets `key` to true. */
bool getdist_has_property(const char *root, const char *key);

/* Cobaya writes no .paramnames or .ranges. This takes labels, bounds and roles from the lines of the .updated.yaml that
 * it writes instead, into the Descriptions in `by_name`. It knows that layout alone, and passes over the rest. */
void cobaya_describe(char **lines, GHashTable *by_name);
