#include "method/metropolis/kernel.h"

#include <string.h>

#include "numeric/dense.h"
#include "plugin/plugins.h"

static const double STUDENT_DEGREES = 3;

typedef struct {
    Kernel kernel;
    MetropolisTuning tuning;
    Space *space;
    FastMoves *fast;
    double *x, *draw, *step;
} Metropolis;

typedef struct {
    double transitions;
    double log_correction; /* Jacobians and the Hastings term of the pending proposal */
    double moves_made;     /* in this transition, which is one full move and then any fast ones */
    double log_scales[];
} WalkScratch;
G_STATIC_ASSERT(sizeof(WalkScratch) == WALK_SCALES * sizeof(double));

double metropolis_best_step(size_t dim)
{
    return 2.38 / sqrt(dim);
}

double metropolis_best_acceptance(size_t dim)
{
    return 0.234 + 0.206 / dim;
}

void metropolis_tuning_pack(MetropolisTuning *tuning, size_t dim, Pack *pack)
{
    PACK(pack, tuning->space);
    PACK(pack, tuning->shape);
    PACK(pack, tuning->mode);
    PACK(pack, tuning->sample_every);
    pack_doubles(pack, &tuning->widths, dim);
    pack_doubles(pack, &tuning->factor, dim * dim);
    fast_tuning_pack(&tuning->fast, dim, pack);
}

void metropolis_tuning_clear(MetropolisTuning *tuning)
{
    g_clear_pointer(&tuning->widths, g_free);
    g_clear_pointer(&tuning->factor, g_free);
    fast_tuning_clear(&tuning->fast);
}

static Kernel *metropolis_open(Target *target, Pack *tuning)
{
    const size_t dim = target->dim;
    Metropolis *walk = g_new(Metropolis, 1);
    *walk = (Metropolis){{&kernel_metropolis, target}, .x = dense_new(dim), dense_new(dim), dense_new(dim)};
    metropolis_tuning_pack(&walk->tuning, dim, tuning);
    walk->space = space_new(target, walk->tuning.space);
    walk->fast = fast_moves_new(target, walk->space, &walk->tuning.fast);
    walk->kernel.scratch_length = WALK_SCALES + (walk->tuning.mode == WALK_TUNE_AXES ? dim : 1) + 1;
    return &walk->kernel;
}

static void metropolis_close(Kernel *kernel)
{
    Metropolis *walk = (Metropolis *)kernel;
    metropolis_tuning_clear(&walk->tuning);
    fast_moves_free(walk->fast);
    FREE_ALL(walk->space, walk->x, walk->draw, walk->step, walk);
}

static void draw_step(ProposalShape shape, Random *random, double *draw, size_t count)
{
    const double stretch =
        shape == PROPOSAL_STUDENT_T ? sqrt(STUDENT_DEGREES / random_chi_squared(random, STUDENT_DEGREES)) : 1;
    for (size_t i = 0; i < count; i++)
        draw[i] = shape == PROPOSAL_UNIFORM ? 2 * random_uniform(random) - 1 : stretch * random_normal(random);
}

static size_t current_axis(const Metropolis *walk, const WalkScratch *scratch)
{
    return walk->tuning.mode == WALK_TUNE_AXES ? (size_t)scratch->transitions % walk->space->dim : 0;
}

/* On a circle every width is accepted, and a huge one would lose the angle to rounding. */
static double limit_width(const Axis *axis, double width)
{
    return axis->kind == AXIS_PERIODIC ? fmin(width, 10 * (axis->upper - axis->lower)) : width;
}

static void add_step(Metropolis *walk, Walker *walker, const WalkScratch *scratch)
{
    const MetropolisTuning *tuning = &walk->tuning;
    const size_t dim = walk->space->dim, axis = current_axis(walk, scratch);
    const double scale = tuning->mode == WALK_FIXED ? 1 : exp(scratch->log_scales[axis]);
    if (tuning->mode == WALK_TUNE_AXES) {
        walk->x[axis] +=
            limit_width(&walk->space->axes[axis], scale * tuning->widths[axis]) * random_normal(&walker->random);
        return;
    }
    draw_step(tuning->shape, &walker->random, tuning->factor ? walk->draw : walk->step, dim);
    if (tuning->factor)
        dense_apply(tuning->factor, walk->draw, dim, dim, walk->step);
    for (size_t i = 0; i < dim; i++)
        walk->x[i] += limit_width(&walk->space->axes[i], scale * tuning->widths[i]) * walk->step[i];
}

static void metropolis_ask(Kernel *kernel, Walker *walker, Evaluation *request)
{
    Metropolis *walk = (Metropolis *)kernel;
    WalkScratch *scratch = (WalkScratch *)walker->scratch;
    double *theta = request->point->theta;
    if (scratch->moves_made > 0) {
        scratch->log_correction = fast_moves_propose(walk->fast, walker, theta);
    } else if (walk->tuning.shape == PROPOSAL_PLUGIN) {
        scratch->log_correction =
            plugins_propose(kernel->target->plugins, &walker->random, walker->point->theta, walk->x);
        space_to_theta(walk->space, walk->x, theta);
    } else {
        const double log_jacobian = space_from_theta(walk->space, walker->point->theta, walk->x);
        add_step(walk, walker, scratch);
        scratch->log_correction = space_to_theta(walk->space, walk->x, theta) - log_jacobian;
    }
}

static void tune(const Metropolis *walk, WalkScratch *scratch, double acceptance)
{
    /* An axis's scale may be off by many powers of ten, so its Robbins-Monro gain stays high. */
    const double axis_gain = 1.4, steps_to_halve_gain = 30;
    if (walk->tuning.mode == WALK_TUNE_AXES)
        scratch->log_scales[current_axis(walk, scratch)] += axis_gain * (acceptance - metropolis_best_acceptance(1));
    else if (walk->tuning.mode == WALK_TUNE_SIZE)
        scratch->log_scales[0] += (acceptance - metropolis_best_acceptance(walk->space->dim)) * 0.5 /
                                  sqrt(1 + 3 * scratch->transitions / steps_to_halve_gain);
}

static void sample_state(Metropolis *walk, Walker *walker)
{
    const size_t dim = walk->space->dim;
    double *sample = walker_sample(walker, 1 + dim);
    sample[0] = point_log_density(walker->point) + space_from_theta(walk->space, walker->point->theta, walk->x);
    memcpy(sample + 1, walker->point->theta, dim * sizeof *sample);
}

static bool metropolis_tell(Kernel *kernel, Walker *walker, const Evaluation *result, Transition *transition)
{
    Metropolis *walk = (Metropolis *)kernel;
    WalkScratch *scratch = (WalkScratch *)walker->scratch;
    double *full_acceptance = walker->scratch + kernel->scratch_length - 1, acceptance = 0;
    const double gain = point_log_density(result->point) - point_log_density(walker->point);
    if (walker_accepts(walker, gain + scratch->log_correction, &acceptance))
        memcpy(walker->point, result->point, kernel->target->point_size);
    if (scratch->moves_made == 0) {
        *full_acceptance = acceptance;
        tune(walk, scratch, acceptance);
    }
    if (scratch->moves_made++ < fast_moves_count(walk->fast))
        return false;

    transition->acceptance = *full_acceptance;
    scratch->moves_made = 0;
    scratch->transitions++;
    if (walk->tuning.sample_every && (int64_t)scratch->transitions % walk->tuning.sample_every == 0)
        sample_state(walk, walker);
    return true;
}

const KernelType kernel_metropolis = {"metropolis", metropolis_open, metropolis_close, metropolis_ask, metropolis_tell};
