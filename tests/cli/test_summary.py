"""`summary`, and the reading of GetDist text chains."""

import csv
import io

import numpy as np
import pytest
from scipy import stats
from text_chains import autoregression, save_chains

SHAPE = (4, 5000)
ERROR = 1 / np.sqrt(np.prod(SHAPE))  # of the mean of independent draws, in sds


def intervals(mcmc, draws, ranges, *options):
    summary = mcmc.json("summary", save_chains(mcmc, draws, ranges=ranges), *options)
    return {name: entry["intervals"] for name, entry in summary["parameters"].items()}


@pytest.mark.parametrize("whole", [True, False])
def test_weights_unequal_lengths_and_burn_in(mcmc, whole):
    rng = np.random.default_rng(1)
    lengths = (900, 3000, 1500)
    x = [1e6 + rng.normal(size=length) for length in lengths]
    y = [chain + rng.normal(size=len(chain)) for chain in x]
    weights = [rng.integers(0, 6, length) if whole else 1e-9 * rng.random(length) for length in lengths]
    root = save_chains(mcmc, {"y*": y, "x": x}, weights=weights, minus_lp=[(chain - 1e6) ** 2 for chain in x])
    summary = mcmc.json("summary", root, "--burn-in", "0.3")

    kept = [np.flatnonzero(chain)[round(0.3 * np.count_nonzero(chain)) :] for chain in weights]
    x, y, weights = (np.concatenate(list(map(np.take, column, kept))) for column in (x, y, weights))
    ours = summary["parameters"]["x"]
    assert list(summary["parameters"]) == ["x", "y"]
    assert summary["converged"]
    assert ours["mean"] == pytest.approx(np.average(x, weights=weights), abs=1e-8)
    covariance = np.cov(x, y, aweights=weights, bias=True)
    assert ours["sd"] == pytest.approx(np.sqrt(covariance[0, 0]), rel=1 / len(x))
    assert summary["correlation"]["matrix"][0][1] == pytest.approx(
        covariance[0, 1] / np.sqrt(covariance.diagonal().prod())
    )
    assert summary["parameters"]["y"]["best"] == y[np.argmin(abs(x - 1e6))]
    for end, probability in zip(ours["intervals"][1]["equal_tailed"], (0.025, 0.975), strict=True):
        assert np.average(x <= end, weights=weights) == pytest.approx(probability, abs=3 / len(x))
    if whole:
        assert ours["median"] == np.median(np.repeat(x, weights))


def test_highest_density_intervals_at_any_level(mcmc):
    draws = np.random.default_rng(2).gamma(3, size=SHAPE)
    levels = intervals(mcmc, {"x": draws}, "x 0 N", "--level", "0.5", "--level", "90,99%")["x"]
    assert [entry["level"] for entry in levels] == [0.5, 0.9, 0.99]
    for entry in levels:
        level = entry["level"]
        assert entry["equal_tailed"] == pytest.approx(np.quantile(draws, [(1 - level) / 2, (1 + level) / 2]))
        below = np.linspace(0, 1 - level, 5001)
        exact = below[np.argmin(stats.gamma.ppf(below + level, 3) - stats.gamma.ppf(below, 3))]
        assert stats.gamma.cdf(entry["hdi"], 3) == pytest.approx([exact, exact + level], abs=4 * ERROR)
        assert entry["upper_limit"] is None


def test_limits_where_the_posterior_presses_on_a_bound(mcmc):
    rng = np.random.default_rng(3)
    draws = {
        "falling": rng.exponential(size=SHAPE),
        "rising": -abs(rng.normal(size=SHAPE)),
        "flat": rng.random(SHAPE),
        "near": stats.truncnorm.rvs(-1.4, np.inf, 1.4, size=SHAPE, random_state=rng),
        "far": rng.normal(size=SHAPE),
    }
    found = intervals(mcmc, draws, "falling 0 N\nrising -50 0\nflat 0 1\nnear 0 N\nfar -10 10\n")
    assert found["falling"][1]["upper_limit"] == pytest.approx(np.quantile(draws["falling"], 0.95))
    assert found["falling"][1]["hdi"][0] == 0
    assert found["rising"][0]["lower_limit"] == pytest.approx(np.quantile(draws["rising"], 0.32))
    assert not any(entry["constrained"] for entry in found["flat"])
    assert [entry["upper_limit"] is not None for entry in found["near"]] == [False, True]
    assert all(entry["upper_limit"] is None and entry["lower_limit"] is None for entry in found["far"])
    assert "unconstrained" in mcmc.run("summary", "chains").stdout
    assert "falling & $< 1." in mcmc.run("summary", "chains", "--latex").stdout


def test_a_periodic_parameter_is_circular(mcmc):
    noise = np.random.default_rng(4).normal(size=SHAPE)
    angles = (350 + 20 * noise) % 360
    summary = mcmc.json("summary", save_chains(mcmc, {"a": angles, "b": noise}, ranges="a 0 360 periodic"))
    ours = summary["parameters"]["a"]
    assert ours["mean"] == pytest.approx(stats.circmean(angles, 360))
    assert ours["sd"] == pytest.approx(stats.circstd(angles, 360))
    assert ours["intervals"][1]["equal_tailed"] == pytest.approx(350 + 20 * np.quantile(noise, [0.025, 0.975]))
    assert summary["correlation"]["matrix"][0][1] == pytest.approx(1)


