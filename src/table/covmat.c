#include "table/covmat.h"

#include <math.h>
#include <string.h>

#include "numeric/dense.h"
#include "table/matrix.h"

/* On the scale of a correlation. It allows for the two halves having been rounded apart when they were printed. */
static const double symmetry_tolerance = 1e-4;

/* Derived quantities make a covariance nearly singular, and printing six digits can then tip it over. */
static const double printed_rounding = 1e-5;

static bool symmetrise(Covmat *covmat, const char *path, GError **error)
{
    const size_t dim = covmat->dim;
    double *matrix = covmat->matrix;
    for (size_t i = 0; i < dim; i++) {
        if (matrix[i * dim + i] <= 0)
            return fail_input(error, "%s: the variance in row %zu is %g, but must be positive", path, i + 1,
                              matrix[i * dim + i]);
        for (size_t j = 0; j < i; j++) {
            const double below = matrix[i * dim + j], above = matrix[j * dim + i];
            if (fabs(below - above) > symmetry_tolerance * sqrt(matrix[i * dim + i]) * sqrt(matrix[j * dim + j]))
                return fail_input(error,
                                  "%s is not symmetric: row %zu, column %zu is %g, but row %zu, column %zu is %g", path,
                                  i + 1, j + 1, below, j + 1, i + 1, above);
            matrix[i * dim + j] = matrix[j * dim + i] = below + (above - below) / 2;
        }
    }
    return true;
}

static bool check_names(char **names, const char *path, GError **error)
{
    for (char **name = names; name && *name; name++)
        if (g_strv_contains((const char *const *)name + 1, *name))
            return fail_input(error, "%s names `%s` twice", path, *name);
    return true;
}

static bool is_positive_definite(const Covmat *covmat)
{
    g_autofree double *factor = dense_copy(covmat->matrix, covmat->dim * covmat->dim);
    return dense_cholesky(factor, covmat->dim);
}

Covmat *covmat_read(const char *path, GError **error)
{
    g_autoptr(Matrix) matrix = matrix_read(path, error);
    if (!matrix)
        return NULL;
    if (matrix->rows != matrix->columns) {
        fail_input(error, "%s has %zu rows of %zu values, but a covariance is square", path, matrix->rows,
                   matrix->columns);
        return NULL;
    }
    /* Matching by position would then pair the wrong parameters. */
    if (matrix->unmatched_header) {
        fail_input(error, "%s: the # line above the matrix must name each of its %zu columns", path, matrix->columns);
        return NULL;
    }
    g_autoptr(Covmat) covmat = g_new(Covmat, 1);
    *covmat = (Covmat){matrix->rows, g_steal_pointer(&matrix->names), g_steal_pointer(&matrix->values)};
    if (!check_names(covmat->names, path, error) || !symmetrise(covmat, path, error))
        return NULL;
    const bool as_printed = is_positive_definite(covmat);
    for (size_t i = 0; !as_printed && i < covmat->dim; i++)
        covmat->matrix[i * covmat->dim + i] *= 1 + printed_rounding;
    if (!as_printed && !is_positive_definite(covmat)) {
        fail_input(error, "%s is not positive definite, so it cannot be a covariance", path);
        return NULL;
    }
    return g_steal_pointer(&covmat);
}

bool covmat_write(const Covmat *covmat, const char *path, GError **error)
{
    g_autoptr(GString) text = g_string_new(covmat->names ? "#" : "");
    for (size_t i = 0; covmat->names && i < covmat->dim; i++) {
        const bool spaced = strpbrk(covmat->names[i], " \t");
        g_string_append_printf(text, spaced ? " \"%s\"" : " %s", covmat->names[i]);
    }
    g_string_append(text, covmat->names ? "\n" : "");
    for (size_t i = 0; i < covmat->dim * covmat->dim; i++) {
        char number[G_ASCII_DTOSTR_BUF_SIZE];
        g_string_append(text, g_ascii_formatd(number, sizeof number, "% .16e", covmat->matrix[i]));
        g_string_append_c(text, (i + 1) % covmat->dim ? ' ' : '\n');
    }
    g_autoptr(GError) cause = NULL;
    return g_file_set_contents(path, text->str, text->len, &cause) ||
           fail_input(error, "cannot write %s: %s", path, cause->message);
}

void covmat_free(Covmat *covmat)
{
    if (!covmat)
        return;
    g_strfreev(covmat->names);
    FREE_ALL(covmat->matrix, covmat);
}
