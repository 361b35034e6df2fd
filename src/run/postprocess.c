/* The run state keeps {"transitions": of the run that it is about, "calls", "record": what joins the record,
 * "lacks_constants": as the target then had it}. */
#include "run/internal.h"

#include "evidence/final_draws.h"
#include "method/metropolis/kernel.h"
#include "numeric/dense.h"
#include "search/mode_clusters.h"

enum { VALUES_AT_ONCE = 1 << 20 };

typedef struct {
    FinalDraws final;
    Session *session;
    const Supervisor *supervisor;
    Interrupt interrupt;
} Postprocess;

bool postprocess_is_due(const RunState *state)
{
    return json_integer_value(json_object_get(state->postprocessed, "transitions")) !=
               state->course.total.transitions ||
           json_is_true(json_object_get(state->postprocessed, "lacks_constants")) !=
               state->context.target->lacks_constants;
}

int64_t postprocess_calls(const RunState *state)
{
    return json_integer_value(json_object_get(state->postprocessed, "calls"));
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

static bool read_draws(FinalDraws *final, size_t wanted, double from, double to, Excerpt *excerpt, GError **error)
{
    const Session *session = ((Postprocess *) final)->session;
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
    densities.first_column = schema_find_statistic(session->header.schema, "lp");
    densities.columns = 1;
    return read_thinned(session->writer, block, stride, excerpt->thetas, error) &&
           read_thinned(session->writer, densities, stride, excerpt->log_densities, error);
}

static Points *evaluate(FinalDraws *final, const GArray *thetas, bool only_prior, GError **error)
{
    Postprocess *self = (Postprocess *) final;
    g_autoptr(Points) points = points_new(final->context->target);
    points->only_prior = only_prior;
    points_add(points, (const double *)thetas->data, thetas->len / final->context->target->dim);
    const bool done = evaluate_points(self->session->scheduler, points, self->supervisor, &self->interrupt, error);
    Tally tally = {0};
    tally_add_points(&tally, points);
    final->calls += only_prior ? 0 : tally_calls(&tally);
    return done && !self->interrupt ? g_steal_pointer(&points) : NULL;
}

/* NULL on a failure, which need not spoil a converged run. */
static json_t *find_modes(FinalDraws *final)
{
    const Target *target = final->context->target;
    /* The most give a mode's weight to about 0.01. */
    const size_t most_numbers = 400000, most = 6400,
                 wanted = CLAMP(most_numbers / target->dim, FEWEST_FROM_A_CHAIN, most);
    g_auto(Excerpt) draws = {0};
    g_autoptr(GError) error = NULL;
    if (schema_omitted_parameter(target->schema) || !read_draws(final, wanted, 0, 1, &draws, &error))
        return NULL;
    g_autoptr(ModeClusters) clusters =
        mode_clusters_new(target, draws.thetas, draws.log_densities, draws.chains * draws.each);
    g_autoptr(GArray) thetas = mode_clusters_probes(clusters);
    g_autoptr(Points) probes = evaluate(final, thetas, false, &error);
    if (!probes)
        return NULL;
    mode_clusters_cut(clusters, probes);
    return mode_clusters_list(clusters);
}

Interrupt postprocess_write(Session *session, const Supervisor *supervisor)
{
    RunState *state = session->state;
    const Tally *total = &state->course.total;
    /* A transition makes one full call, and then perhaps many of the fast parts alone. */
    const int64_t full_calls =
        MIN(tally_calls(total), has_fast_parameters(session->target) ? total->transitions : INT64_MAX);
    Postprocess self = {{&state->context, state->method->type->result(state->method), state->course.assessment.draws,
                         (double)full_calls, .read = read_draws, .evaluate = evaluate},
                        session,
                        supervisor};
    FinalDraws *final = &self.final;
    g_autoptr(json_t) found = json_pack("{s:o}", "log_evidence", evidence_find(final));
    g_autoptr(json_t) modes = final->result.modes_unlisted && !self.interrupt ? find_modes(final) : NULL;
    if (self.interrupt)
        return self.interrupt;
    if (json_array_size(modes) > 1)
        json_object_set(found, "modes", modes);
    const json_int_t calls = postprocess_calls(state) + final->calls;
    json_decref(state->postprocessed);
    state->postprocessed =
        json_pack("{s:I, s:I, s:O, s:b}", "transitions", (json_int_t)state->course.total.transitions, "calls", calls,
                  "record", found, "lacks_constants", session->target->lacks_constants);
    return INTERRUPT_NONE;
}

void postprocess_describe(const RunState *state, json_t *record)
{
    const json_int_t calls = json_integer_value(json_object_get(record, "calls"));
    json_object_set_new(record, "calls", json_integer(calls + postprocess_calls(state)));
    const bool converged = !g_strcmp0(json_string_value(json_object_get(record, "state")), "converged");
    if (converged)
        json_object_update(record, json_object_get(state->postprocessed, "record"));
    else
        json_object_set_new(record, "log_evidence", json_pack("{s:s}", "reason", "the run has not converged."));
}
