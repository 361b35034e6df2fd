#include "method/fitted/surrogate_fit.h"

#include <math.h>
#include <string.h>

#include "method/fitted/tuning.h"
#include "numeric/dense.h"
#include "numeric/kronecker.h"
#include "numeric/product.h"
#include "search/lbfgs.h"

enum {
    BLOCK = 128,           /* rows at a time, to stay in the cache */
    CURVATURE_ROWS = 1536, /* enough for a preconditioner */
    /* Passes over the points between new preconditioners. The first spans are short, since little may be needed. */
    SHORTEST_SPAN = 12,
    LONGEST_SPAN = 48,
    IDLE_PASSES = 72, /* that end a fit, once its units have found their directions */
};
/* Errors this small cost a chain nothing. */
static const double GOOD_ENOUGH = 0.06;
/* A span is progress if it leaves these shares of the loss. Units often lower that of the training points long before
 * the others', but once it is a small part of theirs, the points are only being learned by heart. */
static const double HELD_OUT_PROGRESS = 0.95, TRAINING_PROGRESS = 0.8, OVERFITTED = 0.02;
/* The units' weights have a normal prior. Its precision follows the errors, and for each dimension their excess at the
 * points held out. With less the surrogate falls off wildly beyond its points, and with three times as much the units
 * of a wide one do not grow at all. */
static const double DECAY_BY_LOSS = 5, DECAY_BY_EXCESS = 2;

typedef struct {
    const Observations *observations;
    float *inputs;
    float *linear; /* A u, if A is held */
} Whitened;

static Whitened whiten(const Surrogate *surrogate, bool holds_quadratic, const Observations *observations)
{
    const size_t dim = surrogate->dim, count = observations->count;
    Whitened whitened = {observations, surrogate_inputs(surrogate, observations->rows, count)};
    if (!holds_quadratic)
        return whitened;
    whitened.linear = g_new(float, (count * dim));
    product_of_floats(&(Product){count, dim + 1, dim, whitened.inputs, dim + 1, 1, surrogate->first,
                                 surrogate_features(surrogate), whitened.linear, dim});
    return whitened;
}

typedef struct {
    Surrogate *surrogate;
    size_t held; /* the first layer's columns that stay as they are */
    Whitened training, held_out;
    double *weights[2]; /* the surrogate's two layers */
    Kronecker layers[2];
    int layer_count;         /* 1 without units */
    size_t size;             /* of a vector of parameters: both layers, then the flattening */
    double flattening_scale; /* its part of the preconditioner */
    double decay;            /* draws the units' weights towards zero */
} Fit;

static size_t size_of(const Kronecker *layer)
{
    return layer->rows * layer->columns;
}

static double *get_parameters(const Fit *fit)
{
    double *parameters = dense_new(fit->size), *to = parameters;
    for (int k = 0; k < fit->layer_count; k++)
        to = mempcpy(to, fit->weights[k], size_of(&fit->layers[k]) * sizeof *to);
    *to = fit->surrogate->flattening;
    return parameters;
}

static void set_parameters(Fit *fit, const double *from)
{
    for (int k = 0; k < fit->layer_count; from += size_of(&fit->layers[k++]))
        memcpy(fit->weights[k], from, size_of(&fit->layers[k]) * sizeof *from);
    fit->surrogate->flattening = fmax(*from, 0);
    surrogate_prepare(fit->surrogate);
}

/* The value's derivative by the flattening. */
static double flattening_slope(const Surrogate *surrogate, double squares)
{
    const double t = surrogate->flattening * squares;
    return square(squares) / 2 * (t > 1e-4 ? (log1p(t) - t / (1 + t)) / square(t) : 0.5);
}

