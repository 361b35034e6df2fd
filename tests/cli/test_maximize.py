"""`maximize` against answers that are known exactly, or from SciPy."""

import json

import numpy as np
import pytest
from pytest import approx
from scipy import optimize, stats

SEED = {"run.seed": 1}

LINE = """
    [data]
    x = [101, 102, 103, 104, 105, 106]
    y = [1.2, 1.9, 3.4, 3.9, 5.3, 5.8]
    [params]
    a = flat()
    b = normal(0, 0.2)
    [derived]
    middle = a + 103.5 * b
    [likelihood]
    y = normal(a + b * x, 0.5)
"""
DESIGN = np.column_stack([np.ones(6), np.arange(101, 107)]) / 0.5
OBSERVED = np.array([1.2, 1.9, 3.4, 3.9, 5.3, 5.8]) / 0.5


def maximize(mcmc, config, *arguments, ranks=None, expect=0):
    if isinstance(config, str):
        config = mcmc.write("fit.ini", config)
    return json.loads(
        mcmc.run("maximize", config, "--json", *arguments, settings=SEED, ranks=ranks, expect=expect).stdout
    )


def figures(result, key):
    return [quantity[key] for quantity in result["parameters"].values()]


@pytest.mark.parametrize(("options", "prior_precision"), [([], 25), (["--likelihood"], 0)])
def test_a_line_matches_least_squares(mcmc, options, prior_precision):
    covariance = np.linalg.inv(DESIGN.T @ DESIGN + np.diag([0, prior_precision]))
    best = covariance @ DESIGN.T @ OBSERVED
    rows = np.array([[1, 0], [0, 1], [1, 103.5]])
    result = maximize(mcmc, LINE, *options, "--profile", "b")
    assert figures(result, "value") == approx(rows @ best, rel=1e-5)
    assert figures(result, "error") == approx(np.sqrt(np.diag(rows @ covariance @ rows.T)), rel=1e-5)
    assert result["log_likelihood"] == approx(stats.norm.logpdf(OBSERVED - DESIGN @ best).sum() + 6 * np.log(2))
    assert np.loadtxt(mcmc.folder / "fit.covmat") == approx(covariance, rel=1e-5)
    error = np.sqrt(covariance[1, 1])
    assert result["profile"]["interval68"] == approx([best[1] - error, best[1] + error], rel=1e-4)
    for point in result["profile"]["points"]:
        assert point["delta_chi2"] == approx(((point["value"] - best[1]) / error) ** 2, abs=1e-3)


def test_desi_prefers_evolving_dark_energy_on_any_ranks(mcmc):
    folder = mcmc.root / "configs/desi_bao"
    lcdm, w0wa = (maximize(mcmc, folder / name, "--likelihood") for name in ("lcdm.ini", "w0wa.ini"))
    assert lcdm["chi2"] - w0wa["chi2"] == approx(4.7, abs=0.1)
    assert maximize(mcmc, folder / "w0wa.ini", "--likelihood", "--overwrite", ranks=3) == w0wa


def test_bounds_hold_the_maximum(mcmc):
    config = """
        [params]
        steep = normal(-2, 1, lower=0)
        level = normal(3, 1, upper=3)
        boxed = uniform(0, 1)
        free = normal(steep + boxed, 2)
        angle = uniform(0, 2 * pi, periodic=yes)
        [likelihood]
        log_density = -(boxed - 2)^2 + 4 * cos(angle + 0.01)
    """
    result = maximize(mcmc, config, "--profile", "steep")
    assert figures(result, "bound") == ["lower", "upper", "upper", None, None]
    assert figures(result, "value") == approx([0, 3, 1, 1, 2 * np.pi - 0.01], abs=1e-4)
    assert figures(result, "error") == [None, None, None, approx(2), approx(0.5, rel=1e-3)]
    assert (mcmc.folder / "fit.covmat").read_text().startswith("# free angle\n")
    assert result["profile"]["interval68"] == [None, approx(np.sqrt(5) - 2, abs=0.005)]
    assert "lower bound" in mcmc.run("maximize", "fit.ini").stdout


