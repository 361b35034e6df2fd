#include "config/text.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"
#define NO_BREAK_SPACE "\xC2\xA0"

enum { EXCERPT_LENGTH = 60, BLOCK_SIZE = 1 << 20 };

static bool refuse_unreadable(const char *path, GError **error)
{
    return fail_input(error, "cannot read %s: %s", path, g_strerror(errno));
}

static bool refuse_binary(const char *path, GError **error)
{
    return fail_input(error, "%s is not plain text (it may be binary, compressed or UTF-16); save it as UTF-8 text",
                      path);
}

static bool check_file(const char *path, size_t limit, GError **error)
{
    struct stat status;
    if (stat(path, &status) || access(path, R_OK))
        return refuse_unreadable(path, error);
    if (!S_ISREG(status.st_mode))
        return fail_input(error, "cannot read %s: it is %s", path, S_ISDIR(status.st_mode) ? "a folder" : "not a file");
    if ((size_t)status.st_size > limit)
        return fail_input(error, "%s is larger than the limit of %zu MiB", path, limit >> 20);
    return true;
}

char *text_read(const char *path, size_t limit, GError **error)
{
    if (!check_file(path, limit, error))
        return NULL;
    g_autofree char *text = NULL;
    g_autoptr(GError) cause = NULL;
    size_t size;
    if (!g_file_get_contents(path, &text, &size, &cause)) {
        fail_input(error, "%s", cause->message);
        return NULL;
    }
    if (strlen(text) != size) {
        refuse_binary(path, error);
        return NULL;
    }
    return text_normalise(g_steal_pointer(&text));
}

/* `plain` is no longer than `odd`. */
static void replace_all(char *text, const char *odd, const char *plain)
{
    char *to = strstr(text, odd);
    if (!to)
        return;
    for (const char *from = to; *from;) {
        from += strlen(odd);
        const char *next = strstr(from, odd);
        const size_t length = next ? (size_t)(next - from) : strlen(from);
        to = mempcpy(to, plain, strlen(plain));
        to = (char *)memmove(to, from, length) + length;
        from += length;
    }
    *to = '\0';
}

char *text_normalise(char *text)
{
    replace_all(text, BYTE_ORDER_MARK, "");
    replace_all(text, NO_BREAK_SPACE, " ");
    replace_all(text, "\r\n", "\n");
    return strchr(text, '\r') ? g_strdelimit(text, "\r", '\n') : text;
}

char *text_excerpt(const char *text, size_t length)
{
    g_autofree char *valid = g_utf8_make_valid(text, MIN(length, EXCERPT_LENGTH));
    return g_strconcat(valid, length > EXCERPT_LENGTH ? "..." : "", NULL);
}

bool text_stream_next(TextStream *stream, const char *path, GError **error)
{
    if (!stream->block) {
        stream->block = g_string_new(NULL);
        if (!check_file(path, G_MAXSIZE, error))
            return false;
        stream->file = fopen(path, "re");
    }
    if (!stream->file)
        return refuse_unreadable(path, error);
    GString *block = g_string_set_size(stream->block, BLOCK_SIZE);
    g_string_set_size(block, fread(block->str, 1, BLOCK_SIZE, stream->file));
    int next = getc(stream->file);
    for (; next > 0 && block->len && block->str[block->len - 1] != '\n'; next = getc(stream->file))
        g_string_append_c(block, (char)next);
    if (ferror(stream->file))
        return refuse_unreadable(path, error);
    stream->ended = ungetc(next, stream->file) == EOF;
    if (!next || strlen(block->str) != block->len)
        return refuse_binary(path, error);
    text_normalise(block->str);
    return true;
}

void text_stream_clear(TextStream *stream)
{
    if (stream->file)
        fclose(stream->file);
    if (stream->block)
        g_string_free(stream->block, TRUE);
}

char *text_strict_json(const char *text, const char *stand_in)
{
    GString *out = g_string_sized_new(strlen(text));
    while (*text) {
        size_t plain = strcspn(text, "\"NI");
        if (text[plain] == '"') {
            for (plain++; text[plain] && text[plain] != '"'; plain++)
                plain += text[plain] == '\\' && text[plain + 1];
            plain += text[plain] == '"';
            g_string_append_len(out, text, (gssize)plain);
            text += plain;
            continue;
        }
        const size_t sign = text[plain] && plain && text[plain - 1] == '-';
        const size_t word = strspn(text + plain, "NaInfity");
        g_string_append_len(out, text, (gssize)(plain - sign));
        if (word && stand_in)
            g_string_append(out, stand_in);
        else if (word)
            g_string_append_printf(out, "\"%.*s\"", (int)(sign + word), text + plain - sign);
        text += plain + word;
    }
    return g_string_free(out, FALSE);
}
