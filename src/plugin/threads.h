#pragma once

/* A warning if the environment asks for more threads than the cores that this process may use; else NULL. Free it with
 * g_free. */
char *threads_warning(void);
