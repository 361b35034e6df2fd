#include "formula/syntax/lex.h"

#include <math.h>
#include <string.h>

/* Longer spellings come first. Formulas copied from a paper have a typographic minus and times. */
static const struct {
    const char *spelling, *symbol;
} symbols[] = {
    {"**", "^"},     {"<=", "<="},    {">=", ">="},     {"==", "=="},     {"!=", "!="}, {"&&", "and"}, {"||", "or"},
    {"\u2212", "-"}, {"\u00d7", "*"}, {"\u2264", "<="}, {"\u2265", ">="}, {"+", "+"},   {"-", "-"},    {"*", "*"},
    {"/", "/"},      {"^", "^"},      {"<", "<"},       {">", ">"},       {"=", "="},   {"(", "("},    {")", ")"},
    {"[", "["},      {"]", "]"},      {",", ","},       {".", "."},       {":", ":"},
};

static const char *const word_symbols[] = {"and", "or", "not"};

static bool is_name_character(const char *text)
{
    return *text == '_' || g_unichar_isalnum(g_utf8_get_char_validated(text, -1));
}

static const char *skip_digits(const char *text)
{
    while (g_ascii_isdigit(*text))
        text++;
    return text;
}

static bool lex_number(const Entry *entry, Token *token, GError **error)
{
    const char *end = skip_digits(token->start);
    if (*end == '.')
        end = skip_digits(end + 1);
    if (*end && strchr("eEdD", *end)) {
        const char *digits = end + 1 + (end[1] == '+' || end[1] == '-');
        end = g_ascii_isdigit(*digits) ? skip_digits(digits) : end;
    }
    g_autofree char *text = g_strdelimit(g_strndup(token->start, (gsize)(end - token->start)), "dD", 'e');
    *token = (Token){TOKEN_NUMBER, token->start, end, NULL, g_ascii_strtod(text, NULL)};
    return isfinite(token->number) || entry_fail_at(entry, token->start, error, "this number is too large");
}

static void lex_name(Token *token)
{
    token->kind = TOKEN_NAME;
    while (is_name_character(token->end))
        token->end = g_utf8_next_char(token->end);
    const size_t length = (size_t)(token->end - token->start);
    for (size_t w = 0; w < G_N_ELEMENTS(word_symbols); w++)
        if (strlen(word_symbols[w]) == length && strncmp(token->start, word_symbols[w], length) == 0)
            *token = (Token){TOKEN_SYMBOL, token->start, token->end, word_symbols[w], 0};
}

static bool lex_quoted(const Entry *entry, Token *token, GError **error)
{
    const char *close = strchr(token->start + 1, *token->start);
    if (!close)
        return entry_fail_at(entry, token->start, error, "this quotation mark is never closed");
    token->kind = *token->start == '`' ? TOKEN_HEADER : TOKEN_TEXT;
    token->end = close + 1;
    return true;
}

bool lex_token(const Entry *entry, const char *from, Token *token, GError **error)
{
    while (g_unichar_isspace(g_utf8_get_char_validated(from, -1)))
        from = g_utf8_next_char(from);
    *token = (Token){.kind = TOKEN_END, .start = from, .end = from};
    if (!*from)
        return true;
    if (g_ascii_isdigit(from[*from == '.']))
        return lex_number(entry, token, error);
    if (strchr("`\"'", *from))
        return lex_quoted(entry, token, error);
    if (is_name_character(from)) {
        lex_name(token);
        return true;
    }
    for (size_t s = 0; s < G_N_ELEMENTS(symbols); s++) {
        const size_t length = strlen(symbols[s].spelling);
        if (strncmp(from, symbols[s].spelling, length) == 0) {
            *token = (Token){TOKEN_SYMBOL, from, from + length, symbols[s].symbol, 0};
            return true;
        }
    }
    return entry_fail_at(entry, from, error, "this character has no meaning in a formula%s",
                         strchr("&|!", *from) ? "; conditions are joined by and, or, not" : "");
}
