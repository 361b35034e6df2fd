"""Likelihood calls for each effective draw, warm-up included: mcmc-mpi beside Cobaya, emcee, nautilus and pocoMC.

    python tests/bench/bench_calls.py [CASE...] [--peers pocomc,nautilus] [--limit SECONDS]

A case is a name from tests/targets/awkward.py (default: all), or a folder with config.ini, its C plugin, and
reference.csv, which has the columns q05, q50, q95 and ess, and a row for each parameter in order.

Chains count by their lowest bulk ESS, and weighted points by Kish's ESS, which flatters points that are correlated, as
pocoMC's are. An answer is wrong if the mass below a 5%, 50% or 95% point is off by over five standard errors.
"""

import os

os.environ["OMP_NUM_THREADS"] = "1"  # read when NumPy loads

import argparse
import contextlib
import multiprocessing
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import arviz
import h5py
import numpy as np
from calls.cases import AWKWARD, Case
from calls.peers import NEED_PROPER_PRIORS, PEERS, Job, Sample
from chains import bulk_ess
from measure import make_parser

WRONG_AT = 5
CREDIT = 1.5  # times the goal: sampling far past it must not dilute the cost of the warm-up


def judge(case: Case, sample: Sample, calls: int, goal: int) -> tuple[float, str]:
    points, weights = sample
    if weights is None:
        ess = bulk_ess(points).min()
        least = min(ess, *(arviz.ess(column, method="tail", prob=(0.05, 0.95)) for column in np.moveaxis(points, 2, 0)))
    else:
        least = ess = weights.sum() ** 2 / (weights**2).sum()
    error = case.worst_error(points.reshape(-1, case.prior.dim), weights, least)
    cost = calls / min(ess, CREDIT * goal)
    return cost, f"{calls:10}{ess:8.0f}{cost:9.1f}  {'right' if error <= WRONG_AT else 'WRONG'}{error:6.1f}"


def ours(case: Case, options: argparse.Namespace) -> tuple[Any, int]:
    settings = (f"plugin.file={case.library}", f"run.seed={options.seed}", f"stop.ess={options.ess}")
    command = [options.program, case.config, "-o", "run.h5", "--quiet", *(w for s in settings for w in ("--set", s))]
    subprocess.run(command, check=True, capture_output=True, timeout=options.limit)
    with h5py.File("run.h5") as file:
        draws = np.dstack([file["posterior"][name][:] for name in case.variables])
    return draws, int(np.loadtxt("calls.txt", ndmin=2)[:, 0].sum())


def run_peer(name: str) -> tuple[Sample, int]:
    np.random.seed(job.seed)
    job.case.open()
    return PEERS[name](job), job.case.calls()


def adopt(inherited: Job) -> None:
    global job
    job = inherited


def try_peer(name: str, job: Job, our_cost: float, limit: float) -> str:
    if name in NEED_PROPER_PRIORS and not job.case.prior.proper:
        return "  needs proper priors"
    with multiprocessing.get_context("fork").Pool(1, adopt, (job,)) as pool:
        try:
            sample, calls = pool.apply_async(run_peer, (name,)).get(limit)
        except multiprocessing.TimeoutError:
            return f"  unfinished after {limit:g} s"
        except Exception as error:
            return f"  failed: {error!r}"
    cost, text = judge(job.case, sample, calls, job.goal)
    return f"{text}{cost / our_cost:8.1f}x"


def compare(title: str, case: Case, options: argparse.Namespace) -> None:
    try:
        draws, calls = ours(case, options)
    except subprocess.CalledProcessError as error:
        print(f"{title:16}{'mcmc-mpi':10}  failed with exit {error.returncode}", flush=True)
        return
    except subprocess.TimeoutExpired:
        print(f"{title:16}{'mcmc-mpi':10}  unfinished after {options.limit:g} s", flush=True)
        return
    cost, text = judge(case, (draws, None), calls, options.ess)
    print(f"{title:16}{'mcmc-mpi':10}{text}", flush=True)
    low, middle, high = np.quantile(draws, [0.16, 0.5, 0.84], axis=(0, 1))
    job = Job(case, middle, (high - low) / 2, options.ess, options.seed)
    for name in options.peers:
        print(f"{title:16}{name:10}{try_peer(name, job, cost, options.limit)}", flush=True)


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("cases", nargs="*", default=list(AWKWARD))
    parser.add_argument("--peers", type=lambda text: text.replace(",", " ").split(), default=list(PEERS))
    parser.add_argument("--limit", type=float, default=400, help="seconds for each run")
    parser.add_argument("--ess", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    if set(options.peers) - set(PEERS):
        parser.error(f"the peers are {', '.join(PEERS)}")
    print(f"{'':26}{'calls':>10}{'ESS':>8}{'a draw':>9}{'worst error':>13}{'to ours':>9}")
    for name in options.cases:
        with tempfile.TemporaryDirectory() as scratch:
            case = Case(name, Path(scratch))
            with contextlib.chdir(scratch):
                compare(Path(name).name, case, options)


if __name__ == "__main__":
    main()
