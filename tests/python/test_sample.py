"""mcmc_mpi.sample on one rank, in this process."""

import gc
import math
import re
import signal
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
from scipy import special, stats

import mcmc_mpi
from mcmc_mpi import _likelihood, _priors

NORMAL = {"a": "normal(0, 1)", "b": "normal(0, 1)"}
NORMAL_EVIDENCE = stats.norm(0, math.sqrt(2)).logpdf([1, -2]).sum() + math.log(2 * math.pi)


def by_name(a, b):
    return -((a - 1) ** 2 + (b + 2) ** 2) / 2


def check_mean(draws, mean, sd, ess=1000):
    assert draws.mean(axis=(0, 1)) == pytest.approx(mean, abs=4 * sd / math.sqrt(ess))


def check_normal(run):
    assert run.converged
    check_mean(run.draws["a"], 0.5, 0.5**0.5)
    check_mean(run.draws["b"], -1, 0.5**0.5)
    check_evidence(run, NORMAL_EVIDENCE)


def check_evidence(run, exact):
    value, error = run.log_evidence
    assert error < 0.05 and value == pytest.approx(exact, abs=4 * error)


def test_the_readme_example(mcmc, capsys):
    example = re.search(r"```python\n(.*?)```", (mcmc.root / "README.md").read_text(), re.DOTALL)[1]
    assert len([line for line in example.splitlines() if line]) == 5
    exec(example, names := {})
    assert names["run"].converged and "R-hat" in capsys.readouterr().out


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


def test_a_gradient_in_the_form_of_jax_with_labelled_extras():
    def loglike(a, b):
        return (np.float32(by_name(a, b)), {"total": a + b}), (1 - a, -2 - b)

    labels = {"total": r"\Sigma", "gap": r"\Delta"}
    settings = {"derived.gap": "a - b"}
    run = mcmc_mpi.sample(loglike, NORMAL, gradient=True, method="nuts", labels=labels, settings=settings, seed=1)
    check_normal(run)
    assert np.array_equal(run.draws["total"], run.draws["a"] + run.draws["b"])
    assert {name: run.to_getdist().paramNames.parWithName(name).label for name in labels} == labels


def test_a_joint_prior_is_normalised_and_spares_the_likelihood():
    def loglike(a, b):
        assert a + b < -1
        return 0.0

    priors = {"a": "normal(0, 1)", "b": "uniform(-1, 1)", "edge": -1}
    run = mcmc_mpi.sample(loglike, priors, log_prior=lambda a, b, edge: 3 if a + b < edge else -math.inf, seed=1)
    check_evidence(run, 0)
    assert list(run.draws) == ["a", "b"] and (run.stats["log_prior_log_density_joint"] == 3).all()


def test_a_config_with_a_python_plugin_or_a_function(mcmc):
    params = "[params]\na = normal(0, 1)\nb = normal(0, 1)\n"
    mcmc.write("like.py", "import scipy\ndef loglike(a):\n    return -(a - 1)**2 / 2")
    config = mcmc.write("fit.ini", f"{params}[plugin]\nfile = like.py\nparams = a\n")
    run = mcmc_mpi.sample(lambda b: -((b + 2) ** 2) / 2, config=config, seed=1)
    check_normal(run)
    assert run.path == mcmc.folder / "fit.h5"
    line = mcmc_mpi.sample(config=mcmc.root / "configs/line/line.ini", seed=1, output="line.h5")
    assert line.summary()["parameters"]["slope"]["mean"] == pytest.approx(line.draws["slope"].mean())


def test_a_stan_program(mcmc):
    pytest.importorskip("stanli")
    program = "data { int n; vector[n] y; } parameters { real a; } model { a ~ normal(0, 1); y ~ normal(a, 1); }"
    run = mcmc_mpi.sample(stan=mcmc.write("m.stan", program), data={"n": np.int64(3), "y": np.arange(3.0)}, seed=1)
    check_mean(run.draws["a"], 0.75, 0.5)


QUICK = {"seed": 1, "ess": 200, "progress": False}


def test_stan_runs_without_an_output_leave_one_another_alone(mcmc):
    program = """
        data { array[2] int y; }
        transformed data { real shift = normal_rng(0, 1); }
        parameters { real a; }
        model { a ~ normal(10 * sum(y) + shift, 0.1); }
    """
    path = mcmc.write("m.stan", program)
    low = mcmc_mpi.sample(stan=path, data={"y": [False, np.False_]}, ess=200)
    high = mcmc_mpi.sample(stan=path, data={"y": np.ma.array([True, True])}, ess=200)
    assert low.draws["a"].mean() < 10 < high.draws["a"].mean() and list(mcmc.folder.iterdir()) == [path]
    assert low.maximize()["parameters"]["a"]["value"] == pytest.approx(low.draws["a"].mean(), abs=0.1)


