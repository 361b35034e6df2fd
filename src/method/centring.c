#include "method/centring.h"

#include <string.h>

#include "numeric/dense.h"
#include "sampler/window.h"

/* A change of coordinates that moves or rescales no element by this many widths is not worth another climb. */
static const double SETTLED_CHANGE = 0.5;
static const double CLIMB_TOLERANCE = 0.5;     /* in log density: anywhere in the bulk will do */
static const double FAINTEST_CURVATURE = 1e-6; /* less than this, in z, may be rounding */
enum {
    MOST_CLIMBS = 6,
    LONGEST_CLIMB = 25,   /* steps; by then fresh coordinates help more */
    MOST_BEFORE_NUTS = 32 /* parameters, up to which this costs little beside a run of NUTS */
};

void centring_init(Centring *centring, const MethodContext *context, bool for_nuts)
{
    const Target *target = context->target;
    *centring = (Centring){context, objective_new(target), .point = g_malloc0(target->point_size)};
    centring->objective.tolerance = CLIMB_TOLERANCE;
    if (target->hierarchy)
        hierarchy_non_centre(target->hierarchy);
    if (!target->hierarchy || target->hierarchy->count == target->hierarchy->multiplied ||
        (for_nuts && target->dim > MOST_BEFORE_NUTS))
        centring->progress.stage = CENTRING_DONE;
}

void centring_clear(Centring *centring)
{
    objective_clear(&centring->objective);
    g_clear_pointer(&centring->bfgs, bfgs_free);
    g_free(centring->point);
}

void centring_pack(Centring *centring, Pack *pack)
{
    const Target *target = centring->context->target;
    hierarchy_pack(target->hierarchy, pack);
    PACK(pack, centring->progress);
    if (centring->progress.stage == CENTRING_MEASURE)
        pack_memory(pack, centring->point, target->point_size);
    if (centring->progress.stage == CENTRING_CLIMB)
        bfgs_pack(&centring->bfgs, &centring->objective, pack);
}

static Level *level_in_hand(const Centring *centring)
{
    return &centring->context->target->hierarchy->levels[centring->progress.levels_left - 1];
}

/* A width either way for each element. The levels below move along, so they pass on what the data say of it. */
static void ask_level(const Centring *centring, Round *round)
{
    const Level *level = level_in_hand(centring);
    const size_t dim = centring->context->target->dim;
    g_autofree double *x = dense_new(dim), *direction = dense_new(dim);
    g_autoptr(GArray) thetas = g_array_new(FALSE, FALSE, sizeof(double));
    space_from_theta(centring->objective.space, centring->point->theta, x);
    for (size_t i = level->first; i < level->first + level->length; i++) {
        direction[i] = 1;
        objective_probe(&centring->objective, x, 1, direction, thetas);
        objective_probe(&centring->objective, x, -1, direction, thetas);
        direction[i] = 0;
    }
    round_set_points(round, "centring", centring->context, thetas);
}

static double all_but_own_prior(const Centring *centring, Level *level, const Point *point)
{
    return objective_value(&centring->objective, point, NULL) - level_log_prior(level, point->theta);
}

static void take_level(Centring *centring)
{
    const Space *space = centring->objective.space;
    const Points *points = centring->context->points;
    Level *level = level_in_hand(centring);
    const size_t length = level->length;
    const double middle = all_but_own_prior(centring, level, centring->point);
    g_autofree double *rises = dense_new(2 * length);
    for (size_t row = 0; row < 2 * length; row++)
        rises[row] = all_but_own_prior(centring, level, points_at(points, row)) - middle;

    const double *u = space_locate_level(space, level, centring->point->theta);
    g_autofree double *centres = dense_copy(level->centres, length), *widths = dense_copy(level->widths, length);
    const double own_jacobian = space->axes[level->first].kind != AXIS_PLAIN;
    for (size_t j = 0; j < length; j++) {
        const double curvature = -(rises[2 * j] + rises[2 * j + 1]);
        const double slope = (rises[2 * j] - rises[2 * j + 1]) / (2 * widths[j]) - own_jacobian;
        if (!isfinite(curvature))
            continue;
        const double precision = curvature > FAINTEST_CURVATURE ? curvature / square(widths[j]) : 0;
        level->precisions[j] = precision;
        level->pulls[j] = precision ? slope + precision * (u[j] - (level->relative ? level->locations[j] : 0)) : 0;
    }
    level_locate(level, centring->point->theta);
    for (size_t j = 0; j < length; j++) {
        const double shift = fabs(level->centres[j] - centres[j]) / level->widths[j];
        centring->progress.change =
            fmax(centring->progress.change, fmax(shift, fabs(log(level->widths[j] / widths[j]))));
    }
}

static void begin_measuring(Centring *centring, const Point *point)
{
    const Target *target = centring->context->target;
    memcpy(centring->point, point, target->point_size);
    centring->progress = (CentringProgress){CENTRING_MEASURE, centring->progress.climbs, target->hierarchy->count, 0};
}

