#include "reweight/scores.h"

#include <string.h>

#include "base/clock.h"
#include "base/duration.h"
#include "base/log.h"
#include "numeric/dense.h"

/* The ranks meet after each stage, so that a failure does not wait for all the work. */
enum { STAGES = 20, BATCH = 64 };

static const double SECONDS_BETWEEN_LINES = 10;

static size_t kept_length(const Target *target)
{
    return 2 + target->extra_count;
}

static double *kept_of(const Share *share, const Target *target, size_t draw)
{
    return share->kept + (draw - share->first) * kept_length(target);
}

void share_point(const Share *share, const Source *source, const Target *target, size_t draw, const double *row,
                 Point *point)
{
    const double *kept = kept_of(share, target, draw);
    point->log_prior = kept[0];
    point->log_likelihood = kept[1];
    source_theta(source, row, point->theta);
    memcpy(point->theta + target->dim, kept + 2, target->extra_count * sizeof *kept);
}

typedef struct {
    const Source *source;
    Target *target;
    const Reuse *reuse;
    Share *share;
    char *points;
    double *known;
} Scorer;

static bool take_result(Scorer *scorer, const Evaluation *result, double *kept, GError **error)
{
    Target *target = scorer->target;
    const Point *point = result->point;
    scorer->share->tally.outcomes[result->outcome]++;
    kept[0] = point->log_prior;
    kept[1] = point->log_likelihood;
    memcpy(kept + 2, point->theta + target->dim, target->extra_count * sizeof *kept);
    if (result->outcome != OUTCOME_NAN || target->tolerates_nan)
        return true;
    g_autofree char *culprit = target_explain_refusal(target, point);
    g_autofree char *place = schema_format_point(target->schema, point->theta, target->dim);
    return fail_running(error, "the new model gives NaN at one of the draws, in %s:\n    %s", culprit, place);
}

/* A chain that stayed put repeats its row, which is evaluated once. */
static bool repeats(const Source *source, const DrawBlock *page, size_t r)
{
    const double *row = page->rows + r * source->width;
    for (size_t i = 0; r && i < source->dim; i++)
        if (row[i] != (row - source->width)[i])
            return false;
    return r > 0;
}

static bool evaluate_page(Scorer *scorer, const DrawBlock *page, GError **error)
{
    const Source *source = scorer->source;
    Target *target = scorer->target;
    Evaluation batch[BATCH];
    size_t draws[BATCH];
    for (size_t r = 0; r < page->count;) {
        size_t count = 0;
        for (; r < page->count && count < BATCH; r++) {
            if (repeats(source, page, r))
                continue;
            double *known = scorer->known + count * scorer->reuse->length;
            batch[count] = (Evaluation){(Point *)(scorer->points + count * target->point_size), .likelihood_weight = 1,
                                        .chain = (int)(page->first / source->length), .known = known};
            source_theta(source, page->rows + r * source->width, batch[count].point->theta);
            reuse_fill(scorer->reuse, page->rows + r * source->width, known);
            draws[count++] = page->first + r;
        }
        if (!target_evaluate(target, batch, count, error))
            return false;
        for (size_t e = 0; e < count; e++)
            if (!take_result(scorer, &batch[e], kept_of(scorer->share, target, draws[e]), error))
                return false;
    }
    return true;
}

static void score_page(const Scorer *scorer, const DrawBlock *page)
{
    const Source *source = scorer->source;
    const size_t length = kept_length(scorer->target);
    for (size_t r = 0; r < page->count; r++) {
        double *kept = kept_of(scorer->share, scorer->target, page->first + r);
        if (repeats(source, page, r))
            memcpy(kept, kept - length, length * sizeof *kept);
        const double log_density = kept[0] + kept[1];
        scorer->share->scores[page->first + r - scorer->share->first] =
            (Score){log_density - page->rows[r * source->width + source->lp], log_density};
    }
}

bool share_score(const Team *team, const Source *source, Target *target, const Reuse *reuse, Share *share,
                 GError **error)
{
    *share = (Share){source->total * team->rank / team->size, source->total * (team->rank + 1) / team->size};
    const size_t count = share->end - share->first;
    share->scores = g_new(Score, count);
    share->kept = dense_new(count * kept_length(target));
    g_autofree char *points = g_malloc0(BATCH * target->point_size);
    g_autofree double *known = dense_new(BATCH * reuse->length + 1);
    Scorer scorer = {source, target, reuse, share, points, known};
    g_auto(DrawBlock) page = {share->first};
    const double began = clock_seconds();
    double last_line = began;
    for (size_t stage = 1; stage <= STAGES; stage++) {
        while (source_turn(source, &page, share->first + count * stage / STAGES, error) &&
               evaluate_page(&scorer, &page, error))
            score_page(&scorer, &page);
        if (!team->agree(team, error))
            return false;
        if (stage == STAGES || clock_seconds() < last_line + SECONDS_BETWEEN_LINES)
            continue;
        last_line = clock_seconds();
        g_autofree char *left = duration_format((last_line - began) * (double)(STAGES - stage) / (double)stage);
        log_note("%zu%% of the draws are weighed; about %s left.", 100 * stage / STAGES, left);
    }
    return true;
}

void share_clear(Share *share)
{
    g_clear_pointer(&share->scores, g_free);
    g_clear_pointer(&share->kept, g_free);
}