def test_stan_takes_a_start_and_the_word_that_it_is_normalized(mcmc):
    program = """
        data { vector[2] y; }
        parameters { real a; }
        model { if (a < 50) reject("low"); target += normal_lpdf(a | sum(y), 1); }
    """
    model = {"stan": mcmc.write("m.stan", program), "data": {"y": [30, 40]}, "seed": 1}
    check_evidence(mcmc_mpi.sample(**model, start={"a": np.float32(60)}, normalized=True), 0)
    for mistake, message in [
        ({"start": {"a": [1, 2]}}, "^`start`: a must be a number"),
        ({"init": {"b": 1}}, "^`init` names none"),
        ({"start": [60]}, "`start` must be a dictionary"),
        ({"data": {"y": [1]}}, "m.stan, with `data`: "),
    ]:
        with pytest.raises(mcmc_mpi.BadInput, match=message):
            mcmc_mpi.sample(**model | mistake)


def test_a_stan_program_has_no_likelihood_to_maximize(mcmc):
    program = mcmc.write("m.stan", "parameters { real a; } model { a ~ normal(0, 1); }")
    with pytest.raises(mcmc_mpi.BadInput, match="likelihood=True cannot serve"):
        mcmc_mpi.maximize(stan=program, likelihood=True)


@pytest.mark.parametrize("file", ["half.so", "like.so", "like.c"])
def test_a_library_that_is_rebuilt_is_loaded_afresh(mcmc, file):
    like = "double mcmc_loglike(void *s, const double *u, double *d) { return -(*u - SHIFT) * (*u - SHIFT); }"
    stan = (mcmc.root / "tests/targets/bridgestan_half_normal.c").read_text()
    config = mcmc.write("fit.ini", f"[params]\nu = normal(0, 100)\n[plugin]\nfile = {file}")
    model = {"stan": file, "data": {"scale": 1}} if file == "half.so" else {"config": config}
    for shift in (0, 50, 0, 20):
        source = mcmc.write("like.c", f"#define SHIFT {shift}\n{stan if 'stan' in model else like}")
        if file.endswith(".so"):
            subprocess.run(["cc", "-shared", "-fPIC", source, "-o", file, "-lm"], check=True)
        assert mcmc_mpi.sample(**model, **QUICK, overwrite=True).draws["u"].mean() == pytest.approx(shift, abs=1)


def test_a_run_stays_itself_when_its_file_is_replaced(mcmc, monkeypatch):
    run = mcmc_mpi.sample(by_name, NORMAL, output="fit.h5", **QUICK)
    mean, figure = run.draws["a"].mean(), run.plot("marginal", "a")._repr_svg_()
    mcmc_mpi.sample(lambda a, b: by_name(a - 5, b), NORMAL, output="fit.h5", overwrite=True, **QUICK)
    monkeypatch.setenv("HOME", str(mcmc.folder))
    run.save("~/kept.h5")
    means = run.summary()["parameters"]["a"]["mean"], run.to_getdist().mean("a"), run.to_arviz().posterior["a"].mean()
    assert [*map(float, means), mcmc_mpi.open("kept.h5").draws["a"].mean()] == pytest.approx([mean] * 4)
    assert run.plot("marginal", "a")._repr_svg_() == figure
    copy = Path(run)
    del run
    assert not copy.parent.exists()


@pytest.mark.parametrize(
    ("before", "rounded", "edited"),
    [
        (lambda a: 2459000 + a, lambda a: 2459000 + a + 1e-5, lambda a: 2459000.5 + a),
        (lambda a: 1126259642 + a / 100, lambda a: (1126259642 + a / 100) * (1 + 1e-15), lambda a: 1126259642 + a / 50),
        (lambda a: 2459000.0, lambda a: 2459000 * (1 + 1e-11), lambda a: 2459000.5),
        (lambda a: math.exp(8 * a), lambda a: float(np.float32(math.exp(8 * a))), lambda a: math.exp(8 * a) + 1e3),
    ],
)
def test_an_edit_of_a_derived_quantity_is_told_from_rounding(before, rounded, edited):
    def sample(derive):
        return mcmc_mpi.sample(lambda a, b: (by_name(a, b), {"t": derive(a)}), NORMAL, output="fit.h5", **QUICK)

    assert sample(before).calls == sample(rounded).calls
    with pytest.raises(mcmc_mpi.BadInput, match="has changed. t was"):
        sample(edited)


