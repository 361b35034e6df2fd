#include "method/fitted/surrogate_fit.h"

#include <math.h>
#include <string.h>

#include "numeric/dense.h"

/* Rows of the Jacobian are made and used this many at a time, to stay in the cache. */
enum { BLOCK = 96 };

size_t surrogate_parameter_count(size_t dim, size_t units)
{
    return 1 + dim * (dim + 3) / 2 + (1 + 3 * units) * (dim + 1);
}

double surrogate_step_cost(size_t dim, size_t units, size_t observations)
{
    const double parameters = surrogate_parameter_count(dim, units);
    return square(parameters) * (observations + parameters) / 2;
}

void surrogate_rebase(Surrogate *surrogate, const double *mean, const double *factor)
{
    const size_t dim = surrogate->dim, length = dim + 1, width = surrogate_features(surrogate);
    /* Row i of `change` is the old u of the new u's unit vector i. */
    g_autofree double *change = dense_new(length * length);
    g_autofree double *linear = dense_new(dim * dim);
    dense_multiply_transposed(factor, surrogate->whitener, dim, dim, dim, linear);
    for (size_t i = 0; i < dim; i++)
        memcpy(change + i * length, linear + i * dim, dim * sizeof *linear);
    surrogate_whiten(surrogate, mean, 1, change + dim * length);

    g_autofree double *old_input = surrogate->input;
    surrogate->input = dense_new(length * width);
    dense_multiply(change, old_input, length, length, width, surrogate->input);
    g_autoptr(Surrogate) frame = surrogate_new(dim, mean, factor, 0);
    memcpy(surrogate->origin, frame->origin, dim * sizeof *mean);
    memcpy(surrogate->factor, factor, dim * dim * sizeof *factor);
    memcpy(surrogate->whitener, frame->whitener, dim * dim * sizeof *mean);
    g_clear_pointer(&surrogate->wall, g_free);
}

void surrogate_grow(Surrogate *surrogate, size_t units, Random *random)
{
    const size_t length = surrogate->dim + 1, old_units = surrogate->units, old_width = surrogate_features(surrogate);
    g_autofree double *old_input = surrogate->input;
    surrogate->units = units;
    const size_t width = surrogate_features(surrogate);
    surrogate->input = dense_new(length * width);
    for (size_t i = 0; i < length; i++) {
        memcpy(surrogate->input + i * width, old_input + i * old_width, old_width * sizeof *old_input);
        for (size_t column = old_width; column < width; column++)
            surrogate->input[i * width + column] = 0.4 * random_normal(random) / sqrt(length);
    }
    surrogate->output = g_renew(double, surrogate->output, (units * length));
    for (size_t i = old_units * length; i < units * length; i++)
        surrogate->output[i] = 0.02 * random_normal(random);
}

/* Every free parameter, in the order of the Jacobian's columns. A is triangular, as r may be rotated freely. */
static double **list_parameters(Surrogate *surrogate)
{
    const size_t dim = surrogate->dim, width = surrogate_features(surrogate);
    GPtrArray *list = g_ptr_array_new();
    g_ptr_array_add(list, &surrogate->flattening);
    for (size_t column = 0; column < width; column++)
        for (size_t i = 0; i <= dim; i++)
            if (i <= column || i == dim)
                g_ptr_array_add(list, &surrogate->input[i * width + column]);
    for (size_t i = 0; i < surrogate->units * (dim + 1); i++)
        g_ptr_array_add(list, &surrogate->output[i]);
    return (double **)g_ptr_array_free(list, FALSE);
}

__attribute__((always_inline)) static inline double *put_scaled(double *restrict out, double factor,
                                                                const double *restrict values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        out[i] = factor * values[i];
    return out + count;
}

/* `factor` times the value's derivatives with respect to the parameters. Spoils the row's features. */
VECTORISED static void differentiate(const Surrogate *surrogate, const double *input, Layers row, double factor,
                                     double *out)
{
    const size_t dim = surrogate->dim, length = dim + 1;
    const double squares = dense_dot(row.residuals, row.residuals, dim), t = surrogate->flattening * squares;
    *out++ = factor * square(squares) / 2 * (t > 1e-4 ? (log1p(t) - t / (1 + t)) / square(t) : 0.5);
    surrogate_backward(surrogate, row, factor);
    for (size_t column = 0; column < dim; column++) {
        out = put_scaled(out, row.features[column], input, column + 1);
        *out++ = row.features[column];
    }
    for (size_t column = dim; column < surrogate_features(surrogate); column++)
        out = put_scaled(out, row.features[column], input, length);
    for (size_t k = 0; k < surrogate->units; k++)
        out = put_scaled(out, row.hidden[k], row.features, length);
}

