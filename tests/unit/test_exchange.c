/* Blocks of parameters that trade places. */
#include <string.h>

#include "check.h"
#include "sampler/exchange.h"
#include "trial.h"

enum { MOST_BLOCKS = 6, MOST_WIDTH = 3, DIM = MOST_BLOCKS * MOST_WIDTH + 2 };

/* Its members lie anywhere in theta. */
static Exchange random_exchange(Random *random)
{
    Exchange exchange = {2 + random_below(random, MOST_BLOCKS - 1), 1 + random_below(random, MOST_WIDTH)};
    exchange.key = random_below(random, exchange.width);
    for (uint32_t i = 0; i < DIM; i++) {
        const size_t other = random_below(random, i + 1);
        exchange.members[i] = exchange.members[other];
        exchange.members[other] = i;
    }
    return exchange;
}

static void sorting_undoes_any_shuffle_and_keeps_blocks_whole(void **state G_GNUC_UNUSED)
{
    Random random = random_stream(1, 0);
    for (int trial = 0; trial < 2000; trial++) {
        const Exchange exchange = random_exchange(&random);
        double sorted[DIM], theta[DIM];
        for (size_t i = 0; i < DIM; i++)
            sorted[i] = random_normal(&random);
        for (size_t b = 0; b < exchange.blocks; b++)
            sorted[exchange.members[exchange.key * exchange.blocks + b]] = (double)b + random_uniform(&random);
        memcpy(theta, sorted, sizeof theta);
        exchange_shuffle(&exchange, &random, theta);
        bool unmoved = true;
        for (size_t i = 0; i < DIM; i++) {
            const uint32_t place = exchange.members[i];
            assert_true(i < (size_t)exchange.blocks * exchange.width || theta[place] == sorted[place]);
            unmoved &= theta[place] == sorted[place];
        }
        assert_true(exchange_sort(&exchange, theta) == unmoved);
        assert_memory_equal(theta, sorted, sizeof theta);
    }
}

static void every_order_is_equally_likely(void **state G_GNUC_UNUSED)
{
    enum { SHUFFLES = 48000, ORDERS = 24 };
    const Exchange exchange = {4, 1, .members = {0, 1, 2, 3}};
    Random random = random_stream(2, 0);
    int counts[4 * 4 * 4] = {0}, seen = 0;
    for (int trial = 0; trial < SHUFFLES; trial++) {
        double theta[] = {0, 1, 2, 3};
        exchange_shuffle(&exchange, &random, theta);
        counts[(int)(16 * theta[0] + 4 * theta[1] + theta[2])]++;
    }
    const double expected = (double)SHUFFLES / ORDERS;
    for (size_t c = 0; c < G_N_ELEMENTS(counts); c++) {
        seen += counts[c] > 0;
        assert_near(counts[c], counts[c] ? expected : 0, 4.5 * sqrt(expected));
    }
    assert_int_equal(seen, ORDERS);
    assert_near(exchange_log_orders(&exchange), log(ORDERS), 1e-12);
}

static void a_zeroed_exchange_changes_nothing(void **state G_GNUC_UNUSED)
{
    Random random = random_stream(3, 0);
    double theta[] = {2, 1};
    exchange_shuffle(&(Exchange){0}, &random, theta);
    assert_true(exchange_sort(&(Exchange){0}, theta) && theta[0] == 2 && theta[1] == 1);
    assert_near(exchange_log_orders(&(Exchange){0}), 0, 0);
}

/* The first candidate's members, with a semicolon after each family. */
static void assert_widest(const char *params, const char *expected)
{
    g_autoptr(Trial) trial = trial_open("[params]\n%s\n[likelihood]\nlog_density = 0", params);
    g_autoptr(GArray) candidates = exchange_candidates(trial->target);
    const Exchange widest = candidates->len ? g_array_index(candidates, Exchange, 0) : (Exchange){0};
    g_autoptr(GString) names = g_string_new(NULL);
    for (uint32_t m = 0; m < widest.blocks * widest.width; m++)
        g_string_append_printf(names, "%s%s", trial->target->schema->columns[widest.members[m]].name,
                               (m + 1) % widest.blocks ? " " : ";");
    assert_string_equal(names->str, expected);
}

static void names_and_bounds_suggest_the_blocks(void **state G_GNUC_UNUSED)
{
    assert_widest("mu[2] = normal(0, 1)\nw = beta(1, 1)\ns[2] = exponential(1)", "mu[1] mu[2];s[1] s[2];");
    assert_widest("p_b = uniform(1, 9)\nk1 = flat()\np_c = uniform(1, 9)\nk2 = flat()", "p_b p_c;k1 k2;");
    assert_widest("p_b = uniform(1, 9)\np_c = uniform(2, 9)\nq = uniform(1, 9)", "");
    assert_widest("z[130] = normal(0, 1)", "");
}

static void alignment_sorts_by_the_member_that_separates(void **state G_GNUC_UNUSED)
{
    enum { COUNT = 400 };
    g_autoptr(Trial) trial = trial_open("[params]\na[2] = flat()\nb[2] = flat()\n[likelihood]\nlog_density = 0");
    g_autofree Space *space = space_new(trial->target, SPACE_BOXED);
    Random random = random_stream(4, 0);
    for (int gap = 0; gap <= 20; gap += 20) {
        Exchange exchange = {2, 2, .members = {0, 1, 2, 3}};
        double thetas[COUNT][4];
        for (size_t p = 0; p < COUNT; p++) {
            for (size_t i = 0; i < 4; i++)
                thetas[p][i] = random_normal(&random) + (i == 3 ? gap : 0);
            exchange_shuffle(&exchange, &random, thetas[p]);
        }
        assert_true(exchange_align(&exchange, space, thetas[0], COUNT, 4) == (gap > 0));
        size_t ascending = 0;
        for (size_t p = 0; p < COUNT; p++)
            ascending += thetas[p][2] < thetas[p][3];
        assert_true((ascending == COUNT) == (gap > 0));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sorting_undoes_any_shuffle_and_keeps_blocks_whole),
        cmocka_unit_test(every_order_is_equally_likely),
        cmocka_unit_test(a_zeroed_exchange_changes_nothing),
        cmocka_unit_test(names_and_bounds_suggest_the_blocks),
        cmocka_unit_test(alignment_sorts_by_the_member_that_separates),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
