#include "sampler/window.h"

#include <gsl/gsl_statistics_double.h>
#include <string.h>

#include "numeric/dense.h"
#include "numeric/moments.h"

/* Returns the moments of one chain's samples, and fills its entries of the window. */
static Moments *read_chain(Window *window, const Walker *walker, Space *space)
{
    const size_t dim = space->dim, stride = 1 + dim, count = walker->samples->len / stride, half = count / 2;
    const double *samples = (const double *)walker->samples->data;
    space_centre(space, samples + 1, count, stride);
    Moments *moments = moments_new(dim);
    g_autofree double *x = dense_new(dim);
    double early = 0, late = 0;
    for (size_t n = 0; n < count; n++) {
        space_from_theta(space, samples + n * stride + 1, x);
        moments_add(moments, x, 1);
        if (n < half)
            early += samples[n * stride] / half;
        else
            late += samples[n * stride] / (count - half);
    }
    window->log_densities[walker->chain] = window->log_masses[walker->chain] = late;
    window->rises[walker->chain] = late - early;
    for (size_t i = 0; i < dim; i++)
        window->log_masses[walker->chain] += log(moments->scatter[i * dim + i] / count) / 2;
    return moments;
}

static bool is_level(const Window *window, int chains, size_t dim)
{
    /* In equilibrium the log density varies by about this much. */
    const double spread = sqrt(dim / 2.0);
    double mean = 0, most = 0;
    for (int c = 0; c < chains; c++) {
        mean += window->rises[c] / chains;
        most = fmax(most, window->rises[c]);
    }
    return mean < spread * (0.1 + 1.5 / sqrt(chains)) && most < 3 + 4 * spread;
}

Window *window_read(const MethodContext *context, const Walker *walkers, Space *space)
{
    const size_t dim = space->dim;
    const int chains = context->chains;
    if (walkers[0].samples->len < 4 * (1 + dim))
        return NULL;
    Window *window = g_new(Window, 1);
    *window =
        (Window){dense_new(dim), dense_new(dim * dim), false, dense_new(chains), dense_new(chains), dense_new(chains)};
    g_autofree double *means = dense_new(chains * dim);
    for (int c = 0; c < chains; c++) {
        g_autoptr(Moments) moments = read_chain(window, &walkers[c], space);
        memcpy(means + c * dim, moments->mean, dim * sizeof *means);
        for (size_t i = 0; i < dim * dim; i++)
            window->covariance[i] += moments->scatter[i] / moments->weight / chains;
    }
    space_centre(space, means, chains, dim);
    for (int c = 0; c < chains; c++) {
        space_wrap(space, means + c * dim);
        for (size_t i = 0; i < dim; i++)
            window->mean[i] += means[c * dim + i] / chains;
    }
    window->level = is_level(window, chains, dim);
    return window;
}

void window_free(Window *window)
{
    FREE_ALL(window->mean, window->covariance, window->log_densities, window->log_masses, window->rises, window);
}

int window_rescue_stragglers(const Window *window, const MethodContext *context, Walker *walkers)
{
    int best = 0, rescued = 0;
    for (int c = 1; c < context->chains; c++)
        best = window->log_densities[c] > window->log_densities[best] ? c : best;

    /* A chain in a narrow mode takes small steps only, and so shows its volume; one in a broad mode shows less than
     * it has, for which the margin grows with the dimension. */
    const double negligible = 20 + 2.0 * context->target->dim;
    g_autofree bool *stalled = g_new0(bool, context->chains);
    for (int c = 0; c < context->chains; c++) {
        const double shortfall = window->log_densities[best] - window->log_densities[c];
        stalled[c] = shortfall > negligible + 4 * fmax(window->rises[c], 0) &&
                     !(window->log_masses[best] - window->log_masses[c] < negligible);
    }
    for (int c = 0, donor = best; c < context->chains; c++) {
        if (!stalled[c])
            continue;
        do
            donor = (donor + 1) % context->chains;
        while (stalled[donor]);
        memcpy(walkers[c].point, walkers[donor].point, context->target->point_size);
        rescued++;
    }
    return rescued;
}

double *walkers_spread(const MethodContext *context, const Walker *walkers, const Space *space)
{
    const size_t dim = space->dim, chains = context->chains;
    g_autofree double *rows = dense_new(chains * dim);
    g_autofree double *values = dense_new(chains);
    for (size_t c = 0; c < chains; c++)
        space_from_theta(space, walkers[c].point->theta, rows + c * dim);
    double *spreads = dense_new(dim);
    for (size_t i = 0; i < dim; i++) {
        const double deviation = gsl_stats_mad(rows + i, dim, chains, values), centre = rows[i];
        spreads[i] = deviation > 0 ? deviation : centre != 0 ? fabs(centre) / 10 : 1;
    }
    return spreads;
}

static double *correlation_of(const double *covariance, size_t dim)
{
    double *correlation = dense_new(dim * dim);
    for (size_t i = 0; i < dim; i++)
        for (size_t j = 0; j < dim; j++)
            correlation[i * dim + j] =
                covariance[i * dim + j] / sqrt(covariance[i * dim + i]) / sqrt(covariance[j * dim + j]);
    return correlation;
}

double *correlation_factor(const double *covariance, size_t dim)
{
    bool diagonal = true;
    for (size_t i = 0; i < dim * dim; i++)
        diagonal &= i % (dim + 1) == 0 || covariance[i] == 0;
    g_autofree double *factor = correlation_of(covariance, dim);
    return !diagonal && dense_cholesky(factor, dim) ? g_steal_pointer(&factor) : NULL;
}

bool covariance_ratios(const double *a, const double *b, size_t dim, double *ratios)
{
    g_autofree double *whiten = dense_copy(b, dim * dim);
    if (!dense_cholesky(whiten, dim))
        return false;
    dense_invert_lower(whiten, dim);
    g_autofree double *whitened = dense_sandwich(whiten, a, dim);
    g_autofree double *directions = dense_new(dim * dim);
    return dense_eigen(whitened, dim, ratios, directions);
}

double *covariance_runaway_widths(const double *covariance, size_t dim)
{
    const double lost_to_rounding = 1e13;
    g_autofree double *inflation = correlation_of(covariance, dim);
    for (size_t i = 0; i < dim; i++)
        inflation[i * dim + i] += 0.01 / lost_to_rounding;
    const bool invertible = dense_invert_symmetric(inflation, dim);
    double *widths = dense_new(dim);
    for (size_t i = 0; i < dim; i++)
        widths[i] = invertible && inflation[i * dim + i] < lost_to_rounding ? sqrt(covariance[i * dim + i]) : INFINITY;
    return widths;
}
