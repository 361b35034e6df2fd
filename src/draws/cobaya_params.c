
#include <math.h>
#include <string.h>

#include "config/number.h"
#include "draws/getdist_files.h"

enum { NAME_INDENT = 2, FIELD_INDENT = 4 };

/* Any part of a prior may be given: min and max, a list of the two, or SciPy's uniform with loc and scale. */
typedef struct {
    Description *description;
    bool has_prior, in_prior, uniform;
    double ends[2], loc, scale;
    int listed;
} CobayaParameter;

static double number_or_nan(const char *text)
{
    double number;
    return number_parse(text, strlen(text), '.', &number) ? number : NAN;
}

static char *unquoted(const char *text)
{
    const size_t length = strlen(text);
    if (length < 2 || *text != '\'' || text[length - 1] != '\'')
        return g_strdup(text);
    GString *inside = g_string_new_len(text + 1, (gssize)length - 2);
    g_string_replace(inside, "''", "'", 0);
    return g_string_free(inside, FALSE);
}

static void read_bound(CobayaParameter *parameter, const char *key, const char *value)
{
    if (g_str_equal(key, "min") || g_str_equal(key, "max"))
        parameter->ends[g_str_equal(key, "max")] = number_or_nan(value);
    else if (g_str_equal(key, "loc"))
        parameter->loc = number_or_nan(value);
    else if (g_str_equal(key, "scale"))
        parameter->scale = number_or_nan(value);
    else if (g_str_equal(key, "dist"))
        parameter->uniform = g_str_equal(value, "uniform");
    else if (g_str_has_prefix(key, "- ") && parameter->in_prior && parameter->listed < 2)
        parameter->ends[parameter->listed++] = number_or_nan(key + 2);
}

static void read_field(CobayaParameter *parameter, size_t indent, const char *key, const char *value)
{
    Description *description = parameter->description;
    if (indent == FIELD_INDENT && *key != '-')
        parameter->in_prior = g_str_equal(key, "prior");
    parameter->has_prior |= parameter->in_prior;
    if (indent == FIELD_INDENT || parameter->in_prior)
        read_bound(parameter, key, value);
    if (g_str_equal(key, "latex") && !description->label)
        description->label = unquoted(value);
    if (g_str_equal(key, "periodic"))
        description->periodic = g_str_equal(value, "true");
}

static void finish(const CobayaParameter *parameter)
{
    Description *description = parameter->description;
    if (!description)
        return;
    const bool located = parameter->uniform && !isnan(parameter->loc + parameter->scale);
    const double lower = located ? parameter->loc : parameter->ends[0];
    const double upper = located ? parameter->loc + parameter->scale : parameter->ends[1];
    description->derived = !parameter->has_prior;
    description->lower = isnan(lower) ? -INFINITY : lower;
    description->upper = upper > description->lower ? upper : INFINITY;
    description->periodic &= isfinite(description->upper - description->lower);
}

void cobaya_describe(char **lines, GHashTable *by_name)
{
    while (*lines && !g_str_equal(*lines, "params:"))
        lines++;
    CobayaParameter parameter = {0};
    for (lines += *lines != NULL; *lines && **lines == ' '; lines++) {
        const size_t indent = strspn(*lines, " ");
        const char *colon = strchrnul(*lines, ':');
        g_autofree char *key = g_strndup(*lines + indent, colon - *lines - indent);
        if (indent == NAME_INDENT) {
            finish(&parameter);
            g_autofree char *name = unquoted(key);
            parameter = (CobayaParameter){.uniform = true, .ends = {NAN, NAN}, .loc = NAN, .scale = NAN};
            parameter.description = g_hash_table_lookup(by_name, name);
        } else if (parameter.description) {
            read_field(&parameter, indent, key, colon + strspn(colon, ": "));
        }
    }
    finish(&parameter);
}
