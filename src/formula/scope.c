#include "formula/scope.h"

#include <string.h>

#include "base/memory.h"
#include "base/nearest.h"

static void symbol_free(gpointer data)
{
    Symbol *symbol = data;
    FREE_ALL(symbol->name, symbol->label, symbol);
}

static void labels_free(gpointer data)
{
    Labels *labels = data;
    g_strfreev(labels->names);
    FREE_ALL(labels->numbers, labels);
}

bool scope_fail(Scope *scope, const Syntax *where, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return entry_fail_at(where->entry, where->spot, scope->error, "%s", message);
}

bool scope_flag(Scope *scope, const Syntax *call, const char *keyword, bool *flag)
{
    const Syntax *syntax = syntax_keyword(call, keyword);
    if (!syntax)
        return true;
    g_autofree char *word = syntax->kind == SYNTAX_TEXT ? g_strdup(syntax->name)
                                                        : g_strndup(syntax->spot, (gsize)(syntax->end - syntax->spot));
    return entry_flag(&(Entry){(char *)keyword, word, syntax->entry->origin}, flag, scope->error);
}

static bool is_column(const Symbol *symbol)
{
    return symbol->array && symbol->array->table;
}

static Symbol *add_symbol(Scope *scope, Symbol symbol, const char *name)
{
    GHashTable *table = symbol.kind == SYMBOL_FUNCTION ? scope->functions : scope->names;
    symbol.namesake = g_hash_table_lookup(table, name);
    for (const Symbol *other = symbol.namesake; other && !is_column(&symbol); other = other->namesake) {
        if (!is_column(other)) {
            entry_fail(symbol.entry, scope->error, "duplicate name `%s`; it is already defined in [%s] at %s", name,
                       other->section, other->entry->origin);
            return NULL;
        }
    }
    Symbol *added = g_new(Symbol, 1);
    *added = symbol;
    added->name = g_strdup(name);
    g_ptr_array_add(scope->symbols, added);
    g_hash_table_insert(table, added->name, added);
    return added;
}

Symbol *scope_declare(Scope *scope, const char *section, const Entry *entry, const char *name)
{
    return add_symbol(scope, (Symbol){.kind = SYMBOL_INPUT, .section = section, .entry = entry}, name);
}

static const Syntax *keep(Scope *scope, Syntax *tree)
{
    if (tree)
        g_ptr_array_add(scope->trees, tree);
    return tree;
}

const Syntax *scope_parse(Scope *scope, const Entry *entry, const char *text)
{
    return keep(scope, syntax_parse(entry, text, NULL, scope->error));
}

static bool read_label(Scope *scope, const Syntax *label, Symbol *symbol)
{
    if (label->kind != SYNTAX_TEXT)
        return scope_fail(scope, label, "a label goes in quotes, as in label=\"\\Omega_m\"");
    symbol->label = g_strdup(label->name);
    if (symbol->label[0] == '$' && g_str_has_suffix(symbol->label, "$"))
        g_strstrip(g_strdelimit(symbol->label, "$", ' '));
    return true;
}

static bool check_arguments(Scope *scope, const Syntax *key)
{
    for (size_t a = 0; a < key->children->len; a++) {
        const Syntax *argument = syntax_child(key, a);
        if (!syntax_is_plain_name(argument) || argument->keyword)
            return scope_fail(scope, argument, "expected the name of an argument");
        for (size_t b = 0; b < a; b++)
            if (g_str_equal(syntax_child(key, b)->name, argument->name))
                return scope_fail(scope, argument, "two arguments are called `%s`", argument->name);
    }
    return true;
}

