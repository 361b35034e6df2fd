"""The time to the answer when calls are dear, in waves: mean call times from the first call to the last.

    python tests/bench/bench_waves.py [CASE...] [--seeds 1 2 3]
    python tests/bench/bench_waves.py --ranks 1 3 16 64 --seconds 0.006

The likelihood sleeps, so many ranks fit on a few cores. Fails unless each seed gives the same draws on all the ranks.
"""

import argparse
import hashlib
import itertools
import os
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np
from bench_scale import LAUNCH
from measure import make_parser, measure


class Costs(NamedTuple):
    spread: float = 0
    stragglers: float = 0
    slowness: float = 1
    chains: int = 64


CASES = {
    "even": Costs(),
    "spread": Costs(spread=0.5),
    "slow_rank": Costs(slowness=3),
    "stragglers": Costs(spread=0.5, stragglers=0.01),
    "few_chains": Costs(chains=16),
}
PLUGIN = Path(__file__).resolve().with_name("uneven.c")


def run(options: argparse.Namespace, costs: Costs, seed: int, ranks: int) -> tuple[str, str]:
    """Returns the figures, and a digest of the draws."""
    with tempfile.TemporaryDirectory() as folder:
        config, output, log = (Path(folder, name) for name in ("run.ini", "run.h5", "calls"))
        config.write_text(
            f"[run]\nseed = {seed}\nchains = {costs.chains}\n[params]\nx[6] = uniform(-5, 5)\n[plugin]\nfile = {PLUGIN}"
        )
        settings = costs._asdict() | {"seconds": options.seconds, "log": log}
        os.environ.update({f"UNEVEN_{name.upper()}": str(value) for name, value in settings.items()})
        measure(*LAUNCH, ranks, options.program, config, "-o", output)
        times = np.fromfile(log).reshape(-1, 2)
        with h5py.File(output) as file:
            draws = b"".join(file[group]["x"][()].tobytes() for group in ("warmup_posterior", "posterior"))
    waves = np.ptp(times) / np.diff(times).mean()
    figures = f"{waves:.0f} waves, {len(times)} calls, {len(times) / ranks / waves:.0%} busy"
    return figures, hashlib.sha256(draws).hexdigest()[:8]


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--ranks", nargs="+", type=int, default=[64])
    parser.add_argument("--seeds", nargs="+", type=int, default=[1])
    parser.add_argument("--seconds", type=float, default=0.25, help="of a call")
    options = parser.parse_args()
    digests: dict[tuple[int, int], str] = {}
    for name, seed, ranks in itertools.product(options.cases, options.seeds, options.ranks):
        figures, digest = run(options, CASES[name], seed, ranks)
        print(f"{name:11} seed {seed}, {ranks} ranks: {figures}; draws {digest}", flush=True)
        if digests.setdefault((CASES[name].chains, seed), digest) != digest:
            sys.exit("The draws differ.")


if __name__ == "__main__":
    main()
