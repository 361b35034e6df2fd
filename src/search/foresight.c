/* Guesses where the climbs will go, from the results that have come so far. */
#include <string.h>

#include "search/multistart.h"
#include "search/tuning.h"

/* Tells a copy of a climb its results, some of which may be NULL. Returns whether it goes on. */
static bool tell_early(const Multistart *multistart, Bfgs *bfgs, const Point **results, size_t count)
{
    /* Of a line's trials, one that is late is probably not the best. */
    g_autofree Point *refused = g_malloc0(multistart->objective.point_size);
    refused->log_prior = -INFINITY;
    size_t missing = 0;
    for (size_t i = 0; i < count; i++) {
        missing += !results[i];
        results[i] = results[i] ?: refused;
    }
    if (missing > (bfgs->ascent.stage == BFGS_LINE_SEARCH ? count / TRIALS_FOR_A_GUESS : 0))
        return false;
    bfgs_tell(bfgs, &multistart->objective, results, count);
    return multistart_would_go_on(multistart, bfgs);
}

static bool tell_present_round(const Multistart *multistart, Bfgs *bfgs, size_t row, size_t count)
{
    const Points *points = multistart->context->points;
    g_autofree const Point **results = g_new(const Point *, count + 1);
    for (size_t i = 0; i < count; i++)
        results[i] = points_is_evaluated(points, row + i) ? points_at(points, row + i) : NULL;
    return tell_early(multistart, bfgs, results, count);
}

/* Returns how many rounds it got through. */
static int climb_early(const Multistart *multistart, Bfgs *bfgs, Foresight *foresight)
{
    g_autoptr(GArray) thetas = g_array_new(FALSE, FALSE, sizeof(double));
    for (int ahead = 1;; ahead++) {
        multistart_ask(multistart, bfgs, g_array_set_size(thetas, 0));
        const size_t count = thetas->len / bfgs->dim;
        g_autofree const Point **results = g_new(const Point *, count + 1);
        for (size_t i = 0; i < count; i++)
            results[i] = foresight->want(foresight, (const double *)thetas->data + i * bfgs->dim, ahead);
        if (!tell_early(multistart, bfgs, results, count))
            return ahead;
    }
}

Bfgs *multistart_foresee(const Multistart *multistart, Foresight *foresight)
{
    Bfgs *first = NULL;
    int fewest = INT_MAX;
    for (size_t c = 0, row = 0, count; c < multistart->runs->len; c++, row += count) {
        Bfgs *run = multistart->runs->pdata[c];
        const bool has_asked = c < multistart->asked->len;
        count = has_asked ? g_array_index(multistart->asked, size_t, c) : 0;
        if (!bfgs_is_moving(run) || !isfinite(run->ascent.log_density))
            continue;
        Bfgs *copy = bfgs_copy(run, &multistart->objective);
        const bool goes_on = !has_asked || tell_present_round(multistart, copy, row, count);
        const int rounds = goes_on ? climb_early(multistart, copy, foresight) : 0;
        if (copy->ascent.stage == BFGS_CONVERGED && rounds < fewest) {
            g_clear_pointer(&first, bfgs_free);
            first = copy;
            fewest = rounds;
        } else {
            bfgs_free(copy);
        }
    }
    return first;
}

Bfgs *multistart_foresee_scouts(Multistart *multistart, Foresight *foresight)
{
    const MethodContext *context = multistart->context;
    const Points *starts = context->points;
    const size_t chains = context->chains, size = context->target->point_size;
    if (points_count(starts) != chains)
        return NULL;
    /* A start that is late is taken to be allowed and not the best. Its own climb must wait for it. */
    g_autofree char *points = g_malloc(chains * size);
    g_autofree Walker *walkers = g_new0(Walker, chains);
    for (size_t c = 0; c < chains; c++) {
        walkers[c].point = memcpy(points + c * size, points_at(starts, c), size);
        if (!points_is_evaluated(starts, c))
            walkers[c].point->log_prior = -INFINITY;
        else if (!isfinite(point_log_density(walkers[c].point)))
            return NULL;
    }
    Pack pack = pack_writer();
    multistart_pack(multistart, &pack);
    g_autoptr(GBytes) bytes = pack_finish(&pack);
    Multistart *copy = multistart_new(context, 0);
    pack = pack_reader(bytes);
    multistart_pack(copy, &pack);
    multistart_begin(copy, walkers, true);
    Bfgs *first = multistart_foresee(copy, foresight);
    multistart_free(copy);
    return first;
}
