"""How the parameters, `args` and `kwargs` reach a function."""

import math
import warnings

import numpy as np
import pytest
from normal_model import NORMAL, QUICK, by_name, check_mean, check_normal
from scipy import special

import mcmc_mpi


def test_every_way_to_take_the_parameters_gives_the_same_draws():
    class Model:
        def method(self, b, a, unused=3):
            return by_name(a, b)

        def __call__(self, p):
            return by_name(*p)

    def spoils_its_array(theta):
        value = by_name(*theta)
        theta[:] = 0
        return np.array([value])

    first = mcmc_mpi.sample(by_name, NORMAL, seed=1)
    check_normal(first)
    for function, options in [
        (Model().method, {}),
        (Model(), {}),
        (spoils_its_array, {}),
        (lambda **point: by_name(**point), {}),
        (lambda a, *, b: by_name(a, b), {}),
        (lambda a, one, b, two: by_name(a * one, b * two / 2), {"args": [1], "kwargs": {"two": 2}}),
        (lambda theta, a: by_name(*theta) * a, {"args": [1]}),
        (lambda p, a, b: by_name(*p) * a * b, {"args": [1, 1]}),
        (lambda one, a, b: by_name(a, b) * one, {"args": [1]}),
        (lambda *given: by_name(*given[0]) * given[1], {"args": [1]}),
    ]:
        run = mcmc_mpi.sample(function, NORMAL, seed=1, **options)
        assert np.array_equal(run.draws["a"], first.draws["a"]) and run.calls == first.calls


def test_a_function_gets_only_the_parameter_that_it_names():
    def loglike(b, y=1):
        assert b.shape == (3,)
        return -((b - y) ** 2).sum() / 2

    def log_prior(tau):
        assert isinstance(tau, float)
        return -tau

    def transform(u):
        return [u[0], *(u[0] * special.ndtri(u[1:]))]

    model = {"priors": {"tau": "uniform(0, 10)", "b[3]": "normal(0, tau)"}, "log_prior": log_prior, **QUICK}
    plain, with_args = (mcmc_mpi.sample(loglike, args=args, **model) for args in ((), (1,)))
    assert np.array_equal(plain.draws["tau"], with_args.draws["tau"])
    assert mcmc_mpi.sample(
        loglike, prior_transform=transform, names=["tau", "b[3]"], log_prior=log_prior, **QUICK
    ).converged


@pytest.mark.parametrize("log_prior", [lambda a: 0 if a[1] < 0 else -math.inf, lambda b: 0 if b < 0 else -math.inf])
def test_a_name_means_the_array_in_the_prior_only_if_it_does_in_the_likelihood(log_prior):
    run = mcmc_mpi.sample(lambda a: by_name(*a), start=[0, -1], names=["a", "b"], log_prior=log_prior, **QUICK)
    assert run.draws["b"].max() < 0 < run.draws["a"].max()


@pytest.mark.parametrize("model", [{"priors": {"rate": "uniform(0, 20)"}}, {"start": [4], "names": ["rate"]}])
def test_data_may_come_before_a_lone_parameter(model):
    def loglike(counts, rate):
        return np.sum(counts * np.log(rate) - rate) if rate > 0 else -math.inf

    run = mcmc_mpi.sample(loglike, args=(np.array([3, 5, 4, 3]),), seed=1, **model)
    check_mean(run.draws["rate"], 4, 1)


def test_a_parameter_may_be_called_theta():
    """The Cobaya and bilby samplers rely on the slash."""
    priors = {"theta": "normal(0, 1)", "b": "normal(0, 1)"}
    named = mcmc_mpi.sample(lambda theta, b: by_name(theta, b), priors, **QUICK)
    assert np.array_equal(
        mcmc_mpi.sample(lambda theta, /: by_name(*theta), priors, **QUICK).draws["b"], named.draws["b"]
    )


def test_only_an_underscore_escapes_a_keyword():
    best = mcmc_mpi.maximize(lambda lambda_, lambda0=3: -((lambda_ - lambda0) ** 2), {"lambda": "uniform(0, 9)"})
    assert best["parameters"]["lambda"]["value"] == pytest.approx(3, abs=1e-3)


def test_a_parameter_that_nothing_takes_is_pointed_out():
    with pytest.warns(UserWarning, match="does not take the parameter `b`") as caught:
        mcmc_mpi.sample(lambda a: -a * a, NORMAL, **QUICK)
    assert caught[0].filename == __file__
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        mcmc_mpi.sample(lambda b, scale=1: -b * b, {"a": "normal(0, 1)", "b": "normal(a, 1)"}, **QUICK)
        mcmc_mpi.sample(lambda a, scale=1, **others: -a * a, NORMAL, **QUICK)
