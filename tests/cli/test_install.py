"""What `cmake --install` and CPack give."""

import re
import subprocess
import tarfile

import pytest


def output(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


@pytest.fixture
def prefix(mcmc):
    prefix = mcmc.folder / "my prefix"
    output("cmake", "--install", mcmc.build, "--prefix", prefix)
    mcmc.program = prefix / "bin/mcmc-mpi"
    return prefix


def complete(prefix, *words):
    script = 'source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _mcmc_mpi; echo "${COMPREPLY[@]}"'
    completion = prefix / "share/bash-completion/completions/mcmc-mpi"
    return output("bash", "-c", script, completion, prefix / "bin/mcmc-mpi", *words).split()


def test_the_installed_program_runs_its_example(mcmc, prefix):
    mcmc.environment["MCMC_CACHE"] = str(mcmc.folder / "cache")
    mcmc.run(prefix / "share/mcmc-mpi/configs/desi_bao/lcdm.ini", ranks=2, settings={"run.seed": 1})
    omega_m = mcmc.json("summary", "lcdm.h5")["parameters"]["omega_m"]
    assert omega_m["mean"] == pytest.approx(0.2975, abs=0.002)
    assert str(mcmc.build) not in output("ldd", mcmc.program)


def test_the_manual_and_the_completion_know_every_option(mcmc, prefix):
    manual = (prefix / "share/man/man1/mcmc-mpi.1").read_text().replace("\\-", "-")
    commands = [path.stem.removeprefix("command_") for path in (mcmc.root / "src/cli").glob("command_*.c")]
    assert "sample" in commands and set(commands) <= set(complete(prefix, ""))
    for command in commands:
        section = manual.split(f".SS {command}\n")[1].split("\n.S")[0]
        options = re.findall(r"^  (?:-., )?(--[\w-]+)", mcmc.run(command, "--help").stdout, re.MULTILINE)
        assert complete(prefix, command, "--") == options
        assert re.findall(r"^\.TP\n\.B (?:-., )?(--[\w-]+)", section, re.MULTILINE) == options[1:]
    assert complete(prefix, "fit.ini", "--over") == ["--overwrite"]
    assert complete(prefix, "plot", "cor") == ["corner"]


def test_the_source_archive_holds_the_sources_and_no_build(mcmc):
    output("cpack", "--config", mcmc.build / "CPackSourceConfig.cmake", "-B", mcmc.folder)
    with tarfile.open(next(mcmc.folder.glob("*.tar.gz"))) as archive:
        names = {name.partition("/")[2] for name in archive.getnames()}
    assert {"CMakeLists.txt", "LICENSE", "jobs/setup.sh"} <= names
    assert {str(path.relative_to(mcmc.root)) for path in mcmc.root.glob("src/**/*.[ch]")} <= names
    assert not [name for name in names if name.startswith(("build", ".git/"))]
