"""Likelihood calls for ln Z beside nautilus, at the same error. Run it with a Python that has nautilus-sampler:

python tests/bench/bench_evidence.py [--program build/mcmc-mpi] [--seeds 20] [--peer-seeds 3]

The likelihood is two normal modes in eight dimensions, which integrate to 1. Our error is the one seen over the seeds.
nautilus is asked for the effective sample size that promises the same, and otherwise keeps its defaults.
"""

import json
import math
import statistics
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import nautilus
import numpy as np
from measure import make_parser

DIM, HALF_WIDTH = 8, 10
MODES = [(0.7, -3, 0.4), (0.3, 3, 0.5)]  # weight, centre and width
EXACT = -DIM * math.log(2 * HALF_WIDTH)

PLUGIN = """
#include <math.h>
static double mode(const double *x, double weight, double centre, double width)
{
    double total = log(weight);
    for (int i = 0; i < %d; i++)
        total -= pow((x[i] - centre) / width, 2) / 2 + log(width * sqrt(2 * acos(-1)));
    return total;
}
double mcmc_loglike(void *state, const double *x, double *derived)
{
    const double a = mode(x, %r, %r, %r), b = mode(x, %r, %r, %r);
    return fmax(a, b) + log1p(exp(-fabs(a - b)));
}
"""


def log_likelihood(points: Any) -> Any:
    terms = [
        math.log(weight) - (((points - centre) / width) ** 2 / 2 + math.log(width * math.sqrt(2 * math.pi))).sum(axis=1)
        for weight, centre, width in MODES
    ]
    return np.logaddexp(*terms)


def ours(program: Path, folder: Path, seed: int) -> tuple[float, float, int]:
    """The miss, the stated error and the calls."""

    def run(*words: str) -> str:
        return subprocess.run([program, *words], cwd=folder, check=True, capture_output=True, text=True).stdout

    run("fit.ini", "--overwrite", "--set", f"run.seed={seed}")
    evidence = json.loads(run("summary", "fit.h5", "--json"))["log_evidence"]
    return evidence["value"] - EXACT, evidence["error"], json.loads(run("status", "fit.h5", "--json"))["calls"]


def peer(seed: int, error: float) -> tuple[float, int]:
    sampler = nautilus.Sampler(
        lambda cube: HALF_WIDTH * (2 * cube - 1), log_likelihood, DIM, vectorized=True, seed=seed
    )
    sampler.run(n_eff=error**-2, discard_exploration=True)
    return sampler.log_z - EXACT, sampler.n_like


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--peer-seeds", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "like.c").write_text(PLUGIN % (DIM, *MODES[0], *MODES[1]))
        (folder / "fit.ini").write_text(
            f"[params]\nx[{DIM}] = uniform(-{HALF_WIDTH}, {HALF_WIDTH})\n[plugin]\nfile = like.c\n"
        )
        runs = [ours(arguments.program, folder, seed) for seed in range(1, arguments.seeds + 1)]
    misses, stated, calls = zip(*runs, strict=True)
    error = math.sqrt(statistics.fmean(miss**2 for miss in misses))
    print(f"mcmc-mpi  {statistics.fmean(calls):.0f} calls; error {error:.4f} seen,", end=" ")
    print(f"{statistics.fmean(stated):.4f} stated, {max(map(abs, misses)):.4f} at worst", flush=True)
    peer_misses, peer_calls = zip(*(peer(seed, error) for seed in range(1, arguments.peer_seeds + 1)), strict=True)
    print(f"nautilus  {statistics.fmean(peer_calls):.0f} calls; missed by", *(f"{miss:+.4f}" for miss in peer_misses))
    print(f"ratio     {statistics.fmean(peer_calls) / statistics.fmean(calls):.1f}")


if __name__ == "__main__":
    main()
