/* Sets the hierarchy's coordinates before any search. It measures by differences how well the data fix each element,
 * climbs in the coordinates that follow, and measures again until they stay put. */
#pragma once

#include "sampler/method.h"
#include "search/bfgs.h"

typedef enum { CENTRING_NEW, CENTRING_MEASURE, CENTRING_CLIMB, CENTRING_DONE } CentringStage;

typedef struct {
    CentringStage stage;
    int climbs;
    size_t levels_left; /* to measure, from the last to the first */
    double change;      /* the largest of this pass, in widths */
} CentringProgress;

typedef struct {
    const MethodContext *context;
    Objective objective;
    CentringProgress progress;
    Point *point;
    Bfgs *bfgs;
} Centring;

/* It makes no call unless the target has a hierarchy. Where NUTS will fit the coordinates anyway, and differences would
 * be dear, it only non-centres. */
void centring_init(Centring *centring, const MethodContext *context, bool for_nuts);
void centring_clear(Centring *centring);

/* Packs the hierarchy's coordinates too, whoever set them last. */
void centring_pack(Centring *centring, Pack *pack);

/* Takes in the last round, and plans another unless it is done. Returns whether it did. The walkers must stand on their
 * starts, and stay there. */
bool centring_plan(Centring *centring, const Walker *walkers, Round *round);

/* Why no kernel's draws can be trusted where the walkers stand, to be freed with g_free; or NULL. */
char *centring_doubt(const Centring *centring, const Walker *walkers);

void centring_describe(const Centring *centring, json_t *record);
