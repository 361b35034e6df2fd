"""NUTS through the real command, on posteriors whose answers are known."""

import json
import os

import arviz
import numpy as np
import pytest
from scipy import stats

WRONG_AT = 4.5  # standard errors


def sample(mcmc, params, density="0", extra="", expect=0, ranks=None, output="run.h5", **settings):
    """Keyword settings are written section__key."""
    lines = "\n".join(params)
    mcmc.write("run.ini", f"[params]\n{lines}\n[likelihood]\nlog_density = {density}\n{extra}")
    defaults = {"run.seed": 1, "run.chains": 8, "sampler.method": "nuts"}
    chosen = defaults | {key.replace("__", "."): value for key, value in settings.items()}
    return mcmc.run("run.ini", "-o", output, settings=chosen, expect=expect, ranks=ranks)


def read(mcmc, name, group="posterior", output="run.h5"):
    return arviz.from_netcdf(mcmc.folder / output)[group][name].values


def assert_follows(draws, distribution):
    for share in 0.05, 0.5, 0.95:
        below = (draws < distribution.ppf(share)).astype(float)
        error = np.sqrt(share * (1 - share) / arviz.ess(below, method="mean"))
        assert abs(below.mean() - share) < WRONG_AT * error


def notes(mcmc):
    return " ".join(mcmc.run("summary", "run.h5").stdout.split())


@pytest.mark.parametrize("metric", ["diagonal", "low_rank", "dense"])
def test_every_metric_samples_bounded_and_correlated_parameters(mcmc, metric):
    params = ["a = normal(0, 1)", "b = normal(a, 0.1)", "g = gamma(0.5, 2)", "p = beta(0.5, 0.5)"]
    sample(mcmc, params, sampler__metric=metric, stop__ess=4000)
    assert_follows(read(mcmc, "b"), stats.norm(0, np.sqrt(1.01)))
    assert_follows(read(mcmc, "g"), stats.gamma(0.5, scale=0.5))
    assert_follows(read(mcmc, "p"), stats.beta(0.5, 0.5))


def test_scales_sixty_orders_apart(mcmc):
    sample(mcmc, ["a = flat()", "b = flat()"], "-0.5 * (((a - 1e31) / 1e30)^2 + (b / 1e-30)^2)")
    assert_follows(read(mcmc, "a"), stats.norm(1e31, 1e30))
    assert_follows(read(mcmc, "b"), stats.norm(0, 1e-30))


def test_a_thin_ridge_takes_few_steps(mcmc):
    sample(mcmc, ["a = flat()", "b = flat()"], "-0.5 * (((a + b - 3) / 1e-3)^2 + ((a - b - 1e4) / 1e3)^2)")
    assert_follows(read(mcmc, "a") + read(mcmc, "b"), stats.norm(3, 1e-3))
    assert read(mcmc, "n_steps", "sample_stats").mean() < 5


def test_one_stiff_direction_among_many_takes_few_steps(mcmc):
    sample(mcmc, ["x[200] = normal(0, 1)"], "-50 * sum(x)^2")
    assert_follows(read(mcmc, "x").sum(axis=2), stats.norm(0, (100 + 1 / 200) ** -0.5))
    assert read(mcmc, "n_steps", "sample_stats").mean() < 20


def test_a_constant_gradient_far_from_the_mode(mcmc):
    sample(mcmc, ["a = flat()"], "-abs(a - 1e6)")
    assert_follows(read(mcmc, "a"), stats.laplace(1e6))


def calls(mcmc):
    return json.loads(mcmc.run("status", "run.h5", "--json").stdout)["calls"]


def test_starts_far_down_a_convex_slope_take_few_gradients(mcmc):
    sample(mcmc, ["c[20] = lognormal(0, 1)"], "-0.5 * sum(((c - 200) / 0.1)^2)")
    assert_follows(read(mcmc, "c")[..., 7], stats.norm(200, 0.1))
    assert calls(mcmc) < 20_000


def test_the_ascent_stays_out_of_a_funnels_neck(mcmc):
    """The top is at v = -180."""
    params, density = ["v = normal(0, 3)", "x[40] = flat()"], "-0.5 * sum(x^2) * exp(-v) - 20 * v"
    sample(mcmc, params, density, expect=3, stop__max_draws=10, sampler__burn_in=0, sampler__search="local")
    assert read(mcmc, "v")[:, 0].min() > -12


def test_a_wide_normal_takes_few_steps(mcmc):
    sample(mcmc, ["x[500] = normal(0, 1)"])
    assert_follows(read(mcmc, "x")[..., 7], stats.norm())
    assert read(mcmc, "n_steps", "sample_stats").mean() < 3
    # Most confirmations read back only the worst columns, but the last must read them all.
    columns = json.loads(mcmc.run("summary", "run.h5", "--json").stdout)["parameters"].values()
    assert min(min(column["ess_bulk"], column["ess_tail"]) for column in columns) >= 1000
    assert max(column["rhat"] for column in columns) <= 1.01


