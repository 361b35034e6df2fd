"""Samples configs/desi_bao/desi.py with a peer, under mpirun: desi_peers.py cobaya|emcee lcdm|w0wa SEED LENGTH.

Each peer starts at the answer and knows its widths. emcee runs an independent ensemble on each rank, which is faster
than a pool for so cheap a likelihood.
"""

import importlib
import math
import os
import sys
from pathlib import Path
from typing import Any

import numpy as np
from chains import cobaya_parameter, start_ensemble

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "configs/desi_bao"))
loglike = importlib.import_module("desi").loglike

BOUNDS = {"omega_m": (0.01, 0.99), "h_rd": (10, 1000), "w0": (-3, 1), "wa": (-3, 2)}
ANSWERS = {
    "lcdm": {"omega_m": (0.2975, 0.0086), "h_rd": (101.54, 0.73)},
    "w0wa": {"omega_m": (0.352, 0.03), "h_rd": (94.5, 3.5), "w0": (-0.48, 0.25), "wa": (-1.7, 0.9)},
}
WALKERS = 16


def run_cobaya(answer: dict[str, tuple[float, float]], seed: int, length: int) -> None:
    from cobaya import run

    params: dict[str, Any] = {"w0": -1, "wa": 0} if len(answer) == 2 else {}
    for name, (mean, sd) in answer.items():
        params[name] = cobaya_parameter(BOUNDS[name], mean, sd)
    settings = {"Rminus1_stop": 0, "measure_speeds": False, "learn_every": "150d"}  # fewer checks than by default
    info = {
        "params": params,
        "likelihood": {"desi": loglike},
        "prior": {"early_matter": lambda w0, wa: 0 if w0 + wa < 0 else -math.inf} if len(answer) == 4 else {},
        "sampler": {"mcmc": {"seed": seed, "max_samples": length, **settings}},
    }
    run(info | {"output": "cobaya", "force": True})


def run_emcee(answer: dict[str, tuple[float, float]], seed: int, length: int) -> None:
    bounds = [BOUNDS[name] for name in answer]

    def log_density(point: Any) -> Any:
        theta = (*point.tolist(), -1, 0)[:4]
        inside = theta[2] + theta[3] < 0 and all(low < x < high for x, (low, high) in zip(theta, bounds, strict=False))
        return loglike(*theta) if inside else -math.inf

    rank = int(os.environ["OMPI_COMM_WORLD_RANK"])
    np.random.seed([seed, rank])
    means, sds = np.transpose(list(answer.values()))
    sampler, starts = start_ensemble(log_density, means, sds, WALKERS)
    sampler.run_mcmc(starts, length)
    np.save(f"emcee.{rank}.npy", sampler.get_chain())


if __name__ == "__main__":
    peer, model, seed, length = sys.argv[1:]
    {"cobaya": run_cobaya, "emcee": run_emcee}[peer](ANSWERS[model], int(seed), int(length))
