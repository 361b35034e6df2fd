#include "maximize/profile.h"

#include <string.h>

#include "base/nearest.h"
#include "model/space.h"
#include "numeric/dense.h"

enum {
    MOST_POINTS = 1000,
    MOST_EXTENSIONS = 5,
    POINTS_IN_AN_EXTENSION = 4,
    MOST_SWEEPS = 12,
    RANDOM_OFFERS = 32,
    MOST_RANDOM_NUMBERS = 20000,
};

/* Without a range, the profile spans this many errors each way, and goes on until it has fallen past the 95% level. */
static const double REACH = 3, FALL_WANTED = 2.5;

/* A start from a neighbour is taken up only if it beats a station by this much. */
static const double IMPROVEMENT = 1e-3;

bool profile_check(const ProfileRequest *request, const Target *target, Profile *profile, GError **error)
{
    const Column *columns = target->schema->columns;
    const ptrdiff_t found = schema_find_column(target->schema, request->name);
    if (found < 0 || (size_t)found >= target->dim) {
        g_autofree const char **names = g_new0(const char *, target->dim + 1);
        for (size_t i = 0; i < target->dim; i++)
            names[i] = columns[i].name;
        g_autofree char *advice = nearest_advice(request->name, names);
        return fail_input(error, "--profile needs a sampled parameter, and `%s` is not one; %s", request->name, advice);
    }
    const Column *column = &columns[profile->column = found];
    if (request->points < 3 || request->points > MOST_POINTS)
        return fail_input(error, "--points must be from 3 to %d", MOST_POINTS);
    if (isnan(request->from) != isnan(request->to))
        return fail_input(error, "give both --from and --to, or neither");
    if (isinf(request->to - request->from) || request->from >= request->to)
        return fail_input(error, "--from must be less than --to, and both finite");
    if (!column->periodic && (request->from < column->lower || request->to > column->upper))
        return fail_input(error, "--from and --to must lie within the bounds of %s, %.15g to %.15g", column->name,
                          column->lower, column->upper);
    return true;
}

void profile_clear(Profile *profile)
{
    for (unsigned s = 0; profile->stations && s < profile->stations->len; s++)
        top_clear(&profile_station(profile, s)->top);
    g_clear_pointer(&profile->stations, g_array_unref);
}

typedef struct {
    Evaluations *pool;
    Profile *profile;
    Summit summit;
    const Column *column;
    bool *held;
    Random random;
    double centre, lowest, highest; /* a periodic parameter runs on past its bounds, half a period each way */
} ProfileWalk;

static void add_station(ProfileWalk *tracer, double value)
{
    GArray *stations = tracer->profile->stations;
    const Station station = {CLAMP(value, tracer->lowest, tracer->highest), {.log_density = -INFINITY}};
    unsigned place = 0;
    while (place < stations->len && profile_station(tracer->profile, place)->value < station.value)
        place++;
    if (place == stations->len || profile_station(tracer->profile, place)->value > station.value)
        g_array_insert_val(stations, place, station);
}

static double *offer(const ProfileWalk *tracer, const Station *station, const double *theta, GArray *thetas)
{
    const Column *column = tracer->column;
    const double period = column->upper - column->lower, value = station->value;
    double *row = thetas_add(thetas, theta, tracer->pool->context.target->dim);
    row[tracer->profile->column] = column->periodic ? value - period * floor((value - column->lower) / period) : value;
    return row;
}

/* The maximum, the line that the Newton predicts, and the other basins. */
static void offer_first_starts(const ProfileWalk *tracer, const Station *station, GArray *thetas)
{
    const size_t dim = tracer->pool->context.target->dim, held = tracer->profile->column;
    const double *covariance = tracer->summit.newton->covariance, *best = tracer->summit.top->point->theta;
    offer(tracer, station, best, thetas);
    if (covariance && covariance[held * dim + held] > 0) {
        double *row = offer(tracer, station, best, thetas);
        for (size_t i = 0; i < dim; i++)
            if (i != held)
                row[i] +=
                    (station->value - tracer->centre) * covariance[held * dim + i] / covariance[held * dim + held];
    }
    const GArray *basins = tracer->summit.search->basins;
    for (unsigned b = 0; b < basins->len; b++)
        offer(tracer, station, g_array_index(basins, Basin, b).theta, thetas);
}

