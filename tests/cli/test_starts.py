"""Priors whose draws lie absurdly far from the posterior."""

import arviz
import numpy as np
import pytest
from scipy import stats
from test_nuts import assert_follows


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


def test_mass_within_rounding_is_sought_at_max_draws_too(mcmc):
    mcmc.write("run.ini", "[params]\np = beta(4, 0.02)\n[likelihood]\nlog_density = 0\n[sampler]\nmethod = metropolis")
    settings = {"run.seed": 1, "run.chains": 2, "stop.ess": 1e6, "stop.max_draws": 5000}
    assert "p has mass within rounding" in mcmc.run("run.ini", settings=settings, expect=3).stderr


@pytest.mark.parametrize("phase, stop_at", [("centring", 13), ("ascent", 60)])
def test_a_stop_before_the_warm_up_leaves_the_bits_alone(mcmc, phase, stop_at):
    mcmc.write(
        "like.c",
        """
        #include <signal.h>
        #include <stdlib.h>

        double mcmc_loglike(void *state, const double *theta, double *derived)
        {
            static int calls;
            if (getenv("STOP_AT") && ++calls == atoi(getenv("STOP_AT")))
                raise(SIGTERM);
            return -(theta[1] - 1e6) * (theta[1] - 1e6);
        }

        double mcmc_loglike_grad(void *state, const double *theta, double *derived, double *gradient)
        {
            gradient[0] = 0;
            gradient[1] = -2 * (theta[1] - 1e6);
            return mcmc_loglike(state, theta, derived);
        }
        """,
    )
    prior = "normal(1e6, tau)" if phase == "centring" else "flat(lower=0)"
    params = f"[params]\ntau = exponential(1)\nb = {prior}"
    mcmc.write("run.ini", f"[run]\nseed = 1\n[sampler]\nmethod = nuts\n{params}\n[plugin]\nfile = like.c")
    mcmc.run("run.ini", "-o", "whole.h5")
    mcmc.environment["STOP_AT"] = str(stop_at)
    mcmc.run("run.ini", "-o", "cut.h5", expect=75)
    del mcmc.environment["STOP_AT"]
    mcmc.run("run.ini", "-o", "cut.h5")
    whole, cut = (arviz.from_netcdf(mcmc.folder / name).posterior["b"] for name in ("whole.h5", "cut.h5"))
    np.testing.assert_array_equal(whole, cut)
