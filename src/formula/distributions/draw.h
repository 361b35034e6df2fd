/* Draws from a term's law: the prior of a parameter, or new observations. */
#pragma once

#include "formula/term.h"

typedef struct Drawer Drawer;

/* `term` must outlive it. */
Drawer *drawer_new(Graph *graph, const Term *term, size_t length);
void drawer_free(Drawer *drawer);

/* `inputs` must hold the parameters that the prior depends on. An improper prior gives a point within 2 of zero, or of
 * zero in the logarithm of the distance from its bound. */
void drawer_draw(Drawer *drawer, Random *random, const double *inputs, double *values);

/* One element, given its values of the term's operands, of which the last is not read. NaN if an argument is out of
 * range. Not for a joint term. */
double drawer_draw_element(Drawer *drawer, const double *operands, Random *random);
