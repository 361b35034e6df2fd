/* Random formulas: their values against a direct evaluation, their gradients against finite differences, and their bits
 * against those in another batch. The data has repeats and groups, so that every short cut for sums is taken. */
#include <string.h>

#include "check.h"
#include "numeric/dense.h"
#include "trial.h"

enum { ROWS = 60, GROUPS = 4, COLUMNS = 9, DIM = 2 + GROUPS + COLUMNS, FORMULAS = 6, CONFIGS = 9, DEPTH = 4 };

typedef struct {
    Random random;
    double x[ROWS], k[ROWS], g[ROWS], m[ROWS][COLUMNS];
    double theta[DIM]; /* a, b, z[g], w[COLUMNS] */
    GStringChunk *texts;
} World;

typedef struct {
    const char *text;
    double at[ROWS];
} Formula;

/* Each is defined, and moderate, for any operands. A pattern names them $0, $1 and $2. */
#define RULES(X)                                                                                                       \
    X("($0 + $1)", u + v)                                                                                              \
    X("($0 - $1)", u - v)                                                                                              \
    X("($0 * $1)", (u * v))                                                                                            \
    X("(a * $0 + b * $1 - $2)", (a * u + b * v - w))                                                                   \
    X("(-$0)", -u)                                                                                                     \
    X("($0 / 3)", u / 3)                                                                                               \
    X("($0 / (1 + $1^2))", u / (1 + v * v))                                                                            \
    X("$0^2", (u * u))                                                                                                 \
    X("(2 + sin($0))^-1.5", pow(2 + sin(u), -1.5))                                                                     \
    X("(2 + cos($0))^tanh($1)", pow(2 + cos(u), tanh(v)))                                                              \
    X("2^atan($0)", pow(2, atan(u)))                                                                                   \
    X("exp(-abs($0))", exp(-fabs(u)))                                                                                  \
    X("log(0.5 + $0^2)", log(0.5 + u * u))                                                                             \
    X("log10(3 * exp(erf($0)))", log10(3 * exp(erf(u))))                                                               \
    X("log1p($0^2)", log1p((u * u)))                                                                                   \
    X("expm1(sin($0))", expm1(sin(u)))                                                                                 \
    X("sqrt(1 + $0^2)", sqrt(1 + u * u))                                                                               \
    X("tan(tanh($0))", tan(tanh(u)))                                                                                   \
    X("atan2($0, 1 + $1^2)", atan2(u, 1 + v * v))                                                                      \
    X("lgamma(0.3 + abs($0))", lgamma(0.3 + fabs(u)))                                                                  \
    X("lgamma(sin($0) / 3 - 0.5)", lgamma(sin(u) / 3 - 0.5))                                                           \
    X("logit(0.5 + cos($0) / 3)", log((0.5 + cos(u) / 3) / (0.5 - cos(u) / 3)))                                        \
    X("inv_logit($0)", 1 / (1 + exp(-u)))                                                                              \
    X("log(inv_logit($0))", fmin(u, 0) - log1p(exp(-fabs(u))))                                                         \
    X("(sinh(sin($0)) * cosh(cos($1)))", sinh(sin(u)) * cosh(cos(v)))                                                  \
    X("(asin(sin($0) / 2) + acos(cos($1) / 2))", asin(sin(u) / 2) + acos(cos(v) / 2))                                  \
    X("min($0, $1)", fmin(u, v))                                                                                       \
    X("max($0, $1, 0.1)", fmax(fmax(u, v), 0.1))                                                                       \
    X("ifelse($0 > 0.01, sqrt($0) * log($0), $1)", u > 0.01 ? sqrt(u) * log(u) : v)                                    \
    X("ifelse(k == 0 or not -0.31 < $2 <= 0.53, $0, $1)", k == 0 || !(w > -0.31 && w <= 0.53) ? u : v)                 \
    X("ifelse(k != 0 and k >= 1, $0 * log(k), $1)", k >= 1 ? u * log(k) : v)                                           \
    X("interp($0, [-1.1, 0.13, 2.1], [a, b, 1])",                                                                      \
      u < 0.13 ? a + (b - a) * fmax(u + 1.1, 0) / 1.23 : b + (1 - b) * fmin(u - 0.13, 1.97) / 1.97)                    \
    X("integral(wave, sin($0), 2, tanh($1))", sin(2 + tanh(v)) - sin(sin(u) + tanh(v)))                                \
    X("mean($0)", mean)                                                                                                \
    X("max($0)", largest)

#define PATTERN(pattern, value) pattern,
static const char *const patterns[] = {RULES(PATTERN)};

static double apply_rule(const World *world, size_t rule, const Formula *operands, size_t row)
{
    const double u = operands[0].at[row], v = operands[1].at[row], w = operands[2].at[row];
    const double a = world->theta[0], b = world->theta[1], k = world->k[row];
    double mean = 0, largest = -INFINITY;
    for (size_t i = 0; i < ROWS; i++) {
        mean += operands[0].at[i] / ROWS;
        largest = fmax(largest, operands[0].at[i]);
    }
#define VALUE(pattern, value) value,
    return (double[]){RULES(VALUE)}[rule];
}

static Formula random_leaf(World *world)
{
    static const char *const texts[] = {"a", "b", "0.75", "x", "k", "z[g]", "z[2]", "dot(m, w)", "w[k + 1]"};
    const size_t leaf = random_below(&world->random, G_N_ELEMENTS(texts));
    const double *theta = world->theta, *z = theta + 2, *w = z + GROUPS;
    Formula formula = {.text = texts[leaf]};
    for (size_t i = 0; i < ROWS; i++)
        formula.at[i] = (double[]){theta[0],
                                   theta[1],
                                   0.75,
                                   world->x[i],
                                   world->k[i],
                                   z[(int)world->g[i] - 1],
                                   z[1],
                                   dense_dot(world->m[i], w, COLUMNS),
                                   w[(int)world->k[i]]}[leaf];
    return formula;
}

