#include "table/internal.h"

#include <string.h>

#include "config/number.h"

/* Like 12,345: one to three digits that do not begin with 0, the mark, and three more. */
static bool could_be_thousands(const Cell *cell, const char *mark)
{
    const char *first = cell->text;
    while (first < mark && !g_ascii_isdigit(*first))
        first++;
    return first < mark && mark - first <= 3 && *first != '0' && cell->text + cell->length - mark == 4 &&
           g_ascii_isdigit(mark[1]) && g_ascii_isdigit(mark[2]);
}

static inline bool read_with(Mark *mark, char character, const Cell *cell, size_t line, double *number)
{
    if (!number_parse(cell->text, cell->length, character, number))
        return false;
    const char *found = mark->decimal ? NULL : memchr(cell->text, character, cell->length);
    if (!found)
        return true;
    if (!mark->line) {
        mark->line = line;
        memcpy(mark->example, cell->text, MIN(cell->length, sizeof mark->example - 1));
    }
    mark->decimal = !could_be_thousands(cell, found);
    return true;
}

bool marks_read(Marks *marks, const Cell *cell, size_t line, double *number)
{
    return read_with(&marks->point, '.', cell, line, number) || read_with(&marks->comma, ',', cell, line, number);
}

void marks_merge(Marks *file, const Marks *column)
{
    file->point.decimal |= column->point.decimal;
    file->comma.decimal |= column->comma.decimal;
}

char *marks_doubt(const Marks *column, const Marks *file, char delimiter)
{
    static const char remedy[] = "save the file with decimal points and no thousands separators";
    const Mark *point = &column->point, *comma = &column->comma;
    if (point->line && comma->line)
        return g_strdup_printf("line %zu: `%s` has a comma but `%s` on line %zu has a point; %s", comma->line,
                               comma->example, point->example, point->line, remedy);
    const bool commas_expected = (delimiter == ';' || file->comma.decimal) && !file->point.decimal;
    if (comma->line && !comma->decimal && !commas_expected)
        return g_strdup_printf("line %zu: the comma in `%s` could mark decimals or thousands; %s", comma->line,
                               comma->example, remedy);
    if (point->line && !point->decimal && file->comma.decimal)
        return g_strdup_printf("line %zu: among decimal commas, the point in `%s` could mark decimals or thousands; %s",
                               point->line, point->example, remedy);
    if (point->line && delimiter == ';' && !file->point.decimal)
        return g_strdup_printf("line %zu: between semicolons, the point in `%s` could mark decimals or thousands; %s, "
                               "and with commas or tabs between the cells",
                               point->line, point->example, remedy);
    return NULL;
}
