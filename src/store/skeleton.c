#include "store/internal.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

static Handle value_type(StoredAs stored_as)
{
    if (stored_as == STORED_AS_DOUBLE)
        return H5T_IEEE_F64LE;
    return stored_as == STORED_AS_INTEGER ? H5T_STD_I64LE : H5T_STD_I8LE;
}

static size_t add_counter(Group *group, const char *name, int64_t length)
{
    g_autofree int64_t *numbers = g_new(int64_t, length + 1);
    for (int64_t i = 0; i < length; i++)
        numbers[i] = i;
    return group_add_dimension(group, name, length, H5T_NATIVE_INT64, numbers);
}

/* It gets ArviZ's usual name, and underscores for as long as a variable has that one. */
static size_t add_axis(Group *group, const Variable *variable, size_t axis, GHashTable *taken)
{
    g_autoptr(GString) name = g_string_new(variable->name);
    g_string_append_printf(name, "_dim_%zu", axis);
    while (g_hash_table_contains(taken, name->str))
        g_string_append_c(name, '_');
    const size_t length = variable->shape[axis];
    const bool has_labels = variable->axes == 1 && variable->elements;
    if (has_labels && !variable->integer_labels) {
        g_auto(Handle) text = netcdf_text_type();
        return group_add_dimension(group, name->str, length, text, variable->elements);
    }
    g_autofree int64_t *numbers = g_new(int64_t, length);
    for (size_t i = 0; i < length; i++)
        numbers[i] = has_labels ? g_ascii_strtoll(variable->elements[i], NULL, 10) : (int64_t)i + 1;
    return group_add_dimension(group, name->str, length, H5T_NATIVE_INT64, numbers);
}

bool netcdf_describe(Handle object)
{
    return netcdf_set_text(object, "inference_library", "mcmc-mpi") &&
           netcdf_set_text(object, "inference_library_version", MCMC_VERSION);
}

void group_add_draws(Group *group, int64_t chains, int64_t draws)
{
    add_counter(group, "chain", chains);
    add_counter(group, "draw", draws);
}

bool group_add_variable(Group *group, const Variable *variable, StoredAs stored_as, bool has_draws, GHashTable *taken,
                        uint64_t *address)
{
    size_t dimensions[H5S_MAX_RANK] = {0, 1};
    int axes = 2 * has_draws;
    for (size_t axis = 0; axis < variable->axes; axis++)
        dimensions[axes++] = add_axis(group, variable, axis, taken);
    g_auto(Handle) dataset =
        group_add_array(group, layout_name(variable, FORMAT_VERSION), value_type(stored_as), dimensions, axes);
    *address = H5Dget_offset(dataset);
    return (stored_as != STORED_AS_BOOLEAN || netcdf_set_text(dataset, "dtype", "bool")) &&
           (!variable->label || netcdf_set_text(dataset, "label", variable->label));
}

static bool write_draws_group(Handle root, Layout *layout, DrawKind kind, const char *name)
{
    const Schema *schema = layout->schema;
    g_autoptr(GHashTable) taken = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t v = 0; v < schema->variable_count; v++)
        g_hash_table_add(taken, schema->variables[v].name);

    Group *group = group_new(root, name);
    bool whole = netcdf_describe(group_handle(group));
    group_add_draws(group, layout->chains, layout->extents.draws[kind]);
    for (size_t v = 0; v < schema->variable_count && whole; v++)
        if (g_strcmp0(layout_group(kind, &schema->variables[v]), name) == 0)
            whole =
                group_add_variable(group, &schema->variables[v], layout_series(layout, kind, v, PART_SHOWN).stored_as,
                                   true, taken, &layout->variables[kind][v]);
    return group_close(group) && whole;
}

static bool write_draws_groups(Handle root, Layout *layout, DrawKind kind)
{
    g_autoptr(GHashTable) written = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t v = 0; v < layout->schema->variable_count; v++) {
        const char *name = layout_group(kind, &layout->schema->variables[v]);
        if (name && g_hash_table_add(written, (char *)name) && !write_draws_group(root, layout, kind, name))
            return false;
    }
    return true;
}

/* Returns the address. An empty array is left out. */
static uint64_t add_bytes(Group *group, const char *name, uint64_t size)
{
    if (!size)
        return 0;
    g_autofree char *dimension_name = g_strconcat(name, "_byte", NULL);
    const size_t dimension = group_add_dimension(group, dimension_name, size, H5T_STD_U8LE, NULL);
    g_auto(Handle) dataset = group_add_array(group, name, H5T_STD_U8LE, &dimension, 1);
    return H5Dget_offset(dataset);
}