static Formula random_formula(World *world, int depth)
{
    if (depth == 0 || random_below(&world->random, 6) == 0)
        return random_leaf(world);
    /* Half are plain arithmetic, which the simplifier works on. */
    const size_t rule = random_below(&world->random, random_below(&world->random, 2) ? 8 : G_N_ELEMENTS(patterns));
    g_autoptr(GString) text = g_string_new(patterns[rule]);
    Formula operands[3] = {0}, formula;
    for (size_t k = 0; k < 3; k++) {
        const char name[] = {'$', (char)('0' + k), 0};
        if (!strstr(patterns[rule], name))
            continue;
        operands[k] = random_formula(world, depth - 1);
        g_autofree char *bracketed = g_strdup_printf("(%s)", operands[k].text);
        g_auto(GStrv) pieces = g_strsplit(text->str, name, 0);
        g_autofree char *joined = g_strjoinv(bracketed, pieces);
        g_string_assign(text, joined);
    }
    formula.text = g_string_chunk_insert(world->texts, text->str);
    for (size_t i = 0; i < ROWS; i++)
        formula.at[i] = apply_rule(world, rule, operands, i);
    return formula;
}

static void make_world(World *world)
{
    g_autoptr(GString) table = g_string_new("x,k,g\n"), matrix = g_string_new(NULL);
    for (size_t i = 0; i < ROWS; i++) {
        world->x[i] = random_normal(&world->random);
        world->k[i] = (double)random_below(&world->random, 3);
        world->g[i] = (double)(1 + i % GROUPS);
        g_string_append_printf(table, "%.17g,%g,%g\n", world->x[i], world->k[i], world->g[i]);
        for (size_t j = 0; j < COLUMNS; j++)
            g_string_append_printf(matrix, "%.17g%c", world->m[i][j] = random_normal(&world->random) / 3,
                                   j + 1 < COLUMNS ? ' ' : '\n');
    }
    trial_file("rows.csv", table->str);
    trial_file("m.txt", matrix->str);
    for (size_t k = 0; k < DIM; k++)
        world->theta[k] = 2 * random_uniform(&world->random) - 1;
}

/* The point goes last in a batch of others, wild ones among them. */
static void check_batch_independence(Trial *trial, World *world)
{
    enum { COUNT = 11 };
    Target *target = trial->target;
    g_autofree char *points = g_malloc0(COUNT * target->point_size);
    double gradients[COUNT][DIM];
    Evaluation batch[COUNT];
    for (size_t e = 0; e < COUNT; e++) {
        batch[e] = (Evaluation){
            .point = (Point *)(points + e * target->point_size), .gradient = gradients[e], .likelihood_weight = 1};
        for (size_t k = 0; k < DIM; k++)
            batch[e].point->theta[k] = e == 0 || e == COUNT - 1 ? world->theta[k]
                                       : e % 2                  ? 9 * random_normal(&world->random)
                                                                : NAN;
    }
    assert_true(target_evaluate(target, batch, 1, NULL) && target_evaluate(target, batch + 1, COUNT - 1, NULL));
    assert_memory_equal(batch[0].point, batch[COUNT - 1].point, target->point_size);
    assert_memory_equal(gradients[0], gradients[COUNT - 1], sizeof gradients[0]);
}

static void check_config(uint64_t seed)
{
    g_autoptr(GStringChunk) texts = g_string_chunk_new(4096);
    World world = {.random = random_stream(seed, 0), .texts = texts};
    make_world(&world);
    g_autoptr(GString) text =
        g_string_new("[data]\nt = rows.csv\nm = matrix(m.txt)\n[model]\nwave(s, phase) = cos(s + phase)\n"
                     "[params]\na = flat()\nb = flat()\nz[g] = flat()\nw[9] = flat()\n[likelihood]\n");
    double expected[FORMULAS] = {0}, sizes[FORMULAS] = {0};
    for (size_t f = 0; f < FORMULAS; f++) {
        const Formula formula = random_formula(&world, DEPTH - (int)f % 2);
        g_string_append_printf(text, f % 2 ? "log_density_%zu = -(%s - k)^2\n" : "log_density_%zu = %s + 0 * x\n", f,
                               formula.text);
        for (size_t i = 0; i < ROWS; i++) {
            expected[f] += f % 2 ? -square(formula.at[i] - world.k[i]) : formula.at[i];
            sizes[f] += 1 + square(formula.at[i]);
        }
    }
    g_autoptr(Trial) trial = trial_open("%s", text->str);
    trial_check_gradient(trial, world.theta);
    for (size_t f = 0; f < FORMULAS; f++) {
        g_autofree char *name = g_strdup_printf("log_likelihood_log_density_%zu", f);
        assert_near(trial_column(trial, name), expected[f], 1e-12 * sizes[f]);
    }
    check_batch_independence(trial, &world);
}

static void random_formulas_are_right(void **state)
{
    for (uint64_t seed = 0; seed < *(const uint64_t *)*state; seed++) {
        trial_use_instruction_set(seed);
        check_config(seed);
    }
}

/* An argument asks for that many configs. */
int main(int argc, char **argv)
{
    uint64_t configs = argc > 1 ? g_ascii_strtoull(argv[1], NULL, 10) : CONFIGS;
    const struct CMUnitTest tests[] = {cmocka_unit_test_prestate(random_formulas_are_right, &configs)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
