"""Times every interface on a small input, a usual one, and one ten times that.

    python tests/bench/bench_interfaces.py [start-up plugins library tables long wide] [--program build/mcmc-mpi]

Growth is the large input's CPU time over the usual one's, each less the small one's. A cost in step with its job
grows by 10.
"""

import contextlib
import os
import random
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from measure import ROOT, Cost, at_least, make_parser, measure, write_normal_config

Costs = Iterator[tuple[str, Cost]]
Group = Callable[[Path, int], Costs]

SUSPECT_GROWTH = 15  # leaves room for a sort's logarithm and for caches
NOISE = 0.05  # seconds
ENDED = (0, 3)  # a short run need not converge
PLOTS = ("trace", "corner", "scatter", "marginal", "autocorr", "progress")


def sample(program: Path, config: object, draws: int, *options: str) -> Cost:
    return measure(program, config, "-o", "run.h5", "--quiet", *at_least(draws), *options, statuses=ENDED)


def start_up(program: Path, parameters: int) -> Costs:
    params = "".join(f"x{i} = normal(0, 1)\n" for i in range(parameters))
    total = " + ".join(f"x{i}" for i in range(parameters))
    Path("run.ini").write_text(f"[params]\n{params}[likelihood]\nlog_density = -({total})^2\n")
    yield "--version", measure(program, "--version")
    yield "check, compiling", measure(program, "check", "run.ini")
    yield "check again", measure(program, "check", "run.ini")
    yield "maximize", measure(program, "maximize", "run.ini")
    yield "a default run", measure(program, "run.ini", "--set", "run.seed=1")
    yield "the same under mpirun -n 2", measure("mpirun", "-n", 2, program, "run.ini", "--set", "run.seed=1", "-o", "b")


def plugins(program: Path, draws: int) -> Costs:
    config = ROOT / "configs/desi_bao/lcdm.ini"
    for ending in "c", "cpp", "f90", "py":
        choice = ("--set", f"plugin.file=desi.{ending}")
        measure(program, "check", config, *choice)
        yield f"desi.{ending}", sample(program, config, draws, "--overwrite", *choice)


def library(program: Path, draws: int) -> Costs:
    folder, build = ROOT / "configs/library", program.parent
    linking = (f"-L{build}", f"-Wl,-rpath,{build}", "-lmcmc")
    measure("mpicc", "-O2", f"-I{ROOT}/include", folder / "simulation.c", "-o", "simulation", *linking)
    Path("mass.ini").write_text(f"{(folder / 'mass.ini').read_text()}[stop]\nmin_draws = {draws // 8}\n")
    yield "mcmc_sample", measure("./simulation")


def tables(program: Path, rows: int) -> Costs:
    generator = random.Random(1)
    cells = [(f"site {i % 20}", f"{generator.random():.6f}", f"{generator.gauss():.6f}") for i in range(100)]
    # The formula is trivial, so that the time is the reading's.
    model = "[params]\na = normal(0, 1)\n[likelihood]\nlog_density = -(a - y[1])^2\n"
    Path("run.ini").write_text(f"[data]\ntable = table.csv\n{model}")
    forms: dict[str, tuple[str, Callable[[str, str, str], str]]] = {
        "commas": ("site,x,y", lambda *row: ",".join(row)),
        "quotes, decimal commas": ("site;x;y", lambda site, x, y: f'"{site}";{x};{y}'.replace(".", ",")),
    }
    for name, (header, form) in forms.items():
        block = "".join(f"{form(*row)}\n" for row in cells)
        with Path("table.csv").open("w") as file:
            file.write(f"{header}\n")
            file.writelines(block for _ in range(rows // len(cells)))
        if name == "commas":
            measure(program, "check", "run.ini")
        yield f"check, {name}", measure(program, "check", "run.ini")


def commands(program: Path, draws: int, parameters: int, plots: tuple[str, ...]) -> Costs:
    write_normal_config(parameters)
    measure(program, "check", "run.ini")
    often = ("--set", "run.checkpoint_every=0.1s")
    yield "sample, 10 checkpoints a second", sample(program, "run.ini", draws, *often)
    yield "sample", sample(program, "run.ini", draws, "--overwrite")
    yield "restart, finished", sample(program, "run.ini", draws)
    yield "restart, 1% more", sample(program, "run.ini", draws + draws // 100)
    for command in "status", "summary", "diagnose":
        yield command, measure(program, command, "run.h5", statuses=ENDED)
    yield "compare", measure(program, "compare", "run.h5", "run.h5", statuses=(0, 2))
    for kind in plots:
        yield f"plot {kind}", measure(program, "plot", kind, "run.h5", "-o", f"{kind}.png")
    yield "report", measure(program, "report", "run.h5", "-o", "report.html")
    for form in "csv", "getdist":
        yield f"export {form}", measure(program, "export", "run.h5", "--format", form, "-o", "text")
    yield "summary of GetDist text", measure(program, "summary", "text")


def long_run(program: Path, draws: int) -> Costs:
    return commands(program, draws, 10, PLOTS)


def wide_run(program: Path, parameters: int) -> Costs:
    return commands(program, 20_000, parameters, ())


GROUPS: dict[str, tuple[Group, str, tuple[int, int, int]]] = {
    "start-up": (start_up, "named parameters", (2, 10, 100)),
    "plugins": (plugins, "draws", (4000, 20_000, 200_000)),
    "library": (library, "draws", (8000, 200_000, 2_000_000)),
    "tables": (tables, "rows", (100, 1_000_000, 10_000_000)),
    "long": (long_run, "draws of 10 parameters", (4000, 200_000, 2_000_000)),
    "wide": (wide_run, "parameters in 20,000 draws", (2, 100, 1000)),
}


def growth(costs: list[Cost], sizes: tuple[int, int, int]) -> str:
    small, usual, large = (cost.processor_seconds for cost in costs)
    if usual - small < NOISE:
        return "     -"
    factor = (large - small) / (usual - small) * (sizes[1] - sizes[0]) / (sizes[2] - sizes[0]) * sizes[2] / sizes[1]
    return f"{factor:6.1f}" + (" faster than the job" if factor > SUSPECT_GROWTH else "")


def report(name: str, program: Path) -> None:
    group, unit, sizes = GROUPS[name]
    rows: dict[str, list[Cost]] = {}
    for size in sizes:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            for title, cost in group(program, size):
                rows.setdefault(title, []).append(cost)
    print(f"\n{f'{name}: {unit}':34}" + "".join(f"{size:22,}" for size in sizes))
    print(" " * 34 + "   wall s  CPU s    MB" * len(sizes) + " growth")
    for title, costs in rows.items():
        cells = "".join(f"{cost.seconds:9.2f}{cost.processor_seconds:7.2f}{cost.megabytes:6.0f}" for cost in costs)
        print(f"{title:34}{cells} {growth(costs, sizes)}", flush=True)


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("groups", nargs="*", default=list(GROUPS))
    options = parser.parse_args()
    if set(options.groups) - set(GROUPS):
        parser.error(f"the groups are {', '.join(GROUPS)}")
    with tempfile.TemporaryDirectory() as cache:
        os.environ["MCMC_CACHE"] = cache  # so that the first check of a model compiles it
        for name in options.groups:
            report(name, options.program)


if __name__ == "__main__":
    main()
