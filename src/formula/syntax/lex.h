/* The words of a formula. */
#pragma once

#include "config/config.h"

typedef enum {
    TOKEN_END,
    TOKEN_NUMBER,
    TOKEN_NAME,
    TOKEN_HEADER, /* `in backquotes` */
    TOKEN_TEXT,   /* in single or double quotes */
    TOKEN_SYMBOL, /* punctuation, and the words and, or, not */
} TokenKind;

typedef struct {
    TokenKind kind;
    const char *start, *end; /* in the entry */
    const char *symbol;      /* in its standard spelling: ** is ^ */
    double number;
} Token;

/* Reads the token at or after `from`, which points into the entry's key or value. */
bool lex_token(const Entry *entry, const char *from, Token *token, GError **error);
