#include "table/internal.h"

#include <string.h>

/* Enough rows to outvote a long title, and enough text for a few of the widest rows. */
enum { SAMPLE_ROWS = 200, SAMPLE_BYTES = 4 << 20 };

enum { MOST_MISFIT = 2 };

/* A comment may be prose, so it only breaks a tie between delimiters. */
#define COMMENT_VOTE 0.01

typedef struct {
    TextPlace start, next;
    size_t count, filled; /* cells, and cells up to the last that holds anything */
    size_t present, numbers;
    bool decorative; /* units in brackets, or a rule of dashes */
    bool number_first;
    bool one_number; /* the whole line could be one, with a decimal comma */
} Row;

typedef struct {
    char delimiter;
    Row rows[SAMPLE_ROWS];
    size_t count;
    size_t width, first; /* the usual width, and the first row that has it */
} Sample;

static Row describe_row(const Records *records)
{
    Row row = {records->start, records->next, records->count + records->bad_quotes, records_filled(records),
               .decorative = true};
    row.number_first = records->count && cell_is_number(records->cells);
    row.one_number = cell_is_number(&(Cell){row.start.at, strcspn(row.start.at, "\n"), false});
    for (size_t i = 0; i < records->count; i++) {
        const Cell *cell = &records->cells[i];
        if (cell_is_missing(cell))
            continue;
        row.present++;
        double infinite;
        row.numbers += cell_is_number(cell) || cell_read_not_finite(cell, &infinite);
        row.decorative &= strchr("[(", *cell->text) || (cell->length > 1 && strspn(cell->text, "-=") >= cell->length);
        /* The blanks in "1, 2" only pad another delimiter. */
        if (records->delimiter == DELIMITER_BLANKS && !cell->quoted && strchr(",;|", cell->text[cell->length - 1]))
            row.count = 0;
    }
    row.decorative &= row.present > 0;
    return row;
}

static bool only_numbers(const Row *row)
{
    return row->numbers && row->numbers == row->present;
}

/* The rows of this width, counting those with numbers up to twice. */
static double support(const Sample *sample, size_t width)
{
    double total = 0;
    for (const Row *row = sample->rows; row < sample->rows + sample->count; row++)
        if (row->count == width)
            total += 1 + (double)row->numbers / MAX(row->present, 1);
    return total;
}

static void take_sample(Sample *sample, const char *text, char delimiter)
{
    sample->delimiter = delimiter;
    sample->count = sample->width = sample->first = 0;
    g_auto(Records) records = records_open((TextPlace){text, 1}, delimiter);
    while (sample->count < SAMPLE_ROWS && (sample->count < 3 || records.next.at - text < SAMPLE_BYTES) &&
           records_next(&records))
        sample->rows[sample->count++] = describe_row(&records);
    double best = 0;
    for (size_t i = 0; i < sample->count; i++) {
        const size_t width = sample->rows[i].count;
        const double votes = width > 1 || delimiter == DELIMITER_NONE ? support(sample, width) : 0;
        if (votes > best) {
            best = votes;
            sample->width = width;
            sample->first = i;
        }
    }
}

/* Whether the delimiter is more than something that a single column happens to contain. */
static bool splits_columns(const Sample *sample, bool needs_header)
{
    size_t begin = 0, split = 0, numbers = 0, whole_numbers = 0;
    while (begin < sample->first && !only_numbers(&sample->rows[begin]))
        begin++;
    for (size_t i = begin; i < sample->count; i++) {
        split += sample->rows[i].count > 1;
        numbers += sample->rows[i].numbers;
        whole_numbers += sample->rows[i].one_number;
    }
    const bool headed_by_one = begin > 0 && sample->rows[begin - 1].count == 1;
    const bool decimal_commas = needs_header && 2 * whole_numbers > sample->count - begin;
    const bool phrases = sample->delimiter == DELIMITER_BLANKS && !numbers;
    return sample->width && 2 * split > sample->count - begin && !(headed_by_one && (decimal_commas || phrases));
}

/* From 0 to 1: how well a comment above the rows splits, as they do, into single words. */
static double comment_agreement(const Sample *sample, const char *text)
{
    size_t most = 0;
    for (const char *line = text; line < sample->rows[sample->first].start.at; line = strchr(line, '\n') + 1) {
        if (!line_is_comment(line))
            continue;
        g_autofree char *comment = g_strndup(line, strcspn(line, "\n"));
        g_auto(Records) records = records_open((TextPlace){comment + strspn(comment, " \t#"), 1}, sample->delimiter);
        if (!records_next(&records) || describe_row(&records).count != sample->width)
            continue;
        size_t words = 0;
        for (size_t i = 0; i < records.count; i++)
            words += !memchr(records.cells[i].text, ' ', records.cells[i].length);
        most = MAX(most, words);
    }
    return (double)most / sample->width;
}

