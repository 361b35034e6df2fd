/* Which end frees a phase, from exact draws of a weak signal among other parameters. */
#include "check.h"
#include "method/fitted/free_phases.h"

enum { OTHER, AMPLITUDE, PHASE, SHIFTED, DIM };
static const double PERIOD = 360;

/* The signal's two components are normal, `strength` from zero. The amplitude's axis runs in the `direction` given.
 * The other periodic parameter is correlated with `OTHER`, but equally wide everywhere. */
static GArray *find(Random *random, double strength, double direction)
{
    g_autofree Space *space = g_malloc0(sizeof(Space) + DIM * sizeof(Axis));
    space->dim = DIM;
    space->axes[PHASE] = space->axes[SHIFTED] = (Axis){AXIS_PERIODIC, .upper = PERIOD};
    g_autoptr(WeightedPoints) draws = weighted_new(DIM);
    const double turn = random_uniform(random);
    for (int i = 0; i < 4000; i++) {
        const double along = strength + random_normal(random), across = random_normal(random),
                     other = random_normal(random);
        const double row[DIM] = {other, direction * hypot(along, across),
                                 PERIOD * remainder(turn + atan2(across, along) / (2 * M_PI), 1),
                                 20 * (other + random_normal(random))};
        weighted_add(draws, row, random_uniform(random));
    }
    GArray *found = g_array_new(FALSE, FALSE, sizeof(FreePhase));
    free_phases_find(space, draws, found);
    return found;
}

static void a_weak_signal_frees_its_phase_at_low_amplitudes(void **state G_GNUC_UNUSED)
{
    Random random = random_stream(1, 0);
    for (int trial = 0; trial < 20; trial++) {
        const double strength = 2 + random_uniform(&random), direction = trial % 2 ? 1 : -1;
        g_autoptr(GArray) found = find(&random, strength, direction);
        assert_int_equal(found->len, 1);
        const FreePhase free_phase = g_array_index(found, FreePhase, 0);
        assert_int_equal(free_phase.phase, PHASE);
        assert_true(free_phase_holds(free_phase, (double[DIM]){[AMPLITUDE] = direction * (strength - 1.5)}));
        assert_false(free_phase_holds(free_phase, (double[DIM]){[AMPLITUDE] = direction * strength}));
    }
}

static void a_strong_signal_frees_nothing(void **state G_GNUC_UNUSED)
{
    Random random = random_stream(2, 0);
    g_autoptr(GArray) found = find(&random, 8, 1);
    assert_int_equal(found->len, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_weak_signal_frees_its_phase_at_low_amplitudes),
        cmocka_unit_test(a_strong_signal_frees_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
