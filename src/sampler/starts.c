#include "sampler/starts.h"

#include <inttypes.h>
#include <string.h>

#include "numeric/dense.h"
#include "sampler/exchange.h"

/* Draws that the prior refuses are nearly free; those that reach the likelihood are not. */
enum { MOST_NUMBERS_DRAWN = 20000000, LARGEST_ROUND = 512 };
enum { EVALUATED_FOR_MORE = 4000, EVALUATED_FOR_ANY = 100000 };
enum { PLAIN_DRAWS = 50 }; /* for each start found */
static const double SMALLEST_SHRINKAGE = 0.01;

void starts_init(Starts *starts, const MethodContext *context, uint64_t stream)
{
    *starts = (Starts){
        .random = random_stream(context->seed, stream),
        .suggested = g_array_new(FALSE, FALSE, sizeof(double)),
        .found = g_array_new(FALSE, FALSE, context->target->point_size),
        .orderings = exchange_candidates(context->target),
        .refused = g_malloc0(context->target->point_size),
    };
}

void starts_clear(Starts *starts)
{
    g_array_unref(starts->suggested);
    g_array_unref(starts->found);
    g_array_unref(starts->orderings);
    g_free(starts->refused);
}

void starts_pack(Starts *starts, const Target *target, Pack *pack)
{
    PACK(pack, starts->random);
    PACK(pack, starts->wanted);
    pack_array(pack, starts->suggested);
    pack_array(pack, starts->found);
    PACK(pack, starts->pending);
    PACK(pack, starts->drawn);
    PACK(pack, starts->allowed);
    pack_memory(pack, starts->refused, target->point_size);
    PACK(pack, starts->refusal);
}

void starts_suggest(Starts *starts, const Target *target, const WarmStart *warm, size_t count)
{
    for (size_t s = 0; warm && warm->draws && s < count; s++) {
        const double *draw = warm->draws + random_below(&starts->random, warm->draw_count) * target->dim;
        for (size_t i = 0; i < target->dim; i++) {
            const double value = warm->known[i] ? draw[i] : NAN;
            g_array_append_val(starts->suggested, value);
        }
    }
}

const Point *starts_point(const Starts *starts, size_t index)
{
    return (const Point *)(starts->found->data + index * g_array_get_element_size(starts->found));
}

void starts_take(Starts *starts, const Point *point, Outcome outcome)
{
    if (isfinite(point_log_density(point))) {
        g_array_append_vals(starts->found, point, 1);
    } else if (outcome != OUTCOME_PRIOR_REFUSED || starts->refusal == OUTCOME_PRIOR_REFUSED) {
        memcpy(starts->refused, point, g_array_get_element_size(starts->found));
        starts->refusal = outcome;
    }
}

static bool prior_is_hopeless(const Starts *starts, const Target *target)
{
    return starts->drawn * (int64_t)(target->dim + 20) >=
           MOST_NUMBERS_DRAWN + 100 * starts->allowed * (int64_t)target->dim;
}

bool starts_needed(const Starts *starts, const Target *target)
{
    const int64_t most = starts->found->len ? EVALUATED_FOR_MORE : EVALUATED_FOR_ANY;
    return starts->found->len < starts->wanted && starts->allowed < most + 10 * (int64_t)starts->wanted &&
           !prior_is_hopeless(starts, target);
}

/* A refusal says nothing of where the allowed region is. So while plain draws nearly all fail, some are bent towards
 * where the usual constraints hold: an order among elements, a limit on a sum, or a matrix that must be positive. */
