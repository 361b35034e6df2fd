"""`summary` beside ArviZ, and the other reading commands, on a million draws of 30 parameters.

python tests/bench/bench_summary.py [--program build/mcmc-mpi] [--draws 1000000] [--parameters 30]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CHAINS = 8
CONFIG = """
[run]
seed = 1
chains = {chains}
[stop]
min_draws = {draws}
max_draws = {most}
[params]
x[{parameters}] = normal(0, 10)
[likelihood]
log_density = -0.5 * sum(x^2) - 0.5 * sum(x)^2
"""
# The peer's time leaves out starting Python and importing ArviZ; ours is the whole command.
ARVIZ = """
import arviz, time
started = time.perf_counter()
arviz.summary(arviz.from_netcdf("run.h5"))
print(time.perf_counter() - started)
"""


def measure(folder: str, *command: str) -> tuple[float, float, str]:
    """Seconds, peak megabytes and standard output."""
    started = time.perf_counter()
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        output = process.stdout.read() if process.stdout else ""
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {' '.join(command)}")
    return time.perf_counter() - started, usage.ru_maxrss / 1024, output


def make_parser(doc: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=doc)
    parser.add_argument("--program", type=lambda path: str(Path(path).resolve()), default="build/mcmc-mpi")
    parser.add_argument("--draws", type=int, default=1_000_000)
    parser.add_argument("--parameters", type=int, default=30)
    return parser


def sample(folder: str, options: argparse.Namespace) -> None:
    """Leaves run.h5 in the folder."""
    draws = options.draws // CHAINS
    config = CONFIG.format(chains=CHAINS, draws=draws, most=10 * draws, parameters=options.parameters)
    Path(folder, "run.ini").write_text(config)
    measure(folder, options.program, "run.ini", "--quiet")
    print(f"file: {Path(folder, 'run.h5').stat().st_size / 2**20:.0f} MB")


def main() -> None:
    options = make_parser(__doc__).parse_args()
    with tempfile.TemporaryDirectory() as folder:
        sample(folder, options)
        times = {}
        for command in (
            "summary run.h5",
            "diagnose run.h5",
            "export run.h5 --format csv -o text",
            "export run.h5 --format getdist -o text",
            "summary text",
        ):
            times[command], megabytes, _ = measure(folder, options.program, *command.split())
            print(f"{command:40}{times[command]:8.2f} s{megabytes:8.0f} MB")
        _, megabytes, output = measure(folder, sys.executable, "-W", "ignore", "-c", ARVIZ)
        print(f"{'arviz.summary':40}{float(output):8.2f} s{megabytes:8.0f} MB")
        print(f"summary is {float(output) / times['summary run.h5']:.1f} times as fast")


if __name__ == "__main__":
    main()
