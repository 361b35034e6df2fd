"""ln Z against exact values, and `compare`."""

import math

import h5py
import numpy as np
import pytest

SIGMAS = 4
PRIOR_WIDTH = 2


def regression(mcmc, dim, name="fit", width=PRIOR_WIDTH, seed=0):
    """Writes a conjugate model with correlated predictors, and returns its exact ln Z."""
    random = np.random.default_rng([dim, seed])
    rows = 2 * dim + 20
    design = random.normal(size=(rows, dim)) + 0.7 * random.normal(size=(rows, 1))
    y = design @ random.normal(size=dim) + random.normal(size=rows)
    np.savetxt(mcmc.folder / "design.txt", design)
    np.savetxt(mcmc.folder / "y.csv", y, header="y", comments="")
    mcmc.write(
        f"{name}.ini",
        f"""
        [run]
        seed = 1
        [data]
        table = y.csv
        design = matrix(design.txt)
        [params]
        b[{dim}] = normal(0, {width})
        [likelihood]
        y = normal(dot(design, b), 1)
        """,
    )
    covariance = np.eye(rows) + width**2 * design @ design.T
    return -(y @ np.linalg.solve(covariance, y) + np.linalg.slogdet(2 * np.pi * covariance)[1]) / 2


def evidence_of(mcmc, settings=None, **options):
    mcmc.run("fit.ini", "--overwrite", settings={"run.seed": 1} | (settings or {}), **options)
    return mcmc.json("summary", "fit.h5")["log_evidence"]


def assert_close(evidence, exact, largest_error=0.025):
    assert abs(evidence["value"] - exact) < SIGMAS * evidence["error"]
    assert evidence["error"] < largest_error


@pytest.mark.parametrize("dim", [1, 10, 50])
@pytest.mark.parametrize(("method", "name"), [("nuts", "bridge sampling"), ("fitted", "importance sampling")])
def test_conjugate_models(mcmc, dim, method, name):
    exact = regression(mcmc, dim)
    evidence = evidence_of(mcmc, {"sampler.method": method})
    assert_close(evidence, exact)
    assert name in evidence["method"]


# Bounded, skewed and periodic: the integrals are 2 B(4, 2), 3! / 2^4 and I0(3).
BENT = """
    [params]
    p = beta(2, 1)
    rate = exponential(1)
    phase = uniform(0, 2 * pi, periodic=yes)
    [likelihood]
    log_density = 2 * log(p) + log(1 - p) + 3 * log(rate) - rate + 3 * cos(phase)
"""
BENT_EXACT = math.log(2 / 20 * 6 / 16 * np.i0(3))


@pytest.mark.parametrize("method", ["nuts", "metropolis", "fitted", "tempering"])
def test_bounds_and_periods(mcmc, method):
    mcmc.write("fit.ini", BENT)
    evidence = evidence_of(mcmc, {"sampler.method": method})
    assert_close(evidence, BENT_EXACT)
    assert ("stepping stones" in evidence["method"]) == (method == "tempering")


def test_the_stated_error_is_the_scatter_over_seeds(mcmc):
    """The bounds are the 0.1% tails of chi-squared with 12 degrees of freedom."""
    mcmc.write("fit.ini", BENT)
    found = [evidence_of(mcmc, {"sampler.method": "nuts", "run.seed": seed}) for seed in range(12)]
    assert 2.2 < sum(((each["value"] - BENT_EXACT) / each["error"]) ** 2 for each in found) < 32.9


@pytest.mark.parametrize("method", ["auto", "tempering"])
def test_joint_priors_are_normalised(mcmc, method):
    """They leave a - b half-normal with variance 2/3, and a + b normal with variance 2."""
    mcmc.write(
        "fit.ini",
        """
        [params]
        a = normal(0, 1)
        b = normal(0, 1)
        [model]
        gap = a - b
        [prior]
        require = a > b
        gap = normal(0, 1)
        [likelihood]
        log_density = -gap^2 / 2 - (a + b)^2 / 2
        """,
    )
    assert_close(evidence_of(mcmc, {"sampler.method": method, "stop.ess": 4000}), -math.log(5 / 3 * 3) / 2)


