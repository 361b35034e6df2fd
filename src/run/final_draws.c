#include "run/final_draws.h"

#include "numeric/dense.h"

enum { VALUES_AT_ONCE = 1 << 20 };

void excerpt_clear(Excerpt *excerpt)
{
    g_free(excerpt->thetas);
    g_free(excerpt->log_densities);
}

/* Fills a row of `rows` from every `stride`th draw of a block. */
static bool read_thinned(Writer *writer, Block block, size_t stride, double *rows, GError **error)
{
    const size_t each = block.draws / stride, chains = block.chains;
    const size_t at_once = CLAMP(VALUES_AT_ONCE / (stride * chains * block.columns), 1, each);
    g_autofree double *values = g_new(double, at_once *stride *chains *block.columns);
    for (size_t done = 0; done < each; done += at_once) {
        Block part = block;
        const size_t count = MIN(at_once, each - done);
        part.first_draw += (int64_t)(done * stride);
        part.draws = (int64_t)((count - 1) * stride + 1);
        if (!writer_read(writer, part, values, error))
            return false;
        for (size_t c = 0; c < chains; c++)
            for (size_t i = 0; i < block.columns; i++)
                for (size_t d = 0; d < count; d++)
                    rows[(c * each + done + d) * block.columns + i] =
                        values[(i * chains + c) * part.draws + d * stride];
    }
    return true;
}

bool final_draws_read(FinalDraws *final, size_t wanted, double from, double to, Excerpt *excerpt, GError **error)
{
    const Session *session = final->session;
    const Assessment *assessment = &session->state->course.assessment;
    const double draws = (double)assessment->draws;
    const double autocorrelation_time = draws * session->header.chains / assessment->confirmed.ess;
    const size_t dim = session->target->dim, first = (size_t)(from * draws), length = (size_t)(to * draws) - first;
    const size_t chains = CLAMP(wanted / FEWEST_FROM_A_CHAIN, 1, (size_t)session->header.chains);
    const size_t each = MIN(wanted / chains, length);
    /* Draws that are already independent gain nothing from being further apart. */
    const size_t stride = MIN(length / each, (size_t)ceil(autocorrelation_time));
    *excerpt = (Excerpt){chains, each, dense_new(chains * each * dim), dense_new(chains * each),
                         fmin(1, (double)stride / autocorrelation_time)};
    const Block block = {DRAWS_POSTERIOR, 0, dim, 0, (int)chains, (int64_t)first, (int64_t)(each * stride)};
    Block densities = block;
    densities.first_column = schema_find_column(session->header.schema, "lp");
    densities.columns = 1;
    return read_thinned(session->writer, block, stride, excerpt->thetas, error) &&
           read_thinned(session->writer, densities, stride, excerpt->log_densities, error);
}

double *final_draws_probe(FinalDraws *final, GArray *thetas, PointFigure *figure, GError **error)
{
    const Target *target = final->session->target;
    const size_t count = thetas->len / target->dim;
    g_autoptr(Points) points = points_new(target);
    points_add(points, (const double *)thetas->data, count);
    const bool done = evaluate_points(final->session->scheduler, points, final->supervisor, &final->interrupt, error);
    Tally tally = {0};
    tally_add_points(&tally, points);
    final->calls += tally_calls(&tally);
    if (!done || final->interrupt)
        return NULL;
    double *figures = dense_new(count);
    for (size_t row = 0; row < count; row++) {
        const Point *point = points_at(points, row);
        const double log_density = point_log_density(point);
        figures[row] = figure && isfinite(log_density) ? figure(target, point) : log_density;
    }
    return figures;
}
