#include "check.h"

#include "base/nearest.h"
#include "config/config.h"
#include "config/number.h"

static Config *parse(const char *text, const char *override)
{
    g_autoptr(GError) error = NULL;
    Config *config = config_parse(text, "fits/a.ini", (const char *[]){override, NULL}, &error);
    if (!config)
        fail_msg("%s", error->message);
    return config;
}

static void assert_refused(const char *text, const char *override, const char *expected)
{
    g_autoptr(GError) error = NULL;
    assert_null(config_parse(text, "a.ini", (const char *[]){override, NULL}, &error));
    assert_int_equal(error_status(error), EXIT_BAD_INPUT);
    if (!strstr(error->message, expected))
        fail_msg("no `%s` in: %s", expected, error->message);
}

static void assert_entries(const Config *config, const char *section, const char *expected)
{
    g_autoptr(GString) text = g_string_new(NULL);
    const GPtrArray *entries = config_entries(config, section);
    for (guint i = 0; i < entries->len; i++) {
        const Entry *entry = entries->pdata[i];
        g_string_append_printf(text, "%s|%s\n", entry->key, entry->value);
    }
    assert_string_equal(text->str, expected);
}

static void defaults(void **state G_GNUC_UNUSED)
{
    g_autoptr(Config) config = parse("", NULL);
    const Settings *settings = &config->settings;
    assert_true(settings->run.seed == UNSET && settings->run.chains == UNSET && settings->run.thin == 1);
    assert_string_equal(settings->run.output, "a.h5");
    assert_true(settings->run.checkpoint_every == 60 && settings->stop.max_time == UNSET);
    assert_true(settings->stop.rhat == 1.01 && settings->stop.ess == 1000 && settings->stop.max_draws == 1000000);
    assert_true(settings->sampler.method == METHOD_AUTO && settings->sampler.adapt);
    assert_true(settings->sampler.max_depth == 10 && settings->sampler.scale == UNSET);
    assert_null(settings->sampler.warm_start);
}

static void settings_take_their_values(void **state G_GNUC_UNUSED)
{
    g_autoptr(Config) config = parse("[RUN]\nSeed = 9223372036854775807\noutput = \"my fit.h5\"\nchains = auto\n"
                                     "[stop]\nmin_draws = 1e6\n[sampler]\nMethod = NUTS\nwarm_start = /runs/b#1.h5",
                                     NULL);
    assert_true(config->settings.run.seed == INT64_MAX && config->settings.run.chains == UNSET);
    assert_string_equal(config->settings.run.output, "fits/my fit.h5");
    assert_string_equal(config->settings.sampler.warm_start, "/runs/b#1.h5");
    assert_true(config->settings.stop.min_draws == 1000000 && config->settings.stop.max_draws == 2000000);
    assert_int_equal(config->settings.sampler.method, METHOD_NUTS);
}

static void durations(void **state G_GNUC_UNUSED)
{
    static const struct {
        char *text;
        double seconds;
    } cases[] = {{"90", 90},      {"0.5s", 0.5},      {"20ms", 0.02},     {"10 min", 600},
                 {"1h30m", 5400}, {"2 Days", 172800}, {"01:30:05", 5405}, {"1-00:00:01", 86401},
                 {"12:30", NAN},  {"1h30", NAN},      {"-1s", NAN},       {"5 weeks", NAN},
                 {"h", NAN}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        double seconds;
        const bool read = entry_seconds(&(Entry){"time", cases[i].text, "here"}, &seconds, NULL);
        assert_int_equal(read, !isnan(cases[i].seconds));
        if (read)
            assert_near(seconds, cases[i].seconds, 0);
    }
}

static const char *const pairs[][2] = {
    {"f(x, y)", "x == y"},
    {"b[3]", "normal(0, 1, label=\"a ; b # c: \\beta'\")"},
    {"z[county]", "normal(0, 1, label='x # (')"},
    {"`a:b ; c=d`", "`No. #` + 1"},
    {"kind == \"a=b\"", "bernoulli(p)"},
    {"0 <= y[2:] != 1", "bernoulli(p)"},
    {"[u, v]", "multi_normal(0, c)"},
    {"H0", "file.h5:/a"},
    {"h0", "\"a\" != \"b\""},
};

static void append_one_of(GString *text, GRand *random, const char *choices)
{
    g_auto(GStrv) parts = g_strsplit(choices, "|", -1);
    g_string_append(text, parts[g_rand_int_range(random, 0, g_strv_length(parts))]);
}