def test_a_constraint_holds_the_maximum_and_its_profile(mcmc):
    config = """
        [params]
        a = normal(1, 1)
        b = normal(2, 1)
        c = normal(b, 1)
        [prior]
        require = a + b < 0
        [likelihood]
        log_density = 0 * a
    """
    result = maximize(mcmc, config, "--profile", "a", "--from", "-3", "--to", "2", "--points", "6")
    assert figures(result, "value") == approx([-0.5, 0.5, 0.5], abs=0.01)
    assert figures(result, "error") == [None] * 3
    assert result["covmat"] is None
    assert "constraint" in result["notes"][0]
    exact = [(a - 1) ** 2 + max(a + 2, 0) ** 2 - 4.5 for a in range(-3, 3)]
    assert [point["delta_chi2"] for point in result["profile"]["points"]] == approx(exact, abs=1e-3)


def test_the_highest_peak_wins_over_the_heaviest(mcmc):
    config = """
        [params]
        x = uniform(-10, 10)
        [likelihood]
        log_density = log(exp(-(x + 4)^2 / 2) + 2 * exp(-(x - 4)^2 / 0.08))
    """
    result = maximize(mcmc, config)
    assert figures(result, "value") == approx([4], abs=1e-4)
    assert result["other_maxima"][0]["delta_chi2"] == approx(2 * np.log(2), abs=1e-3)


def test_a_large_model_follows_its_gradient(mcmc):
    random = np.random.default_rng(1)
    counts = random.poisson(np.exp(random.normal(1, 1, 150)))
    config = f"""
        [data]
        n = {counts.tolist()}
        [params]
        mu = normal(0, 3)
        rate[150] = normal(mu, 1)
        extra = exponential(1000)
        [likelihood]
        n = poisson_log(rate + extra)
    """
    precision = np.eye(151)
    precision[0, 0] = 150 + 1 / 9
    precision[0, 1:] = precision[1:, 0] = -1
    best = optimize.root(lambda t: precision @ t - np.append(0, counts - np.exp(t[1:])), np.zeros(151)).x
    errors = np.sqrt(np.diag(np.linalg.inv(precision + np.diag(np.append(0, np.exp(best[1:]))))))
    result = maximize(mcmc, config, "--profile", "mu", "--points", "7")
    assert figures(result, "value") == approx([*best, 0], abs=1e-4)
    assert figures(result, "error")[:-1] == approx(errors, rel=1e-3)
    assert result["profile"]["interval68"] == approx([best[0] - errors[0], best[0] + errors[0]], abs=0.002)
    assert result["calls"] < 151**2 / 2  # less than one Hessian by differences


def test_jitter_limits_only_the_precision(mcmc):
    mcmc.write(
        "like.c",
        """
        #include <math.h>
        double mcmc_loglike(void *state, const double *t, double *derived)
        {
            const double u = t[0] - 1, v = (t[1] - t[0]) / 0.1;
            return -(u * u + v * v) / 2 + 1e-3 * sin(1e7 * (t[0] + 1.7 * t[1]));
        }
        """,
    )
    result = maximize(mcmc, "[params]\na = uniform(-9, 9)\nb = uniform(-9, 9)\n[plugin]\nfile = like.c\n")
    assert result["log_likelihood"] == approx(0, abs=0.01)
    assert figures(result, "error") == approx([1, np.sqrt(1.01)], rel=0.05)


@pytest.mark.parametrize(
    ("density", "reason"),
    [
        ("-(a + b - 1)^2", "does not fall"),
        ("-50 * (a * b - 2)^2", "does not fall"),
        ("-abs(a - 1) - abs(b - a) - 0.1 * b^2", "kink"),
    ],
)
def test_no_errors_are_given_without_a_parabola(mcmc, density, reason):
    result = maximize(
        mcmc, f"[params]\na = uniform(0.1, 9)\nb = uniform(0.1, 9)\n[likelihood]\nlog_density = {density}"
    )
    assert figures(result, "error") == [None, None]
    assert reason in result["notes"][0]


@pytest.mark.parametrize("prior", ["flat()", "normal(0, 1)"])
def test_without_bounds_a_level_ridge_is_told_from_an_endless_rise(mcmc, prior):
    config = f"[params]\na = {prior}\nb = {prior}\n[likelihood]\nlog_density = "
    ridge = maximize(mcmc, config + "-0.5 * (a + b - 1)^2", "--likelihood")
    assert "does not fall" in ridge["notes"][0]
    assert ridge["log_likelihood"] == approx(0, abs=1e-4)
    for rising in ("log(abs(a)) - b^2", "log(abs(a + b)) - (a - b)^2"):
        assert "no maximum" in maximize(mcmc, config + rising, "--likelihood", expect=3)["notes"][0]


