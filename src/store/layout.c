#include "store/layout.h"

const char *const slot_datasets[SLOTS] = {"slot_0", "slot_1"};
const char *const overhang_datasets[DRAWS_KINDS] = {"overhang", "warmup_overhang"};

enum {
    WINDOW_BYTES = 1 << 18, /* read at a time: it stays in the cache while it is transposed */
    WIDE_GAP_BYTES = 4096,  /* copying this much costs about as much as another system call */
};

/* Where a slice goes in memory. */
typedef struct {
    double *values;
    size_t draw_stride, element_stride;
} Destination;

Layout layout_new(const RunHeader *header, int format, Extents extents)
{
    Layout layout = {schema_copy(header->schema), format, header->chains, extents};
    if (format > 1)
        schema_add(layout.schema,
                   &(Variable){.name = "checksum", .role = ROLE_WARMUP_STATISTIC, .place = PLACE_CHECKSUM});
    for (DrawKind kind = 0; kind < DRAWS_KINDS; kind++)
        layout.variables[kind] = g_new0(uint64_t, layout.schema->variable_count);
    return layout;
}

void layout_clear(Layout *layout)
{
    for (DrawKind kind = 0; kind < DRAWS_KINDS; kind++)
        g_free(layout->variables[kind]);
    schema_free(layout->schema);
    *layout = (Layout){0};
}

void layout_pack(Layout *layout, Pack *pack)
{
    PACK(pack, layout->extents);
    PACK(pack, layout->file_bytes);
    PACK(pack, layout->slots);
    PACK(pack, layout->chain_states);
    PACK(pack, layout->overhangs);
    for (DrawKind kind = 0; kind < DRAWS_KINDS; kind++)
        pack_memory(pack, layout->variables[kind], layout->schema->variable_count * sizeof(uint64_t));
}

const char *layout_group(DrawKind kind, const Variable *variable)
{
    const Role role = variable->role;
    if (variable->place == PLACE_CHECKSUM)
        return kind == DRAWS_WARMUP ? "run/warmup_checksums" : "run/checksums";
    if (variable->place == PLACE_UNCONSTRAINED)
        return kind == DRAWS_WARMUP ? "warmup_unconstrained_posterior" : "unconstrained_posterior";
    if (variable->place != PLACE_USUAL)
        return variable->place == PLACE_POINTWISE && kind == DRAWS_POSTERIOR ? "log_likelihood" : NULL;
    if (kind == DRAWS_WARMUP)
        return role < ROLE_STATISTIC ? "warmup_posterior" : "warmup_sample_stats";
    return role < ROLE_STATISTIC ? "posterior" : role == ROLE_STATISTIC ? "sample_stats" : NULL;
}

/* ArviZ would take a statistic called log_likelihood for pointwise values. */
const char *layout_name(const Variable *variable, int format)
{
    const bool is_total = variable->role == ROLE_STATISTIC && g_str_equal(variable->name, "log_likelihood");
    return is_total && format > 1 ? "total_log_likelihood" : variable->name;
}

char *layout_dataset(DrawKind kind, const Variable *variable, int format)
{
    const char *group = layout_group(kind, variable);
    return group ? g_strconcat("/", group, "/", layout_name(variable, format), NULL) : NULL;
}

static uint64_t overhang_column_bytes(const Layout *layout, DrawKind kind)
{
    return sizeof(double) * layout->chains * layout->extents.overhang[kind];
}

uint64_t layout_overhang_bytes(const Layout *layout, DrawKind kind)
{
    return overhang_column_bytes(layout, kind) * layout->schema->column_count;
}

Series layout_series(const Layout *layout, DrawKind kind, size_t index, Part part)
{
    const Variable *variable = &layout->schema->variables[index];
    const Extents *extents = &layout->extents;
    Series series = {.length = variable->length, .stored_as = STORED_AS_DOUBLE};
    if (part == PART_SHOWN) {
        series.address = layout->variables[kind][index];
        series.draws = extents->draws[kind];
        if (extents->finished)
            series.stored_as = variable->stored_as;
    } else {
        series.address = layout->overhangs[kind] + variable->first_column * overhang_column_bytes(layout, kind);
        series.first_draw = extents->draws[kind];
        series.draws = extents->overhang[kind];
    }
    if (!layout_group(kind, variable))
        series.draws = 0;
    series.value_bytes = series.stored_as == STORED_AS_BOOLEAN ? sizeof(int8_t) : sizeof(double);
    return series;
}

/* Moves one element of `count` draws, which lie `pitch` values apart in the window. */
static void decode(StoredAs stored_as, const void *window, size_t pitch, size_t count, double *out, size_t stride)
{
    if (stored_as == STORED_AS_DOUBLE)
        for (size_t i = 0; i < count; i++)
            out[i * stride] = ((const double *)window)[i * pitch];
    else if (stored_as == STORED_AS_INTEGER)
        for (size_t i = 0; i < count; i++)
            out[i * stride] = ((const int64_t *)window)[i * pitch];
    else
        for (size_t i = 0; i < count; i++)
            out[i * stride] = ((const int8_t *)window)[i * pitch];
}

