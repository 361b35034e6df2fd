"""`summary` beside ArviZ's, and the corner plot beside GetDist's, on a million draws of 30 parameters.

    python tests/bench/bench_reading.py [--draws 1000000] [--parameters 30]

The peers' times leave out starting Python and its imports; ours are the whole command. Both images are 4,000 pixels
wide.
"""

import contextlib
import os
import sys
import tempfile
from pathlib import Path

from measure import at_least, make_parser, measure, write_normal_config

ARVIZ = """
import arviz, time
started = time.perf_counter()
arviz.summary(arviz.from_netcdf("run.h5"))
print(time.perf_counter() - started)
"""
GETDIST = """
import getdist, getdist.plots, h5py, matplotlib, time
matplotlib.use("Agg")
draws = h5py.File("run.h5")["posterior/x"][:]
started = time.perf_counter()
samples = getdist.MCSamples(samples=draws.reshape(-1, draws.shape[2]))
plotter = getdist.plots.get_subplot_plotter(width_inch=40)
plotter.triangle_plot(samples, filled=True)
plotter.export("getdist.png", dpi=100)
print(time.perf_counter() - started)
"""
CONTESTS = [("summary run.h5", "arviz.summary", ARVIZ), ("plot corner run.h5 -o corner.png", "GetDist", GETDIST)]


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--draws", type=int, default=1_000_000)
    parser.add_argument("--parameters", type=int, default=30)
    options = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        write_normal_config(options.parameters)
        measure(options.program, "run.ini", "--quiet", *at_least(options.draws))
        print(f"file: {Path('run.h5').stat().st_size / 2**20:.0f} MB")
        for command, peer, script in CONTESTS:
            ours = measure(options.program, *command.split())
            theirs = measure(sys.executable, "-W", "ignore", "-c", script)
            seconds = float(theirs.output.split()[-1])
            print(f"{command:36}{ours.seconds:8.2f} s{ours.megabytes:6.0f} MB")
            print(f"{peer:36}{seconds:8.2f} s{theirs.megabytes:6.0f} MB{seconds / ours.seconds:8.1f}x", flush=True)


if __name__ == "__main__":
    main()
