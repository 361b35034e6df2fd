#include "check.h"

#include <string.h>

#include "plot/label.h"
#include "plot/ticks.h"

/* Spans between bars, with ^ or _ before a script, / before italics, and < before one that is stacked on the last. */
static void assert_reads(const char *latex, const char *expected)
{
    g_autoptr(GArray) spans = label_parse(latex);
    g_autoptr(GString) text = g_string_new(NULL);
    for (guint i = 0; i < spans->len; i++) {
        const TextSpan *span = &g_array_index(spans, TextSpan, i);
        const char *script = span->rise > 0 ? "^" : span->rise < 0 ? "_" : "";
        g_string_append_printf(text, "%s%s%s%s%s", i ? "|" : "", span->back ? "<" : "", script, span->italic ? "/" : "",
                               span->text);
    }
    g_string_replace(text, "\u2009", " ", 0);
    assert_string_equal(text->str, expected);
}

static void reads_the_labels_that_people_write(void **state G_GNUC_UNUSED)
{
    assert_reads("\\Omega_m", "Ω|_/m");
    assert_reads("\\Omega_{\\rm b} h^2", "Ω|_b| |/h|^2");
    assert_reads("\\Omega_\\mathrm{m}", "Ω|_m");
    assert_reads("\\ln(10^{10} A_s)", "ln(10|^10| |/A|_/s|)");
    assert_reads("\\log_{10} M/M_\\odot", "log|_10| |/M|/|/M|_⊙");
    assert_reads("-x+1", "−|/x| + 1");
    assert_reads("\\frac{a+b}{2}", "(|/a| + |/b|)/|2");
    assert_reads("\\hat{R}", "/R\u0302");
    assert_reads("mass in $M_\\odot$", "mass in |/M|_⊙");
    assert_reads("\\unheard x", "unheard |/x");
}

static void stacks_scripts_with_the_wider_last(void **state G_GNUC_UNUSED)
{
    assert_reads("\\chi^2_\\mathrm{BAO}", "/χ|^2|<_BAO");
    assert_reads("\\chi_\\mathrm{BAO}^2", "/χ|^2|<_BAO");
    assert_near(label_width("x_\\mathrm{BAO}^2"), label_width("x_\\mathrm{BAO}"), 1e-12);
}

static char *random_text(GRand *random)
{
    static const char *const pieces[] = {"\\",    "{",    "}",      "_",      "^",    "$", " ",
                                         "a",     "1",    "-",      "é",      "<",    "&", "\\frac",
                                         "\\hat", "\\rm", "\\text", "\\sqrt", "\\mu", "%", "~"};
    GString *text = g_string_new(NULL);
    for (int left = g_rand_int_range(random, 1, 20); left; left--)
        g_string_append(text, pieces[g_rand_int_range(random, 0, G_N_ELEMENTS(pieces))]);
    return g_string_free(text, FALSE);
}

static void any_text_parses_and_plain_text_is_kept(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int trial = 0; trial < 5000; trial++) {
        g_autofree char *text = random_text(random);
        g_autoptr(GArray) spans = label_parse(text);
        for (guint i = 0; i < spans->len; i++)
            assert_true(g_utf8_validate(g_array_index(spans, TextSpan, i).text, -1, NULL));
        assert_true(isfinite(label_width(text)));
        g_autofree char *latex = label_from_text(text);
        assert_reads(latex, text);
    }
    g_autofree char *deep = g_strnfill(1000000, '{');
    assert_reads(deep, "");
}

/* At any place and scale there are ticks, their labels are short, and each says where its tick is. */
static void ticks_tell_the_truth_at_any_scale(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(2);
    for (int trial = 0; trial < 1500; trial++) {
        const double width =
            pow(10, trial % 2 ? g_rand_double_range(random, -35, 35) : g_rand_double_range(random, -6, 6));
        const double low = width * g_rand_double_range(random, -1, 1) * pow(10, g_rand_int_range(random, 0, 11));
        const PlotAxis axis = {.range = {low, low + width}};
        const Ticks ticks =
            ticks_choose(&axis, (TickRoom){g_rand_double_range(random, 7.5, 50), false, trial % 3, trial % 3 == 2});
        assert_in_range(ticks.count, 2, 9);
        for (size_t i = 0; i < ticks.count; i++) {
            assert_in_range(strlen(ticks.labels[i]), 1, 9);
            const double read = ticks.offset + g_ascii_strtod(ticks.labels[i], NULL) * pow(10, ticks.exponent);
            assert_near(read, ticks.values[i], 1e-4 * width);
            assert_near(axis_share(&axis, read), 0.5, 0.501);
        }
    }
}

static void titles_carry_the_offset_and_the_power(void **state G_GNUC_UNUSED)
{
    const PlotAxis far = {.range = {1e6 - 3, 1e6 + 3}, .label = "x"}, small = {.range = {2e-9, 2.2e-9}, .label = "A"};
    const Ticks far_ticks = ticks_choose(&far, (TickRoom){.length = 15}),
                small_ticks = ticks_choose(&small, (TickRoom){.length = 15});
    g_autofree char *far_title = ticks_title(&far_ticks, &far);
    g_autofree char *small_title = ticks_title(&small_ticks, &small);
    assert_reads(far_title, "/x| − 1000000");
    assert_reads(small_title, "/A| [×10|^−9|]");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_the_labels_that_people_write),     cmocka_unit_test(stacks_scripts_with_the_wider_last),
        cmocka_unit_test(any_text_parses_and_plain_text_is_kept), cmocka_unit_test(ticks_tell_the_truth_at_any_scale),
        cmocka_unit_test(titles_carry_the_offset_and_the_power),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
