"""Mistakes in a call, and exceptions from the likelihood."""

import math

import numpy as np
import pytest
from normal_model import NORMAL, QUICK, by_name
from scipy import stats

import mcmc_mpi
from mcmc_mpi import _likelihood


class Mishap(Exception):
    pass


def fragile(a, b):
    if a > 1.5:
        raise Mishap("too far")
    return by_name(a, b)


def test_an_exception_arrives_as_itself_unless_it_is_rejected():
    with pytest.raises(Mishap, match="too far") as caught:
        mcmc_mpi.sample(fragile, NORMAL, seed=1)
    assert caught.traceback[-1].name == "fragile"
    with pytest.raises(SystemExit, match="7"):
        mcmc_mpi.sample(lambda a, b: exit(7), NORMAL, on_error="reject")
    with pytest.raises(StopIteration):
        mcmc_mpi.sample(lambda a, b: next(iter(())), NORMAL)
    run = mcmc_mpi.sample(fragile, NORMAL, seed=1, on_error="reject", output="rejecting.h5")
    assert 1.4 < run.draws["a"].max() <= 1.5 and run.record["rejected"]["crashed"]


def test_the_point_that_raised_is_blamed_after_a_batch_of_gradients():
    given = _likelihood.Likelihood(lambda a: fragile(a, 0) if a > 0 else -math.inf, gradient=lambda a: 1 - a)
    server = _likelihood.Server(given)
    server.bind({"inputs": [["a", None]], "outputs": [], "input_length": 1, "result_length": 1, "batch_size": 2})
    for request, points in (_likelihood.GRADIENT, [-1, 1]), (_likelihood.CALL, [2, 1]):
        server.points[:, 0] = points
        server.serve(request, 2)
    assert (server.host.ending, server.host.row) == (_likelihood.RAISED, 0)


@pytest.mark.parametrize(
    ("loglike", "options", "message"),
    [
        (by_name, {"priors": {"a": "nromal(0, 1)", "b": 1}}, "did you mean `normal`"),
        (by_name, {"priors": {"a": "normal(0, 1)"}}, "takes `b`"),
        (by_name, {"priors": {"a": stats.norm}}, "with its arguments"),
        (by_name, {"priors": {"a": stats.poisson(3)}}, "discrete"),
        (by_name, {"priors": {"a": stats.norm(0, -1)}}, "does not allow"),
        (by_name, {"priors": {"a": (0, 1)}}, "uniform"),
        (by_name, {"priors": {"a\n[run]": "normal(0, 1)"}}, "cannot name"),
        (by_name, {}, "give `priors`"),
        (by_name, {"priors": NORMAL, "ess": -1}, "ess must be"),
        (by_name, {"priors": NORMAL, "sede": 1}, "did you mean `seed`"),
        (by_name, {"priors": NORMAL, "ranks": 0}, "from 1"),
        (by_name, {"priors": NORMAL, "start": [1, 2, 3]}, "there are 2"),
        (by_name, {"priors": NORMAL, "periodic": ["c"]}, "names 'c'"),
        (by_name, {"priors": NORMAL, "labels": {"A": "A"}}, "names 'A', but the quantities are a, b"),
        (None, {"stan": "m.stan", "data": {"n": 1, "y": {1, 2}}}, "y in `data` .* {1, 2} is neither"),
        (None, {"stan": "m.stan", "data": {"y": np.array([1, object()])}}, "y in `data`"),
        (None, {"stan": "m.stan", "data": {"y": np.ma.masked_equal([1, -999], -999)}}, "y in `data` .* masked"),
        (None, {"stan": "m.stan", "data": {"y": [[1, np.ma.masked]]}}, "y in `data` .* masked"),
        (lambda a, sigma=1: 0, {"priors": {"a": "normal(0, 1)", "sigm": 2}}, "`sigm`, and leaves `sigma`"),
        (by_name, {"priors": NORMAL, "kwargs": {"b": 0}}, "hide the parameter `b`"),
        (by_name, {"priors": NORMAL, "args": np.arange(3)}, "with its comma"),
        (by_name, {"priors": NORMAL, "start": {"b": (1, 2, 3)}}, "a list for a vector"),
        (by_name, {"priors": NORMAL, "fast": "ab"}, "`ab`"),
        (by_name, {"priors": NORMAL, "derived": ["c"]}, "must give c"),
        (by_name, {"priors": NORMAL, "output": "missing/fit.h5"}, "missing"),
        (by_name, {"prior_transform": lambda u: u[:1], "names": ["a", "b"]}, "must be 2 numbers"),
        (lambda a, b: None, {"priors": NORMAL}, "must be a number, not None"),
        (lambda a, b: "1", {"priors": NORMAL, "derived": []}, "must be a number"),
        (lambda theta: theta, {"priors": NORMAL}, "must be a number"),
        (lambda a, b: 0.0, {"priors": NORMAL, "vectorize": True}, "numbers, not 0.0"),
        (lambda a, b: (a, [a, b]), {"priors": NORMAL, "vectorize": True, "derived": "v[2]"}, "`v` .* a row for each"),
        (by_name, {"prior_transform": np.transpose, "names": ["a", "b"], "vectorize": True}, "a row for each point"),
        (lambda p, a: 0, {"priors": NORMAL, "args": [1]}, "the parameter, or one of `args`"),
        (lambda *args, **kwargs: 0, {"priors": NORMAL}, "functools.wraps"),
        (by_name, {"priors": NORMAL, "gradient": lambda a: 1 - a}, "gradient must take `b`"),
        (by_name, {"priors": NORMAL, "log_prior": lambda a, b: a < b}, "0 to allow"),
        (by_name, {"priors": NORMAL, "log_prior": lambda theta: theta[0] < theta[1]}, "0 to allow"),
        (lambda a, b: (0, [[a], [a, b]]), {"priors": NORMAL}, "rectangular"),
        (by_name, {"priors": {"a": stats.chi2(3), "b": "normal(0, a)"}}, "put that in `log_prior`"),
        (lambda a, b: -math.inf, {"priors": NORMAL}, "start"),
        (lambda a, b: mcmc_mpi.sample(by_name, NORMAL), {"priors": NORMAL}, "one at a time"),
        ("fit.ini", {}, "config="),
    ],
)
def test_mistakes_are_explained(mcmc, loglike, options, message):
    with pytest.raises((mcmc_mpi.BadInput, TypeError), match=message):
        mcmc_mpi.sample(loglike, **{"output": "fit.h5", **options})
    assert not list(mcmc.folder.iterdir())


def test_a_profiles_mistakes_are_put_in_pythons_terms():
    for options, message in [({"points": 1}, "`points` must"), ({"limits": (2, 1)}, "`limits` must")]:
        with pytest.raises(mcmc_mpi.BadInput, match=message):
            mcmc_mpi.maximize(by_name, NORMAL, profile="a", **options)


@pytest.mark.parametrize("side", [1, -1])  # the trial call falls on one of them
def test_a_rejected_exception_is_shown_once(capsys, side):
    mcmc_mpi.sample(lambda a, b: by_name(a, b) if side * a > 0 else 1 / 0, NORMAL, on_error="reject", **QUICK)
    assert capsys.readouterr().err.count("only this one is shown") == 1