Symbol *scope_define(Scope *scope, const char *section, const Entry *entry)
{
    const Syntax *key = scope_parse(scope, entry, entry->key);
    Syntax *trailing = NULL, **takes_label = g_str_equal(section, "derived") ? &trailing : NULL;
    const Syntax *body = key ? keep(scope, syntax_parse(entry, entry->value, takes_label, scope->error)) : NULL;
    keep(scope, trailing);
    if (!body)
        return NULL;
    const Syntax *name = key->kind == SYNTAX_INDEX && key->count == 2 ? syntax_child(key, 0) : key;
    const bool is_function = key->kind == SYNTAX_CALL && key->end[-1] == ')' && key->spot == entry->key &&
                             g_str_has_prefix(entry->key, key->name) && *key->name != '-';
    if (is_function && !g_str_equal(section, "model")) {
        scope_fail(scope, key, "functions are defined in [model]");
        return NULL;
    }
    if (is_function ? !check_arguments(scope, key) : !syntax_is_plain_name(name) || *name->spot == '`') {
        if (!is_function)
            scope_fail(scope, key, "expected a name, such as `a`, or a vector, such as `b[3]` or `z[column]`");
        return NULL;
    }
    const Symbol symbol = {is_function ? SYMBOL_FUNCTION : SYMBOL_DEFINITION, .section = section, .entry = entry,
                           .key = key, .body = body};
    Symbol *added = add_symbol(scope, symbol, name->name);
    const Syntax *label = g_str_equal(section, "params") ? syntax_keyword(body, "label") : trailing;
    return added && (!label || read_label(scope, label, added)) ? added : NULL;
}

Scope *scope_new(const Data *data, GError **error)
{
    Scope *scope = g_new(Scope, 1);
    *scope = (Scope){.graph = graph_new(),
                     .symbols = g_ptr_array_new_with_free_func(symbol_free),
                     .names = g_hash_table_new(g_str_hash, g_str_equal),
                     .functions = g_hash_table_new(g_str_hash, g_str_equal),
                     .labels = g_hash_table_new_full(NULL, NULL, NULL, labels_free),
                     .trees = g_ptr_array_new_with_free_func((GDestroyNotify)syntax_free),
                     .open = g_ptr_array_new(),
                     .lookups = g_array_new(FALSE, FALSE, sizeof(Lookup)),
                     .marks_use = true,
                     .summaries = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                     .summary_counts = g_hash_table_new(g_str_hash, g_str_equal),
                     .error = error};
    bool declared = true;
    for (size_t a = 0; declared && a < data->arrays->len; a++) {
        const DataArray *array = data->arrays->pdata[a];
        declared = add_symbol(scope, (Symbol){SYMBOL_DATA, .section = "data", .entry = array->entry, .array = array},
                              array->name);
    }
    for (size_t f = 0; declared && f < data->formulas->len; f++)
        declared = scope_define(scope, "data", data->formulas->pdata[f]);
    if (!declared)
        g_clear_pointer(&scope, scope_free);
    return scope;
}

void scope_free(Scope *scope)
{
    if (!scope)
        return;
    graph_free(scope->graph);
    g_hash_table_unref(scope->names);
    g_hash_table_unref(scope->functions);
    g_hash_table_unref(scope->labels);
    g_hash_table_unref(scope->summaries);
    g_hash_table_unref(scope->summary_counts);
    g_ptr_array_unref(scope->symbols);
    g_ptr_array_unref(scope->trees);
    g_ptr_array_unref(scope->open);
    g_array_unref(scope->lookups);
    g_free(scope);
}

static bool is_in_table(const Symbol *symbol, const char *table)
{
    return is_column(symbol) && g_str_equal(symbol->array->table, table);
}

static bool fail_ambiguous(Scope *scope, const Syntax *name, const Symbol *a, const Symbol *b)
{
    if (!is_column(a) || !is_column(b)) {
        const Symbol *column = is_column(a) ? a : b, *other = is_column(a) ? b : a;
        return scope_fail(scope, name, "`%s` is both a column of %s and defined in [%s] at %s; rename the latter",
                          name->name, column->array->table, other->section, other->entry->origin);
    }
    if (is_in_table(a, b->array->table))
        return scope_fail(scope, name, "two columns of %s go by this name, headed `%s` and `%s`", a->array->table,
                          a->array->header, b->array->header);
    return scope_fail(scope, name, "two tables have a column `%s`; write %s.%s or %s.%s", name->name, b->array->table,
                      b->name, a->array->table, a->name);
}

static bool consider(Scope *scope, const Syntax *name, Symbol *candidate, Symbol **found)
{
    if (name->table && !is_in_table(candidate, name->table))
        return true;
    if (*found)
        return fail_ambiguous(scope, name, *found, candidate);
    *found = candidate;
    return true;
}

static bool find_by_name(Scope *scope, const Syntax *name, Symbol **symbol)
{
    for (Symbol *other = g_hash_table_lookup(scope->names, name->name); other; other = other->namesake)
        if (!consider(scope, name, other, symbol))
            return false;
    return true;
}

