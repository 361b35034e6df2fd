#include "plot/label.h"

#include <math.h>
#include <string.h>

#include "plot/symbols.h"

#define THIN_SPACE "\u2009"

/* TeX's proportions for scripts. */
#define SCRIPT_SCALE 0.7
#define SUPERSCRIPT_RISE 0.42
#define SUBSCRIPT_DROP 0.2

/* No axis has room for more, and the limit bounds the parser's depth. */
#define MAX_LABEL_CHARACTERS 400

typedef enum { FACE_MATH, FACE_ROMAN, FACE_ITALIC, FACE_TEXT, FACE_SCRIPT, FACE_DOUBLE } Face;

typedef struct {
    Face face;
    bool bold;
    double scale, rise;
} Font;

typedef struct {
    const char *command;
    Face face;
    bool bold;
    bool declaration; /* acts on the rest of its group, not on an argument */
} FontCommand;

static const FontCommand font_commands[] = {
    {"mathrm", FACE_ROMAN, false, false},   {"operatorname", FACE_ROMAN, false, false},
    {"mathsf", FACE_ROMAN, false, false},   {"mathtt", FACE_ROMAN, false, false},
    {"mathit", FACE_ITALIC, false, false},  {"textit", FACE_ITALIC, false, false},
    {"mathbf", FACE_ROMAN, true, false},    {"textbf", FACE_TEXT, true, false},
    {"boldsymbol", FACE_MATH, true, false}, {"bm", FACE_MATH, true, false},
    {"text", FACE_TEXT, false, false},      {"textrm", FACE_TEXT, false, false},
    {"texttt", FACE_TEXT, false, false},    {"mbox", FACE_TEXT, false, false},
    {"mathcal", FACE_SCRIPT, false, false}, {"mathscr", FACE_SCRIPT, false, false},
    {"mathbb", FACE_DOUBLE, false, false},  {"rm", FACE_ROMAN, false, true},
    {"it", FACE_ITALIC, false, true},       {"bf", FACE_ROMAN, true, true},
    {"cal", FACE_SCRIPT, false, true},
};

typedef struct {
    const char *at;
    GArray *spans;
    guint sealed;       /* spans before this one take no more text */
    bool after_operand; /* a sign here is an operator, not part of a number */
} LabelParser;

static void parse_atom(LabelParser *parser, Font *font);

static TextSpan *span_at(const LabelParser *parser, guint index)
{
    return &g_array_index(parser->spans, TextSpan, index);
}

static void extend(TextSpan *span, const char *text)
{
    g_autofree char *before = span->text;
    span->text = g_strconcat(before, text, NULL);
}

static void emit(LabelParser *parser, const Font *font, const char *text, bool italic)
{
    if (!*text)
        return;
    parser->after_operand = !strchr("([{,/", *text);
    TextSpan *last = parser->spans->len > parser->sealed ? span_at(parser, parser->spans->len - 1) : NULL;
    if (last && last->italic == italic && last->bold == font->bold && last->scale == font->scale &&
        last->rise == font->rise) {
        extend(last, text);
        return;
    }
    const TextSpan span = {g_strdup(text), italic, font->bold, font->scale, font->rise, 0};
    g_array_append_val(parser->spans, span);
}

static void emit_operator(LabelParser *parser, const Font *font, const char *text)
{
    const char *space = parser->after_operand && font->scale == 1 ? THIN_SPACE : "";
    g_autofree char *spaced = g_strconcat(space, text, space, NULL);
    emit(parser, font, spaced, false);
    parser->after_operand = false;
}

static void emit_character(LabelParser *parser, const Font *font, gunichar character)
{
    const gunichar form = font->face == FACE_SCRIPT   ? symbol_script_letter(character)
                          : font->face == FACE_DOUBLE ? symbol_double_letter(character)
                                                      : character;
    char text[8] = {0};
    g_unichar_to_utf8(g_unichar_isprint(form) ? form : ' ', text);
    const bool slanted = font->face != FACE_ROMAN && font->face != FACE_TEXT && form == character;
    emit(parser, font, text, slanted && g_unichar_isalpha(form));
}

static void skip_spaces(LabelParser *parser)
{
    while (g_ascii_isspace(*parser->at))
        parser->at++;
}

static void parse_argument(LabelParser *parser, Font font)
{
    skip_spaces(parser);
    if (*parser->at && *parser->at != '}')
        parse_atom(parser, &font);
}

static void parse_group(LabelParser *parser, Font font)
{
    while (*parser->at && *parser->at != '}')
        parse_atom(parser, &font);
    if (*parser->at)
        parser->at++;
}

/* Parses an argument into spans of its own, and returns their width. */
static double parse_apart(LabelParser *parser, Font font)
{
    const guint first = parser->sealed = parser->spans->len;
    parser->after_operand = false;
    parse_argument(parser, font);
    parser->sealed = parser->spans->len;
    parser->after_operand = true;
    double width = 0;
    for (guint i = first; i < parser->spans->len; i++)
        width += span_estimate_width(span_at(parser, i), NULL);
    return width;
}