static void begin(Centring *centring, const Walker *walkers)
{
    /* Differences along the axes cannot tell whether the data fix a level's mean. With several, they seldom do. */
    Hierarchy *hierarchy = centring->context->target->hierarchy;
    size_t moving = 0;
    for (size_t l = 0; l < hierarchy->count; l++)
        moving += hierarchy->levels[l].location_moves;
    for (size_t l = 0; l < hierarchy->count; l++)
        hierarchy->levels[l].relative = moving > 1;
    const Point *best = walkers->point;
    for (int c = 1; c < centring->context->chains; c++)
        if (walkers[c].point->log_likelihood > best->log_likelihood)
            best = walkers[c].point;
    begin_measuring(centring, best);
}

static void begin_climb(Centring *centring, const Walker *walkers)
{
    const Hierarchy *hierarchy = centring->context->target->hierarchy;
    const size_t dim = centring->context->target->dim;
    g_autofree double *widths = walkers_spread(centring->context, walkers, centring->objective.space);
    g_autofree double *curvature = dense_new(dim * dim);
    for (size_t i = 0; i < dim; i++)
        curvature[i * dim + i] = square(3 / widths[i]);
    for (const Level *level = hierarchy->levels + hierarchy->multiplied; level < hierarchy->levels + hierarchy->count;
         level++)
        for (size_t i = level->first; i < level->first + level->length; i++)
            curvature[i * dim + i] = 1;
    centring->bfgs = bfgs_new(&centring->objective, centring->point, curvature, false);
    centring->progress.stage = CENTRING_CLIMB;
    centring->progress.climbs++;
}

static void take_climb(Centring *centring)
{
    const Points *points = centring->context->points;
    const size_t count = points_count(points);
    g_autofree const Point **results = g_new(const Point *, count + 1);
    for (size_t row = 0; row < count; row++)
        results[row] = points_at(points, row);
    bfgs_tell(centring->bfgs, &centring->objective, results, count);
    if (bfgs_is_moving(centring->bfgs) && centring->bfgs->ascent.steps < LONGEST_CLIMB)
        return;
    begin_measuring(centring, centring->bfgs->point);
    g_clear_pointer(&centring->bfgs, bfgs_free);
}

static void finish(Centring *centring)
{
    Hierarchy *hierarchy = centring->context->target->hierarchy;
    for (Level *level = hierarchy->levels + hierarchy->multiplied; level < hierarchy->levels + hierarchy->count;
         level++) {
        level_locate(level, centring->point->theta);
        level->active = level_data_share(level) < CENTRED_SHARE;
    }
    centring->progress.stage = CENTRING_DONE;
}

bool centring_plan(Centring *centring, const Walker *walkers, Round *round)
{
    CentringProgress *progress = &centring->progress;
    if (progress->stage == CENTRING_NEW) {
        begin(centring, walkers);
    } else if (progress->stage == CENTRING_CLIMB) {
        take_climb(centring);
    } else if (progress->stage == CENTRING_MEASURE) {
        take_level(centring);
        const bool settled = progress->climbs == MOST_CLIMBS || (progress->climbs && progress->change < SETTLED_CHANGE);
        const bool measured = --progress->levels_left == centring->context->target->hierarchy->multiplied;
        if (measured && settled)
            finish(centring);
        else if (measured)
            begin_climb(centring, walkers);
    }
    if (progress->stage == CENTRING_MEASURE) {
        ask_level(centring, round);
    } else if (progress->stage == CENTRING_CLIMB) {
        g_autoptr(GArray) thetas = g_array_new(FALSE, FALSE, sizeof(double));
        bfgs_ask(centring->bfgs, &centring->objective, thetas);
        round_set_points(round, "centring", centring->context, thetas);
    }
    return progress->stage != CENTRING_DONE;
}

char *centring_doubt(const Centring *centring, const Walker *walkers)
{
    const Space *space = centring->objective.space;
    g_autofree double *x = dense_new(space->dim);
    for (int c = 0; hierarchy_is_active(space->hierarchy) && c < centring->context->chains; c++) {
        space_from_theta(space, walkers[c].point->theta, x);
        if (!hierarchy_is_resolved(space->hierarchy))
            return g_strdup(UNRESOLVED_ADVICE);
    }
    return NULL;
}

void centring_describe(const Centring *centring, json_t *record)
{
    const Hierarchy *hierarchy = centring->context->target->hierarchy;
    g_autoptr(GString) names = g_string_new(NULL);
    for (size_t l = 0; hierarchy && l < hierarchy->count; l++)
        if (hierarchy->levels[l].active && l >= hierarchy->multiplied)
            g_string_append_printf(names, "%s%s", names->len ? ", " : "", hierarchy->levels[l].name);
    if (names->len)
        method_note(record, "The sampler non-centred %s, as far as the data call for. Draws are stored as written.",
                    names->str);
}
