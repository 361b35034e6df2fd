#include "check.h"

#include <string.h>

#include "method/nuts/kernel.h"
#include "model/internal.h"
#include "numeric/dense.h"

/* A normal pair with correlation 0.9, a gamma(3, 1), a beta(2, 3), a von Mises angle, and a flat one. */
enum { A, B, GAMMA, BETA, ANGLE, FLAT_ANGLE, DIM };
static const double CORRELATION = 0.9;

static void evaluate(Evaluation *request, double wall)
{
    const double *t = request->point->theta, precision = 1 / (1 - square(CORRELATION));
    double *g = request->gradient;
    g[A] = -precision * (t[A] - CORRELATION * t[B]);
    g[B] = -precision * (t[B] - CORRELATION * t[A]);
    g[GAMMA] = 2 / t[GAMMA] - 1;
    g[BETA] = 1 / t[BETA] - 2 / (1 - t[BETA]);
    g[ANGLE] = -2 * sin(t[ANGLE]);
    g[FLAT_ANGLE] = 0;
    request->point->log_prior = t[A] < wall ? -INFINITY : 0;
    request->point->log_likelihood = (t[A] * g[A] + t[B] * g[B]) / 2 + 2 * log(t[GAMMA]) - t[GAMMA] + log(t[BETA]) +
                                     2 * log1p(-t[BETA]) + 2 * cos(t[ANGLE]);
}

typedef struct {
    Target target;
    TargetParts parts;
    Kernel *kernel;
    Walker walker;
    Point *proposal;
    double gradient[DIM], wall;
} Bench;

static Metric *tilted_metric(size_t rank)
{
    double directions[DIM][DIM] = {
        {M_SQRT1_2, M_SQRT1_2}, {M_SQRT1_2, -M_SQRT1_2}, {0, 0, 0.6, 0.8}, {0, 0, 0.8, -0.6}};
    directions[ANGLE][ANGLE] = directions[FLAT_ANGLE][FLAT_ANGLE] = 1;
    const double scales[DIM] = {1, 1.1, 0.6, 1, 0.8, 1.5}, widths[DIM] = {1.4, 0.35, 1.2, 0.8, 1, 1};
    return metric_new(DIM, scales, rank, directions[0], widths);
}

static void bench_open(Bench *bench, size_t rank, double step_size, NutsTuning tuning)
{
    *bench = (Bench){.target = {.schema = schema_new(), .dim = DIM, .point_size = sizeof(Point) + DIM * sizeof(double)},
                     .parts.parameters = g_ptr_array_new(),
                     .wall = -INFINITY};
    bench->target.parts = &bench->parts;
    for (int i = 0; i < DIM; i++) {
        Column *column = schema_add(bench->target.schema, &(Variable){.name = (char[]){(char)('a' + i), 0}});
        column->periodic = i >= ANGLE;
        column->lower = i >= GAMMA ? 0 : -INFINITY;
        column->upper = i >= ANGLE ? 2 * M_PI : i == BETA ? 1 : INFINITY;
    }
    g_autoptr(Metric) metric = tilted_metric(rank);
    tuning.metric_count = tuning.step_size_count = 1;
    tuning.metrics = &metric;
    tuning.step_sizes = &step_size;
    Pack writer = pack_writer();
    nuts_tuning_pack(&tuning, &writer);
    g_autoptr(GBytes) bytes = pack_finish(&writer);
    Pack reader = pack_reader(bytes);
    bench->kernel = kernel_nuts.open(&bench->target, &reader);
    bench->proposal = g_malloc0(bench->target.point_size);
    walker_init(&bench->walker, &bench->target, 1, 0);
    walker_resize_scratch(&bench->walker, bench->kernel->scratch_length);
    memcpy(bench->walker.point->theta, (double[DIM]){0.5, 0.5, 2, 0.4, 1, 1}, DIM * sizeof(double));
}

static void bench_close(Bench *bench)
{
    kernel_nuts.close(bench->kernel);
    walker_clear(&bench->walker);
    g_free(bench->proposal);
    g_ptr_array_unref(bench->parts.parameters);
    schema_free(bench->target.schema);
}

static bool call(Bench *bench, Transition *transition)
{
    Evaluation request = {.point = bench->proposal, .gradient = bench->gradient, .likelihood_weight = 1};
    kernel_nuts.ask(bench->kernel, &bench->walker, &request);
    const double *theta = request.point->theta;
    assert_true(theta[GAMMA] > 0 && isfinite(theta[GAMMA]) && theta[BETA] > 0 && theta[BETA] < 1);
    evaluate(&request, bench->wall);
    return kernel_nuts.tell(bench->kernel, &bench->walker, &request, transition);
}

static Transition advance(Bench *bench)
{
    Transition transition;
    while (!call(bench, &transition))
        continue;
    return transition;
}

enum { BATCHES = 50, MOMENTS = 8 };

/* Each mean must lie within 4.5 standard errors, taken from batch means. */
static void check_moments(Bench *bench, int draws, const double expected[MOMENTS])
{
    double sums[MOMENTS] = {0}, squares[MOMENTS] = {0};
    const int each = draws / BATCHES;
    for (int batch = 0; batch < BATCHES; batch++) {
        double means[MOMENTS] = {0};
        for (int draw = 0; draw < each; draw++) {
            advance(bench);
            const double *t = bench->walker.point->theta;
            const double values[MOMENTS] = {t[A],    t[A] * t[A],   t[A] * t[B],  t[GAMMA], square(t[GAMMA]),
                                            t[BETA], cos(t[ANGLE]), t[FLAT_ANGLE]};
            for (int i = 0; i < MOMENTS; i++)
                means[i] += values[i] / each;
        }
        for (int i = 0; i < MOMENTS; i++) {
            sums[i] += means[i] / BATCHES;
            squares[i] += square(means[i]) / BATCHES;
        }
    }
    for (int i = 0; i < MOMENTS; i++)
        assert_near(sums[i], expected[i], 4.5 * sqrt((squares[i] - square(sums[i])) / (BATCHES - 1)));
}

