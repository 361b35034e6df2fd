#include "predict/fit.h"

#include <math.h>
#include <string.h>

#include "numeric/dense.h"
#include "predict/internal.h"
#include "store/reader.h"

enum {
    PAGE_NUMBERS = 1 << 20,
    CONSTRAINT_TRIES = 1000000, /* for one draw from the prior */
    USE_BITS = 20,              /* of a stream's number; far more than a config has lines */
};

/* No chain's stream has this bit. */
#define PREDICTION_STREAMS (UINT64_C(1) << 62)

Fit *fit_open(const Samples *run, GError **error)
{
    return fit_open_with(run, NULL, error);
}

Fit *fit_open_with(const Samples *run, char *const *lines, GError **error)
{
    g_autoptr(Fit) fit = g_new(Fit, 1);
    *fit = (Fit){run, .chains = (size_t)run->chains,
                 .seed = (uint64_t)json_integer_value(json_object_get(run->provenance, "seed"))};
    if (!samples_require_draws(run, error) || !fit_find_model(fit, lines, error))
        return NULL;
    fit_thin(fit, 1);
    return g_steal_pointer(&fit);
}

Fit *fit_open_config(const char *path, size_t draws, GError **error)
{
    g_autoptr(Fit) fit = g_new(Fit, 1);
    *fit = (Fit){.chains = 1, .length = draws, .thin = 1, .config = config_read(&team_of_one, path, NULL, error)};
    Data *data = fit->config ? data_load(&team_of_one, fit->config, store_read_dataset, error) : NULL;
    if (!data || !fit_read_target(fit, data, error))
        return NULL;
    return g_steal_pointer(&fit);
}

void fit_free(Fit *fit)
{
    evaluator_free(fit->prior_evaluator);
    g_clear_pointer(&fit->stand_ins, g_ptr_array_unref);
    g_clear_pointer(&fit->unobserved, g_hash_table_unref);
    g_strfreev(fit->replaced);
    target_free(fit->target);
    target_free(fit->fitted);
    config_free(fit->config);
    config_free(fit->fitted_config);
    FREE_ALL(fit->unseen, fit->columns, fit->page, fit);
}

static bool add_override(const Config *config, const char *replacement, GPtrArray *overrides, GPtrArray *replaced,
                         GError **error)
{
    const GPtrArray *entries = config_entries(config, "data");
    const char *equals = strchr(replacement, '=');
    g_autofree char *name = g_strstrip(g_strndup(replacement, equals ? (size_t)(equals - replacement) : 0));
    g_autofree const char **names = g_new0(const char *, entries->len + 1);
    for (guint e = 0; e < entries->len; e++) {
        const Entry *entry = entries->pdata[e];
        names[e] = entry->key;
        if (!equals || !g_str_equal(entry->key, name))
            continue;
        g_ptr_array_add(overrides, data_override(entry, equals + 1));
        g_ptr_array_add(replaced, entry->key);
        return true;
    }
    g_autofree char *known = g_strjoinv(", ", (char **)names);
    return fail_input(error, "--data %s: write it as NAME=FILE, where NAME is a line of [data]; this model has %s",
                      replacement, entries->len ? known : "none");
}

bool fit_use_data(Fit *fit, char *const *replacements, GError **error)
{
    g_autoptr(GPtrArray) overrides = g_ptr_array_new_with_free_func(g_free), replaced = g_ptr_array_new();
    for (char **override = fit->config->overrides; *override; override++)
        g_ptr_array_add(overrides, g_strdup(*override));
    for (; *replacements; replacements++)
        if (!add_override(fit->config, *replacements, overrides, replaced, error))
            return false;
    g_ptr_array_add(overrides, NULL);
    g_ptr_array_add(replaced, NULL);
    fit->fitted = g_steal_pointer(&fit->target);
    const Config *old = fit->fitted_config = fit->config;
    fit->config = config_parse(old->text, old->path, (const char *const *)overrides->pdata, error);
    fit->replaced = g_strdupv((char **)replaced->pdata);
    Data *data = fit->config ? new_data_load(fit, error) : NULL;
    if (!data || !fit_read_target(fit, data, error)) {
        g_prefix_error(error, "with the new data: ");
        return false;
    }
    for (size_t i = 0; i < fit->target->dim; i++)
        if (fit->unseen[i] && fit->target->improper[i])
            return fail_input(error, "the new data needs %s, which the run lacks and whose prior is improper",
                              fit->target->schema->columns[i].name);
    return true;
}

