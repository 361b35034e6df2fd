"""mcmc_mpi.sample with each form of likelihood, on one rank, in this process."""

import math
import re

import numpy as np
import pytest
from normal_model import NORMAL, QUICK, by_name, check_mean, check_normal
from scipy import special

import mcmc_mpi


def test_the_readme_example(mcmc, capsys):
    example = re.search(r"```python\n(.*?)```", (mcmc.root / "README.md").read_text(), re.DOTALL)[1]
    assert len([line for line in example.splitlines() if line]) == 5
    exec(example, names := {})
    assert names["run"].converged and "R-hat" in capsys.readouterr().out


def test_a_function_may_return_the_same_arrays_every_time():
    value, slopes, found = np.zeros(1), np.zeros(2), {"both": np.zeros(2)}

    def loglike(a, b):
        value[0], found["both"][:], found["total"] = by_name(a, b), (a, b), a + b
        return value, found

    def gradient(a, b):
        slopes[:] = 1 - a, -2 - b
        return slopes

    run = mcmc_mpi.sample(loglike, NORMAL, gradient=gradient, method="nuts", seed=1)
    assert np.array_equal(run.draws["both"][..., 1], run.draws["b"])
    assert np.array_equal(run.draws["total"], run.draws["a"] + run.draws["b"])
    fresh = mcmc_mpi.sample(by_name, NORMAL, gradient=lambda a, b: (1 - a, -2 - b), method="nuts", seed=1)
    assert np.array_equal(run.draws["a"][:, :50], fresh.draws["a"][:, :50])


def test_vectorised_functions_get_batches():
    sizes = []

    def loglike(theta):
        sizes.append(len(theta))
        return by_name(*theta.T), {"total": theta.sum(axis=1), "both": theta}

    run = mcmc_mpi.sample(loglike, NORMAL, vectorize=True, seed=1)
    check_normal(run)
    assert max(sizes) > 4
    assert np.array_equal(run.draws["total"], run.draws["a"] + run.draws["b"])
    assert np.array_equal(run.draws["both"][..., 1], run.draws["b"])


def test_an_emcee_model_needs_only_another_call():
    random = np.random.default_rng(1)
    x = np.linspace(0, 1, 20)
    y = 2 * x - 1 + 0.1 * random.standard_normal(20)

    def log_probability(theta, x, y, error):
        slope, intercept = theta
        if not -10 < slope < 10:
            return -np.inf, None, None
        residuals = (y - slope * x - intercept) / error
        return -residuals @ residuals / 2, slope + intercept, residuals[:3]

    walkers = 1e-4 * random.standard_normal((32, 2))
    run = mcmc_mpi.sample(log_probability, start=walkers, args=(x, y, 0.1), seed=1)
    best, covariance = np.polyfit(x, y, 1, w=np.full(20, 10), cov="unscaled")
    check_mean(run.draws["theta"], best, math.sqrt(covariance.max()))
    assert np.array_equal(run.draws["blob_0"], run.draws["theta"].sum(axis=2))
    assert run.draws["blob_1"].shape[2] == 3 and run.log_evidence is None
    named = mcmc_mpi.sample(
        log_probability, start=walkers, args=(x, y, 0.1), names=["m", "c"], derived=["end", "first[3]"], seed=1
    )
    assert list(named.draws) == ["m", "c", "end", "first"]


def test_a_dynesty_model_needs_only_another_call():
    notes = {"labels": {"a": r"\alpha"}, "bounds": {"b": (-40, math.inf)}}
    run = mcmc_mpi.sample(lambda a: by_name(*a), prior_transform=special.ndtri, names=["a", "b"], seed=1, **notes)
    check_normal(run)
    assert list(run.draws) == list(run.to_arviz().posterior) == run.to_getdist().getParamNames().list() == ["a", "b"]
    chains = run.to_getdist()
    assert chains.mean("b") == pytest.approx(run.draws["b"].mean()) and chains.ranges.getLower("b") == -40
    assert chains.paramNames.names[0].label == r"\alpha" and list(run.summary()["parameters"]) == ["a", "b"]
    assert run.maximize(likelihood=True)["parameters"]["b"]["value"] == pytest.approx(-2, abs=1e-3)
    with pytest.raises(mcmc_mpi.BadInput, match="likelihood=True"):
        run.maximize()
    assert "__unit" not in run.plot()._repr_svg_()


def test_a_gradient_in_the_form_of_jax_with_labelled_extras():
    def loglike(a, b):
        return (np.float32(by_name(a, b)), {"total": a + b}), (1 - a, -2 - b)

    labels = {"total": r"\Sigma", "gap": r"\Delta"}
    settings = {"derived.gap": "a - b"}
    run = mcmc_mpi.sample(loglike, NORMAL, gradient=True, method="nuts", labels=labels, settings=settings, seed=1)
    check_normal(run)
    assert np.array_equal(run.draws["total"], run.draws["a"] + run.draws["b"])
    assert {name: run.to_getdist().paramNames.parWithName(name).label for name in labels} == labels


def test_a_masked_result_is_nan():
    run = mcmc_mpi.sample(lambda a, b: (by_name(a, b), {"roots": np.ma.sqrt([a, b])}), NORMAL, **QUICK)
    assert np.array_equal(np.isnan(run.draws["roots"][..., 0]), run.draws["a"] < 0)
