"""Simulation-based calibration (Talts and others 2018) through the real command.

Parameters drawn from the prior, with data drawn from them, must have uniform ranks among the posterior's draws.
One run holds several independent copies of the model. $MCMC_EFFORT multiplies the runs.
"""

import os

import h5py
import numpy as np
import pytest
from scipy import stats

EFFORT = float(os.environ.get("MCMC_EFFORT", "1"))
FALSE_ALARM = 1e-5  # for each of about 60 comparisons
TIMES = np.array([0.0, 0.7, 1.9, 3.1, 4.4])

CONFIG = """
    [data]
    table = wave.csv

    [params]
    level[copy] = normal(0, 1)
    noise[copy] = lognormal({noise_centre}, 0.4)
    height[copy] = beta(2, 2)
    phase[copy] = uniform(0, 2 * pi, periodic=yes)

    [likelihood]
    y = normal(level[copy] + height[copy] * cos(time - phase[copy]), noise[copy])
"""
NAMES = ["level", "noise", "height", "phase"]


def mean_wave(values):
    return values["level"][..., None] + values["height"][..., None] * np.cos(TIMES - values["phase"][..., None])


def quantities(values, y):
    """The likelihood is among them because a sampler that ignored the data would pass on the parameters alone."""
    return values | {"likelihood": stats.norm.logpdf(y, mean_wave(values), values["noise"][..., None]).sum(axis=-1)}


def simulate(random, copies):
    truth = {
        "level": random.normal(0, 1, copies),
        "noise": random.lognormal(-0.3, 0.4, copies),
        "height": random.beta(2, 2, copies),
        "phase": random.uniform(0, 2 * np.pi, copies),
    }
    return truth, random.normal(mean_wave(truth), truth["noise"][:, None])


def run_ranks(mcmc, method, seed, copies, noise_centre=-0.3):
    """Each quantity's true value, as a share of the draws below it."""
    truth, y = simulate(np.random.default_rng([seed, *method.encode()]), copies)
    rows = [f"{copy},{time},{y[copy, i]:.17g}" for copy in range(copies) for i, time in enumerate(TIMES)]
    mcmc.write("wave.csv", "\n".join(["copy,time,y", *rows, ""]))
    mcmc.write("wave.ini", CONFIG.format(noise_centre=noise_centre))
    mcmc.run("wave.ini", "--overwrite", settings={"sampler.method": method, "run.seed": seed})
    with h5py.File(mcmc.folder / "wave.h5") as file:
        draws = {name: file["posterior"][name][:].reshape(-1, copies) for name in NAMES}
    count = len(draws["level"])
    sampled = quantities({name: values[:: max(1, count // 2000)] for name, values in draws.items()}, y)
    return {
        name: ((sampled[name] < value).sum(axis=0) + 0.5) / (len(sampled[name]) + 1)
        for name, value in quantities(truth, y).items()
    }


def surprises(runs):
    """The p-values of a shift, of a wrong width and of any other departure from uniform ranks."""
    found = {}
    for name in runs[0]:
        ranks = np.concatenate([run[name] for run in runs])
        scores = stats.norm.ppf(ranks)
        spread = stats.chi2.cdf((scores**2).sum(), len(scores))
        found[f"shift in {name}"] = 2 * stats.norm.sf(abs(scores.sum()) / np.sqrt(len(scores)))
        found[f"width of {name}"] = 2 * min(spread, 1 - spread)
        found[f"shape of {name}"] = stats.kstest(ranks, "uniform").pvalue
    return found


@pytest.mark.parametrize(
    ("method", "runs", "copies"), [("nuts", 3, 100), ("fitted", 10, 2), ("metropolis", 10, 3), ("tempering", 5, 2)]
)
def test_ranks_are_uniform(mcmc, method, runs, copies):
    found = surprises([run_ranks(mcmc, method, seed, copies) for seed in range(1, round(runs * EFFORT) + 1)])
    worst = min(found, key=found.get)
    print(f"{method}: the least likely of {len(found)} figures is the {worst}, with p = {found[worst]:.2g}")
    assert found[worst] > FALSE_ALARM


def test_a_wrong_prior_is_caught(mcmc):
    found = surprises([run_ranks(mcmc, "nuts", 1, 100, noise_centre=0.2)])
    assert found["shift in noise"] < FALSE_ALARM
