"""The corner plot beside GetDist's, and the other plots, on a million draws of 30 parameters.

python tests/bench/bench_plot.py [--program build/mcmc-mpi] [--draws 1000000] [--parameters 30] [--without-getdist]
"""

import sys
import tempfile
from pathlib import Path

from bench_summary import make_parser, measure, sample

# The peer's time leaves out starting Python, its imports and reading the draws; ours is the whole command. Both images
# are 4,000 pixels wide.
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
CORNER = "plot corner run.h5 -o corner.png"


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--without-getdist", action="store_true")
    options = parser.parse_args()
    program = options.program
    with tempfile.TemporaryDirectory() as folder:
        sample(folder, options)
        times = {}
        others = [
            f"plot {kind} run.h5 -o {kind}.png" for kind in ("trace", "scatter", "marginal", "autocorr", "progress")
        ]
        for command in (CORNER, "plot corner run.h5 -o corner.pdf", *others, "report run.h5 -o report.html"):
            times[command], megabytes, _ = measure(folder, program, *command.split())
            size = Path(folder, command.split()[-1]).stat().st_size / 2**20
            print(f"{command:40}{times[command]:8.2f} s{megabytes:8.0f} MB of memory{size:6.1f} MB written", flush=True)
        if options.without_getdist:
            return
        _, megabytes, output = measure(folder, sys.executable, "-W", "ignore", "-c", GETDIST)
        seconds = float(output.split()[-1])
        print(f"{'GetDist triangle_plot':40}{seconds:8.2f} s{megabytes:8.0f} MB of memory")
        print(f"the corner plot is {seconds / times[CORNER]:.1f} times as fast")


if __name__ == "__main__":
    main()
