#include "warmup/learner.h"

#include <string.h>

#include "numeric/dense.h"
#include "warmup/mixture_fit.h"
#include "warmup/surrogate_fit.h"
#include "warmup/wall_fit.h"

enum {
    MOST_POINTS = 10000,    /* in each store */
    MOST_PARAMETERS = 1500, /* of a surrogate */
    HELD_OUT_EVERY = 6,
    MOST_COMPONENTS = 32,
};

/* Multiplications that the fit may spend for each call that it could save, and in all in one refit. */
static const double WORK_FOR_A_CALL = 1e6, MOST_WORK = 6e10;
/* Multiplications that thinning may spend on one proposal. */
static const double WORK_FOR_A_DRAW = 1e6;
/* Below this error a surrogate gains nothing from more units. */
static const double FINE_ERROR = 0.12;

Learner *learner_new(const MethodContext *context)
{
    const size_t dim = context->target->dim;
    Learner *learner = g_new(Learner, 1);
    *learner = (Learner){proposal_new(context->target), random_stream(context->seed, RANDOM_STREAM_LEADER - 102),
                         swarm_new(dim), swarm_new(dim), .error = INFINITY};
    return learner;
}

void learner_free(Learner *learner)
{
    proposal_free(learner->proposal);
    swarm_free(learner->proposals);
    swarm_free(learner->values);
    for (int region = 0; region < PROPOSAL_SURROGATES; region++)
        surrogate_free(learner->surrogates[region]);
    g_free(learner);
}

void learner_pack(Learner *learner, Pack *pack)
{
    proposal_pack(learner->proposal, pack);
    PACK(pack, learner->random);
    swarm_pack(learner->proposals, pack);
    swarm_pack(learner->values, pack);
    for (int region = 0; region < PROPOSAL_SURROGATES; region++)
        surrogate_pack(&learner->surrogates[region], learner->proposal->target->dim, pack);
    PACK(pack, learner->error);
    PACK(pack, learner->clipped);
}

/* A formula costs about as little as a surrogate of it would. */
static bool wants_surrogate(const Target *target)
{
    return target->plugins && surrogate_parameter_count(target->dim, 0) <= MOST_PARAMETERS;
}

size_t learner_calls_wanted(const Target *target)
{
    return wants_surrogate(target) ? 2 * surrogate_parameter_count(target->dim, 0) : 0;
}

static void keep_newest(Swarm *swarm, size_t most)
{
    /* Whole cycles go, so that a point is held out always or never. */
    const size_t excess = swarm_count(swarm) > most ? (swarm_count(swarm) - most) / HELD_OUT_EVERY * HELD_OUT_EVERY : 0;
    g_array_remove_range(swarm->rows, 0, excess * swarm->dim);
    g_array_remove_range(swarm->weights, 0, excess);
}

void learner_remember(Learner *learner, const Harvest *harvest)
{
    const double ageing = 0.7;
    for (size_t i = 0; i < swarm_count(learner->proposals); i++)
        swarm_weights(learner->proposals)[i] *= ageing;
    swarm_append(learner->proposals, harvest->proposals, 1);
    swarm_thin(learner->proposals, MOST_POINTS, &learner->random);
    for (size_t i = 0; wants_surrogate(learner->proposal->target) && i < swarm_count(harvest->values); i++)
        swarm_add(learner->values, swarm_row(harvest->values, i), swarm_weights(harvest->values)[i]);
    keep_newest(learner->values, MOST_POINTS);
}

/* One region's points, sorted for fitting. The swarms' weights hold log densities. */
typedef struct {
    Swarm *swarms[2], *impossible; /* for training, and held out */
    GArray *known[2];
    GArray *log_mixture; /* at those held out */
    Observations observations[2];
} Material;