static bool write_restart_group(Handle root, Layout *layout, size_t header_bytes, uint64_t *header_address)
{
    Group *group = group_new(root, RESTART_GROUP);
    *header_address = add_bytes(group, HEADER_DATASET, header_bytes);
    for (int slot = 0; slot < SLOTS; slot++)
        layout->slots[slot] = add_bytes(group, slot_datasets[slot], layout->extents.slot_bytes[slot]);
    layout->chain_states = add_bytes(group, CHAINS_DATASET, layout->extents.areas * layout->extents.area_bytes);
    for (DrawKind kind = 0; kind < DRAWS_KINDS; kind++)
        layout->overhangs[kind] = add_bytes(group, overhang_datasets[kind], layout_overhang_bytes(layout, kind));
    return group_close(group);
}

static void add_json(Group *group, const char *name, const json_t *value)
{
    g_autofree char *text = json_dumps(value, JSON_COMPACT);
    if (text)
        group_add_text(group, name, text);
}

/* Copies for other programs. Ours reads the sealed originals, since HDF5 keeps no checksum of text. */
static bool write_run_group(Handle root, const json_t *provenance, const json_t *record)
{
    Group *group = group_new(root, "run");
    const json_t *seed = json_object_get(provenance, "seed");
    const char *config = json_string_value(json_object_get(provenance, "config_text"));
    const bool whole =
        !json_is_integer(seed) || netcdf_set_integer(group_handle(group), "seed", json_integer_value(seed));
    if (config)
        group_add_text(group, "config", config);
    add_json(group, "provenance", provenance);
    add_json(group, "record", record);
    return group_close(group) && whole;
}

/* HDF5 does not survive a failed write: it can neither close the file nor forget it. So it writes to `image`, a sparse
 * file in memory, which has no name that HDF5 could open and therefore takes the place of /dev/null. */
Handle image_create(const File *image)
{
    g_auto(Handle) creation = netcdf_ordered(H5P_FILE_CREATE);
    g_auto(Handle) access = hdf_serial_access();
    H5Pset_libver_bounds(access, H5F_LIBVER_V18, H5F_LIBVER_V18); /* later formats flag a file as open for writing */
    H5Pset_alignment(access, PAGE_BYTES, PAGE_BYTES);
    const Handle root = H5Fcreate("/dev/null", H5F_ACC_TRUNC, creation, access);
    if (root >= 0 && dup3(image->descriptor, hdf_descriptor(root), O_CLOEXEC) < 0) {
        H5Fclose(root);
        return H5I_INVALID_HID;
    }
    return root;
}

static bool build_image(const File *image, const RunHeader *header, const json_t *record, Layout *layout)
{
    HDF_QUIETLY;
    g_autoptr(GBytes) sealed = header_encode(header, layout->extents);
    uint64_t header_address = 0;
    const Handle root = image_create(image);
    bool whole = netcdf_set_integer(root, FORMAT_ATTRIBUTE, FORMAT_VERSION) && netcdf_describe(root) &&
                 write_run_group(root, header->provenance, layout->extents.finished ? record : NULL);
    for (DrawKind kind = 0; kind < DRAWS_KINDS; kind++)
        whole = whole && write_draws_groups(root, layout, kind);
    whole = whole && write_restart_group(root, layout, g_bytes_get_size(sealed), &header_address);
    return H5Fclose(root) >= 0 && whole &&
           file_write(image, header_address, g_bytes_get_data(sealed, NULL), g_bytes_get_size(sealed), NULL);
}

/* Skips the holes, which are the draws' places. */
bool image_copy(const File *image, const File *file, GError **error)
{
    enum { PIECE_BYTES = 1 << 20 };
    g_autofree void *bytes = g_malloc(PIECE_BYTES);
    for (off_t start, end = 0; (start = lseek(image->descriptor, end, SEEK_DATA)) >= 0;) {
        const off_t hole = lseek(image->descriptor, start, SEEK_HOLE);
        end = MIN(hole, start + PIECE_BYTES);
        if (!file_read(image, start, bytes, end - start, error) || !file_write(file, start, bytes, end - start, error))
            return false;
    }
    return true;
}

/* The limit on the size of files holds in memory too, and is the one ordinary reason for a failure there. */
bool image_fail(const File *file, GError **error)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY)
        return fail_running(error, "cannot write %s: HDF5 could not lay it out", file->name);
    g_autofree char *amount = g_format_size(limit.rlim_cur);
    return fail_running(error, "cannot write %s: `ulimit -f` allows files of %s only", file->name, amount);
}

bool skeleton_write(const File *file, const RunHeader *header, const json_t *record, Layout *layout, GError **error)
{
    g_auto(File) image = {memfd_create("skeleton", MFD_CLOEXEC), file->name};
    if (image.descriptor < 0)
        return file_fail(file, "write", error);
    if (!build_image(&image, header, record, layout))
        return image_fail(file, error);
    layout->file_bytes = lseek(image.descriptor, 0, SEEK_END);
    return file_reserve(file, layout->file_bytes, error) && image_copy(&image, file, error);
}

