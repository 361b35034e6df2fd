#pragma once

#include <glib.h>

/* g_free of each pointer. All are read before any is freed, so a struct may follow its own members. */
#define FREE_ALL(...)                                                                                                  \
    do {                                                                                                               \
        void *const owned_[] = {__VA_ARGS__};                                                                          \
        for (size_t o_ = 0; o_ < G_N_ELEMENTS(owned_); o_++)                                                           \
            g_free(owned_[o_]);                                                                                        \
    } while (0)