static Material gather(const Learner *learner, const Weighing *weighings, int region, double floor)
{
    const Swarm *values = learner->values;
    Material material = {{swarm_new(values->dim), swarm_new(values->dim)}, swarm_new(values->dim)};
    material.log_mixture = g_array_new(FALSE, FALSE, sizeof(double));
    for (int held = 0; held < 2; held++)
        material.known[held] = g_array_new(FALSE, FALSE, sizeof(double));
    for (size_t i = 0; i < swarm_count(values); i++) {
        const double value = swarm_weights(values)[i];
        const bool held = i % HELD_OUT_EVERY == 0;
        if (proposal_region(learner->proposal, weighings[i].mode) != region || !isfinite(weighings[i].log_known))
            continue;
        swarm_add(isfinite(value) ? material.swarms[held] : material.impossible, swarm_row(values, i), value);
        if (isfinite(value))
            g_array_append_val(material.known[held], weighings[i].log_known);
        if (isfinite(value) && held)
            g_array_append_val(material.log_mixture, weighings[i].log_mixture);
    }
    for (int held = 0; held < 2; held++) {
        const Swarm *swarm = material.swarms[held];
        material.observations[held] = (Observations){swarm_count(swarm), swarm_row(swarm, 0),
                                                     (double *)material.known[held]->data, swarm_weights(swarm), floor};
    }
    return material;
}

static void material_clear(Material *material)
{
    for (int held = 0; held < 2; held++) {
        swarm_free(material->swarms[held]);
        g_array_unref(material->known[held]);
    }
    swarm_free(material->impossible);
    g_array_unref(material->log_mixture);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Material, material_clear)

static size_t affordable_units(const Surrogate *surrogate, size_t observations, double work)
{
    const double fewest_steps = 15, observations_per_parameter = 2;
    size_t units = surrogate->units;
    for (const size_t most = MAX(2 * units, surrogate->dim + 4); units < most; units++) {
        const size_t parameters = surrogate_parameter_count(surrogate->dim, units + 1);
        if (parameters > MOST_PARAMETERS || observations_per_parameter * parameters > observations ||
            fewest_steps * surrogate_step_cost(surrogate->dim, units + 1, observations) > work)
            break;
    }
    /* A unit or two among many dimensions would find nothing. */
    return 4 * units >= surrogate->dim ? units : surrogate->units;
}

static void train(Surrogate *surrogate, const Material *material, double work)
{
    /* The newest points are the best placed, and more than some for each parameter add only time. */
    Observations training = material->observations[0];
    const size_t enough = 8 * surrogate_parameter_count(surrogate->dim, surrogate->units) + 500;
    const size_t skipped = training.count > enough ? training.count - enough : 0;
    training.count -= skipped;
    training.rows += skipped * surrogate->dim;
    training.known += skipped;
    training.values += skipped;
    const double steps = work / surrogate_step_cost(surrogate->dim, surrogate->units, training.count);
    surrogate_fit(surrogate, &training, &material->observations[1], CLAMP(steps, 6, 80));
}

static bool place_surrogate(Learner *learner, int region, const Material *material)
{
    const Proposal *proposal = learner->proposal;
    const size_t dim = proposal->target->dim;
    g_autofree double *mean = dense_new(dim);
    g_autofree double *factor = dense_new(dim * dim);
    mixture_moments(proposal->mixture, proposal->modes > PROPOSAL_SURROGATES ? -1 : region, mean, factor);
    if (!dense_cholesky(factor, dim))
        return false;
    if (learner->surrogates[region]) {
        surrogate_rebase(learner->surrogates[region], mean, factor);
        return true;
    }
    const Observations *seen = &material->observations[0];
    Surrogate *surrogate = learner->surrogates[region] = surrogate_new(dim, mean, factor, 0);
    g_autofree double *offsets = dense_new(seen->count);
    surrogate_values(surrogate, seen->rows, seen->count, offsets);
    for (size_t i = 0; i < seen->count; i++)
        offsets[i] = seen->values[i] - seen->known[i] - offsets[i];
    surrogate->input[(dim + 1) * (dim + 1) - 1] = dense_median(offsets, seen->count);
    return true;
}

