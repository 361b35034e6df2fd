/* Formulas as trees. */
#pragma once

#include "config/config.h"

typedef enum {
    SYNTAX_NUMBER,
    SYNTAX_NAME,
    SYNTAX_TEXT,
    SYNTAX_CALL,  /* an operator is a call too, named by its symbol */
    SYNTAX_INDEX, /* the vector, then the index */
    SYNTAX_LIST,
    SYNTAX_SLICE, /* its two ends; one that was left out is an infinite number */
} SyntaxKind;

typedef struct Syntax Syntax;
struct Syntax {
    SyntaxKind kind;
    const Entry *entry;
    const char *spot;        /* for the caret */
    const char *start, *end; /* its whole text */
    double number;
    char *name;    /* or the text */
    char *table;   /* of table.name, or NULL */
    char *keyword; /* of an argument written keyword=value, or NULL */
    unsigned depth;
    size_t count; /* arguments without a keyword, which come first */
    GPtrArray *children;
};

/* `text` is the entry's key or value. If `label` is not NULL, it may end with `, label=...`, whose value goes there. */
Syntax *syntax_parse(const Entry *entry, const char *text, Syntax **label, GError **error);
void syntax_free(Syntax *syntax);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Syntax, syntax_free)

static inline Syntax *syntax_child(const Syntax *syntax, size_t index)
{
    return syntax->children->pdata[index];
}

/* Whether it is `name`, not table.name. */
static inline bool syntax_is_plain_name(const Syntax *syntax)
{
    return syntax->kind == SYNTAX_NAME && !syntax->table;
}

/* The argument written keyword=value, or NULL. */
const Syntax *syntax_keyword(const Syntax *call, const char *keyword);

/* Appends a spelling that spaces, spare brackets and the way of writing numbers do not change. It leaves out the
 * keyword arguments named in `omitted`, which ends with NULL. */
void syntax_spell(const Syntax *syntax, const char *const *omitted, GString *text);

/* For "%.*s": its text as typed, cut short if long. */
#define SYNTAX_QUOTE(syntax) syntax_quoted_length(syntax), (syntax)->start
int syntax_quoted_length(const Syntax *syntax);
