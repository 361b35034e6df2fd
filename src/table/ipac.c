/* The IPAC table format, which the astronomical archives at Caltech serve. */
#include <string.h>

#include "table/internal.h"

/* The header's lines give the columns' names, types and units, and then how each marks a missing value. */
enum { NAMES_LINE = 0, NULLS_LINE = 3 };

static const char *next_line(const char *line)
{
    const char *end = strchrnul(line, '\n');
    return end + (*end == '\n');
}

static bool holds_nothing(const char *line)
{
    return *line == '\\' || *line == '#' || strchr("\n", line[strspn(line, " \t")]);
}

/* Rows with bars of their own, as in Markdown, make an ordinary table. */
bool ipac_recognise(const char *text)
{
    while (*text && holds_nothing(text))
        text = next_line(text);
    if (*text != '|')
        return false;
    while (*text && (*text == '|' || holds_nothing(text)))
        text = next_line(text);
    return *text && !memchr(text, '|', strcspn(text, "\n"));
}

/* Older files pad names with dashes. */
static char **split_header(const char *line, bool of_names)
{
    g_autofree char *valid = g_utf8_make_valid(line, (gssize)strcspn(line, "\n"));
    g_autoptr(GRegex) bar = g_regex_new(of_names ? "[\\s-]*\\|[\\s-]*" : "\\s*\\|\\s*", 0, 0, NULL);
    g_auto(GStrv) parts = g_regex_split(bar, valid, 0);
    const guint count = g_strv_length(parts);
    if (!*parts[count - 1])
        g_clear_pointer(&parts[count - 1], g_free);
    return g_strdupv(parts + 1);
}

/* Whether each value lies between two bars. Otherwise the row was typed by hand, and blanks part its values. */
static bool is_aligned(const char *row, size_t length, const char *bars)
{
    const size_t width = strcspn(bars, "\n");
    size_t last = 0;
    for (size_t i = 0; i < width; i++) {
        if (bars[i] == '|' && i < length && row[i] != ' ')
            return false;
        last = bars[i] == '|' ? i : last;
    }
    return !memchr(row, '\t', length) && (length <= last || strspn(row + last, " ") == length - last);
}

static void append_cell(GString *out, const char *start, size_t length, const char *null)
{
    g_autofree char *cell = g_strstrip(g_strndup(start, length));
    g_autoptr(GString) text = g_string_new(!*cell || g_strcmp0(cell, null) == 0 ? "NA" : cell);
    const bool quoted = strpbrk(text->str, "\"#");
    if (quoted)
        g_string_replace(text, "\"", "\"\"", 0);
    g_string_append_printf(out, quoted ? "\"%s\"\t" : "%s\t", text->str);
}

static void append_row(GString *out, const char *row, const char *bars, char **nulls)
{
    const size_t length = strcspn(row, "\n");
    const bool aligned = is_aligned(row, length, bars);
    for (size_t from = aligned ? 1 : strspn(row, " \t"), to;; from = to + (aligned ? 1 : strspn(row + to, " \t"))) {
        to = from + (aligned ? strcspn(bars + from, "|\n") : strcspn(row + from, " \t\n"));
        if (aligned ? bars[to] != '|' : to == from)
            break;
        append_cell(out, row + MIN(from, length), MIN(to, length) - MIN(from, length), nulls ? *nulls : NULL);
        if (nulls && *nulls)
            nulls++;
    }
    g_string_truncate(out, out->len - (out->len && out->str[out->len - 1] == '\t'));
}

char *ipac_convert(const char *text, Dialect *dialect)
{
    GString *out = g_string_new(NULL);
    g_auto(GStrv) nulls = NULL;
    const char *bars = text;
    *dialect = (Dialect){.delimiter = '\t'};
    for (int header_line = 0; *text; text = next_line(text)) {
        if (*text == '|' && header_line == NAMES_LINE) {
            bars = text;
            dialect->names = split_header(text, true);
        } else if (*text == '|' && header_line == NULLS_LINE) {
            nulls = split_header(text, false);
        } else if (*text != '|' && !holds_nothing(text)) {
            append_row(out, text, bars, nulls);
        }
        header_line += *text == '|';
        g_string_append_c(out, '\n');
    }
    dialect->body = (TextPlace){out->str, 1};
    return g_string_free(out, FALSE);
}