@pytest.mark.parametrize(
    "lines",
    ["a = beta(0.5, 2)", "a = exponential(1)\nz[6] = normal(0, a)", "a = exponential(1)\nz[60] = normal(0, a)"],
)
def test_a_density_without_a_maximum_says_so(mcmc, lines):
    result = maximize(mcmc, f"[params]\n{lines}\n[likelihood]\nlog_density = -a", expect=3)
    assert not result["converged"]
    assert "no maximum" in result["notes"][0]
    assert not (mcmc.folder / "fit.covmat").exists()


def test_an_existing_covmat_is_kept_and_a_new_one_starts_a_run(mcmc):
    mcmc.write("fit.covmat", "mine")
    assert maximize(mcmc, LINE)["covmat"] is None
    assert "exists" in mcmc.run("maximize", "fit.ini", "-o", "fit.covmat", expect=2).stderr
    assert (mcmc.folder / "fit.covmat").read_text() == "mine"
    mcmc.run("maximize", "fit.ini", "--overwrite")
    mcmc.run("fit.ini", settings=SEED | {"sampler.warm_start": "fit.covmat"})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--profile", "middle"], "sampled parameter"),
        (["--profile", "a", "--from", "1"], "both"),
        (["--profile", "a", "--from", "1", "--to", "0"], "less than"),
        (["--points", "5"], "--profile"),
        (["-o", "fit.h5", "--overwrite"], ".covmat"),
    ],
)
def test_bad_options_are_explained(mcmc, options, message):
    assert message in mcmc.run("maximize", mcmc.write("fit.ini", LINE), *options, expect=2).stderr


def test_a_failure_on_any_rank_ends_all(mcmc):
    mcmc.write("like.py", "def loglike(a):\n    raise ValueError('out of range')\n")
    mcmc.write("fit.ini", "[params]\na = normal(0, 1)\n[plugin]\nfile = like.py\n")
    assert "out of range" in mcmc.run("maximize", "fit.ini", ranks=2, expect=1).stderr


@pytest.mark.parametrize("ranks", [None, 2])
def test_what_a_plugin_prints_stays_out_of_the_json(mcmc, ranks):
    mcmc.write(
        "like.c",
        """
        #include <stdio.h>
        double mcmc_loglike(void *state, const double *t, double *derived)
        {
            puts("solving");
            return -t[0] * t[0];
        }
        """,
    )
    assert maximize(mcmc, "[params]\na = normal(0, 1)\n[plugin]\nfile = like.c\n", ranks=ranks)["converged"]


@pytest.mark.parametrize(
    ("prior", "value", "error"),
    [
        ("uniform(0, 1)", 3e-26, 1e-27),
        ("uniform(-1, 1)", -5e-40, 2e-41),
        ("uniform(-1, 1)", 0, 1e-20),
        ("flat()", 7e-19, 1e-20),
        ("exponential(1)", 2e-30, 1e-31),
        ("log_uniform(1e-50, 1e-20)", 4e-46, 3e-47),
    ],
)
def test_a_peak_far_narrower_than_its_prior_is_no_spike(mcmc, prior, value, error):
    config = f"""
        [params]
        s = {prior}
        a = normal(0, 10)
        [likelihood]
        s = normal({value}, {error})
        a = normal(2, 1)
    """
    result = maximize(mcmc, config, "--likelihood")
    assert np.divide(figures(result, "value"), [error, 1]) == approx([value / error, 2], abs=0.01)
    assert figures(result, "error") == approx([error, 1], rel=0.01, abs=0)


def test_a_steep_fall_from_a_bound_is_no_spike(mcmc):
    config = "[params]\ns = uniform(0, 1)\n[likelihood]\ns = normal(-1e-26, 1e-26)\n"
    found = maximize(mcmc, config, "--likelihood")["parameters"]["s"]
    assert found["bound"] == "lower" and found["value"] == 0
