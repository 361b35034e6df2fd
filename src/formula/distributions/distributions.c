#include "formula/distributions/distributions.h"

#include <math.h>

static const Distribution compound_distributions[] = {
    {"flat", .family = FAMILY_FLAT},
    {"mixture",
     {{"weight", DOMAIN_PROBABILITY}, {"first", DOMAIN_REAL}, {"second", DOMAIN_REAL}},
     .family = FAMILY_MIXTURE},
    {"multi_normal", {{"mean", DOMAIN_REAL}, {"covariance", DOMAIN_REAL}}, .family = FAMILY_MULTI_NORMAL},
    {"dirichlet", {{"concentration", DOMAIN_POSITIVE}}, SUPPORT_UNIT, .family = FAMILY_DIRICHLET},
    {"categorical", {{"probabilities", DOMAIN_NONNEGATIVE}}, SUPPORT_COUNT, .family = FAMILY_CATEGORICAL},
    {0},
};

static const Distribution *const tables[] = {bounded_distributions, continuous_distributions, discrete_distributions,
                                             compound_distributions};

const Distribution *distribution_find(const char *name)
{
    for (size_t t = 0; t < G_N_ELEMENTS(tables); t++)
        for (const Distribution *distribution = tables[t]; distribution->name; distribution++)
            if (g_str_equal(distribution->name, name))
                return distribution;
    return NULL;
}

const char **distribution_names(void)
{
    GPtrArray *names = g_ptr_array_new();
    for (size_t t = 0; t < G_N_ELEMENTS(tables); t++)
        for (const Distribution *distribution = tables[t]; distribution->name; distribution++)
            g_ptr_array_add(names, (char *)distribution->name);
    g_ptr_array_add(names, NULL);
    return (const char **)g_ptr_array_free(names, FALSE);
}

bool domain_holds(Domain domain, double x)
{
    if (domain == DOMAIN_COUNT)
        return isfinite(x) && x >= 0 && x == floor(x);
    if (domain == DOMAIN_POSITIVE || domain == DOMAIN_UPPER_END)
        return x > 0 && (x < INFINITY || domain == DOMAIN_UPPER_END);
    return isfinite(x) && (domain == DOMAIN_REAL || x >= 0) && (domain != DOMAIN_PROBABILITY || x <= 1);
}