static char choose_delimiter(Sample *sample, const char *text, bool needs_header)
{
    /* On a tie the earlier wins, since the later ones also turn up inside cells. */
    static const char delimiters[] = {'\t', ';', '|', ',', DELIMITER_BLANKS};
    char chosen = DELIMITER_NONE;
    double best = 0;
    for (size_t i = 0; i < sizeof delimiters; i++) {
        take_sample(sample, text, delimiters[i]);
        if (!splits_columns(sample, needs_header))
            continue;
        const double votes = support(sample, sample->width) + COMMENT_VOTE * comment_agreement(sample, text);
        if (votes > best) {
            best = votes;
            chosen = delimiters[i];
        }
    }
    return chosen;
}

/* The first row that is surely data, because it is mostly numbers or has as many as the next. `count` if none is. */
static size_t find_data(const Sample *sample)
{
    for (size_t i = 0; i < sample->count; i++) {
        const Row *row = &sample->rows[i];
        const bool last = i + 1 == sample->count;
        const bool steady = row->numbers && (last || (row[1].count == row->count && row[1].numbers == row->numbers));
        if (only_numbers(row) || (row->number_first && 2 * row->numbers > row->present) ||
            (row->count == sample->width && steady))
            return i;
    }
    return sample->count;
}

/* Greek letters by their names, and accented ones without the accent. */
static char *spell_in_ascii(const char *text)
{
    static const char *const greek[] = {"alpha",   "beta", "gamma", "delta",  "epsilon", "zeta", "eta",
                                        "theta",   "iota", "kappa", "lambda", "mu",      "nu",   "xi",
                                        "omicron", "pi",   "rho",   "sigma",  "sigma",   "tau",  "upsilon",
                                        "phi",     "chi",  "psi",   "omega"};
    g_autoptr(GString) spelled = g_string_new(NULL);
    for (; *text; text = g_utf8_next_char(text)) {
        const gunichar c = g_utf8_get_char(text), letter = g_unichar_tolower(c) - 0x3B1;
        if (letter < G_N_ELEMENTS(greek))
            g_string_append_printf(spelled, "%c%s ",
                                   g_unichar_isupper(c) ? g_ascii_toupper(*greek[letter]) : *greek[letter],
                                   greek[letter] + 1);
        else
            g_string_append_unichar(spelled, c);
    }
    return g_str_to_ascii(spelled->str, "C");
}

char *dialect_identifier(const char *written)
{
    g_autofree char *ascii = spell_in_ascii(written);
    GString *name = g_string_new(NULL);
    bool gap = false;
    for (const char *header = ascii; *header; header++) {
        if (!g_ascii_isalnum(*header) && *header != '_') {
            gap = true;
            continue;
        }
        if (name->len ? gap && *header != '_' && name->str[name->len - 1] != '_' : g_ascii_isdigit(*header))
            g_string_append_c(name, '_');
        g_string_append_c(name, *header);
        gap = false;
    }
    return g_string_free(name, FALSE);
}

static char **split_names(const char *line, char delimiter)
{
    g_auto(Records) records = records_open((TextPlace){line, 1}, delimiter);
    const size_t count = records_next(&records) ? records.count : 0;
    char **names = g_new0(char *, count + 1);
    for (size_t i = 0; i < count; i++)
        names[i] = g_utf8_make_valid(records.cells[i].text, records.cells[i].length);
    return names;
}

/* Whether the names could head rows like `data`, but for empty cells at the end of either. */
static bool names_fit(char **names, const Row *data)
{
    size_t named = g_strv_length(names);
    const bool cover = named >= MAX(data->filled, 1);
    while (named && !*names[named - 1])
        named--;
    return cover && named && named <= data->count;
}

/* "# a, b, c" may stand above rows that blanks or tabs part, as MontePython writes it. */
static void strip_separators(char **names)
{
    for (char **name = names; *name; name++) {
        const size_t length = strlen(g_strstrip(*name));
        if (length > 1 && strchr(",;", (*name)[length - 1]))
            (*name)[length - 1] = '\0';
    }
}

/* Whether a blank inside brackets, as in "v[km / s]", was taken for a gap between names. */
static bool splits_brackets(char **names)
{
    bool open = false;
    for (char **name = names; *name; name++) {
        if (open && strpbrk(*name, ")]"))
            return true;
        open |= strpbrk(*name, "([") && !strpbrk(*name, ")]");
    }
    return false;
}

/* The names of "[z] [value at z]", or NULL if the line is not of that form. */
static char **split_bracketed(const char *line)
{
    if (!g_regex_match_simple("^\\s*(\\[[^][]*\\]\\s*)++$", line, G_REGEX_RAW, 0))
        return NULL;
    g_autofree char *valid = g_strstrip(g_utf8_make_valid(line, -1));
    valid[strlen(valid) - 1] = '\0';
    return g_regex_split_simple("\\]\\s*\\[", valid + 1, 0, 0);
}

