"""Centred hierarchies and vague priors, under default settings, against quadrature."""

import json

import arviz
import numpy as np
import pytest
from scipy import stats

WRONG_AT = 4.5  # standard errors
GROUPS = 12
Y = 1 + 1.1 * np.random.default_rng(5).normal(size=GROUPS)
LOG_TAU = np.linspace(-14, 8, 4000)


def run(mcmc, config, output="run.h5", ranks=None, expect=0, **settings):
    mcmc.write("run.ini", config)
    chosen = {"run.seed": 1, "run.chains": 8} | {key.replace("__", "."): value for key, value in settings.items()}
    mcmc.run("run.ini", "-o", output, settings=chosen, ranks=ranks, expect=expect)
    return arviz.from_netcdf(mcmc.folder / output)


def quadrature(log_prior, covariance, y=Y):
    """The distribution function of ln tau, and ln Z, where y is normal about zero given tau."""
    scales = np.exp(LOG_TAU)
    covariances = np.array([covariance(tau) for tau in scales])
    quadratic = np.linalg.solve(covariances, y[:, None])[..., 0] @ y
    log_likelihood = -(np.linalg.slogdet(2 * np.pi * covariances)[1] + quadratic) / 2
    masses = np.exp(log_prior(scales) + LOG_TAU + log_likelihood) * (LOG_TAU[1] - LOG_TAU[0])
    return (masses.cumsum() - masses / 2) / masses.sum(), np.log(masses.sum())


def assert_follows(scales, distribution):
    for share in 0.02, 0.5, 0.95:
        below = (np.log(scales.values) < np.interp(share, distribution, LOG_TAU)).astype(float)
        assert abs(below.mean() - share) < WRONG_AT * np.sqrt(share * (1 - share) / arviz.ess(below, method="mean"))


def groups(mcmc, is_plugin, error=1, first=2):
    """`first` is the place of theta among the plugin's inputs."""
    params = f"[params]\nmu = normal(0, 3)\ntau = normal(0, 2, lower=0)\ntheta[{GROUPS}] = normal(mu, tau)\n"
    if not is_plugin:
        return f"[data]\ny = {Y.tolist()}\n{params}[likelihood]\ny = normal(theta, {error})"
    squares = " + ".join(f"(t[{first + j}] - {y}) * (t[{first + j}] - {y})" for j, y in enumerate(Y))
    constant = GROUPS * np.log(2 * np.pi * error**2) / 2
    body = f"return -({squares}) / {2 * error**2} - {constant};"
    mcmc.write("like.c", f"double mcmc_loglike(void *state, const double *t, double *derived) {{ {body} }}")
    return params + "[plugin]\nfile = like.c"


@pytest.mark.parametrize("is_plugin", [False, True])
@pytest.mark.parametrize("error", [1, 0.05])
def test_groups_are_non_centred_only_where_the_data_are_weak(mcmc, is_plugin, error):
    fit = run(mcmc, groups(mcmc, is_plugin, error))
    exact, log_evidence = quadrature(stats.halfnorm(0, 2).logpdf, lambda tau: 9 + (tau**2 + error**2) * np.eye(GROUPS))
    assert_follows(fit.posterior["tau"], exact)
    summary = mcmc.json("summary", "run.h5")
    assert abs(summary["log_evidence"]["value"] - log_evidence) < WRONG_AT * summary["log_evidence"]["error"]
    assert any("non-centred theta" in note for note in summary["notes"]) == (error == 1)
    if error < 1:
        np.testing.assert_allclose(fit.posterior["theta"].mean(("chain", "draw")), Y, atol=error / 2)
    if not is_plugin:
        assert fit.sample_stats["n_steps"].mean() < 10


def test_a_cheap_plugin_does_not_bias_the_scale_of_slow_groups(mcmc):
    """No plugin sees mu or tau, so they look fast."""
    slow = "gain = normal(0, 1)\n[plugin slow]\nparams = theta\ncost = 100"
    config = groups(mcmc, True, first=0).replace("[plugin]", slow)
    mcmc.write("cheap.c", "double mcmc_loglike(void *state, const double *t, double *derived) { return -*t * *t; }")
    fit = run(mcmc, config + "\n[plugin cheap]\nfile = cheap.c\nparams = gain\ncost = 1", sampler__method="metropolis")
    exact, _ = quadrature(stats.halfnorm(0, 2).logpdf, lambda tau: 9 + (tau**2 + 1) * np.eye(GROUPS))
    assert_follows(fit.posterior["tau"], exact)


