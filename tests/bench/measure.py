"""What the benchmarks share: their options, and the cost of one command."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
CHAINS = 8


class Cost(NamedTuple):
    seconds: float
    processor_seconds: float  # its children's too
    megabytes: float  # at the peak of its largest process
    output: str = ""

    def __str__(self) -> str:
        return f"{self.seconds:8.2f} s{self.processor_seconds:8.2f} s of CPU{self.megabytes:6.0f} MB"


def make_parser(doc: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=doc, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--program", type=lambda path: Path(path).resolve(), default=ROOT / "build/mcmc-mpi")
    return parser


def measure(*command: object, statuses: tuple[int, ...] = (0,)) -> Cost:
    """Ends the benchmark if the command exits with any other status."""
    words = [str(word) for word in command]
    # Through GNU time, since a child of this process would start with this process's peak memory.
    with tempfile.NamedTemporaryFile("r") as usage:
        started = time.perf_counter()
        done = subprocess.run(["time", "-qf", "%U %S %M", "-o", usage.name, *words], capture_output=True, text=True)
        seconds = time.perf_counter() - started
        if done.returncode not in statuses:
            sys.exit(f"failed: {' '.join(words)}\n{done.stdout}{done.stderr}")
        user, system, kilobytes = map(float, usage.read().split())
        return Cost(seconds, user + system, kilobytes / 1024, done.stdout)


def write_normal_config(parameters: int) -> None:
    """Leaves run.ini in the working folder."""
    likelihood = "log_density = -0.5 * sum(x^2) - 0.5 * mean(x)^2"
    Path("run.ini").write_text(f"[params]\nx[{parameters}] = normal(0, 10)\n[likelihood]\n{likelihood}\n")


def at_least(draws: int) -> list[str]:
    """The options for a seeded run of at least that many draws in all."""
    each = draws // CHAINS
    settings = ("run.seed=1", f"run.chains={CHAINS}", f"stop.min_draws={each}", f"stop.max_draws={10 * each}")
    return [word for setting in settings for word in ("--set", setting)]
