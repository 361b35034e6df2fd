#pragma once

/* "0.4 s", "12 min", "3.5 h" or "2.1 days", to be freed with g_free. */
char *duration_format(double seconds);
