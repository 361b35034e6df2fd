/* Stan rejects a point for a domain error and stops for any other, but BridgeStan's interface passes on only the
 * message. So the kind is told from the wording. */
#include <string.h>

#include "stan/internal.h"

/* From the checks in Stan's mathematics, at such length that a library's own `reject` would not say the same. */
static const char *const STAN_MISTAKES[] = {": accessing element out of range",      ") must match in size",
                                            "; and they must be the same size",      "they were not consistently sized",
                                            "size 0, but must have a non-zero size", NULL};

/* From stanli's interpreter. A bare "out of range" may be an argument outside a special function's domain. */
static const char *const STANLI_MISTAKES[] = {"index out of range", "slice out of range", "out of bounds",
                                              " mismatch",          "must match",         NULL};

/* More of them, which its compiler finds once it has the data's sizes. */
static const char *const STANLI_SHAPE_MISTAKES[] = {"incompatible logical views", "must be a matching", "square matrix",
                                                    NULL};

static bool has_any(const char *text, const char *const *phrases)
{
    while (*phrases && !strstr(text, *phrases))
        phrases++;
    return *phrases;
}

/* A `reject` says only the program's strings, and values. */
static bool is_programs_own(const StanModel *model, const char *reason)
{
    g_autoptr(GString) pattern = g_string_new("^(?:");
    g_auto(GStrv) strings = g_strsplit(model->strings, "\n", -1);
    for (char **string = strings; *string; string++) {
        g_autofree char *literal = g_regex_escape_string(g_strstrip(*string), -1);
        g_string_append_printf(pattern, "%s%s", literal, *literal ? "|" : "");
    }
    g_string_append(pattern, "nan|inf|[-+.,e0-9()\\[\\]\\s])*$");
    return g_regex_match_simple(pattern->str, reason, G_REGEX_RAW, 0);
}

bool stan_is_mistake(const StanModel *model, const char *reason)
{
    if (model->section.is_library)
        return has_any(reason, STAN_MISTAKES);
    return (has_any(reason, STAN_MISTAKES) || has_any(reason, STANLI_MISTAKES)) && !is_programs_own(model, reason);
}

const char *stan_index_advice(const char *reason)
{
    const char *const zeros[] = {"index 0 out of", " is 0, but must be in the interval [1,", NULL};
    return has_any(reason, zeros) ? "; Stan counts from 1, so add 1 to indices that count from 0" : "";
}

const char *stan_construction_advice(const StanModel *model, const char *reason)
{
    if (stan_is_mistake(model, reason) || has_any(reason, STANLI_SHAPE_MISTAKES))
        return stan_index_advice(reason);
    const bool may_be_stanli =
        g_str_has_prefix(reason, "stanli ") &&
        (strstr(reason, "unsupported") || (g_str_has_prefix(reason, "stanli compile:") && !strstr(reason, "data")));
    return may_be_stanli ? "\nIf Stan itself runs this, use a library in place of stanli. " HOW_TO_BUILD : "";
}
