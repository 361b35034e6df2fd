/* What rank 0 may ask of a converged run: some of its draws, and the density at further points. No chain is touched. */
#pragma once

#include "sampler/method.h"

/* Enough to show its autocorrelation. */
enum { FEWEST_FROM_A_CHAIN = 40 };

/* Draws spread along some of the chains. Rows of `thetas` run chain by chain. */
typedef struct {
    size_t chains, each;
    double *thetas, *log_densities;
    double weight; /* the independent draws that one is worth, at least */
} Excerpt;

static inline void excerpt_clear(Excerpt *excerpt)
{
    g_free(excerpt->thetas);
    g_free(excerpt->log_densities);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Excerpt, excerpt_clear)

typedef struct FinalDraws FinalDraws;
struct FinalDraws {
    const MethodContext *context;
    MethodResult result;
    int64_t draws;     /* in each chain */
    double full_calls; /* that the run made */
    int64_t calls;     /* made since */

    /* About `wanted` draws, or all if there are fewer, from between the shares `from` and `to` of the chains. */
    bool (*read)(FinalDraws *final, size_t wanted, double from, double to, Excerpt *excerpt, GError **error);
    /* Has all ranks evaluate the rows of `thetas`; `only_prior` is as in Points. NULL after a failure or an interrupt.
     */
    Points *(*evaluate)(FinalDraws *final, const GArray *thetas, bool only_prior, GError **error);
};

/* ln Z: {"value", "error", "method"}, or {"reason"}. A failure of the likelihood or the file is a reason too. After an
 * interrupt the result means nothing. */
json_t *evidence_find(FinalDraws *final);
