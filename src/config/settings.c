#include "config/settings.h"

#include <math.h>
#include <string.h>

#include "base/nearest.h"
#include "config/config.h"

typedef enum { WHOLE, REAL, SECONDS, FLAG, CHOICE, PATH, NAMES } Type;

typedef struct {
    const char *section, *key;
    size_t offset;
    Type type;
    MethodChoice method; /* the only one that it means anything to, or METHOD_AUTO */
    const char *meaning;
    const char *preset; /* the default as a config would write it; NULL leaves it to the sampler */
    double least, most;
    bool exclusive; /* the ends of the range are themselves out */
    const char *const *choices;
} Setting;

/* In the order of their enums. */
static const char *const methods[] = {"auto", "metropolis", "fitted", "nuts", "tempering", NULL};
static const char *const kernels[] = {"auto", "metropolis", "fitted", "nuts", NULL};
static const char *const searches[] = {"auto", "local", "global", NULL};
static const char *const proposals[] = {"normal", "student_t", "uniform", "plugin", NULL};
static const char *const metrics[] = {"auto", "diagonal", "low_rank", "dense", NULL};

/* Far past any run, and low enough that its product with the chains or the thinning cannot overflow. */
#define COUNT_LIMIT 1e12
#define CHAIN_LIMIT 65536

// NOLINTBEGIN(bugprone-macro-parentheses): a member designator takes none
#define SETTING(part, name, kind, text, ...)                                                                           \
    {                                                                                                                  \
        .section = #part, .key = #name, .offset = offsetof(Settings, part.name), .type = (kind), .meaning = (text),    \
        __VA_ARGS__                                                                                                    \
    }
// NOLINTEND(bugprone-macro-parentheses)
#define RANGE(low, high) .least = (low), .most = (high)
#define BETWEEN(low, high) RANGE(low, high), .exclusive = true

static const Setting table[] = {
    SETTING(run, seed, WHOLE, "the seed of all random numbers", RANGE(0, (double)INT64_MAX)),
    SETTING(run, chains, WHOLE, "the number of chains", RANGE(1, CHAIN_LIMIT)),
    SETTING(run, output, PATH, "the run's file", .preset = NULL),
    SETTING(run, thin, WHOLE, "the steps for each stored draw", .preset = "1", RANGE(1, 1e6)),
    SETTING(run, omit, NAMES, "the variables that are left out of the file", .preset = NULL),
    SETTING(run, checkpoint_every, SECONDS, "the time between checkpoints", .preset = "60s", RANGE(0, INFINITY)),

    SETTING(stop, rhat, REAL, "the highest R-hat that passes", .preset = "1.01", BETWEEN(1, INFINITY)),
    SETTING(stop, ess, REAL, "the lowest effective sample size that passes", .preset = "1000", RANGE(0, COUNT_LIMIT)),
    SETTING(stop, r_minus_1, REAL, "the highest R-1 that passes", BETWEEN(0, INFINITY)),
    SETTING(stop, min_draws, WHOLE, "the fewest draws in each chain", .preset = "0", RANGE(0, COUNT_LIMIT)),
    SETTING(stop, max_draws, WHOLE, "the most draws in each chain", .preset = "1000000", RANGE(1, COUNT_LIMIT)),
    SETTING(stop, max_time, SECONDS, "the time for this invocation", BETWEEN(0, INFINITY)),

    SETTING(sampler, method, CHOICE, "the way to sample", .preset = "auto", .choices = methods),
    SETTING(sampler, search, CHOICE, "how hard to look for modes", .preset = "auto", .choices = searches),
    SETTING(sampler, starts, WHOLE, "the starts of the search for modes", RANGE(1, CHAIN_LIMIT)),
    SETTING(sampler, warm_start, PATH, "a run or a .covmat to begin from", .preset = NULL),
    SETTING(sampler, burn_in, WHOLE, "the steps that each chain discards", RANGE(0, COUNT_LIMIT)),

    SETTING(sampler, adapt, FLAG, "whether the proposal is learned", .preset = "yes", .method = METHOD_METROPOLIS),
    SETTING(sampler, proposal, CHOICE, "the shape of a step", .preset = "normal", .choices = proposals,
            .method = METHOD_METROPOLIS),
    SETTING(sampler, scale, REAL, "the width of a step", BETWEEN(0, INFINITY), .method = METHOD_METROPOLIS),
    SETTING(sampler, covariance, PATH, "a .covmat that shapes the steps", .method = METHOD_METROPOLIS),

    SETTING(sampler, metric, CHOICE, "the form of the metric", .preset = "auto", .choices = metrics,
            .method = METHOD_NUTS),
    SETTING(sampler, target_acceptance, REAL, "the acceptance that the step size aims at", BETWEEN(0, 1),
            .method = METHOD_NUTS),
    SETTING(sampler, max_depth, WHOLE, "the most doublings of a trajectory", .preset = "10", RANGE(1, 20),
            .method = METHOD_NUTS),

    SETTING(sampler, kernel, CHOICE, "the method on each rung", .preset = "auto", .choices = kernels,
            .method = METHOD_TEMPERING),
    SETTING(sampler, rungs, WHOLE, "the temperatures in each ladder", RANGE(2, 1024), .method = METHOD_TEMPERING),
};