def test_a_parameter_that_nothing_takes_is_pointed_out():
    with pytest.warns(UserWarning, match="does not take the parameter `b`") as caught:
        mcmc_mpi.sample(lambda a: -a * a, NORMAL, **QUICK)
    assert caught[0].filename == __file__
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        mcmc_mpi.sample(lambda b, scale=1: -b * b, {"a": "normal(0, 1)", "b": "normal(a, 1)"}, **QUICK)
        mcmc_mpi.sample(lambda a, scale=1, **others: -a * a, NORMAL, **QUICK)


def test_a_masked_result_is_nan():
    run = mcmc_mpi.sample(lambda a, b: (by_name(a, b), {"roots": np.ma.sqrt([a, b])}), NORMAL, **QUICK)
    assert np.array_equal(np.isnan(run.draws["roots"][..., 0]), run.draws["a"] < 0)


def test_results(mcmc):
    run = mcmc_mpi.sample(by_name, NORMAL, labels={"a": r"$\alpha$"}, seed=1)
    assert run.calls == mcmc.json("status", run.path)["calls"]
    assert run.diagnose()["verdict"]["trusted"] and "R-hat" in repr(run.summary()) and "<pre>" in run._repr_html_()
    best = run.maximize()["parameters"]["a"]
    assert (best["value"], best["error"]) == pytest.approx((0.5, 0.5**0.5), 1e-3)
    assert run.to_getdist().paramNames.parWithName("a").label == r"\alpha"
    run.plot("marginal", "a", mark={"a": 0.5}, range={"a": (None, 3)}, output="a.svg")
    assert "<svg" in Path("a.svg").read_text()
    with pytest.raises(mcmc_mpi.BadInput, match="nothing"):
        run.plot("trace", "nothing", output="a.svg")

    run.save("kept.h5")
    temporary, draws = run.path, run.draws["a"]
    del run
    kept = mcmc_mpi.open("kept.h5")
    assert not temporary.exists() and np.array_equal(kept.to_arviz().posterior["a"], draws)
    longer = mcmc_mpi.sample(by_name, NORMAL, seed=1, ess=5000, output="kept.h5")
    assert np.array_equal(longer.draws["a"][:, : draws.shape[1]], draws) and kept.draws["a"].shape == draws.shape
    with pytest.raises(mcmc_mpi.BadInput, match="likelihood has changed"):
        mcmc_mpi.sample(lambda a, b: 2 * by_name(a, b), NORMAL, output="kept.h5")


def test_a_run_that_cannot_be_saved_is_not_lost(mcmc):
    first, second = (mcmc_mpi.sample(by_name, NORMAL, **QUICK | {"seed": seed}) for seed in (1, 2))
    for _ in range(2):  # as each rank of a script would
        first.save("kept.h5")
    with pytest.raises(FileExistsError, match=f"overwrite=True.* stays in {second.path}"):
        second.save("kept.h5")
    assert np.array_equal(mcmc_mpi.open("kept.h5").draws["a"], first.draws["a"])
    path, draws = second.path, second.draws["a"]
    del second
    gc.collect()
    mcmc_mpi.open(path).save("kept.h5", overwrite=True)
    assert np.array_equal(mcmc_mpi.open("kept.h5").draws["a"], draws) and len(list(mcmc.folder.iterdir())) == 1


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


def interrupting(number, after):
    calls = []

    def loglike(a, b):
        calls.append(a)
        if len(calls) == after:
            signal.raise_signal(number)
        return by_name(a, b)

    return loglike, calls


