/* What generated code is handed at run time. Its text holds the shape of a model, and none of its names or data. */
#pragma once

#include "formula/ir/graph.h"

enum { POOL_NUMBERS, POOL_FUNCTIONS }; /* the first entries */

typedef struct Constants Constants;

Constants *pool_new(void);
void pool_free(Constants *pool);

/* The place of a scalar constant among the numbers. */
size_t pool_number(Constants *pool, const Node *constant);

/* The entry that holds a constant: as doubles, or as ints followed by -1. */
size_t pool_values(Constants *pool, const Node *constant);
size_t pool_indexes(Constants *pool, const Node *constant);

/* The entry that holds the matrix of an OP_APPLY, packed for lanes_apply. The next one holds its spans. */
size_t pool_matrix(Constants *pool, const Node *product);

/* Notes that the code calls the Callback function of `op`. */
void pool_add_callback(Constants *pool, Op op);

/* The entries, for code with `width` lanes. Nothing may be added afterwards. */
const void *const *pool_finish(Constants *pool, int width);
