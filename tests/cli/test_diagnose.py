"""`diagnose`: its figures against R's, and its verdict on draws with known faults."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from text_chains import autoregression, save_chains


def awkward_draws(length):
    rng = np.random.default_rng(length)
    shape = (4, length)
    stuck = autoregression(rng, shape, 0.5)
    stuck[2] = 0.3
    moves = np.maximum.accumulate(np.arange(length) * (rng.random(shape) < 0.25), axis=1)
    return {
        "mixed": autoregression(rng, shape, 0.3),
        "antithetic": autoregression(rng, shape, -0.9),
        "slow": autoregression(rng, shape, 0.99),
        "drifting": autoregression(rng, shape, 0.6) + np.linspace(0, 3, length),
        "apart": autoregression(rng, shape, 0.6) + np.arange(4)[:, None],
        "wider": autoregression(rng, shape, 0.6) * np.arange(1, 5)[:, None],
        "stuck": stuck,
        "tied": np.round(2 * autoregression(rng, shape, 0.7)),
        "binary": 1.0 * (autoregression(rng, shape, 0.7) > 0.4),
        "repeated": np.take_along_axis(rng.normal(size=shape), moves, axis=1),
        "cauchy": rng.standard_cauchy(shape),
    }


def figures(entry):
    """A parameter's diagnostics as flat arrays, with NaN for null."""
    flat = {key: entry[key] for key in ("rhat", "ess_bulk", "ess_tail", "psrf", "psrf_upper", "geweke")}
    flat["raftery_lewis"] = [list(chain.values()) for chain in entry["raftery_lewis"]]
    return {key: np.array(value, dtype=float).ravel() for key, value in flat.items()}


@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R with coda and posterior")
@pytest.mark.parametrize("length", [4000, 4321])
def test_figures_match_coda_and_posterior(mcmc, length):
    draws = awkward_draws(length)
    root = save_chains(mcmc, draws)
    files = [f"{root}.paramnames", *(f"{root}_{chain}.txt" for chain in range(1, 5))]
    script = Path(__file__).with_name("reference_diagnostics.R")
    lines = subprocess.run(["Rscript", script, *files], cwd=mcmc.folder, capture_output=True, text=True, check=True)
    ours = {name: figures(entry) for name, entry in mcmc.json("diagnose", root)["parameters"].items()}
    for name, entry in mcmc.json("summary", root)["parameters"].items():
        ours[name]["mcse"] = entry["mcse"]
    rows = [line.replace("NA", "nan").split() for line in lines.stdout.splitlines()]
    assert len(rows) == 8 * len(draws)
    for name, key, *values in rows:
        expected = np.array(values, dtype=float)
        expected[np.isinf(expected)] = np.nan
        np.testing.assert_allclose(ours[name][key], expected, rtol=1e-6, err_msg=f"{key} of {name}")


@pytest.mark.parametrize("scale", [1e30, 1e-30])
def test_scale_changes_nothing(mcmc, scale):
    draws = awkward_draws(4000)
    plain = mcmc.json("diagnose", save_chains(mcmc, draws))
    scaled = mcmc.json("diagnose", save_chains(mcmc, {name: scale * values for name, values in draws.items()}))
    assert scaled["r_minus_1"] == pytest.approx(plain["r_minus_1"], rel=1e-9)
    assert faults(scaled) == faults(plain)
    for name in draws:
        for key, values in figures(scaled["parameters"][name]).items():
            # As in posterior, rounding decides which of the two middle draws is nearer the median. That moves two
            # folded scores by 0.24 each, and R-hat by up to about 0.24 over the number of draws.
            tolerance = 0.24 / draws[name].size if key == "rhat" else 1e-6
            np.testing.assert_allclose(values, figures(plain["parameters"][name])[key], rtol=tolerance, err_msg=name)


def test_r_minus_1_is_the_largest_eigenvalue(mcmc):
    rng = np.random.default_rng(1)
    draws = np.einsum("ij,jcd->icd", rng.normal(size=(3, 3)), autoregression(rng, (3, 5, 500), 0.8))
    root = save_chains(mcmc, {"a": draws[0], "fixed": 0 * draws[0], "b": draws[1], "c": draws[2], "d*": draws[0] ** 2})
    within = np.mean([np.cov(draws[:, chain], bias=True) for chain in range(5)], axis=0)
    expected = np.linalg.eigvals(np.linalg.solve(within, np.cov(draws.mean(axis=2)))).real.max()
    assert mcmc.json("diagnose", root)["r_minus_1"] == pytest.approx(expected, rel=1e-9)


