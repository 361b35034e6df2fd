#include "run/confirm.h"

#include <math.h>
#include <string.h>

#include "numeric/dense.h"
#include "stats/r_minus_1.h"

/* Elements of a vector lie side by side in the file, so reading several at once is much quicker. */
enum { VALUES_AT_ONCE = 2 << 20 };

typedef struct {
    Writer *writer;
    size_t column;
} DrawSource;

static bool read_stretch(void *context, size_t chain, size_t first, size_t count, double *values, GError **error)
{
    const DrawSource *source = context;
    const Block block = {DRAWS_POSTERIOR, source->column, 1, chain, 1, first, count};
    return writer_read(source->writer, block, values, error);
}

static bool estimate_long_columns(Writer *writer, const RunHeader *header, int64_t draws, size_t first, size_t count,
                                  Estimate *estimates, GError **error)
{
    for (size_t c = 0; c < count; c++)
        if (!estimate_long(header->chains, draws, read_stretch, &(DrawSource){writer, first + c},
                           &header->schema->columns[first + c], &estimates[c], error))
            return false;
    return true;
}

static bool estimate_columns(Writer *writer, const RunHeader *header, int64_t draws, size_t first, size_t count,
                             Estimate *estimates, GError **error)
{
    if (!count)
        return true;
    const size_t length = header->chains * draws, at_once = CLAMP(VALUES_AT_ONCE / length, 1, count);
    if (length > ESTIMATE_EXACT_LIMIT)
        return estimate_long_columns(writer, header, draws, first, count, estimates, error);
    g_autofree double *values = dense_new(at_once * length);
    g_autoptr(Estimator) estimator = estimator_new(header->chains, draws);
    for (size_t done = 0; done < count; done += at_once) {
        const Block block = {DRAWS_POSTERIOR, first + done, MIN(at_once, count - done), 0, header->chains, 0, draws};
        if (!writer_read(writer, block, values, error))
            return false;
        for (size_t c = 0; c < block.columns; c++)
            estimates[done + c] =
                estimator_run(estimator, values + c * length, &header->schema->columns[block.first_column + c]);
    }
    return true;
}

bool confirm_estimates(Comm *comm, Writer *writer, const RunHeader *header, int64_t draws, Estimate *estimates,
                       GError **error)
{
    if (!writer_publish(writer, error))
        return false;
    const Team *team = &comm->team;
    const size_t columns = schema_columns_through(header->schema, ROLE_DERIVED);
    const size_t first = columns * team->rank / team->size, count = columns * (team->rank + 1) / team->size - first;
    g_autofree Estimate *own = g_new0(Estimate, count);
    estimate_columns(writer, header, draws, first, count, own, error);
    if (!team->agree(team, error))
        return false;
    g_autoptr(GBytes) sent = g_bytes_new_static(own, count * sizeof *own), all = team->gather(team, sent);
    if (team->rank == 0)
        memcpy(estimates, g_bytes_get_data(all, NULL), columns * sizeof *own);
    return true;
}

bool confirm_column(Comm *comm, Writer *writer, const RunHeader *header, int64_t draws, size_t column,
                    Estimate *estimates, GError **error)
{
    if (writer_publish(writer, error) && comm->team.rank == 0)
        estimate_columns(writer, header, draws, column, 1, estimates + column, error);
    return comm->team.agree(&comm->team, error);
}

static bool add_chain(Writer *writer, const Schema *schema, int chain, int64_t draws, const Estimate *estimates,
                      Moments *moments, GError **error)
{
    const size_t dim = moments->dim;
    const int64_t at_once = CLAMP((int64_t)(VALUES_AT_ONCE / dim), 1, draws);
    g_autofree double *values = dense_new(at_once * dim);
    g_autofree double *row = dense_new(dim);
    for (int64_t done = 0; done < draws; done += at_once) {
        const Block block = {DRAWS_POSTERIOR, 0, dim, chain, 1, done, MIN(at_once, draws - done)};
        if (!writer_read(writer, block, values, error))
            return false;
        for (int64_t draw = 0; draw < block.draws; draw++) {
            for (size_t i = 0; i < dim; i++) {
                const Column *column = &schema->columns[i];
                const double offset = values[i * block.draws + draw] - estimates[i].mean;
                row[i] = column->periodic ? remainder(offset, column->upper - column->lower) : offset;
            }
            moments_add(moments, row, 1);
        }
    }
    return true;
}

bool confirm_r_minus_1(Writer *writer, const RunHeader *header, int64_t draws, const Estimate *estimates, double *value,
                       GError **error)
{
    const size_t dim = schema_columns_through(header->schema, ROLE_PARAMETER);
    g_autofree double *means = dense_new(header->chains * dim);
    g_autoptr(Moments) within = moments_new(dim);
    for (int chain = 0; chain < header->chains; chain++) {
        g_autoptr(Moments) moments = moments_new(dim);
        if (!add_chain(writer, header->schema, chain, draws, estimates, moments, error))
            return false;
        memcpy(means + chain * dim, moments->mean, dim * sizeof *means);
        memset(moments->mean, 0, dim * sizeof *means);
        moments_merge(within, moments);
    }
    *value = r_minus_1(means, header->chains, within);
    return true;
}
