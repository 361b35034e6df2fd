"""Simulation-based calibration (Talts and others 2018) through the real command.

Parameters drawn from the prior, with data drawn from them, must have uniform ranks among the posterior's draws.
One run holds several independent copies of the model. Methods that can afford only a few copies rank many exact
posterior draws for each, which stand for true values that gave the same data. $MCMC_EFFORT multiplies the runs.
"""

import itertools
import os

import h5py
import numpy as np
import pytest
from scipy import special, stats

EFFORT = float(os.environ.get("MCMC_EFFORT", "1"))
FALSE_ALARM = 1e-5  # for each of about 60 comparisons
PRIOR_DRAWS = 200_000  # to resample from: some thousands of them are effective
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


def from_prior(random, count):
    return {
        "level": random.normal(0, 1, count),
        "noise": random.lognormal(-0.3, 0.4, count),
        "height": random.beta(2, 2, count),
        "phase": random.uniform(0, 2 * np.pi, count),
    }


def from_posterior(random, y, count):
    """Draws by importance resampling of the prior, shaped (count, copies)."""
    pool = from_prior(random, PRIOR_DRAWS)
    weights = [special.softmax(quantities(pool, row)["likelihood"]) for row in y]
    chosen = np.transpose([random.choice(PRIOR_DRAWS, count, p=each) for each in weights])
    return {name: values[chosen] for name, values in pool.items()}


def fit(mcmc, method, seed, copies, truths=1, noise_centre=-0.3):
    """Returns true values and the run's draws, both shaped (any, copies), and the data."""
    random = np.random.default_rng([seed, *method.encode()])
    truth = from_prior(random, (1, copies))
    y = random.normal(mean_wave(truth), truth["noise"][..., None])[0]
    rows = [f"{copy},{time},{y[copy, i]:.17g}" for copy in range(copies) for i, time in enumerate(TIMES)]
    mcmc.write("wave.csv", "\n".join(["copy,time,y", *rows, ""]))
    mcmc.write("wave.ini", CONFIG.format(noise_centre=noise_centre))
    mcmc.run("wave.ini", "--overwrite", settings={"sampler.method": method, "run.seed": seed})
    with h5py.File(mcmc.folder / "wave.h5") as file:
        draws = {name: file["posterior"][name][:].reshape(-1, copies) for name in NAMES}
    thinned = {name: values[:: max(1, len(values) // 2000)] for name, values in draws.items()}
    return truth if truths == 1 else from_posterior(random, y, truths), thinned, y


def shares_below(truths, draws):
    return (((draws < truths[:, None]).sum(axis=1) + 0.5) / (len(draws) + 1)).ravel()


def ranks_of(truth, draws, y):
    sampled = quantities(draws, y)
    return {name: shares_below(values, sampled[name]) for name, values in quantities(truth, y).items()}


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
    ("method", "runs", "copies", "truths"),
    [("nuts", 3, 100, 1), ("fitted", 5, 2, 30), ("metropolis", 4, 3, 30), ("tempering", 5, 2, 30)],
)
def test_ranks_are_uniform_and_a_bias_would_be_caught(mcmc, method, runs, copies, truths):
    fits = [fit(mcmc, method, seed, copies, truths) for seed in range(1, round(runs * EFFORT) + 1)]
    found = surprises([ranks_of(*each) for each in fits])
    worst = min(found, key=found.get)
    print(f"{method}: the least likely of {len(found)} figures is the {worst}, with p = {found[worst]:.2g}")
    assert found[worst] > FALSE_ALARM

    for name, bias in itertools.product(NAMES, (-1, -0.5, 0.5, 1)):
        biased = [
            {name: shares_below(truth[name], draws[name] + bias * draws[name].std(axis=0))} for truth, draws, _ in fits
        ]
        assert surprises(biased)[f"shift in {name}"] < FALSE_ALARM, f"a bias of {bias} sd in {name} would be missed"


def test_a_wrong_prior_is_caught(mcmc):
    found = surprises([ranks_of(*fit(mcmc, "nuts", 1, 100, noise_centre=0.2))])
    assert found["shift in noise"] < FALSE_ALARM


SURVEY = """
    [data]
    table = survey.csv
    [params]
    inclination[copy] = sine()
    latitude[copy] = cosine()
    distance[copy] = power_law(2, 0, 3)
    {vectors}
    [likelihood]
    flux = normal(cos(inclination[copy]) + sin(latitude[copy]) * x + distance[copy] * x^2, 1, is_upper_limit=faint)
    {observations}
"""


def test_ranks_are_uniform_with_angles_limits_shares_and_ordered_vectors(mcmc):
    copies, vectors, x, runs = 40, 6, np.linspace(-1, 1, 6), []
    declared = [f"p{v}[3] = dirichlet([1, 2, 3])\n    c{v}[3] = normal(0, 2, ordered=yes)" for v in range(vectors)]
    for seed in range(1, round(4 * EFFORT) + 1):
        random = np.random.default_rng(seed)
        truth = {
            "inclination": np.arccos(random.uniform(-1, 1, copies)),
            "latitude": np.arcsin(random.uniform(-1, 1, copies)),
            "distance": 3 * random.power(3, copies),
        }
        powers = np.transpose([np.cos(truth["inclination"]), np.sin(truth["latitude"]), truth["distance"]])
        flux = random.normal(powers @ [x**0, x, x**2])
        rows = [f"{c},{x[i]},{max(flux[c, i], 0.5)},{flux[c, i] < 0.5}" for c in range(copies) for i in range(len(x))]
        mcmc.write("survey.csv", "\n".join(["copy,x,flux,faint", *rows, ""]))
        observed = []
        for v in range(vectors):
            truth |= {f"p{v}": random.dirichlet([1, 2, 3]), f"c{v}": np.sort(random.normal(0, 2, 3))}
            observed.append(f"{(random.choice(3, 12, p=truth[f'p{v}']) + 1).tolist()} = categorical(p{v})")
            observed.append(f"{random.normal(truth[f'c{v}'], 0.3).tolist()} = normal(c{v}, 0.3)")
        observed = [f"1 * {line}" for line in observed]
        mcmc.write("survey.ini", SURVEY.format(vectors="\n    ".join(declared), observations="\n    ".join(observed)))
        mcmc.run("survey.ini", "--overwrite", settings={"run.seed": seed})
        with h5py.File(mcmc.folder / "survey.h5") as file:
            ranks = {n: shares_below(t[None], file["posterior"][n][:].reshape(-1, len(t))) for n, t in truth.items()}
        # The elements of a vector are not independent, so one of each is taken.
        picked = {kind: np.array([ranks.pop(f"{kind}{v}")[v % 3] for v in range(vectors)]) for kind in "pc"}
        runs.append(ranks | picked)
    found = surprises(runs)
    assert min(found.values()) > FALSE_ALARM, found
