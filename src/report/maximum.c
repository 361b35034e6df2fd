#include "report/maximum.h"

#include <inttypes.h>

#include "base/log.h"
#include "draws/digits.h"
#include "draws/notes.h"
#include "maximize/slice.h"
#include "report/estimate_json.h"
#include "report/grid.h"
#include "table/covmat.h"

/* Twice the fall of a profile at the ends of its intervals, by Wilks's theorem. */
static const struct {
    const char *key, *label;
    double threshold;
} LEVELS[] = {{"interval68", "68%", 1}, {"interval95", "95%", 3.841458820694124}};

static const char *objective(const Maximum *maximum)
{
    return maximum->likelihood_only ? "likelihood" : "posterior";
}

static const char *name_of(const Maximum *maximum, size_t column)
{
    return maximum->target->schema->columns[column].name;
}

/* "lower", "upper" or NULL. */
static const char *bound_of(const Maximum *maximum, size_t column)
{
    if (column >= maximum->target->dim || !maximum->on_bound[column])
        return NULL;
    const Column *described = &maximum->target->schema->columns[column];
    double bound = 0;
    gap_to_bound(described, maximum->row[column], &bound);
    return bound == described->lower ? "lower" : "upper";
}

static double error_of(const Maximum *maximum, size_t column)
{
    return maximum->newton.errors && !bound_of(maximum, column) ? maximum->newton.errors[column] : NAN;
}

static void note_errors(GPtrArray *notes, const Maximum *maximum)
{
    const char *culprit = name_of(maximum, maximum->newton.culprit), *advice = "--profile gives intervals";
    size_t on_bounds = 0;
    for (size_t i = 0; i < maximum->target->dim; i++)
        on_bounds += maximum->on_bound[i];
    if (on_bounds)
        notes_add(notes,
                  "A parameter on a bound has no error, and the other errors are for it held there; %s that "
                  "let it move.",
                  advice);
    if (maximum->newton.status == NEWTON_TOO_LARGE)
        notes_add(notes, "No errors: the Hessian is taken for at most %d parameters.", NEWTON_MOST_PARAMETERS);
    else if (maximum->newton.status == NEWTON_WALLED)
        notes_add(notes,
                  "No errors: the maximum lies against a constraint, or an edge beyond which the likelihood is "
                  "zero; %s.",
                  advice);
    else if (maximum->newton.status == NEWTON_FLAT)
        notes_add(notes,
                  "No errors: the %s does not fall along a direction that involves %s, so other points fit as "
                  "well as this one.",
                  objective(maximum), culprit);
    else if (maximum->newton.status == NEWTON_ROUGH)
        notes_add(notes, "No errors: the %s has a kink or noise along %s; %s.", objective(maximum), culprit, advice);
}

static void note_profile(GPtrArray *notes, const Maximum *maximum)
{
    size_t unsettled = 0;
    for (unsigned s = 0; s < maximum->profile.stations->len; s++) {
        const Top *top = &profile_station(&maximum->profile, s)->top;
        unsettled += top->point && !top->converged;
    }
    if (unsettled)
        notes_add(notes, "The climb did not converge at %zu of the profile's values, which may lie too low.",
                  unsettled);
}

GPtrArray *maximum_notes(const Maximum *maximum)
{
    GPtrArray *notes = g_ptr_array_new_with_free_func(g_free);
    if (maximum->spike >= 0)
        notes_add(notes,
                  "There is no maximum: the %s rises without limit, in a spike along %s. That happens when a scale "
                  "can shrink to zero, as in a centred hierarchical model or a mixture, or when a prior is infinite "
                  "at its bound.",
                  objective(maximum), name_of(maximum, maximum->spike));
    else if (!maximum->top.converged)
        notes_add(notes,
                  "Not converged: this is the highest point found, but the %s was still rising. It may have no "
                  "maximum, as with a centred hierarchical model or an improper prior.",
                  objective(maximum));
    if (!maximum->top.converged)
        return notes;
    note_errors(notes, maximum);
    if (maximum->others->len)
        notes_add(notes, "The search also ended at %u lower maxim%s; the highest is lower by %.4g in the log %s.",
                  maximum->others->len, maximum->others->len == 1 ? "um" : "a",
                  maximum->top.log_density - g_array_index(maximum->others, Top, 0).log_density, objective(maximum));
    if (maximum->top.jitter > 1e-3)
        notes_add(notes, "The log likelihood has noise of about %.1g, which limits these figures.",
                  maximum->top.jitter);
    int64_t failed = 0;
    for (int outcome = OUTCOME_NAN; outcome < OUTCOME_COUNT; outcome++)
        failed += maximum->tally.outcomes[outcome];
    if (failed)
        notes_add(notes, "The likelihood gave NaN or failed at %" PRId64 " points, which were rejected.", failed);
    if (maximum->profile.stations)
        note_profile(notes, maximum);
    return notes;
}