enum { SETTING_COUNT = G_N_ELEMENTS(table) };

const char **settings_keys(void)
{
    const char **keys = g_new0(const char *, SETTING_COUNT + 1);
    for (size_t s = 0; s < SETTING_COUNT; s++)
        keys[s] = table[s].key;
    return keys;
}

const char *settings_section(const char *key)
{
    for (size_t s = 0; s < SETTING_COUNT; s++)
        if (g_str_equal(table[s].key, key))
            return table[s].section;
    return NULL;
}

static bool refuse_range(const Setting *setting, const Entry *entry, GError **error)
{
    g_autoptr(GString) range = g_string_new(setting->type == WHOLE ? "a whole number " : "");
    g_string_append_printf(range, setting->exclusive ? "above %.0f" : "from %.0f", setting->least);
    if (setting->most == (double)INT64_MAX)
        g_string_append_printf(range, " to %" G_GINT64_FORMAT, INT64_MAX);
    else if (isfinite(setting->most))
        g_string_append_printf(range, setting->exclusive ? " and below %.0f" : " to %.0f", setting->most);
    g_string_append_printf(range, " (it is %s)", setting->meaning);
    return entry_expected(entry, range->str, error);
}

static bool check_range(const Setting *setting, const Entry *entry, double value, GError **error)
{
    const bool inside = setting->exclusive ? value > setting->least && value < setting->most
                                           : value >= setting->least && value <= setting->most;
    return inside || refuse_range(setting, entry, error);
}

static bool read_whole(const Setting *setting, const Entry *entry, int64_t *whole, GError **error)
{
    if (!g_ascii_string_to_signed(entry->value, 10, 0, INT64_MAX, whole, NULL)) {
        double number; /* such as 1e6 */
        if (!entry_number(entry, &number, NULL) || number != floor(number) || fabs(number) > 0x1p53)
            return refuse_range(setting, entry, error);
        *whole = (int64_t)number;
    }
    return check_range(setting, entry, (double)*whole, error);
}

static void *field_of(Settings *settings, const Setting *setting)
{
    return (char *)settings + setting->offset;
}

static bool read_value(const Config *config, const Setting *setting, const Entry *entry, void *field, GError **error)
{
    switch (setting->type) {
    case WHOLE:
        return read_whole(setting, entry, field, error);
    case REAL:
        return entry_number(entry, field, error) && check_range(setting, entry, *(double *)field, error);
    case SECONDS:
        return entry_seconds(entry, field, error) && check_range(setting, entry, *(double *)field, error);
    case FLAG:
        return entry_flag(entry, field, error);
    case CHOICE:
        return entry_choice(entry, setting->choices, field, error);
    case NAMES:
        *(char **)field = g_strdup(entry->value);
        break;
    case PATH:
        *(char **)field = config_resolve(config, entry->value);
    }
    return true;
}

static void set_default(const Setting *setting, void *field)
{
    if (setting->preset)
        read_value(NULL, setting, &(Entry){.value = (char *)setting->preset}, field, NULL);
    else if (setting->type == WHOLE)
        *(int64_t *)field = UNSET;
    else if (setting->type == REAL || setting->type == SECONDS)
        *(double *)field = UNSET;
}

static const Setting *find_setting(const char *key)
{
    for (const Setting *setting = table; setting < table + SETTING_COUNT; setting++)
        if (g_ascii_strcasecmp(setting->key, key) == 0)
            return setting;
    return NULL;
}

static bool refuse_key(const char *section, const Entry *entry, GError **error)
{
    const Setting *misplaced = find_setting(entry->key);
    if (misplaced)
        return entry_fail(entry, error, "`%s` belongs in [%s], not in [%s]", entry->key, misplaced->section, section);
    const char *keys[SETTING_COUNT + 1] = {0};
    for (size_t i = 0, count = 0; i < SETTING_COUNT; i++)
        if (g_str_equal(table[i].section, section))
            keys[count++] = table[i].key;
    g_autofree char *advice = nearest_advice(entry->key, keys);
    return entry_fail(entry, error, "unknown key `%s` in [%s]; %s", entry->key, section, advice);
}

