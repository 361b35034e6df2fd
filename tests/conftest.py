"""Runs the built program as a user would, each test in a folder of its own."""

import json
import os
import subprocess
import tempfile
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("MCMC_BUILD", ROOT / "build")).resolve()
ENVIRONMENT = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_MCA_odls_base_sigkill_timeout": "0",
    "MPIR_CVAR_CH4_PROGRESS_THROTTLE": "1",  # MPICH's way to yield
    "MPIR_CVAR_CH4_PROGRESS_THROTTLE_NO_PROGRESS_COUNT": "16",
    "MCMC_CACHE": str(BUILD / "test-cache"),
}


class Workspace:
    root = ROOT
    build = BUILD
    program = BUILD / "mcmc-mpi"

    def __init__(self, folder):
        self.folder = folder
        self.environment = os.environ | ENVIRONMENT

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"))
        return path

    def command(self, *arguments, ranks=None, settings=None):
        launcher = ["mpirun", "-n", str(ranks)] if ranks else []
        overrides = [word for key, value in (settings or {}).items() for word in ("--set", f"{key}={value}")]
        return [*launcher, str(self.program), *map(str, arguments), *overrides]

    def run(self, *arguments, ranks=None, settings=None, expect=0, timeout=120):
        """Returns the finished process, having checked its exit code."""
        command = self.command(*arguments, ranks=ranks, settings=settings)
        done = subprocess.run(
            command, cwd=self.folder, env=self.environment, capture_output=True, text=True, timeout=timeout
        )
        assert expect is None or done.returncode == expect, f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
        return done

    def json(self, *arguments):
        return json.loads(self.run(*arguments, "--json").stdout)


@pytest.fixture(scope="session", autouse=True)
def private_mpi_sessions():
    """Launchers that run side by side otherwise share a folder, and now and then remove it from under one another."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        ENVIRONMENT["OMPI_MCA_orte_tmpdir_base"] = folder
        yield


@pytest.fixture
def mcmc(tmp_path):
    return Workspace(tmp_path)