@pytest.mark.parametrize(
    ("number", "raised", "output"),
    [(signal.SIGINT, KeyboardInterrupt, None), (signal.SIGTERM, mcmc_mpi.Stopped, "fit.h5")],
)
def test_a_signal_saves_the_run_and_the_same_call_continues(number, raised, output):
    options = {"seed": 1, "method": "metropolis", "ess": 3000}
    whole = mcmc_mpi.sample(by_name, NORMAL, **options)
    loglike, calls = interrupting(number, after=whole.calls // 2)
    with pytest.raises(raised):
        mcmc_mpi.sample(loglike, NORMAL, output=output, **options)
    assert len(calls) < 0.9 * whole.calls
    run = mcmc_mpi.sample(loglike, NORMAL, output=output, **options)
    assert np.array_equal(run.draws["a"], whole.draws["a"]) and len(calls) < 1.1 * whole.calls


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_warning_during_the_trial_call_is_a_stop(python, ranks):
    loglike = "lambda a: signal.raise_signal(signal.SIGUSR1) or 0"
    python(
        "-c", f"import mcmc_mpi, signal; mcmc_mpi.sample({loglike}, dict(a='normal(0, 1)'), ranks={ranks})", expect=75
    )


def test_unnamed_runs_of_other_data_wait_side_by_side():
    def sample(centre, stop_at=None):
        loglike, calls = interrupting(signal.SIGINT, stop_at)
        return mcmc_mpi.sample(lambda a, b: loglike(a - centre, b), NORMAL, seed=1, method="metropolis"), len(calls)

    for centre in 4, 2:
        with pytest.raises(KeyboardInterrupt):
            sample(centre, stop_at=5000)
    check_normal(sample(0)[0])
    for centre in 4, 2:
        run, calls = sample(centre)
        check_mean(run.draws["a"], (1 + centre) / 2, 0.5**0.5)
        assert calls < run.calls - 4000


@pytest.mark.parametrize("stop_at", [3, 12])
def test_a_run_that_was_stopped_at_its_starts_knows_its_likelihood(stop_at):
    loglike, _ = interrupting(signal.SIGTERM, stop_at)
    with pytest.raises(mcmc_mpi.Stopped):
        mcmc_mpi.sample(loglike, NORMAL, seed=1, output="fit.h5")
    with pytest.raises(mcmc_mpi.BadInput, match="likelihood has changed"):
        mcmc_mpi.sample(lambda a, b: by_name(b, a), NORMAL, seed=1, output="fit.h5")
    check_normal(mcmc_mpi.sample(by_name, NORMAL, seed=1, output="fit.h5"))


def test_a_second_ctrl_c_leaves_the_call():
    def loglike(a, b):
        signal.raise_signal(signal.SIGINT)
        signal.raise_signal(signal.SIGINT)
        pytest.fail("the call went on")

    with pytest.raises(KeyboardInterrupt):
        mcmc_mpi.sample(loglike, NORMAL, derived=[], output="fit.h5")


def test_ctrl_c_between_calls_ends_maximize():
    def interrupt_on_entry(frame, event, _):
        if event == "call" and frame.f_code is _likelihood.Server.serve.__code__:
            raise KeyboardInterrupt

    sys.setprofile(interrupt_on_entry)  # an exception removes it
    with pytest.raises(KeyboardInterrupt):
        mcmc_mpi.maximize(by_name, NORMAL)


@pytest.mark.parametrize("side", [1, -1])  # the trial call falls on one of them
def test_a_rejected_exception_is_shown_once(capsys, side):
    mcmc_mpi.sample(lambda a, b: by_name(a, b) if side * a > 0 else 1 / 0, NORMAL, on_error="reject", **QUICK)
    assert capsys.readouterr().err.count("only this one is shown") == 1


def test_a_time_limit_of_ones_own_returns_what_there_is():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        run = mcmc_mpi.sample(by_name, NORMAL, ess=1e9, max_time=0.5, output="fit.h5")
    assert not run.converged and "time is up" in str(caught[0].message)


def test_a_time_limit_in_the_config_is_ones_own_too(mcmc):
    config = mcmc.write("fit.ini", "[params]\na = normal(0, 1)\n[stop]\ness = 1e9\nmax_time = 0.1")
    with pytest.warns(mcmc_mpi.ConvergenceWarning, match="time is up"):
        assert not mcmc_mpi.sample(lambda a: -a * a, config=config).converged


def test_the_host_keeps_its_signals_and_can_still_launch(python):
    script = """if True:
        import ctypes, os, mcmc_mpi
        def handlers():
            actions = [ctypes.create_string_buffer(256) for _ in range(32)]
            for number, action in enumerate(actions):
                ctypes.CDLL(None).sigaction(number, None, action)
            return [action.raw[:8] for action in actions]
        before = handlers()
        mcmc_mpi.sample(lambda a: 0, {"a": "normal(0, 1)"}, progress=False)
        mcmc_mpi.sample(lambda a: 0, {"a": "normal(0, 1)"}, progress=False, ranks=2)
        assert handlers() == before
        assert os.system("mpirun -n 1 true") == 0
    """
    assert python("-c", script).stderr == ""
