"""SciPy priors and joint ones."""

import math

import numpy as np
import pytest
from normal_model import by_name, check_evidence, check_normal
from scipy import special, stats

import mcmc_mpi
from mcmc_mpi import _priors


def test_scipy_priors_keep_their_densities():
    priors = [
        stats.uniform(1, 2),
        stats.norm(1, 2),
        stats.truncnorm(-1, 2, loc=1, scale=2),
        stats.halfnorm(1, 2),
        stats.cauchy(1, 2),
        stats.halfcauchy(scale=2),
        stats.laplace(1, 2),
        stats.logistic(1, 2),
        stats.t(3, 1, 2),
        stats.loguniform(0.01, 10, scale=2),
        stats.lognorm(0.5, scale=2),
        stats.expon(scale=3),
        stats.gamma(2, scale=3),
        stats.invgamma(3, scale=2),
        stats.weibull_min(2, scale=3),
        stats.beta(2, 3),
        stats.norm([1, 2], 3),
    ]
    named = {f"p{i}": prior for i, prior in enumerate(priors)}
    with pytest.warns(mcmc_mpi.ConvergenceWarning):
        run = mcmc_mpi.sample(lambda theta: 0, named, method="metropolis", burn_in=10, max_draws=20, seed=1)
    densities = [prior.logpdf(run.draws[name]).reshape(*run.stats["lp"].shape, -1) for name, prior in named.items()]
    assert not run.converged and run.stats["lp"] == pytest.approx(np.concatenate(densities, axis=2).sum(axis=2))


@pytest.mark.parametrize(
    "prior",
    [
        stats.gennorm(1.5, 1, 2),
        stats.rayleigh(scale=[1, 2]),
        stats.trapezoid(d=0.7, c=[0.1, 0.2], loc=3),
        stats.rv_histogram(([1, 3], [0, 1, 2]))(),
    ],
)
def test_a_latent_normal_gives_scipys_quantiles_in_both_tails(prior):
    latent = np.linspace(-9, 9, 74).reshape(37, 2)
    exact = np.where(latent > 0, prior.isf(special.ndtr(-latent)), prior.ppf(special.ndtr(latent)))
    quantiles = _priors.Quantiles(prior, _priors.NORMAL)
    together = quantiles.values(latent)
    assert together == pytest.approx(exact, rel=1e-11)
    assert np.array_equal(together, np.vstack([quantiles.values(row[None]) for row in latent]))


def test_a_point_starts_a_scipy_prior_of_a_vector():
    lines = _priors.Parameters({"b": stats.norm([1, 2], 3), "c": "normal(0, 1)"}, [4, 5, 6], ()).lines
    assert lines == ["b[2] = normal([1.0, 2.0], 3.0, start=[4.0, 5.0])", "c = normal(0, 1, start=6.0)"]


@pytest.mark.parametrize("together", [False, True])
def test_gradients_reach_through_any_scipy_prior(together):
    def loglike(a, b, fixed):
        return (by_name(a, b), gradient(a, b, fixed)) if together else by_name(a, b)

    def gradient(a, b, fixed):
        return {"a": fixed - a, "b": -2 - b, "fixed": 0} if together else np.array([fixed - a, -2 - b, 0])

    # This is the standard normal, by a name that has no counterpart.
    priors = {"a": stats.gennorm(2, scale=math.sqrt(2)), "b": "normal(0, 1)", "fixed": 1}
    run = mcmc_mpi.sample(loglike, priors, gradient=together or gradient, method="nuts", start={"a": 0.3}, seed=1)
    check_normal(run)
    assert run.stats["n_steps"].mean() < 8


def test_a_joint_prior_is_normalised_and_spares_the_likelihood():
    def loglike(a, b):
        assert a + b < -1
        return 0.0

    priors = {"a": "normal(0, 1)", "b": "uniform(-1, 1)", "edge": -1}
    run = mcmc_mpi.sample(loglike, priors, log_prior=lambda a, b, edge: 3 if a + b < edge else -math.inf, seed=1)
    check_evidence(run, 0)
    assert list(run.draws) == ["a", "b"] and (run.stats["log_prior_log_density_joint"] == 3).all()
