#pragma once

#include <glib.h>

/* Seconds from an arbitrary origin. Draws must never depend on it. */
static inline double clock_seconds(void)
{
    return 1e-6 * (double)g_get_monotonic_time();
}

/* "0.4 s", "12 min", "3.5 h" or "2.1 days", to be freed with g_free. */
char *duration_format(double seconds);
