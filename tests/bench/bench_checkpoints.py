"""What checkpoints cost.

    python tests/bench/bench_checkpoints.py [--ranks 2] [--repeats 3] [--folder FOLDER]

Timing runs of many minutes to a fraction of a percent would measure noise, so the two parts of the cost are measured
where they are large. One comes with each checkpoint: whole runs with none are set against runs with twenty a second.
The other is the syncing of the draws, whatever the interval: a file of the output's size is synced.
"""

import os
import statistics
import tempfile
import time
from pathlib import Path

from measure import make_parser, measure

NEVER, DEFAULT, OFTEN = 1e6, 60, 0.05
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


def time_run(program: Path, folder: str, ranks: int, interval: float) -> float:
    options = ["-o", f"{folder}/run.h5", "--overwrite", "--set", f"run.checkpoint_every={interval}s"]
    return measure("mpirun", "-n", ranks, program, f"{folder}/run.ini", *options).seconds


def time_sync(folder: str, size: int) -> float:
    with Path(folder, "synced").open("wb", buffering=0) as file:
        file.write(os.urandom(size))
        began = time.perf_counter()
        os.fdatasync(file.fileno())
        return time.perf_counter() - began


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--folder", help="on the file system to measure")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        Path(folder, "run.ini").write_text(CONFIG)
        Path(folder, "like.c").write_text(LIKELIHOOD)
        best = dict.fromkeys([NEVER, OFTEN], float("inf"))
        for _ in range(options.repeats):
            for interval in best:
                best[interval] = min(best[interval], time_run(options.program, folder, options.ranks, interval))
        size = Path(folder, "run.h5").stat().st_size
        sync = statistics.median(time_sync(folder, size) for _ in range(5))

    each = (best[OFTEN] - best[NEVER]) / (best[OFTEN] / OFTEN)
    print(f"without checkpoints {best[NEVER]:.2f} s; with one every {OFTEN} s, {best[OFTEN]:.2f} s")
    print(f"{1e3 * each:.1f} ms a checkpoint; {1e3 * sync:.0f} ms to sync the {size / 1e6:.0f} MB of the whole run")
    print(f"cost with one every {DEFAULT} s: {each / DEFAULT + sync / best[NEVER]:.2%}")


if __name__ == "__main__":
    main()
