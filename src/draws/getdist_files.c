#include "draws/getdist_files.h"

#include <math.h>
#include <string.h>

#include "config/number.h"
#include "config/text.h"
#include "draws/notes.h"

#define DESCRIPTION_LIMIT ((size_t)64 << 20)

static int compare_numbered(const void *a, const void *b)
{
    const char *first = *(char *const *)a, *second = *(char *const *)b;
    return strlen(first) == strlen(second) ? strcmp(first, second) : strlen(first) < strlen(second) ? -1 : 1;
}

static void add_numbered(GPtrArray *files, const char *root, char separator)
{
    g_autofree char *stem = g_strdup_printf("%s%c", root, separator);
    g_autofree char *folder = g_path_get_dirname(stem), *prefix = g_path_get_basename(stem);
    g_autoptr(GDir) listing = g_dir_open(folder, 0, NULL);
    for (const char *name; listing && (name = g_dir_read_name(listing));) {
        if (!g_str_has_prefix(name, prefix))
            continue;
        const char *number = name + strlen(prefix);
        const size_t digits = strspn(number, "0123456789");
        if (digits && g_str_equal(number + digits, ".txt"))
            g_ptr_array_add(files, g_strconcat(stem, number, NULL));
    }
    g_ptr_array_sort(files, compare_numbered);
}

/* The path of root + ending, or NULL if there is no such file. */
static char *existing(const char *root, const char *ending)
{
    g_autofree char *path = g_strconcat(root, ending, NULL);
    return g_file_test(path, G_FILE_TEST_EXISTS) ? g_steal_pointer(&path) : NULL;
}

GPtrArray *getdist_chain_files(const char *root)
{
    GPtrArray *files = g_ptr_array_new_with_free_func(g_free);
    add_numbered(files, root, '_');
    if (!files->len)
        add_numbered(files, root, '.');
    char *single = files->len ? NULL : existing(root, ".txt");
    if (single)
        g_ptr_array_add(files, single);
    return files;
}

/* As valid UTF-8. */
static char **read_lines(const char *path, GError **error)
{
    g_autofree char *text = text_read(path, DESCRIPTION_LIMIT, error);
    if (!text)
        return NULL;
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    return g_strsplit(valid, "\n", -1);
}

/* Cuts the next word out of `line`, and moves past it. */
static char *take_word(char **line)
{
    char *word = *line + strspn(*line, " \t");
    char *end = word + strcspn(word, " \t");
    *line = *end ? end + 1 : end;
    *end = '\0';
    return word;
}

static void description_clear(void *data)
{
    Description *description = data;
    g_free(description->name);
    g_free(description->label);
}

/* A star marks a derived quantity, as do the names that Cobaya gives the terms of the posterior. */
static void add_description(GArray *all, const char *name, const char *label)
{
    const bool starred = g_str_has_suffix(name, "*");
    const Description description = {
        .name = g_utf8_make_valid(name, (gssize)strlen(name) - starred),
        .label = label && *label ? g_strdelimit(g_strdup(label), "!", '\\') : NULL, /* CosmoMC's backslash */
        .derived = starred || g_str_has_prefix(name, "minuslogprior") || g_str_equal(name, "chi2") ||
                   g_str_has_prefix(name, "chi2_"),
        .lower = -INFINITY,
        .upper = INFINITY,
    };
    g_array_append_val(all, description);
}

static bool read_paramnames(const char *path, GArray *all, size_t count, GError **error)
{
    g_auto(GStrv) lines = read_lines(path, error);
    if (!lines)
        return false;
    for (char **line = lines; *line; line++) {
        char *rest = *line;
        *strchrnul(rest, '#') = '\0';
        const char *name = take_word(&rest);
        if (*name)
            add_description(all, name, g_strstrip(rest));
    }
    return all->len == count ||
           fail_input(error, "%s names %u quantities, but the chains have %zu after the weight and minus log posterior",
                      path, all->len, count);
}

/* NaN if the word is no bound. */
static double read_bound(const char *word, double none)
{
    const char *unsigned_word = word + (*word == '-' || *word == '+');
    if (!g_ascii_strcasecmp(word, "N") || !g_ascii_strcasecmp(word, "None") ||
        !g_ascii_strncasecmp(unsigned_word, "inf", 3))
        return none;
    double bound;
    return number_parse(word, strlen(word), '.', &bound) ? bound : NAN;
}

