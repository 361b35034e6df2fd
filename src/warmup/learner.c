#include "warmup/learner.h"

#include <string.h>

#include "kernel/glide.h"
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
static const double WORK_FOR_A_DRAW = 5e5;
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
    PACK(pack, learner->frontier_values);
    PACK(pack, learner->floor);
    PACK(pack, learner->work);
    PACK(pack, learner->cold_log_mass);
    PACK(pack, learner->clipped);
    PACK(pack, learner->awaits_points);
}

/* A formula costs about as little as a surrogate of it would. */
static bool wants_surrogate(const Target *target)
{
    return target->plugins && surrogate_parameter_count(target->dim, 0) <= MOST_PARAMETERS;
}

bool learner_is_curved(const Learner *learner)
{
    return learner->surrogates[0] && learner->surrogates[0]->units;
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
    learner->frontier_values = 0;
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
        if (proposal_region(learner->proposal, weighings[i].mode) != region || !isfinite(weighings[i].log_known))
            continue;
        if (!isfinite(value)) {
            swarm_add(material.impossible, swarm_row(values, i), value);
            continue;
        }
        /* The frontier's points go in both, since each may be the only one to show its tail. */
        const bool in_both = i + learner->frontier_values >= swarm_count(values);
        for (int held = 0; held < 2; held++) {
            if (!in_both && held != (i % HELD_OUT_EVERY == 0))
                continue;
            swarm_add(material.swarms[held], swarm_row(values, i), value);
            g_array_append_val(material.known[held], weighings[i].log_known);
            if (held)
                g_array_append_val(material.log_mixture, weighings[i].log_mixture);
        }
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

static bool has_enough(const Material *material)
{
    return material->observations[0].count >= 1.2 * surrogate_parameter_count(material->impossible->dim, 0) + 20;
}

/* Returns the error of the region's surrogate, or infinity if the mixture alone does about as well. */
static double refit_surrogate(Learner *learner, int region, const Material *material, double work)
{
    const Observations *training = &material->observations[0], *held_out = &material->observations[1];
    if (!has_enough(material) || !place_surrogate(learner, region, material))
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
    surrogate_find_wall(surrogate, training->rows, training->count, swarm_row(material->impossible, 0),
                        swarm_count(material->impossible));
    if (!surrogate->wall && learner->proposal->target->has_walls)
        surrogate_find_prior_wall(surrogate, learner->proposal, &learner->random);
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
    learner->awaits_points = false;
    for (int region = 0; region <= proposal_region(proposal, proposal->modes - 1); region++) {
        g_auto(Material) material = gather(learner, weighings, region, floor);
        const double error = refit_surrogate(learner, region, &material, work);
        learner->awaits_points |= !has_enough(&material) && material.observations[0].count > count / 10;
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

static bool has_surrogate_at(const Proposal *proposal, const Weighing *weighing)
{
    return proposal->surrogates[proposal_region(proposal, weighing->mode)];
}

/* Sets the surrogate posterior's mass from draws of the mixture, and gives those their log importance weights. */
static void weigh_draws(Proposal *proposal, Swarm *draws)
{
    const size_t count = swarm_count(draws);
    g_autofree Weighing *weighings = g_new(Weighing, count);
    proposal->log_mass = 0;
    proposal_weigh(proposal, swarm_row(draws, 0), count, weighings);
    size_t covered = 0;
    double *log_weights = swarm_weights(draws);
    for (size_t i = 0; i < count; i++)
        if (has_surrogate_at(proposal, &weighings[i]))
            log_weights[covered++] = weighings[i].log_ratio;
    const double log_mass = log_sum_exp(log_weights, covered) - log(covered);
    proposal->log_mass = isfinite(log_mass) ? log_mass : proposal->ceiling;
    for (size_t i = 0; i < count; i++)
        log_weights[i] = weighings[i].log_ratio - (has_surrogate_at(proposal, &weighings[i]) ? proposal->log_mass : 0);
}

Proposal learner_cold_proposal(const Learner *learner)
{
    Proposal cold = *learner->proposal;
    /* A little stays where the surrogate is rough, as errors grow towards the tails. */
    cold.heat *= fmin(1.2 * learner->error, 0.3);
    cold.log_mass = learner->cold_log_mass;
    return cold;
}

static Swarm *explore_surrogates(Learner *learner, size_t count)
{
    Swarm *draws = swarm_new(learner->proposal->target->dim);
    g_array_set_size(draws->rows, count * draws->dim);
    g_array_set_size(draws->weights, count);
    for (size_t i = 0; i < count; i++)
        mixture_draw(learner->proposal->mixture, &learner->random, swarm_row(draws, i));
    Proposal cold = learner_cold_proposal(learner);
    weigh_draws(&cold, draws);
    learner->cold_log_mass = cold.log_mass;
    weigh_draws(learner->proposal, draws);
    return draws;
}

/* How many free draws a mixture is fitted to. */
static size_t enough_points(size_t dim)
{
    return CLAMP(150 * dim * dim, 2000, MOST_POINTS);
}

/* Short chains on the surrogate posterior from points of `starts`, which also tune the leapfrog. */
static Swarm *glide_particles(Learner *learner, const Swarm *starts, double work)
{
    const int length = 16;
    const double aim = 0.85, leapfrogs_by_step = 3;
    Proposal *proposal = learner->proposal;
    Swarm *particles = swarm_new(starts->dim);
    g_autofree double *x = dense_new(starts->dim);
    double glides = 0;

    while (work > 0 && swarm_count(particles) < enough_points(starts->dim)) {
        const size_t start = random_choice(&learner->random, swarm_weights(starts), swarm_count(starts));
        memcpy(x, swarm_row(starts, start), starts->dim * sizeof *x);
        Weighing here;
        proposal_weigh(proposal, x, 1, &here);
        const bool can_glide = here.lift > 0 && has_surrogate_at(proposal, &here);
        for (int step = 0; step < length; step++) {
            work -=
                draw_cost(proposal) + fmin(leapfrogs_by_step / proposal->glide_step, 200) * glide_step_cost(proposal);
            if (!can_glide)
                continue;
            const double before = here.log_mixture, accuracy = glide(proposal, (Tilt){0}, &learner->random, x, &here);
            if (!isnan(accuracy)) {
                const double tuned = proposal->glide_step * exp((accuracy - aim) / sqrt(++glides + 4));
                proposal->glide_step = CLAMP(tuned, 0.01, 0.8);
            }
            swarm_add(particles, x, here.log_mixture != before ? 0.6 : 0.1);
        }
    }
    return particles;
}

/* The lowest envelope that leaves little above it, within what a draw may cost. */
static void choose_envelope(Learner *learner, const Swarm *posterior)
{
    Proposal *proposal = learner->proposal;
    const size_t count = swarm_count(posterior);
    const double most = CLAMP(WORK_FOR_A_DRAW / draw_cost(proposal), 2, 256), tolerated = 0.002;
    const double total = swarm_total(posterior);
    g_autofree Weighing *weighings = g_new(Weighing, count);
    proposal_weigh(proposal, swarm_row(posterior, 0), count, weighings);
    for (proposal->envelope = fmin(4, most);; proposal->envelope = fmin(most, proposal->envelope * 1.3)) {
        learner->clipped = 0;
        for (size_t i = 0; i < count; i++)
            if (weighings[i].lift > proposal->envelope)
                learner->clipped += swarm_weights(posterior)[i] / total * (1 - proposal->envelope / weighings[i].lift);
        if (learner->clipped < tolerated || proposal->envelope >= most)
            break;
    }
}

static size_t most_components(const Learner *learner)
{
    const double dim = learner->proposal->target->dim;
    /* Some are kept back for the tails that the frontier finds. */
    const double useful = (learner->frontier_values ? 7 : 4) * dim;
    return learner->proposal->modes + CLAMP(fmin(6000 / (dim * dim), useful), 1, MOST_COMPONENTS);
}

/* Draws of the surrogate posterior: by importance, which weighs the modes, and by gliding, which finds the tails. */
static Swarm *sample_surrogates(Learner *learner, const Swarm *real, double work)
{
    Proposal *proposal = learner->proposal;
    Swarm *draws = explore_surrogates(learner, CLAMP(work / draw_cost(proposal), 3000, 2 * enough_points(real->dim)));
    swarm_from_log_weights(draws);
    swarm_thin(draws, enough_points(real->dim) / 2, &learner->random);
    const bool is_quadratic =
        !proposal->surrogates[0] || !(proposal->surrogates[0]->units || proposal->surrogates[0]->flattening > 0.02);
    g_autoptr(Swarm) particles = glide_particles(learner, swarm_total(draws) > swarm_total(real) ? draws : real,
                                                 is_quadratic ? work / 10 : 2 * work);
    swarm_append(draws, particles, 1);
    return draws;
}

/* The frontier's points that have some height, weighing far more than the little mass that they stand for. */
static void add_frontier(const Learner *learner, Swarm *swarm)
{
    const double share = 0.15, weight = share * swarm_total(swarm) / MAX(learner->frontier_values, 1);
    const size_t count = swarm_count(learner->values);
    for (size_t i = count - learner->frontier_values; i < count; i++)
        if (swarm_weights(learner->values)[i] > learner->floor + 1)
            swarm_add(swarm, swarm_row(learner->values, i), weight);
}

/* Refits the mixture to the surrogate posterior as well, for as long as thinning it would waste much. */
static void follow_surrogates(Learner *learner, const Swarm *real, double work)
{
    Proposal *proposal = learner->proposal;
    /* Enough heat to lower the typical log density by about its own spread, and little where tails are heavy. */
    const double dim = real->dim, flattening = proposal->surrogates[0] ? proposal->surrogates[0]->flattening : 0;
    proposal->heat = fmin(1 / (1 + sqrt(dim / 2)), 0.35) * CLAMP(1 - flattening * dim, 0, 1);
    /* A quadratic leaves a mixture little to gain. */
    const double cheap_envelope = learner_is_curved(learner) ? 8 : 16;
    const double work_for_a_pass = CLAMP(work / 20, 1e8, 5e8);
    for (int pass = 0;; pass++) {
        g_autoptr(Swarm) draws = sample_surrogates(learner, real, work_for_a_pass);
        choose_envelope(learner, draws);
        const bool is_cheap = proposal->envelope <= cheap_envelope && (pass || !learner->frontier_values);
        if (pass == 2 || (pass && learner->clipped < 0.01) || is_cheap)
            break;
        /* Errors in the surrogate make its draws worth less. */
        g_autoptr(Swarm) all = swarm_new(real->dim);
        swarm_append(all, draws, exp(-square(learner->error)));
        swarm_append(all, real, 1);
        add_frontier(learner, all);
        swarm_thin(all, enough_points(real->dim), &learner->random);
        mixture_fit(proposal->mixture, all, most_components(learner));
    }
}

void learner_merge_modes(Learner *learner, int kept, int merged)
{
    Proposal *proposal = learner->proposal;
    for (size_t k = 0; k < proposal->mixture->count; k++) {
        int *mode = &proposal->mixture->components[k].mode;
        *mode = *mode == merged ? kept : *mode - (*mode > merged);
    }
    proposal->modes--;
    for (int region = 1; region < PROPOSAL_SURROGATES; region++) {
        g_clear_pointer(&learner->surrogates[region], surrogate_free);
        g_clear_pointer(&proposal->surrogates[region], surrogate_free);
    }
}

static void refit_mixture_to_surrogates(Learner *learner, const Swarm *real)
{
    learner->proposal->envelope = 1;
    learner->proposal->heat = 0;
    if (proposal_has_surrogate(learner->proposal) && swarm_total(real) > 0)
        follow_surrogates(learner, real, learner->work);
}

void learner_revise_surrogates(Learner *learner)
{
    refit_surrogates(learner, learner->floor, learner->work);
}

void learner_revise_mixture(Learner *learner)
{
    refit_mixture_to_surrogates(learner, learner->proposals);
}

void learner_refit(Learner *learner, const Harvest *harvest, double calls_at_stake)
{
    Proposal *proposal = learner->proposal;
    /* A posterior that needs units also has tails, which cost more than any round so far has shown. */
    learner->work = fmin(WORK_FOR_A_CALL * calls_at_stake * (learner_is_curved(learner) ? 3 : 1), MOST_WORK);
    learner->floor = harvest->floor;
    g_autoptr(Swarm) real = swarm_new(proposal->target->dim);
    /* Where importance sampling works, the states only repeat its points, and lag behind it between modes. */
    const double from_states = swarm_total(harvest->states), from_proposals = swarm_total(harvest->proposals);
    swarm_append(real, harvest->states, from_states / (from_states + 2 * from_proposals));
    swarm_thin(real, MOST_POINTS, &learner->random);
    swarm_append(real, learner->proposals, 1);

    /* A mixture that free draws have shaped knows more than the calls alone can tell it. */
    if (!(learner->error < 0.7))
        mixture_fit(proposal->mixture, real, most_components(learner));
    if (wants_surrogate(proposal->target))
        learner_revise_surrogates(learner);
    refit_mixture_to_surrogates(learner, real);
}

double learner_expected_slowness(const Learner *learner)
{
    /* Measured over many posteriors; it is mostly the rare large errors that slow a chain. */
    return 1.25 * exp(2.2 * learner->error) * (1 + 2 * learner->clipped);
}