/* Reads `count` pieces, `step` bytes apart in the file, to places `pitch` bytes apart. */
static bool read_pieces(const File *file, uint64_t address, size_t piece, size_t step, size_t count, char *window,
                        size_t pitch, GError **error)
{
    if (pitch == step)
        return file_read(file, address, window, (count - 1) * step + piece, error);
    for (size_t i = 0; i < count; i++)
        if (!file_read(file, address + i * step, window + i * pitch, piece, error))
            return false;
    return true;
}

/* The slice lies within the series. */
static bool read_series(const File *file, Series series, Slice slice, Destination out, GError **error)
{
    const size_t size = series.value_bytes;
    const uint64_t row = slice.chain * series.draws + slice.first_draw - series.first_draw;
    const uint64_t address = series.address + (row * series.length + slice.first_element) * size;
    const size_t piece = slice.elements * size, step = slice.draw_step * series.length * size;
    const bool same_order = out.draw_stride == slice.elements && (slice.elements == 1 || out.element_stride == 1);
    if (series.stored_as == STORED_AS_DOUBLE && piece == step && same_order)
        return file_read(file, address, out.values, slice.draws * piece, error);

    const size_t pitch = step - piece < WIDE_GAP_BYTES ? step : piece;
    const int64_t batch = MIN(slice.draws, (int64_t)(WINDOW_BYTES / pitch + 1));
    g_autofree char *window = g_malloc(batch * pitch);
    for (int64_t done = 0; done < slice.draws; done += batch) {
        const size_t count = MIN(batch, slice.draws - done);
        if (!read_pieces(file, address + done * step, piece, step, count, window, pitch, error))
            return false;
        for (size_t e = 0; e < slice.elements; e++)
            decode(series.stored_as, window + e * size, pitch / size, count,
                   out.values + done * out.draw_stride + e * out.element_stride, out.draw_stride);
    }
    return true;
}

static bool read_slice(const Layout *layout, const File *file, Slice slice, Destination out, GError **error)
{
    for (Part part = 0; part < PARTS; part++) {
        const Series series = layout_series(layout, slice.kind, slice.variable, part);
        const int64_t ahead = series.first_draw + series.draws - slice.first_draw;
        if (!series.draws || ahead <= 0 || !slice.draws)
            continue;
        Slice within = slice;
        within.draws = MIN(slice.draws, (ahead + slice.draw_step - 1) / slice.draw_step);
        if (!read_series(file, series, within, out, error))
            return false;
        slice.first_draw += within.draws * slice.draw_step;
        slice.draws -= within.draws;
        out.values += within.draws * out.draw_stride;
    }
    for (int64_t draw = 0; draw < slice.draws; draw++)
        for (size_t e = 0; e < slice.elements; e++)
            out.values[draw * out.draw_stride + e * out.element_stride] = NAN;
    return true;
}

bool layout_read_block(const Layout *layout, const File *file, Block block, double *values, GError **error)
{
    const Schema *schema = layout->schema;
    const size_t end = block.first_column + block.columns, column_values = block.chains * block.draws;
    g_assert(end <= schema->column_count && block.first_chain + block.chains <= layout->chains);
    for (size_t column = block.first_column; column < end && column_values;) {
        Slice slice = {block.kind, schema->columns[column].variable, .first_draw = block.first_draw,
                       .draws = block.draws, .draw_step = 1};
        const Variable *variable = &schema->variables[slice.variable];
        slice.first_element = column - variable->first_column;
        slice.elements = MIN(variable->length - slice.first_element, end - column);
        for (int chain = 0; chain < block.chains; chain++) {
            slice.chain = block.first_chain + chain;
            const Destination destination = {values + chain * block.draws, 1, column_values};
            if (!read_slice(layout, file, slice, destination, error))
                return false;
        }
        column += slice.elements;
        values += slice.elements * column_values;
    }
    return true;
}

/* Versions differ only in their last few variables. */
static ptrdiff_t find_like(const Schema *schema, const Variable *wanted, size_t index)
{
    for (size_t tried = 0; tried < schema->variable_count; tried++) {
        const size_t v = tried ? schema->variable_count - tried : MIN(index, schema->variable_count - 1);
        if (schema->variables[v].role == wanted->role && g_str_equal(schema->variables[v].name, wanted->name))
            return (ptrdiff_t)v;
    }
    return -1;
}

bool layout_read_like(const Layout *layout, const File *file, const Schema *schema, size_t index, Slice slice,
                      double *rows, GError **error)
{
    const ptrdiff_t found = find_like(layout->schema, &schema->variables[index], index);
    slice.variable = found;
    slice.elements = schema->variables[index].length;
    for (size_t i = 0; found < 0 && i < slice.draws * slice.elements; i++)
        rows[i] = NAN;
    return found < 0 || read_slice(layout, file, slice, (Destination){rows, slice.elements, 1}, error);
}

void layout_pick(const Schema *schema, size_t index, const double *rows, size_t count, double *values)
{
    const size_t length = schema->variables[index].length, first = schema->variables[index].first_column;
    for (size_t draw = 0; draw < count; draw++)
        for (size_t e = 0; e < length; e++)
            values[draw * length + e] = rows[draw * schema->column_count + first + e];
}