static void any_way_of_typing_reads_alike(void **state G_GNUC_UNUSED)
{
    static const char ends[] = "\n|\r\n|\r| \t\n| ; it's (a \"note\n| #note\r\n|; note\n\n|\n  # caf\xE9 = 1\n";
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int trial = 0; trial < 500; trial++) {
        g_autoptr(GString) text = g_string_new(NULL);
        g_autoptr(GString) expected = g_string_new(NULL);
        append_one_of(text, random, "|\xEF\xBB\xBF");
        append_one_of(text, random, "[params]|[PARAMS]|  [ Params ]");
        for (size_t i = 0; i < G_N_ELEMENTS(pairs); i++) {
            append_one_of(text, random, ends);
            append_one_of(text, random, "|  |\t|        ");
            g_string_append(text, pairs[i][0]);
            append_one_of(text, random, "=| = |\t=\t|: |\u00A0=\u00A0");
            g_string_append(text, pairs[i][1]);
            g_string_append_printf(expected, "%s|%s\n", pairs[i][0], pairs[i][1]);
        }
        g_autoptr(Config) config = parse(text->str, NULL);
        assert_entries(config, "params", expected->str);
    }
}

static void long_lines_are_whole(void **state G_GNUC_UNUSED)
{
    for (size_t length = 180; length < 1000000; length += length < 220 ? 1 : length) {
        g_autofree char *value = g_strnfill(length, '7');
        g_autofree char *text = g_strdup_printf("[model]\na = %s\nb = 1 ; %s\n", value, value);
        g_autofree char *expected = g_strdup_printf("a|%s\nb|1\n", value);
        g_autoptr(Config) config = parse(text, NULL);
        assert_entries(config, "model", expected);
    }
}

static void values_continue_on_indented_lines(void **state G_GNUC_UNUSED)
{
    g_autoptr(Config) config = parse("[model]\na = normal(0, ; why\n  1, lower=0\n)\nb = 1\n\n  + (c == 2)\n  c = 3\n"
                                     "d = [[1],\n     [2]]\n  [derived]\ne = 1",
                                     NULL);
    assert_entries(config, "model", "a|normal(0, 1, lower=0 )\nb|1 + (c == 2)\nc|3\nd|[[1], [2]]\n");
    assert_string_equal(((Entry *)config_entries(config, "derived")->pdata[0])->origin, "fits/a.ini:12");
}

static void overrides_replace_in_place_or_add(void **state G_GNUC_UNUSED)
{
    const char *text = "[params]\nb[3] = flat()\nc = 1\n[plugin theory]\nCost = 1\n";
    g_autoptr(Config) resized = parse(text, "params.b[4]=normal(0, 1, lower=0.5)");
    assert_entries(resized, "params", "b[4]|normal(0, 1, lower=0.5)\nc|1\n");
    g_autoptr(Config) added = parse(text, "likelihood.houses.y = normal(c, 1)");
    assert_entries(added, "likelihood", "houses.y|normal(c, 1)\n");
    g_autoptr(Config) compared = parse(text, "likelihood.y >= 1=bernoulli(c)");
    assert_entries(compared, "likelihood", "y >= 1|bernoulli(c)\n");
    for (const char **override = (const char *[]){"plugin theory.cost=2.5", "plugin.theory.cost=2.5", NULL}; *override;
         override++) {
        g_autoptr(Config) config = parse(text, *override);
        const Section *plugin = config->sections->pdata[1];
        assert_true(config->sections->len == 2 && plugin->entries->len == 1);
        assert_string_equal(((Entry *)plugin->entries->pdata[0])->value, "2.5");
    }
}

static void controls_select_their_method(void **state G_GNUC_UNUSED)
{
    g_autoptr(Config) plain = parse("[sampler]\nscale = 2", NULL);
    assert_int_equal(plain->settings.sampler.method, METHOD_METROPOLIS);
    g_autoptr(Config) tempered = parse("[sampler]\nscale = 2\nrungs = 4", NULL);
    assert_int_equal(tempered->settings.sampler.method, METHOD_TEMPERING);
    assert_int_equal(tempered->settings.sampler.kernel, METHOD_METROPOLIS);
    assert_refused("[sampler]\nscale = 2", "sampler.method=fitted", "a.ini:2: `scale` is a setting of metropolis");
}

