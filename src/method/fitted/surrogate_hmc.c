#include "method/fitted/proposal.h"

#include <string.h>

#include "method/fitted/tuning.h"
#include "numeric/dense.h"

enum { MOST_STEPS = 200, MOST_BOUNCES = 20 };

typedef struct {
    const Proposal *proposal;
    const Surrogate *surrogate;
    size_t dim;
    Tilt tilt;
    double side;          /* the sign of the side of the surrogate's wall that it keeps to; 0 if it ignores the wall */
    double *x, *momentum; /* the momentum is in whitened coordinates */
    double *work;         /* three rows */
} Trajectory;

double hmc_step_cost(const Proposal *proposal)
{
    const double dim = proposal->target->dim, units = proposal->surrogates[0] ? proposal->surrogates[0]->units : 0;
    return 5 * dim * dim + 6 * units * dim + 100 * dim + 1500;
}

static void kick(const Trajectory *path, double time)
{
    const Proposal *proposal = path->proposal;
    const size_t dim = path->dim;
    double *white = path->work, *known = white + dim, *force = known + dim;
    proposal_known_gradient(proposal, path->x, known);
    known[path->tilt.axis] += path->tilt.slope / (1 - proposal->heat);
    surrogate_gradient(path->surrogate, path->x, force);
    dense_apply_transposed(path->surrogate->factor, known, dim, dim, white);
    for (size_t i = 0; i < dim; i++)
        path->momentum[i] += time * (1 - proposal->heat) * (force[i] + white[i]);
}

static double time_to_wall(const Trajectory *path)
{
    const Surrogate *surrogate = path->surrogate;
    const double approach = path->side ? -path->side * dense_dot(surrogate->wall, path->momentum, path->dim) : 0;
    return approach > 0 ? fmax(0, path->side * surrogate_clearance(surrogate, path->x)) / approach : INFINITY;
}

/* Bounces off the walls of the box, and off the surrogate's. Returns false if it is caught in a corner. */
static bool drift(const Trajectory *path, double time)
{
    const size_t dim = path->dim;
    const Space *space = path->proposal->space;
    double *velocity = path->work;
    for (int bounce = 0; bounce < MOST_BOUNCES; bounce++) {
        dense_apply(path->surrogate->factor, path->momentum, dim, dim, velocity);
        double until = fmin(time, time_to_wall(path));
        const double *normal = until < time ? path->surrogate->wall : NULL;
        for (size_t i = 0; i < dim; i++) {
            const Axis *axis = &space->axes[i];
            const double gap = velocity[i] > 0 ? axis->upper - path->x[i] : path->x[i] - axis->lower;
            if (axis->kind == AXIS_PLAIN && gap < until * fabs(velocity[i])) {
                until = gap / fabs(velocity[i]);
                normal = path->surrogate->factor + i * dim;
            }
        }
        for (size_t i = 0; i < dim; i++)
            path->x[i] += until * velocity[i];
        space_wrap(space, path->x);
        if (!normal)
            return true;
        const double recoil = 2 * dense_dot(normal, path->momentum, dim) / dense_dot(normal, normal, dim);
        for (size_t i = 0; i < dim; i++)
            path->momentum[i] -= recoil * normal[i];
        time -= until;
    }
    return false;
}

/* Returns the kinetic energy lost, or -INFINITY if the trajectory went astray. */
static double integrate(const Trajectory *path, Random *random)
{
    /* Smaller steps now and then get through stiff tails. */
    const double shrink = pow(random_uniform(random), 3);
    const double step = path->proposal->hmc_step * pow(0.1, shrink);
    const int steps = MIN(1 + (0.5 + random_uniform(random)) * CROSSING_TIME / step, MOST_STEPS);
    random_normals(random, path->momentum, path->dim);
    const double before = dense_dot(path->momentum, path->momentum, path->dim) / 2;
    kick(path, step / 2);
    for (int s = 1; s <= steps; s++) {
        if (!drift(path, step))
            return -INFINITY;
        kick(path, s < steps ? step : step / 2);
        /* An absolute limit, so that it is the same for the reverse trajectory. */
        if (s < steps && !(dense_dot(path->momentum, path->momentum, path->dim) < 1e6))
            return -INFINITY;
    }
    return before - dense_dot(path->momentum, path->momentum, path->dim) / 2;
}

static double side_of_wall(const Proposal *proposal, const Surrogate *surrogate, const double *x)
{
    /* Across a seam a path would change sides without a bounce, and could not be retraced. */
    for (size_t i = 0; i < surrogate->dim; i++)
        if (proposal->space->axes[i].kind == AXIS_PERIODIC)
            return 0;
    return surrogate->wall ? copysign(1, surrogate_clearance(surrogate, x)) : 0;
}

double surrogate_hmc(const Proposal *proposal, Tilt tilt, Random *random, double *x, Weighing *here)
{
    const int region = proposal_region(proposal, here->mode);
    const size_t dim = proposal->target->dim;
    const Surrogate *surrogate = proposal_surrogate(proposal, here->mode);
    if (!surrogate)
        return NAN;
    double *memory = g_newa(double, 5 * dim);
    const Trajectory path = {proposal,     surrogate,       dim, tilt, side_of_wall(proposal, surrogate, x), memory,
                             memory + dim, memory + 2 * dim};
    memcpy(path.x, x, dim * sizeof *x);
    const double kinetic_loss = integrate(&path, random);
    if (!isfinite(kinetic_loss))
        return 0;
    Weighing there;
    proposal_weigh(proposal, path.x, 1, &there);
    /* From another region the way back would follow another surrogate. */
    if (proposal_region(proposal, there.mode) != region || !(there.lift > 0))
        return NAN;
    const double gain = kinetic_loss + tilt.slope * (path.x[tilt.axis] - x[tilt.axis]);
    const double accuracy = fmin(1, exp(gain + there.log_surrogate - here->log_surrogate));
    /* A tilted path only explores. Where the surrogate is too low, the floor under it would hold the path back. */
    const double chance =
        tilt.slope ? accuracy : exp(gain + there.log_mixture - here->log_mixture) * there.lift / here->lift;
    if (random_uniform(random) < chance) {
        memcpy(x, path.x, dim * sizeof *x);
        *here = there;
    }
    return accuracy;
}