@pytest.mark.parametrize("method", ["fitted", "metropolis", "tempering"])
def test_other_ranks_and_restarts_get_the_coordinates(mcmc, method):
    config, settings = groups(mcmc, True), {"expect": 3, "sampler__method": method, "sampler__burn_in": 60}
    if method != "fitted":  # whose review, at an early stop, may tune it again
        run(mcmc, config, stop__max_draws=10, **settings)
    resumed = run(mcmc, config, stop__max_draws=30, **settings)
    spread = run(mcmc, config, "two.h5", ranks=2, stop__max_draws=30, **settings)
    np.testing.assert_array_equal(resumed.posterior["theta"], spread.posterior["theta"])


def test_groups_that_are_non_centred_by_hand_are_centred_where_the_data_are_strong(mcmc):
    error = 0.02
    params = f"[params]\nmu = normal(0, 3)\ntau = normal(0, 2, lower=0)\nz[{GROUPS}] = normal(0, 1)\n"
    fit = run(mcmc, f"[data]\ny = {Y.tolist()}\n{params}[likelihood]\ny = normal(mu + tau * z, {error})")
    distribution, log_evidence = quadrature(
        stats.halfnorm(0, 2).logpdf, lambda tau: 9 + (tau**2 + error**2) * np.eye(GROUPS)
    )
    assert_follows(fit.posterior["tau"], distribution)
    assert fit.sample_stats["n_steps"].mean() < 8
    evidence = json.loads(mcmc.run("summary", "run.h5", "--json").stdout)["log_evidence"]
    assert abs(evidence["value"] - log_evidence) < WRONG_AT * evidence["error"]


def test_nested_levels_whose_mean_an_intercept_shares(mcmc):
    region = np.arange(GROUPS) // 3
    fit = run(
        mcmc,
        f"""
        [data]
        y = {Y.tolist()}
        region = {(region + 1).tolist()}
        [params]
        intercept = normal(0, 10)
        mu = normal(0, 1)
        tau = exponential(1)
        top[region] = normal(10 * mu, tau)
        theta[{GROUPS}] = normal(top[region], tau / 2)
        [likelihood]
        y = normal(intercept + theta, 0.7)
        """,
    )
    shared = (region[:, None] == region) + np.eye(GROUPS) / 4
    exact, _ = quadrature(stats.expon.logpdf, lambda tau: 200 + tau**2 * shared + 0.49 * np.eye(GROUPS))
    assert_follows(fit.posterior["tau"], exact)
    assert fit.sample_stats["n_steps"].mean() < 20


@pytest.mark.parametrize("is_plugin", [False, True])
@pytest.mark.parametrize("prior, power", [("gamma", -0.5), ("inv_gamma", 0.5)])
def test_textbook_vague_priors(mcmc, is_plugin, prior, power):
    config = groups(mcmc, is_plugin, 0.5).replace("normal(0, 3)", "normal(0, 1000)")
    config = config.replace("tau = normal(0, 2, lower=0)", f"v = {prior}(0.001, 0.001)").replace(
        ", tau)", f", v^{power})"
    )
    precision = stats.gamma(0.001, scale=1000)
    exact, _ = quadrature(
        lambda tau: precision.logpdf(tau**-2) + np.log(2 / tau**3), lambda tau: 1e6 + (tau**2 + 0.25) * np.eye(GROUPS)
    )
    assert_follows(run(mcmc, config).posterior["v"] ** power, exact)


def test_a_scale_below_the_digits_of_its_location_is_refused(mcmc):
    mcmc.write("run.ini", groups(mcmc, False).replace("normal(0, 2, lower=0)", "log_uniform(1e-25, 10)"))
    done = mcmc.run("run.ini", settings={"run.seed": 1, "run.chains": 8}, expect=3)
    assert "round to its location" in done.stderr
