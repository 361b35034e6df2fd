/* Chooses theta, and lists the program's variables in a schema. */
#include <string.h>

#include "base/memory.h"
#include "numeric/dense.h"
#include "stan/internal.h"

/* Two points fit the bounds of an element, and the others test them. stanli checks the transformed parameters at each,
 * so most may be rejected. */
enum { PROBES = 5, TRIES_AT_EACH_RADIUS = 300 };

static const char POINTWISE_NAME[] = "log_lik";

/* Draws nearer and nearer to `centre`, which may be NULL for zero, until enough points are accepted. */
static void gather_probes(StanModel *model, const double *centre, Probes *probes)
{
    const Bridge *bridge = &model->bridge;
    Random random = random_stream(0, 0);
    for (int attempt = 0; attempt < 3 * TRIES_AT_EACH_RADIUS && probes->count < PROBES; attempt++) {
        const double radius = ldexp(STAN_INIT_RADIUS, -2 * (attempt / TRIES_AT_EACH_RADIUS));
        double *x = probes->x + probes->count * probes->dim, *values = probes->values + probes->count * probes->width;
        for (size_t i = 0; i < model->dim; i++)
            x[i] = (centre && !isnan(centre[i]) ? centre[i] : 0) + radius * (2 * random_uniform(&random) - 1);
        probes->count += !bridge->param_constrain(bridge->model, false, false, x, values, NULL, NULL);
    }
}

/* One parameter's bounds may depend on another, so not every probe can fill in for what the file leaves out. */
static bool read_init(StanModel *model, const GPtrArray *parameters, const Probes *probes, GError **error)
{
    for (size_t probe = 1; probe < probes->count; probe++)
        if (stan_read_init(model, parameters, probes->values + probe * probes->width, NULL))
            return true;
    return stan_read_init(model, parameters, probes->count ? probes->values : NULL, error);
}

static const StanVariable *find_variable(const GPtrArray *variables, const char *name)
{
    for (guint v = 0; v < variables->len; v++)
        if (g_str_equal(((const StanVariable *)variables->pdata[v])->name, name))
            return variables->pdata[v];
    return NULL;
}

/* Sets the model's transforms and initial values, and for each declaration whether theta has it in its own units. */
static void study(StanModel *model, const GArray *declarations, bool *in_own_units, GError **error)
{
    const Bridge *bridge = &model->bridge;
    g_autoptr(GPtrArray) parameters = stan_variables_parse(bridge->param_names(bridge->model, false, false));
    g_autofree double *x = dense_new(PROBES * model->dim), *values = dense_new(PROBES * model->parameter_count);
    Probes probes = {0, model->dim, model->parameter_count, x, values};
    gather_probes(model, NULL, &probes);
    if (model->init && !read_init(model, parameters, &probes, error))
        return;
    if (model->init)
        gather_probes(model, model->init, &probes);
    for (guint d = 0; d < declarations->len; d++) {
        const Declaration *declared = &g_array_index(declarations, Declaration, d);
        const StanVariable *variable = find_variable(parameters, declared->name);
        Transform *transforms = model->transforms + declared->first;
        in_own_units[d] = probes.count == PROBES && variable && variable->length == declared->length &&
                          transforms_find(&probes, variable, declared->first, transforms);
        for (size_t i = 0; !in_own_units[d] && i < declared->length; i++)
            transforms[i] = (Transform){declared->first + i, -INFINITY, INFINITY};
    }
}

/* `positions` gets those of the new columns. */
static Column *add_array(Schema *schema, Variable variable, const StanVariable *array, GArray *positions)
{
    for (size_t e = 0; e < array->length; e++)
        g_array_append_vals(positions, &(ptrdiff_t){array->positions ? (ptrdiff_t)array->positions[e] : -1}, 1);
    variable.name = array->name;
    g_auto(GStrv) labels = array->shape->len == 1 ? g_new0(char *, array->length + 1) : NULL;
    for (size_t e = 0; labels && e < array->length; e++)
        labels[e] = g_strdup_printf("%zu", e + 1);
    if (array->shape->len > 1) {
        variable.axes = array->shape->len;
        variable.shape = (size_t *)(void *)array->shape->data;
    }
    variable.elements = labels;
    variable.integer_labels = array->shape->len == 1;
    return schema_add(schema, &variable);
}

static void add_parameter(StanModel *model, Schema *schema, const StanVariable *variable, GArray *positions)
{
    const Transform *transforms = model->transforms + schema->column_count;
    Column *columns = add_array(schema, (Variable){.role = ROLE_PARAMETER}, variable, positions);
    for (size_t e = 0; e < variable->length; e++) {
        columns[e].lower = transforms[e].lower;
        columns[e].upper = transforms[e].upper;
    }
}

