#include "engine/recorder.h"

#include <string.h>

#include "numeric/dense.h"

static const struct {
    const char *name;
    StoredAs stored_as;
} STATISTICS[] = {
    {"lp", STORED_AS_DOUBLE},          {"acceptance_rate", STORED_AS_DOUBLE}, {"diverging", STORED_AS_BOOLEAN},
    {"n_steps", STORED_AS_INTEGER},    {"energy", STORED_AS_DOUBLE},          {"step_size", STORED_AS_DOUBLE},
    {"tree_depth", STORED_AS_INTEGER},
};

Schema *recorder_schema(const Target *target)
{
    Schema *schema = schema_copy(target->schema);
    for (size_t s = 0; s < G_N_ELEMENTS(STATISTICS); s++)
        schema_add(schema, &(Variable){.name = (char *)STATISTICS[s].name,
                                       .role = ROLE_STATISTIC,
                                       .stored_as = STATISTICS[s].stored_as});
    schema_add(schema, &(Variable){.name = "iteration", .role = ROLE_WARMUP_STATISTIC, .stored_as = STORED_AS_INTEGER});
    return schema;
}

typedef struct {
    Chain *chain;
    DrawKind kind;
    size_t count;
    char *points;
    double *statistics;
} Slot;

struct Recorder {
    Target *target;
    Writer *writer;
    size_t width, statistic_count, depth, slot_count;
    double *rows;
    Slot slots[];
};

Recorder *recorder_new(Target *target, const Schema *schema, Writer *writer, size_t slots)
{
    /* Writes of 64 KB to each variable run at full speed. */
    const size_t memory = 16 << 20, deepest = 8192;
    Recorder *recorder = g_malloc0(sizeof *recorder + slots * sizeof(Slot));
    *recorder = (Recorder){.target = target, .writer = writer, .width = schema->column_count, .slot_count = slots};
    recorder->statistic_count = schema->column_count - target->schema->column_count;
    const size_t draw_size = target->point_size + recorder->statistic_count * sizeof(double);
    recorder->depth = CLAMP(memory / (slots * draw_size + recorder->width * sizeof(double)), 1, deepest);
    recorder->rows = dense_new(recorder->depth * recorder->width);
    for (size_t s = 0; s < slots; s++) {
        recorder->slots[s].points = g_malloc(recorder->depth * target->point_size);
        recorder->slots[s].statistics = dense_new(recorder->depth * recorder->statistic_count);
    }
    return recorder;
}

void recorder_free(Recorder *recorder)
{
    if (!recorder)
        return;
    for (size_t s = 0; s < recorder->slot_count; s++) {
        g_free(recorder->slots[s].points);
        g_free(recorder->slots[s].statistics);
    }
    FREE_ALL(recorder->rows, recorder);
}

static bool flush_slot(Recorder *recorder, Slot *slot, GError **error)
{
    const size_t count = slot->count, statistics = recorder->statistic_count;
    if (!count)
        return true;
    const Walker *walker = &slot->chain->walker;
    const int64_t first = slot->chain->stored[slot->kind];
    const DrawKey key = {walker->random.seed, walker->chain, slot->kind == DRAWS_WARMUP, first};
    target_describe_draws(recorder->target, key, (const Point *)slot->points, count, recorder->rows, recorder->width);
    for (size_t i = 0; i < count; i++) {
        double *row = recorder->rows + i * recorder->width;
        memcpy(row + recorder->width - statistics, slot->statistics + i * statistics, statistics * sizeof *row);
        if (slot->kind == DRAWS_POSTERIOR)
            batches_add(&slot->chain->batches, row);
    }
    slot->chain->stored[slot->kind] += count;
    slot->count = 0;
    return writer_put(recorder->writer, slot->kind, slot->chain->walker.chain, first, count, recorder->rows, error);
}

bool recorder_add(Recorder *recorder, size_t slot_index, Chain *chain, DrawKind kind, int64_t iteration,
                  const Transition *transition, GError **error)
{
    Slot *slot = &recorder->slots[slot_index];
    slot->chain = chain;
    slot->kind = kind;
    const Point *point = chain->walker.point;
    memcpy(slot->points + slot->count * recorder->target->point_size, point, recorder->target->point_size);

    /* Thinning hides neither a divergence nor a rejection. */
    const double values[G_N_ELEMENTS(STATISTICS)] = {
        point_log_density(point),
        chain->unstored.acceptance / chain->unstored.transitions,
        chain->unstored.divergences > 0,
        transition->steps,
        transition->steps ? transition->energy : NAN,
        transition->steps ? transition->step_size : NAN,
        transition->depth,
    };
    chain->unstored = (Tally){0};
    double *statistics = slot->statistics + slot->count * recorder->statistic_count;
    memcpy(statistics, values, (recorder->statistic_count - 1) * sizeof *values);
    statistics[recorder->statistic_count - 1] = iteration;
    return ++slot->count < recorder->depth || flush_slot(recorder, slot, error);
}

bool recorder_flush(Recorder *recorder, bool durably, GError **error)
{
    for (size_t s = 0; s < recorder->slot_count; s++)
        if (!flush_slot(recorder, &recorder->slots[s], error))
            return false;
    return !durably || writer_sync(recorder->writer, error);
}
