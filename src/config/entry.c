#include <math.h>
#include <string.h>

#include "base/nearest.h"
#include "config/config.h"
#include "config/number.h"
#include "config/text.h"

/* How many characters of a long line are shown on each side of a caret. */
enum { CARET_CONTEXT = 70 };

bool entry_fail(const Entry *entry, GError **error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return fail_input(error, "%s: %s", entry->origin, message);
}

static bool points_into(const char *spot, const char *text)
{
    return (uintptr_t)spot - (uintptr_t)text <= strlen(text);
}

bool entry_fail_at(const Entry *entry, const char *spot, GError **error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);

    g_autofree char *line = g_strdelimit(g_strconcat(entry->key, " = ", entry->value, NULL), "\t", ' ');
    size_t offset = 0;
    if (points_into(spot, entry->value))
        offset = strlen(line) - strlen(spot);
    else if (points_into(spot, entry->key))
        offset = spot - entry->key;
    const long column = g_utf8_strlen(line, offset), length = g_utf8_strlen(line, -1);
    const long first = MAX(column - CARET_CONTEXT, 0), last = MIN(column + CARET_CONTEXT, length);
    g_autofree char *shown = g_utf8_substring(line, first, last);
    return entry_fail(entry, error, "%s\n%s%s%s\n    %*s^", message, first ? " ..." : "    ", shown,
                      last < length ? "..." : "", (int)(column - first), "");
}

bool entry_expected(const Entry *entry, const char *expected, GError **error)
{
    g_autofree char *value = text_excerpt(entry->value, strlen(entry->value));
    return entry_fail(entry, error, "%s must be %s, not `%s`", entry->key, expected, value);
}

bool entry_number(const Entry *entry, double *number, GError **error)
{
    return number_parse(entry->value, strlen(entry->value), '.', number) ||
           entry_expected(entry, "a number, written like 1000, 0.25 or 1e6", error);
}

static double seconds_in_unit(const char *unit)
{
    static const struct {
        const char *names;
        double seconds;
    } units[] = {{" ms ", 1e-3},
                 {" s sec secs second seconds ", 1},
                 {" m min mins minute minutes ", 60},
                 {" h hr hrs hour hours ", 3600},
                 {" d day days ", 86400}};
    g_autofree char *word = g_strdup_printf(" %s ", unit);
    for (size_t i = 0; i < G_N_ELEMENTS(units); i++)
        if (strcasestr(units[i].names, word))
            return units[i].seconds;
    return NAN;
}

/* "90s" or "1h 30min". NaN for anything else. */
static double parse_units(const char *text)
{
    double total = *text ? 0 : NAN;
    while (*text && !isnan(total)) {
        const size_t digits = strspn(text, "0123456789.eE+-");
        double count;
        if (!number_parse(text, digits, '.', &count) || count < 0)
            return NAN;
        text += digits + strspn(text + digits, " ");
        g_autofree char *unit = g_strndup(text, strcspn(text, " 0123456789"));
        total += count * seconds_in_unit(unit);
        text += strlen(unit);
        text += strspn(text, " ");
    }
    return total;
}

/* SLURM's [DAYS-]HOURS:MINUTES:SECONDS. Its shorter forms are left out, since people misread them. */
static double parse_clock(const char *text)
{
    if (!g_regex_match_simple("^([0-9]+-)?[0-9]+:[0-5][0-9]:[0-5][0-9]$", text, 0, 0))
        return NAN;
    static const double seconds[] = {1, 60, 3600, 86400};
    g_auto(GStrv) fields = g_strsplit_set(text, "-:", -1);
    double total = 0;
    for (size_t i = 0, count = g_strv_length(fields); i < MIN(count, G_N_ELEMENTS(seconds)); i++)
        total += seconds[i] * g_ascii_strtod(fields[count - 1 - i], NULL);
    return total;
}

bool entry_seconds(const Entry *entry, double *seconds, GError **error)
{
    if (!number_parse(entry->value, strlen(entry->value), '.', seconds))
        *seconds = strchr(entry->value, ':') ? parse_clock(entry->value) : parse_units(entry->value);
    return (isfinite(*seconds) && *seconds >= 0) ||
           entry_expected(entry, "a time such as 30s, 10min, 12h, 2d or 01:30:00", error);
}

static int find_word(const char *word, const char *const *words)
{
    for (int i = 0; words[i]; i++)
        if (g_ascii_strcasecmp(word, words[i]) == 0)
            return i;
    return -1;
}

bool entry_flag(const Entry *entry, bool *flag, GError **error)
{
    static const char *const words[] = {"no", "yes", "false", "true", "off", "on", "0", "1", "f", "t", NULL};
    const int found = find_word(entry->value, words);
    *flag = found % 2 == 1;
    return found >= 0 || entry_expected(entry, "yes or no", error);
}

bool entry_choice(const Entry *entry, const char *const *choices, int *chosen, GError **error)
{
    const int found = find_word(entry->value, choices);
    if (found >= 0) {
        *chosen = found;
        return true;
    }
    g_autofree char *value = text_excerpt(entry->value, strlen(entry->value));
    g_autofree char *advice = nearest_advice(entry->value, choices);
    return entry_fail(entry, error, "%s cannot be `%s`; %s", entry->key, value, advice);
}
