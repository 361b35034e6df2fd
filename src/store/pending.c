/* A file keeps each variable of each chain apart, so a few draws make many small writes, and on a shared file system
 * each of those costs a round trip. So draws wait here for as long as they can. */
#include <string.h>

#include "store/internal.h"

enum {
    WIDE_GAP_BYTES = 1 << 16, /* rewriting this much costs about as much as another write to a file server */
    MOST_SPAN_BYTES = 1 << 22,
};

Pending pending_new(int chains)
{
    return (Pending){.chains = chains, .runs = g_new0(PendingRun, (size_t)DRAWS_KINDS * chains)};
}

static PendingRun *run_of(const Pending *pending, DrawKind kind, int chain)
{
    return &pending->runs[(size_t)kind * pending->chains + chain];
}

void pending_drop(Pending *pending)
{
    for (size_t r = 0; pending->bytes && r < (size_t)DRAWS_KINDS * pending->chains; r++) {
        g_free(pending->runs[r].rows);
        pending->runs[r] = (PendingRun){0};
    }
    pending->bytes = 0;
}

bool pending_continues(const Pending *pending, DrawKind kind, int chain, int64_t first)
{
    const PendingRun *run = run_of(pending, kind, chain);
    return !run->count || run->first + run->count == first;
}

double *pending_add(Pending *pending, DrawKind kind, int chain, int64_t first, int64_t count, size_t width)
{
    PendingRun *run = run_of(pending, kind, chain);
    run->first = first - run->count;
    run->count += count;
    if (run->count > run->room) {
        run->room = MAX(run->count, run->room + run->room / 2);
        run->rows = g_renew(double, run->rows, (run->room * width));
    }
    pending->bytes += count * width * sizeof(double);
    return run->rows + (run->count - count) * width;
}

bool pending_stream(const Pending *pending, Stream *stream, GError **error)
{
    for (DrawKind kind = 0; kind < DRAWS_KINDS; kind++)
        for (int chain = 0; chain < pending->chains; chain++) {
            const PendingRun *run = run_of(pending, kind, chain);
            if (run->count && !stream_put(stream, kind, chain, run->first, run->count, run->rows, error))
                return false;
        }
    return true;
}

/* In values from the start of the series. */
static uint64_t start_of(const Pending *pending, DrawKind kind, int chain, Series series)
{
    return (chain * series.draws + run_of(pending, kind, chain)->first) * series.length;
}

/* Writes one variable for `*chain` and the chains that lie close behind it, and moves `*chain` past them. */
static bool write_span(const Pending *pending, const Layout *layout, const File *file, DrawKind kind, size_t index,
                       int *chain, GError **error)
{
    const Series series = layout_series(layout, kind, index, PART_SHOWN);
    const int first = *chain;
    const uint64_t begin = start_of(pending, kind, first, series);
    uint64_t end = begin, filled = 0;
    for (; *chain < pending->chains; ++*chain) {
        const uint64_t start = start_of(pending, kind, *chain, series);
        const uint64_t count = run_of(pending, kind, *chain)->count * series.length;
        if (count &&
            ((start - end) * sizeof(double) > WIDE_GAP_BYTES || (end - begin) * sizeof(double) > MOST_SPAN_BYTES))
            break;
        end = count ? start + count : end;
        filled += count;
    }
    const uint64_t address = series.address + begin * sizeof(double), size = (end - begin) * sizeof(double);
    g_autofree double *values = g_malloc(size);
    if (filled < end - begin && !file_read(file, address, values, size, error))
        return false;
    for (int c = first; c < *chain; c++) {
        const PendingRun *run = run_of(pending, kind, c);
        if (run->count)
            layout_pick(layout->schema, index, run->rows, run->count,
                        values + (start_of(pending, kind, c, series) - begin));
    }
    return file_write(file, address, values, size, error);
}

bool pending_write_alone(const Pending *pending, const Layout *layout, const File *file, GError **error)
{
    for (DrawKind kind = 0; kind < DRAWS_KINDS; kind++)
        for (size_t v = 0; v < layout->schema->variable_count; v++)
            for (int chain = 0; chain < pending->chains && layout_group(kind, &layout->schema->variables[v]);) {
                if (!run_of(pending, kind, chain)->count)
                    chain++;
                else if (!write_span(pending, layout, file, kind, v, &chain, error))
                    return false;
            }
    return true;
}

typedef struct {
    int64_t kind, chain, first, count;
} RunHead;

void pending_gather(Pending *pending, size_t width, const Team *team)
{
    Pack pack = pack_writer();
    for (DrawKind kind = 0; team->rank && kind < DRAWS_KINDS; kind++)
        for (int chain = 0; chain < pending->chains; chain++) {
            const PendingRun *run = run_of(pending, kind, chain);
            RunHead head = {kind, chain, run->first, run->count};
            pack_memory(&pack, &head, run->count ? sizeof head : 0);
            pack_memory(&pack, run->rows, run->count * width * sizeof(double));
        }
    g_autoptr(GBytes) own = pack_finish(&pack), all = team->gather(team, own);
    if (team->rank)
        pending_drop(pending);
    for (pack = pack_reader(all); pack.left;) {
        RunHead head;
        PACK(&pack, head);
        double *rows = pending_add(pending, head.kind, (int)head.chain, head.first, head.count, width);
        pack_memory(&pack, rows, head.count * width * sizeof *rows);
    }
}