def test_many_correlated_pairs_take_few_steps(mcmc):
    sample(mcmc, ["a[100] = normal(0, 1)", "b[100] = normal(a, 0.1)"])
    assert_follows(read(mcmc, "b")[..., 7], stats.norm(0, np.sqrt(1.01)))
    assert read(mcmc, "n_steps", "sample_stats").mean() < 6


def test_periodic_parameters(mcmc):
    sample(mcmc, ["p = uniform(0, 2 * pi, periodic=yes)", "q = uniform(0, 360, periodic=yes)"], "50 * cos(p)")
    assert_follows(np.angle(np.exp(1j * read(mcmc, "p"))), stats.vonmises(50))
    assert_follows(read(mcmc, "q"), stats.uniform(0, 360))
    assert read(mcmc, "n_steps", "sample_stats").mean() < 10


def test_walls_are_divergences_that_stop_nothing(mcmc):
    sample(mcmc, ["a = normal(0, 1)", "b = normal(0, 1)"], extra="[prior]\nrequire = a > b")
    assert_follows(read(mcmc, "a") - read(mcmc, "b"), stats.halfnorm(0, np.sqrt(2)))
    assert read(mcmc, "diverging", "sample_stats").any()
    assert "do not bias the draws" in notes(mcmc)


def test_jumps_in_the_density_are_cheap(mcmc):
    sample(mcmc, ["x = normal(0, 1)"], "ifelse(x < -1, -1e30, ifelse(x < 0, -3, 0))", stop__ess=10000)
    below = (read(mcmc, "x") < 0).astype(float)
    odds = np.exp(-3) * (0.5 - stats.norm.cdf(-1)) / 0.5
    assert abs(below.mean() - odds / (1 + odds)) < WRONG_AT * arviz.mcse(below)
    assert read(mcmc, "n_steps", "sample_stats").mean() < 20


def test_a_funnel_in_the_priors_costs_no_more_than_a_normal(mcmc):
    sample(mcmc, ["v = normal(0, 8)", "x[9] = normal(0, exp(v / 2))"])
    assert_follows(read(mcmc, "v"), stats.norm(0, 8))
    assert read(mcmc, "n_steps", "sample_stats").mean() < 6


def test_a_funnel_that_is_written_out_is_sampled_down_its_neck(mcmc):
    sample(mcmc, ["v = normal(0, 3)", "x[9] = flat()"], "-sum(x^2) * exp(-v) / 2 - 4.5 * v", stop__ess=500)
    assert_follows(read(mcmc, "v"), stats.norm(0, 3))


def test_a_neck_too_deep_is_explained_and_not_converged(mcmc):
    done = sample(mcmc, ["v = normal(0, 8)", "x = flat()"], extra="[prior]\nx = normal(0, exp(min(v, 0)))", expect=3)
    assert "the target acceptance rises" in done.stderr
    assert "mostly where v is low" in done.stderr
    assert "part of the posterior is being missed" in done.stderr
    assert "If v is the scale" in done.stderr
    assert read(mcmc, "diverging", "sample_stats").any()


@pytest.mark.parametrize(
    "params, density, cause",
    [
        (["a = normal(0, 1)", "b = flat()"], "-(a - 1)^2 - ((b - 2459000) / 3e-10)^2", "b is fixed to more digits"),
        (["a = normal(0, 1)", "b = normal(0, 1)"], "-1e17 - 1e4 * (a^2 + b^2)", "lost in rounding"),
        (["a = flat(lower=1, upper=2)"], "-0.95 * log(a - 1)", "within rounding of the bound at 1"),
    ],
)
def test_advice_names_the_cause(mcmc, params, density, cause):
    done = sample(mcmc, params, density, expect=3)
    assert cause in done.stderr
    assert "non-centre" not in done.stderr


def test_a_long_ordered_vector_meets_no_walls(mcmc):
    sample(mcmc, ["c[20] = uniform(0, 1, ordered=yes)"], sampler__method="auto")
    for k in 1, 10, 20:
        assert_follows(read(mcmc, "c")[..., k - 1], stats.beta(k, 21 - k))
    assert not read(mcmc, "diverging", "sample_stats").any()


def test_a_cauchy(mcmc):
    sample(mcmc, ["x = cauchy(0, 1)"])
    assert_follows(read(mcmc, "x"), stats.cauchy())


def test_a_thin_ring(mcmc):
    sample(mcmc, ["x = uniform(-20, 20)", "y = uniform(-20, 20)"], "-0.5 * ((sqrt(x^2 + y^2) - 10) / 0.05)^2")
    assert_follows(np.arctan2(read(mcmc, "y"), read(mcmc, "x")), stats.uniform(-np.pi, 2 * np.pi))


def two_modes(weight):
    return f"max(log({weight}) - 0.5 * (x - 15)^2, -0.5 * (x + 15)^2)"


