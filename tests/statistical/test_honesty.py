"""What `converged` promises, over many seeds. $MCMC_EFFORT=10 is the long form: 200 seeds, and 20 on hard shapes."""

import os

import h5py
import numpy as np
import pytest
from awkward import AWKWARD
from scipy import stats

EFFORT = float(os.environ.get("MCMC_EFFORT", "1"))
FALSE_ALARM = 1e-3
WITHIN_TWO_ERRORS = 0.9545
WRONG_AT = 5  # standard errors

BOUNDED = """
    [params]
    rate = gamma(2, 1)
    share = beta(2, 5)
    [data]
    count = [3, 0, 1]
    [likelihood]
    count = poisson(rate)
"""
# For each kernel: the config, its settings and the true means.
KNOWN_MEANS = {
    "fitted": (
        AWKWARD["wall"].config(),
        {},
        dict.fromkeys(("x0", "x1"), stats.norm.pdf(1) / stats.norm.sf(1) / 2**0.5),
    ),
    "nuts": (BOUNDED, {}, {"rate": 6 / 4, "share": 2 / 7}),
    "metropolis": (AWKWARD["normal6"].config(), {"sampler.method": "metropolis"}, {"x0": 0, "x4": 0}),
}

FORMULAS = {
    "funnel": "x0 = normal(0, 3)\n"
    + "".join(f"x{i} = normal(0, exp(x0 / 2))\n" for i in range(1, 10))
    + "[likelihood]\nlog_density = 0",
    "cauchy": """x0 = flat()\nx1 = flat()\n[model]\na = x0 / 0.01\nb = x1 / 0.1\n[likelihood]
log_density = -1.5 * log1p(a^2 + (b - 0.9 * a)^2 / 0.19)""",
    "ring": """x0 = uniform(-20, 20)\nx1 = uniform(-20, 20)\n[model]\nr = sqrt(x0^2 + x1^2)\n[likelihood]
log_density = -((r - 10) / 0.05)^2 / 2 - log(r)""",
}
# On at least half of the seeds, or a sampler that always gave up would pass.
MUST_CONVERGE = {("cauchy", "plugin"), ("cauchy", "formula"), ("ring", "plugin"), ("ring", "formula")}


def seeds(count):
    return range(1, round(count * EFFORT) + 1)


@pytest.mark.parametrize("method", KNOWN_MEANS)
def test_stopping_on_the_diagnostics_does_not_flatter_the_error(mcmc, method):
    config, settings, truths = KNOWN_MEANS[method]
    mcmc.write("fit.ini", config)
    covered = []
    for seed in seeds(20):
        mcmc.run("fit.ini", "--overwrite", settings=settings | {"run.seed": seed})
        found = mcmc.json("summary", "fit.h5")["parameters"]
        covered.append([abs(found[name]["mean"] - truth) < 2 * found[name]["mcse"] for name, truth in truths.items()])
    assert mcmc.json("status", "fit.h5")["method"] == method
    hits = np.sum(covered, axis=0)
    print(f"{method}: the truth is within 2 MCSE in {hits} of {len(covered)} runs, for {', '.join(truths)}")
    assert stats.binom.cdf(hits.min(), len(covered), WITHIN_TWO_ERRORS) > FALSE_ALARM


@pytest.mark.parametrize("form", ["plugin", "formula"])
@pytest.mark.parametrize("shape", FORMULAS)
def test_a_hard_shape_is_right_or_not_converged(mcmc, shape, form):
    mcmc.write("fit.ini", AWKWARD[shape].config() if form == "plugin" else f"[params]\n{FORMULAS[shape]}\n")
    # The short form gives up sooner, where giving up is allowed.
    limit = {} if EFFORT > 1 or (shape, form) in MUST_CONVERGE else {"stop.max_draws": 5000}
    errors = []
    for seed in seeds(2):
        done = mcmc.run("fit.ini", "--overwrite", settings=limit | {"run.seed": seed}, expect=None, timeout=1800)
        assert done.returncode in (0, 3), done.stderr
        if done.returncode == 0:
            errors.append(AWKWARD[shape].worst_error(mcmc.folder / "fit.h5"))
    worst = max(errors, default=0)
    print(f"{shape} as a {form}: {len(errors)} of {len(seeds(2))} converged, off by {worst:.1f} errors at worst")
    assert worst < WRONG_AT
    if (shape, form) in MUST_CONVERGE:
        assert 2 * len(errors) >= len(seeds(2))


@pytest.mark.parametrize("shape", ["winding", "hinge"])
def test_a_thin_ridge_is_followed_to_its_ends(mcmc, shape):
    mcmc.write("fit.ini", AWKWARD[shape].config())
    for seed in seeds(2):
        mcmc.run("fit.ini", "--overwrite", settings={"run.seed": seed})
        assert AWKWARD[shape].worst_error(mcmc.folder / "fit.h5") < WRONG_AT


def test_the_judge_of_hard_shapes_tells_right_from_wrong(tmp_path):
    """Exact draws of the funnel pass, and fail once they miss its neck."""
    random = np.random.default_rng(1)
    exact = random.normal(0, 3, (4, 500))
    for log_variance, right in (exact, True), (np.where(exact < -4, -exact, exact), False):
        with h5py.File(tmp_path / "fit.h5", "w") as file:
            file["posterior/x0"] = log_variance
            for i in range(1, 10):
                file[f"posterior/x{i}"] = random.normal(0, np.exp(log_variance / 2))
        assert (AWKWARD["funnel"].worst_error(tmp_path / "fit.h5") < WRONG_AT) == right


def test_a_thin_tail_that_bends_along_a_wall_gets_its_mass(mcmc):
    """In the DESI w0-wa posterior, low omega_m turns a corner at w0 + wa = 0."""

    exact = 0.0086  # by summing over a grid of 80 x 105 x 250 points, with h_rd integrated out
    # Of a set length: a visit to the tail lowers the ESS, so runs that stop soonest are those with the fewest.
    length = {"stop.min_draws": 1000}
    shares = []
    for seed in seeds(16):
        mcmc.run(mcmc.root / "configs/desi_bao/w0wa.ini", "--overwrite", settings=length | {"run.seed": seed})
        with h5py.File(mcmc.folder / "w0wa.h5") as file:
            shares.append((file["posterior/omega_m"][:, :1000] < 0.24).mean())
    print(f"the tail holds {np.mean(shares):.4f} +- {stats.sem(shares):.4f}")
    assert stats.ttest_1samp(shares, exact).pvalue > FALSE_ALARM
