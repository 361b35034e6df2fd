/* A Stan program as a target. It does not tell its prior from its likelihood, so the prior is taken to be flat. */
#include "model/hierarchy.h"
#include "model/internal.h"
#include "model/target_predict.h"
#include "numeric/dense.h"

/* Priors that formulas cannot take, such as a cycle, are left as they are. */
static void find_hierarchy(Target *target)
{
    TargetParts *parts = target->parts;
    g_autofree char *priors = stan_hierarchical_priors(target->stan);
    g_autofree char *text = priors ? g_strconcat("[params]\n", priors, "[likelihood]\nlog_density = 0\n", NULL) : NULL;
    g_autoptr(GError) error = NULL;
    parts->outline_config = text ? config_parse(text, "outline", NULL, &error) : NULL;
    Data *data = parts->outline_config ? data_load(&team_of_one, parts->outline_config, NULL, &error) : NULL;
    parts->outline = data ? target_read(parts->outline_config, data, NULL, &error) : NULL;
    target->hierarchy = parts->outline ? hierarchy_find(parts->outline) : NULL;
    for (size_t l = 0; target->hierarchy && l < target->hierarchy->count; l++) {
        Level *level = &target->hierarchy->levels[l];
        level->name = schema_variable_of(target->schema, level->first)->name;
    }
}

bool target_open_stan(Target *target, const Team *team, const Config *config, GError **error)
{
    if (!(target->stan = stan_open(team, config, target->schema, error)))
        return false;
    target->dim = schema_columns_through(target->schema, ROLE_PARAMETER);
    target->extra_count = 1; /* the term of [params], which stays 0 */
    target->point_size = sizeof(Point) + (target->dim + target->extra_count) * sizeof(double);
    target->batch_size = 1;
    target->calls_are_dear = true;
    target->lacks_constants = !stan_is_normalized(target->stan);
    target->improper = g_new(bool, target->dim);
    target->change_cost = dense_new(target->dim);
    for (size_t i = 0; i < target->dim; i++) {
        target->improper[i] = true;
        target->change_cost[i] = 1;
    }
    find_hierarchy(target);
    hierarchy_add_multiplied(target);
    return true;
}

bool target_evaluate_stan(Target *target, Evaluation *batch, size_t count, GError **error)
{
    for (Evaluation *evaluation = batch; evaluation < batch + count; evaluation++) {
        Point *point = evaluation->point;
        point->log_prior = point->theta[target->dim] = 0;
        evaluation->outcome = OUTCOME_EVALUATED;
        evaluation->cost = 1;
        if (!stan_evaluate(target->stan, point->theta, &point->log_likelihood, evaluation->gradient, error))
            return false;
        for (size_t i = 0; evaluation->gradient && evaluation->likelihood_weight != 1 && i < target->dim; i++)
            evaluation->gradient[i] *= evaluation->likelihood_weight;
    }
    return true;
}

void target_describe_stan(Target *target, DrawKey key, const Point *point, double *row)
{
    /* Far from the streams of the chains, which count up from 0, and those of the driver, which count down. */
    const uint64_t stream =
        (uint64_t)1 << 62 | (uint64_t)key.warmup << 61 | (uint64_t)key.chain << 41 | (uint64_t)key.first;
    Random random = random_stream(key.seed, stream);
    stan_describe(target->stan, point->theta, (uint32_t)random_bits(&random), row);
    row[target->schema->column_count - 1] = point->log_likelihood;
}