static void print_quantities(const Maximum *maximum, FILE *out)
{
    Grid *grid = grid_new((const char *const[]){"name", "value", "error", NULL});
    for (size_t c = 0; c < schema_columns_through(maximum->target->schema, ROLE_DERIVED); c++) {
        const double value = maximum->row[c], error = error_of(maximum, c);
        /* A digit more than the error needs, since a best fit is often typed into something else. */
        const Digits digits = digits_for(value, error / 10);
        grid_take(grid, g_strdup(name_of(maximum, c)));
        grid_take(grid, digits_format(digits, value));
        grid_take(grid, bound_of(maximum, c) ? g_strconcat(bound_of(maximum, c), " bound", NULL)
                                             : digits_format(digits, error));
    }
    grid_print_section(grid, out);
}

static void print_terms(const Maximum *maximum, FILE *out)
{
    const Schema *schema = maximum->target->schema;
    Grid *grid = grid_new((const char *const[]){"term", "value", "-2 * value", NULL});
    for (size_t c = schema_columns_through(schema, ROLE_DERIVED); c <= schema->column_count; c++) {
        const bool is_total = c == schema->column_count;
        const double value = is_total ? point_log_density(maximum->top.point) : maximum->row[c];
        grid_take(grid, g_strdup(is_total ? "log_posterior" : name_of(maximum, c)));
        grid_take(grid, format_fixed(value, 4));
        grid_take(grid, format_fixed(0 - 2 * value, 4));
    }
    grid_print_section(grid, out);
}

static double delta_chi2(const Maximum *maximum, const Top *top)
{
    return top->point ? 2 * fmax(0, maximum->top.log_density - top->log_density) : NAN;
}

static void print_profile(const Maximum *maximum, FILE *out)
{
    const Profile *profile = &maximum->profile;
    const size_t count = profile->stations->len;
    const double span = profile_station(profile, count - 1)->value - profile_station(profile, 0)->value;
    const Digits digits = digits_for(maximum->row[profile->column], span / (double)count / 10);
    fprintf(out, "\nProfile %s\n", objective(maximum));
    Grid *grid = grid_new((const char *const[]){name_of(maximum, profile->column), "delta chi2", NULL});
    for (size_t s = 0; s < count; s++) {
        grid_take(grid, digits_format(digits, profile_station(profile, s)->value));
        grid_take(grid, format_fixed(delta_chi2(maximum, &profile_station(profile, s)->top), 4));
    }
    grid_print_section(grid, out);
    fputc('\n', out);
    for (size_t level = 0; level < G_N_ELEMENTS(LEVELS); level++) {
        double ends[2];
        profile_interval(profile, maximum->top.log_density, LEVELS[level].threshold, ends);
        g_autofree char *lower = digits_format(digits, ends[0]), *upper = digits_format(digits, ends[1]);
        fprintf(out, "%s (delta chi2 < %.3g): ", LEVELS[level].label, LEVELS[level].threshold);
        if (isnan(ends[0]) && isnan(ends[1]))
            fputs("no limit within this range\n", out);
        else if (isnan(ends[0]) || isnan(ends[1]))
            fprintf(out, "%s %c %s\n", name_of(maximum, profile->column), isnan(ends[0]) ? '<' : '>',
                    isnan(ends[0]) ? upper : lower);
        else
            fprintf(out, "%s < %s < %s\n", lower, name_of(maximum, profile->column), upper);
    }
}