static const double MEAN_COSINE = 0.697774657964008; /* I1(2) / I0(2) */

static void every_metric_gives_the_moments(void **state G_GNUC_UNUSED)
{
    const struct {
        size_t rank;
        double step_size;
        NutsTuning tuning;
    } cases[] = {
        {0, 0.45, {.max_depth = 10}},
        {2, 0.7, {.max_depth = 10}},
        {DIM, 0.3, {.max_depth = 3, .usual_steps = 2, .curvature = 0.6}},
        {DIM, 1.1, {.max_depth = 10, .most_halvings = 6, .curvature = 1}},
        {0, 1.2, {.max_depth = 10, .most_halvings = 2}},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        Bench bench;
        bench_open(&bench, cases[i].rank, cases[i].step_size, cases[i].tuning);
        check_moments(&bench, 300000, (double[]){0, 1, CORRELATION, 3, 12, 0.4, MEAN_COSINE, M_PI});
        assert_near(nuts_tally(&bench.walker)->transitions, 300000, 0);
        bench_close(&bench);
    }
}

static void a_wall_leaves_the_draws_unbiased(void **state G_GNUC_UNUSED)
{
    Bench bench;
    bench_open(&bench, DIM, 0.3, (NutsTuning){.max_depth = 10, .most_halvings = 6});
    bench.wall = 0;
    check_moments(&bench, 200000, (double[]){sqrt(2 / M_PI), 1, CORRELATION, 3, 12, 0.4, MEAN_COSINE, M_PI});
    assert_true(nuts_tally(&bench.walker)->walls > 1000);
    assert_near(nuts_tally(&bench.walker)->unstable, 0, 0);
    bench_close(&bench);
}

static void a_lap_ends_the_trajectory(void **state G_GNUC_UNUSED)
{
    Bench bench;
    bench_open(&bench, DIM, 0.3, (NutsTuning){.max_depth = 10});
    for (int i = 0; i < 5000; i++)
        assert_in_range(advance(&bench).depth, 0, 7);
    bench_close(&bench);
}

static void a_huge_step_diverges_and_stays_put(void **state G_GNUC_UNUSED)
{
    Bench bench;
    bench_open(&bench, 0, 1e4, (NutsTuning){.max_depth = 10});
    for (int i = 0; i < 100; i++)
        assert_true(advance(&bench).diverged);
    assert_near(bench.walker.point->theta[A], 0.5, 0);
    assert_near(nuts_tally(&bench.walker)->unstable, 100, 0);
    bench_close(&bench);
}

static void steering_recovers_from_any_step_size(void **state G_GNUC_UNUSED)
{
    for (int power = -12; power <= 12; power += 12) {
        Bench bench;
        bench_open(&bench, DIM, pow(10, power), (NutsTuning){.max_depth = 6, .steer_to = 0.8});
        for (int i = 0; i < 30; i++)
            advance(&bench);
        assert_near(log(nuts_tally(&bench.walker)->step_size), log(0.7), 2);
        bench_close(&bench);
    }
}

static void samples_hold_the_gradient_of_x(void **state G_GNUC_UNUSED)
{
    Bench bench;
    bench_open(&bench, 2, 0.5, (NutsTuning){.max_depth = 10, .sample_after = 4, .sample_every = 3});
    for (int i = 0; i < 19; i++)
        advance(&bench);
    assert_int_equal(nuts_draw_count(&bench.walker, DIM), 5);
    const double *last = nuts_draw(&bench.walker, DIM, 4)->values, gamma = bench.walker.point->theta[GAMMA];
    assert_near(last[GAMMA], log(gamma), 1e-12);
    assert_near(last[DIM + GAMMA], 3 - gamma, 1e-12);
    assert_near(last[DIM + A], (CORRELATION * last[B] - last[A]) / (1 - square(CORRELATION)), 1e-12);
    bench_close(&bench);
}

static void a_walker_can_change_kernels_between_any_two_calls(void **state G_GNUC_UNUSED)
{
    Bench steady, moved[2];
    Bench *all[] = {&steady, &moved[0], &moved[1]};
    for (int i = 0; i < 3; i++)
        bench_open(all[i], 0, 0.6, (NutsTuning){.max_depth = 10, .most_halvings = 3});
    for (int i = 0; i < 2000; i++) {
        Transition transition;
        Bench *from = &moved[i % 2], *to = &moved[1 - i % 2];
        assert_int_equal(call(&steady, &transition), call(from, &transition));
        Pack writer = pack_writer();
        walker_pack(&from->walker, &from->target, &writer);
        g_autoptr(GBytes) bytes = pack_finish(&writer);
        Pack reader = pack_reader(bytes);
        walker_pack(&to->walker, &to->target, &reader);
        assert_memory_equal(steady.walker.point, to->walker.point, steady.target.point_size);
    }
    for (int i = 0; i < 3; i++)
        bench_close(all[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_metric_gives_the_moments),
        cmocka_unit_test(a_wall_leaves_the_draws_unbiased),
        cmocka_unit_test(a_lap_ends_the_trajectory),
        cmocka_unit_test(a_huge_step_diverges_and_stays_put),
        cmocka_unit_test(steering_recovers_from_any_step_size),
        cmocka_unit_test(samples_hold_the_gradient_of_x),
        cmocka_unit_test(a_walker_can_change_kernels_between_any_two_calls),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