/* The names on a line, if any way of splitting it fits the data. */
static char **read_header(const char *line, char delimiter, const Row *data)
{
    g_auto(GStrv) names = split_bracketed(line);
    if (names)
        return names_fit(names, data) ? g_steal_pointer(&names) : NULL;
    names = split_names(line, delimiter);
    if (delimiter == DELIMITER_BLANKS)
        strip_separators(names);
    if (names_fit(names, data) && !(delimiter == DELIMITER_BLANKS && splits_brackets(names)))
        return g_steal_pointer(&names);
    g_autofree char *valid = g_strstrip(g_utf8_make_valid(line, -1));
    if (*line == '"' && g_strv_length(names) + 1 == data->count) { /* R gives its row names no header */
        g_autofree char *padded = g_strdup_printf("\"\"%c%s", delimiter, line);
        return split_names(padded, delimiter);
    }
    /* Units after a name; names with spaces, set wide apart; a header that NumPy was given with other separators. */
    static const char *const gaps[] = {"\\s++(?![(\\[])(?![^(\\[]*[)\\]])", "\\s{2,}|\\t", "[,;]"};
    for (size_t i = 0; i < G_N_ELEMENTS(gaps); i++) {
        g_strfreev(names);
        names = g_regex_split_simple(gaps[i], valid, 0, 0);
        strip_separators(names);
        if (names_fit(names, data))
            return g_steal_pointer(&names);
    }
    return NULL;
}

typedef struct {
    char **names;
    size_t wanted, named;
} Header;

static bool is_wanted(GHashTable *wanted, const char *header)
{
    if (!wanted)
        return false;
    g_autofree char *identifier = dialect_identifier(header);
    return g_hash_table_contains(wanted, identifier) || g_hash_table_contains(wanted, header);
}

/* In any script. */
static bool could_be_name(const char *header)
{
    const char *at = header;
    while (*at && *at != '_' && !g_unichar_isalnum(g_utf8_get_char(at)))
        at = g_utf8_next_char(at);
    return *at && !cell_is_number(&(Cell){header, strlen(header), false});
}

static Header rate_header(const char *start, const char *end, const Sample *sample, const Row *data, GHashTable *wanted)
{
    g_autofree char *line = g_strndup(start, end - start);
    Header header = {.names = read_header(line, sample->delimiter, data)};
    for (char **name = header.names; name && *name; name++) {
        header.named += could_be_name(*name);
        header.wanted += is_wanted(wanted, *name);
    }
    return header;
}

/* Keeps the better header in `best`, and returns whether that is the candidate. */
static bool prefer(Header *best, Header candidate, bool wins_ties)
{
    const bool better = candidate.wanted != best->wanted ? candidate.wanted > best->wanted
                                                         : candidate.named && candidate.named + wins_ties > best->named;
    g_strfreev(better ? best->names : candidate.names);
    if (better)
        *best = candidate;
    return better;
}

static Header find_comment_header(const char *text, const Sample *sample, const Row *data, GHashTable *wanted)
{
    Header best = {0};
    for (const char *line = text, *end; line < data->start.at; line = end + 1) {
        end = strchrnul(line, '\n');
        if (line_is_comment(line) && data->start.at - end < SAMPLE_BYTES)
            prefer(&best, rate_header(line + strspn(line, " \t#"), end, sample, data, wanted), true);
    }
    return best;
}

/* Sets `body` to the row after the header, if it finds one among the first `count`. */
static Header find_row_header(const Sample *sample, size_t count, const Row *data, GHashTable *wanted, size_t *body)
{
    Header best = {0};
    for (size_t i = 0; i < count; i++) {
        const Row *row = &sample->rows[i];
        const bool after_gap =
            i > 0 && row->start.line > row[-1].next.line && !row->numbers && row->present == row->count && i == *body;
        if (prefer(&best, rate_header(row->start.at, row->next.at, sample, data, wanted), after_gap))
            *body = i + 1;
    }
    return best;
}

/* Finds a line above the data that is surely meant as their header, though it has a name or two too many or too few:
 * the model uses its names, or it stands right above a row of measurements. */
