/* Each mistake gets a message that names it, and a caret in the right place. */
#include <string.h>

#include "check.h"
#include "trial.h"

#define DATA "[data]\nt = t.csv\nu = u.csv\nv = [1, 2]\n"
#define PARAMS DATA "[likelihood]\nlog_density = 0\n[params]\n"
#define MODEL PARAMS "a = flat()\nb[3] = flat()\nz[town] = flat()\n[model]\n"
#define LIKELIHOOD DATA "[params]\na = flat()\n[likelihood]\n"

/* An @ marks where the caret belongs. */
static const struct {
    const char *config, *message;
} mistakes[] = {
    {MODEL "m = 1 + @wieght", "did you mean `weight`"},
    {MODEL "m = @exq(a)", "did you mean `exp`"},
    {MODEL "m = @ln(a)", "did you mean `log`"},
    {MODEL "f(x) = x + @nothing", "unknown name"},
    {MODEL "m = (a + 1@", "ends here"},
    {MODEL "m = 2 @a", "to multiply"},
    {MODEL "m = a @% 2", "no meaning"},
    {MODEL "m = @1e999", "too large"},
    {MODEL "m = b @+ v", "lengths differ"},
    {MODEL "m = z @* weight", "index it: [town]"},
    {MODEL "m = n + 1\nn = 2 * @m", "m -> n -> m"},
    {MODEL "f(x) = @f(x)\nm = f(a)", "cycle"},
    {MODEL "f(x) = x\nm = @f(1, 2)", "takes 1 argument, not 2"},
    {MODEL "m = b[@4]", "from 1 to 3"},
    {MODEL "m = b[@count]", "t.csv, line 3"},
    {MODEL "m = b[@a]", "column of data"},
    {MODEL "m = b[@town]", "must be declared over it"},
    {MODEL "m = z[@\"Ely\"]", "no element `Ely`"},
    {PARAMS "z[count] = flat()\n[model]\nm = z[count @/ count]", "t.csv, line 3"},
    {MODEL "m = b[2:@4]", "from 1 to 3"},
    {MODEL "m = b[3@:2]", "slice is empty"},
    {MODEL "m = b[@v:]", "one number"},
    {MODEL "m = linspace(0, 1, @a)", "fixed whole number"},
    {MODEL "m = sd(@a)", "at least two"},
    {MODEL "m = a@[1]", "no index"},
    {MODEL "m = 2 * @town", "used as numbers"},
    {MODEL "m = town == @\"Bth\"", "did you mean `Bath`"},
    {MODEL "m = @shared", "t.shared or u.shared"},
    {MODEL "m = @t", "is a table"},
    {MODEL "m = @gaps", "line 3"},
    {MODEL "m = 1 + @normal(0, 1)", "is a distribution"},
    {MODEL "m = @integral(a + 1, 0, 1)", "integral(f, from, to)"},
    {MODEL "m = interp(a, @count, weight)", "in order"},
    {MODEL "a = 2", "duplicate name `a`"},
    {MODEL "weight = 2\nm = @weight", "both a column"},
    {PARAMS "a = @power_law(-2, 0, 1)", "no finite integral"},
    {PARAMS "@p = dirichlet(1)", "declare it as p[3]"},
    {PARAMS "c[2] = normal(@[0, 1], 1, ordered=yes)", "share one prior"},
    {PARAMS "c = normal(0, 1, ordered=@yes)", "two or more"},
    {LIKELIHOOD "weight = normal(a, 1, is_upper_limit=@weight)", "column of 0 and 1"},
    {LIKELIHOOD "weight = normal(a, 1, is_upper_limit=1, is_lower_limit=weight @> 3)",
     "both an upper and a lower limit"},
    {LIKELIHOOD "@count = categorical(a, 1, 1)", "from 1 to 3"},
    {LIKELIHOOD "@town = categorical(a, 1, 1)", "holds 2 categories"},
    {LIKELIHOOD "@v = dirichlet(a)", "add up to 3"},
    {PARAMS "a = @nromal(0, 1)", "did you mean `normal`"},
    {PARAMS "a = @normal(0)", "normal(mean, scale)"},
    {PARAMS "a = normal(0, @-1)", "must be positive"},
    {PARAMS "a = normal(0, 1, @lowr=0)", "did you mean `lower`"},
    {PARAMS "a = uniform(@2, 1)", "must be below"},
    {PARAMS "a = uniform(0, @inf)", "finite"},
    {PARAMS "a = log_uniform(@0, 1)", "must be positive"},
    {PARAMS "a = flat(lower=@1, upper=1)", "must be below"},
    {PARAMS "a = @gamma(1, 1, upper=-1)", "leave nothing"},
    {PARAMS "a = @poisson(3)", "parameters are continuous"},
    {PARAMS "a = uniform(0, 1, start=@2)", "outside its bounds"},
    {PARAMS "a = flat(width=@2)", "needs a start="},
    {PARAMS "a = normal(0, 1, periodic=@yes)", "two fixed bounds"},
    {PARAMS "a = uniform(0, 1, periodic=maybe)", "periodic must be"},
    {PARAMS "a = normal(@v, 1)", "declare it as a[2]"},
    {PARAMS "a = @normal(c, 1)\nc = normal(a, 1)", "cycle"},
    {PARAMS "a = flat()\nc = 2 @* a", "belongs in [derived]"},
    {PARAMS "a[@0] = flat()", "at least 1"},
    {PARAMS "a[@1e12] = flat()", "limit"},
    {PARAMS "a = flat()\nc[@a] = flat()", "expected a length"},
    {PARAMS "a = flat(label=@alpha)", "in quotes"},
    {PARAMS "a = flat()\n[derived]\nd = a, @lower=0", "only label="},
    {PARAMS "chain = flat()", "dimension of the output"},
    {PARAMS "a = 1", "no parameter"},
    {"[params]\na = flat()", "no likelihood"},
    {LIKELIHOOD "@weight = poisson(a)", "t.csv, line 2), outside the support"},
    {LIKELIHOOD "@count = bernoulli(a)", "outside the support"},
    {LIKELIHOOD "@count = lognormal(a, 1)", "line 3"},
    {LIKELIHOOD "@count = binomial(2, a)", "line 4"},
    {LIKELIHOOD "@weight = normal(a, 1, upper=2)", "line 3"},
    {LIKELIHOOD "weight = normal(a, @count)", "line 3"},
    {LIKELIHOOD "weight = normal(a @* log(count), 1)", "t.csv, line 3), whatever"},
    {LIKELIHOOD "weight = a @+ 1", "log_density"},
    {LIKELIHOOD "v = multi_normal(a, @[[1, 2], [2, 1]])", "positive definite"},
    {LIKELIHOOD "v = multi_normal(a, @[[1, 0], [0.5, 1]])", "symmetric"},
    {LIKELIHOOD "v = multi_normal(a, @v)", "2 by 2"},
    {LIKELIHOOD "count = @mixture(a, normal(0, 1), poisson(1))", "both be continuous"},
    {LIKELIHOOD "log_density = 0\n[prior]\nrequire = a @+ 1", "must be a condition"},
    {LIKELIHOOD "log_density = 0\n[prior]\nrequire = a @= 1", "write =="},
    {LIKELIHOOD "log_density = 0\n[prior]\nrequire = 2 @< 1", "never hold"},
};

