#include "table/records.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "config/number.h"

Records records_open(TextPlace place, char delimiter)
{
    return (Records){.delimiter = delimiter, .next = place, .unquoted = g_string_chunk_new(BUFSIZ)};
}

void records_close(Records *records)
{
    g_free(records->cells);
    g_string_chunk_free(records->unquoted);
}

static inline bool is_blank(char c)
{
    return c == ' ' || c == '\t';
}

static inline void add_cell(Records *records, const char *start, const char *end, bool quoted)
{
    while (start < end && is_blank(*start))
        start++;
    while (start < end && is_blank(end[-1]))
        end--;
    if (records->count == records->capacity) {
        records->capacity = 2 * records->capacity + 16;
        records->cells = g_renew(Cell, records->cells, records->capacity);
    }
    records->cells[records->count++] = (Cell){start, end - start, quoted};
}

static void split_at_blanks(Records *records, const char *at, const char *end)
{
    while (at < end && (*at != '#' || !line_is_comment(at))) {
        const size_t length = strcspn(at, " \t\n");
        if (length)
            add_cell(records, at, at + length, false);
        at += length + 1;
    }
}

static void split_at_delimiter(Records *records, const char *at, const char *end)
{
    for (const char *stop; (stop = memchr(at, records->delimiter, end - at)); at = stop + 1)
        add_cell(records, at, stop, false);
    add_cell(records, at, end, false);
}

static const char *skip_padding(const Records *records, const char *at)
{
    while (is_blank(*at) && *at != records->delimiter)
        at++;
    return at;
}

/* Adds the cell that opens with the quote at `open`, and returns the separator after it. Within it, "" is one quote. */
static const char *add_quoted_cell(Records *records, const char *open, const char *separators)
{
    const char *close = open, *end;
    size_t inner_quotes = 0;
    for (;;) {
        close = strchrnul(close + 1, '"');
        end = !*close ? close : records->delimiter == DELIMITER_BLANKS ? close + 1 : skip_padding(records, close + 1);
        if (strchr(separators, *end))
            break;
        inner_quotes += 1 + (close[1] == '"');
        close += close[1] == '"';
    }
    /* A stray quote would otherwise swallow the rows up to the next quoted cell. */
    records->bad_quotes |= !*close || inner_quotes % 2;
    for (const char *at = open; (at = memchr(at, '\n', close - at)); at++)
        records->next.line++;
    if (!inner_quotes) {
        add_cell(records, open + 1, close, true);
        return end;
    }
    char *copy = g_string_chunk_insert_len(records->unquoted, open, close - open), *out = copy;
    for (const char *at = open + 1; at < close; at += 1 + (at[0] == '"' && at[1] == '"'))
        *out++ = *at;
    add_cell(records, copy, out, true);
    return end;
}

/* Returns the record's end, which lies on a later line if a quoted cell holds line ends. */
static const char *split_with_quotes(Records *records, const char *at)
{
    const bool blanks = records->delimiter == DELIMITER_BLANKS;
    const char separators[] = {'\n', records->delimiter, blanks ? '\t' : '\0', '\0'};
    g_string_chunk_clear(records->unquoted);
    for (;; at++) {
        const char *start = skip_padding(records, at);
        if (blanks && *start == '#' && line_is_comment(start))
            return strchrnul(start, '\n');
        at = *start == '"' ? add_quoted_cell(records, start, separators) : start + strcspn(start, separators);
        if (*start != '"' && (at > start || !blanks))
            add_cell(records, start, at, false);
        if (!*at || *at == '\n')
            return at;
    }
}

/* After anything but a number, a # may belong to the text. */
static void drop_closing_comment(Records *records)
{
    Cell *last = &records->cells[records->count - 1];
    const char *mark = last->quoted ? NULL : memchr(last->text, '#', last->length);
    if (!mark || mark == last->text || !is_blank(mark[-1]))
        return;
    Cell before = {last->text, mark - last->text, false};
    while (is_blank(before.text[before.length - 1]))
        before.length--;
    if (cell_is_number(&before))
        *last = before;
}

bool line_is_comment(const char *line)
{
    static const char *const spreadsheet_errors[] = {"#N/A",   "#DIV/0!", "#VALUE!", "#REF!",
                                                     "#NAME?", "#NUM!",   "#NULL!"};
    while (is_blank(*line))
        line++;
    for (size_t i = 0; *line == '#' && i < G_N_ELEMENTS(spreadsheet_errors); i++)
        if (strncmp(line, spreadsheet_errors[i], strlen(spreadsheet_errors[i])) == 0)
            return false;
    return *line == '#';
}

static const char *split_record(Records *records, const char *start)
{
    const char *end = strchrnul(start, '\n');
    if (line_is_comment(start))
        return end;
    if (memchr(start, '"', end - start))
        end = split_with_quotes(records, start);
    else if (records->delimiter == DELIMITER_BLANKS)
        split_at_blanks(records, start, end);
    else
        split_at_delimiter(records, start, end);
    if (records->count)
        drop_closing_comment(records);
    return end;
}

bool records_next(Records *records)
{
    while (*records->next.at) {
        records->start = records->next;
        records->count = 0;
        records->bad_quotes = false;
        const char *end = split_record(records, records->start.at);
        records->next = (TextPlace){end + (*end == '\n'), records->next.line + 1};
        /* A lone "" is how a single column shows a missing value. */
        if (records->bad_quotes || records_filled(records) || (records->count == 1 && records->cells[0].quoted))
            return true;
    }
    return false;
}

size_t records_filled(const Records *records)
{
    size_t filled = records->count;
    while (filled && !records->cells[filled - 1].length)
        filled--;
    return filled;
}

bool cell_is_one_of(const Cell *cell, const char *const *words)
{
    for (; *words; words++)
        if (strlen(*words) == cell->length && g_ascii_strncasecmp(cell->text, *words, cell->length) == 0)
            return true;
    return false;
}

bool cell_is_missing(const Cell *cell)
{
    /* "Na" and "Nan" are an element and a name, so case matters here. */
    static const char *const markers[] = {"NA",  "N/A",  "n/a",  "#N/A", "NaN", "nan",
                                          "NAN", "-nan", "NULL", "null", "<NA>"};
    for (size_t i = 0; !cell->quoted && i < G_N_ELEMENTS(markers); i++)
        if (strlen(markers[i]) == cell->length && memcmp(cell->text, markers[i], cell->length) == 0)
            return true;
    return !cell->length;
}

bool cell_is_number(const Cell *cell)
{
    double number;
    return number_parse(cell->text, cell->length, '.', &number) || number_parse(cell->text, cell->length, ',', &number);
}

bool cell_read_not_finite(const Cell *cell, double *number)
{
    if (cell_is_one_of(cell, (const char *[]){"nan", "-nan", "+nan", NULL}))
        *number = NAN;
    else if (cell_is_one_of(cell, (const char *[]){"inf", "+inf", "-inf", "infinity", "+infinity", "-infinity", NULL}))
        *number = *cell->text == '-' ? -INFINITY : INFINITY;
    else
        return false;
    return true;
}