static void find_misfit(Dialect *dialect, const char *text, const Row *data, GHashTable *wanted)
{
    const bool measured = memchr(data->start.at, '.', data->next.at - data->start.at) && data->numbers;
    for (TextPlace line = {text, 1}; line.at < data->start.at;
         line = (TextPlace){strchr(line.at, '\n') + 1, line.line + 1}) {
        const char *start = line.at + strspn(line.at, " \t#");
        g_autofree char *words = g_strndup(start, strcspn(start, "\n"));
        g_auto(GStrv) names = split_bracketed(words) ?: split_names(words, dialect->delimiter);
        bool meant = measured && line.line + 1 == data->start.line;
        for (char **name = names; *name; name++)
            meant |= is_wanted(wanted, *name);
        const size_t count = g_strv_length(names);
        if (meant && count > 1 && count + MOST_MISFIT >= data->count && count <= data->count + MOST_MISFIT) {
            dialect->misfit_line = line.line;
            dialect->misfit_names = count;
        }
    }
}

/* Where no title or header is expected, rows right above the data that have a number are data too, although a gap or
 * a blank in a label makes them look different. Returns the first. */
static size_t include_odd_rows(const Sample *sample, size_t first)
{
    for (; first > 0 && first < sample->count; first--) {
        const Row *row = &sample->rows[first - 1];
        const bool is_odd = row->count != sample->width || row->present < row->count;
        if (!is_odd || !row->numbers || row->next.at != row[1].start.at || only_numbers(&sample->rows[first]))
            break;
    }
    return first;
}

/* Without `guess`, a row that looks like the data is never the header. */
static void find_header(Dialect *dialect, const char *text, const Sample *sample, GHashTable *wanted, bool guess)
{
    const size_t first_data = guess ? find_data(sample) : include_odd_rows(sample, find_data(sample));
    const bool all_text = first_data == sample->count;
    const Row *data = &sample->rows[all_text ? sample->first : first_data];
    for (const Row *row = data; data->count != sample->width && row < sample->rows + sample->count; row++)
        if (row->count == sample->width)
            data = row;
    size_t body = all_text ? sample->first : first_data;
    Header header = find_row_header(sample, all_text ? body + 1 : body, data, wanted, &body);

    if (!header.wanted) {
        Header comment = find_comment_header(text, sample, data, wanted);
        if (comment.wanted || !header.names) {
            prefer(&header, comment, true);
            body = MIN(sample->first, header.names ? include_odd_rows(sample, first_data) : first_data);
        } else {
            g_strfreev(comment.names);
        }
    }
    if (!header.names && wanted && data->count > 1)
        find_misfit(dialect, text, data, wanted);
    /* A header such as "id,2019,2020" has as many numbers as its data. */
    if (!header.names && !only_numbers(data) && guess) {
        Header row = rate_header(data->start.at, data->next.at, sample, data, wanted);
        if (dialect->misfit_line && !row.wanted)
            g_strfreev(row.names);
        else if (prefer(&header, row, false))
            body = data - sample->rows + 1;
    }
    while (header.names && body < first_data && !all_text && sample->rows[body].decorative)
        body++;
    dialect->names = header.names;
    dialect->names_wanted = header.wanted > 0;
    dialect->body = body < sample->count ? sample->rows[body].start : sample->rows[body - 1].next;
}

static Dialect find_delimiter(Sample *sample, const char *text, bool needs_header)
{
    take_sample(sample, text, choose_delimiter(sample, text, needs_header));
    return (Dialect){.delimiter = sample->delimiter, .width = sample->width, .body = {text, 1}};
}

Dialect dialect_detect(const char *text, GHashTable *wanted)
{
    g_autofree Sample *sample = g_new0(Sample, 1);
    Dialect dialect = find_delimiter(sample, text, wanted != NULL);
    if (dialect.width)
        find_header(&dialect, text, sample, wanted, true);
    return dialect;
}

Dialect dialect_stated(const char *text, GHashTable *wanted, const TableOptions *options)
{
    const char *header = text, *rest = text;
    for (int64_t line = 0; line < options->header && *rest; line++) {
        header = rest;
        rest += strcspn(rest, "\n");
        rest += *rest == '\n';
    }
    g_autofree Sample *sample = g_new0(Sample, 1);
    Dialect dialect = find_delimiter(sample, rest, !options->names || g_strv_length(options->names) == 1);
    if (!dialect.width)
        return dialect;
    if (options->header == UNSET) {
        find_header(&dialect, text, sample, wanted, false);
    } else {
        size_t first = 0;
        while (options->header && first + 1 < sample->count && sample->rows[first].decorative)
            first++;
        dialect.body = (TextPlace){sample->rows[first].start.at, sample->rows[first].start.line + options->header};
    }
    g_strfreev(dialect.names);
    header += strspn(header, " \t#");
    g_autofree char *line = g_strndup(header, strcspn(header, "\n"));
    dialect.names =
        options->names ? g_strdupv(options->names) : read_header(line, dialect.delimiter, &sample->rows[sample->first]);
    dialect.misfit_line = 0;
    return dialect;
}

void dialect_clear(Dialect *dialect)
{
    g_strfreev(dialect->names);
}