static void expect_mistake(const char *marked, const char *message)
{
    g_auto(GStrv) halves = g_strsplit(marked, "@", 2);
    g_autofree char *config = g_strjoinv("", halves);
    g_autoptr(Trial) trial = trial_attempt(config);
    if (!trial->error || !strstr(trial->error, message))
        fail_msg("%.400s\ngave: %s", config, trial->error);
    if (!halves[1])
        return;
    const int column = (int)strlen(strrchr(halves[0], '\n') + 1);
    g_autofree char *caret = g_strdup_printf("\n    %*s^", column, "");
    if (!g_str_has_suffix(trial->error, caret))
        fail_msg("%s\ngave: %s", marked, trial->error);
}

static int write_tables(G_GNUC_UNUSED void **state)
{
    trial_file("t.csv", "town,weight,count,shared,gaps\nBath,1.5,1,1,1\nYork,2.5,0,2,\nBath,3.5,3,3,2\n");
    trial_file("u.csv", "shared\n1\n2\n");
    return 0;
}

static void mistakes_are_named(G_GNUC_UNUSED void **state)
{
    for (size_t m = 0; m < G_N_ELEMENTS(mistakes); m++)
        expect_mistake(mistakes[m].config, mistakes[m].message);
}

static void limits_are_refused(G_GNUC_UNUSED void **state)
{
    g_autoptr(GString) brackets = g_string_new(MODEL "m = "), row = g_string_new(MODEL "m = a");
    g_autoptr(GString) doubling = g_string_new(MODEL "m = f60(a)\nf0(x) = sin(x)\n"), chain = g_string_new(MODEL "");
    for (int i = 1; i <= 3000; i++) {
        g_string_append(brackets, "(");
        g_string_append(row, "+a");
        g_string_append_printf(chain, "m%d = 1 + m%d\n", i, i + 1);
        if (i <= 60)
            g_string_append_printf(doubling, "f%d(x) = f%d(f%d(x))\n", i, i - 1, i - 1);
    }
    expect_mistake(brackets->str, "nested more than");
    expect_mistake(row->str, "operations in a row");
    expect_mistake(chain->str, "nested more than");
    expect_mistake(doubling->str, "limit");
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(mistakes_are_named), cmocka_unit_test(limits_are_refused)};
    return cmocka_run_group_tests(tests, write_tables, NULL);
}
