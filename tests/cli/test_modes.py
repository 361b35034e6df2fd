"""Posteriors with several modes: tempering, and what `auto` does about them."""

import math
import signal
import subprocess

import h5py
import numpy as np
import pytest

TEMPERING = {"sampler.method": "tempering"}
# A short search for narrow modes, where there are none.
BRIEF = TEMPERING | {"sampler.starts": 1}
SIGMAS = 4  # the file makes some forty such comparisons


def two_modes(dim, prior, first, second):
    """Each mode is a weight, a centre and a width. The likelihood integrates to 1."""
    a, b = (
        f"log({weight}) - {dim} * log({width} * sqrt(2 * pi)) - sum(((x - {centre}) / {width})^2) / 2"
        for weight, centre, width in (first, second)
    )
    return f"""
        [params]
        x[{dim}] = {prior}
        [model]
        a = {a}
        b = {b}
        [derived]
        in_first = a > b
        [likelihood]
        log_density = max(a, b) + log1p(exp(-abs(a - b)))
    """


PAIR = two_modes(2, "uniform(-10, 10)", (0.7, -3, 0.4), (0.3, 3, 0.5))
NARROW = two_modes(3, "uniform(-10, 10)", (0.6, -3, 0.1), (0.4, 2, 1.5))
EGG_BOX = """
    [params]
    x = uniform(0, 10 * pi)
    y = uniform(0, 10 * pi)
    [derived]
    at_edge = min(x, y) < pi or max(x, y) > 9 * pi
    [likelihood]
    log_density = (2 + cos(x / 2) * cos(y / 2))^5
"""
SHELLS = """
    [params]
    x = uniform(-6, 6)
    y = uniform(-6, 6)
    [model]
    a = -((sqrt((x + 3.5)^2 + y^2) - 2) / 0.1)^2 / 2
    b = -((sqrt((x - 3.5)^2 + y^2) - 2) / 0.1)^2 / 2
    [derived]
    in_first = x < 0
    y_squared = y^2
    [likelihood]
    log_density = max(a, b) + log1p(exp(-abs(a - b))) - log(0.1 * sqrt(2 * pi))
"""


def sample(mcmc, config, settings=None, **options):
    mcmc.write("fit.ini", config)
    mcmc.run("fit.ini", settings={"run.seed": 1} | (settings or {}), **options)
    return mcmc.json("summary", "fit.h5")


def assert_means(summary, **truths):
    for name, truth in truths.items():
        found = summary["parameters"][name]
        assert abs(found["mean"] - truth) < SIGMAS * found["mcse"], name


def assert_evidence(summary, truth):
    evidence = summary["log_evidence"]
    assert abs(evidence["value"] - truth) < SIGMAS * evidence["error"] < 0.2


def method_of(mcmc):
    return mcmc.json("status", "fit.h5")["method"]


def draws_of(path):
    with h5py.File(path) as file:
        return file["posterior/x"][:]


@pytest.mark.parametrize("kernel", ["fitted", "metropolis", "nuts"])
def test_every_kernel_weighs_two_modes(mcmc, kernel):
    summary = sample(mcmc, PAIR, BRIEF | {"sampler.kernel": kernel})
    assert_means(summary, in_first=0.7)
    assert_evidence(summary, -2 * math.log(20))
    first, second = summary["modes"]
    assert first["weight"] == pytest.approx(0.7, abs=SIGMAS * math.sqrt(0.21 / 1000))
    assert first["location"] == pytest.approx([-3, -3], abs=0.2)
    assert second["location"] == pytest.approx([3, 3], abs=0.2)
    assert any("round trips" in note and kernel in note for note in summary["notes"])


def test_egg_box(mcmc):
    """It has 8 whole modes, 8 halves and 2 quarters."""
    summary = sample(mcmc, EGG_BOX, TEMPERING)
    assert len(summary["modes"]) == 18
    assert_means(summary, at_edge=4.5 / 12.5, x=5 * math.pi)
    assert_evidence(summary, 235.856)


def test_each_shell_is_one_mode(mcmc):
    summary = sample(mcmc, SHELLS, TEMPERING)
    assert len(summary["modes"]) == 2
    assert_means(summary, in_first=0.5, y_squared=(4 + 3 * 0.01) / 2)
    assert_evidence(summary, math.log(8 * math.pi / 144))


@pytest.mark.parametrize("seed", range(1, 7))
def test_a_narrow_mode_beside_a_broad_one(mcmc, seed):
    summary = sample(mcmc, NARROW, TEMPERING | {"run.seed": seed})
    assert_means(summary, in_first=0.6)
    assert_evidence(summary, -3 * math.log(20))