def test_chains_in_a_negligible_mode_are_restarted_and_reported(mcmc):
    sample(mcmc, ["x = uniform(-30, 30)"], two_modes(1e-20), run__chains=16, sampler__search="local")
    assert_follows(read(mcmc, "x"), stats.norm(-15))
    assert "The warm-up restarted" in notes(mcmc)


def test_scattered_chains_are_not_gathered_on_the_best_of_them(mcmc):
    """Each of 200 wells is e^30 heavier than the one before, so no chain is likely to start in the last."""
    wells = "30 * x + 3000 * cos(2 * pi * x)"
    sample(
        mcmc,
        ["x = flat(start=-100, width=30)"],
        wells + " - ifelse(x > 0, 1e4 * x^2, 0)",
        expect=3,
        stop__max_draws=200,
        sampler__search="local",
    )
    assert len(set(read(mcmc, "x")[:, -1].round())) > 4
    assert "modes that none has found" in notes(mcmc)


def test_chains_in_a_lighter_mode_are_kept(mcmc):
    sample(mcmc, ["x = uniform(-30, 30)"], two_modes(0.01), run__chains=16, expect=3, stop__max_draws=300)
    assert set(np.sign(read(mcmc, "x")[:, -1])) == {-1, 1}


@pytest.mark.parametrize(
    "params, density, culprit",
    [
        (["a = flat()", "b = normal(0, 1)"], "0", "a runs off"),
        (["a = flat(lower=0)"], "0", "a runs off"),
        (["a = flat()"], "-log1p(exp(-a))", "a runs off"),
        (["a = flat()", "b = flat()"], "-(a + b)^2", "a and b run off together"),
    ],
)
def test_an_improper_posterior_is_named(mcmc, params, density, culprit):
    assert culprit in sample(mcmc, params, density, expect=1).stderr


@pytest.mark.parametrize("burn_in", [0, 7, 40, 500])
def test_burn_in_is_obeyed_exactly(mcmc, burn_in):
    sample(mcmc, ["a = normal(0, 1)", "b = normal(0, 2)"], sampler__burn_in=burn_in)
    assert_follows(read(mcmc, "b"), stats.norm(0, 2))
    if burn_in:
        assert read(mcmc, "a", "warmup_posterior").shape == (8, burn_in)


def test_target_acceptance_and_max_depth_are_obeyed(mcmc):
    sample(mcmc, ["x[20] = normal(0, 1)"], sampler__target_acceptance=0.97, sampler__max_depth=2)
    assert read(mcmc, "acceptance_rate", "sample_stats").mean() == pytest.approx(0.97, abs=0.015)
    assert read(mcmc, "tree_depth", "sample_stats").max() == 2


def test_ranks_and_restarts_do_not_change_the_draws(mcmc):
    params = ["s = lognormal(0, 0.5)", "x[60] = normal(0, s)"]
    sample(mcmc, params, "-sum(x)^2", expect=3, stop__max_draws=50)
    sample(mcmc, params, "-sum(x)^2", expect=3, stop__max_draws=200)
    sample(mcmc, params, "-sum(x)^2", expect=3, stop__max_draws=200, ranks=3, output="three.h5")
    np.testing.assert_array_equal(read(mcmc, "x"), read(mcmc, "x", output="three.h5"))


def test_a_warm_start_gives_the_scales(mcmc):
    params, density = ["a = flat()", "b = flat()"], "-0.5 * (((a - 1e9) / 1e8)^2 + (b / 1e-8)^2)"
    sample(mcmc, params, density, output="old.h5")
    sample(mcmc, params, density, sampler__warm_start="old.h5", sampler__burn_in=0)
    assert_follows(read(mcmc, "a"), stats.norm(1e9, 1e8))


def test_a_plugin_with_a_gradient_gets_nuts(mcmc):
    mcmc.write(
        "like.c",
        """
        double mcmc_loglike(void *state, const double *theta, double *derived)
        {
            return -2 * (theta[0] - 3) * (theta[0] - 3);
        }

        double mcmc_loglike_grad(void *state, const double *theta, double *derived, double *gradient)
        {
            gradient[0] = -4 * (theta[0] - 3);
            return mcmc_loglike(state, theta, derived);
        }
        """,
    )
    sample(mcmc, ["a = flat()"], extra="[plugin]\nfile = like.c")
    assert_follows(read(mcmc, "a"), stats.norm(3, 0.5))


@pytest.mark.skipif(not os.environ.get("MCMC_LONG"), reason="takes ten seconds; set MCMC_LONG=1")
def test_many_wide_chains_learn_their_metric_from_the_draws_of_a_few(mcmc):
    """Only a quarter of the chains send draws to the pool, and none lags, though the best of so many is lucky."""
    density = "-0.5 * sum((x / 0.01)^2)"
    sample(mcmc, ["x[1000] = normal(0, 1)"], density, expect=3, run__chains=512, stop__max_draws=4)
    assert mcmc.json("status", "run.h5")["warmup_calls"] < 512 * 2000
    assert read(mcmc, "x").std() == pytest.approx(0.01, rel=0.01)
    assert read(mcmc, "step_size", "sample_stats").min() > 0.1
