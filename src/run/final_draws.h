/* What rank 0 may ask of a converged run: some of its draws, and the density at further points. No chain is touched. */
#pragma once

#include "run/session.h"

typedef struct {
    Session *session;
    const Supervisor *supervisor;
    int64_t calls;
    Interrupt interrupt;
} FinalDraws;

/* Enough to show its autocorrelation. */
enum { FEWEST_FROM_A_CHAIN = 40 };

/* Draws spread along some of the chains. Rows of `thetas` run chain by chain. */
typedef struct {
    size_t chains, each;
    double *thetas, *log_densities;
    double weight; /* the independent draws that one is worth, at least */
} Excerpt;

void excerpt_clear(Excerpt *excerpt);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Excerpt, excerpt_clear)

/* About `wanted` draws, or all if there are fewer, from the part of the chains between the shares `from` and `to`. */
bool final_draws_read(FinalDraws *final, size_t wanted, double from, double to, Excerpt *excerpt, GError **error);

typedef double PointFigure(const Target *target, const Point *point);

/* Has all ranks evaluate the rows of `thetas`. Returns `figure` of each, or -INFINITY where the density is zero, to be
 * freed with g_free. NULL after a failure or an interrupt. `figure` is NULL for the log density. */
double *final_draws_probe(FinalDraws *final, GArray *thetas, PointFigure *figure, GError **error);