static bool read_ranges(const char *path, GHashTable *by_name, GError **error)
{
    g_auto(GStrv) lines = read_lines(path, error);
    if (!lines)
        return false;
    for (size_t i = 0; lines[i]; i++) {
        char *rest = lines[i];
        *strchrnul(rest, '#') = '\0';
        const char *name = take_word(&rest);
        const double lower = read_bound(take_word(&rest), -INFINITY), upper = read_bound(take_word(&rest), INFINITY);
        const char mark = g_ascii_toupper(*take_word(&rest));
        const bool periodic = mark == 'T' || mark == 'P';
        if (*name && (!(lower <= upper) || (periodic && isinf(upper - lower))))
            return fail_input(error, "%s, line %zu: expected a name, then its lower and upper bound, with N for none",
                              path, i + 1);
        Description *description = g_hash_table_lookup(by_name, name);
        if (description && lower < upper) {
            description->lower = lower;
            description->upper = upper;
            description->periodic = periodic;
        }
    }
    return true;
}

static bool read_names(const char *root, char **header, size_t count, GArray *all, GPtrArray *notes, GError **error)
{
    g_autofree char *paramnames = existing(root, ".paramnames");
    if (paramnames)
        return read_paramnames(paramnames, all, count, error);
    if (!header)
        notes_add(notes, "There is no .paramnames, nor a # line with a name for each column. The first two were taken "
                         "for the weight and minus the log posterior, and the rest are numbered.");
    for (size_t i = 0; i < count; i++) {
        if (header && strchr(header[GETDIST_QUANTITIES + i], ' '))
            return fail_input(error, "the header of %s has `%s` for one name; separate names with plain spaces", root,
                              header[GETDIST_QUANTITIES + i]);
        g_autofree char *numbered = g_strdup_printf("param%zu", i + 1);
        add_description(all, header ? header[GETDIST_QUANTITIES + i] : numbered, NULL);
    }
    return true;
}

static bool read_details(const char *root, GArray *all, GError **error)
{
    g_autoptr(GHashTable) by_name = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t i = 0; i < all->len; i++) {
        Description *description = &g_array_index(all, Description, i);
        if (!g_hash_table_insert(by_name, description->name, description))
            return fail_input(error, "two columns of %s are called %s", root, description->name);
    }
    g_autofree char *yaml = existing(root, ".updated.yaml"), *ranges = existing(root, ".ranges");
    if (yaml) {
        g_auto(GStrv) lines = read_lines(yaml, error);
        if (!lines)
            return false;
        cobaya_describe(lines, by_name);
    }
    return !ranges || read_ranges(ranges, by_name, error);
}

GArray *getdist_describe(const char *root, char **header, size_t count, GPtrArray *notes, GError **error)
{
    g_autoptr(GArray) all = g_array_new(FALSE, FALSE, sizeof(Description));
    g_array_set_clear_func(all, description_clear);
    const bool read = read_names(root, header, count, all, notes, error) && read_details(root, all, error);
    return read ? g_steal_pointer(&all) : NULL;
}

/* What the pattern's first group matches in the file root + ending, or NULL. */
static char *find_in(const char *root, const char *ending, const char *pattern)
{
    g_autofree char *path = existing(root, ending);
    g_autofree char *text = path ? text_read(path, DESCRIPTION_LIMIT, NULL) : NULL;
    g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_MULTILINE | G_REGEX_CASELESS | G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    return text && g_regex_match(regex, text, 0, &match) ? g_match_info_fetch(match, 1) : NULL;
}

static char *find_property(const char *root, const char *key)
{
    g_autofree char *pattern = g_strconcat("^\\s*", key, "\\s*=[ \\t]*(\\S+)", NULL);
    return find_in(root, ".properties.ini", pattern);
}

bool getdist_has_property(const char *root, const char *key)
{
    g_autofree char *value = find_property(root, key);
    return value && g_ascii_toupper(*value) == 'T';
}

/* Matches up to some indented line of the YAML's `sampler` block. */
#define IN_SAMPLER "^sampler:\\n(?: .*\\n)*? +"

ChainOrigin getdist_origin(const char *root)
{
    g_autofree char *temperature = find_property(root, "temperature"), *sampler = find_property(root, "sampler");
    /* Cobaya's post-processing cools the chains, but keeps the sampler's settings. */
    g_autofree char *post = find_in(root, ".updated.yaml", "^(post):");
    if (!temperature && !post)
        temperature = find_in(root, ".updated.yaml", IN_SAMPLER "temperature: *(\\S+)");
    if (!sampler)
        sampler = find_in(root, ".updated.yaml", IN_SAMPLER "(?:sampler_type: *)?(nested|polychord)\\b");
    g_autofree char *names = existing(root, ".paramnames") ?: existing(root, ".ranges");
    const double value = temperature ? g_ascii_strtod(temperature, NULL) : 1;
    return (ChainOrigin){
        .temperature = value > 0 && isfinite(value) ? value : 1,
        .independent =
            sampler && g_regex_match_simple("^(nested|polychord|uncorrelated)$", sampler, G_REGEX_CASELESS, 0),
        .known = names || sampler,
    };
}
