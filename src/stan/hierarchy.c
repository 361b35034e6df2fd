/* Reads hierarchical priors, such as `b ~ normal(mu, sqrt(variance))`, from a program's text. They only suggest
 * coordinates to sample in, so one that is misread or missed costs time and nothing else. */
#include <string.h>

#include "stan/internal.h"

/* Both have the name of the distribution, the variable and its index, and end where the arguments begin. */
#define FAMILY "(?<family>normal|cauchy|logistic|student_t)"
#define ELEMENT "(?:to_vector\\()?(?<name>\\w+)(?:\\[(?<index>[A-Za-z]\\w*)\\])?\\)?"
static const char PRIOR[] = "(?J)(?<=[;{})])" ELEMENT "~" FAMILY "\\(|\\b" FAMILY "_lu?pdf\\(" ELEMENT "\\|";

/* Those that formulas have too. */
static const char *const FUNCTIONS[] = {"sqrt", "exp", "log", "pow", NULL};

enum { DEEPEST_DEFINITION = 4 };

typedef struct {
    const Schema *schema;
    const char *program;
    size_t length;     /* of the variable whose prior this is */
    const char *index; /* of its elements, in a loop; or "" */
    GString *formula;
} Translation;

static bool translate(Translation *translation, const char *text, int depth);

static ptrdiff_t find_parameter(const Schema *schema, const char *name)
{
    for (size_t v = 0; schema->variables[v].role == ROLE_PARAMETER; v++)
        if (g_str_equal(schema->variables[v].name, name))
            return (ptrdiff_t)v;
    return -1;
}

/* What follows `name=`, if the program assigns to it just once. */
static const char *find_definition(const char *program, const char *name)
{
    g_autofree char *assignment = g_strconcat(name, "=", NULL);
    const char *definition = NULL;
    for (const char *at = program; (at = strstr(at, assignment)); at++) {
        if (at == program || g_ascii_isalnum(at[-1]) || at[-1] == '_')
            continue;
        if (definition)
            return NULL;
        definition = at + strlen(assignment);
    }
    return definition;
}

/* Returns what follows the name, or NULL. */
static const char *translate_name(Translation *translation, const char *text, int depth)
{
    const size_t length = strspn(text, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_");
    g_autofree char *name = g_strndup(text, length), *subscript = g_strdup_printf("[%s]", translation->index);
    text += length;
    if (*text == '(') {
        g_string_append(translation->formula, g_str_equal(name, "inv_sqrt") ? "1/sqrt" : name);
        return g_str_equal(name, "inv_sqrt") || g_strv_contains(FUNCTIONS, name) ? text : NULL;
    }
    const ptrdiff_t parameter = find_parameter(translation->schema, name);
    if (parameter >= 0) {
        const size_t own_length = translation->schema->variables[parameter].length;
        g_string_append_printf(translation->formula, "v%td", parameter);
        text += strncmp(text, subscript, strlen(subscript)) == 0 ? strlen(subscript) : 0;
        return own_length == 1 || own_length == translation->length ? text : NULL;
    }
    const char *definition = depth < DEEPEST_DEFINITION ? find_definition(translation->program, name) : NULL;
    g_string_append_c(translation->formula, '(');
    return definition && translate(translation, definition, depth + 1) ? text : NULL;
}

/* Up to a semicolon or a bracket that it did not open, either of which closes one in the formula. Fails on anything but
 * arithmetic on numbers and parameters. */
static bool translate(Translation *translation, const char *text, int depth)
{
    for (int open = 0; text && *text;) {
        open += (*text == '(') - (*text == ')');
        if (open < 0 || *text == ';') {
            g_string_append_c(translation->formula, ')');
            return true;
        }
        if (g_ascii_isalpha(*text)) {
            text = translate_name(translation, text, depth);
        } else if (g_ascii_isdigit(*text) || (*text == '.' && g_ascii_isdigit(text[1]))) {
            char digits[G_ASCII_DTOSTR_BUF_SIZE];
            g_string_append(translation->formula,
                            g_ascii_dtostr(digits, sizeof digits, g_ascii_strtod(text, (char **)&text)));
        } else if (strchr("+-*/^(),", *text)) {
            g_string_append_c(translation->formula, *text++);
        } else {
            text = *text == '.' ? text + 1 : NULL; /* as in .* */
        }
    }
    return false;
}

/* NULL unless the variable is unbounded and the arguments depend on parameters alone. */
static char *read_prior(const StanModel *model, const GMatchInfo *match, const Variable *variable)
{
    for (size_t e = 0; e < variable->length; e++) {
        const Column *column = &model->schema->columns[variable->first_column + e];
        if (isfinite(column->lower) || isfinite(column->upper))
            return NULL;
    }
    g_autofree char *family = g_match_info_fetch_named(match, "family"),
                    *index = g_match_info_fetch_named(match, "index");
    g_autoptr(GString) formula = g_string_append_c(g_string_new(family), '(');
    int end = 0;
    g_match_info_fetch_pos(match, 0, NULL, &end);
    Translation translation = {model->schema, model->essence, variable->length, index ? index : "", formula};
    return translate(&translation, model->essence + end, 0) && strchr(formula->str, 'v') ? g_strdup(formula->str)
                                                                                         : NULL;
}

char *stan_hierarchical_priors(const StanModel *model)
{
    const Schema *schema = model->schema;
    g_autoptr(GPtrArray) priors = g_ptr_array_new_with_free_func(g_free);
    g_ptr_array_set_size(priors, (gint)schema->variable_count);
    g_autofree int *mentions = g_new0(int, schema->variable_count);
    g_autoptr(GRegex) pattern = g_regex_new(PRIOR, G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    for (g_regex_match(pattern, model->essence, 0, &match); g_match_info_matches(match);
         g_match_info_next(match, NULL)) {
        g_autofree char *name = g_match_info_fetch_named(match, "name");
        const ptrdiff_t v = find_parameter(schema, name);
        if (v >= 0 && !mentions[v]++)
            priors->pdata[v] = read_prior(model, match, &schema->variables[v]);
    }
    g_autoptr(GString) lines = g_string_new(NULL);
    bool any = false;
    for (size_t v = 0; schema->variables[v].role == ROLE_PARAMETER; v++) {
        /* Several may be the parts of a mixture. */
        const char *prior = mentions[v] == 1 ? priors->pdata[v] : NULL;
        any |= prior != NULL;
        g_string_append_printf(lines, "v%zu", v);
        if (schema->variables[v].length > 1)
            g_string_append_printf(lines, "[%zu]", schema->variables[v].length);
        g_string_append_printf(lines, " = %s\n", prior ? prior : "normal(0, 1)");
    }
    return any ? g_strdup(lines->str) : NULL;
}