static void mistakes_are_explained(void **state G_GNUC_UNUSED)
{
    static const char *const cases[][2] = {
        {"\n[smapler]", "a.ini:2: unknown section [smapler]; did you mean `sampler`?"},
        {"[parameters]", "did you mean `params`?"},
        {"[run]\nchians = 4", "a.ini:2: unknown key `chians` in [run]; did you mean `chains`?"},
        {"[run]\nwalkers = 4", "the choices are seed, chains"},
        {"[run]\ness = 4", "belongs in [stop]"},
        {"[run]\nseed = 1\n[run]\nSEED = 2", "a.ini:4: duplicate `SEED` in [run]; it is already given at a.ini:2"},
        {"[params]\nb[2] = flat()\nb = 1", "a.ini:3: duplicate"},
        {"[plugin]\nfile = a.c\n[plugin]\nfile = b.c", "[plugin NAME]"},
        {"[run]\nchains = 65537", "from 1 to 65536"},
        {"[run]\nchains = 2.5", "a whole number"},
        {"[run]\nseed = 9223372036854775808", "a whole number"},
        {"[run]\nseed = -1", "a whole number"},
        {"[run]\nseed =", "has no value"},
        {"[stop]\nrhat = 1", "above 1"},
        {"[stop]\nrhat = nan", "a number"},
        {"[stop]\ness = 1,000", "not `1,000`"},
        {"[stop]\nmin_draws = 5\nmax_draws = 4", "a.ini:3: max_draws is below"},
        {"[sampler]\nmethod = metroplis", "did you mean `metropolis`?"},
        {"[sampler]\nadapt = maybe", "yes or no"},
        {"seed = 1", "a.ini:1: `seed` needs a heading"},
        {"[run\nseed = 1", "a.ini:1: a section's heading"},
        {"[run] seed = 1", "a.ini:1: a section's heading"},
        {"[run fast]", "only [plugin] takes a name"},
        {"[run]\nseed 1\nthin = 2", "a.ini:2: expected `key = value`"},
        {"[run]\n\nseed 1", "a.ini:3: expected `key = value`"},
        {"[params]\na ~ normal(0, 1)", "write = in place of ~"},
        {"[run]\n= 1", "a name is missing"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_refused(cases[i][0], NULL, cases[i][1]);
    assert_refused("", "seed=1.5", "SECTION.KEY=VALUE");
    assert_refused("", "run.sed=1", "--set: unknown key `sed`");
}

static void limits_are_refused(void **state G_GNUC_UNUSED)
{
    g_autofree char *filler = g_strnfill(1 << 20, 'x');
    g_autofree char *line = g_strdup_printf("[model]\na = %s", filler);
    g_autofree char *key = g_strdup_printf("[model]\n%.151s = 1", filler);
    g_autofree char *heading = g_strdup_printf("[plugin %.42s]", filler);
    assert_refused(line, NULL, "limit of 1 MiB");
    assert_refused(key, NULL, "limit of 150");
    assert_refused(heading, NULL, "limit of 48");
}

static void a_caret_counts_characters(void **state G_GNUC_UNUSED)
{
    const Entry entry = {"a", "\"\xCE\xA9\" + b", "a.ini:3"};
    g_autoptr(GError) error = NULL;
    entry_fail_at(&entry, strchr(entry.value, 'b'), &error, "what is %s?", "b");
    assert_string_equal(error->message, "a.ini:3: what is b?\n    a = \"\xCE\xA9\" + b\n              ^");
}

static void only_close_names_are_suggested(void **state G_GNUC_UNUSED)
{
    const char *const names[] = {"omega_m", "omega_b", "h", "sigma"};
    assert_string_equal(nearest_name("Omega_B", names, 4), "omega_b");
    assert_string_equal(nearest_name("simga", names, 4), "sigma");
    assert_string_equal(nearest_name("H", names, 4), "h");
    assert_null(nearest_name("x", names, 4));
}

static void numbers_round_as_strtod_does(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(2);
    for (int trial = 0; trial < 300000; trial++) {
        const int range = trial % 10 ? 40 : 1000;
        const double value = ldexp(g_rand_double_range(random, -1, 1), g_rand_int_range(random, -range, range));
        /* Halfway between two doubles is where a second rounding goes wrong. */
        const long double near = trial % 2 ? value : ((long double)value + nextafter(value, 0)) / 2;
        char text[64];
        g_snprintf(text, sizeof text, trial % 3 ? "%.*Le" : "%.*Lg", g_rand_int_range(random, 1, 22), near);
        double number;
        assert_true(number_parse(text, strlen(text), '.', &number));
        assert_near(number, strtod(text, NULL), 0);
    }
}

static void spellings_of_numbers(void **state G_GNUC_UNUSED)
{
    static const struct {
        const char *text;
        double value;
    } cases[] = {{"1.0D+03", 1000}, {"-.5d0", -0.5},
                 {"+5.", 5},        {"0.25-100", 0.25e-100},
                 {"\u22123", -3},   {"000000000000000000000.5", 0.5},
                 {"1e-999", 0},     {"1e999", NAN},
                 {"", NAN},         {".", NAN},
                 {"1e", NAN},       {"555-123", NAN},
                 {"2020-01", NAN},  {"0x10", NAN},
                 {"1 2", NAN},      {"inf", NAN}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        double number;
        const bool read = number_parse(cases[i].text, strlen(cases[i].text), '.', &number);
        assert_int_equal(read, !isnan(cases[i].value));
        if (read)
            assert_near(number, cases[i].value, 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(defaults),
        cmocka_unit_test(settings_take_their_values),
        cmocka_unit_test(durations),
        cmocka_unit_test(any_way_of_typing_reads_alike),
        cmocka_unit_test(long_lines_are_whole),
        cmocka_unit_test(values_continue_on_indented_lines),
        cmocka_unit_test(overrides_replace_in_place_or_add),
        cmocka_unit_test(controls_select_their_method),
        cmocka_unit_test(mistakes_are_explained),
        cmocka_unit_test(limits_are_refused),
        cmocka_unit_test(a_caret_counts_characters),
        cmocka_unit_test(only_close_names_are_suggested),
        cmocka_unit_test(numbers_round_as_strtod_does),
        cmocka_unit_test(spellings_of_numbers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
