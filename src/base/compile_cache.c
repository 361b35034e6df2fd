#include "base/internal.h"

#include <glib/gstdio.h>
#include <string.h>
#include <sys/utsname.h>

#include "base/log.h"
#include "base/pack.h"

static void digest_word(GChecksum *digest, const char *word)
{
    g_checksum_update(digest, (const guchar *)word, (gssize)strlen(word) + 1);
}

/* With -march=native and its kin, the library suits only the kind of CPU that built it. */
static void digest_processor(GChecksum *digest)
{
    g_autofree char *text = NULL;
    g_file_get_contents("/proc/cpuinfo", &text, NULL, NULL);
    g_autoptr(GRegex) regex = g_regex_new("^(flags|Features|cpu)\\s*:.*", G_REGEX_MULTILINE, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    g_autofree char *line = text && g_regex_match(regex, text, 0, &match) ? g_match_info_fetch(match, 0) : NULL;
    digest_word(digest, line ?: g_get_host_name());
}

bool flag_is_native(const char *flag)
{
    return g_str_has_suffix(flag, "=native") || g_str_equal(flag, "-xHost");
}

static void digest_list(GChecksum *digest, const char *const *words)
{
    for (; words && *words; words++) {
        digest_word(digest, *words);
        if (flag_is_native(*words))
            digest_processor(digest);
    }
    digest_word(digest, "");
}

/* The name covers all that every node can know. The entry itself lists the compiler and the files that were read. */
static char *entry_path(const Recipe *recipe)
{
    g_autoptr(GChecksum) digest = g_checksum_new(G_CHECKSUM_SHA256);
    struct utsname system;
    uname(&system);
    digest_list(digest, (const char *const[]){MCMC_VERSION, system.machine, recipe->folder, NULL});
    digest_list(digest, recipe->compiler);
    digest_list(digest, recipe->flags);
    digest_list(digest, recipe->libraries);
    digest_list(digest, recipe->sources);
    for (const SuppliedFile *file = recipe->supplied; file && file->name; file++)
        digest_word(digest, file->text);
    const char *chosen = g_getenv("MCMC_CACHE");
    if (chosen && *chosen)
        return g_build_filename(chosen, g_checksum_get_string(digest), NULL);
    return g_build_filename(g_get_user_cache_dir(), "mcmc-mpi", g_checksum_get_string(digest), NULL);
}

char *compile_checksum(const char *path)
{
    g_autofree char *bytes = NULL;
    gsize size;
    if (!g_file_get_contents(path, &bytes, &size, NULL))
        return NULL;
    return g_compute_checksum_for_data(G_CHECKSUM_SHA256, (const guchar *)bytes, size);
}

/* Compute nodes often lack the system's headers, or a compiler; what they cannot rebuild, they take as it is. */
static bool input_holds(const char *path, const char *recorded, bool has_compiler)
{
    const bool of_system = g_str_has_prefix(path, "/usr/");
    g_autofree char *checksum = compile_checksum(path);
    if (!checksum)
        return of_system || !has_compiler;
    return g_strcmp0(checksum, recorded) == 0 || (of_system && !has_compiler);
}

GBytes *cache_find(const Recipe *recipe, const char *compiler)
{
    g_autofree char *path = entry_path(recipe);
    char *contents;
    gsize size;
    if (!g_file_get_contents(path, &contents, &size, NULL))
        return NULL;
    g_autoptr(GBytes) entry = g_bytes_new_take(contents, size);
    Pack pack = pack_reader(entry);
    g_autoptr(GBytes) library = NULL;
    g_autofree char *built_by = NULL, *recorded = NULL, *input = NULL;
    pack_string(&pack, &built_by);
    pack_bytes(&pack, &library);
    pack_string(&pack, &recorded);
    if (!library || (compiler && g_strcmp0(compiler, built_by) != 0))
        return NULL;
    g_autofree char *checksum = g_compute_checksum_for_bytes(G_CHECKSUM_SHA256, library);
    if (g_strcmp0(checksum, recorded) != 0)
        return NULL;
    for (pack_string(&pack, &input); input; pack_string(&pack, &input)) {
        pack_string(&pack, &recorded);
        if (!input_holds(input, recorded, compiler != NULL))
            return NULL;
    }
    return pack.overrun ? NULL : g_steal_pointer(&library);
}

static bool changed_since(const char *path, gint64 started)
{
    GStatBuf status;
    if (g_stat(path, &status) != 0)
        return true;
    const gint64 changed = status.st_ctim.tv_sec * G_USEC_PER_SEC + status.st_ctim.tv_nsec / 1000;
    return changed > started && changed <= g_get_real_time();
}

static void pack_text(Pack *pack, const char *text)
{
    pack_string(pack, (char **)&text);
}

void cache_keep(const Recipe *recipe, const char *compiler, GHashTable *inputs, gint64 started, GBytes *library)
{
    Pack pack = pack_writer();
    g_autofree char *library_checksum = g_compute_checksum_for_bytes(G_CHECKSUM_SHA256, library);
    pack_text(&pack, compiler);
    pack_bytes(&pack, &library);
    pack_text(&pack, library_checksum);
    bool edited = false; /* while the compiler ran, so that the checksums may not be of what it read */
    GHashTableIter each;
    g_hash_table_iter_init(&each, inputs);
    for (void *input; g_hash_table_iter_next(&each, &input, NULL);) {
        g_autofree char *checksum = compile_checksum(input);
        pack_text(&pack, input);
        pack_text(&pack, checksum);
        edited |= changed_since(input, started);
    }
    pack_text(&pack, NULL);
    g_autoptr(GBytes) entry = pack_finish(&pack);
    if (edited)
        return;

    g_autofree char *path = entry_path(recipe);
    g_autofree char *folder = g_path_get_dirname(path);
    g_mkdir_with_parents(folder, 0700);
    g_autoptr(GError) cause = NULL;
    if (!g_file_set_contents_full(path, g_bytes_get_data(entry, NULL), (gssize)g_bytes_get_size(entry),
                                  G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_ONLY_EXISTING, 0644, &cause))
        log_warning("compiled code is not cached (set MCMC_CACHE to a writable folder): %s", cause->message);
}
