#include "store/internal.h"

#include <string.h>

#include "base/fingerprint.h"

/* Format 1 listed each of these as a number in a text, whatever its value. */
static const struct {
    const char *name;
    double preset;
    const char *choices[5];
} SETTINGS[] = {
    {"thin", 1},
    {"method", 0, {"auto", "metropolis", "fitted", "nuts", "tempering"}},
    {"starts", -1},
    {"burn_in", -1},
    {"adapt", 1, {"no", "yes"}},
    {"proposal", 0, {"normal", "student_t", "uniform", "plugin"}},
    {"scale", -1},
    {"metric", 0, {"auto", "diagonal", "low_rank", "dense"}},
    {"target_acceptance", -1},
    {"max_depth", 10},
    {"kernel", 0, {"auto", "metropolis", "fitted", "nuts"}},
    {"rungs", -1},
};

static void add_setting(json_t *fingerprint, const char *section, const char *name, const json_t *text)
{
    const double value = g_ascii_strtod(json_string_value(text), NULL);
    for (size_t s = 0; s < G_N_ELEMENTS(SETTINGS); s++) {
        if (!g_str_equal(SETTINGS[s].name, name) || value == SETTINGS[s].preset)
            continue;
        const char *choice = value >= 0 && value < 5 ? SETTINGS[s].choices[(int)value] : NULL;
        fingerprint_set(fingerprint, section, name, choice ? json_string(choice) : json_real(value));
    }
}

/* The groups of `pattern` in `key`, from index 1; NULL if it does not match. */
static char **match(const char *pattern, const char *key)
{
    g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_DOTALL, 0, NULL);
    g_autoptr(GMatchInfo) found = NULL;
    return g_regex_match(regex, key, 0, &found) ? g_match_info_fetch_all(found) : NULL;
}

/* Format 1's keys were the words of a message. */
static void add_entry(json_t *fingerprint, const char *key, json_t *text)
{
    g_auto(GStrv) parts = NULL;
    if ((parts = match("^the data in column (.*) of (.*)$", key))) {
        g_autofree char *name = g_strconcat(parts[2], ".", parts[1], NULL);
        fingerprint_set(fingerprint, "arrays", name, json_incref(text));
    } else if ((parts = match("^the data in (.*)$", key))) {
        fingerprint_set(fingerprint, "arrays", parts[1], json_incref(text));
    } else if ((parts = match("^the list of names in \\[(.*)\\]$", key))) {
        fingerprint_set(fingerprint, "order", parts[1], json_incref(text));
    } else if ((parts = match("^\\[plugin ?([^]]*)\\]$", key))) {
        fingerprint_set(fingerprint, "plugins", parts[1] && *parts[1] ? parts[1] : "plugin", json_incref(text));
    } else if ((parts = match("^\\[(run|sampler)\\] (.*)$", key))) {
        add_setting(fingerprint, parts[1], parts[2], text);
    } else if ((parts = match("^\\[(\\w+)\\] (.*)$", key))) {
        fingerprint_set(fingerprint, parts[1], parts[2], json_incref(text));
    }
}

void format_1_upgrade(RunHeader *header)
{
    json_t *fingerprint = json_object(), *text = NULL;
    const char *key = NULL;
    json_object_foreach(json_object_get(header->provenance, "fingerprint"), key, text)
    {
        if (json_is_string(text))
            add_entry(fingerprint, key, text);
    }
    json_object_set_new(header->provenance, "fingerprint", fingerprint);
}

/* That release took a quantity called `lp` for the log density. */
void format_1_upgrade_record(const Schema *schema, json_t *record)
{
    if (schema_find_column(schema, "lp") < 0 || !json_object_get(json_object_get(record, "log_evidence"), "value"))
        return;
    json_object_set_new(record, "log_evidence",
                        json_pack("{ss}", "reason",
                                  "release 0.1.0 got it wrong for a quantity called `lp`. Extend the run, with a "
                                  "higher `ess` in [stop], to have it worked out again."));
}
