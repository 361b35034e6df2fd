#include "run/restart.h"

#include <inttypes.h>

#include "run/record.h"
#include "run/warm_start.h"

bool restart_refuse(const Reader *reader, const char *path, const char *change, GError **error)
{
    if (reader_draws(reader, DRAWS_POSTERIOR) < WARM_START_FEWEST_DRAWS)
        return fail_input(error,
                          "%s holds the warm-up of something else: %s.\nAdd --overwrite to discard it, or choose "
                          "another output (-o).",
                          path, change);
    /* In a config, a relative path would start at the config's folder. */
    g_autofree char *absolute = g_canonicalize_filename(path, NULL);
    return fail_input(error,
                      "%s holds a run of something else: %s.\nTo sample the new version and skip most of its warm-up, "
                      "choose another output (-o) and add `warm_start = %s` to [sampler]. --overwrite discards the old "
                      "draws.",
                      path, change, absolute);
}

static void compare_fingerprints(json_t *before, json_t *now, GString *text)
{
    const guint most = 8;
    g_autoptr(GArray) changes = fingerprint_compare(before, now);
    for (guint c = 0; c < MIN(changes->len, most); c++) {
        const FingerprintChange *change = &g_array_index(changes, FingerprintChange, c);
        const bool has_default = g_str_equal(change->group, "run") || g_str_equal(change->group, "sampler");
        g_autofree char *subject = fingerprint_subject(change);
        g_string_append_printf(text, "%s%s %s", c ? "; " : "", subject,
                               has_default || (change->before && change->now) ? "has changed"
                               : change->now                                  ? "is new"
                                                                              : "is gone");
        const char *was = json_string_value(change->before), *is = json_string_value(change->now);
        if (was && is && g_str_has_prefix(is, was) && g_str_has_prefix(is + strlen(was), " with a Jacobian"))
            g_string_append(text, " (it has gained a Jacobian; add `jacobian=no` to that line to go on as before)");
    }
    if (changes->len > most)
        g_string_append(text, "; and more");
}

static void compare_schemas(const Schema *before, const Schema *now, GString *changes)
{
    const size_t stored = (size_t)schema_find_statistic(before, "lp"); /* the sampler's own begin there */
    for (size_t c = 0; c < MAX(stored, now->column_count) && !changes->len; c++) {
        const char *old = c < stored ? before->columns[c].name : "nothing";
        const char *new = c < now->column_count ? now->columns[c].name : "nothing";
        if (!g_str_equal(old, new))
            g_string_printf(changes, "it stores %s where this config has %s", old, new);
        else if ((schema_variable_of(before, c)->place == PLACE_NOWHERE) !=
                 (schema_variable_of(now, c)->place == PLACE_NOWHERE))
            g_string_printf(changes, "`omit` in [run] has changed for %s", schema_variable_of(now, c)->name);
    }
}

bool restart_check_config(Reader *reader, const Config *config, const Target *target, uint64_t *seed, int *chains,
                          GError **error)
{
    const RunSettings *run = &config->settings.run;
    const RunHeader *header = reader_header(reader);
    if (json_object_get(header->provenance, "reweighted_from"))
        return fail_input(error, "%s holds reweighted draws, which cannot be continued. Choose another output (-o).",
                          run->output);
    *seed = json_integer_value(json_object_get(header->provenance, "seed"));
    *chains = header->chains;

    g_autoptr(GString) changes = g_string_new(NULL);
    g_autoptr(json_t) fingerprint = record_fingerprint(config, target);
    compare_fingerprints(json_object_get(header->provenance, "fingerprint"), fingerprint, changes);
    compare_schemas(header->schema, target->schema, changes);
    if (!changes->len && run->seed != UNSET && (uint64_t)run->seed != *seed)
        g_string_printf(changes, "its seed is %" PRIu64 ", not %" PRId64, *seed, run->seed);
    if (!changes->len && run->chains != UNSET && run->chains != *chains)
        g_string_printf(changes, "it has %d chains, not %" PRId64, *chains, run->chains);
    if (changes->len)
        return restart_refuse(reader, run->output, changes->str, error);
    /* The ranks share this work when they copy a run that goes on. */
    return !g_str_has_suffix(reader_run_state(reader), "converged") || reader_verify(reader, error);
}
