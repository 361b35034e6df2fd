/* Jansson, with clean-up and with numbers that may be undefined. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <math.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_t, json_decref)

/* JSON has no NaN or infinity: they become null, and null becomes NaN. */
static inline json_t *json_from_double(double value)
{
    return isfinite(value) ? json_real(value) : json_null();
}

static inline double json_to_double(const json_t *value)
{
    return json_is_number(value) ? json_number_value(value) : NAN;
}
