#pragma once

#include <glib.h>

typedef enum {
    SYMBOL_LETTER,   /* slanted in mathematics */
    SYMBOL_UPRIGHT,  /* never slanted */
    SYMBOL_OPERATOR, /* with space either side */
    SYMBOL_ACCENT,   /* a combining mark, which follows its argument */
} GlyphKind;

typedef struct {
    const char *command; /* without the backslash */
    const char *text;
    GlyphKind kind;
} Glyph;

/* NULL if the command is not a symbol. */
const Glyph *symbol_find(const char *command);

/* The letter as \mathcal and \mathbb print it, where common fonts have that form, and otherwise the letter itself. */
gunichar symbol_script_letter(gunichar letter);
gunichar symbol_double_letter(gunichar letter);