static void offer_starts(ProfileWalk *tracer, size_t index, GArray *thetas)
{
    const Station *station = profile_station(tracer->profile, index);
    for (int side = -1; side <= 1; side += 2) {
        const size_t next = index + side;
        if (next < tracer->profile->stations->len && profile_station(tracer->profile, next)->top.point)
            offer(tracer, station, profile_station(tracer->profile, next)->top.point->theta, thetas);
    }
    if (!station->top.point)
        offer_first_starts(tracer, station, thetas);
}

/* Starts of the usual kind, and points at all distances from the maximum, that the prior allows. */
static void offer_random_starts(ProfileWalk *tracer, size_t index, GArray *thetas)
{
    Target *target = tracer->pool->context.target;
    const size_t dim = target->dim, enough = thetas->len + RANDOM_OFFERS * dim;
    const Station *station = profile_station(tracer->profile, index);
    g_autofree double *theta = dense_new(dim);
    for (size_t k = 0; !station->top.point && thetas->len < enough && k * dim < MOST_RANDOM_NUMBERS; k++) {
        const double radius = pow(1000, random_uniform(&tracer->random)) / 200;
        target_draw_start(target, &tracer->random, theta);
        for (size_t i = 0; k % 2 && i < dim; i++)
            theta[i] = tracer->summit.top->point->theta[i] +
                       radius * tracer->summit.search->widths[i] * random_normal(&tracer->random);
        if (!target_prior_allows(target, offer(tracer, station, theta, thetas)))
            g_array_set_size(thetas, thetas->len - dim);
    }
}

/* Copies the highest of the pool's rows from `first` to `end` into `start`, if that beats the station. */
static bool pick_start(const ProfileWalk *tracer, const Station *station, size_t first, size_t end, double *start)
{
    const Evaluations *pool = tracer->pool;
    const double bar = station->top.log_density + IMPROVEMENT + 5 * tracer->summit.top->jitter;
    double best = bar;
    for (size_t row = first; row < end; row++)
        if (pool_objective(pool, pool_point(pool, row)) > best) {
            best = pool_objective(pool, pool_point(pool, row));
            memcpy(start, pool_point(pool, row)->theta, pool->context.target->dim * sizeof *start);
        }
    return best > bar;
}

static bool climb_from(ProfileWalk *tracer, const double *starts, const size_t *indexes, size_t count, bool *changed)
{
    const size_t dim = tracer->pool->context.target->dim;
    g_autofree LocalStart *origins = g_new(LocalStart, count);
    g_autofree Top *tops = g_new(Top, count);
    for (size_t q = 0; q < count; q++)
        origins[q] =
            (LocalStart){starts + q * dim, tracer->held, tracer->summit.basin->curvature, tracer->summit.top->jitter};
    const bool healthy = local_search(tracer->pool, origins, count, tops);
    for (size_t q = 0; q < count; q++) {
        Top *top = &profile_station(tracer->profile, indexes[q])->top;
        top_clear(top);
        *top = tops[q];
    }
    *changed = count;
    return healthy;
}

/* Offers every station some starts, and climbs from those that beat it. */
static bool sweep(ProfileWalk *tracer, void (*make_offers)(ProfileWalk *, size_t, GArray *), bool *changed)
{
    const Target *target = tracer->pool->context.target;
    const size_t dim = target->dim, count = tracer->profile->stations->len;
    g_autoptr(GArray) thetas = thetas_new();
    g_autofree size_t *firsts = g_new0(size_t, count + 1), *indexes = g_new(size_t, count);
    for (size_t s = 0; s < count; s++) {
        make_offers(tracer, s, thetas);
        firsts[s + 1] = thetas->len / dim;
    }
    for (size_t row = 0; row < firsts[count]; row++)
        basin_pull_inside(tracer->summit.basin, target, tracer->held, &g_array_index(thetas, double, row *dim));
    if (!pool_probe(tracer->pool, thetas, false))
        return false;
    g_autofree double *starts = dense_new(count * dim);
    size_t chosen = 0;
    for (size_t s = 0; s < count; s++)
        if (pick_start(tracer, profile_station(tracer->profile, s), firsts[s], firsts[s + 1], starts + chosen * dim))
            indexes[chosen++] = s;
    return climb_from(tracer, starts, indexes, chosen, changed);
}

/* Sweeps until no station gains from its neighbours. Random starts are for stations at which all others are refused. */
static bool settle(ProfileWalk *tracer)
{
    bool changed = true;
    for (int pass = 0; pass < MOST_SWEEPS && changed; pass++)
        if (!sweep(tracer, offer_starts, &changed) || (!changed && !sweep(tracer, offer_random_starts, &changed)))
            return false;
    return true;
}