static bool find_by_header(Scope *scope, const Syntax *name, Symbol **symbol)
{
    for (size_t s = 0; s < scope->symbols->len; s++) {
        Symbol *candidate = scope->symbols->pdata[s];
        if (is_column(candidate) && g_strcmp0(candidate->array->header, name->name) == 0 &&
            !consider(scope, name, candidate, symbol))
            return false;
    }
    return true;
}

bool scope_find(Scope *scope, const Syntax *name, Symbol **symbol)
{
    *symbol = NULL;
    if (memchr(name->start, '`', (size_t)(name->end - name->start)))
        return find_by_header(scope, name, symbol) && (*symbol || find_by_name(scope, name, symbol));
    return find_by_name(scope, name, symbol) && (*symbol || find_by_header(scope, name, symbol));
}

/* A line for each data file, since a header may have been read as other names than its author meant. */
static char *list_columns(const Scope *scope)
{
    const size_t most_shown = 40;
    GString *text = g_string_new(NULL);
    const Entry *entry = NULL;
    for (size_t s = 0, shown = 0; s < scope->symbols->len; s++) {
        const DataArray *array = ((const Symbol *)scope->symbols->pdata[s])->array;
        if (!array || !array->file || (!array->table && g_str_equal(array->name, array->entry->key)))
            continue;
        shown = array->entry == entry ? shown + 1 : 0;
        entry = array->entry;
        if (!shown)
            g_string_append_printf(text, "\n%s has: %s", array->file, array->name);
        else if (shown <= most_shown)
            g_string_append_printf(text, ", %s", shown < most_shown ? array->name : "...");
    }
    return g_string_free(text, FALSE);
}

bool scope_fail_unknown(Scope *scope, const Syntax *name)
{
    g_autoptr(GPtrArray) candidates = g_ptr_array_new();
    for (size_t s = 0; s < scope->symbols->len; s++) {
        const Symbol *symbol = scope->symbols->pdata[s];
        if (!name->table && is_in_table(symbol, name->name))
            return scope_fail(scope, name,
                              "`%s` is a table; name a column, such as `%s`, or read the file with matrix(...)",
                              name->name, symbol->name);
        if (name->table ? is_in_table(symbol, name->table) : symbol->kind != SYMBOL_FUNCTION)
            g_ptr_array_add(candidates, symbol->name);
    }
    if (name->table && candidates->len == 0)
        return scope_fail(scope, name, "[data] has no table called `%s`", name->table);
    if (!name->table && g_hash_table_contains(scope->functions, name->name))
        return scope_fail(scope, name, "`%s` is a function; call it, as in %s(...)", name->name, name->name);
    const char *nearest = nearest_name(name->name, (const char *const *)candidates->pdata, candidates->len);
    g_autofree char *columns = list_columns(scope);
    return scope_fail(scope, name, "unknown name `%.*s`%s%s%s%s", SYNTAX_QUOTE(name), nearest ? "; did you mean `" : "",
                      nearest ? nearest : "", nearest ? "`?" : "", columns);
}

Symbol *scope_sibling(Scope *scope, const DataArray *column, const char *name)
{
    Symbol *symbol = column && column->table ? g_hash_table_lookup(scope->names, name) : NULL;
    while (symbol && !is_in_table(symbol, column->table))
        symbol = symbol->namesake;
    return symbol;
}

char *value_describe(const Value *value)
{
    if (value->shape == DATA_MATRIX)
        return g_strdup_printf("a %zu by %zu matrix", value->length / value->columns, value->columns);
    if (value->shape == DATA_VECTOR)
        return g_strdup_printf("a vector of %zu element%s", value->length, value->length == 1 ? "" : "s");
    return g_strdup("one number");
}

char *value_locate(const Value *value, size_t index)
{
    if (value->shape == DATA_SCALAR)
        return g_strdup("");
    if (value->shape == DATA_MATRIX)
        return g_strdup_printf(" (row %zu, column %zu)", index / value->columns + 1, index % value->columns + 1);
    if (value->labels)
        return g_strdup_printf(" (element %s)", value->labels->names[index]);
    if (!value->rows)
        return g_strdup_printf(" (element %zu)", index + 1);
    g_autofree char *row = data_locate_row(value->rows, index);
    return g_strdup_printf(" (%s)", row);
}
