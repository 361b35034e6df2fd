#include "base/nearest.h"

#include <glib.h>
#include <stdbool.h>
#include <string.h>

/* Nobody mistypes a name past this length in a way that its start would not show. */
enum { COMPARED = 64 };

/* Names that share this many first letters are forms of one word, like params and parameters. */
enum { STEM = 5 };

static bool same_letter(char a, char b)
{
    return g_ascii_tolower(a) == g_ascii_tolower(b);
}

/* Insertions, deletions, replacements and swaps of neighbours (the optimal string alignment distance). */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
    guint8 cost[COMPARED + 1][COMPARED + 1];
    for (size_t i = 0; i <= a_length; i++) {
        for (size_t j = 0; j <= b_length; j++) {
            if (!i || !j) {
                cost[i][j] = i + j;
                continue;
            }
            int best = MIN(cost[i - 1][j], cost[i][j - 1]) + 1;
            best = MIN(best, cost[i - 1][j - 1] + !same_letter(a[i - 1], b[j - 1]));
            if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) && same_letter(a[i - 2], b[j - 1]))
                best = MIN(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = best;
        }
    }
    return cost[a_length][b_length];
}

const char *nearest_name(const char *name, const char *const *candidates, size_t count)
{
    const size_t length = strnlen(name, COMPARED);
    const char *nearest = NULL;
    size_t least = G_MAXSIZE;
    for (size_t i = 0; i < count; i++) {
        const size_t other = strnlen(candidates[i], COMPARED), shorter = MIN(length, other);
        const size_t distance = edit_distance(name, length, candidates[i], other);
        const bool mistyped = distance <= (MAX(length, other) + 1) / 3;
        const bool abbreviated = shorter >= 3 && g_ascii_strncasecmp(name, candidates[i], MIN(shorter, STEM)) == 0;
        if ((mistyped || abbreviated) && distance < least) {
            nearest = candidates[i];
            least = distance;
        }
    }
    return nearest;
}

char *nearest_advice(const char *name, const char *const *candidates)
{
    const char *nearest = nearest_name(name, candidates, g_strv_length((char **)candidates));
    if (nearest)
        return g_strdup_printf("did you mean `%s`?", nearest);
    g_autofree char *all = g_strjoinv(", ", (char **)candidates);
    return g_strdup_printf("the choices are %s", all);
}
