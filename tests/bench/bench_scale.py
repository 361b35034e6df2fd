"""What more ranks and chains buy, and what the sampler itself costs.

    python tests/bench/bench_scale.py [ranks busy overhead chains memory] [--config CONFIG...]

ranks     the calls of the busiest rank, on 64 ranks and on 8
busy      the share of the time that 64 ranks spend in a likelihood that sleeps for 5 to 15 ms
overhead  the sampler's own time for each call, and its memory, up to ten million draws
chains    4,096 chains on two ranks, and the costs that a forecast for as many ranks needs
memory    rank 0's peak and the others', with 1,000 parameters and 1,024 chains; writes 3 GB

`ranks` and `overhead` use normal models, or the configs given, which are cases as for bench_calls.py.
Ranks share the cores, so the first two count calls and sleeps rather than work.
"""

import argparse
import contextlib
import json
import os
import tempfile
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from calls.cases import Case
from measure import Cost, at_least, make_parser, measure, write_normal_config

LAUNCH = ("mpirun", "--oversubscribe", "--bind-to", "none", "-n")
GOALS = (1000, 20_000)  # effective draws


def sample(options: argparse.Namespace, case: Case, ranks: int, *more: str) -> tuple[Cost, Any]:
    """Also returns a row for each rank: its calls, its seconds in them, and when they began and ended."""
    Path("calls.txt").unlink(missing_ok=True)
    settings = ("--set", f"plugin.file={case.library}", "--set", "run.seed=1")
    launcher = (*LAUNCH, ranks) if ranks > 1 else ()
    cost = measure(*launcher, options.program, case.config, "-o", "run.h5", "--overwrite", *settings, *more)
    return cost, np.loadtxt("calls.txt", ndmin=2)


def status(options: argparse.Namespace) -> Any:
    return json.loads(measure(options.program, "status", "run.h5", "--json").output)


def cases(options: argparse.Namespace, *defaults: str) -> Any:
    for name in options.config or defaults:
        folder = Path(tempfile.mkdtemp(dir="."))
        yield Path(name).name, Case(name, folder.resolve())


def ranks(options: argparse.Namespace) -> None:
    for name, case in cases(options, "normal6", "normal27"):
        for goal in GOALS:
            few, many = (sample(options, case, n, "--set", f"stop.ess={goal}")[1][:, 0].max() for n in (8, 64))
            print(f"{name}, ESS {goal}: {few:.0f} calls on 8 ranks and {many:.0f} on 64, a factor of {few / many:.1f}")


def busy(options: argparse.Namespace) -> None:
    for name in "sleepy6", "sleepy27":
        case = Case(name, Path(tempfile.mkdtemp(dir=".")).resolve())
        for goal in (*GOALS, 100_000):
            _, rows = sample(options, case, 64, "--set", f"stop.ess={goal}")
            span = rows[:, 3].max() - rows[:, 2].min()
            print(f"{name}, ESS {goal}: {rows[:, 1].sum() / 64 / span:.1%} of {span:.1f} s", flush=True)


def overhead(options: argparse.Namespace) -> None:
    lengths = {f"ESS {goal}": ["--set", f"stop.ess={goal}"] for goal in GOALS} | {"10M draws": at_least(10**7)}
    for name, case in cases(options, "normal27"):
        for title, settings in lengths.items():
            cost, rows = sample(options, case, 1, *settings)
            calls, inside = rows[0, :2]
            own = 1e6 * (cost.seconds - inside) / calls
            print(f"{name}, {title}: {calls:.0f} calls, {own:.0f} microseconds each, {cost.megabytes:.0f} MB")


def chains(options: argparse.Namespace) -> None:
    case = Case("normal27", Path(tempfile.mkdtemp(dir=".")).resolve())
    cost, rows = sample(options, case, 2, "--set", "run.chains=4096")
    record = status(options)
    with h5py.File("run.h5") as file:
        state = file["run/restart/slot_0"].size
    print(f"4,096 chains: off by {case.awkward.worst_error('run.h5'):.1f} standard errors at worst; {cost}")
    print(f"{record['draws']} draws each; {record['warmup_calls']} of {record['calls']} calls were warm-up")
    print(f"{state / 4096 / 1e3:.1f} kB of state for each chain; {rows[:, 1].sum():.2f} s in the likelihood")


def memory(options: argparse.Namespace) -> None:
    write_normal_config(1000)
    timed = ("sh", "-c", 'exec time -qf %M -o "peak.$OMPI_COMM_WORLD_RANK" "$@"', "sh", options.program)
    settings = ("run.seed=1", "run.chains=1024", "run.checkpoint_every=2s", "stop.max_draws=50")
    run = (*timed, "run.ini", "-o", "run.h5", *(word for setting in settings for word in ("--set", setting)))
    launch = ("mpirun", "--mca", "orte_abort_on_non_zero_status", 0, *LAUNCH[1:])
    for count in 4, 16, 64:
        Path("run.h5").unlink(missing_ok=True)
        for title, more in ("stopped in the warm-up", ("--set", "stop.max_time=4s")), ("restarted", ()):
            measure(*launch, count, *run, *more, statuses=(0, 3, 75))
            first, *others = (int(Path(f"peak.{rank}").read_text()) / 1024 for rank in range(count))
            print(f"{count} ranks, {title}: {first:.0f} MB, and the others {min(others):.0f} to {max(others):.0f} MB")


def main() -> None:
    benchmarks = {benchmark.__name__: benchmark for benchmark in (ranks, busy, overhead, chains, memory)}
    parser = make_parser(__doc__)
    parser.add_argument("benchmarks", nargs="*", default=list(benchmarks))
    parser.add_argument("--config", nargs="+", type=lambda path: os.path.dirname(os.path.abspath(path)))
    options = parser.parse_args()
    if set(options.benchmarks) - set(benchmarks):
        parser.error(f"the benchmarks are {', '.join(benchmarks)}")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name in options.benchmarks:
            benchmarks[name](options)


if __name__ == "__main__":
    main()
