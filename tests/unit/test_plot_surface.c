/* Contours of densities whose regions are known exactly. */
#include "check.h"

#include "numeric/dense.h"
#include "numeric/random.h"
#include "plot/contour.h"

enum { DRAWS = 100000 };

/* The area that holds 95% of this many draws has a relative error near 0.6%. This allows for four times that. */
#define AREA_TOLERANCE 0.025

typedef Position Sampler(Random *random);

static Surface *surface_of(Sampler *sample, int repeats)
{
    Random random = random_stream(1, 0);
    g_autofree float *x = g_new(float, DRAWS *repeats);
    g_autofree float *y = g_new(float, DRAWS *repeats);
    Position point = {0};
    for (int i = 0; i < DRAWS * repeats; i++) {
        point = i % repeats ? point : sample(&random);
        x[i] = (float)point.x;
        y[i] = (float)point.y;
    }
    return surface_new((Cloud){x, y, NULL, (size_t)DRAWS * repeats});
}

/* Checks the area and the number of loops within the unit square. */
static void assert_regions(Sampler *sample, double (*area_holding)(double share), int loops)
{
    g_autoptr(Surface) surface = surface_of(sample, 1);
    for (int region = 0; region < CREDIBLE_REGIONS; region++) {
        g_autoptr(GArray) outline = contour_trace(surface, contour_surface_level(surface, credible_shares[region]));
        double area = 0, before = 0;
        int found = 0;
        for (guint i = 1; i < outline->len; i++) {
            const Position a = g_array_index(outline, Position, i - 1), b = g_array_index(outline, Position, i);
            found += point_is_break(b) && fabs(area - before) > 1e-12;
            before = point_is_break(b) ? area : before;
            if (!point_is_break(a) && !point_is_break(b))
                area += (CLAMP(a.x, 0, 1) * CLAMP(b.y, 0, 1) - CLAMP(b.x, 0, 1) * CLAMP(a.y, 0, 1)) / 2;
        }
        assert_int_equal(found, loops);
        assert_near(fabs(area) / area_holding(credible_shares[region]), 1, AREA_TOLERANCE);
    }
}

static double normal_area(double share)
{
    return -2 * G_PI * log(1 - share);
}

static Position sample_ridge(Random *random)
{
    const double x = 0.5 + 0.13 * random_normal(random);
    return (Position){x, 1 - x + 0.0005 * random_normal(random)};
}

static double ridge_area(double share)
{
    return 0.13 * 0.0005 * normal_area(share);
}

static void a_thin_ridge_stays_thin(void **state G_GNUC_UNUSED)
{
    assert_regions(sample_ridge, ridge_area, 1);
}

static Position sample_pair(Random *random)
{
    const double centre = random_uniform(random) < 0.5 ? 0.1 : 0.9;
    return (Position){centre + 0.01 * random_normal(random), centre + 0.02 * random_normal(random)};
}

static double pair_area(double share)
{
    return 2 * 0.01 * 0.02 * normal_area(share);
}

static void narrow_modes_stay_apart(void **state G_GNUC_UNUSED)
{
    assert_regions(sample_pair, pair_area, 2);
}

static Position sample_banana(Random *random)
{
    const double x = random_normal(random);
    return (Position){0.5 + 0.13 * x, 0.15 + 0.07 * x * x + 0.03 * random_normal(random)};
}

static double banana_area(double share)
{
    return 0.13 * 0.03 * normal_area(share);
}

static void a_curved_ridge_keeps_its_area(void **state G_GNUC_UNUSED)
{
    assert_regions(sample_banana, banana_area, 1);
}

/* A correlated normal, cut through its peak by the bottom edge, which crosses the sheared grid at a slant. */
static Position sample_half(Random *random)
{
    const double y = fabs(random_normal(random));
    return (Position){0.3 + 0.14 * y + 0.07 * random_normal(random), 0.25 * y};
}

static double half_area(double share)
{
    return 0.07 * 0.25 * normal_area(share) / 2;
}

static void a_region_meets_a_bound(void **state G_GNUC_UNUSED)
{
    assert_regions(sample_half, half_area, 1);
}

static Position sample_wedge(Random *random)
{
    return (Position){-0.15 * log(random_uniform(random)), -0.15 * log(random_uniform(random))};
}

/* Plain smoothing would give a quarter of the height in the corner, and reflection about two thirds. */
static void heights_are_right_where_the_slope_meets_two_bounds(void **state G_GNUC_UNUSED)
{
    g_autoptr(Surface) surface = surface_of(sample_wedge, 1);
    int checked = 0;
    for (int row = 0; row < surface->rows; row++) {
        for (int column = 0; column < surface->columns; column++) {
            const Position at = surface_point(surface, column, row);
            if (at.x < 0 || at.y < 0 || at.x + at.y > 0.15)
                continue;
            const double exact = exp(-(at.x + at.y) / 0.15) / square(0.15);
            assert_near(surface->height[row * surface->columns + column] / exact, 1, 0.1);
            checked++;
        }
    }
    assert_true(checked > 20);
}

/* A chain that rejects repeats itself, and has no more to say for that. */
static void repeated_draws_are_not_mistaken_for_detail(void **state G_GNUC_UNUSED)
{
    g_autoptr(Surface) once = surface_of(sample_half, 1);
    g_autoptr(Surface) repeated = surface_of(sample_half, 20);
    assert_int_equal(once->columns * once->rows, repeated->columns * repeated->rows);
    for (int i = 0; i < once->columns * once->rows; i++)
        if (once->mass[i] > 1e-3)
            assert_near(repeated->height[i] / once->height[i], 1, 0.02);
}

static void weights_count_and_undefined_draws_do_not(void **state G_GNUC_UNUSED)
{
    enum { COUNT = 3000 };
    float x[COUNT], y[COUNT], weights[COUNT];
    Random random = random_stream(2, 0);
    for (int i = 0; i < COUNT; i++) {
        x[i] = i % 3 == 2 ? NAN : (float)((i % 3 + random_uniform(&random)) / 2);
        y[i] = (float)random_uniform(&random);
        weights[i] = i % 3 ? 3 : 1;
    }
    g_autoptr(Surface) surface = surface_new((Cloud){x, y, weights, COUNT});
    double right = 0;
    for (int i = 0; i < surface->columns * surface->rows; i++)
        right += surface_point(surface, i % surface->columns, 0).x > 0.5 ? surface->mass[i] : 0;
    assert_near(right, 0.75, 1e-5);
    assert_null(surface_new((Cloud){x, y, weights, 5}));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_thin_ridge_stays_thin),
        cmocka_unit_test(narrow_modes_stay_apart),
        cmocka_unit_test(a_curved_ridge_keeps_its_area),
        cmocka_unit_test(a_region_meets_a_bound),
        cmocka_unit_test(heights_are_right_where_the_slope_meets_two_bounds),
        cmocka_unit_test(repeated_draws_are_not_mistaken_for_detail),
        cmocka_unit_test(weights_count_and_undefined_draws_do_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