/* Compresses log densities below the floor. */
static double soften(double value, double floor, double *slope)
{
    const double softness = 2, depth = fmax(0, floor - value) / softness;
    *slope = 1 / (1 + depth);
    return depth > 0 ? floor - softness * log(1 + depth) : value;
}

/* Returns the loss of one prediction, which is linear far out so that a jump in the likelihood does not rule the fit.
 * Sets the residual and the derivative that give the same gradient by least squares. */
static double judge(const Observations *observations, size_t i, double prediction, double *residual, double *slope)
{
    double unused = 0;
    const double error =
        soften(observations->values[i], observations->floor, &unused) - soften(prediction, observations->floor, slope);
    const double root = sqrt(1 + error * error), weight = 1 / sqrt(root);
    *residual = weight * error;
    *slope *= weight;
    return 2 * (root - 1);
}

typedef struct {
    const Observations *observations;
    double *inputs;
} Lesson;

static Lesson lesson_new(const Surrogate *surrogate, const Observations *observations)
{
    const Lesson lesson = {observations, dense_new(observations->count * (surrogate->dim + 1))};
    surrogate_whiten(surrogate, observations->rows, observations->count, lesson.inputs);
    return lesson;
}

/* The normal equations; only the lower triangle is kept up. */
typedef struct {
    size_t size;
    double *matrix, *vector;
} Equations;

/* Returns the summed loss, and sets up `equations` unless that is NULL. */
static double measure(const Surrogate *surrogate, Lesson lesson, Equations *equations)
{
    const size_t length = surrogate->dim + 1, width = surrogate_features(surrogate), count = lesson.observations->count;
    const size_t size = equations ? equations->size : 0;
    const Layers layers = surrogate_layers(surrogate, BLOCK);
    g_autofree double *jacobian = dense_new(BLOCK * size);
    if (equations) {
        memset(equations->matrix, 0, size * size * sizeof(double));
        memset(equations->vector, 0, size * sizeof(double));
    }
    double loss = 0, values[BLOCK];
    for (size_t first = 0; first < count; first += BLOCK) {
        const size_t block = MIN(BLOCK, count - first);
        const double *inputs = lesson.inputs + first * length;
        surrogate_forward(surrogate, inputs, block, layers, values);
        for (size_t r = 0; r < block; r++) {
            double residual = 0, slope = 0;
            loss += judge(lesson.observations, first + r, values[r] + lesson.observations->known[first + r], &residual,
                          &slope);
            if (!equations)
                continue;
            const Layers row = {layers.features + r * width, layers.hidden + r * surrogate->units,
                                layers.residuals + r * length};
            differentiate(surrogate, inputs + r * length, row, slope, jacobian + r * size);
            for (size_t p = 0; p < size; p++)
                equations->vector[p] += residual * jacobian[r * size + p];
        }
        if (equations)
            dense_add_gram(jacobian, block, size, equations->matrix);
    }
    g_free(layers.features);
    return loss;
}

typedef struct {
    Surrogate *surrogate;
    double **parameters;
    size_t quadratic_size; /* the parameters after these belong to units, and are drawn towards zero */
    Lesson training;
    Equations equations;
    double damping;
    int steps;
} Fit;

static double penalty(const Fit *fit, double decay)
{
    double sum = 0;
    for (size_t p = fit->quadratic_size; p < fit->equations.size; p++)
        sum += square(*fit->parameters[p]);
    return decay * sum;
}

static double *save_parameters(const Fit *fit)
{
    double *saved = dense_new(fit->equations.size);
    for (size_t p = 0; p < fit->equations.size; p++)
        saved[p] = *fit->parameters[p];
    return saved;
}

