/* Finds where the mass is, before any kernel runs. A cheap look comes first: climbs from dispersed starts, and a scan
 * along each axis. If it shows anything but one smooth peak, independent populations search from the prior until they
 * agree. */
#pragma once

#include "search/landscape.h"

/* Each step of a climb or a fit costs the cube of their number. */
enum { SEARCH_MOST_PARAMETERS = 500 };

typedef enum {
    SEARCH_NEW,
    SEARCH_SCOUTING,
    SEARCH_SCANNING,
    SEARCH_FOLLOWING,
    SEARCH_PREPARING,
    SEARCH_CONTRACTING,
    SEARCH_FINE_SCANNING,
    SEARCH_CLIMBING,
    SEARCH_COMPARING,
    SEARCH_FOLLOWING_AGAIN,
    SEARCH_PLACING,
    SEARCH_DONE,
} SearchStage;

/* Why the search went global. */
typedef enum { CAUSE_NONE, CAUSE_ASKED, CAUSE_AXIS, CAUSE_MODES, CAUSE_NO_SUMMIT, CAUSE_CHAINS } SearchCause;

typedef struct {
    SearchStage stage;
    SearchCause cause;
    bool climbs;
    int scanned_climb; /* the number of the climb whose summit was last scanned */
    size_t axis;       /* the least smooth in any scan, */
    AxisShape shape;   /* and its shape there */
    bool near;         /* some axis has a bump or a plateau that may hold mass */
    size_t compared;   /* populations */
    Exchange symmetry; /* of the density */
    int64_t calls;
} SearchProgress;

typedef struct {
    const MethodContext *context;
    SearchProgress progress;
    Random random;
    Multistart *multistart;
    Point *anchor;
    Ground ground;
    GPtrArray *populations;
    size_t population_count; /* which outlasts them */
    Landscape *landscape;    /* once it is done, unless it neither climbed nor went global */
} Search;

/* Without `climbs`, the look is a scan from the first walker, which must be in the posterior's bulk. With a cause
 * it goes global whatever that shows. */
Search *search_new(const MethodContext *context, bool climbs, SearchCause cause);
void search_free(Search *search);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Search, search_free)
void search_pack(Search *search, Pack *pack);

/* Takes in the last round and plans the next. Returns false when it is done. If it went global, the walkers then stand
 * where the mass is; otherwise they have not moved. */
bool search_plan(Search *search, Walker *walkers, Round *round);

/* During a round: where the climbs will go next, and the scan that will follow them. */
void search_foresee(const Search *search, Foresight *foresight);

static inline bool search_is_global(const Search *search)
{
    return search->population_count;
}

/* search_report.c */

/* Why the run cannot be called converged, to be freed with g_free; or NULL. The search was global, and the
 * walkers are sampling. */
char *search_doubt(const Search *search, const Walker *walkers);
void search_describe(const Search *search, json_t *record);
