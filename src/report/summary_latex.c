/* A summary for a paper: a tabular that needs no package. */
#include <string.h>

#include "draws/digits.h"
#include "report/summary_table.h"

/* Errors that differ by less than this share of the larger are quoted as one. */
#define SYMMETRIC 0.1

/* With one error under this share of the other, or a mean outside the interval, its ends are quoted instead. */
#define LOPSIDED 0.1

/* Commands that only typeset. A label with any other is shown as text, since it could run in the author's document. */
static const char harmless_commands[] =
    "alpha|beta|gamma|delta|epsilon|zeta|eta|theta|iota|kappa|lambda|mu|nu|xi|pi|rho|sigma|tau|upsilon|phi|chi|psi|"
    "omega|var(epsilon|theta|pi|rho|sigma|phi)|Gamma|Delta|Theta|Lambda|Xi|Pi|Sigma|Upsilon|Phi|Psi|Omega|"
    "math(rm|bf|it|sf|tt|cal)|text(rm|bf|it|sf|tt)?|rm|bf|it|cal|ln|log|exp|sin|cos|tan|min|max|sum|prod|int|sqrt|frac|"
    "hat|bar|tilde|vec|dot|ddot|overline|widehat|widetilde|odot|oplus|star|ast|prime|ell|hbar|infty|partial|nabla|"
    "times|cdot|pm|mp|sim|approx|perp|parallel|langle|rangle|circ|dagger|left|right|leq?|geq?|to|q?quad";

static bool is_harmless(const char *label)
{
    int depth = 0;
    for (const char *at = label; *at && depth >= 0; at++)
        if (*at == '\\' && at[1])
            at++;
        else
            depth += (*at == '{') - (*at == '}');
    g_autofree char *pattern = g_strdup_printf(
        "^(\\\\(%s)(?![A-Za-z])|\\\\[ ,;:!_%%{}|]|[_^](?![_^}]|$)|[-A-Za-z0-9 +*/=<>()[\\]{}|.,;:!'~])++\\z",
        harmless_commands);
    return !depth && g_regex_match_simple(pattern, label, 0, 0);
}

static void print_text(const char *text, FILE *out)
{
    static const char *const spelled[128] = {
        ['\\'] = "\\textbackslash{}", ['^'] = "\\textasciicircum{}", ['~'] = "\\textasciitilde{}",
        ['<'] = "\\textless{}",       ['>'] = "\\textgreater{}",     ['|'] = "\\textbar{}",
    };
    if (*text == '[' || *text == '*') /* the \\ before it would take these for its own */
        fputs("{}", out);
    for (const unsigned char *at = (const unsigned char *)text; *at; at++)
        if (*at < G_N_ELEMENTS(spelled) && spelled[*at])
            fputs(spelled[*at], out);
        else
            fprintf(out, "%s%c", strchr("#$%&_{}", *at) ? "\\" : "", g_ascii_iscntrl(*at) ? ' ' : *at);
}

/* An element's label comes from the data, so it is text even where the variable's is mathematics. */
static void print_name(const Schema *schema, size_t column, FILE *out)
{
    const Variable *variable = &schema->variables[schema->columns[column].variable];
    if (variable->label && is_harmless(variable->label)) {
        fprintf(out, "$%s$", variable->label);
        print_text(schema->columns[column].name + strlen(variable->name), out);
    } else {
        print_text(schema->columns[column].name, out);
    }
}

static void print_exponent(Digits digits, FILE *out)
{
    if (digits.exponent)
        fprintf(out, " \\times 10^{%d}", digits.exponent);
}

static void print_number(const char *before, Digits digits, double value, FILE *out)
{
    digits = digits_at(digits, value);
    g_autofree char *mantissa = digits_format_mantissa(digits, value);
    fprintf(out, "%s%s", before, mantissa);
    print_exponent(digits, out);
}

