#include "run/internal.h"

#include <inttypes.h>
#include <string.h>

#include "run/record.h"
#include "run/warm_start.h"

extern const char volatile_stamp[]; /* from layer.cmake */

void volatile_pack(void *state, Pack *writer)
{
    pack_memory(writer, (char *)volatile_stamp, strlen(volatile_stamp));
    run_state_pack(state, writer);
}

/* Each inheritance gives all streams new keys, so that no random number is used twice. The multiplier is 2^64 over the
 * golden ratio, which keeps them far from the seeds that people choose. */
static uint64_t seed_after(uint64_t seed, int64_t inheritances)
{
    return seed + (uint64_t)inheritances * 0x9E3779B97F4A7C15U;
}

static RunState *unpack(GBytes *packed, const MethodContext *context, const Schema *schema, GError **error)
{
    g_autoptr(RunState) state = run_state_new(context, schema, error);
    if (!state)
        return NULL;
    Pack pack = pack_reader(packed);
    run_state_pack(state, &pack);
    if (pack.overrun || pack.left) {
        fail_input(error, "the sampler's state in %s does not fit this config. Its draws can still be read.",
                   context->settings->run.output);
        return NULL;
    }
    run_state_resume(state);
    return g_steal_pointer(&state);
}

static bool count_warmup_steps(Reader *reader, int64_t *steps, GError **error)
{
    const RunHeader *header = reader_header(reader);
    const size_t column = schema_columns_through(header->schema, ROLE_STATISTIC);
    for (int c = 0; c < header->chains; c++) {
        const int64_t rows = reader_checkpoint(reader)->counts[DRAWS_WARMUP][c];
        double iteration = -1;
        if (rows && !reader_read(reader, (Block){DRAWS_WARMUP, column, 1, c, 1, rows - 1, 1}, &iteration, error))
            return false;
        *steps = MAX(*steps, (int64_t)iteration + 1);
    }
    return true;
}

static RunState *inherit(Reader *reader, MethodContext context, const Schema *schema, GError **error)
{
    g_autoptr(WarmStart) warm = NULL;
    if (!warm_start_inherit(reader, &context.settings->sampler, context.target, &warm, error))
        return NULL;
    context.warm = warm;
    g_autoptr(RunState) state = run_state_new(&context, schema, error);
    if (!state || !count_warmup_steps(reader, &state->course.warmup_steps, error))
        return NULL;
    const Checkpoint *checkpoint = reader_checkpoint(reader);
    for (int c = 0; c < context.chains; c++)
        for (DrawKind kind = 0; kind < DRAWS_KINDS; kind++)
            state->chains[c].stored[kind] = checkpoint->counts[kind][c];
    state->course.kept_draws = checkpoint_most(checkpoint, context.chains, DRAWS_POSTERIOR);
    state->course.stores_trajectories = schema_find_statistic(reader_header(reader)->schema, "energy") >= 0;
    record_inherit(state, checkpoint->record);
    const int64_t draws = reader_draws(reader, DRAWS_POSTERIOR);
    if (draws)
        json_array_append_new(state->rewarm_notes,
                              json_sprintf("Another build made the first %" PRId64 " draws of each chain.", draws));
    return g_steal_pointer(&state);
}

RunState *checkpoint_restore(Reader *reader, MethodContext context, const Schema *schema, bool *inherited,
                             GError **error)
{
    g_autoptr(GBytes) packed = reader_state(reader, error);
    if (!packed)
        return NULL;
    const size_t size = g_bytes_get_size(packed), stamp_size = strlen(volatile_stamp);
    *inherited = size < stamp_size || memcmp(g_bytes_get_data(packed, NULL), volatile_stamp, stamp_size) != 0;
    const json_t *record = reader_checkpoint(reader)->record;
    const int64_t inheritances = json_integer_value(json_object_get(record, "inheritances")) + *inherited;
    context.seed = seed_after(context.seed, inheritances);
    g_autoptr(GBytes) own = *inherited ? NULL : g_bytes_new_from_bytes(packed, stamp_size, size - stamp_size);
    RunState *state = own ? unpack(own, &context, schema, error) : inherit(reader, context, schema, error);
    if (state) {
        state->inheritances = inheritances;
        state->seconds_before = json_number_value(json_object_get(record, "seconds"));
    }
    return state;
}
