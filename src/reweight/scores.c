/* The new model at the run's draws. */
#include "reweight/internal.h"

#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "numeric/dense.h"

/* The ranks meet after each list of points, so a list is long beside their number. */
enum { NUMBERS_IN_A_LIST = 1 << 20, POINTS_FOR_A_RANK = 16 };

static const double SECONDS_BETWEEN_LINES = 10;

static double *kept_of(const Scores *scores, size_t draw)
{
    return scores->kept + draw * (2 + scores->target->extra_count);
}

void scores_point(const Scores *scores, size_t draw, const double *row, Point *point)
{
    const double *kept = kept_of(scores, draw);
    point->log_prior = kept[0];
    point->log_likelihood = kept[1];
    source_theta(scores->source, row, point->theta);
    memcpy(point->theta + scores->target->dim, kept + 2, scores->target->extra_count * sizeof *kept);
}

typedef struct {
    Scores *scores;
    size_t ranks;
    Points *points;
    size_t first; /* draw of the list */
    GArray *rows; /* size_t: the row in `points` of each draw from there on */
    double began, last_line;
} Scorer;

static void list_page(Scorer *scorer, const DrawBlock *page)
{
    const Source *source = scorer->scores->source;
    const Reuse *reuse = scorer->scores->reuse;
    g_autofree double *theta = dense_new(source->dim);
    for (size_t r = 0; r < page->count; r++) {
        const double *row = page->rows + r * source->width;
        /* A chain that stayed put repeats its row, which is evaluated once. */
        const bool repeats = r && memcmp(row, row - source->width, source->dim * sizeof *row) == 0;
        const size_t index = points_count(scorer->points) - repeats;
        if (!repeats) {
            source_theta(source, row, theta);
            points_add(scorer->points, theta, 1);
            for (size_t k = 0; k < reuse->length; k++)
                points_known(scorer->points, index)[k] = reuse->columns[k] < 0 ? NAN : row[reuse->columns[k]];
        }
        g_array_append_val(scorer->rows, index);
        scorer->scores->scores[page->first + r].log_weight = -row[source->lp];
    }
}

static bool take_results(Scorer *scorer, GError **error)
{
    Scores *scores = scorer->scores;
    Target *target = scores->target;
    tally_add_points(&scores->tally, scorer->points);
    for (size_t d = 0; d < scorer->rows->len; d++) {
        const size_t row = g_array_index(scorer->rows, size_t, d), draw = scorer->first + d;
        const Point *point = points_at(scorer->points, row);
        if (points_outcome(scorer->points, row) == OUTCOME_NAN && !target->tolerates_nan) {
            g_autofree char *culprit = target_explain_refusal(target, point);
            g_autofree char *place = schema_format_point(target->schema, point->theta, target->dim);
            return fail_running(error, "the new model gives NaN at one of the draws, in %s:\n    %s", culprit, place);
        }
        double *kept = kept_of(scores, draw);
        kept[0] = point->log_prior;
        kept[1] = point->log_likelihood;
        memcpy(kept + 2, point->theta + target->dim, target->extra_count * sizeof *kept);
        scores->scores[draw].log_density = point_log_density(point);
        scores->scores[draw].log_weight += point_log_density(point);
    }
    return true;
}

static bool show_progress(void *data)
{
    Scorer *scorer = data;
    if (clock_seconds() < scorer->last_line + SECONDS_BETWEEN_LINES)
        return false;
    scorer->last_line = clock_seconds();
    Tally tally = {0};
    tally_add_points(&tally, scorer->points);
    const double in_list = (double)tally.transitions / (double)points_count(scorer->points) * scorer->rows->len;
    const double done = ((double)scorer->first + in_list) / (double)scorer->scores->source->total;
    if (done > 0) {
        g_autofree char *left = duration_format((scorer->last_line - scorer->began) * (1 - done) / done);
        log_note("%.0f%% of the draws are weighed; about %s left.", floor(100 * done), left);
    }
    return false;
}

static bool score_draws(Scheduler *scheduler, void *data, GError **error)
{
    Scorer *scorer = data;
    Scores *scores = scorer->scores;
    const size_t total = scores->source->total;
    scores->scores = g_new(Score, total);
    scores->kept = dense_new(total * (2 + scores->target->extra_count));
    g_auto(DrawBlock) page = {0};
    for (; scorer->first < total; scorer->first += scorer->rows->len) {
        g_array_set_size(scorer->rows, 0);
        points_reset(scorer->points);
        scorer->points->known_length = scores->reuse->length;
        while ((scorer->points->rows->len < NUMBERS_IN_A_LIST ||
                points_count(scorer->points) < POINTS_FOR_A_RANK * scorer->ranks) &&
               source_turn(scores->source, &page, total, error))
            list_page(scorer, &page);
        if (*error || !evaluate_points(scheduler, scorer->points, &(Supervisor){scorer, show_progress}, NULL, error) ||
            !take_results(scorer, error))
            return false;
    }
    return true;
}

bool scores_find(Comm *comm, Scores *scores, GError **error)
{
    g_autoptr(Points) points = points_new(scores->target);
    g_autoptr(GArray) rows = g_array_new(FALSE, FALSE, sizeof(size_t));
    Scorer scorer = {scores, comm->team.size, points, 0, rows, clock_seconds(), clock_seconds()};
    return scheduler_lead(comm, scores->target, score_draws, &scorer, error);
}
