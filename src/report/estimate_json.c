#include "report/estimate_json.h"

void json_set_number(json_t *object, const char *key, double value)
{
    json_object_set_new(object, key, json_from_double(value));
}

json_t *json_numbers(const double *numbers, size_t count)
{
    json_t *array = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(array, json_from_double(numbers[i]));
    return array;
}

json_t *json_sentences(const GPtrArray *notes)
{
    json_t *array = json_array();
    for (size_t i = 0; i < notes->len; i++)
        json_array_append_new(array, json_string(notes->pdata[i]));
    return array;
}

json_t *json_estimate(double value, double error)
{
    return json_pack("{s:o, s:o}", "value", json_from_double(value), "error", json_from_double(error));
}

double json_figure(const json_t *object, const char *key, const char *part)
{
    return json_to_double(json_object_get(json_object_get(object, key), part));
}

void json_set_diagnostics(json_t *object, const Estimate *estimate)
{
    json_set_number(object, "rhat", estimate->rhat);
    json_set_number(object, "ess_bulk", estimate->ess_bulk);
    json_set_number(object, "ess_tail", estimate->ess_tail);
    json_object_set_new(object, "stuck", json_boolean(estimate->stuck));
}

void json_set_origin(json_t *object, const Samples *samples, const GPtrArray *notes)
{
    json_object_set_new(object, "state", samples->state ? json_string(samples->state) : json_null());
    json_object_set_new(object, "chains", json_integer(samples->chains));
    json_object_set_new(object, "draws", json_integer((json_int_t)samples_even_length(samples)));
    json_object_set_new(object, "notes", json_sentences(notes));
}

void json_print_new(json_t *object, FILE *out)
{
    json_dumpf(object, out, JSON_INDENT(2));
    fputc('\n', out);
    json_decref(object);
}