static bool read_format(Handle root, const char *path, int *version, GError **error)
{
    const htri_t present = H5Aexists(root, FORMAT_ATTRIBUTE);
    if (present == 0)
        return fail_input(error, "%s is not an mcmc-mpi run: it is some other HDF5 file", path);
    g_auto(Handle) attribute = H5Aopen(root, FORMAT_ATTRIBUTE, H5P_DEFAULT);
    g_auto(Handle) space = H5Aget_space(attribute);
    if (H5Sget_simple_extent_npoints(space) != 1 || H5Aread(attribute, H5T_NATIVE_INT, version) < 0 || *version < 1)
        return fail_input(error, "%s is damaged: its format version cannot be read", path);
    if (*version > FORMAT_VERSION)
        return fail_input(error, "%s has format version %d, from a newer mcmc-mpi; this one (%s) reads version %d",
                          path, *version, MCMC_VERSION, FORMAT_VERSION);
    return true;
}

/* Finds a dataset that must hold `count` values of `type`. */
static bool locate(const File *file, Handle parent, const char *name, Handle type, uint64_t count, uint64_t *address,
                   GError **error)
{
    if (!count)
        return true;
    g_auto(Handle) dataset = H5Dopen2(parent, name, H5P_DEFAULT);
    g_auto(Handle) actual_type = H5Dget_type(dataset);
    g_auto(Handle) space = H5Dget_space(dataset);
    if (H5Tequal(actual_type, type) <= 0 || (uint64_t)H5Sget_simple_extent_npoints(space) != count)
        return fail_input(error, "%s is damaged: %s is missing or has been altered", file->name, name);
    *address = H5Dget_offset(dataset);
    return *address != HADDR_UNDEF ||
           fail_input(error, "%s has been compressed or chunked; `h5repack -f NONE -l CONTI` undoes that", file->name);
}

static bool locate_all(const File *file, Handle restart, Layout *layout, GError **error)
{
    for (int slot = 0; slot < SLOTS; slot++)
        if (!locate(file, restart, slot_datasets[slot], H5T_STD_U8LE, layout->extents.slot_bytes[slot],
                    &layout->slots[slot], error))
            return false;
    if (!locate(file, restart, CHAINS_DATASET, H5T_STD_U8LE, layout->extents.areas * layout->extents.area_bytes,
                &layout->chain_states, error))
        return false;
    for (DrawKind kind = 0; kind < DRAWS_KINDS; kind++) {
        if (!locate(file, restart, overhang_datasets[kind], H5T_STD_U8LE, layout_overhang_bytes(layout, kind),
                    &layout->overhangs[kind], error))
            return false;
        for (size_t v = 0; v < layout->schema->variable_count; v++) {
            const Series series = layout_series(layout, kind, v, PART_SHOWN);
            g_autofree char *name = layout_dataset(kind, &layout->schema->variables[v], layout->format);
            if (!locate(file, restart, name, value_type(series.stored_as),
                        layout->chains * series.draws * series.length, &layout->variables[kind][v], error))
                return false;
        }
    }
    return true;
}

bool skeleton_read(File *file, RunHeader *header, Layout *layout, GError **error)
{
    HDF_QUIETLY;
    g_auto(Handle) root = hdf_open(file->name, "an mcmc-mpi run", error);
    int version = 0;
    if (root < 0 || !read_format(root, file->name, &version, error))
        return false;
    /* Not by name, which may mean a newer file by now. */
    file->descriptor = fcntl(hdf_descriptor(root), F_DUPFD_CLOEXEC, 0);

    g_auto(Handle) restart = H5Gopen2(root, RESTART_GROUP, H5P_DEFAULT);
    g_auto(Handle) dataset = H5Dopen2(restart, HEADER_DATASET, H5P_DEFAULT);
    g_auto(Handle) space = H5Dget_space(dataset);
    const uint64_t size = H5Sget_simple_extent_npoints(space);
    uint64_t address = 0;
    Extents extents = {0};
    if (!locate(file, root, RESTART_GROUP "/" HEADER_DATASET, H5T_STD_U8LE, size, &address, error))
        return false;
    if (!header_read(file, address, size, version, header, &extents))
        return fail_input(error, "%s is damaged: its header fails its checksum", file->name);
    *layout = layout_new(header, version, extents);
    if (!locate_all(file, restart, layout, error))
        return false;
    if (version == 1)
        format_1_upgrade(header);
    return true;
}

bool skeleton_is_foreign(const char *path)
{
    HDF_QUIETLY;
    struct stat about;
    if (stat(path, &about) != 0 || !about.st_size)
        return false;
    g_auto(Handle) root = hdf_open(path, "a run", NULL);
    return root < 0 ? H5Fis_hdf5(path) <= 0 : H5Aexists(root, FORMAT_ATTRIBUTE) == 0;
}
