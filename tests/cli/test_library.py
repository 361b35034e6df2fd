"""A program outside the checkout builds against the installed libmcmc and samples on a sub-communicator."""

import re
import shutil
import subprocess

import pytest


def call(mcmc, *command, expect=0, **environment):
    done = subprocess.run(
        list(map(str, command)), cwd=mcmc.folder, env=mcmc.environment | environment, capture_output=True, text=True
    )
    assert done.returncode == expect, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("route", ["cmake", "pkg-config"])
def test_installed_library(mcmc, route):
    if "MCMC_SANITIZE:BOOL=ON" in (mcmc.build / "CMakeCache.txt").read_text():
        pytest.skip("a sanitized library needs a sanitized program")
    call(mcmc, "cmake", "--install", mcmc.build, "--prefix", mcmc.folder / "first")
    prefix = (mcmc.folder / "first").rename(mcmc.folder / "moved")
    shutil.copytree(mcmc.root / "configs/library", mcmc.folder, dirs_exist_ok=True)
    if route == "cmake":
        call(mcmc, "cmake", "-S", ".", "-B", "out", f"-DCMAKE_PREFIX_PATH={prefix}")
        call(mcmc, "cmake", "--build", "out")
        program = "out/simulation"
    else:
        folder = str(next(prefix.glob("lib*/**/pkgconfig")))
        flags = call(mcmc, "pkg-config", "--cflags", "--libs", "mcmc", PKG_CONFIG_PATH=folder).split()
        call(mcmc, "mpicc", "simulation.c", "-o", "simulation", *flags)
        program = "./simulation"

    printed = call(mcmc, "mpirun", "-n", 4, program)
    mean, sd = map(float, re.search(r"mass = (\S+) \+- (\S+)", printed).groups())
    exact_sd = 0.2**0.5
    assert mean == pytest.approx(2.4, abs=4 * exact_sd / 4000**0.5)
    assert sd == pytest.approx(exact_sd, rel=4 / 8000**0.5)
    assert mcmc.json("status", "mass.h5")["ranks"] == 2
    assert "missing.ini" in call(mcmc, "mpirun", "-n", 2, program, "missing.ini", expect=2)

    exported = call(mcmc, "nm", "-D", "--defined-only", next(prefix.glob("lib*/**/libmcmc.so")))
    assert all(line.split()[-1].startswith("mcmc_") for line in exported.splitlines() if " T " in line)
