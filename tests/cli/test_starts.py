"""Priors whose draws lie absurdly far from the posterior."""

import arviz
import numpy as np
import pytest
from scipy import stats

WRONG_AT = 4.5  # standard errors


def sample(mcmc, params, density, method):
    """`density` is a formula in a and b that is also C."""
    if method == "plugin":
        function = "double mcmc_loglike(void *state, const double *theta, double *derived)"
        mcmc.write(
            "like.c", f"#include <math.h>\n{function} {{ double a = theta[0], b = theta[1]; return {density}; }}"
        )
    likelihood = "[plugin]\nfile = like.c" if method == "plugin" else f"[likelihood]\nlog_density = {density}"
    mcmc.write("run.ini", f"[params]\na = {params}\nb = {params}\n{likelihood}")
    settings = {"run.seed": 1, "run.chains": 8, "sampler.method": method.replace("plugin", "auto")}
    mcmc.run("run.ini", "-o", "run.h5", settings=settings)
    posterior = arviz.from_netcdf(mcmc.folder / "run.h5").posterior
    return posterior["a"].values, posterior["b"].values


def assert_follows(draws, distribution):
    for share in 0.05, 0.5, 0.95:
        below = (draws < distribution.ppf(share)).astype(float)
        assert abs(below.mean() - share) < WRONG_AT * np.sqrt(share * (1 - share) / arviz.ess(below, method="mean"))


@pytest.mark.parametrize("method", ["auto", "nuts", "plugin"])
def test_julian_dates_under_flat_positive_priors(mcmc, method):
    first, last, width = 2460123.45678, 2460123.45678 + 250 * 1.7, 1e-5
    density = f"-(pow((a - {first}) / {width}, 2) + pow((a + 250 * b - {last}) / {width}, 2)) / 2"
    epoch, period = sample(mcmc, "flat(lower=0)", density, method)
    assert_follows(epoch - first, stats.norm(0, width))
    assert_follows(period - 1.7, stats.norm(0, width * np.sqrt(2) / 250))


@pytest.mark.parametrize("method", ["auto", "nuts", "plugin"])
def test_wide_normal_priors_under_an_exponential(mcmc, method):
    """Two Poisson counts with a log link."""
    a, b = sample(mcmc, "normal(0, 1000)", "30 * (a + b) - exp(a + b) + 12 * (a - b) - exp(a - b)", method)
    assert_follows(np.exp(a + b), stats.gamma(30))
    assert_follows(np.exp(a - b), stats.gamma(12))


@pytest.mark.parametrize("shape", [0.3, 0.02])
def test_a_pole_at_a_bound_is_sampled_unless_rounding_hides_its_mass(mcmc, shape):
    mcmc.write("like.c", "double mcmc_loglike(void *state, const double *p, double *derived) { return 0; }")
    mcmc.write("run.ini", f"[run]\nseed = 1\n[params]\np = beta(4, {shape})\n[plugin]\nfile = like.c")
    done = mcmc.run("run.ini", "-o", "run.h5", expect=0 if shape > 0.1 else 3)
    if done.returncode:
        assert "p has mass within rounding of the bound at 1" in done.stderr
    else:
        assert_follows(arviz.from_netcdf(mcmc.folder / "run.h5").posterior["p"].values, stats.beta(4, shape))