@pytest.mark.parametrize("kernel", ["fitted", "nuts"])
def test_improper_priors_get_a_proper_hottest_rung(mcmc, kernel):
    config = two_modes(2, "flat(lower=0)", (0.7, 10, 0.4), (0.3, 20, 0.5))
    summary = sample(mcmc, config, BRIEF | {"sampler.kernel": kernel})
    assert_means(summary, in_first=0.7, **{"x[1]": 13})
    assert "improper" in summary["log_evidence"]["reason"]


def test_islands_in_a_likelihood_that_is_otherwise_zero(mcmc):
    mcmc.write(
        "like.c",
        """
        #include <math.h>
        double mcmc_loglike(void *state, const double *x, double *derived)
        {
            return fabs(fabs(x[0]) - 3) < 0.5 && fabs(x[1]) < (x[0] > 0 ? 1 : 0.5) ? 0 : -INFINITY;
        }
        """,
    )
    summary = sample(mcmc, "[params]\nx[2] = uniform(-5, 5)\n[plugin]\nfile = like.c\n", BRIEF | {"stop.ess": 4000})
    assert_means(summary, **{"x[1]": 1})
    assert_evidence(summary, math.log(0.03))


def test_too_few_round_trips_are_not_convergence(mcmc):
    mcmc.write("fit.ini", PAIR)
    lax = {"run.seed": 1, "stop.rhat": 1.5, "stop.ess": 20, "stop.max_draws": 50}
    done = mcmc.run("fit.ini", settings=BRIEF | lax, expect=3)
    assert "round trips" in done.stdout + done.stderr
    mcmc.run("fit.ini", settings=BRIEF | lax | {"stop.max_draws": 10000})


def test_auto_searches_a_small_model_before_trusting_nuts(mcmc):
    """A single chain cannot disagree with another."""
    summary = sample(mcmc, PAIR, {"run.chains": 1})
    assert method_of(mcmc) == "fitted"
    assert_means(summary, in_first=0.7)


WIDE = """
    [params]
    x = normal(0, 3)
    rest[17] = normal(0, 1)
    [derived]
    in_first = x < 0
    [likelihood]
    log_density = -((abs(x) - 2) / 0.1)^2 / 2 + ifelse(x < 0, log(0.7), log(0.3))
"""


@pytest.mark.parametrize(("search", "method"), [("auto", "fitted"), ("local", "tempering")])
def test_auto_leaves_nuts_when_a_wide_model_has_two_modes(mcmc, search, method):
    """The scan after NUTS's warm-up sees the other mode. Without it, the chains stay apart."""
    summary = sample(mcmc, WIDE, {"sampler.search": search})
    assert method_of(mcmc) == method
    assert len(summary["modes"]) == 2
    assert_means(summary, in_first=0.7)


def test_a_method_that_was_asked_for_is_kept(mcmc):
    summary = sample(mcmc, WIDE, {"sampler.method": "nuts", "stop.max_draws": 5000}, expect=3)
    assert method_of(mcmc) == "nuts"
    assert "not converged" in summary["log_evidence"]["reason"]


@pytest.mark.parametrize(
    ("config", "settings"), [(NARROW, TEMPERING), (WIDE, {"sampler.search": "local"})], ids=["asked", "auto"]
)
def test_stops_and_other_ranks_change_no_bit(mcmc, config, settings):
    settings = settings | {"run.seed": 1, "run.chains": 8}
    expected = sample(mcmc, config, settings)
    for activity in ("ladder", "sampling"):
        command = mcmc.command("fit.ini", "-o", "stopped.h5", settings=settings)
        with subprocess.Popen(command, cwd=mcmc.folder, env=mcmc.environment, stderr=subprocess.PIPE, text=True) as job:
            next((line for line in job.stderr if line.startswith(activity)), None)
            job.send_signal(signal.SIGUSR1)
            job.communicate()
        # The rest of a phase is short, so on a busy machine the run may end first.
        assert job.returncode in (0, 75)
    mcmc.run("fit.ini", "-o", "stopped.h5", settings=settings, ranks=3)
    np.testing.assert_array_equal(draws_of(mcmc.folder / "stopped.h5"), draws_of(mcmc.folder / "fit.h5"))
    assert mcmc.json("summary", "stopped.h5")["log_evidence"] == expected["log_evidence"]


def test_a_fixed_step_is_refused(mcmc):
    mcmc.write("fit.ini", PAIR)
    assert "each rung" in mcmc.run("fit.ini", settings=TEMPERING | {"sampler.adapt": "no"}, expect=2).stderr
    assert not (mcmc.folder / "fit.h5").exists()


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_plateau_is_not_several_modes(mcmc, seed):
    config = "[params]\na = log_uniform(1, 100)\nb[4] = laplace(1, 2)\n[likelihood]\nlog_density = 0\n"
    summary = sample(mcmc, config, {"run.seed": seed})
    assert method_of(mcmc) == "nuts"
    assert_means(summary, a=99 / math.log(100))
