"""The formula examples give the answers that an independent calculation, or the literature, does."""

import numpy as np
import pytest
from scipy import special, stats


def fit(mcmc, config):
    mcmc.run(mcmc.root / "configs" / config, "-o", "fit.h5", settings={"run.seed": 1, "stop.ess": 4000})
    return mcmc.json("summary", "fit.h5")["parameters"]


def read(mcmc, name):
    return np.loadtxt(mcmc.root / "configs" / name, delimiter=",", skiprows=2, dtype=str).T


def assert_mean(found, values, log_density):
    """Against the mean over a grid."""
    weights = special.softmax(log_density)
    assert found["mean"] == pytest.approx((weights * values).sum(), abs=4 * found["mcse"])


def grid(*ranges):
    """Midpoints, with a last axis for the rows."""
    return np.ix_(*(low + (high - low) * (np.arange(40) + 0.5) / 40 for low, high in ranges), [0])[:-1]


def test_line(mcmc):
    x, y, error = read(mcmc, "line/points.csv").astype(float)
    intercept, slope, scatter = grid((0, 3), (0.5, 1), (0, 1.5))
    log_density = stats.norm.logpdf(y, intercept + slope * x, np.hypot(error, scatter)).sum(-1, keepdims=True)
    log_density += -0.5 * ((intercept / 10) ** 2 + (slope / 10) ** 2 + (scatter / 2) ** 2)
    found = fit(mcmc, "line/line.ini")
    assert_mean(found["at_12"], intercept + 12 * slope, log_density)
    assert_mean(found["scatter"], scatter, log_density)


def test_logistic_regression(mcmc):
    dose, weight, responded = read(mcmc, "logistic/trials.csv").astype(float)
    intercept, by_dose, by_weight = grid((-4.5, 0), (0, 2.5), (-0.7, 0.1))
    log_odds = intercept + by_dose * np.log(dose) + by_weight * (weight - 20)
    log_density = special.log_expit((2 * responded - 1) * log_odds).sum(-1, keepdims=True)
    log_density += -0.5 * ((intercept / 5) ** 2 + (by_dose / 2.5) ** 2 + by_weight**2)
    found = fit(mcmc, "logistic/dose.ini")
    assert_mean(found["by_dose"], by_dose, log_density)
    assert_mean(found["by_weight"], by_weight, log_density)


def test_hierarchical_model(mcmc):
    """Given the two scales the model is Gaussian, so the rest integrates out."""
    farm, nitrogen, crop = read(mcmc, "hierarchical/harvest.csv")
    nitrogen, residual = nitrogen.astype(float), crop.astype(float) - 5
    spread, noise = (scale[..., None] for scale in grid((0, 3), (0.3, 1)))
    same_farm, is_oak = farm == farm[:, None], farm == "Oak"
    covariance = 25 + 0.01 * np.outer(nitrogen, nitrogen) + spread**2 * same_farm + noise**2 * np.eye(len(farm))
    solved = np.linalg.inv(covariance) @ residual
    spread, noise = spread[..., 0, 0], noise[..., 0, 0]
    log_density = -0.5 * (solved @ residual + np.linalg.slogdet(covariance)[1] + (spread**2 + noise**2) / 4)
    found = fit(mcmc, "hierarchical/farms.ini")
    assert_mean(found["spread"], spread, log_density)
    assert_mean(found["level[Oak]"], 5 + 25 * solved.sum(-1) + spread**2 * (solved @ is_oak), log_density)


def test_desi(mcmc):
    """The table is rounded, which moves the means by a few hundredths of their errors."""
    found = fit(mcmc, "desi_bao/formula.ini")
    for name, mean, sd in (("omega_m", 0.2975, 0.0086), ("h_rd", 101.54, 0.73)):
        assert found[name]["mean"] == pytest.approx(mean, abs=0.1 * sd + 4 * found[name]["mcse"])
        assert found[name]["sd"] == pytest.approx(sd, rel=0.06)


def log_evidence(mcmc, text):
    mcmc.write("fit.ini", "[run]\nseed = 1\n" + text)
    mcmc.run("fit.ini", "--overwrite")
    return mcmc.json("summary", "fit.h5")["log_evidence"]


@pytest.mark.parametrize(
    ("text", "exact"),
    [
        # Dirichlet-multinomial, with counts of 3, 1 and 2.
        ("[data]\nk = [1, 1, 1, 2, 3, 3]\n[params]\np[3] = dirichlet(1)\n[likelihood]\nk = categorical(p)", 24 / 40320),
        # The mean of the largest of three uniform numbers.
        ("[params]\nc[3] = uniform(0, 1, ordered=yes)\n[likelihood]\n1 = bernoulli(c[3])", 3 / 4),
        # The density of lognormal(0, sqrt(2)) at 20.
        (
            "[data]\ny = [20]\n[params]\nm = normal(0, 1)\n[likelihood]\nlog(y) = normal(m, 1)",
            np.exp(-(np.log(20) ** 2) / 4) / (20 * np.sqrt(4 * np.pi)),
        ),
    ],
    ids=["dirichlet", "ordered", "jacobian"],
)
def test_the_evidence_is_normalised(mcmc, text, exact):
    found = log_evidence(mcmc, text)
    assert found["value"] == pytest.approx(np.log(exact), abs=4 * found["error"] + 1e-6)


def test_shares_peak_where_their_dirichlet_does(mcmc):
    mcmc.write("fit.ini", "[data]\nk = [1, 1, 1, 2]\n[params]\np[2] = dirichlet(1)\n[likelihood]\nk = categorical(p)")
    share = mcmc.json("maximize", "fit.ini")["parameters"]["p[1]"]
    assert [share["value"], share["error"]] == pytest.approx([0.75, np.sqrt(0.75 * 0.25 / 4)], rel=1e-3)


def test_exoplanet(mcmc):
    """The values that were simulated lie within the posterior, which is one narrow peak."""
    found = fit(mcmc, "exoplanet/planet.ini")
    for name, truth in {"period": 23.4, "amplitude": 6, "phase": 2, "offset": -3, "jitter": 1.5}.items():
        assert found[name]["mean"] == pytest.approx(truth, abs=3.5 * found[name]["sd"]), name
    assert found["period"]["sd"] < 0.05
    assert mcmc.json("status", "fit.h5")["search"]["kind"] == "global"