/* Returns the error of the region's surrogate, or infinity if the mixture alone does about as well. */
static double refit_surrogate(Learner *learner, int region, const Material *material, double work)
{
    const Observations *training = &material->observations[0], *held_out = &material->observations[1];
    const size_t dim = learner->values->dim;
    if (training->count < 1.2 * surrogate_parameter_count(dim, 0) + 20 || !place_surrogate(learner, region, material))
        return INFINITY;
    Surrogate *surrogate = learner->surrogates[region];
    if (!surrogate->units)
        train(surrogate, material, work);
    const size_t units = affordable_units(surrogate, training->count, work);
    if (units > surrogate->units && surrogate_error(surrogate, held_out) > FINE_ERROR)
        surrogate_grow(surrogate, units, &learner->random);
    if (surrogate->units)
        train(surrogate, material, work);

    const double error = surrogate_error(surrogate, held_out);
    const double without = prediction_error((const double *)material->log_mixture->data, held_out);
    if (g_getenv("DEBUG_FIT"))
        g_printerr("    surrogate %d: n %zu units %zu error %.3f (train %.3f) mixture %.3f\n", region, training->count,
                   surrogate->units, error, surrogate_error(surrogate, training), without);
    surrogate_find_wall(surrogate, training->rows, training->count, swarm_row(material->impossible, 0),
                        swarm_count(material->impossible));
    /* One that does not serve starts afresh, since it may have settled on the wrong shape. */
    if (!(error < without))
        g_clear_pointer(&learner->surrogates[region], surrogate_free);
    return error < 0.8 * without ? error : INFINITY;
}

static void refit_surrogates(Learner *learner, double floor, double work)
{
    Proposal *proposal = learner->proposal;
    const size_t count = swarm_count(learner->values);
    g_autofree Weighing *weighings = g_new(Weighing, count);
    for (int region = 0; region < PROPOSAL_SURROGATES; region++)
        g_clear_pointer(&proposal->surrogates[region], surrogate_free);
    proposal_weigh(proposal, swarm_row(learner->values, 0), count, weighings);
    proposal->ceiling = -INFINITY;
    for (size_t i = 0; i < count; i++)
        proposal->ceiling = fmax(proposal->ceiling, swarm_weights(learner->values)[i] + 2);

    double squared_errors = 0, covered = 0;
    for (int region = 0; region <= proposal_region(proposal, proposal->modes - 1); region++) {
        g_auto(Material) material = gather(learner, weighings, region, floor);
        const double error = refit_surrogate(learner, region, &material, work);
        if (isfinite(error)) {
            proposal->surrogates[region] = surrogate_copy(learner->surrogates[region]);
            squared_errors += material.observations[0].count * square(error);
            covered += material.observations[0].count;
        }
    }
    learner->error = covered ? sqrt(squared_errors / covered) : INFINITY;
}

static double draw_cost(const Proposal *proposal)
{
    const double dim = proposal->target->dim, components = proposal->mixture->count;
    const double units = proposal->surrogates[0] ? proposal->surrogates[0]->units : 0;
    /* Random numbers, logarithms and priors count as the multiplications that would take as long. */
    return (components + 3) * dim * dim + 3 * units * dim + 250 * dim + 250 * components + 1500;
}

/* Free draws from the mixture, weighted towards the surrogate posterior. Sets its mass and the envelope. */
static Swarm *explore_surrogates(Learner *learner, size_t count)
{
    enum { BLOCK = 64 };
    Proposal *proposal = learner->proposal;
    Swarm *swarm = swarm_new(proposal->target->dim);
    g_array_set_size(swarm->rows, count * swarm->dim);
    g_array_set_size(swarm->weights, count);
    g_autofree Weighing *weighings = g_new(Weighing, count);
    for (size_t i = 0; i < count; i++)
        mixture_draw(proposal->mixture, &learner->random, swarm_row(swarm, i));
    proposal->log_mass = 0;
    proposal_weigh(proposal, swarm_row(swarm, 0), count, weighings);

    size_t covered = 0;
    double *log_weights = swarm_weights(swarm);
    for (size_t i = 0; i < count; i++)
        if (proposal->surrogates[proposal_region(proposal, weighings[i].mode)])
            log_weights[covered++] = weighings[i].log_ratio;
    const double log_mass = log_sum_exp(log_weights, covered) - log(covered);
    proposal->log_mass = isfinite(log_mass) ? log_mass : proposal->ceiling;
    for (size_t i = 0; i < count; i++) {
        const bool has_surrogate = proposal->surrogates[proposal_region(proposal, weighings[i].mode)];
        log_weights[i] = weighings[i].log_ratio - (has_surrogate ? proposal->log_mass : 0);
    }
    return swarm;
}

