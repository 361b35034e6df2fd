/* A list of points to evaluate, and their results in the same order. Any rank may evaluate any row. */
#pragma once

#include "base/pack.h"
#include "model/target.h"

typedef struct {
    const Target *target;
    /* Set these while there are no rows. */
    bool with_gradients;
    bool afresh;              /* no plugin's result may come from its cache */
    bool only_prior;          /* see plugins_ask_only_prior; these do not count as calls */
    double likelihood_weight; /* as in an Evaluation */
    size_t known_length;      /* room in each row for an Evaluation's `known` */
    int chain;                /* that the calls are for, or -1 */
    GArray *rows;             /* doubles */
} Points;

/* Lets a search say which points it will probably ask for in later rounds, so that idle ranks can begin on them. A
 * result is used only for those very bits, so a wrong guess changes nothing. */
typedef struct Foresight {
    /* The evaluated point, or NULL if that is not known yet. */
    const Point *(*want)(struct Foresight *foresight, const double *theta, int rounds_ahead);
} Foresight;

Points *points_new(const Target *target);
void points_free(Points *points);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Points, points_free)

/* Drops the rows, and goes back to plain evaluations. */
void points_reset(Points *points);

/* Appends `count` rows of theta. */
void points_add(Points *points, const double *thetas, size_t count);

/* Whether it asks for no more and no less than the density. */
bool points_are_plain(const Points *points);

size_t points_count(const Points *points);
bool points_is_evaluated(const Points *points, size_t row);

/* These last until rows are added or dropped. */
const Point *points_at(const Points *points, size_t row);
Outcome points_outcome(const Points *points, size_t row);
double points_cost(const Points *points, size_t row);
const double *points_gradient(const Points *points, size_t row);
double *points_known(const Points *points, size_t row);

/* Evaluates some rows on this rank. */
bool points_evaluate_here(Points *points, Target *target, size_t first, size_t count, GError **error);

/* Evaluated or not, the rows take the same room. */
void points_pack(Points *points, Pack *pack);

/* Some of the rows, as points_pack would write a list of them alone. */
void points_pack_part(const Points *points, size_t first, size_t count, Pack *writer);

/* Puts such a part back, from row `first` on. */
void points_merge(Points *points, size_t first, const Points *part);