static void aim(Starts *starts, Target *target, double *theta)
{
    if (starts->drawn < PLAIN_DRAWS * (1 + (int64_t)starts->found->len))
        return;
    Random *random = &starts->random;
    const bool sorts = random_below(random, 3) == 0, shrinks = random_below(random, 3) == 0;
    for (size_t c = 0; sorts && c < starts->orderings->len; c++) {
        const Exchange *blocks = &g_array_index(starts->orderings, Exchange, c);
        size_t order[EXCHANGE_MOST_MEMBERS];
        const size_t choice = blocks->width == 1 ? random_below(random, 3) : 0;
        for (size_t b = 0; b < blocks->blocks; b++)
            order[b] = choice == 2 ? blocks->blocks - 1 - b : b;
        if (choice)
            exchange_sort(blocks, theta);
        exchange_permute(blocks, order, theta);
    }
    if (!shrinks)
        return;
    const double kept = pow(SMALLEST_SHRINKAGE, random_uniform(random)), place = (double)random_below(random, 3) / 2;
    for (size_t i = 0; i < target->dim; i++) {
        const Column *column = &target->schema->columns[i];
        const double width = column->upper - column->lower;
        const double goal =
            isfinite(width) ? column->lower + place * width : fmin(fmax(0, column->lower), column->upper);
        theta[i] = goal + kept * (theta[i] - goal);
    }
}

bool starts_draw(Starts *starts, Target *target, double *theta)
{
    const size_t dim = target->dim;
    bool is_allowed = false;
    while (!is_allowed && !prior_is_hopeless(starts, target)) {
        starts->drawn++;
        target_draw_start(target, &starts->random, theta);
        aim(starts, target, theta);
        if (starts->suggested->len) {
            const double *suggestion = (const double *)starts->suggested->data + starts->suggested->len - dim;
            for (size_t i = 0; i < dim; i++)
                theta[i] = isnan(suggestion[i]) ? theta[i] : suggestion[i];
            g_array_set_size(starts->suggested, starts->suggested->len - dim);
        }
        is_allowed = target_prior_allows(target, theta);
    }
    starts->allowed += is_allowed;
    return is_allowed;
}

bool starts_plan(Starts *starts, const MethodContext *context, Round *round)
{
    for (size_t row = 0; row < starts->pending; row++)
        starts_take(starts, points_at(context->points, row), points_outcome(context->points, row));
    starts->pending = 0;
    if (!starts_needed(starts, context->target))
        return false;

    const size_t found = starts->found->len, dim = context->target->dim;
    const size_t missing = starts->wanted - found;
    const size_t expected = missing * (starts->allowed + 1) / (found + 1);
    const size_t count = MAX(missing, MIN(expected, MIN((size_t)starts->allowed, LARGEST_ROUND)));
    g_autoptr(GArray) thetas = g_array_new(FALSE, FALSE, sizeof(double));
    g_autofree double *theta = dense_new(dim);
    for (bool allowed = true; allowed && starts->pending < count; starts->pending++) {
        allowed = starts_draw(starts, context->target, theta);
        g_array_append_vals(thetas, theta, dim);
    }
    round_set_points(round, "starts", context, thetas);
    return true;
}

bool starts_fail(const Starts *starts, Target *target, GError **error)
{
    static const char *const CAUSES[OUTCOME_COUNT] = {
        [OUTCOME_PRIOR_REFUSED] = "the prior refused every one",
        [OUTCOME_EVALUATED] = "the likelihood refused all that the prior allows",
        [OUTCOME_NAN] = "the likelihood refused all that the prior allows, here with NaN",
        [OUTCOME_CRASHED] = "the likelihood refused all that the prior allows, here by failing",
        [OUTCOME_TIMED_OUT] = "the likelihood refused all that the prior allows, here by running out of time",
    };
    g_autofree char *culprit = target_explain_refusal(target, starts->refused);
    g_autofree char *point = schema_format_point(target->schema, starts->refused->theta, target->dim);
    return fail_input(error,
                      "none of %" PRId64 " starts has a finite density: %s.\nFor example, %s refused\n    %s\n"
                      "If only a small region is allowed, point to it with %s.",
                      starts->drawn, CAUSES[starts->refusal], culprit, point,
                      target->stan ? "`init = FILE.json` in [stan]" : "start= and width= in [params]");
}
