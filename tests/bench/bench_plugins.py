"""Python plugins beside Cobaya and emcee. Run it with a Python that has cobaya, emcee, mpi4py and arviz:

python tests/bench/bench_plugins.py overhead | lcdm | w0wa | fast-slow [--program build/mcmc-mpi] [--seeds 3]
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import arviz
import numpy as np
from chains import COBAYA_BURN_IN, EMCEE_BURN_IN, bulk_ess
from measure import ROOT, make_parser, measure

HERE = Path(__file__).resolve().parent
DESI = ROOT / "configs/desi_bao"
TWO_RANKS = ["mpirun", "-n", "2"]
DEADLOCKED = 20  # seconds
GOAL = 2000  # effective draws

COBAYA_SETTINGS = {
    "blocking": {"oversample_power": 0},
    "oversampling 0.4": {"oversample_power": 0.4},
    "oversampling 0.7": {"oversample_power": 0.7},
    "dragging": {"drag": True, "oversample_power": 0.4},
}


def timed(*command: Any) -> float:
    return measure(*command).seconds


def our_ess(path: str) -> float:
    posterior = arviz.from_netcdf(path).posterior
    return float(bulk_ess(np.stack([posterior[name].values for name in posterior.data_vars], axis=2)).min())


def cobaya_ess(root: str, dim: int) -> float:
    tables = [np.loadtxt(path) for path in Path().glob(f"{root}.*.txt")]
    chains = [np.repeat(table[:, 2 : 2 + dim], table[:, 0].astype(int), axis=0) for table in tables]
    # Each chain by itself, since their lengths differ.
    return float(np.sum([bulk_ess(chain[None, int(COBAYA_BURN_IN * len(chain)) :]) for chain in chains], axis=0).min())


def ours(program: Path, config: Path, seed: int, *settings: str) -> list[Any]:
    overrides = [word for setting in (f"run.seed={seed}", *settings) for word in ("--set", setting)]
    return [program, config, "-o", "run.h5", "--overwrite", *overrides]


def overhead(program: Path, seeds: range) -> None:
    """The same fixed-length run with an empty function in Python and in C."""
    Path("like.py").write_text("def loglike(a, b, c, d):\n    return 0.0\n")
    Path("like.c").write_text("double mcmc_loglike(void *s, const double *t, double *d) { return 0; }\n")
    params = "".join(f"{name} = normal(0, 1)\n" for name in "abcd")
    sampler = "[sampler]\nmethod = metropolis\n"
    Path("fit.ini").write_text(f"[params]\n{params}{sampler}[plugin]\nfile = like.c\n")
    timed(program, "check", "fit.ini")
    for launcher, chains in [([], 8), (TWO_RANKS, 8), (TWO_RANKS, 2)]:
        extra = []
        for seed in seeds:
            in_c, in_python = (
                timed(
                    *launcher,
                    *ours(
                        program,
                        Path("fit.ini"),
                        seed,
                        f"plugin.file=like.{ending}",
                        f"run.chains={chains}",
                        f"stop.min_draws={200000 // chains}",
                    ),
                )
                for ending in ("c", "py")
            )
            calls = json.loads(subprocess.check_output([program, "status", "run.h5", "--json"]))["calls"]
            extra.append((in_python - in_c) / calls * (2 if launcher else 1))
        ranks = "two ranks" if launcher else "one rank"
        print(f"{chains} chains on {ranks}: {1e6 * statistics.median(extra):.1f} microseconds more for each call")


def time_to_goal(run: Callable[[int], tuple[float, float]], length: int) -> float:
    """A pilot run finds the length that just reaches the goal, which spares the peer any overshoot."""
    _, ess = run(length)
    return run(round(length * GOAL / ess))[0]


def desi(model: str, dim: int, program: Path, seeds: range) -> None:
    peer = [*TWO_RANKS, sys.executable, HERE / "desi_peers.py"]

    def cobaya(seed: int, length: int) -> tuple[float, float]:
        # Its ranks can deadlock when one reaches max_samples while the other checks convergence.
        limited = ["mpirun", "--timeout", DEADLOCKED, *peer[1:]]
        while (elapsed := measure(*limited, "cobaya", model, seed, length, statuses=(0, 110)).seconds) > DEADLOCKED:
            length += length // 50
        return elapsed, cobaya_ess("cobaya", dim)

    def emcee(seed: int, length: int) -> tuple[float, float]:
        elapsed = timed(*peer, "emcee", model, seed, length)
        walkers = np.concatenate([np.load(path).swapaxes(0, 1) for path in Path().glob("emcee.*.npy")])
        return elapsed, bulk_ess(walkers[:, int(EMCEE_BURN_IN * length) :]).min()

    config = DESI / f"{model}.ini"
    timed(program, "check", config, "--set", "plugin.file=desi.py")
    seconds: dict[str, list[float]] = {"mcmc-mpi": [], "Cobaya": [], "emcee": []}
    for seed in seeds:
        seconds["mcmc-mpi"].append(
            timed(*TWO_RANKS, *ours(program, config, seed, "plugin.file=desi.py", f"stop.ess={GOAL}"))
        )
        seconds["emcee"].append(time_to_goal(partial(emcee, seed), 750 * dim))
        seconds["Cobaya"].append(time_to_goal(partial(cobaya, seed), 1500 * dim))
    for name, values in seconds.items():
        median = statistics.median(values)
        print(f"{name}: {median:.2f} s, {median / statistics.median(seconds['mcmc-mpi']):.1f}x")


def report_cost(name: str, seed: int, command: list[Any], ess: Callable[[], float]) -> None:
    counts = Path("counts.txt")
    counts.unlink(missing_ok=True)
    os.environ["CALL_COUNTS"] = str(counts.resolve())
    timed(*command)
    slow, fast = np.loadtxt(counts, ndmin=2).sum(axis=0)
    draws = ess()
    print(
        f"{name}, seed {seed}: {slow:.0f} slow and {fast:.0f} fast calls for an ESS of {draws:.0f}; "
        f"each effective draw costs {(slow + fast / 100) / draws:.1f} slow calls",
        flush=True,
    )


def fast_slow(program: Path, seeds: range) -> None:
    """Each program runs to its own default stopping rule, warm-up included."""
    folder = HERE / "fast_slow"
    for seed in seeds:
        command = [*TWO_RANKS, *ours(program, folder / "config.ini", seed)]
        report_cost("mcmc-mpi", seed, command, lambda: our_ess("run.h5"))
        for name, settings in COBAYA_SETTINGS.items():
            command = [*TWO_RANKS, sys.executable, folder / "cobaya_run.py", "cobaya", seed, json.dumps(settings)]
            report_cost(f"Cobaya with {name}", seed, command, lambda: cobaya_ess("cobaya", 27))


def main() -> None:
    benchmarks: dict[str, Callable[[Path, range], None]] = {
        "overhead": overhead,
        "lcdm": partial(desi, "lcdm", 2),
        "w0wa": partial(desi, "w0wa", 4),
        "fast-slow": fast_slow,
    }
    parser = make_parser(__doc__)
    parser.add_argument("benchmark", choices=benchmarks)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    program = arguments.program
    os.environ["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    os.environ["OMP_NUM_THREADS"] = "1"
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        benchmarks[arguments.benchmark](program, range(1, arguments.seeds + 1))


if __name__ == "__main__":
    main()