static double parse_script(LabelParser *parser, Font font)
{
    font.rise += font.scale * (*parser->at++ == '^' ? SUPERSCRIPT_RISE : -SUBSCRIPT_DROP);
    font.scale = fmax(font.scale * SCRIPT_SCALE, SCRIPT_SCALE * SCRIPT_SCALE);
    return parse_apart(parser, font);
}

/* Of two stacked scripts the wider goes second, so that the text goes on from its end. */
static void parse_scripts(LabelParser *parser, const Font *font)
{
    const char other = *parser->at == '^' ? '_' : '^';
    const guint start = parser->spans->len;
    const double first_width = parse_script(parser, *font);
    if (*parser->at != other)
        return;
    const guint first_count = parser->spans->len - start;
    const double second_width = parse_script(parser, *font);
    const guint second_count = parser->spans->len - start - first_count;
    if (!first_count || !second_count)
        return;
    const bool swap = first_width > second_width;
    for (guint i = 0; swap && i < first_count; i++) {
        const TextSpan moved = *span_at(parser, start);
        memmove(span_at(parser, start), span_at(parser, start + 1),
                (first_count + second_count - 1) * sizeof(TextSpan));
        *span_at(parser, parser->spans->len - 1) = moved;
    }
    const guint narrower = swap ? second_count : first_count;
    span_at(parser, start + narrower)->back = narrower;
}

/* On one line, a sum needs brackets that it does not need over a bar or under a root. */
static void parse_factor(LabelParser *parser, const Font *font)
{
    const guint first = parser->spans->len;
    parse_apart(parser, *font);
    bool compound = false;
    for (guint i = first; i < parser->spans->len; i++) {
        const TextSpan *span = span_at(parser, i);
        compound |= span->rise == font->rise && (strpbrk(span->text, "+/") || strstr(span->text, "−"));
    }
    if (!compound)
        return;
    const TextSpan bracket = {g_strdup("("), false, font->bold, font->scale, font->rise, 0};
    g_array_insert_val(parser->spans, first, bracket);
    emit(parser, font, ")", false);
}

static void parse_symbol(LabelParser *parser, const Font *font, const Glyph *symbol)
{
    if (symbol->kind == SYMBOL_OPERATOR) {
        emit_operator(parser, font, symbol->text);
    } else if (symbol->kind == SYMBOL_ACCENT) {
        if (parse_apart(parser, *font) > 0)
            extend(span_at(parser, parser->spans->len - 1), symbol->text);
    } else {
        emit(parser, font, symbol->text, symbol->kind == SYMBOL_LETTER && font->face != FACE_TEXT);
    }
}

static bool parse_font_command(LabelParser *parser, Font *font, const char *command)
{
    for (size_t i = 0; i < G_N_ELEMENTS(font_commands); i++) {
        if (!g_str_equal(font_commands[i].command, command))
            continue;
        const Font changed = {font_commands[i].face, font_commands[i].bold, font->scale, font->rise};
        if (font_commands[i].declaration)
            *font = changed;
        else
            parse_argument(parser, changed);
        return true;
    }
    return false;
}

/* \ln, \log, \sin and whatever else is unknown. */
static void emit_function(LabelParser *parser, const Font *font, const char *name)
{
    if (parser->after_operand)
        emit(parser, font, THIN_SPACE, false);
    emit(parser, font, name, false);
    if (*parser->at && !strchr("_^([}", *parser->at))
        emit(parser, font, THIN_SPACE, false);
}

static void parse_command(LabelParser *parser, Font *font)
{
    const char *start = ++parser->at;
    if (!*start)
        return;
    const bool word = g_ascii_isalpha(*start);
    parser->at = g_utf8_next_char(start);
    while (word && g_ascii_isalpha(*parser->at))
        parser->at++;
    g_autofree char *command = g_strndup(start, parser->at - start);
    if (word)
        skip_spaces(parser);

    const Glyph *symbol = symbol_find(command);
    if (symbol) {
        parse_symbol(parser, font, symbol);
    } else if (!word) {
        emit_character(parser, font, g_utf8_get_char(command));
    } else if (g_str_has_suffix(command, "frac")) {
        parse_factor(parser, font);
        emit(parser, font, "/", false);
        parse_factor(parser, font);
    } else if (g_str_equal(command, "sqrt")) {
        emit(parser, font, "√", false);
        parse_factor(parser, font);
    } else if (!parse_font_command(parser, font, command)) {
        emit_function(parser, font, command);
    }
}

