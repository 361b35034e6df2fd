/* Chooses what a run stores. */
#include "base/nearest.h"
#include "model/internal.h"

static bool may_omit(const Variable *variable)
{
    return variable->role <= ROLE_DERIVED || variable->place == PLACE_POINTWISE;
}

static bool omit(Schema *schema, const char *name, const char *const *names, GError **error)
{
    if (!g_strv_contains(names, name)) {
        g_autofree char *advice = nearest_advice(name, names);
        return fail_input(error, "`omit` in [run] takes whole variables, and there is no `%s`; %s", name, advice);
    }
    g_autofree char *unconstrained = g_strconcat(name, STAN_UNCONSTRAINED_SUFFIX, NULL);
    for (Variable *variable = schema->variables; variable < schema->variables + schema->variable_count; variable++)
        if (may_omit(variable) && (g_str_equal(variable->name, name) || (variable->place == PLACE_UNCONSTRAINED &&
                                                                         g_str_equal(variable->name, unconstrained))))
            variable->place = PLACE_NOWHERE;
    return true;
}

bool target_omit(Target *target, const Config *config, GError **error)
{
    Schema *schema = target->schema;
    if (!config->settings.run.omit)
        return true;
    g_autofree const char **names = g_new0(const char *, schema->variable_count + 1);
    for (size_t v = 0, count = 0; v < schema->variable_count; v++)
        if (may_omit(&schema->variables[v]))
            names[count++] = schema->variables[v].name;
    g_auto(GStrv) words = g_strsplit_set(config->settings.run.omit, ", \t\n", -1);
    for (char **word = words; *word; word++)
        if (**word && !omit(schema, *word, names, error))
            return false;

    const Variable *omitted = schema_omitted_parameter(schema);
    if (omitted && config->settings.stop.r_minus_1 != UNSET)
        return fail_input(error, "r_minus_1 in [stop] needs the draws of %s, which `omit` leaves out", omitted->name);
    for (size_t v = 0; schema->variables[v].role == ROLE_PARAMETER; v++)
        if (schema->variables[v].place != PLACE_NOWHERE)
            return true;
    return fail_input(error, "`omit` in [run] must leave at least one parameter in the file");
}
