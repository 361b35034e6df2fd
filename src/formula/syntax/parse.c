#include "formula/syntax/parse.h"

#include <math.h>

#include "base/memory.h"
#include "formula/syntax/lex.h"

enum {
    MAX_NESTING = 200,     /* brackets within brackets */
    MAX_TREE_DEPTH = 1000, /* operators in a row, which later passes recurse through */
    QUOTED_LENGTH = 60,    /* characters */
};

typedef struct {
    const Entry *entry;
    Token token;
    int nesting;
    GError **error;
} Parser;

typedef Syntax *Rule(Parser *parser);

static Syntax *parse_or(Parser *parser);
static Syntax *parse_signed(Parser *parser);

static bool advance(Parser *parser)
{
    return lex_token(parser->entry, parser->token.end, &parser->token, parser->error);
}

static bool at(const Parser *parser, const char *symbol)
{
    return parser->token.kind == TOKEN_SYMBOL && g_str_equal(parser->token.symbol, symbol);
}

static bool at_any(const Parser *parser, const char *const *symbols)
{
    return parser->token.kind == TOKEN_SYMBOL && g_strv_contains(symbols, parser->token.symbol);
}

static void *expected(const Parser *parser, const char *what)
{
    const Token *token = &parser->token;
    const char *advice = at(parser, "=")                                ? "; to compare, write =="
                         : token->kind == TOKEN_NAME || at(parser, "(") ? "; to multiply, write *"
                                                                        : "";
    entry_fail_at(parser->entry, token->start, parser->error, "expected %s%s%s", what,
                  token->kind == TOKEN_END ? ", but the formula ends here" : "", advice);
    return NULL;
}

static Syntax *syntax_new(const Parser *parser, SyntaxKind kind, const char *name)
{
    Syntax *syntax = g_new(Syntax, 1);
    *syntax = (Syntax){.kind = kind,
                       .entry = parser->entry,
                       .spot = parser->token.start,
                       .start = parser->token.start,
                       .end = parser->token.end,
                       .name = g_strdup(name),
                       .children = g_ptr_array_new_with_free_func((GDestroyNotify)syntax_free)};
    return syntax;
}

void syntax_free(Syntax *syntax)
{
    if (!syntax)
        return;
    g_ptr_array_unref(syntax->children);
    FREE_ALL(syntax->name, syntax->table, syntax->keyword, syntax);
}

/* Takes `child`, which is NULL after a failure. */
static bool adopt(const Parser *parser, Syntax *parent, Syntax *child)
{
    if (!child)
        return false;
    g_ptr_array_add(parent->children, child);
    parent->count += !child->keyword;
    parent->start = MIN(parent->start, child->start);
    parent->end = MAX(parent->end, child->end);
    parent->depth = MAX(parent->depth, child->depth + 1);
    return parent->depth <= MAX_TREE_DEPTH ||
           entry_fail_at(parser->entry, parent->spot, parser->error,
                         "more than %d operations in a row; use vectors with sum() or dot()", MAX_TREE_DEPTH);
}

static Syntax *nested(Parser *parser, Rule *rule)
{
    if (parser->nesting == MAX_NESTING) {
        entry_fail_at(parser->entry, parser->token.start, parser->error, "nested more than %d deep", MAX_NESTING);
        return NULL;
    }
    parser->nesting++;
    Syntax *syntax = rule(parser);
    parser->nesting--;
    return syntax;
}

static bool close_with(Parser *parser, const char *symbol, Syntax *syntax)
{
    if (!at(parser, symbol))
        return expected(parser, *symbol == ')' ? "an operator or )" : "an operator or ]");
    syntax->end = parser->token.end;
    return advance(parser);
}

static char *token_text(const Token *token)
{
    const size_t quote = token->kind != TOKEN_NAME;
    return g_strndup(token->start + quote, (size_t)(token->end - token->start) - 2 * quote);
}

/* argument = [name "="] or */
static Syntax *parse_argument(Parser *parser)
{
    g_autoptr(Syntax) first = nested(parser, parse_or);
    if (!first || !syntax_is_plain_name(first) || !at(parser, "="))
        return g_steal_pointer(&first);
    Syntax *value = advance(parser) ? nested(parser, parse_or) : NULL;
    if (value) {
        value->keyword = g_ascii_strdown(first->name, -1);
        value->start = first->start;
    }
    return value;
}

static Syntax *open_end(const Parser *parser)
{
    Syntax *end = syntax_new(parser, SYNTAX_NUMBER, NULL);
    end->number = INFINITY;
    return end;
}

/* subscript = or | [or] ":" [or] */
static Syntax *parse_subscript(Parser *parser)
{
    Syntax *first = at(parser, ":") ? open_end(parser) : nested(parser, parse_or);
    if (!first || !at(parser, ":"))
        return first;
    g_autoptr(Syntax) slice = syntax_new(parser, SYNTAX_SLICE, ":");
    if (!adopt(parser, slice, first) || !advance(parser) ||
        !adopt(parser, slice, at(parser, "]") || at(parser, ",") ? open_end(parser) : nested(parser, parse_or)))
        return NULL;
    return g_steal_pointer(&slice);
}

