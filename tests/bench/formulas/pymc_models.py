"""Each benchmark in PyMC, from which nutpie compiles with Numba and NumPyro with JAX.

A function is named after its case's folder, and is called inside a model with the case's data as attributes.
"""

from types import SimpleNamespace as Data

import numpy as np
import pymc as pm


def ar5(d: Data) -> None:
    lags = np.column_stack([d.lag1, d.lag2, d.lag3, d.lag4, d.lag5])
    mean = pm.Normal("a", 0, 10) + lags @ pm.Normal("b", 0, 10, shape=5)
    pm.Normal("y", mean, pm.HalfCauchy("sigma", 2.5), observed=d.y)


def desi_lcdm(d: Data) -> None:
    omega_m, length = pm.Uniform("omega_m", 0.01, 0.99), 2997.92458 / pm.Uniform("h_rd", 10, 1000)
    nodes, weights = np.polynomial.legendre.leggauss(12)
    dh = length / pm.math.sqrt(omega_m * (1 + d.z) ** 3 + 1 - omega_m)
    inside = 1 / pm.math.sqrt(omega_m * (1 + np.outer(d.z, nodes + 1) / 2) ** 3 + 1 - omega_m)
    dm = length * d.z / 2 * (inside @ weights)
    mean = pm.math.where(d.kind == 0, (d.z * dm**2 * dh) ** (1 / 3), pm.math.where(d.kind == 1, dm, dh))
    whitener = np.linalg.inv(np.linalg.cholesky(d.cov))
    pm.Normal("value", whitener @ mean, 1, observed=whitener @ d.value)


def diamonds(d: Data) -> None:
    mean = pm.StudentT("intercept", nu=3, mu=8, sigma=10) + d.x @ pm.Normal("b", 0, 1, shape=24)
    pm.Normal("y", mean, pm.HalfStudentT("sigma", nu=3, sigma=10), observed=d.y)


def eight_schools(d: Data) -> None:
    theta = pm.Normal("mu", 0, 5) + pm.HalfCauchy("tau", 5) * pm.Normal("z", 0, 1, shape=8)
    pm.Normal("y", theta, d.se, observed=d.y)


def gauss_mix(d: Data) -> None:
    means = pm.math.stack([-pm.HalfNormal("low", 2), pm.HalfNormal("high", 2)])
    share = pm.Beta("share", 5, 5)
    pm.NormalMixture("y", w=[share, 1 - share], mu=means, sigma=pm.HalfNormal("sigma", 2, shape=2), observed=d.y)


def irt(d: Data) -> None:
    skill = pm.Normal("skill", 0, pm.HalfCauchy("sigma_skill", 2), shape=int(d.person.max()))
    slope = pm.LogNormal("slope", 0, pm.HalfCauchy("sigma_slope", 2), shape=int(d.item.max()))
    level = pm.Normal("level", pm.Normal("mu_level", 0, 5), pm.HalfCauchy("sigma_level", 2), shape=int(d.item.max()))
    pm.Bernoulli("correct", logit_p=slope[d.item - 1] * (skill[d.person - 1] - level[d.item - 1]), observed=d.correct)


def kidiq(d: Data) -> None:
    pm.Normal("score", pm.Flat("a") + pm.Flat("b") * d.mom_iq, pm.HalfCauchy("sigma", 2.5), observed=d.score)


def kilpisjarvi(d: Data) -> None:
    mean = pm.Normal("a", 9.31290322580645, 100) + pm.Normal("b", 0, 1 / 30) * d.x
    pm.Normal("y", mean, pm.HalfFlat("sigma"), observed=d.y)


def radon(d: Data) -> None:
    level = pm.Normal("mu", 0, 10) + pm.HalfNormal("sigma_county", 1) * pm.Normal("z", 0, 1, shape=int(d.county.max()))
    slopes = pm.Normal("b_uranium", 0, 10) * d.log_uranium + pm.Normal("b_floor", 0, 10) * d.floor_level
    pm.Normal("log_radon", level[d.county - 1] + slopes, pm.HalfNormal("sigma", 1), observed=d.log_radon)


def wells(d: Data) -> None:
    x = np.column_stack([d.dist / 100, d.arsenic, d.educ / 4])
    pm.Bernoulli("switched", logit_p=pm.Flat("a") + x @ pm.Flat("b", shape=3), observed=d.switched)


def spectral_line(d: Data) -> None:
    offset = (d.wavelength - pm.Uniform("centre", 6550, 6575)) / pm.LogNormal("width", 1, 0.5)
    continuum = pm.Normal("level", 0, 100) + pm.Normal("slope", 0, 1) * (d.wavelength - 6500)
    mean = continuum + pm.Exponential("height", 0.1) * pm.math.exp(-0.5 * offset**2)
    nu = 1 + pm.HalfFlat("excess")
    pm.Potential("nu", pm.logp(pm.Gamma.dist(2, 0.1), nu))
    pm.StudentT("flux", nu=nu, mu=mean, sigma=d.error, observed=d.flux)


def overdispersed(d: Data) -> None:
    mean = pm.math.exp(pm.Normal("a", 0, 5) + d.x @ pm.Normal("b", 0, 2, shape=6))
    pm.NegativeBinomial("y", mu=mean, alpha=pm.Exponential("phi", 0.2), observed=d.y)


def wide_logistic(d: Data) -> None:
    pm.Bernoulli("y", logit_p=pm.Normal("a", 0, 2) + d.x @ pm.Normal("b", 0, 1, shape=100), observed=d.y)


def crossed_counts(d: Data) -> None:
    site = pm.HalfNormal("site_sd", 1) * pm.Normal("site_z", 0, 1, shape=int(d.site.max()))
    year = pm.HalfNormal("year_sd", 1) * pm.Normal("year_z", 0, 1, shape=int(d.year.max()))
    fixed = pm.Normal("a", 0, 3) + pm.Normal("b", 0, 1) * d.effort
    pm.Poisson("y", pm.math.exp(fixed + site[d.site - 1] + year[d.year - 1]), observed=d.y)


def growth_curves(d: Data) -> None:
    start = pm.Normal(
        "start", pm.Normal("mean_start", 0, 500), pm.HalfCauchy("start_sd", 25), shape=int(d.subject.max())
    )
    rate = pm.Normal("rate", pm.Normal("mean_rate", 0, 50), pm.HalfCauchy("rate_sd", 5), shape=int(d.subject.max()))
    pm.Normal("y", start[d.subject - 1] + rate[d.subject - 1] * d.day, pm.Exponential("sigma", 0.1), observed=d.y)


def noisy_x(d: Data) -> None:
    truth = pm.Normal("true_x", pm.Normal("mean_x", 0, 10), pm.HalfNormal("sd_x", 5), shape=len(d.x))
    pm.Normal("x", truth, d.x_error, observed=d.x)
    spread = pm.math.sqrt(d.y_error**2 + pm.HalfNormal("scatter", 2) ** 2)
    pm.Normal("y", pm.Normal("a", 0, 10) + pm.Normal("b", 0, 10) * truth, spread, observed=d.y)
