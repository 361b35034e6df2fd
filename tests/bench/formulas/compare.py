#!/usr/bin/env python3
"""Seconds to one ESS on two cores: mcmc-mpi's whole command against CmdStan, nutpie and NumPyro.

    pip install -r tests/bench/formulas/requirements.txt
    micromamba create -y -p STAN -c conda-forge cmdstan
    STAN_ENV=STAN tests/bench/formulas/compare.py [CASE...]

A case is the name of a model in models/, or a folder with config.ini, model.stan and data.csv whose name has a function
in pymc_models.py. Each peer runs with each of its metrics, and its best time counts.
"""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import peers
import simulate

BUILD = Path(__file__).resolve().parents[3] / "build"
SMALL_MODEL = 50  # parameters
REPEATS = 3


def time_ours(program: Path, case: Path, ess: int, launcher: list[str], environment: dict[str, str]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        command = [*launcher, str(program), str(case / "config.ini"), "-o", f"{folder}/run.h5", "--set", f"stop.ess={ess}"]
        began = time.perf_counter()
        subprocess.run(command, env=os.environ | environment, check=True, capture_output=True)
        return time.perf_counter() - began


def compare(case: Path, program: Path, work: Path) -> dict[str, float]:
    """Prints the seconds, and returns how many times as long each peer takes."""
    model = peers.build_pymc(case)
    dim = sum(values.size for values in model.initial_point().values())
    ess = 100_000 if dim <= SMALL_MODEL else 10_000
    stan, stan_compile = peers.build_stan(case, work / "stan")
    timings = [*peers.run_cmdstan(case, stan, dim), *peers.run_nutpie(model), *peers.run_numpyro(model, dim)]
    seconds = {timing.name: timing.seconds_to(ess) for timing in timings}

    mpirun = ["mpirun", "-n", str(peers.CORES)]
    subprocess.run([program, "check", case / "config.ini"], check=True, capture_output=True)
    ours = statistics.median(time_ours(program, case, ess, mpirun, {}) for _ in range(REPEATS))
    with tempfile.TemporaryDirectory() as cache:
        cold = time_ours(program, case, 1000, [], {"MCMC_CACHE": cache})

    print(f"{case.name}: {dim} parameters, ESS {ess}")
    for name, value in {"mcmc-mpi": ours, **seconds}.items():
        print(f"  {name:18}{value:9.2f} s{value / ours:8.1f}x")
    print(f"  empty cache to summary {cold:.2f} s; CmdStan compiles in {stan_compile:.1f} s", flush=True)
    return {
        "CmdStan": min(value for name, value in seconds.items() if "cmdstan" in name) / ours,
        "the faster of nutpie and NumPyro": min(value for name, value in seconds.items() if "cmdstan" not in name) / ours,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*")
    parser.add_argument("--program", type=Path, default=BUILD / "mcmc-mpi")
    parser.add_argument("--work", type=Path, default=BUILD / "bench-formulas", help="for data and Stan's programs")
    options = parser.parse_args()
    work = options.work.resolve()
    own = {case.name: case for case in simulate.write_cases(work)}
    cases = [own.get(name, Path(name).resolve()) for name in options.cases or own]
    ratios = [compare(case, options.program, work) for case in cases]
    for peer in ratios[0]:
        print(f"geometric mean: {statistics.geometric_mean(ratio[peer] for ratio in ratios):.1f}x {peer}")


if __name__ == "__main__":
    main()
