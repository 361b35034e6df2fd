#include "run/warm_start.h"

#include <string.h>

#include "base/log.h"
#include "base/memory.h"
#include "model/space.h"
#include "numeric/dense.h"
#include "numeric/moments.h"
#include "table/covmat.h"

/* Enough to fit a proposal to, and few enough to read in a moment. */
enum { MOST_DRAWS = 4000, MOST_CHAINS = 64, MOST_PARAMETERS = 5000 };

static WarmStart *warm_start_new(size_t dim)
{
    WarmStart *warm = g_new(WarmStart, 1);
    *warm = (WarmStart){.known = g_new0(bool, dim), .covariance = dense_new(dim * dim)};
    return warm;
}

void warm_start_free(WarmStart *warm)
{
    FREE_ALL(warm->known, warm->covariance, warm->draws, warm);
}

static ptrdiff_t find_name(char *const *names, const char *name)
{
    for (ptrdiff_t n = 0; names[n]; n++)
        if (g_str_equal(names[n], name))
            return n;
    return -1;
}

static bool read_covmat(const char *path, const Target *target, WarmStart *warm, GError **error)
{
    g_autoptr(Covmat) covmat = covmat_read(path, error);
    if (!covmat)
        return false;
    const size_t dim = target->dim;
    if (!covmat->names && covmat->dim != dim)
        return fail_input(error, "%s has %zu rows for %zu parameters. Name its columns in a first line: # a b c", path,
                          covmat->dim, dim);
    g_autofree ptrdiff_t *rows = g_new(ptrdiff_t, dim);
    for (size_t i = 0; i < dim; i++) {
        rows[i] = covmat->names ? find_name(covmat->names, target->schema->columns[i].name) : (ptrdiff_t)i;
        warm->known[i] = rows[i] >= 0;
    }
    for (size_t i = 0; i < dim; i++)
        for (size_t j = 0; j < dim; j++)
            if (warm->known[i] && warm->known[j])
                warm->covariance[i * dim + j] = covmat->matrix[rows[i] * covmat->dim + rows[j]];
    return true;
}

static void estimate_covariance(const Target *target, WarmStart *warm)
{
    const size_t dim = target->dim;
    g_autofree Space *space = space_new(target, SPACE_NATURAL);
    space_centre(space, warm->draws, warm->draw_count, dim);
    g_autoptr(Moments) moments = moments_new(dim);
    g_autofree double *x = dense_new(dim);
    for (size_t draw = 0; draw < warm->draw_count; draw++) {
        space_from_theta(space, warm->draws + draw * dim, x);
        moments_add(moments, x, 1);
    }
    moments_covariance(moments, warm->covariance);
    for (size_t i = 0; i < dim; i++)
        warm->known[i] &= warm->covariance[i * dim + i] > 0 && isfinite(warm->covariance[i * dim + i]);

    /* Few draws, or parameters that were derived from one another, leave the correlations singular. */
    g_autofree double *factor = dense_new(dim * dim);
    for (size_t i = 0; i < dim; i++)
        for (size_t j = 0; j < dim; j++) {
            warm->covariance[i * dim + j] = warm->known[i] && warm->known[j] ? warm->covariance[i * dim + j] : 0;
            factor[i * dim + j] = i != j           ? warm->covariance[i * dim + j]
                                  : warm->known[i] ? (1 - 1e-10) * warm->covariance[i * dim + j]
                                                   : 1;
        }
    if (!dense_cholesky(factor, dim))
        for (size_t i = 0; i < dim * dim; i++)
            warm->covariance[i] *= i % (dim + 1) == 0 ? 1 : 0.9;
}

static bool read_column(Reader *reader, Block block, size_t kept, double *out, size_t stride, GError **error)
{
    g_autofree double *values = dense_new(block.chains * block.draws);
    if (!reader_read(reader, block, values, error))
        return false;
    for (size_t k = 0; k < kept; k++)
        out[k * stride] = values[k * block.chains * block.draws / kept];
    return true;
}

