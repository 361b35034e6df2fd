#include "table/records.h"

#include <csv.h>
#include <math.h>
#include <string.h>

#include "config/number.h"

/* libcsv grows its buffer by a fixed step, so the limit keeps a quote that never closes from taking quadratic time. */
enum { QUOTED_BUFFER_STEP = 1000, QUOTED_RECORD_LIMIT = 1 << 20 };

Records records_open(Place place, char delimiter)
{
    return (Records){.delimiter = delimiter, .next = place, .unquoted = g_string_chunk_new(QUOTED_BUFFER_STEP)};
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

/* Most quotes hide no delimiter, line end or other quote, and need no parser. False if these are not of that kind. */
static bool strip_plain_quotes(Records *records)
{
    const size_t count = records->count;
    records->count = 0;
    for (const Cell *cell = records->cells; records->count < count; cell++) {
        const char *end = cell->text + cell->length;
        if (!cell->length || *cell->text != '"')
            records->count++;
        else if (memchr(cell->text + 1, '"', cell->length - 1) == end - 1)
            add_cell(records, cell->text + 1, end - 1, true);
        else
            return false;
    }
    return true;
}

typedef struct {
    Records *records;
    struct csv_parser parser;
    const char *cell_start; /* in the text */
    bool ended;
} QuotedRecord;

static void take_quoted_cell(void *text, size_t length, void *context)
{
    QuotedRecord *record = context;
    Records *records = record->records;
    if (!text && records->delimiter == DELIMITER_BLANKS)
        return;
    const char *copy = g_string_chunk_insert_len(records->unquoted, text ? text : "", length);
    add_cell(records, copy, copy + length, record->cell_start[strspn(record->cell_start, " \t")] == '"');
}

static void end_quoted_record(int terminator G_GNUC_UNUSED, void *record)
{
    ((QuotedRecord *)record)->ended = true;
}

/* Returns the record's end. libcsv gets the text up to one separator at a time, which keeps it to this record, tells
 * which cells had quotes, and lets a tab stand for a space. */
static const char *split_quoted(Records *records, const char *start)
{
    const bool blanks = records->delimiter == DELIMITER_BLANKS;
    const char separators[] = {'\n', records->delimiter, blanks ? '\t' : '\0', '\0'};
    QuotedRecord record = {.records = records, .cell_start = start};
    csv_init(&record.parser, CSV_EMPTY_IS_NULL);
    csv_set_blk_size(&record.parser, QUOTED_BUFFER_STEP);
    csv_set_delim(&record.parser, records->delimiter == DELIMITER_NONE ? '\0' : records->delimiter);
    g_string_chunk_clear(records->unquoted);

    const char *at = start;
    for (size_t quotes = 0; at - start < QUOTED_RECORD_LIMIT; at++) {
        const size_t length = strcspn(at, separators), cells = records->count;
        const char separator = !at[length] ? '\n' : blanks && at[length] == '\t' ? ' ' : at[length];
        csv_parse(&record.parser, at, length, take_quoted_cell, end_quoted_record, &record);
        csv_parse(&record.parser, &separator, 1, take_quoted_cell, end_quoted_record, &record);
        for (const char *end = at + length; at < end; at++)
            quotes += *at == '"';
        if (records->count > cells) {
            /* A stray quote would otherwise swallow the rows up to the next quoted cell. */
            records->bad_quotes |= records->cells[cells].quoted && quotes % 2;
            record.cell_start = at + 1;
            quotes = 0;
        }
        if (record.ended || !*at)
            break;
        records->next.line += *at == '\n';
    }
    records->bad_quotes |= !record.ended;
    csv_free(&record.parser);
    return strchrnul(at, '\n');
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
    const bool quotes = memchr(start, '"', end - start);
    if (records->delimiter == DELIMITER_BLANKS)
        split_at_blanks(records, start, end);
    else
        split_at_delimiter(records, start, end);
    if (quotes && !strip_plain_quotes(records)) {
        records->count = 0;
        end = split_quoted(records, start);
    }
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
        records->next = (Place){end + (*end == '\n'), records->next.line + 1};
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