/* Returns the summed loss. Unless `gradient` is NULL, sets it to minus half of the loss's. */
static double measure(const Fit *fit, Whitened points, double *gradient)
{
    const Surrogate *surrogate = fit->surrogate;
    const Observations *observations = points.observations;
    const size_t dim = surrogate->dim, units = surrogate->units, width = surrogate_features(surrogate),
                 held = fit->held;
    const Activations layers = surrogate_activations(surrogate, BLOCK);
    g_autofree float *sums = g_new0(float, fit->size);
    double loss = 0, by_flattening = 0, values[BLOCK], pulls[BLOCK];
    for (size_t first = 0; first < observations->count; first += BLOCK) {
        const size_t block = MIN(BLOCK, observations->count - first);
        const float *inputs = points.inputs + first * (dim + 1);
        for (size_t r = 0; held && r < block; r++)
            memcpy(layers.features + r * width, points.linear + (first + r) * held, held * sizeof(float));
        surrogate_forward(surrogate, inputs, block, held, layers, values);
        for (size_t r = 0; r < block; r++) {
            const Misfit misfit = misfit_of(observations, first + r, values[r] + observations->known[first + r]);
            loss += misfit.loss;
            pulls[r] = misfit.pull;
            by_flattening += misfit.pull * flattening_slope(surrogate, layers.squares[r]);
        }
        if (!gradient)
            continue;
        surrogate_backward(surrogate, block, layers, pulls);
        product_of_floats(&(Product){dim + 1, block, width - held, inputs, 1, dim + 1, layers.features + held, width,
                                     sums + held, width, true});
        product_of_floats(&(Product){units, block, dim, layers.hidden, 1, units, layers.features, width,
                                     sums + size_of(&fit->layers[0]), dim, true});
    }
    for (size_t p = 0; gradient && p < fit->size; p++)
        gradient[p] = p + 1 < fit->size ? sums[p] : by_flattening;
    g_free(layers.squares);
    return loss;
}

/* Returns minus half of the loss and the penalty together, and sets its gradient. */
static double merit(Fit *fit, const double *parameters, double *gradient)
{
    const Kronecker *first = &fit->layers[0];
    const size_t last = fit->size - 1;
    set_parameters(fit, parameters);
    double loss = measure(fit, fit->training, gradient);
    for (size_t row = 0; row <= first->rows; row++) {
        /* The units' columns of each row, and then the whole second layer. */
        const size_t from = row * first->columns + (row < first->rows ? first->rows : 0),
                     to = row < first->rows ? (row + 1) * first->columns : last;
        for (size_t p = from; p < to; p++) {
            loss += fit->decay * square(parameters[p]);
            gradient[p] -= fit->decay * parameters[p];
        }
    }
    /* The flattening cannot go below zero. Nor do units bring it in: they are slow to unlearn it. */
    if (parameters[last] < 0 || (parameters[last] == 0 && (gradient[last] < 0 || fit->surrogate->units)))
        gradient[last] = 0;
    return isnan(loss) ? -INFINITY : -loss / 2;
}

/* The columns from `first` up to `last` in double precision, and zeros before them. */
static double *widen(const float *rows, size_t count, size_t stride, size_t first, size_t last)
{
    double *wide = dense_new(count * last);
    for (size_t r = 0; r < count; r++)
        for (size_t i = first; i < last; i++)
            wide[r * last + i] = rows[r * stride + i];
    return wide;
}

/* From the newest points. */
static void fit_preconditioner(Fit *fit)
{
    const Surrogate *surrogate = fit->surrogate;
    const Observations *observations = fit->training.observations;
    const size_t length = surrogate->dim + 1, count = MIN(observations->count, CURVATURE_ROWS);
    const size_t first = observations->count - count;
    const float *inputs = fit->training.inputs + first * length;
    const Activations layers = surrogate_activations(surrogate, count);
    g_autofree double *values = dense_new(count), *stiffnesses = dense_new(count), *ones = dense_new(count);
    surrogate_forward(surrogate, inputs, count, 0, layers, values);
    double curvature = 1;
    for (size_t r = 0; r < count; r++) {
        stiffnesses[r] = misfit_of(observations, first + r, values[r] + observations->known[first + r]).stiffness;
        curvature += stiffnesses[r] * square(flattening_slope(surrogate, layers.squares[r]));
        ones[r] = 1;
    }
    fit->flattening_scale = sqrt((double)count / curvature);
    surrogate_backward(surrogate, count, layers, ones);
    const size_t width = surrogate_features(surrogate), units = surrogate->units;
    double *lefts[] = {widen(inputs, count, length, 0, length), widen(layers.hidden, count, units, 0, units)};
    double *rights[] = {widen(layers.features, count, width, fit->held, width),
                        widen(layers.features, count, width, 0, surrogate->dim)};
    kronecker_fit(&fit->layers[0], lefts[0], rights[0], stiffnesses, count, true);
    if (units)
        kronecker_fit(&fit->layers[1], lefts[1], rights[1], stiffnesses, count, false);
    FREE_ALL(layers.squares, lefts[0], lefts[1], rights[0], rights[1]);
}

static void precondition(const Fit *fit, bool is_step, double factor, double *vector)
{
    for (size_t p = 0; p < fit->size; p++)
        vector[p] *= factor;
    for (int k = 0; k < fit->layer_count; vector += size_of(&fit->layers[k++]))
        kronecker_apply(&fit->layers[k], is_step, vector);
    *vector *= fit->flattening_scale;
}

