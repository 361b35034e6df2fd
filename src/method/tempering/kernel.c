#include "method/tempering/kernel.h"

#include <string.h>

#include "method/fitted/kernel.h"
#include "method/metropolis/kernel.h"
#include "method/nuts/kernel.h"
#include "numeric/dense.h"

static const KernelType *const RUNG_KERNELS[] = {&kernel_metropolis, &kernel_fitted, &kernel_nuts, NULL};

typedef struct {
    Kernel kernel;
    TemperingTuning tuning;
    /* The inner kernels see this view of the target, whose points hold tempered densities and end in the true ones. */
    Target tempered;
    Kernel **inner;
    size_t inner_scratch_length;
    Space *space;
    Point *result;
    GArray *inner_samples;
    double *x, *slopes, *potentials;
} Tempering;

/* The head of the scratch. The best scout and the rungs follow, then the tempered point of the one that is moving, and
 * its scratch. */
typedef struct {
    LadderTally tally;
    bool built, has_offered, in_move;
    size_t rung;
    int64_t scouts_sent, moves_made;
    Transition cold;
} LadderSweep;

typedef enum { HEADING_UNKNOWN, HEADING_COLDER, HEADING_HOTTER } Heading;

/* A Point follows it. The heading, which counts round trips, is swapped along with the point. */
typedef struct {
    RungTally tally;
    Heading heading;
} Rung;

/* Where a Point's densities stand, before theta. */
typedef struct {
    double log_prior, log_likelihood;
} Densities;

void tempering_tuning_pack(TemperingTuning *tuning, size_t dim, Pack *pack)
{
    PACK(pack, tuning->rungs);
    pack_doubles(pack, &tuning->betas, tuning->rungs);
    PACK(pack, tuning->kernel);
    if (pack->reading)
        tuning->tunings = g_new0(GBytes *, tuning->rungs);
    for (size_t r = 0; r < tuning->rungs; r++)
        pack_bytes(pack, &tuning->tunings[r]);
    PACK(pack, tuning->moves);
    PACK(pack, tuning->scouts);
    pack_doubles(pack, &tuning->centres, dim);
    pack_doubles(pack, &tuning->widths, dim);
    PACK(pack, tuning->sample_after);
    PACK(pack, tuning->sample_every);
    PACK(pack, tuning->kept_length);
}

void tempering_tuning_clear(TemperingTuning *tuning)
{
    for (size_t r = 0; r < tuning->rungs; r++)
        g_bytes_unref(tuning->tunings[r]);
    g_free((void *)tuning->tunings);
    FREE_ALL(tuning->betas, tuning->centres, tuning->widths);
    *tuning = (TemperingTuning){0};
}

static size_t rung_offset(const Target *target, size_t rung)
{
    return sizeof(LadderSweep) + target->point_size + rung * (sizeof(Rung) + target->point_size);
}

static LadderSweep *sweep_of(const Walker *walker)
{
    return (LadderSweep *)walker->scratch;
}

static Rung *rung_at(const Walker *walker, const Target *target, size_t rung)
{
    return (Rung *)(walker->scratch + rung_offset(target, rung) / sizeof(double));
}

const LadderTally *tempering_tally(const Walker *walker)
{
    return &sweep_of(walker)->tally;
}

const RungTally *tempering_rung_tally(const Walker *walker, const Target *target, size_t rung)
{
    return &rung_at(walker, target, rung)->tally;
}

Point *tempering_rung_point(const Walker *walker, const Target *target, size_t rung)
{
    return (Point *)(rung_at(walker, target, rung) + 1);
}

Point *tempering_find(const Walker *walker)
{
    return (Point *)(sweep_of(walker) + 1);
}

void tempering_rebuild(Walker *walker, const Target *target, const size_t *sources, size_t rungs)
{
    const Walker old = *walker;
    g_autofree double *old_scratch = g_steal_pointer(&walker->scratch);
    walker->scratch_length = 0;
    walker_resize_scratch(walker, rung_offset(target, rungs) / sizeof(double));
    sweep_of(walker)->built = true;
    sweep_of(walker)->tally.log_fresh = tempering_find(walker)->log_prior = -INFINITY;
    for (size_t r = 0; r < rungs; r++) {
        Rung *rung = rung_at(walker, target, r);
        rung->tally.log_up = rung->tally.log_down = -INFINITY;
        rung->heading = sources ? rung_at(&old, target, sources[r])->heading : HEADING_UNKNOWN;
        memcpy(rung + 1, sources ? tempering_rung_point(&old, target, sources[r]) : walker->point, target->point_size);
    }
}

