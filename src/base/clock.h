#pragma once

#include <glib.h>

/* Seconds from an arbitrary origin. Draws must never depend on it. */
static inline double clock_seconds(void)
{
    return 1e-6 * (double)g_get_monotonic_time();
}
