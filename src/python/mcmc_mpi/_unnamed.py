"""Where a run goes that was given no `output`.

It lies in the cache, which all nodes see, under a name of its own. One that is stopped or fails is renamed after its
priors and function, or its Stan program, so that the same call finds it again. Renaming is atomic, so only one process
can take it.
"""

import contextlib
import hashlib
import os
import secrets
from pathlib import Path
from typing import Any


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
        self.waiting = folder() / f"{self.stem}.h5"

    def claim(self, resume: bool) -> tuple[str, bool]:
        """A path for this call, and whether it holds an unfinished run."""
        path = folder() / f"{self.stem}-{secrets.token_hex(4)}.h5"
        if resume:
            with contextlib.suppress(OSError):
                self.waiting.rename(path)
        return str(path), os.path.exists(path)

    def put_back(self, path: str) -> str:
        with contextlib.suppress(OSError):
            os.replace(path, self.waiting)
        return str(self.waiting)

    def replace(self, path: str) -> tuple[str, bool]:
        self.put_back(path)
        return self.claim(resume=False)