static void add_unconstrained(Schema *schema, const Declaration *declared, GArray *positions)
{
    g_autofree char *name = g_strconcat(declared->name, STAN_UNCONSTRAINED_SUFFIX, NULL);
    g_autoptr(GArray) shape = g_array_new(FALSE, FALSE, sizeof(size_t));
    g_array_append_vals(shape, &declared->length, declared->length > 1);
    add_array(schema, (Variable){.role = ROLE_PARAMETER, .place = PLACE_UNCONSTRAINED},
              &(StanVariable){name, shape, declared->length}, positions);
}

static bool add_variables(StanModel *model, const GArray *declarations, const bool *in_own_units, Schema *schema,
                          GError **error)
{
    g_autoptr(GPtrArray) variables = stan_variables_parse(model->bridge.param_names(model->bridge.model, true, true));
    g_autoptr(GHashTable) added = g_hash_table_new(NULL, NULL);
    g_autoptr(GArray) positions = g_array_new(FALSE, FALSE, sizeof(ptrdiff_t));
    if (find_variable(variables, "chain") || find_variable(variables, "draw"))
        return fail_input(error, "%s: `chain` and `draw` name dimensions of the output file; rename that variable",
                          model->section.file);
    for (guint d = 0; d < declarations->len; d++) {
        const Declaration *declared = &g_array_index(declarations, Declaration, d);
        const StanVariable *variable = in_own_units[d] ? find_variable(variables, declared->name) : NULL;
        g_hash_table_add(added, (gpointer)variable);
        if (variable)
            add_parameter(model, schema, variable, positions);
        else
            add_unconstrained(schema, declared, positions);
    }
    const StanVariable *pointwise = find_variable(variables, POINTWISE_NAME);
    if (pointwise && pointwise->positions[0] < model->parameter_count)
        pointwise = NULL;
    for (guint v = 0; v < variables->len; v++) {
        const StanVariable *variable = variables->pdata[v];
        const bool generated = variable->positions[0] >= model->computed_count;
        if (variable != pointwise && !g_hash_table_contains(added, variable))
            add_array(schema, (Variable){.role = ROLE_DERIVED, .generated = generated}, variable, positions);
    }
    if (pointwise)
        add_array(schema, (Variable){.role = ROLE_STATISTIC, .place = PLACE_POINTWISE, .generated = true}, pointwise,
                  positions);
    schema_add(schema, &(Variable){.name = "target", .role = ROLE_STATISTIC});
    model->positions = (ptrdiff_t *)(void *)g_array_free(g_steal_pointer(&positions), FALSE);
    return true;
}

static size_t count_names(const char *names)
{
    size_t count = *names != '\0';
    for (; *names; names++)
        count += *names == ',';
    return count;
}

static void allocate(StanModel *model)
{
    const Bridge *bridge = &model->bridge;
    model->dim = count_names(bridge->param_unc_names(bridge->model));
    model->parameter_count = count_names(bridge->param_names(bridge->model, false, false));
    model->computed_count = count_names(bridge->param_names(bridge->model, true, false));
    model->value_count = count_names(bridge->param_names(bridge->model, true, true));
    model->transforms = g_new0(Transform, model->dim);
    model->unconstrained = g_new0(Unconstrained, model->dim);
    model->init = model->section.init ? dense_new(model->dim) : NULL;
    model->x = dense_new(model->dim);
    model->x_gradient = dense_new(model->dim);
    model->values = dense_new(model->value_count);
}

bool stan_lay_out(StanModel *model, const Team *team, Schema *schema, GError **error)
{
    const Bridge *bridge = &model->bridge;
    allocate(model);
    if (!model->dim)
        return fail_input(error, "%s has no parameter to sample", model->section.file);
    g_autoptr(GArray) declarations = stan_declarations_parse(bridge->param_unc_names(bridge->model));
    g_autofree bool *in_own_units = g_new0(bool, declarations->len);
    if (team->rank == 0) {
        bridge_set_printing(bridge, false);
        study(model, declarations, in_own_units, error);
        bridge_set_printing(bridge, true);
    }
    if (!team->agree(team, error))
        return false;
    team->broadcast(team, in_own_units, declarations->len * sizeof *in_own_units);
    team->broadcast(team, model->transforms, model->dim * sizeof *model->transforms);
    if (model->init)
        team->broadcast(team, model->init, model->dim * sizeof *model->init);
    return add_variables(model, declarations, in_own_units, schema, error);
}
