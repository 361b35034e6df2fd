#include "base/fingerprint.h"

#include <stdbool.h>

void fingerprint_set(json_t *fingerprint, const char *group, const char *name, json_t *value)
{
    if (!json_object_get(fingerprint, group))
        json_object_set_new(fingerprint, group, json_object());
    json_object_set_new(json_object_get(fingerprint, group), name, value);
}

json_t *fingerprint_get(const json_t *fingerprint, const char *group, const char *name)
{
    return json_object_get(json_object_get(fingerprint, group), name);
}

static void add_changes(GArray *changes, json_t *before, json_t *now, bool gone)
{
    const char *group = NULL, *name = NULL;
    json_t *entries = NULL, *value = NULL;
    json_t *walked = gone ? before : now;
    json_object_foreach(walked, group, entries) json_object_foreach(entries, name, value)
    {
        const FingerprintChange change = {group, name, fingerprint_get(before, group, name),
                                          fingerprint_get(now, group, name)};
        if (gone ? !change.now : !json_equal(change.before, value))
            g_array_append_val(changes, change);
    }
}

GArray *fingerprint_compare(json_t *before, json_t *now)
{
    GArray *changes = g_array_new(FALSE, FALSE, sizeof(FingerprintChange));
    add_changes(changes, before, now, false);
    add_changes(changes, before, now, true);
    return changes;
}

const char *fingerprint_changed_data(json_t *before, json_t *now)
{
    g_autoptr(GArray) changes = fingerprint_compare(before, now);
    for (guint c = 0; c < changes->len; c++) {
        const FingerprintChange *change = &g_array_index(changes, FingerprintChange, c);
        if (g_str_equal(change->group, "arrays") && change->before && change->now)
            return change->name;
    }
    return NULL;
}

char *fingerprint_subject(const FingerprintChange *change)
{
    if (g_str_equal(change->group, "arrays"))
        return g_strdup_printf("the data in %s", change->name);
    if (g_str_equal(change->group, "order"))
        return g_strdup_printf("the list of names in [%s]", change->name);
    if (g_str_equal(change->group, "plugins"))
        return g_str_equal(change->name, "plugin") ? g_strdup("[plugin]")
                                                   : g_strdup_printf("[plugin %s]", change->name);
    return g_strdup_printf("[%s] %s", change->group, change->name);
}