static Kernel *tempering_open(Target *target, Pack *pack)
{
    Tempering *self = g_new0(Tempering, 1);
    const TemperingTuning *tuning = &self->tuning;
    tempering_tuning_pack(&self->tuning, target->dim, pack);
    self->tempered = target_with_longer_points(target, sizeof(Densities));
    self->inner = g_new(Kernel *, tuning->rungs);
    bool needs_gradient = false;
    for (size_t r = 0; r < tuning->rungs; r++) {
        self->inner[r] = kernel_open(RUNG_KERNELS, tuning->kernel, &self->tempered, tuning->tunings[r]);
        self->inner_scratch_length = MAX(self->inner_scratch_length, self->inner[r]->scratch_length);
        needs_gradient |= self->inner[r]->needs_gradient;
    }
    self->space = space_new(target, SPACE_UNBOUNDED);
    self->result = g_malloc0(self->tempered.point_size);
    self->inner_samples = g_array_new(FALSE, TRUE, sizeof(double));
    self->x = dense_new(target->dim);
    self->slopes = dense_new(target->dim);
    self->potentials = dense_new(tuning->rungs);
    const size_t own_length = (rung_offset(target, tuning->rungs) + self->tempered.point_size) / sizeof(double);
    self->kernel = (Kernel){&kernel_tempering, target, own_length + self->inner_scratch_length, needs_gradient};
    self->kernel.private_length = self->inner_scratch_length;
    return &self->kernel;
}

static void tempering_close(Kernel *kernel)
{
    Tempering *self = (Tempering *)kernel;
    for (size_t r = 0; r < self->tuning.rungs; r++)
        kernel_close(self->inner[r]);
    g_free((void *)self->inner);
    tempering_tuning_clear(&self->tuning);
    FREE_ALL(self->space, self->result);
    g_array_unref(self->inner_samples);
    FREE_ALL(self->x, self->slopes, self->potentials, self);
}

/* Up to a constant. Adds `weight` times its gradient to `gradient`, unless that is NULL. */
static double log_reference(Tempering *self, const double *theta, double weight, double *gradient)
{
    const TemperingTuning *tuning = &self->tuning;
    if (!tuning->widths)
        return 0;
    space_from_theta(self->space, theta, self->x);
    space_derivatives(self->space, theta, self->slopes);
    double total = 0;
    for (size_t i = 0; i < self->space->dim; i++) {
        if (!self->tempered.improper[i])
            continue;
        /* With one bound at most, the Jacobian's logarithm is x itself or nothing. */
        const double z = (self->x[i] - tuning->centres[i]) / tuning->widths[i];
        const double bent = self->space->axes[i].kind != AXIS_PLAIN;
        total -= z * z / 2 + bent * self->x[i];
        if (gradient)
            gradient[i] -= weight * (z / tuning->widths[i] + bent) / self->slopes[i];
    }
    return total;
}

static void temper(Tempering *self, const Point *point, double beta, Point *tempered, double *gradient)
{
    const size_t size = self->kernel.target->point_size;
    memcpy(tempered, point, size);
    memcpy((char *)tempered + size, point, sizeof(Densities));
    if (beta < 1 && isfinite(point_log_density(point)))
        tempered->log_likelihood =
            beta * point->log_likelihood + (1 - beta) * log_reference(self, point->theta, 1 - beta, gradient);
}

static void untemper(const Tempering *self, const Point *tempered, Point *point)
{
    const size_t size = self->kernel.target->point_size;
    memcpy(point, tempered, size);
    memcpy(point, (const char *)tempered + size, sizeof(Densities));
}

/* The moving rung as a walker. Its random stream must be handed back. */
static Walker inner_walker(const Tempering *self, const Walker *walker)
{
    Point *point = (Point *)rung_at(walker, self->kernel.target, self->tuning.rungs);
    double *scratch = (double *)point + self->tempered.point_size / sizeof(double);
    return (Walker){walker->chain, walker->random, point, scratch, self->inner_scratch_length, self->inner_samples};
}

