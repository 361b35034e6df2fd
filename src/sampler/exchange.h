/* Blocks of parameters that may trade places, as the components of a mixture do. */
#pragma once

#include "model/space.h"

enum { EXCHANGE_MOST_MEMBERS = 128 };

/* Plain data. Zeroed, it changes nothing. */
typedef struct {
    uint32_t blocks, width;
    uint32_t key;                            /* the member by which blocks are sorted */
    uint32_t members[EXCHANGE_MOST_MEMBERS]; /* places in theta: member 0 of every block, then member 1, and so on */
} Exchange;

/* The Exchanges that the names suggest, widest first: vectors of one length, and families such as mu1, mu2 or
 * period_b, period_c. Only the density can tell which are symmetries. */
GArray *exchange_candidates(const Target *target);

/* Block b takes the values of block order[b]. */
void exchange_permute(const Exchange *exchange, const size_t *order, double *theta);

/* The order in which the keys ascend, and that applied. Both return whether they already do. */
bool exchange_order(const Exchange *exchange, const double *theta, size_t *order);
bool exchange_sort(const Exchange *exchange, double *theta);

void exchange_shuffle(const Exchange *exchange, Random *random, double *theta);

/* ln of the number of orders. */
double exchange_log_orders(const Exchange *exchange);

/* Sorts `count` thetas, which lie `stride` doubles apart, by the key that brings them closest together. Returns false,
 * and leaves them alone, if the blocks overlap so much that their orders are one mode. */
bool exchange_align(Exchange *exchange, const Space *space, double *thetas, size_t count, size_t stride);