/* One span of L-BFGS under one preconditioner. Takes the mean losses of the training points and of those held out, and
 * returns the first anew. */
static double descend(Fit *fit, double loss, double unseen, int passes)
{
    fit->decay = DECAY_BY_LOSS * (fmin(loss, 0.05) + 1e-4) +
                 DECAY_BY_EXCESS * (double)fit->surrogate->dim * fmax(0, unseen - loss);
    fit_preconditioner(fit);
    /* The first step has a length of 1, and should change the values by a small part of their errors. */
    const double unit = 0.1 * sqrt(loss), scale = 1 / square(unit) / (double)fit->training.observations->count;
    g_autofree double *start = get_parameters(fit), *best = dense_copy(start, fit->size);
    g_autofree double *trial = dense_new(fit->size), *gradient = dense_new(fit->size);
    Lbfgs *lbfgs = lbfgs_new(fit->size, trial, 0);
    double highest = -INFINITY;
    for (bool going = true; going && passes > 0; passes--) {
        memcpy(trial, lbfgs_ask(lbfgs), fit->size * sizeof *trial);
        precondition(fit, true, unit, trial);
        for (size_t p = 0; p < fit->size; p++)
            trial[p] += start[p];
        const double value = merit(fit, trial, gradient);
        if (value > highest) {
            highest = value;
            memcpy(best, trial, fit->size * sizeof *trial);
        }
        precondition(fit, false, scale * unit, gradient);
        going = lbfgs_tell(lbfgs, scale * value, gradient);
    }
    lbfgs_free(lbfgs);
    set_parameters(fit, best);
    return measure(fit, fit->training, NULL) / (double)fit->training.observations->count;
}

/* How many passes may go by without progress. */
static int patience(const Surrogate *surrogate, double loss)
{
    return !surrogate->units ? 1 : loss > square(ROUGH_ERROR) ? FEWEST_PASSES : IDLE_PASSES;
}

/* 0 if too few passes are left to repay a new preconditioner. */
static int next_span(const Surrogate *surrogate, int span, double passes_left)
{
    return passes_left < SHORTEST_SPAN
               ? 0
               : (int)fmin(passes_left, MIN(2 * span, surrogate->units ? LONGEST_SPAN : SHORTEST_SPAN));
}

void surrogate_fit(Surrogate *surrogate, bool holds_quadratic, const Observations *training,
                   const Observations *held_out, Effort effort)
{
    const size_t length = surrogate->dim + 1, width = surrogate_features(surrogate);
    Fit fit = {surrogate,
               holds_quadratic ? surrogate->dim : 0,
               whiten(surrogate, holds_quadratic, training),
               whiten(surrogate, holds_quadratic, held_out),
               {surrogate->input, surrogate->output},
               {{length, width}, {surrogate->units, surrogate->dim}},
               surrogate->units ? 2 : 1,
               length * width + surrogate->units * surrogate->dim + 1};
    double loss = measure(&fit, fit.training, NULL) / (double)training->count;
    double best_loss = measure(&fit, fit.held_out, NULL) / (double)held_out->count;
    double unseen = best_loss;
    g_autofree double *best = get_parameters(&fit);
    for (int made = 0, span = SHORTEST_SPAN, idle = 0; span && idle < patience(surrogate, best_loss) &&
                                                       best_loss > square(GOOD_ENOUGH) && !is_overdue(effort.overdue);
         made += span, span = next_span(surrogate, span, effort.passes - made)) {
        const double before = loss;
        loss = descend(&fit, loss, unseen, span);
        unseen = measure(&fit, fit.held_out, NULL) / (double)held_out->count;
        const bool learning = surrogate->units && unseen > square(ROUGH_ERROR) && loss < TRAINING_PROGRESS * before &&
                              loss > OVERFITTED * unseen;
        const bool gained =
            unseen < HELD_OUT_PROGRESS * best_loss && sqrt(best_loss) - sqrt(unseen) > effort.least_fall * span;
        idle = gained || learning ? 0 : idle + span;
        if (unseen < best_loss) {
            best_loss = unseen;
            g_free(best);
            best = get_parameters(&fit);
        }
    }
    set_parameters(&fit, best);
    FREE_ALL(fit.training.linear, fit.held_out.linear, fit.training.inputs, fit.held_out.inputs);
    for (int k = 0; k < fit.layer_count; k++)
        kronecker_clear(&fit.layers[k]);
}