def test_digits_follow_the_uncertainty(mcmc):
    noise = stats.zscore(np.random.default_rng(5).normal(size=SHAPE), axis=None)
    draws = {
        "a": 0.29753 + 0.0086 * noise,
        "b": 1e6 + noise,
        "c": 2.1e-9 + 3.3e-11 * noise,
        "d": 54321 + 1234 * noise,
        "e*": 3.5 + 0 * noise,
    }
    root = save_chains(mcmc, draws)
    rows = [line.split()[:3] for line in mcmc.run("summary", root).stdout.splitlines()[3:8]]
    assert rows == [
        ["a", "0.2975", "0.0086"],
        ["b", "1000000.0", "1.0"],
        ["c", "2.100e-9", "0.033e-9"],
        ["d", "54300", "1200"],
        ["e", "3.5", "0"],
    ]
    assert r"c & $(2.100 \pm 0.033) \times 10^{-9}$" in mcmc.run("summary", root, "--latex").stdout


def test_names_and_labels_stay_text(mcmc):
    lines = ['=cmd("a",1)', r"a_b&c  \input{secret}", r"om \Omega_{\rm m} h^2", "d  x}$ & ^^5c", "[e]"]
    root = save_chains(mcmc, dict(zip(lines, np.random.default_rng(6).normal(size=(5, 2, 50)), strict=True)))
    table = list(csv.DictReader(io.StringIO(mcmc.run("summary", root, "--csv").stdout)))
    assert table[0]["name"] == "'" + lines[0]
    assert float(table[2]["mean"]) == mcmc.json("summary", root)["parameters"]["om"]["mean"]
    names = [line.split(" & ")[0] for line in mcmc.run("summary", root, "--latex").stdout.splitlines()[5:10]]
    assert names == [lines[0], r"a\_b\&c", r"$\Omega_{\rm m} h^2$", "d", "{}[e]"]


COBAYA_YAML = """
params:
  a:
    prior:
      min: 0
      max: 50
    ref:
      min: 1
      max: 2
    latex: \\alpha
  b:
    derived: 'lambda a: -a'
    max: 0
  c:
    prior:
    - -1
    - 1
    periodic: true
sampler:
  mcmc:
    max: 3
"""


def test_cobaya_chains_with_a_cut_last_row(mcmc):
    rng = np.random.default_rng(7)
    a, c = rng.exponential(size=(2, 2000)), (rng.normal(1, 0.1, (2, 2000)) + 1) % 2 - 1
    for chain in range(2):
        rows = np.column_stack([np.ones(2000), a[chain], a[chain], -a[chain], c[chain], 2 * a[chain]])
        np.savetxt(mcmc.folder / f"run.{chain + 1}.txt", rows, header="weight minuslogpost a b c chi2")
    with (mcmc.folder / "run.2.txt").open("a") as file:
        file.write("1 0.5 0.5 -0.5 0.9 1.0e")
    mcmc.write("run.3.txt", "# weight minuslogpost a b c chi2\n")
    mcmc.write("run.updated.yaml", COBAYA_YAML)
    summary = mcmc.json("summary", "run")
    found = summary["parameters"]
    assert {name: entry["derived"] for name, entry in found.items()} == {
        "a": False,
        "c": False,
        "b": True,
        "chi2": True,
    }
    assert found["a"]["mean"] == pytest.approx(a.mean())
    assert found["a"]["intervals"][0]["upper_limit"] == pytest.approx(-found["b"]["intervals"][0]["lower_limit"])
    assert found["c"]["sd"] < 0.11
    assert "last row of run.2.txt" in " ".join(summary["notes"])
    assert "run.3.txt has no draws" in " ".join(summary["notes"])
    assert r"$\alpha$" in mcmc.run("summary", "run.", "--latex").stdout


def test_text_chains_that_have_not_converged_say_so(mcmc):
    root = save_chains(mcmc, {"x": autoregression(np.random.default_rng(8), (4, 500), 0.99)})
    assert not mcmc.json("summary", root)["converged"]
    assert "Not converged" in mcmc.run("summary", root).stdout
    assert "Not converged" in mcmc.run("summary", root, "--latex").stderr


@pytest.mark.parametrize(
    ("files", "options", "words"),
    [
        ({}, [], "neither a run"),
        ({"c_1.txt": ""}, [], "no draws"),
        ({"c_1.txt": "1 0\n"}, [], "a row must hold"),
        ({"c_1.txt": "-1 0 2\n"}, [], "is a weight"),
        ({"c_1.txt": "1 0 2\n1 0 x\n1 0 3\n"}, [], "line 2"),
        ({"c_1.txt": "1 0 2\n", "c_2.txt": "1 0 2 3\n"}, [], "c_2.txt has 4 columns"),
        ({"c_1.txt": "# a b c\n1 0 2\n"}, [], "it is the weight"),
        ({"c_1.txt": "# weight p a b\n1 0 2 3\n", "c_2.txt": "# weight p b a\n1 0 2 3\n"}, [], "other columns"),
        ({"c_1.txt": "1 0 2\n", "c.paramnames": "a\nb\n"}, [], "names 2 quantities"),
        ({"c_1.txt": "1 0 2 3\n", "c.paramnames": "a\na\n"}, [], "two columns"),
        ({"c_1.txt": "1 0 2\n", "c.ranges": "a 0 1\nb 1\n"}, [], "c.ranges, line 2"),
        ({"c_1.txt": "1 0 2\n"}, ["--burn-in", "30"], "fraction"),
        ({"c_1.txt": "1 0 2\n"}, ["--level", "100"], "--level"),
        ({"c_1.txt": "1 0 2\n"}, ["--json", "--csv"], "choose one"),
    ],
)
def test_bad_input_is_explained(mcmc, files, options, words):
    for name, text in files.items():
        mcmc.write(name, text)
    assert words in mcmc.run("summary", "c", *options, expect=2).stderr