/* From the last `stored` draws of this kind. */
static bool read_draws(Reader *reader, DrawKind kind, int64_t stored, const Target *target, WarmStart *warm,
                       GError **error)
{
    const RunHeader *header = reader_header(reader);
    const int chains = MIN(header->chains, MOST_CHAINS);
    const int64_t draws = MIN(stored, 100 * MOST_DRAWS / chains);
    warm->draw_count = MIN(chains * draws, MOST_DRAWS);
    warm->draws = dense_new(warm->draw_count * target->dim);
    for (size_t i = 0; i < target->dim; i++) {
        const ptrdiff_t column = schema_find_column(header->schema, target->schema->columns[i].name);
        warm->known[i] = column >= 0;
        const Block block = {kind, column, 1, 0, chains, reader_draws(reader, kind) - draws, draws};
        if (warm->known[i] && !read_column(reader, block, warm->draw_count, warm->draws + i, target->dim, error))
            return false;
    }
    estimate_covariance(target, warm);
    return true;
}

static bool read_run(const char *path, const Target *target, WarmStart *warm, GError **error)
{
    g_autoptr(Reader) reader = reader_open(path, error);
    if (!reader)
        return false;
    const int64_t stored = reader_draws(reader, DRAWS_POSTERIOR);
    if (stored < WARM_START_FEWEST_DRAWS)
        return fail_input(error, "%s has too few draws to start from; let that run go on first", path);
    return read_draws(reader, DRAWS_POSTERIOR, stored, target, warm, error);
}

static bool load(const char *path, bool is_run, const Target *target, WarmStart **result, GError **error)
{
    const size_t dim = target->dim;
    if (dim > MOST_PARAMETERS)
        return fail_input(error, "cannot start from %s: the limit for that is %d parameters", path, MOST_PARAMETERS);
    g_autoptr(WarmStart) warm = warm_start_new(dim);
    if (!(is_run ? read_run : read_covmat)(path, target, warm, error))
        return false;

    size_t known = 0;
    for (size_t i = 0; i < dim; i++)
        known += warm->known[i];
    if (!known)
        return fail_input(error, "%s shares no parameter name with this model, whose first is %s", path,
                          target->schema->columns[0].name);
    log_note("%s covers %zu of %zu parameters.", path, known, dim);
    *result = g_steal_pointer(&warm);
    return true;
}

bool warm_start_load(const SamplerSettings *settings, const Target *target, WarmStart **result, GError **error)
{
    const char *path = settings->covariance ? settings->covariance : settings->warm_start;
    *result = NULL;
    if (!path)
        return true;
    const bool is_run = !settings->covariance && !g_str_has_suffix(path, ".covmat") && !g_str_has_suffix(path, ".txt");
    if (load(path, is_run, target, result, error))
        return true;
    g_prefix_error(error, "%s: ", settings->warm_start_origin);
    return false;
}

bool warm_start_inherit(Reader *reader, const SamplerSettings *settings, const Target *target, WarmStart **result,
                        GError **error)
{
    const bool sampled = reader_draws(reader, DRAWS_POSTERIOR) >= WARM_START_FEWEST_DRAWS;
    const DrawKind kind = sampled ? DRAWS_POSTERIOR : DRAWS_WARMUP;
    const int64_t usable = reader_draws(reader, kind) / (sampled ? 1 : 2);
    /* A proposal that the user has fixed stays as it was. Otherwise the run can do without a file that has gone. */
    if (!settings->adapt)
        return warm_start_load(settings, target, result, error);
    g_autoptr(GError) gone = NULL;
    if (!sampled)
        warm_start_load(settings, target, result, &gone);
    if (*result || usable < WARM_START_FEWEST_DRAWS || target->dim > MOST_PARAMETERS)
        return true;
    WarmStart *warm = *result = warm_start_new(target->dim);
    if (!read_draws(reader, kind, usable, target, warm, error))
        return false;
    /* An unfinished warm-up may not have seen every mode, so it gives scales but must not confine the search. */
    if (!sampled) {
        g_clear_pointer(&warm->draws, g_free);
        warm->draw_count = 0;
    }
    return true;
}
