"""plot band, read back from its SVG."""

import json
from xml.etree import ElementTree

import arviz
import h5py
import numpy as np
import pytest
from figures import SVG, pieces, texts

LIMITS = {"x": (-1, 7), "y": (-5, 15)}
X, Y, ERROR = np.array([[3, 0, 1, 4, 2], [7.1, 0.8, 3.3, 8.7, 5.2], [0.5, 0.3, 0.4, 0.6, 0.5]])
DATA = f"[run]\nseed = 1\n[data]\nx = {X.tolist()}\ny = {Y.tolist()}\nerror = {ERROR.tolist()}\n"
PARAMS = "[params]\na = normal(0, 10)\nb = normal(0, 10)\n"
LINE = f"""{DATA}{PARAMS}s = uniform(0, 1)
[model]
mu = a + b * (x - mean(x))
running = cumulative_sum(mu) / 10
bent(v) = a + b * v^2 / 10
[likelihood]
y = normal(mu, sqrt(error^2 + s^2))
"""


def plotted(mcmc, curve, *options, x="x"):
    """The 95% band's outline, the 68% band's, the median, and then each error bar, in the axes' units."""
    ranges = ["--range", f"{x}=-1:7", "--range", f"{curve}=-5:15"]
    mcmc.run("plot", "band", "fit.h5", curve, "--x", x, *ranges, *options, "-o", "band.svg")
    root = ElementTree.parse(mcmc.folder / "band.svg").getroot()
    left, top, width, height = (
        float(root.find(f".//{SVG}clipPath")[0].get(key)) for key in ("x", "y", "width", "height")
    )
    low, high = np.transpose(list(LIMITS.values()))
    paths = [path for group in root.iter(f"{SVG}g") if group.get("clip-path") for path in group.findall(f"{SVG}path")]
    return [low + (pieces(path)[0] - (left, top + height)) / (width, -height) * (high - low) for path in paths]


def draws(mcmc, *names):
    with h5py.File(mcmc.folder / "fit.h5") as file:
        return [file["posterior"][name][()].reshape(-1, 1) for name in names]


def assert_bands(shapes, curve):
    """`curve` gives the draws at some x. A point of the figure is a ninth of a unit, and is written to 1%."""
    for outline, tail in zip(shapes[:2], (0.025, 0.16), strict=True):
        lower, upper = np.quantile(curve(outline[:, 0]), [tail, 1 - tail], axis=0)
        gaps = np.abs(outline[:, 1] - [lower, upper])
        inside = (outline[:, 1] > -5) & (outline[:, 1] < 15)
        assert gaps.min(axis=0)[inside].max() < 0.01 and set(gaps.argmin(axis=0)) == {0, 1}


@pytest.fixture
def line(mcmc):
    mcmc.write("fit.ini", LINE)
    mcmc.run("fit.ini")
    return draws(mcmc, "a", "b", "s")


def test_a_formula_runs_past_the_data_and_its_error_bars(mcmc, line):
    a, b, _ = line
    shapes = plotted(mcmc, "mu")
    assert_bands(shapes, lambda x: a + b * (x - X.mean()))
    assert np.allclose(shapes[2][[0, -1], 0], LIMITS["x"], atol=0.01)
    bars = [[[x, y - error], [x, y + error]] for x, y, error in zip(X, Y, ERROR, strict=True)]
    assert np.allclose([bar[[0, -1]] for bar in shapes[3:8]], bars, atol=0.01)
    assert_bands(plotted(mcmc, "bent"), lambda x: a + b * x**2 / 10)
    assert_bands(plotted(mcmc, "a / 2 + 0.5 * x"), lambda x: a / 2 + 0.5 * x)


def test_a_curve_that_depends_on_the_rows_stays_on_them(mcmc, line):
    a, b, _ = line
    running = np.cumsum(a + b * (X - X.mean()), axis=1)[:, np.argsort(X)] / 10
    assert_bands(plotted(mcmc, "running"), lambda x: running[:, np.rint(x).astype(int)])


def test_a_left_side_gives_the_bands_of_its_replicates(mcmc, line):
    mcmc.run("predict", "fit.h5", "-o", "out.h5")
    with h5py.File(mcmc.folder / "out.h5") as file:
        replicates = file["posterior_predictive/y"][()].reshape(-1, X.size)[:, np.argsort(X)]
    assert_bands(plotted(mcmc, "y"), lambda x: replicates[:, np.rint(x).astype(int)])


