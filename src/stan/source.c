/* What a Stan program says, apart from how it is laid out. */
#include <string.h>

#include "config/text.h"
#include "stan/internal.h"

/* The compiler has already refused a cycle, unless a file has changed since. */
enum { DEEPEST_INCLUDE = 32 };

static void append_essence(GString *out, GString *strings, const StanSection *section, const char *source, int depth);

static bool is_word(char c)
{
    return g_ascii_isalnum(c) || c == '_';
}

static const char *after(const char *text, const char *end)
{
    const char *found = strstr(text, end);
    return found ? found + strlen(end) : text + strlen(text);
}

/* `text` follows "#include". Returns what follows the file's name. */
static const char *append_included(GString *out, GString *strings, const StanSection *section, const char *text,
                                   int depth)
{
    text += strspn(text, " \t\n");
    const bool quoted = *text && strchr("\"'<", *text);
    const size_t length = strcspn(text + quoted, quoted ? "\"'>\n" : " \t\n");
    g_autofree char *name = g_strndup(text + quoted, length), *source = NULL;
    for (guint f = 0; f < section->include_paths->len && !source; f++) {
        g_autofree char *path = g_build_filename(section->include_paths->pdata[f], name, NULL);
        source = text_read(path, DATA_FILE_LIMIT, NULL);
    }
    if (source && depth < DEEPEST_INCLUDE)
        append_essence(out, strings, section, source, depth + 1);
    text += quoted + length;
    return text + (quoted && *text);
}

/* `text` follows the opening quote. Returns what follows the closing one. */
static const char *append_string(GString *strings, const char *text)
{
    g_string_append_printf(strings, "%.*s\n", (int)strcspn(text, "\""), text);
    return after(text, "\"");
}

static void append_essence(GString *out, GString *strings, const StanSection *section, const char *source, int depth)
{
    bool apart = true;
    for (const char *at = source; *at;) {
        const bool is_code =
            !g_ascii_isspace(*at) && !strchr("\"#", *at) && !(*at == '/' && at[1] && strchr("/*", at[1]));
        if (is_code && apart && out->len && is_word(out->str[out->len - 1]) && is_word(*at))
            g_string_append_c(out, ' ');
        apart = !is_code;
        if (is_code)
            g_string_append_c(out, *at++);
        else if (strncmp(at, "#include", strlen("#include")) == 0)
            at = append_included(out, strings, section, at + strlen("#include"), depth);
        else if (*at == '"') /* only ever a message */
            at = append_string(strings, at + 1);
        else if (*at == '/')
            at = after(at + 2, at[1] == '*' ? "*/" : "\n");
        else
            at++;
    }
}

char *stan_source_essence(const StanSection *section, const char *source, GString *strings)
{
    GString *out = g_string_new(NULL);
    append_essence(out, strings, section, source, 0);
    return g_string_free(out, FALSE);
}
