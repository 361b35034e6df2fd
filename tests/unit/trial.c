#include "trial.h"

#include <glib/gstdio.h>
#include <stdlib.h>
#include <string.h>

#include "check.h"
#include "numeric/dense.h"

static char *folder;

static void remove_folder(void)
{
    g_autoptr(GDir) listing = g_dir_open(folder, 0, NULL);
    for (const char *name; (name = g_dir_read_name(listing));) {
        g_autofree char *path = g_build_filename(folder, name, NULL);
        g_remove(path);
    }
    g_rmdir(folder);
}

static char *path_of(const char *name)
{
    if (!folder) {
        folder = g_dir_make_tmp(NULL, NULL);
        atexit(remove_folder);
    }
    return g_build_filename(folder, name, NULL);
}

void trial_file(const char *name, const char *text)
{
    g_autofree char *path = path_of(name);
    assert_true(g_file_set_contents(path, text, -1, NULL));
}

Trial *trial_attempt(const char *text)
{
    Trial *trial = g_new0(Trial, 1);
    g_autofree char *path = path_of("fit.ini");
    g_autoptr(GError) error = NULL;
    trial->config = config_parse(text, path, NULL, &error);
    trial->target = trial->config ? target_open(&team_of_one, trial->config, NULL, &error) : NULL;
    if (!trial->target) {
        assert_int_equal(error_status(error), EXIT_BAD_INPUT);
        trial->error = g_strdup(error->message);
        return trial;
    }
    trial->point = g_malloc0(trial->target->point_size);
    trial->gradient = dense_new(trial->target->dim);
    trial->row = dense_new(trial->target->schema->column_count);
    return trial;
}

Trial *trial_open(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    Trial *trial = trial_attempt(text);
    if (trial->error)
        fail_msg("%s", trial->error);
    return trial;
}

void trial_free(Trial *trial)
{
    target_free(trial->target);
    g_clear_pointer(&trial->config, config_free);
    g_free(trial->point);
    g_free(trial->gradient);
    g_free(trial->row);
    g_free(trial->error);
    g_free(trial);
}

static double evaluate(Trial *trial, const double *theta, double *gradient)
{
    memmove(trial->point->theta, theta, trial->target->dim * sizeof(double));
    Evaluation evaluation = {.point = trial->point, .gradient = gradient, .likelihood_weight = 1};
    g_autoptr(GError) error = NULL;
    g_clear_pointer(&trial->error, g_free);
    if (!target_evaluate(trial->target, &evaluation, 1, &error))
        trial->error = g_strdup(error->message);
    trial->outcome = evaluation.outcome;
    target_describe(trial->target, trial->point, 1, trial->row, 0);
    return point_log_density(trial->point);
}

double trial_evaluate(Trial *trial, const double *theta)
{
    return evaluate(trial, theta, NULL);
}

double trial_column(const Trial *trial, const char *name)
{
    const Schema *schema = trial->target->schema;
    const ptrdiff_t column = MAX(schema_find_column(schema, name), schema_find_statistic(schema, name));
    if (column < 0)
        fail_msg("there is no column %s", name);
    return trial->row[column];
}

/* Five points, so the error goes as the fourth power of the step. */
static double difference(Trial *trial, double *theta, size_t k, double step)
{
    const double centre = theta[k], weights[] = {1, -8, 0, 8, -1};
    double sum = 0;
    for (int j = 0; j < 5; j++) {
        theta[k] = centre + (j - 2) * step;
        sum += weights[j] * trial_evaluate(trial, theta);
    }
    theta[k] = centre;
    return sum / (12 * step);
}

void trial_check_gradient(Trial *trial, const double *theta)
{
    g_autofree double *moved = dense_copy(theta, trial->target->dim);
    assert_true(trial->target->has_gradient);
    const double value = evaluate(trial, theta, trial->gradient), step = 1e-5;
    assert_true(isfinite(value));
    for (size_t k = 0; k < trial->target->dim; k++) {
        const double slope = difference(trial, moved, k, step), rounding = 1e-14 * (100 + fabs(value)) / step;
        if (!(fabs(trial->gradient[k] - slope) <= 1e-6 * fabs(slope) + rounding))
            fail_msg("the slope in %s is %.12g, not %.12g, for\n%s", trial->target->schema->columns[k].name,
                     trial->gradient[k], slope, trial->config->text);
    }
    assert_near(trial_evaluate(trial, theta), value, 1e-12 * (1 + fabs(value)));
}

void trial_use_instruction_set(size_t turn)
{
    g_setenv("MCMC_ISA", (const char *[]){"avx512", "avx2", "baseline"}[turn % 3], TRUE);
}