/* From the opening bracket to the closing one. */
static bool parse_arguments(Parser *parser, Syntax *parent, const char *closing)
{
    if (!advance(parser))
        return false;
    while (!at(parser, closing)) {
        Syntax *argument = parent->kind == SYNTAX_CALL    ? parse_argument(parser)
                           : parent->kind == SYNTAX_INDEX ? parse_subscript(parser)
                                                          : nested(parser, parse_or);
        const bool repeated = argument && argument->keyword && syntax_keyword(parent, argument->keyword);
        const bool follows_keyword = parent->count < parent->children->len;
        if (!argument || !adopt(parser, parent, argument))
            return false;
        if (repeated)
            return entry_fail_at(parser->entry, argument->start, parser->error, "%s= is given twice",
                                 argument->keyword);
        if (follows_keyword && !argument->keyword)
            return entry_fail_at(parser->entry, argument->start, parser->error,
                                 "arguments without a name must come before those with one");
        if (!at(parser, ","))
            break;
        if (!advance(parser))
            return false;
    }
    return close_with(parser, closing, parent);
}

/* named = name "(" arguments ")" | [name "."] (name | header) */
static Syntax *parse_named(Parser *parser)
{
    g_autoptr(Syntax) syntax = syntax_new(parser, SYNTAX_NAME, NULL);
    const bool is_header = parser->token.kind == TOKEN_HEADER;
    syntax->name = token_text(&parser->token);
    if (!advance(parser))
        return NULL;
    if (!is_header && at(parser, "(")) {
        syntax->kind = SYNTAX_CALL;
        return parse_arguments(parser, syntax, ")") ? g_steal_pointer(&syntax) : NULL;
    }
    if (is_header || !at(parser, "."))
        return g_steal_pointer(&syntax);
    if (!advance(parser))
        return NULL;
    if (parser->token.kind != TOKEN_NAME && parser->token.kind != TOKEN_HEADER)
        return expected(parser, "the name of a column");
    syntax->table = syntax->name;
    syntax->name = token_text(&parser->token);
    syntax->end = parser->token.end;
    return advance(parser) ? g_steal_pointer(&syntax) : NULL;
}

static Syntax *parse_bracketed(Parser *parser)
{
    const char *start = parser->token.start;
    g_autoptr(Syntax) syntax = advance(parser) ? nested(parser, parse_or) : NULL;
    if (!syntax || !close_with(parser, ")", syntax))
        return NULL;
    syntax->start = start;
    return g_steal_pointer(&syntax);
}

/* primary = number | text | named | "(" or ")" | "[" or {"," or} "]" */
static Syntax *parse_primary(Parser *parser)
{
    const Token token = parser->token;
    if (token.kind == TOKEN_NAME || token.kind == TOKEN_HEADER)
        return parse_named(parser);
    if (at(parser, "("))
        return parse_bracketed(parser);
    if (at(parser, "[")) {
        g_autoptr(Syntax) list = syntax_new(parser, SYNTAX_LIST, NULL);
        return parse_arguments(parser, list, "]") ? g_steal_pointer(&list) : NULL;
    }
    if (token.kind != TOKEN_NUMBER && token.kind != TOKEN_TEXT)
        return expected(parser, "a number, a name or (");
    g_autoptr(Syntax) syntax = syntax_new(parser, token.kind == TOKEN_TEXT ? SYNTAX_TEXT : SYNTAX_NUMBER, NULL);
    syntax->number = token.number;
    syntax->name = token.kind == TOKEN_TEXT ? token_text(&token) : NULL;
    return advance(parser) ? g_steal_pointer(&syntax) : NULL;
}

/* indexed = primary {"[" subscript {"," subscript} "]"} */
static Syntax *parse_indexed(Parser *parser)
{
    g_autoptr(Syntax) syntax = parse_primary(parser);
    while (syntax && at(parser, "[")) {
        Syntax *vector = syntax;
        syntax = syntax_new(parser, SYNTAX_INDEX, NULL);
        if (!adopt(parser, syntax, vector) || !parse_arguments(parser, syntax, "]"))
            return NULL;
    }
    return g_steal_pointer(&syntax);
}

/* At an operator. Takes `left`, which is NULL if the operator is a prefix. */
static Syntax *parse_operation(Parser *parser, Syntax *left, Rule *right)
{
    g_autoptr(Syntax) syntax = syntax_new(parser, SYNTAX_CALL, parser->token.symbol);
    if ((left && !adopt(parser, syntax, left)) || !advance(parser) || !adopt(parser, syntax, nested(parser, right)))
        return NULL;
    return g_steal_pointer(&syntax);
}

static Syntax *parse_chain(Parser *parser, const char *const *symbols, Rule *operand)
{
    Syntax *syntax = operand(parser);
    while (syntax && at_any(parser, symbols))
        syntax = parse_operation(parser, syntax, operand);
    return syntax;
}

