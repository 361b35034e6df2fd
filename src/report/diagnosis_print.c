#include "draws/digits.h"
#include "draws/notes.h"
#include "report/diagnosis.h"
#include "report/estimate_json.h"

#define GEWEKE_LIMIT 1.96 /* which 5% of settled chains pass beyond */

static void add_quantity_row(Grid *grid, const Column *column, const QuantityTests *tests, int chains)
{
    int tested = 0, beyond = 0;
    double longest = NAN;
    for (const ChainTests *chain = tests->chains; chain < tests->chains + chains; chain++) {
        tested += !isnan(chain->geweke);
        beyond += fabs(chain->geweke) > GEWEKE_LIMIT;
        longest = fmax(longest, chain->raftery_lewis.total);
    }
    grid_take(grid, g_strdup(column->name));
    grid_take(grid, format_rhat(tests->estimate.rhat));
    grid_take(grid, format_rhat(tests->psrf.estimate));
    grid_take(grid, format_rhat(tests->psrf.upper));
    grid_take(grid, format_ess(&tests->estimate, tests->estimate.ess_bulk));
    grid_take(grid, format_ess(&tests->estimate, tests->estimate.ess_tail));
    grid_take(grid, format_fixed(tests->autocorrelation_time, 1));
    grid_take(grid, tested ? g_strdup_printf("%d of %d", beyond, tested) : g_strdup("-"));
    grid_take(grid, format_fixed(longest, 0));
}

Grid *diagnosis_quantities_grid(const Diagnosis *diagnosis)
{
    const Samples *samples = diagnosis->samples;
    Grid *grid = grid_new((const char *[]){"", "R-hat", "PSRF", "upper", "bulk ESS", "tail ESS", "autocorr. time",
                                           "Geweke fails", "Raftery-Lewis", NULL});
    for (size_t c = 0; c < samples->quantities; c++)
        add_quantity_row(grid, &samples->schema->columns[c], &diagnosis->quantities[c], samples->chains);
    return grid;
}

Grid *diagnosis_chains_grid(const Diagnosis *diagnosis)
{
    const bool divergences = !isnan(diagnosis->chains[0].divergences);
    Grid *grid = grid_new((const char *[]){"chain", "draws", "acceptance", divergences ? "divergences" : NULL, NULL});
    for (int chain = 0; chain < diagnosis->samples->chains; chain++) {
        const ChainFacts *facts = &diagnosis->chains[chain];
        grid_take(grid, g_strdup(diagnosis->samples->chain_names[chain]));
        grid_take(grid, format_fixed(facts->draws, 0));
        grid_take(grid, format_fixed(facts->acceptance, 3));
        if (divergences)
            grid_take(grid, format_fixed(facts->divergences, 0));
    }
    return grid;
}

static void print_tests(const Diagnosis *diagnosis, FILE *out)
{
    grid_print_section(diagnosis_chains_grid(diagnosis), out);
    grid_print_section(diagnosis_quantities_grid(diagnosis), out);
    g_autofree char *r_minus_1 = format_error(diagnosis->r_minus_1);
    fprintf(out, "\nR-1 = %s\n\n", isnan(diagnosis->r_minus_1) ? "undefined" : r_minus_1);
    g_autofree char *legend = g_strdup_printf(
        "PSRF is the classic Gelman-Rubin factor, with its upper limit. Geweke counts the chains with |z| > %g, as one "
        "in twenty has by chance. Raftery-Lewis is the most draws that a lone chain would need to place the 2.5%% "
        "quantile; it takes %.0f draws to estimate.",
        GEWEKE_LIMIT, raftery_lewis(NULL, 0).minimum);
    print_paragraph("", legend, out);
}

void diagnosis_print_text(const Diagnosis *diagnosis, FILE *out)
{
    const Samples *samples = diagnosis->samples;
    g_autofree char *heading = describe_samples(samples);
    print_paragraph("", heading, out);
    g_autoptr(GPtrArray) notes = notes_gather(samples);
    for (size_t i = 0; i < notes->len; i++)
        print_paragraph("- ", notes->pdata[i], out);
    if (samples->rows[DRAWS_POSTERIOR].count)
        print_tests(diagnosis, out);
    fputc('\n', out);
    print_paragraph("", diagnosis->verdict.headline, out);
    for (size_t i = 0; i < diagnosis->verdict.finding_count; i++) {
        print_paragraph("- ", diagnosis->verdict.findings[i].problem, out);
        print_paragraph("  ", diagnosis->verdict.findings[i].advice, out);
    }
}

static json_t *count_to_json(double count)
{
    return fabs(count) < 0x1p53 ? json_integer((json_int_t)count) : json_null();
}

static json_t *raftery_lewis_to_json(const RafteryLewis *test)
{
    return json_pack("{s:o, s:o, s:o, s:o}", "burn_in", count_to_json(test->burn_in), "total",
                     count_to_json(test->total), "minimum", count_to_json(test->minimum), "dependence",
                     json_from_double(test->dependence));
}

static json_t *quantity_to_json(const QuantityTests *tests, int chains)
{
    json_t *object = json_object(), *gewekes = json_array(), *lengths = json_array();
    json_set_diagnostics(object, &tests->estimate);
    json_set_number(object, "psrf", tests->psrf.estimate);
    json_set_number(object, "psrf_upper", tests->psrf.upper);
    json_set_number(object, "autocorrelation_time", tests->autocorrelation_time);
    for (int chain = 0; chain < chains; chain++) {
        json_array_append_new(gewekes, json_from_double(tests->chains[chain].geweke));
        json_array_append_new(lengths, raftery_lewis_to_json(&tests->chains[chain].raftery_lewis));
    }
    json_object_set_new(object, "geweke", gewekes);
    json_object_set_new(object, "raftery_lewis", lengths);
    return object;
}

static json_t *verdict_to_json(const Verdict *verdict)
{
    json_t *findings = json_array();
    for (size_t i = 0; i < verdict->finding_count; i++) {
        const Finding *finding = &verdict->findings[i];
        json_array_append_new(findings, json_pack("{s:s, s:s, s:s}", "fault", finding->fault, "problem",
                                                  finding->problem, "advice", finding->advice));
    }
    return json_pack("{s:b, s:s, s:o}", "trusted", verdict->trusted, "headline", verdict->headline, "findings",
                     findings);
}

json_t *diagnosis_to_json(const Diagnosis *diagnosis)
{
    const Samples *samples = diagnosis->samples;
    json_t *object = json_pack("{s:o}", "verdict", verdict_to_json(&diagnosis->verdict));
    g_autoptr(GPtrArray) notes = notes_gather(samples);
    json_set_origin(object, samples, notes);
    json_set_number(object, "r_minus_1", diagnosis->r_minus_1);
    json_t *acceptance = json_array(), *divergences = json_array(), *parameters = json_object();
    for (int chain = 0; chain < samples->chains; chain++) {
        json_array_append_new(acceptance, json_from_double(diagnosis->chains[chain].acceptance));
        json_array_append_new(divergences, count_to_json(diagnosis->chains[chain].divergences));
    }
    json_object_set_new(object, "acceptance", acceptance);
    json_object_set_new(object, "divergences", divergences);
    for (size_t c = 0; c < samples->quantities; c++)
        json_object_set_new(parameters, samples->schema->columns[c].name,
                            quantity_to_json(&diagnosis->quantities[c], samples->chains));
    json_object_set_new(object, "parameters", parameters);
    return object;
}
