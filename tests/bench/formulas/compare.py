#!/usr/bin/env python3
"""Seconds to one ESS on two cores: mcmc-mpi's whole command against CmdStan, nutpie and NumPyro.

    pip install -r tests/bench/formulas/requirements.txt
    micromamba create -y -p STAN -c conda-forge cmdstan
    STAN_ENV=STAN tests/bench/formulas/compare.py [CASE...]

A case is the name of a model in models/, or a folder with config.ini, model.stan and data.csv whose name has a function
in pymc_models.py. Each peer runs with each of its metrics, and its best time counts.
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import peers
import simulate

BUILD = Path(__file__).resolve().parents[3] / "build"
SMALL_MODEL = 50  # parameters
REPEATS = 3


def time_ours(program: Path, case: Path, ess: int, launcher: list[str], environment: dict[str, str]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        command = [
            *launcher,
            str(program),
            str(case / "config.ini"),
            "-o",
            f"{folder}/run.h5",
            "--set",
            f"stop.ess={ess}",
        ]
        began = time.perf_counter()
        subprocess.run(command, env=os.environ | environment, check=True, capture_output=True)
        return time.perf_counter() - began


def time_peers(case: Path, names: list[str], work: Path) -> dict[str, Any]:
    model = peers.build_pymc(case)
    dim = sum(values.size for values in model.initial_point().values())
    ess = 100_000 if dim <= SMALL_MODEL else 10_000
    found: dict[str, Any] = {"dim": dim, "ess": ess}
    timings = []
    if "cmdstan" in names:
        stan, found["compile"] = peers.build_stan(case, work / "stan")
        timings += peers.run_cmdstan(case, stan, dim)
    if "nutpie" in names:
        timings += peers.run_nutpie(case, model)
    if "numpyro" in names:
        timings += peers.run_numpyro(case, model, dim)
    return found | {"seconds": {timing.name: timing.seconds_to(ess) for timing in timings}}


def compare(case: Path, options: argparse.Namespace) -> dict[str, float]:
    """Prints the seconds, and returns how many times as long the best of each group of peers takes."""
    record, program = options.work / f"{case.name}.json", options.program
    if not (options.reuse and record.exists()):
        record.write_text(json.dumps(time_peers(case, options.peers.split(","), options.work)))
    found = json.loads(record.read_text())
    dim, ess, seconds = found["dim"], found["ess"], found["seconds"]

    mpirun = ["mpirun", "-n", str(peers.CORES)]
    subprocess.run([program, "check", case / "config.ini"], check=True, capture_output=True)
    ours = statistics.median(time_ours(program, case, ess, mpirun, {}) for _ in range(REPEATS))
    with tempfile.TemporaryDirectory() as cache:
        cold = time_ours(program, case, 1000, [], {"MCMC_CACHE": cache})

    print(f"{case.name}: {dim} parameters, ESS {ess}")
    for name, value in {"mcmc-mpi": ours, **seconds}.items():
        print(f"  {name:18}{value:9.2f} s{value / ours:8.1f}x")
    compiling = f"; CmdStan compiles in {found['compile']:.1f} s" if "compile" in found else ""
    print(f"  empty cache to summary {cold:.2f} s{compiling}", flush=True)
    ratios: dict[str, float] = {}
    for name, value in seconds.items():
        group = "CmdStan" if "cmdstan" in name else "the faster of nutpie and NumPyro"
        ratios[group] = min(ratios.get(group, math.inf), value / ours)
    return ratios


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*")
    parser.add_argument("--program", type=Path, default=BUILD / "mcmc-mpi")
    parser.add_argument("--work", type=Path, default=BUILD / "bench-formulas", help="for data and Stan's programs")
    parser.add_argument("--peers", default="cmdstan,nutpie,numpyro")
    parser.add_argument("--reuse", action="store_true", help="take the peers' times from the last run")
    options = parser.parse_args()
    options.work = options.work.resolve()
    own = {case.name: case for case in simulate.write_cases(options.work)}
    cases = [own.get(name, Path(name).resolve()) for name in options.cases or own]
    ratios = [compare(case, options) for case in cases]
    for group in sorted({group for ratio in ratios for group in ratio}):
        mean = statistics.geometric_mean(ratio[group] for ratio in ratios if group in ratio)
        print(f"geometric mean: {mean:.1f}x {group}")


if __name__ == "__main__":
    main()
