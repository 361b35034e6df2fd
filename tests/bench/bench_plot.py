"""The corner plot beside GetDist's, and the other plots, on a million draws of 30 parameters.

python tests/bench/bench_plot.py [--program build/mcmc-mpi] [--draws 1000000] [--parameters 30] [--without-getdist]
"""

import os
import sys
import tempfile

from bench_summary import make_parser, measure, sample

# The peer's time leaves out starting Python, its imports and reading the draws; ours is the whole command. Both images
# are 4,000 pixels wide.
GETDIST = """
import os
os.environ["OMP_NUM_THREADS"] = "1"  # idle threads spin, which would count against it
import getdist, getdist.plots, h5py, matplotlib, time
matplotlib.use("Agg")
draws = h5py.File("run.h5")["posterior/x"][:]
started = time.perf_counter(), time.process_time()
samples = getdist.MCSamples(samples=draws.reshape(-1, draws.shape[2]))
plotter = getdist.plots.get_subplot_plotter(width_inch=40)
plotter.triangle_plot(samples, filled=True)
plotter.export("getdist.png", dpi=100)
print(time.perf_counter() - started[0], time.process_time() - started[1])
"""
CORNER = "plot corner run.h5 -o corner.png"


def children_seconds() -> float:
    return os.times().children_user + os.times().children_system


def show(name: str, seconds: float, processor_seconds: float, megabytes: float) -> None:
    print(f"{name:40}{seconds:8.2f} s{processor_seconds:8.2f} s of CPU{megabytes:8.0f} MB", flush=True)


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--without-getdist", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        sample(folder, options)
        times = {}
        others = [
            f"plot {kind} run.h5 -o {kind}.png" for kind in ("trace", "scatter", "marginal", "autocorr", "progress")
        ]
        for command in (CORNER, "plot corner run.h5 -o corner.pdf", *others, "report run.h5 -o report.html"):
            before = children_seconds()
            seconds, megabytes, _ = measure(folder, options.program, *command.split())
            times[command] = children_seconds() - before
            show(command, seconds, times[command], megabytes)
        if options.without_getdist:
            return
        _, megabytes, output = measure(folder, sys.executable, "-W", "ignore", "-c", GETDIST)
        seconds, processor_seconds = map(float, output.split()[-2:])
        show("GetDist triangle_plot", seconds, processor_seconds, megabytes)
        print(f"by CPU time, the corner plot is {processor_seconds / times[CORNER]:.1f} times as fast")


if __name__ == "__main__":
    main()