static bool is_offering(const Tempering *self, const LadderSweep *sweep)
{
    return !sweep->has_offered && !self->tuning.widths;
}

/* Turns a draw from the prior into a step of any size from the best scout. A scout in the tail of a narrow peak must be
 * optimised, or the ladder would soon trade it for a state in a broader mode. */
static void aim_near_find(Walker *walker, size_t dim, double *theta)
{
    const Point *find = tempering_find(walker);
    const double share = 0.3 * pow(1e-3, random_uniform(&walker->random));
    for (size_t i = 0; isfinite(point_log_density(find)) && i < dim; i++)
        theta[i] = find->theta[i] + share * (theta[i] - find->theta[i]);
}

static void tempering_ask(Kernel *kernel, Walker *walker, Evaluation *request)
{
    Tempering *self = (Tempering *)kernel;
    if (!sweep_of(walker)->built) {
        tempering_rebuild(walker, kernel->target, NULL, self->tuning.rungs);
        walker_resize_scratch(walker, kernel->scratch_length);
    }
    LadderSweep *sweep = sweep_of(walker);
    const bool is_cold = sweep->rung + 1 == self->tuning.rungs;
    const Point *point = is_cold ? walker->point : tempering_rung_point(walker, kernel->target, sweep->rung);
    request->from = point;
    request->likelihood_weight = self->tuning.betas[sweep->rung];
    if (sweep->scouts_sent < self->tuning.scouts || is_offering(self, sweep)) {
        target_draw_prior(kernel->target, &walker->random, request->point->theta);
        if (sweep->scouts_sent < self->tuning.scouts &&
            sweep->scouts_sent >= tempering_blind_scouts(self->tuning.scouts))
            aim_near_find(walker, kernel->target->dim, request->point->theta);
        return;
    }
    Walker inner = inner_walker(self, walker);
    if (!sweep->in_move) {
        temper(self, point, request->likelihood_weight, inner.point, NULL);
        memset(inner.scratch, 0, inner.scratch_length * sizeof(double));
        sweep->in_move = true;
    }
    self->inner[sweep->rung]->type->ask(self->inner[sweep->rung], &inner, request);
    walker->random = inner.random;
}

static void take_offer(const Tempering *self, Walker *walker, const Point *offer)
{
    const Target *target = self->kernel.target;
    LadderSweep *sweep = sweep_of(walker);
    Point *hot = tempering_rung_point(walker, target, 0);
    const double log_weight = isfinite(point_log_density(offer)) ? target_log_joint_prior(target, offer) : -INFINITY;
    double probability = 0;
    if (walker_accepts(walker, log_weight - target_log_joint_prior(target, hot), &probability))
        memcpy(hot, offer, target->point_size);
    sweep->tally.log_fresh = log_add_exp(sweep->tally.log_fresh, log_weight);
    sweep->has_offered = true;
}

static void sample_move(const Tempering *self, Walker *walker, const Point *point, double acceptance)
{
    const TemperingTuning *tuning = &self->tuning;
    const size_t dim = self->tempered.dim;
    const int64_t since = (int64_t)sweep_of(walker)->tally.sweeps + 1 - tuning->sample_after;
    if (!tuning->sample_every || since <= 0 || since % tuning->sample_every)
        return;
    RungSample *sample = (RungSample *)walker_sample(walker, rung_sample_length(tuning, dim));
    sample->acceptance = acceptance;
    memcpy(sample->values, point->theta, dim * sizeof(double));
    g_array_set_size(self->inner_samples, tuning->kept_length);
    if (tuning->kept_length)
        memcpy(sample->values + dim, self->inner_samples->data, tuning->kept_length * sizeof(double));
}

static void swap_states(const Tempering *self, Rung *a, Rung *b)
{
    const size_t size = self->kernel.target->point_size;
    const Heading heading = a->heading;
    a->heading = b->heading;
    b->heading = heading;
    memcpy(self->result, a + 1, size);
    memcpy(a + 1, b + 1, size);
    memcpy(b + 1, self->result, size);
}

