#include "base/clock.h"

#include <glib.h>

char *duration_format(double seconds)
{
    const double minute = 60, hour = 3600, day = 86400;
    if (seconds < 100)
        return g_strdup_printf("%.*f s", seconds < 10, seconds);
    if (seconds < 100 * minute)
        return g_strdup_printf("%.0f min", seconds / minute);
    return seconds < 2 * day ? g_strdup_printf("%.1f h", seconds / hour) : g_strdup_printf("%.1f days", seconds / day);
}
