/* Several plugins together: their order, their costs and the results that they keep. */
#include <glib/gstdio.h>

#include "check.h"
#include "mcmc/plugin.h"
#include "plugin/plugins.h"

/* The slow plugin is a callback on `a`. The fast one, in C, takes `b` and what the slow one provides. */
static const char config_text[] = "[params]\na = normal(0, 1)\nb = normal(0, 1)\n"
                                  "[plugin fast]\nfile = fast.c\nneeds = slow\nderived = total\n"
                                  "[plugin slow]\nprovides = powers[2]\ncost = 9\n";
static const char fast_source[] = "double mcmc_loglike(void *state, const double *theta, double *derived)\n"
                                  "{ derived[0] = theta[0] + theta[1] + theta[2]; return -theta[0] * theta[2]; }\n";
enum { FAST, SLOW };

typedef struct {
    char *folder;
    Config *config;
    Plugins *plugins;
    Schema *inputs[2];
    mcmc_callback callback;
    int slow_calls;
} Rig;

static double slow_loglike(void *state, const double *theta, double *derived)
{
    ++*(int *)state;
    derived[0] = theta[0];
    derived[1] = theta[0] * theta[0];
    return theta[0] < 0 ? -INFINITY : -theta[0];
}

static int set_up(void **state)
{
    Rig *rig = *state = g_new0(Rig, 1);
    rig->folder = g_dir_make_tmp(NULL, NULL);
    g_autofree char *source = g_build_filename(rig->folder, "fast.c", NULL);
    g_autofree char *path = g_build_filename(rig->folder, "test.ini", NULL);
    g_autoptr(GError) error = NULL;
    assert_true(g_file_set_contents(source, fast_source, -1, NULL));
    rig->config = config_parse(config_text, path, NULL, &error);
    rig->callback = (mcmc_callback){.state = &rig->slow_calls, .loglike = slow_loglike};
    rig->config->callback = &rig->callback;
    for (int i = FAST; i <= SLOW; i++) {
        rig->inputs[i] = schema_new();
        schema_add(rig->inputs[i], &(Variable){.name = i == FAST ? "b" : "a"});
    }
    assert_true(plugins_declare(rig->config, &rig->plugins, &error));
    assert_true(plugins_open(rig->plugins, &team_of_one, rig->inputs, rig->inputs[SLOW], NULL, &error));
    g_remove(source);
    g_rmdir(rig->folder);
    return 0;
}

static int tear_down(void **state)
{
    Rig *rig = *state;
    plugins_free(rig->plugins);
    schema_free(rig->inputs[FAST]);
    schema_free(rig->inputs[SLOW]);
    config_free(rig->config);
    g_free(rig->folder);
    g_free(rig);
    return 0;
}

/* Checks the results at `inputs`, which are b and a, and returns the cost. */
static double evaluate(Rig *rig, int chain, const double *inputs, const double *kept)
{
    double log_likelihoods[2], total;
    PluginCall call = {inputs, kept, inputs, chain, .log_likelihoods = log_likelihoods, .derived = &total};
    g_autoptr(GError) error = NULL;
    assert_true(plugins_evaluate(rig->plugins, &call, 1, &error));
    const double b = inputs[FAST], a = inputs[SLOW];
    assert_near(log_likelihoods[SLOW], a < 0 ? -INFINITY : -a, 0);
    assert_near(log_likelihoods[FAST], a < 0 ? 0 : -b * (a * a), 0);
    assert_true(a < 0 ? isnan(total) : total == b + a + a * a);
    return call.cost;
}

static void costs_follow_the_needs(void **state)
{
    Rig *rig = *state;
    assert_near(plugins_change_cost(rig->plugins, (bool[]){true, false}), 0.1, 1e-15);
    assert_near(plugins_change_cost(rig->plugins, (bool[]){false, true}), 1, 1e-15);
    assert_near(evaluate(rig, 0, (double[]){1, 2}, NULL), 1, 1e-15);
    assert_near(evaluate(rig, 1, (double[]){3, 2}, NULL), 0.1, 1e-15); /* the last call of any chain counts */
    assert_near(evaluate(rig, 0, (double[]){3, -2}, NULL), 0.9, 1e-15);
}

static void a_fast_step_never_calls_the_slow_plugin(void **state)
{
    Rig *rig = *state;
    enum { CHAINS = 3 };
    Random random = random_stream(1, 0);
    double current[CHAINS][2];
    for (int chain = 0; chain < CHAINS; chain++) {
        current[chain][FAST] = current[chain][SLOW] = 10 + chain;
        evaluate(rig, chain, current[chain], NULL);
    }
    rig->slow_calls = 0;
    int slow_steps = 0;
    for (int step = 0; step < 3000; step++) {
        const int chain = (int)random_below(&random, CHAINS);
        const size_t moved = random_below(&random, 2);
        double proposed[2] = {current[chain][0], current[chain][1]};
        proposed[moved] = 1 + random_normal(&random);
        slow_steps += moved == SLOW;
        evaluate(rig, chain, proposed, current[chain]);
        if (proposed[SLOW] >= 0 && random_uniform(&random) < 0.3)
            current[chain][moved] = proposed[moved];
    }
    assert_int_equal(rig->slow_calls, slow_steps);
}

static void the_command_is_not_offered_to_replay_a_callback(void **state)
{
    Rig *rig = *state;
    double inputs[] = {-INFINITY, 2}, log_likelihoods[2], total;
    PluginCall call = {inputs, NULL, inputs + SLOW, 0, .log_likelihoods = log_likelihoods, .derived = &total};
    g_autoptr(GError) error = NULL;
    assert_false(plugins_evaluate(rig->plugins, &call, 1, &error));
    assert_true(g_str_has_suffix(error->message, "+inf in chain 0 at a = 2"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(costs_follow_the_needs),
        cmocka_unit_test(a_fast_step_never_calls_the_slow_plugin),
        cmocka_unit_test(the_command_is_not_offered_to_replay_a_callback),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