/* Every pair is tallied, though only every other may swap. */
static void swap_neighbours(Tempering *self, Walker *walker)
{
    const Target *target = self->kernel.target;
    const size_t rungs = self->tuning.rungs, parity = (size_t)sweep_of(walker)->tally.sweeps % 2;
    double *potentials = self->potentials;
    for (size_t r = 0; r < rungs; r++) {
        const Point *point = tempering_rung_point(walker, target, r);
        potentials[r] = point->log_likelihood - log_reference(self, point->theta, 0, NULL);
        rung_at(walker, target, r)->tally.potential += potentials[r];
    }
    for (size_t r = 0; r + 1 < rungs; r++) {
        Rung *hotter = rung_at(walker, target, r), *colder = rung_at(walker, target, r + 1);
        const double gap = self->tuning.betas[r + 1] - self->tuning.betas[r];
        double probability = 0;
        const bool accepted = walker_accepts(walker, gap * (potentials[r] - potentials[r + 1]), &probability);
        hotter->tally.rejection += 1 - probability;
        hotter->tally.log_up = log_add_exp(hotter->tally.log_up, gap / 2 * potentials[r]);
        colder->tally.log_down = log_add_exp(colder->tally.log_down, -gap / 2 * potentials[r + 1]);
        if (accepted && r % 2 == parity)
            swap_states(self, hotter, colder);
    }
}

static void end_sweep(Tempering *self, Walker *walker, Transition *transition)
{
    const Target *target = self->kernel.target;
    LadderSweep *sweep = sweep_of(walker);
    swap_neighbours(self, walker);
    Rung *hottest = rung_at(walker, target, 0), *coldest = rung_at(walker, target, self->tuning.rungs - 1);
    sweep->tally.round_trips += hottest->heading == HEADING_HOTTER;
    hottest->heading = HEADING_COLDER;
    if (coldest->heading == HEADING_COLDER)
        coldest->heading = HEADING_HOTTER;
    memcpy(walker->point, coldest + 1, target->point_size);
    *transition = sweep->cold;
    sweep->tally.sweeps++;
    sweep->rung = 0;
    sweep->scouts_sent = 0;
    sweep->has_offered = false;
}

/* A sweep's record is that of the last rung's moves together. */
static void add_cold_move(LadderSweep *sweep, Transition move, int64_t moves)
{
    const Transition before = sweep->moves_made ? sweep->cold : (Transition){0};
    move.acceptance = before.acceptance + move.acceptance / (double)moves;
    move.diverged |= before.diverged;
    sweep->cold = move;
}

static bool tempering_tell(Kernel *kernel, Walker *walker, const Evaluation *result, Transition *transition)
{
    Tempering *self = (Tempering *)kernel;
    LadderSweep *sweep = sweep_of(walker);
    if (sweep->scouts_sent < self->tuning.scouts) {
        sweep->scouts_sent++;
        if (point_log_density(result->point) > point_log_density(tempering_find(walker)))
            memcpy(tempering_find(walker), result->point, kernel->target->point_size);
        return false;
    }
    if (is_offering(self, sweep)) {
        take_offer(self, walker, result->point);
        return false;
    }
    Evaluation tempered = *result;
    tempered.point = self->result;
    temper(self, result->point, self->tuning.betas[sweep->rung], tempered.point, tempered.gradient);
    Walker inner = inner_walker(self, walker);
    Transition move = {0};
    g_array_set_size(self->inner_samples, 0);
    const bool moved = self->inner[sweep->rung]->type->tell(self->inner[sweep->rung], &inner, &tempered, &move);
    walker->random = inner.random;
    if (!moved)
        return false;

    sample_move(self, walker, inner.point, move.acceptance);
    add_cold_move(sweep, move, self->tuning.moves);
    if (++sweep->moves_made < self->tuning.moves)
        return false;
    untemper(self, inner.point, tempering_rung_point(walker, kernel->target, sweep->rung));
    sweep->moves_made = 0;
    sweep->in_move = false;
    if (++sweep->rung < self->tuning.rungs)
        return false;
    end_sweep(self, walker, transition);
    return true;
}

const KernelType kernel_tempering = {"tempering", tempering_open, tempering_close, tempering_ask, tempering_tell};
