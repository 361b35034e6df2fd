"""Where a run goes that was given no `output`.

It lies in the cache, which all nodes see, under a name of its own. The name starts with a hash of its priors and
function, or its Stan program. One that is stopped or fails is renamed as waiting, so that the same call finds it again.
Runs of other data may wait beside it. Renaming is atomic, so only one process can take each.
"""

import contextlib
import hashlib
import os
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import Any

WAITING = ".waiting.h5"


def folder() -> Path:
    cache = os.environ.get("MCMC_CACHE") or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "mcmc-mpi")
    runs = Path(cache, "runs").absolute()
    with contextlib.suppress(OSError):
        runs.mkdir(parents=True, exist_ok=True)
    # A container may have no home to write in.
    return runs if os.access(runs, os.W_OK) else Path.cwd()


class UnnamedRun:
    def __init__(self, config: str, function: Any) -> None:
        name = getattr(function, "__qualname__", type(function).__qualname__)
        self.stem = hashlib.sha256(f"{name}\n{config}".encode()).hexdigest()[:12]

    def paths(self, resume: bool) -> Iterator[tuple[str, bool]]:
        """Claims each waiting run in turn, newest first, and then a fresh path. Also gives whether it holds a run."""
        waiting = []
        for path in folder().glob(f"{self.stem}-*{WAITING}") if resume else ():
            with contextlib.suppress(OSError):  # another process may have taken it
                waiting.append((path.stat().st_mtime, str(path)))
        for _, name in sorted(waiting, reverse=True):
            with contextlib.suppress(OSError):
                os.rename(name, claimed := name.removesuffix(WAITING) + ".h5")
                yield claimed, True
        yield str(folder() / f"{self.stem}-{secrets.token_hex(4)}.h5"), False


def put_back(path: str) -> str:
    waiting = path.removesuffix(".h5") + WAITING
    with contextlib.suppress(OSError):
        os.rename(path, waiting)
    return waiting