def test_whole_weights_are_repeats(mcmc):
    rng = np.random.default_rng(2)
    weights = [rng.permutation(np.arange(1500) % 5 + 1) for _ in range(3)]
    values = autoregression(rng, (3, 1500), 0.5)
    weighted = mcmc.json("diagnose", save_chains(mcmc, {"x": values}, "weighted", weights))
    repeated = mcmc.json("diagnose", save_chains(mcmc, {"x": list(map(np.repeat, values, weights))}))
    assert weighted["parameters"] == repeated["parameters"]
    assert weighted["r_minus_1"] == pytest.approx(repeated["r_minus_1"])
    assert weighted["acceptance"] == pytest.approx([1 / 3] * 3)


def faults(diagnosis):
    return [finding["fault"] for finding in diagnosis["verdict"]["findings"]]


def healthy(seed, chains=8, length=2000, rho=0.6):
    return autoregression(np.random.default_rng(seed), (chains, length), rho)


def test_chance_failures_raise_no_alarm(mcmc):
    shapes = (lambda x: x, np.exp, lambda x: np.sinh(2 * x), np.square, lambda x: 1.0 * (x > 1))
    draws = {f"p{i}": shapes[i % len(shapes)](healthy(i, chains=64, length=500, rho=0.3)) for i in range(30)}
    diagnosis = mcmc.json("diagnose", save_chains(mcmc, draws))
    assert sum(abs(z or 0) > 1.96 for entry in diagnosis["parameters"].values() for z in entry["geweke"]) > 50
    assert diagnosis["verdict"]["trusted"]


def with_chain(draws, chain, values):
    draws[chain] = values
    return draws


DECAY = np.exp(-np.arange(2000) / 60)
FAULTY = {
    "one stuck among many": (with_chain(healthy(1, 64, 500, 0), 17, 0.67), "stuck_chain", "chains_18.txt"),
    "all stuck": (np.arange(4.0)[:, None] + np.zeros(100), "stuck_chain", "hardly moves"),
    "none moves": (np.ones((4, 100)), "stuck_chain", "constant"),
    "two modes": (healthy(2) + 10 * (np.arange(8) % 2)[:, None], "different_modes", "tempering"),
    "one in another mode": (with_chain(healthy(3, 64, 500), 40, healthy(4)[0, :500] + 9), "different_modes", "_41.txt"),
    "a common start": (healthy(5) + 5 * DECAY, "burn_in", "--burn-in 0."),
    "dispersed starts": (healthy(6) + np.linspace(-8, 8, 8)[:, None] * DECAY, "burn_in", "--burn-in 0."),
    "a few far draws": (healthy(7) + 300 * DECAY**30, "burn_in", "--burn-in 0.1"),
    "endless drift": (healthy(8) + np.linspace(0, 20, 2000), "burn_in", "not settled"),
    "slow": (healthy(9, rho=0.995), "slow_mixing", "times as long"),
    "short": (healthy(10, 4, 60, 0), "too_few_draws", "times as long"),
    "tiny": (healthy(11, 4, 3), "too_few_draws", "too few draws"),
    "a copy": (with_chain(healthy(12), 5, healthy(12)[1]), "identical_chains", "chains_2.txt and chains_6.txt"),
    "overflow": (with_chain(healthy(13), 0, np.inf), "not_finite", "proper"),
}


@pytest.mark.parametrize("case", FAULTY)
def test_the_verdict_names_the_fault(mcmc, case):
    draws, fault, words = FAULTY[case]
    root = save_chains(mcmc, {"x": draws})
    assert faults(mcmc.json("diagnose", root)) == [fault]
    text = " ".join(mcmc.run("diagnose", root).stdout.split())
    assert "Not converged" in text
    assert words in text


@pytest.mark.parametrize("case", ["a common start", "dispersed starts", "a few far draws"])
def test_the_advised_burn_in_cures_it(mcmc, case):
    root = save_chains(mcmc, {"x": FAULTY[case][0]})
    option = mcmc.json("diagnose", root)["verdict"]["findings"][0]["advice"].split("`")[1]
    assert mcmc.json("diagnose", root, *option.split())["verdict"]["trusted"]


def test_one_chain_gets_a_caveat(mcmc):
    diagnosis = mcmc.json("diagnose", save_chains(mcmc, {"x": healthy(14, 1, 8000)}))
    assert diagnosis["r_minus_1"] is None
    assert diagnosis["parameters"]["x"]["psrf"] is None
    assert "one chain cannot" in diagnosis["verdict"]["headline"]
