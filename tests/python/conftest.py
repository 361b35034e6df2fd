"""The package comes from the checkout, and its compiled parts from the build."""

import subprocess
import sys

import pytest


@pytest.fixture(autouse=True)
def as_a_user(mcmc, monkeypatch):
    if "MCMC_SANITIZE:BOOL=ON" in (mcmc.build / "CMakeCache.txt").read_text():
        pytest.skip("a sanitized library needs a sanitized interpreter")
    mcmc.environment |= {"PYTHONPATH": str(mcmc.root / "src/python"), "MCMC_BUILD": str(mcmc.build)}
    for name, value in mcmc.environment.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(mcmc.folder)


@pytest.fixture
def python(mcmc):
    """Runs an interpreter, or several under mpirun, and checks the exit status."""

    def run(*arguments, ranks=None, expect=0):
        command = [*(["mpirun", "-n", str(ranks)] if ranks else []), sys.executable, *map(str, arguments)]
        done = subprocess.run(command, env=mcmc.environment, capture_output=True, text=True, timeout=600)
        assert expect is None or done.returncode == expect, f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
        return done

    return run
