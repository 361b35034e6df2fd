/* A summary for programs: JSON and CSV, with every digit. */
#include "report/estimate_json.h"
#include "report/fields.h"
#include "report/summary_table.h"

static double limit_if(const Credible *credible, Quote quote)
{
    return credible->quote == quote ? credible->limit : NAN;
}

static json_t *credible_to_json(const Credible *credible, double level)
{
    json_t *object = json_pack("{s:f}", "level", level);
    json_object_set_new(object, "equal_tailed", json_numbers(credible->equal_tailed, 2));
    json_object_set_new(object, "hdi", json_numbers(credible->highest_density, 2));
    json_set_number(object, "lower_limit", limit_if(credible, QUOTE_LOWER_LIMIT));
    json_set_number(object, "upper_limit", limit_if(credible, QUOTE_UPPER_LIMIT));
    json_object_set_new(object, "constrained", json_boolean(credible->quote != QUOTE_NOTHING));
    return object;
}

static json_t *marginal_to_json(const Summary *summary, size_t column)
{
    const Marginal *marginal = &summary->marginals[column];
    json_t *object = json_object(), *intervals = json_array();
    json_set_number(object, "mean", if_located(&marginal->estimate, marginal->estimate.mean));
    json_set_number(object, "sd", if_located(&marginal->estimate, marginal->estimate.sd));
    json_set_number(object, "median", if_located(&marginal->estimate, marginal->estimate.median));
    json_set_number(object, "best", marginal->best);
    json_set_number(object, "mcse", if_located(&marginal->estimate, marginal->estimate.mcse));
    json_set_diagnostics(object, &marginal->estimate);
    json_object_set_new(object, "derived",
                        json_boolean(schema_variable_of(summary->samples->schema, column)->role == ROLE_DERIVED));
    for (size_t l = 0; l < summary->level_count; l++)
        json_array_append_new(intervals, credible_to_json(&marginal->credible[l], summary->levels[l]));
    json_object_set_new(object, "intervals", intervals);
    return object;
}

static json_t *correlation_to_json(const Summary *summary)
{
    json_t *names = json_array(), *matrix = json_array();
    for (size_t i = 0; i < summary->correlated; i++) {
        json_array_append_new(names, json_string(summary->samples->schema->columns[i].name));
        json_array_append_new(matrix,
                              json_numbers(summary->correlation + i * summary->correlated, summary->correlated));
    }
    return json_pack("{s:o, s:o}", "names", names, "matrix", matrix);
}

static json_t *summary_to_json(const Summary *summary)
{
    const Samples *samples = summary->samples;
    json_t *object = json_pack("{s:b}", "converged", summary->converged);
    json_set_origin(object, samples, summary->notes);
    json_t *evidence = json_pack("{s:n, s:n}", "value", "error"), *parameters = json_object();
    json_object_update(evidence, json_object_get(samples->record, "log_evidence"));
    json_object_set_new(object, "log_evidence", evidence);
    json_set_number(object, "best_lp", summary->best_lp);
    for (size_t c = 0; c < samples->quantities; c++)
        json_object_set_new(parameters, samples->schema->columns[c].name, marginal_to_json(summary, c));
    json_object_set_new(object, "parameters", parameters);
    json_object_set_new(object, "correlation", correlation_to_json(summary));
    for (const char *const *key = (const char *[]){"modes", "rejected", NULL}; *key; key++) {
        json_t *value = json_object_get(samples->record, *key);
        json_object_set(object, *key, value ? value : json_null());
    }
    return object;
}

json_t *summary_table_to_json(const SummaryTable *table)
{
    if (table->summaries->len == 1)
        return summary_to_json(table->summaries->pdata[0]);
    json_t *runs = json_array();
    for (guint r = 0; r < table->summaries->len; r++) {
        const Summary *summary = table->summaries->pdata[r];
        json_t *run = json_pack("{s:s}", "run", summary->samples->name);
        g_autoptr(json_t) rest = summary_to_json(summary);
        json_object_update(run, rest);
        json_array_append_new(runs, run);
    }
    return json_pack("{s:o}", "runs", runs);
}

/* An undefined figure is an empty field. */
static void append_numbers(GString *line, const double *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        char field[FIELD_NUMBER_SIZE];
        g_string_append_c(line, ',');
        if (!isnan(numbers[i]))
            g_string_append_len(line, field, field_number(field, numbers[i]) - field);
    }
}

static void print_rows(const Summary *summary, bool names_run, FILE *out)
{
    g_autoptr(GString) line = g_string_new(NULL);
    for (size_t c = 0; c < summary->samples->quantities; c++) {
        const Marginal *marginal = &summary->marginals[c];
        const Estimate *estimate = &marginal->estimate;
        g_string_truncate(line, 0);
        if (names_run) {
            field_append_text(line, summary->samples->name);
            g_string_append_c(line, ',');
        }
        field_append_text(line, summary->samples->schema->columns[c].name);
        const double figures[] = {if_located(estimate, estimate->mean),
                                  if_located(estimate, estimate->sd),
                                  if_located(estimate, estimate->median),
                                  marginal->best,
                                  if_located(estimate, estimate->mcse),
                                  estimate->rhat,
                                  estimate->ess_bulk,
                                  estimate->ess_tail};
        append_numbers(line, figures, G_N_ELEMENTS(figures));
        for (const Credible *credible = marginal->credible; credible < marginal->credible + summary->level_count;
             credible++) {
            append_numbers(line, credible->equal_tailed, 2);
            append_numbers(line, credible->highest_density, 2);
            append_numbers(line,
                           (double[]){limit_if(credible, QUOTE_LOWER_LIMIT), limit_if(credible, QUOTE_UPPER_LIMIT)}, 2);
        }
        fprintf(out, "%s\n", line->str);
    }
}

void summary_table_print_csv(const SummaryTable *table, FILE *out)
{
    const Summary *summary = table->summaries->pdata[0];
    const bool several = table->summaries->len > 1;
    g_autoptr(GString) line = g_string_new("name,mean,sd,median,best,mcse,rhat,ess_bulk,ess_tail");
    const char *const ends[] = {"lower", "upper", "hdi_lower", "hdi_upper", "lower_limit", "upper_limit"};
    for (size_t l = 0; l < summary->level_count; l++)
        for (size_t e = 0; e < G_N_ELEMENTS(ends); e++)
            g_string_append_printf(line, ",%s_%.10g", ends[e], 100 * summary->levels[l]);
    fprintf(out, "%s%s\n", several ? "run," : "", line->str);
    for (guint r = 0; r < table->summaries->len; r++)
        print_rows(table->summaries->pdata[r], several, out);
}
