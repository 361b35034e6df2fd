"""`predict` and `compare --loo` beside the same work in NumPy and ArviZ, on a regression of 100,000 rows.

    python tests/bench/bench_predict.py [--rows 100000] [--draws 1000] [--model normal|poisson] [--alone]

Times are of the CPU. The peers' leave out starting Python and its imports; ours are the whole command. The peers need
about 40 bytes of memory for each row and draw, and the files 16. ArviZ's file is timed as it comes, which is
compressed, and also uncompressed, as ours is.
"""

import contextlib
import json
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
from measure import CHAINS, make_parser, measure

CONFIG = """
[run]
seed = 1
chains = {chains}
[stop]
ess = 400
min_draws = {each}
max_draws = {each}
[data]
rows = rows.csv
[params]
a = normal(0, 1)
b = normal(0, 1)
s = lognormal(0, 1)
[likelihood]
y = {law}
"""
LAWS = {"normal": "normal(a + b * x, s)", "poisson": "poisson_log(a + b * x)"}
PEER = """
import arviz, json, numpy as np, sys, time
from scipy.special import gammaln
times, last = {}, time.process_time()
def lap(name):
    global last
    times[name], last = time.process_time() - last, time.process_time()
run = arviz.from_netcdf("run.h5")
x, y = np.loadtxt("rows.csv", delimiter=",", skiprows=1, unpack=True)
a, b, s = (run.posterior[name].values[..., None] for name in "abs")
mu, random = a + b * x, np.random.default_rng(1)
if sys.argv[1] == "normal":
    scores = -0.5 * ((y - mu) / s) ** 2 - np.log(s * np.sqrt(2 * np.pi))
else:
    rate = np.exp(mu)
    scores = y * mu - rate - gammaln(y + 1)
lap("scores")
replicates = random.normal(mu, s) if sys.argv[1] == "normal" else random.poisson(rate)
run.add_groups(posterior_predictive={"y": replicates}, log_likelihood={"y": scores})
lap("replicates")
for name, compress in (("plain", False), ("compressed", True)):
    run.to_netcdf("peer.nc", compress=compress)
    lap(name)
score = arviz.loo(run).elpd_loo
lap("loo")
print(json.dumps(times | {"score": score}))
"""


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--draws", type=int, default=1000)
    parser.add_argument("--model", choices=LAWS, default="normal")
    parser.add_argument("--alone", action="store_true", help="leave the peers out")
    options = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    random = np.random.default_rng(1)
    x = random.normal(size=options.rows)
    y = random.normal(1 + x / 2) if options.model == "normal" else random.poisson(np.exp(1 + x / 2))
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        np.savetxt("rows.csv", np.column_stack([x, y]), "%.8g", ",", header="x,y", comments="")
        Path("run.ini").write_text(CONFIG.format(chains=CHAINS, each=options.draws // CHAINS, law=LAWS[options.model]))
        measure(options.program, "run.ini", "--quiet", statuses=(0, 3))
        commands = ["predict run.h5 -o out.h5", "compare run.h5 --loo", "compare out.h5 --loo"]
        ours = [measure(options.program, *command.split()) for command in commands]
        for command, cost in zip(commands, ours, strict=True):
            print(f"{command:36}{cost}", flush=True)
        Path("out.h5").unlink()
        if options.alone:
            return
        peer = measure(sys.executable, "-W", "ignore", "-c", PEER, options.model)
        times = json.loads(peer.output)
        contests = [
            ("NumPy, and to_netcdf", ours[0], "scores replicates compressed"),
            ("NumPy, and to_netcdf uncompressed", ours[0], "scores replicates plain"),
            ("NumPy, and arviz.loo", ours[1], "scores loo"),
            ("arviz.loo, from memory", ours[2], "loo"),
        ]
        for name, cost, steps in contests:
            seconds = sum(times[step] for step in steps.split())
            print(f"{name:46}{seconds:8.2f} s of CPU{peer.megabytes:6.0f} MB{seconds / cost.processor_seconds:8.1f}x")
        print(f"elpd_loo: ours {ours[1].output.splitlines()[1].split()[1]}, ArviZ's {times['score']:.1f}")


if __name__ == "__main__":
    main()