/* The lowest envelope that leaves little above it, within what a draw may cost. */
static void choose_envelope(Learner *learner, const Swarm *explored)
{
    Proposal *proposal = learner->proposal;
    const size_t count = swarm_count(explored);
    const double most = CLAMP(WORK_FOR_A_DRAW / draw_cost(proposal), 2, 256), tolerated = 0.005;
    g_autofree double *ratios = dense_new(count);
    for (size_t i = 0; i < count; i++)
        ratios[i] = exp(swarm_weights(explored)[i]);
    for (proposal->envelope = 2;; proposal->envelope = fmin(most, proposal->envelope * 1.3)) {
        learner->clipped = 0;
        for (size_t i = 0; i < count; i++)
            learner->clipped += MAX(0, ratios[i] - proposal->envelope) / count;
        if (learner->clipped < tolerated || proposal->envelope >= most)
            break;
    }
}

static size_t most_components(const Proposal *proposal)
{
    const double dim = proposal->target->dim;
    return proposal->modes + CLAMP(6000 / (dim * dim), 1, MOST_COMPONENTS);
}

/* Refits the mixture to the surrogate posterior as well, for as long as thinning it would waste much. */
static void follow_surrogates(Learner *learner, const Swarm *real, double work)
{
    Proposal *proposal = learner->proposal;
    const double cheap_envelope = 8;
    for (int pass = 0;; pass++) {
        const double expected_envelope = pass ? proposal->envelope : 5;
        const size_t count = CLAMP(work / 20 / draw_cost(proposal), 4000, fmin(80000, 3000 * expected_envelope));
        g_autoptr(Swarm) explored = explore_surrogates(learner, count);
        choose_envelope(learner, explored);
        if (g_getenv("DEBUG_FIT"))
            g_printerr("    pass %d: n %zu K %zu envelope %.1f clipped %.3f\n", pass, count, proposal->mixture->count,
                       proposal->envelope, learner->clipped);
        if (pass == 3 || (pass && learner->clipped < 0.02) || proposal->envelope <= cheap_envelope)
            break;
        swarm_from_log_weights(explored);
        swarm_thin(explored, MOST_POINTS, &learner->random);
        /* Errors in the surrogate make its draws worth less. */
        g_autoptr(Swarm) all = swarm_new(real->dim);
        swarm_append(all, explored, exp(-square(learner->error)));
        swarm_append(all, real, 1);
        mixture_fit(proposal->mixture, all, most_components(proposal));
    }
}

void learner_refit(Learner *learner, const Harvest *harvest, double calls_at_stake)
{
    Proposal *proposal = learner->proposal;
    const double work = fmin(WORK_FOR_A_CALL * calls_at_stake, MOST_WORK);
    g_autoptr(Swarm) real = swarm_new(proposal->target->dim);
    /* Where importance sampling works, the states only repeat its points, and lag behind it between modes. */
    const double from_states = swarm_total(harvest->states), from_proposals = swarm_total(harvest->proposals);
    swarm_append(real, harvest->states, from_states / (from_states + 2 * from_proposals));
    swarm_thin(real, MOST_POINTS, &learner->random);
    swarm_append(real, learner->proposals, 1);

    /* A mixture that free draws have shaped knows more than the calls alone can tell it. */
    if (!(learner->error < 0.7))
        mixture_fit(proposal->mixture, real, most_components(proposal));
    if (wants_surrogate(proposal->target))
        refit_surrogates(learner, harvest->floor, work);
    proposal->envelope = 1;
    if (proposal_has_surrogate(proposal))
        follow_surrogates(learner, real, work);
}

double learner_expected_slowness(const Learner *learner)
{
    /* Measured on normal errors, with what the floor and the other moves cost. */
    return (1.2 + learner->error) * exp(square(learner->error)) * (1 + 8 * learner->clipped);
}