static void set_parameters(Fit *fit, const double *values, const double *change)
{
    for (size_t p = 0; p < fit->equations.size; p++)
        *fit->parameters[p] = values[p] + (change ? change[p] : 0);
    fit->surrogate->flattening = fmax(fit->surrogate->flattening, 0);
}

/* Returns the share by which the loss fell. */
static double take_step(Fit *fit)
{
    const size_t size = fit->equations.size, count = fit->training.observations->count;
    const double loss = measure(fit->surrogate, fit->training, &fit->equations);
    /* A normal prior on the units' parameters, against errors of the present size. */
    const double decay = 10 * (fmin(loss / count, 0.05) + 1e-4), before = loss + penalty(fit, decay);
    g_autofree double *start = save_parameters(fit);
    g_autofree double *system = dense_new(size * size);
    g_autofree double *change = dense_new(size);
    /* The flattening cannot go below zero. */
    const bool pinned = fit->surrogate->flattening == 0 && (fit->equations.vector[0] < 0 || fit->steps < 2);
    fit->steps++;
    for (int attempt = 0; attempt < 8; attempt++, fit->damping *= 5) {
        memcpy(system, fit->equations.matrix, size * size * sizeof *system);
        for (size_t p = 0; p < size; p++) {
            const double pull = p < fit->quadratic_size ? 0 : decay;
            system[p * size + p] += pull + fit->damping * count;
            change[p] = fit->equations.vector[p] - pull * start[p];
        }
        if (pinned)
            system[0] *= 1e12;
        if (!dense_cholesky(system, size))
            continue;
        dense_cholesky_solve(system, size, change);
        set_parameters(fit, start, change);
        const double after = measure(fit->surrogate, fit->training, NULL) + penalty(fit, decay);
        if (after < before) {
            fit->damping = fmax(fit->damping / (attempt ? 1.5 : 4), 1e-8);
            return 1 - after / before;
        }
    }
    set_parameters(fit, start, NULL);
    return 0;
}

void surrogate_fit(Surrogate *surrogate, const Observations *training, const Observations *held_out, int steps)
{
    /* Errors this small cost a chain nothing. */
    const double good_enough = square(0.06);
    const size_t size = surrogate_parameter_count(surrogate->dim, surrogate->units);
    Fit fit = {surrogate,
               list_parameters(surrogate),
               surrogate_parameter_count(surrogate->dim, 0),
               lesson_new(surrogate, training),
               {size, dense_new(size * size), dense_new(size)},
               0.01};
    const Lesson test = lesson_new(surrogate, held_out);
    double best_loss = measure(surrogate, test, NULL);
    g_autofree double *best = save_parameters(&fit);
    const int patience = surrogate->units ? 5 : 1;
    for (int step = 0, idle = 0; step < steps && idle < patience && !(best_loss < good_enough * held_out->count);
         step++) {
        const double progress = take_step(&fit), loss = measure(surrogate, test, NULL);
        idle = progress == 0 ? patience : loss < 0.98 * best_loss || progress > 0.08 ? 0 : idle + 1;
        if (loss < best_loss || isnan(best_loss)) {
            best_loss = loss;
            g_free(best);
            best = save_parameters(&fit);
        }
    }
    set_parameters(&fit, best, NULL);
    FREE_ALL(fit.parameters, fit.training.inputs, fit.equations.matrix, fit.equations.vector, test.inputs);
}

double prediction_error(const double *predictions, const Observations *observations)
{
    g_autofree double *errors = dense_new(observations->count + 1);
    size_t count = 0;
    for (size_t i = 0; i < observations->count; i++)
        if (observations->values[i] > observations->floor)
            errors[count++] = observations->values[i] - predictions[i];
    const double offset = dense_median(errors, count);
    double loss = 0, unused[2];
    for (size_t i = 0; i < observations->count; i++)
        loss += judge(observations, i, predictions[i] + offset, &unused[0], &unused[1]);
    return sqrt(loss / count);
}

double surrogate_error(const Surrogate *surrogate, const Observations *observations)
{
    g_autofree double *predictions = dense_new(observations->count + 1);
    surrogate_values(surrogate, observations->rows, observations->count, predictions);
    for (size_t i = 0; i < observations->count; i++)
        predictions[i] += observations->known[i];
    return prediction_error(predictions, observations);
}