def test_a_prior_on_what_a_plugin_derives(mcmc):
    mcmc.write(
        "like.c",
        "double mcmc_loglike(void *s, const double *x, double *sum) { *sum = x[0] + x[1]; return -x[0] * x[0] / 2; }",
    )
    mcmc.write(
        "fit.ini",
        "[params]\nx[2] = normal(0, 1)\n[prior]\nrequire = total > 0\n[plugin]\nfile = like.c\nderived = total\n",
    )
    assert_close(evidence_of(mcmc), -math.log(2) / 2, largest_error=0.15)


def test_an_improper_prior_gives_a_reason_and_no_number(mcmc):
    mcmc.write("fit.ini", "[params]\na = normal(0, 1)\nb = flat()\n[likelihood]\nlog_density = -b^2\n")
    evidence = evidence_of(mcmc)
    assert evidence["value"] is None
    assert "prior of b is improper" in evidence["reason"]


def test_a_prior_that_allows_almost_nothing_gives_a_reason(mcmc):
    mcmc.write(
        "fit.ini",
        "[params]\na = normal(0, 1, start=7.1, width=0.01)\n[prior]\nrequire = a > 7\n[likelihood]\nlog_density = 0\n",
    )
    assert "could not be normalised" in evidence_of(mcmc)["reason"]


def test_bridge_sampling_costs_little_and_changes_no_draw(mcmc):
    """A run that was finished once on the way has crossed the bridge in between."""
    mcmc.write("fit.ini", BENT)
    settings = {"run.seed": 1, "run.chains": 8, "sampler.method": "nuts"}
    first = evidence_of(mcmc, settings, ranks=2)
    assert evidence_of(mcmc, settings) == first
    status = mcmc.json("status", "fit.h5")
    sampling = status["history"][-1]["calls"]
    assert 0 < 100 * (status["calls"] - sampling) <= 3 * sampling

    longer = settings | {"stop.min_draws": 2000, "stop.max_draws": 2000}
    mcmc.run("fit.ini", settings=longer)
    assert mcmc.json("summary", "fit.h5")["log_evidence"]["error"] < first["error"]
    mcmc.run("fit.ini", "-o", "straight.h5", settings=longer)
    with h5py.File(mcmc.folder / "fit.h5") as resumed, h5py.File(mcmc.folder / "straight.h5") as straight:
        np.testing.assert_array_equal(resumed["posterior/p"], straight["posterior/p"])


def test_compare(mcmc):
    exact = {f"{name}.h5": regression(mcmc, 3, name, width) for name, width in [("wide", 20), ("snug", 2)]}
    mcmc.run("wide.ini")
    mcmc.run("snug.ini")
    mcmc.run("snug.ini", "-o", "flat.h5", settings={"params.b[3]": "flat()"})
    best, second, without = mcmc.json("compare", "flat.h5", "wide.h5", "snug.h5")["runs"]
    assert [best["run"], second["run"], without["run"]] == ["snug.h5", "wide.h5", "flat.h5"]
    difference = exact["wide.h5"] - exact["snug.h5"]
    assert_close(second["log_bayes_factor"], difference)
    assert second["probability"] == pytest.approx(1 / (1 + math.exp(-difference)), rel=0.02)
    assert without["probability"] is None

    text = " ".join(mcmc.run("compare", "flat.h5", "wide.h5", "snug.h5").stdout.split())
    assert "favour snug.h5 over wide.h5" in text
    assert "flat.h5 has no evidence: the prior of b[1] is improper" in text
    assert "differ" not in text
    assert "improper" in mcmc.run("compare", "flat.h5", "wide.h5", expect=2).stderr
    assert "missing.h5" in mcmc.run("compare", "missing.h5", "wide.h5", expect=2).stderr
    mcmc.run("compare", "wide.h5", expect=2)

    regression(mcmc, 3, "other", seed=1)
    mcmc.run("other.ini")
    assert "differ in the data" in mcmc.json("compare", "snug.h5", "other.h5")["notes"][0]