/* signed = ("-" | "+") signed | indexed ["^" signed] */
static Syntax *parse_signed(Parser *parser)
{
    if (at(parser, "+"))
        return advance(parser) ? nested(parser, parse_signed) : NULL;
    if (at(parser, "-"))
        return parse_operation(parser, NULL, parse_signed);
    Syntax *base = parse_indexed(parser);
    return base && at(parser, "^") ? parse_operation(parser, base, parse_signed) : base;
}

static Syntax *parse_product(Parser *parser)
{
    return parse_chain(parser, (const char *[]){"*", "/", NULL}, parse_signed);
}

static Syntax *parse_sum(Parser *parser)
{
    return parse_chain(parser, (const char *[]){"+", "-", NULL}, parse_product);
}

/* comparison = sum {relation sum}. As in mathematics, a < b < c is one call, named "< <", of all three. */
static Syntax *parse_comparison(Parser *parser)
{
    static const char *const relations[] = {"<", "<=", ">", ">=", "==", "!=", NULL};
    g_autoptr(Syntax) syntax = parse_sum(parser);
    if (syntax && at_any(parser, relations))
        syntax = parse_operation(parser, syntax, parse_sum);
    while (syntax && at_any(parser, relations)) {
        g_autofree char *earlier = syntax->name;
        syntax->name = g_strjoin(" ", earlier, parser->token.symbol, NULL);
        if (!advance(parser) || !adopt(parser, syntax, parse_sum(parser)))
            return NULL;
    }
    return g_steal_pointer(&syntax);
}

static Syntax *parse_not(Parser *parser)
{
    return at(parser, "not") ? parse_operation(parser, NULL, parse_not) : parse_comparison(parser);
}

static Syntax *parse_and(Parser *parser)
{
    return parse_chain(parser, (const char *[]){"and", NULL}, parse_not);
}

static Syntax *parse_or(Parser *parser)
{
    return parse_chain(parser, (const char *[]){"or", NULL}, parse_and);
}

static bool parse_label(Parser *parser, Syntax **label)
{
    *label = advance(parser) ? parse_argument(parser) : NULL;
    return *label && (g_strcmp0((*label)->keyword, "label") == 0 ||
                      entry_fail_at(parser->entry, (*label)->start, parser->error, "only label= can follow a formula"));
}

Syntax *syntax_parse(const Entry *entry, const char *text, Syntax **label, GError **error)
{
    Parser parser = {.entry = entry, .token.end = text, .error = error};
    g_autoptr(Syntax) syntax = advance(&parser) ? parse_or(&parser) : NULL;
    if (syntax && label && at(&parser, ",") && !parse_label(&parser, label))
        return NULL;
    if (syntax && parser.token.kind != TOKEN_END)
        return expected(&parser, "an operator or the end of the line");
    return g_steal_pointer(&syntax);
}

const Syntax *syntax_keyword(const Syntax *call, const char *keyword)
{
    for (size_t c = call->count; c < call->children->len; c++)
        if (g_strcmp0(syntax_child(call, c)->keyword, keyword) == 0)
            return syntax_child(call, c);
    return NULL;
}

static gint compare_keywords(gconstpointer a, gconstpointer b)
{
    return g_strcmp0((*(Syntax *const *)a)->keyword, (*(Syntax *const *)b)->keyword);
}

void syntax_spell(const Syntax *syntax, const char *const *omitted, GString *text)
{
    char digits[G_ASCII_DTOSTR_BUF_SIZE];
    if (syntax->keyword)
        g_string_append_printf(text, "%s=", syntax->keyword);
    if (syntax->table)
        g_string_append_printf(text, "%s.", syntax->table);
    if (syntax->kind == SYNTAX_NUMBER)
        g_string_append(text, g_ascii_dtostr(digits, sizeof digits, syntax->number));
    else
        g_string_append_printf(text, syntax->kind == SYNTAX_TEXT ? "\"%s\"" : "%s",
                               syntax->name                   ? syntax->name
                               : syntax->kind == SYNTAX_INDEX ? "[]"
                                                              : "");
    if (syntax->kind < SYNTAX_CALL)
        return;
    /* The sort is stable, so arguments without a keyword keep their order. */
    g_autoptr(GPtrArray) children = g_ptr_array_new();
    g_ptr_array_extend(children, syntax->children, NULL, NULL);
    g_ptr_array_sort(children, compare_keywords);
    g_string_append_c(text, '(');
    for (size_t c = 0; c < children->len; c++) {
        const Syntax *child = children->pdata[c];
        if (child->keyword && g_strv_contains(omitted, child->keyword))
            continue;
        g_string_append(text, c ? ", " : "");
        syntax_spell(child, omitted, text);
    }
    g_string_append_c(text, ')');
}

int syntax_quoted_length(const Syntax *syntax)
{
    const char *end = syntax->start;
    for (int shown = 0; end < syntax->end && shown < QUOTED_LENGTH; shown++)
        end = g_utf8_next_char(end);
    return (int)(end - syntax->start);
}
