#include "config/syntax.h"

#include <string.h>

#include "config/text.h"

enum {
    LINE_LIMIT = 1 << 20, /* with its continuations */
    KEY_LIMIT = 150,      /* keys and headings become names in the output file */
    HEADING_LIMIT = 48,
};

typedef struct {
    size_t indent, length; /* the content, between the indentation and any comment */
    int opened;            /* brackets opened, less those closed */
    bool assigns;          /* it has a lone = or : outside brackets */
} SourceLine;

typedef struct {
    const char *path, *rest;
    int lines_read;
    GString *statement; /* a line and its continuations */
    char *origin;
    GError **error;
} IniReading;

static bool is_blank(char c)
{
    return !c || g_ascii_isspace(c);
}

/* The quote that closes one at `at`, or else `at`. An apostrophe opens none. */
static const char *skip_quoted(const char *at, char before, const char *end)
{
    const bool opens = strchr("\"'`", *at) && !g_ascii_isalnum(before);
    return (opens ? memchr(at + 1, *at, end - at - 1) : NULL) ?: at;
}

/* Whether it is an = that is no part of a comparison. */
static bool is_assignment(const char *at, char before)
{
    return *at == '=' && at[1] != '=' && !strchr("=<>!", before);
}

static SourceLine scan_line(const char *text)
{
    SourceLine line = {.indent = strspn(text, " \t\f\v")};
    const char *start = text + line.indent, *end = strchrnul(start, '\n'), *at = start;
    for (; at < end; at++) {
        const char before = at > start ? at[-1] : ' ';
        if (strchr("#;", *at) && (is_blank(before) || is_blank(at[1]) || (*start == '[' && before == ']')))
            break;
        at = skip_quoted(at, before, end);
        line.opened += (*at == '(' || *at == '[') - (*at == ')' || *at == ']');
        line.assigns |= line.opened <= 0 && (*at == ':' || is_assignment(at, before));
    }
    while (at > start && is_blank(at[-1]))
        at--;
    line.length = at - start;
    return line;
}

char *syntax_clean_value(const char *value)
{
    const SourceLine line = scan_line(value);
    const char *start = value + line.indent;
    const bool quoted =
        line.length >= 2 && strchr("\"'", *start) && strchr(start + 1, *start) == start + line.length - 1;
    return quoted ? g_strndup(start + 1, line.length - 2) : g_strndup(start, line.length);
}

static void skip_line(IniReading *reading)
{
    const char *end = strchrnul(reading->rest, '\n');
    reading->rest = end + (*end == '\n');
    reading->lines_read++;
}

/* Moves to the next line that has content, or to the end. */
static SourceLine peek_line(IniReading *reading)
{
    SourceLine line = scan_line(reading->rest);
    for (; !line.length && *reading->rest; line = scan_line(reading->rest))
        skip_line(reading);
    return line;
}

/* A value goes on in lines that are indented further, unless they read as a key or a heading. */
static bool continues(const SourceLine *first, int open_brackets, const SourceLine *next, char start)
{
    if (open_brackets > 0)
        return next->indent > first->indent || start == ')' || start == ']';
    return next->indent > first->indent && !next->assigns && start != '[';
}

static bool take_statement(IniReading *reading)
{
    const SourceLine first = peek_line(reading);
    g_free(reading->origin);
    reading->origin = g_strdup_printf("%s:%d", reading->path, reading->lines_read + 1);
    g_string_truncate(reading->statement, 0);
    int open_brackets = 0;
    for (SourceLine line = first; line.length;) {
        g_string_append_len(reading->statement, reading->rest + line.indent, line.length);
        open_brackets += line.opened;
        skip_line(reading);
        line = peek_line(reading);
        if (!line.length || !first.assigns || !continues(&first, open_brackets, &line, reading->rest[line.indent]))
            break;
        g_string_append_c(reading->statement, ' ');
    }
    return first.length > 0;
}

static bool refuse_statement(IniReading *reading, const char *problem)
{
    g_autofree char *excerpt = text_excerpt(reading->statement->str, reading->statement->len);
    return fail_input(reading->error, "%s: %s\n    %s", reading->origin, problem, excerpt);
}

size_t syntax_key_length(const char *statement)
{
    const char *at = statement, *end = statement + strlen(statement);
    for (int brackets = 0; at < end; at++) {
        const char before = at > statement ? at[-1] : ' ';
        if (is_assignment(at, before) || (*at == ':' && brackets <= 0))
            break;
        brackets += (*at == '[') - (*at == ']');
        at = skip_quoted(at, before, end);
    }
    return at - statement;
}

/* A list begins with a bracket too, as in `[a, b] = multi_normal(mean, covariance)`. */
static bool is_heading(const char *statement)
{
    g_autofree char *key = g_strndup(statement, syntax_key_length(statement));
    return *key == '[' && !(statement[strlen(key)] && strchr(key, ',') && g_str_has_suffix(g_strchomp(key), "]"));
}

static bool check_statement(IniReading *reading)
{
    const GString *statement = reading->statement;
    const size_t key_length = syntax_key_length(statement->str);
    const bool heading = is_heading(statement->str);
    if (statement->len > LINE_LIMIT)
        return refuse_statement(reading, "the line is longer than the limit of 1 MiB; put long data in a file");
    if (heading && strchr(statement->str, ']') != statement->str + statement->len - 1)
        return refuse_statement(reading, "a section's heading is written [name], on a line of its own");
    if (heading && statement->len > HEADING_LIMIT + 2)
        return refuse_statement(reading, "the heading is longer than the limit of 48 characters");
    if (!heading && key_length == statement->len)
        return refuse_statement(reading, strchr(statement->str, '~') ? "write = in place of ~"
                                                                     : "expected `key = value` or a [section]");
    if (key_length > KEY_LIMIT)
        return refuse_statement(reading, "the key is longer than the limit of 150 characters");
    return true;
}

static bool handle_statement(const IniReading *reading, LineHandler *handler, void *context)
{
    const char *statement = reading->statement->str;
    const bool heading = is_heading(statement);
    const size_t length = heading ? reading->statement->len - 2 : syntax_key_length(statement);
    g_autofree char *name = g_strstrip(g_strndup(statement + heading, length));
    g_autofree char *value = heading ? NULL : syntax_clean_value(statement + length + 1);
    return handler(context, heading ? NULL : name, heading ? name : value, reading->origin, reading->error);
}

/* Text pasted from a paper or a web page looks the same, so it reads the same. */
static char *untypeset(const char *text)
{
    GString *plain = g_string_sized_new(strlen(text));
    for (; *text; text = g_utf8_next_char(text)) {
        const gunichar c = g_utf8_get_char(text);
        const bool space = c > 127 && g_unichar_isspace(c), quote = c == 0x201C || c == 0x201D, minus = c == 0x2212;
        g_string_append_unichar(plain, space ? ' ' : quote ? '"' : minus ? '-' : c);
    }
    return g_string_free(plain, FALSE);
}

bool syntax_read(const char *text, const char *path, LineHandler *handler, void *context, GError **error)
{
    g_autoptr(GString) statement = g_string_new(NULL);
    g_autofree char *plain = untypeset(text);
    IniReading reading = {.path = path, .rest = plain, .statement = statement, .error = error};
    bool sound = true;
    while (sound && take_statement(&reading))
        sound = check_statement(&reading) && handle_statement(&reading, handler, context);
    g_free(reading.origin);
    return sound;
}