static void parse_math_character(LabelParser *parser, const Font *font, gunichar character)
{
    if (character == ' ') {
        /* TeX drops these, but whoever types "Hubble constant" wants the gap. */
        skip_spaces(parser);
        if (parser->after_operand && (g_ascii_isalnum(*parser->at) || *parser->at == '['))
            emit(parser, font, THIN_SPACE, false);
    } else if (character == '-') {
        emit_operator(parser, font, "−");
    } else if (character < 128 && strchr("+=<>", (int)character)) {
        emit_operator(parser, font, (char[]){(char)character, 0});
    } else {
        emit_character(parser, font, character == '\'' ? 0x2032 : character == '~' ? ' ' : character);
    }
}

static void parse_atom(LabelParser *parser, Font *font)
{
    const gunichar character = g_utf8_get_char(parser->at);
    const bool text = font->face == FACE_TEXT;
    if (character == '\\') {
        parse_command(parser, font);
        return;
    }
    if (!text && (character == '_' || character == '^')) {
        parse_scripts(parser, font);
        return;
    }
    parser->at = g_utf8_next_char(parser->at);
    if (character == '{')
        parse_group(parser, *font);
    else if (character == '$')
        font->face = text ? FACE_MATH : FACE_TEXT;
    else if (text)
        emit_character(parser, font, character);
    else
        parse_math_character(parser, font, character);
}

static void span_clear(void *span)
{
    g_free(((TextSpan *)span)->text);
}

static bool has_dollars(const char *latex)
{
    for (const char *at = latex; *at; at++) {
        if (*at == '$')
            return true;
        if (*at == '\\' && at[1])
            at++;
    }
    return false;
}

GArray *label_parse(const char *latex)
{
    g_autofree char *valid = g_utf8_make_valid(latex, -1);
    if (g_utf8_strlen(valid, -1) > MAX_LABEL_CHARACTERS)
        *g_utf8_offset_to_pointer(valid, MAX_LABEL_CHARACTERS) = '\0';
    LabelParser parser = {.at = valid, .spans = g_array_new(FALSE, FALSE, sizeof(TextSpan))};
    g_array_set_clear_func(parser.spans, span_clear);
    while (*parser.at)
        parse_group(&parser, (Font){.face = has_dollars(valid) ? FACE_TEXT : FACE_MATH, .scale = 1});
    return parser.spans;
}

char *label_from_text(const char *text)
{
    GString *latex = g_string_new("\\text{");
    for (const char *at = text; *at; at++) {
        if (strchr("\\{}$", *at))
            g_string_append_c(latex, '\\');
        g_string_append_c(latex, *at);
    }
    return g_string_free(g_string_append_c(latex, '}'), FALSE);
}

char *label_of_column(const Schema *schema, size_t column)
{
    const Column *chosen = &schema->columns[column];
    const Variable *variable = &schema->variables[chosen->variable];
    if (!variable->label || !*variable->label)
        return label_from_text(chosen->name);
    g_autofree char *label =
        has_dollars(variable->label) ? g_strdup_printf("\\text{%s}", variable->label) : g_strdup(variable->label);
    if (!variable->elements)
        return g_steal_pointer(&label);
    g_autofree char *element = label_from_text(variable->elements[column - variable->first_column]);
    return g_strdup_printf(strchr(label, '_') ? "{%s}[%s]" : "{%s}_{%s}", label, element);
}

static double character_width(gunichar character)
{
    static const struct {
        const char *characters;
        double width;
    } classes[] = {
        {THIN_SPACE "′", 0.2}, {"ijlIJ.,:;|'/ ι", 0.3}, {"ftr()[]-!", 0.38},
        {"cszk_*", 0.53},      {"mwMW%ω…", 0.9},        {"+−=<>×±≤≥≈∼⊙⊕→", 0.84},
    };
    if (g_unichar_iszerowidth(character))
        return 0;
    for (size_t i = 0; i < G_N_ELEMENTS(classes); i++)
        if (g_utf8_strchr(classes[i].characters, -1, character))
            return classes[i].width;
    return g_unichar_iswide(character) ? 1 : g_unichar_isupper(character) ? 0.7 : 0.63;
}

double span_estimate_width(const TextSpan *span, void *context G_GNUC_UNUSED)
{
    double width = 0;
    for (const char *at = span->text; *at; at = g_utf8_next_char(at))
        width += character_width(g_utf8_get_char(at));
    return width * span->scale * (span->bold ? 1.1 : 1);
}

double label_place(const GArray *spans, SpanWidth *width, void *context, double *starts)
{
    g_autofree double *own = starts ? NULL : g_new(double, spans->len + 1);
    double *left = starts ? starts : own;
    double pen = 0, right = 0;
    for (guint i = 0; i < spans->len; i++) {
        const TextSpan *span = &g_array_index(spans, TextSpan, i);
        left[i] = span->back && span->back <= i ? left[i - span->back] : pen;
        pen = left[i] + width(span, context);
        right = fmax(right, pen);
    }
    return right;
}

double label_width(const char *latex)
{
    g_autoptr(GArray) spans = label_parse(latex);
    return label_place(spans, span_estimate_width, NULL, NULL);
}
