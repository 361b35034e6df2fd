"""Seeded data for the models in models/."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

MODELS = Path(__file__).resolve().parent / "models"

Arrays = dict[str, Any]


def spectral_line(random: np.random.Generator) -> Arrays:
    wavelength = np.linspace(6500, 6620, 400)
    error = random.uniform(0.5, 1.5, 400)
    line = 8 * np.exp(-0.5 * ((wavelength - 6563) / 4) ** 2)
    flux = 20 + 0.02 * (wavelength - 6500) + line + error * random.standard_t(4, 400)
    return {"wavelength": wavelength, "flux": flux, "error": error}


def overdispersed(random: np.random.Generator) -> Arrays:
    x = random.normal(1, 0.5, (1500, 6))
    mean = np.exp(1 + x @ random.normal(0, 0.4, 6))
    return {"y": random.poisson(mean * random.gamma(3, 1 / 3, 1500)), "x": x}


def wide_logistic(random: np.random.Generator) -> Arrays:
    x = random.normal(size=(1500, 5)) @ random.normal(size=(5, 100)) / 3 + random.normal(0, 0.5, (1500, 100))
    return {"y": (random.logistic(size=1500) < x @ random.normal(0, 0.3, 100)).astype(int), "x": x}


def crossed_counts(random: np.random.Generator) -> Arrays:
    site, year = np.divmod(np.arange(2400), 20)
    effort = random.normal(size=2400)
    rate = np.exp(0.5 + 0.3 * effort + random.normal(0, 0.6, 120)[site] + random.normal(0, 0.3, 20)[year])
    return {"site": site + 1, "year": year + 1, "effort": effort, "y": random.poisson(rate)}


def growth_curves(random: np.random.Generator) -> Arrays:
    subject, day = np.divmod(np.arange(800), 10)
    y = random.normal(250, 25, 80)[subject] + random.normal(10, 6, 80)[subject] * day + random.normal(0, 20, 800)
    return {"subject": subject + 1, "day": day, "y": y}


def noisy_x(random: np.random.Generator) -> Arrays:
    truth = random.normal(5, 1.5, 300)
    x_error, y_error = random.uniform(0.2, 0.6, (2, 300))
    x, y = random.normal(truth, x_error), random.normal(1 + 0.8 * truth, np.hypot(y_error, 0.5))
    return {"point": np.arange(1, 301), "x": x, "y": y, "x_error": x_error, "y_error": y_error}


SIMULATORS: list[Callable[[np.random.Generator], Arrays]] = [
    spectral_line,
    overdispersed,
    wide_logistic,
    crossed_counts,
    growth_curves,
    noisy_x,
]


def write_cases(folder: Path) -> list[Path]:
    """Copies each model into `folder`, with its columns in data.csv and each matrix in NAME.txt."""
    cases = []
    for simulator in SIMULATORS:
        case = folder / simulator.__name__
        shutil.copytree(MODELS / case.name, case, dirs_exist_ok=True)
        arrays = simulator(np.random.default_rng(1))
        for name in [name for name, values in arrays.items() if values.ndim == 2]:
            np.savetxt(case / f"{name}.txt", arrays.pop(name))
        pd.DataFrame(arrays).to_csv(case / "data.csv", index=False)
        cases.append(case)
    return cases


def read_case(case: Path) -> Arrays:
    table = pd.read_csv(case / "data.csv")
    return {name: table[name].to_numpy() for name in table} | {
        path.stem: np.loadtxt(path) for path in case.glob("*.txt")
    }