/* Notes each entry at its setting's place in `given`. A value of `auto` is as good as no line. */
static bool read_section(const Config *config, const char *section, Settings *settings, const Entry **given,
                         GError **error)
{
    const GPtrArray *entries = config_entries(config, section);
    for (guint i = 0; i < entries->len; i++) {
        const Entry *entry = entries->pdata[i];
        const Setting *setting = find_setting(entry->key);
        if (!setting || !g_str_equal(setting->section, section))
            return refuse_key(section, entry, error);
        if (g_ascii_strcasecmp(entry->value, "auto") == 0)
            continue;
        if (!read_value(config, setting, entry, field_of(settings, setting), error))
            return false;
        given[setting - table] = entry;
    }
    return true;
}

/* A setting that belongs to one method selects it, so that none is ever ignored. Tempering comes last in the table and
 * must be settled first, since the others then select its kernel. */
static bool settle_method(SamplerSettings *sampler, const Entry *const *given, GError **error)
{
    for (size_t i = SETTING_COUNT; i-- > 0;) {
        const MethodChoice needed = table[i].method;
        if (!given[i] || needed == METHOD_AUTO)
            continue;
        const bool on_rungs = sampler->method == METHOD_TEMPERING && needed != METHOD_TEMPERING;
        MethodChoice *choice = on_rungs ? &sampler->kernel : &sampler->method;
        if (*choice != METHOD_AUTO && *choice != needed)
            return entry_fail(given[i], error, "`%s` is a setting of %s, but the other settings ask for %s",
                              given[i]->key, methods[needed], methods[*choice]);
        *choice = needed;
    }
    return true;
}

static bool settle_warm_start(SamplerSettings *sampler, const Entry *const *given, GError **error)
{
    const Entry *warm_start = given[find_setting("warm_start") - table];
    const Entry *covariance = given[find_setting("covariance") - table];
    if (warm_start && covariance)
        return entry_fail(warm_start, error,
                          "warm_start and covariance (%s) both give the first proposal; keep one of them",
                          covariance->origin);
    if (warm_start || covariance)
        sampler->warm_start_origin = (warm_start ?: covariance)->origin;
    return true;
}

static bool settle_draws(StopSettings *stop, const Entry *const *given, GError **error)
{
    const Entry *most = given[find_setting("max_draws") - table];
    if (!most)
        stop->max_draws = MAX(stop->max_draws, 2 * stop->min_draws);
    return stop->min_draws <= stop->max_draws ||
           entry_fail(most, error, "max_draws is below min_draws, which is %" G_GINT64_FORMAT, stop->min_draws);
}

static char *default_output(const char *config_path)
{
    g_autofree char *name = g_path_get_basename(config_path);
    char *extension = strrchr(name, '.');
    /* Two configs called fit_0.1 and fit_0.2 must not share a file. */
    if (extension && extension != name && g_ascii_isalpha(extension[1]))
        *extension = '\0';
    return g_strconcat(name, ".h5", NULL);
}

bool settings_read(const Config *config, Settings *settings, GError **error)
{
    *settings = (Settings){0};
    for (size_t i = 0; i < SETTING_COUNT; i++)
        set_default(&table[i], field_of(settings, &table[i]));
    const Entry *given[SETTING_COUNT] = {0};
    for (const char *const *section = (const char *[]){"run", "stop", "sampler", NULL}; *section; section++)
        if (!read_section(config, *section, settings, given, error))
            return false;
    if (!settings->run.output)
        settings->run.output = default_output(config->path);
    return settle_method(&settings->sampler, given, error) && settle_warm_start(&settings->sampler, given, error) &&
           settle_draws(&settings->stop, given, error);
}

void settings_clear(Settings *settings)
{
    for (size_t i = 0; i < SETTING_COUNT; i++)
        if (table[i].type == PATH || table[i].type == NAMES)
            g_clear_pointer((char **)field_of(settings, &table[i]), g_free);
}

static json_t *field_as_json(const Setting *setting, const void *field)
{
    if (setting->type == CHOICE)
        return json_string(setting->choices[*(const int *)field]);
    if (setting->type == FLAG)
        return json_string(*(const bool *)field ? "yes" : "no");
    return json_real(setting->type == WHOLE ? (double)*(const int64_t *)field : *(const double *)field);
}

void settings_fingerprint(const Settings *settings, json_t *fingerprint)
{
    Settings given = *settings, defaults = {0};
    for (const Setting *setting = table; setting < table + SETTING_COUNT; setting++) {
        if (setting->type == PATH || !(g_str_equal(setting->section, "sampler") || g_str_equal(setting->key, "thin")))
            continue;
        set_default(setting, field_of(&defaults, setting));
        g_autoptr(json_t) value = field_as_json(setting, field_of(&given, setting));
        g_autoptr(json_t) preset = field_as_json(setting, field_of(&defaults, setting));
        if (!json_equal(value, preset))
            fingerprint_set(fingerprint, setting->section, setting->key, json_incref(value));
    }
}
