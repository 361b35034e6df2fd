"""What checkpoints cost.

    python tests/bench/bench_checkpoints.py [--ranks 2] [--repeats 3] [--folder FOLDER]

Times whole runs of fixed length with no checkpoint, with one a second and with twenty a second, in turns. Part of the
cost comes with each checkpoint, and part with each byte that is synced. The two intervals tell them apart, which gives
the cost at the default of a minute without timing runs of many minutes to a fraction of a percent.
"""

import argparse
import os
import subprocess
import tempfile
import time
from pathlib import Path

PROGRAM = Path(os.environ.get("MCMC_BUILD", Path(__file__).parents[2] / "build")).resolve() / "mcmc-mpi"
NEVER, SELDOM, DEFAULT, OFTEN = 1e6, 1, 60, 0.05
CONFIG = """
[run]
seed = 1
chains = 16
[stop]
min_draws = 10000
max_draws = 10000
[params]
x[27] = uniform(-10, 10)
[plugin]
file = like.c
"""
# About 30 microseconds a call: a cheap likelihood writes the most for each second.
LIKELIHOOD = """
double mcmc_loglike(void *state, const double *x, double *derived)
{
    volatile double busy = 1;
    for (int i = 0; i < 10000; i++)
        busy = busy * 1.0000001;
    double sum = 0;
    for (int i = 0; i < 27; i++)
        sum += x[i] * x[i];
    return -0.5 * sum;
}
"""


def time_run(folder: str, ranks: int, interval: float) -> float:
    command = ["mpirun", "-n", str(ranks), str(PROGRAM), "run.ini", "--overwrite", "--quiet"]
    began = time.perf_counter()
    subprocess.run([*command, "--set", f"run.checkpoint_every={interval}s"], cwd=folder, check=True)
    return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--folder", help="on the file system to measure")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        Path(folder, "run.ini").write_text(CONFIG)
        Path(folder, "like.c").write_text(LIKELIHOOD)
        best = dict.fromkeys([NEVER, SELDOM, OFTEN], float("inf"))
        for _ in range(options.repeats):
            for interval in best:
                best[interval] = min(best[interval], time_run(folder, options.ranks, interval))
        size = Path(folder, "run.h5").stat().st_size

    share = {interval: seconds / best[NEVER] - 1 for interval, seconds in best.items()}
    each = (share[OFTEN] - share[SELDOM]) / (1 / OFTEN - 1 / SELDOM)
    print(f"no checkpoints: {best[NEVER]:.2f} s, for a file of {size / 1e6:.0f} MB")
    for interval in (SELDOM, OFTEN):
        print(f"every {interval} s: {best[interval]:.2f} s, {share[interval]:+.2%}")
    print(f"one checkpoint: {1e3 * each:.1f} ms")
    print(f"every {DEFAULT} s, from those: {share[SELDOM] - each * (1 / SELDOM - 1 / DEFAULT):+.2%}")


if __name__ == "__main__":
    main()