/* Returns whether it added stations. */
static bool extend(ProfileWalk *tracer, int side)
{
    const unsigned before = tracer->profile->stations->len;
    const Station end = *profile_station(tracer->profile, side < 0 ? 0 : before - 1);
    const double reach = fabs(end.value - tracer->centre);
    for (int k = 1; tracer->summit.top->log_density - end.top.log_density < FALL_WANTED && k <= POINTS_IN_AN_EXTENSION;
         k++)
        add_station(tracer, end.value + side * reach * k / POINTS_IN_AN_EXTENSION);
    return tracer->profile->stations->len > before;
}

/* On a bound there is no error, but the summit of mass lies about that far inside. */
static double typical_width(const ProfileWalk *tracer)
{
    const size_t column = tracer->profile->column;
    const double *errors = tracer->summit.newton->errors, inside = tracer->summit.basin->theta[column];
    if (errors && errors[column] > 0)
        return errors[column];
    if (tracer->centre == tracer->lowest || tracer->centre == tracer->highest)
        return fabs(inside - tracer->centre);
    const size_t dim = tracer->pool->context.target->dim;
    g_autofree Space *boxed = space_new_separable(tracer->pool->context.target, SPACE_BOXED);
    g_autofree double *slopes = dense_new(dim);
    space_derivatives(boxed, tracer->summit.basin->theta, slopes);
    const double *curvature = tracer->summit.basin->curvature, spread = tracer->summit.search->widths[column];
    return curvature ? fmin(fabs(slopes[column]) / sqrt(curvature[column * dim + column]), spread) : spread / 10;
}

static void lay_stations(ProfileWalk *tracer, const ProfileRequest *request)
{
    double from = request->from, to = request->to;
    if (isnan(from)) {
        const double reach = REACH * typical_width(tracer);
        from = fmax(tracer->centre - reach, tracer->lowest);
        to = fmin(tracer->centre + reach, tracer->highest);
    } else {
        tracer->lowest = from;
        tracer->highest = to;
    }
    /* The maximum itself is a station, in place of any that would lie next to it. */
    const double spacing = (to - from) / (request->points - 1);
    for (int k = 0; k < request->points; k++) {
        const double value = k + 1 < request->points ? from + k * spacing : to;
        const bool is_end = k == 0 || k + 1 == request->points;
        if (!isnan(request->from) || is_end || fabs(value - tracer->centre) > spacing / 2)
            add_station(tracer, value);
    }
    if (isnan(request->from))
        add_station(tracer, tracer->centre);
}

bool profile_trace(Evaluations *pool, const ProfileRequest *request, Summit summit, Profile *profile)
{
    const Target *target = pool->context.target;
    const Column *column = &target->schema->columns[profile->column];
    const double centre = summit.top->point->theta[profile->column], half_period = (column->upper - column->lower) / 2;
    g_autofree bool *held = g_new0(bool, target->dim);
    held[profile->column] = true;
    ProfileWalk tracer = {pool,
                          profile,
                          summit,
                          column,
                          held,
                          random_stream(pool->context.seed, RANDOM_STREAM_DRIVER - 203),
                          centre,
                          column->periodic ? centre - half_period : column->lower,
                          column->periodic ? centre + half_period : column->upper};
    profile_clear(profile);
    profile->stations = g_array_new(FALSE, FALSE, sizeof(Station));
    lay_stations(&tracer, request);
    for (int extensions = 0; settle(&tracer); extensions++) {
        if (!isnan(request->from) || extensions == MOST_EXTENSIONS)
            return true;
        const bool below = extend(&tracer, -1), above = extend(&tracer, 1);
        if (!below && !above)
            return true;
    }
    return false;
}

/* The root of the fall is nearly linear in the parameter, so that is what is interpolated. */
static double root_of_fall(const Station *station, double log_density)
{
    return sqrt(2 * fmax(0, log_density - station->top.log_density));
}

void profile_interval(const Profile *profile, double log_density, double threshold, double interval[2])
{
    const size_t count = profile->stations->len;
    for (int side = 0; side < 2; side++) {
        const Station *outer = NULL;
        interval[side] = NAN;
        for (size_t k = 0; k < count; k++) {
            const Station *station = profile_station(profile, side ? count - 1 - k : k);
            const double root = root_of_fall(station, log_density);
            if (root > sqrt(threshold)) {
                outer = station;
                continue;
            }
            if (outer && outer->top.point)
                interval[side] = station->value + (outer->value - station->value) * (sqrt(threshold) - root) /
                                                      (root_of_fall(outer, log_density) - root);
            break;
        }
    }
}