bool fit_prepare_prior(Fit *fit, GError **error)
{
    if (!(fit->constraints = target_prior_constraints(fit->target, error)))
        return false;
    g_autoptr(GPtrArray) nodes = g_ptr_array_copy(fit->stand_ins, NULL, NULL);
    g_ptr_array_add(nodes, fit->constraints);
    if (!fit_can_evaluate(fit, FROM_PRIOR, (Node *const *)nodes->pdata, nodes->len, error))
        return false;
    fit->prior_evaluator = evaluator_new(target_scope(fit->target)->graph, (Node *const *)nodes->pdata, nodes->len);
    return true;
}

void fit_thin(Fit *fit, size_t thin)
{
    fit->thin = thin;
    fit->length = (rows_in_chain(&fit->run->rows[DRAWS_POSTERIOR], 0) + thin - 1) / thin;
    fit->page_count = 0;
}

const double *fit_row(Fit *fit, size_t draw, GError **error)
{
    const size_t width = schema_columns_through(fit->run->schema, ROLE_STATISTIC), place = draw % fit->length;
    if (draw < fit->page_first || draw >= fit->page_first + fit->page_count) {
        const size_t count = CLAMP(PAGE_NUMBERS / width / fit->thin, 1, fit->length - place);
        const size_t span = (count - 1) * fit->thin + 1;
        const Stretch stretch = {DRAWS_POSTERIOR, (int)(draw / fit->length), place * fit->thin, span, 0, width};
        g_autofree double *columns = dense_new(span * width);
        if (!samples_read_stretch(fit->run, stretch, columns, error))
            return NULL;
        fit->page = g_renew(double, fit->page, (count * width));
        fit->page_first = draw;
        fit->page_count = count;
        for (size_t r = 0; r < count; r++)
            for (size_t c = 0; c < width; c++)
                fit->page[r * width + c] = columns[c * span + r * fit->thin];
    }
    return fit->page + (draw - fit->page_first) * width;
}

Random fit_random(const Fit *fit, DrawOrigin origin, size_t draw, size_t use)
{
    return random_stream(fit->seed, PREDICTION_STREAMS | (2 * draw * fit->thin + origin) << USE_BITS | use);
}

static bool draw_prior(Fit *fit, Random *random, double *inputs, GError **error)
{
    for (int attempt = 0; attempt < CONSTRAINT_TRIES; attempt++) {
        target_draw_prior(fit->target, random, inputs);
        evaluator_run(fit->prior_evaluator, inputs);
        if (evaluator_at(fit->prior_evaluator, fit->constraints, 0) != 0)
            continue;
        inputs += target_input_count(fit->target);
        for (guint s = 0; s < fit->stand_ins->len; s++)
            for (size_t i = 0; i < ((const Node *)fit->stand_ins->pdata[s])->length; i++)
                *inputs++ = evaluator_at(fit->prior_evaluator, fit->stand_ins->pdata[s], i);
        return true;
    }
    return fail_input(error, "the constraints in [prior] refused %d draws from [params] in a row; narrow those priors",
                      CONSTRAINT_TRIES);
}

bool fit_inputs(Fit *fit, DrawOrigin origin, size_t draw, double *inputs, GError **error)
{
    Random random = fit_random(fit, origin, draw, 0);
    if (origin == FROM_PRIOR)
        return draw_prior(fit, &random, inputs, error);
    const double *row = fit_row(fit, draw, error);
    for (size_t i = 0; row && i < fit->input_count; i++)
        inputs[i] = fit->columns[i] < 0 ? NAN : row[fit->columns[i]];
    if (row && fit->unseen_count)
        target_draw_parameters(fit->target, &random, fit->unseen, inputs);
    return row;
}