def test_the_report_shows_a_model_that_misses(mcmc):
    values = [-10, 10] * 5 + [0] * 10
    mcmc.write("fit.ini", f"[run]\nseed = 1\n[data]\ny = {values}\n{PARAMS}[likelihood]\ny = normal(a, 1)\n")
    mcmc.run("fit.ini")
    mcmc.run("report", "fit.h5", "-o", "fit.html")
    assert "Predictive check" in (mcmc.folder / "fit.html").read_text()
    mcmc.run("plot", "band", "fit.h5", "y", "-o", "check.svg")
    assert any(text.startswith("50%") for text in texts(mcmc.folder / "check.svg"))


def test_a_plugins_vector_is_drawn_without_the_plugin(mcmc):
    mcmc.write("points.csv", "t,value,sigma\n" + "".join(f"{x},{y},{e}\n" for x, y, e in zip(X, Y, ERROR, strict=True)))
    plugin = mcmc.write(
        "model.py",
        f"""
        def loglike(a, b):
            misses = [(y - a - b * x) / e for x, y, e in {np.transpose([X, Y, ERROR]).tolist()}]
            return -sum(m * m for m in misses) / 2, {{"flux": [a, a + 3 * b, a + 6 * b]}}
        """,
    )
    mcmc.write(
        "fit.ini", f"[run]\nseed = 1\n[data]\ngrid = [0, 3, 6]\n{PARAMS}[plugin]\nfile = model.py\nderived = flux[3]\n"
    )
    mcmc.run("fit.ini")
    plugin.unlink()
    a, b = draws(mcmc, "a", "b")
    shapes = plotted(mcmc, "flux", "--data", "points=points.csv", "--points", "max(t,-99),value,sigma", x="grid")
    assert_bands(shapes, lambda x: a + b * x)
    assert np.allclose(shapes[3][[0, -1]], [[X[0], Y[0] - ERROR[0]], [X[0], Y[0] + ERROR[0]]], atol=0.01)
    assert "no lines in [likelihood]" in mcmc.run("predict", "fit.h5", "-o", "out.h5", expect=2).stderr
    assert "`log_lik`" in mcmc.run("compare", "fit.h5", "--loo", expect=2).stderr


def test_a_stan_program_has_bands_and_a_score(mcmc):
    program = """
        data { vector[5] x, y, e; }
        parameters { real a, b; }
        transformed parameters { vector[5] mu = a + b * x; }
        model { y ~ normal(mu, e); }
        generated quantities {
          vector[5] log_lik;
          for (n in 1:5) log_lik[n] = normal_lpdf(y[n] | mu[n], e[n]);
        }
    """
    mcmc.write("fit.stan", program)
    mcmc.write("data.json", json.dumps({"x": X.tolist(), "y": Y.tolist(), "e": ERROR.tolist()}))
    mcmc.run("fit.stan", "--data", "data.json", settings={"run.seed": 1})
    a, b = draws(mcmc, "a", "b")
    for curve in ("mu", "a + b * x"):
        assert_bands(plotted(mcmc, curve, "--points", "x,y,e"), lambda x: a + b * x)
    score = mcmc.json("compare", "fit.h5", "--loo")["runs"][0]["elpd_loo"]["value"]
    assert score == pytest.approx(arviz.loo(arviz.from_netcdf(mcmc.folder / "fit.h5")).elpd_loo, abs=1e-6)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["mu"], "--x NAME"),
        (["--x", "x"], "name one curve"),
        (["nu", "--x", "x"], "`mu`"),
        (["mu", "--x", "a"], "vector"),
        (["mu", "--x", "x", "--points", "x,y,"], "X,Y,ERROR"),
        (["y", "--points", "x,y"], "together with --x"),
    ],
)
def test_mistakes_are_named(mcmc, line, words, cause):
    assert cause in mcmc.run("plot", "band", "fit.h5", *words, "-o", "band.svg", expect=2).stderr


@pytest.mark.parametrize(
    ("term", "link"),
    [("y = lognormal(eta, 1)", "exp"), ("k = poisson(exp(eta))", "exp"), ("k = binomial_logit(9, eta)", "inv_logit")],
)
def test_points_go_only_with_a_curve_on_their_own_scale(mcmc, term, link):
    mcmc.write("fit.ini", f"{DATA}k = [7, 1, 3, 8, 5]\n{PARAMS}[model]\neta = a + b * x\n[likelihood]\n{term}\n")
    mcmc.run("fit.ini")
    for curve in "eta", f"{link}(eta)":
        done = mcmc.run("plot", "band", "fit.h5", curve, "--x", "x", "-o", "band.svg")
        has_points = any(text.split()[0] == term[0] for text in texts(mcmc.folder / "band.svg"))
        assert has_points == (curve != "eta") == (f"'{link}(eta)'" not in done.stdout + done.stderr)