void maximum_print(const Maximum *maximum, const GPtrArray *notes, FILE *out)
{
    g_autofree char *search = maximum->populations
                                  ? g_strdup_printf("a global search with %zu populations", maximum->populations)
                                  : g_strdup_printf("%zu start%s", maximum->starts, plural((double)maximum->starts));
    fprintf(out, "%s %s, from %s and %" PRId64 " calls (seed %" PRIu64 ")\n",
            maximum->top.converged ? "Maximum" : "Highest point of the", objective(maximum), search,
            tally_calls(&maximum->tally), maximum->seed);
    print_quantities(maximum, out);
    print_terms(maximum, out);
    if (maximum->profile.stations)
        print_profile(maximum, out);
    for (unsigned n = 0; n < notes->len; n++) {
        fputs(n ? "" : "\n", out);
        print_paragraph("", notes->pdata[n], out);
    }
}

static void set_densities(json_t *object, const Point *point)
{
    json_set_number(object, "log_posterior", point ? point_log_density(point) : NAN);
    json_set_number(object, "log_likelihood", point ? point->log_likelihood : NAN);
    json_set_number(object, "chi2", point ? -2 * point->log_likelihood : NAN);
}

static json_t *top_json(const Maximum *maximum, const Top *top)
{
    json_t *values = top->point ? json_object() : json_null();
    for (size_t i = 0; top->point && i < maximum->target->dim; i++)
        json_set_number(values, name_of(maximum, i), top->point->theta[i]);
    json_t *object = json_pack("{s:b, s:o}", "converged", top->converged, "parameters", values);
    json_set_number(object, "delta_chi2", delta_chi2(maximum, top));
    set_densities(object, top->point);
    return object;
}

static json_t *profile_json(const Maximum *maximum)
{
    const Profile *profile = &maximum->profile;
    json_t *points = json_array();
    for (unsigned s = 0; s < profile->stations->len; s++) {
        json_t *point = top_json(maximum, &profile_station(profile, s)->top);
        json_set_number(point, "value", profile_station(profile, s)->value);
        json_array_append_new(points, point);
    }
    json_t *object = json_pack("{s:s, s:o}", "name", name_of(maximum, profile->column), "points", points);
    for (size_t level = 0; level < G_N_ELEMENTS(LEVELS); level++) {
        double ends[2];
        profile_interval(profile, maximum->top.log_density, LEVELS[level].threshold, ends);
        json_object_set_new(object, LEVELS[level].key, json_numbers(ends, 2));
    }
    return object;
}

json_t *maximum_json(const Maximum *maximum, const GPtrArray *notes)
{
    const Schema *schema = maximum->target->schema;
    const size_t quantities = schema_columns_through(schema, ROLE_DERIVED);
    json_t *parameters = json_object(), *terms = json_object(), *others = json_array();
    for (size_t c = 0; c < quantities; c++)
        json_object_set_new(parameters, name_of(maximum, c),
                            json_pack("{s:o, s:o, s:s?}", "value", json_from_double(maximum->row[c]), "error",
                                      json_from_double(error_of(maximum, c)), "bound", bound_of(maximum, c)));
    for (size_t c = quantities; c < schema->column_count; c++)
        json_set_number(terms, name_of(maximum, c), maximum->row[c]);
    for (unsigned t = 0; t < maximum->others->len; t++)
        json_array_append_new(others, top_json(maximum, &g_array_index(maximum->others, Top, t)));
    json_t *object =
        json_pack("{s:s, s:b, s:I, s:I, s:I, s:o, s:o, s:o, s:o}", "objective", objective(maximum), "converged",
                  maximum->top.converged, "seed", (json_int_t)maximum->seed, "starts", (json_int_t)maximum->starts,
                  "calls", (json_int_t)tally_calls(&maximum->tally), "parameters", parameters, "terms", terms,
                  "other_maxima", others, "notes", json_sentences(notes));
    json_object_set_new(object, "search", json_string(maximum->populations ? "global" : "local"));
    set_densities(object, maximum->top.point);
    if (maximum->profile.stations)
        json_object_set_new(object, "profile", profile_json(maximum));
    return object;
}

bool maximum_write_covmat(const Maximum *maximum, const char *path, GError **error)
{
    g_autoptr(Subspace) subspace = subspace_new(maximum->target, SPACE_NATURAL, maximum->row, maximum->on_bound);
    g_autofree double *matrix = subspace_take_matrix(subspace, maximum->newton.covariance);
    g_autofree char **names = g_new0(char *, subspace->dim + 1);
    for (size_t i = 0; i < subspace->dim; i++)
        names[i] = maximum->target->schema->columns[subspace->members[i]].name;
    return covmat_write(&(Covmat){subspace->dim, names, matrix}, path, error);
}