static void print_interval(Digits digits, double mean, const double interval[2], FILE *out)
{
    const double down = mean - interval[0], up = interval[1] - mean;
    if (!(fmin(down, up) >= LOPSIDED * fmax(down, up))) {
        print_number("[", digits, interval[0], out);
        print_number(", ", digits, interval[1], out);
        fputc(']', out);
        return;
    }
    g_autofree char *centre = digits_format_mantissa(digits, mean);
    g_autofree char *below = digits_format_mantissa(digits, down), *above = digits_format_mantissa(digits, up);
    g_autofree char *either = digits_format_mantissa(digits, (down + up) / 2);
    if (fabs(up - down) <= SYMMETRIC * fmax(up, down) || g_str_equal(below, above))
        fprintf(out, digits.exponent ? "(%s \\pm %s)" : "%s \\pm %s", centre, either);
    else
        fprintf(out, digits.exponent ? "(%s^{+%s}_{-%s})" : "%s^{+%s}_{-%s}", centre, above, below);
    print_exponent(digits, out);
}

static void print_constraint(const Column *column, const Estimate *estimate, const Credible *credible, FILE *out)
{
    if (credible->quote == QUOTE_NOTHING || isnan(estimate->mean)) {
        fputs("---", out);
        return;
    }
    const Digits digits = digits_of_estimate(estimate, column);
    fputc('$', out);
    if (estimate->constant) /* which has no uncertainty, and gets six digits */
        print_number("", digits_for(estimate->mean, 1e-4 * fabs(estimate->mean)), estimate->mean, out);
    else if (credible->quote == QUOTE_INTERVAL)
        print_interval(digits, if_located(estimate, estimate->mean), credible->highest_density, out);
    else
        print_number(credible->quote == QUOTE_UPPER_LIMIT ? "< " : "> ", digits, credible->limit, out);
    fputc('$', out);
}

/* Mathematics stands between dollar signs. */
static void print_legend(const char *legend, FILE *out)
{
    g_auto(GStrv) parts = g_strsplit(legend, "$", -1);
    for (size_t p = 0; parts[p]; p++) {
        const bool is_enclosed = p % 2 && parts[p + 1];
        if (is_enclosed && is_harmless(parts[p])) {
            fprintf(out, "$%s$", parts[p]);
            continue;
        }
        fputs(p % 2 ? "\\$" : "", out);
        print_text(parts[p], out);
        fputs(is_enclosed ? "\\$" : "", out);
    }
}

static void print_headings(const SummaryTable *table, FILE *out)
{
    const Summary *first = table->summaries->pdata[0];
    const bool names_runs = table->summaries->len > 1 || table->legends;
    fputs("\\begin{tabular}{l", out);
    for (size_t c = 0; c < table->summaries->len * first->level_count; c++)
        fputc('c', out);
    fputs("}\n\\hline\n", out);
    for (guint s = 0; names_runs && s < table->summaries->len; s++) {
        g_autofree char *heading = summary_table_heading(table, s);
        fprintf(out, first->level_count > 1 ? " & \\multicolumn{%zu}{c}{" : " & ", first->level_count);
        print_legend(heading, out);
        fputs(first->level_count > 1 ? "}" : "", out);
    }
    fputs(names_runs ? " \\\\\nParameter" : "Parameter", out);
    for (guint s = 0; s < table->summaries->len; s++)
        for (size_t l = 0; l < first->level_count; l++)
            fprintf(out, " & %.10g\\%%", 100 * first->levels[l]);
    fputs(" \\\\\n\\hline\n", out);
}

void summary_table_print_latex(const SummaryTable *table, FILE *out)
{
    fputs("% Means with highest-density intervals, or one-sided limits; --- is unconstrained.\n", out);
    print_headings(table, out);
    const bool is_in_order = !((const Summary *)table->summaries->pdata[0])->selection;
    for (guint r = 0; r < table->rows->len; r++) {
        const TableRow *row = &g_array_index(table->rows, TableRow, r);
        if (r && is_in_order &&
            schema_variable_of(row->schema, row->column)->role >
                schema_variable_of(row[-1].schema, row[-1].column)->role)
            fputs("\\hline\n", out);
        print_name(row->schema, row->column, out);
        for (guint s = 0; s < table->summaries->len; s++) {
            const Summary *summary = table->summaries->pdata[s];
            const ptrdiff_t c = row->columns[s];
            for (size_t l = 0; l < summary->level_count; l++) {
                fputs(" & ", out);
                if (c >= 0)
                    print_constraint(&summary->samples->schema->columns[c], &summary->marginals[c].estimate,
                                     &summary->marginals[c].credible[l], out);
            }
        }
        fputs(" \\\\\n", out);
    }
    fputs("\\hline\n\\end{tabular}\n", out);
}
