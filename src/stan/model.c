/* Evaluates a Stan program at theta. */
#include "base/fingerprint.h"
#include "base/log.h"
#include "base/memory.h"
#include "stan/internal.h"

StanModel *stan_open(const Team *team, const Config *config, Schema *schema, GError **error)
{
    StanModel *model = g_new0(StanModel, 1);
    model->fingerprint = json_object();
    model->schema = schema;
    const unsigned seed = config->settings.run.seed == UNSET ? STAN_DEFAULT_SEED : (unsigned)config->settings.run.seed;
    stan_section_read(config, &model->section, error);
    if (team->agree(team, error) && stan_load(model, team, seed, error) && stan_lay_out(model, team, schema, error))
        return model;
    stan_free(model);
    return NULL;
}

void stan_free(StanModel *model)
{
    if (!model)
        return;
    if (model->bridge.model)
        model->bridge.model_destruct(model->bridge.model);
    stan_section_clear(&model->section);
    json_decref(model->fingerprint);
    FREE_ALL(model->essence, model->strings, model->transforms, model->positions, model->init, model->x,
             model->x_gradient, model->values, model->unconstrained, model);
}

bool stan_is_normalized(const StanModel *model)
{
    return model->section.normalized;
}

json_t *stan_fingerprint(const StanModel *model)
{
    return json_deep_copy(model->fingerprint);
}

/* Sets the model's x. Returns ln |d theta / d x|, or NaN if theta is not inside its bounds. */
static double unconstrain(StanModel *model, const double *theta)
{
    double log_jacobian = 0;
    bool inside = true;
    for (size_t i = 0; i < model->dim; i++) {
        const Unconstrained result = model->unconstrained[i] = transform_unconstrain(&model->transforms[i], theta[i]);
        model->x[model->transforms[i].index] = result.x;
        log_jacobian += result.log_slope;
        inside &= isfinite(result.x) != 0;
    }
    return inside ? log_jacobian : NAN;
}

/* At the model's x. Returns NULL, or the reason for a rejection. */
static char *call(StanModel *model, bool with_gradient, double *log_density)
{
    const Bridge *bridge = &model->bridge;
    /* stanli cannot keep the constants of `~`, so a program that needs them was refused. */
    const bool drop_constants = !(model->section.normalized && model->section.is_library);
    char *message = NULL;
    const int status = with_gradient
                           ? bridge->log_density_gradient(bridge->model, drop_constants, true, model->x, log_density,
                                                          model->x_gradient, &message)
                           : bridge->log_density(bridge->model, drop_constants, true, model->x, log_density, &message);
    return status ? bridge_take_message(bridge, message) : NULL;
}

static bool judge_rejection(const StanModel *model, const double *theta, const char *reason, GError **error)
{
    if (!stan_is_mistake(model, reason))
        return true;
    g_autofree char *point = schema_format_point(model->schema, theta, model->dim);
    return fail_running(error, "%s: %s%s\nThe point was %s", model->section.file, reason, stan_index_advice(reason),
                        point);
}

bool stan_evaluate(StanModel *model, const double *theta, double *log_density, double *gradient, GError **error)
{
    const double log_jacobian = unconstrain(model, theta);
    double value = NAN;
    g_autofree char *reason = isfinite(log_jacobian) ? call(model, gradient, &value) : NULL;
    const bool accepted = !reason && isfinite(value);
    *log_density = accepted ? value - log_jacobian : -INFINITY;
    for (size_t i = 0; gradient && i < model->dim; i++) {
        const Unconstrained *at = &model->unconstrained[i];
        gradient[i] =
            accepted ? (model->x_gradient[model->transforms[i].index] - at->log_slope_gradient) / at->slope : 0;
    }
    return !reason || judge_rejection(model, theta, reason, error);
}

char *stan_explain_refusal(StanModel *model, const double *theta)
{
    double value = NAN;
    g_autofree char *reason = isfinite(unconstrain(model, theta)) ? call(model, false, &value)
                                                                  : g_strdup("a parameter is outside its bounds");
    if (!reason)
        reason = g_strdup_printf("its target is %g", value);
    return g_strdup_printf("%s (%s%s)", model->section.file, reason, stan_index_advice(reason));
}

/* Fills the model's values at its x, and returns how many there are. */
static size_t write_values(StanModel *model, uint32_t seed)
{
    const Bridge *bridge = &model->bridge;
    if (model->value_count > model->computed_count) {
        char *message = NULL;
        void *rng = bridge->rng_construct(seed, NULL);
        const int status = bridge->param_constrain(bridge->model, true, true, model->x, model->values, rng, &message);
        bridge->rng_destruct(rng);
        if (!status)
            return model->value_count;
        g_autofree char *reason = bridge_take_message(bridge, message);
        if (!model->warned)
            log_warning("where the generated quantities fail, they are stored as NaN: %s", reason);
        model->warned = true;
    }
    return bridge->param_constrain(bridge->model, true, false, model->x, model->values, NULL, NULL)
               ? 0
               : model->computed_count;
}

void stan_describe(StanModel *model, const double *theta, uint32_t seed, double *row)
{
    const ptrdiff_t written = isfinite(unconstrain(model, theta)) ? (ptrdiff_t)write_values(model, seed) : 0;
    for (size_t c = 0; c + 1 < model->schema->column_count; c++) {
        const ptrdiff_t position = model->positions[c];
        row[c] = position >= 0 && position < written ? model->values[position] : c < model->dim ? theta[c] : NAN;
    }
}

void stan_draw_start(StanModel *model, Random *random, bool use_init, double *theta)
{
    const double radius = use_init ? model->section.radius : fmax(model->section.radius, STAN_INIT_RADIUS);
    for (size_t i = 0; i < model->dim; i++) {
        const Transform *transform = &model->transforms[i];
        const double given = use_init && model->init ? model->init[transform->index] : NAN;
        theta[i] = transform_constrain(transform, isnan(given) ? radius * (2 * random_uniform(random) - 1) : given);
    }
}
