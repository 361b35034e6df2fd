"""Likelihoods that crash, exit, hang or raise, on four ranks."""

import json
import os
import shlex
import signal
import subprocess
import time
from pathlib import Path

import h5py
import pytest

# Each misbehaves, as $FAULT says, where a > $EDGE once a process has made $AFTER calls.
SOURCES = {
    "like.cpp": """
        #include <mcmc/plugin.h>
        #include <math.h>
        #include <stdlib.h>
        #include <string.h>
        #include <unistd.h>
        __attribute__((noinline)) static int solve(const char *fault) {
            volatile char stack[256] = {};
            if (!strcmp(fault, "segfault")) *(volatile int *)0 = 1;
            if (!strcmp(fault, "overflow")) return solve(fault) + stack[0];
            if (!strcmp(fault, "exception")) throw 1;
            if (!strcmp(fault, "exit")) exit(0);
            while (!strcmp(fault, "hang")) sleep(1);
            return 0;
        }
        double mcmc_loglike(void *, const double *theta, double *) {
            static const char *fault = getenv("FAULT");
            static int calls, after = atoi(getenv("AFTER"));
            static double edge = atof(getenv("EDGE"));
            if (*fault && calls++ >= after && theta[0] > edge) return solve(fault) + INFINITY;
            return -theta[0] * theta[0] / 2;
        }""",
    "like.py": """
        import ctypes, os, subprocess, time
        fault, after, edge, calls = os.environ["FAULT"], int(os.environ["AFTER"]), float(os.environ["EDGE"]), 0
        def solve():
            if fault == "segfault": ctypes.string_at(0)
            if fault == "exception": raise ValueError("no convergence")
            if fault == "exit": os._exit(0)
            if fault == "hang": subprocess.run(["sleep", "1000"])
            if fault == "slow":
                open("called", "w").close()
                time.sleep(0.3)
                return 0.0
            return float("inf")
        def loglike(a):
            global calls
            calls += 1
            return solve() if fault and calls > after and a > edge else -a * a / 2""",
}
MESSAGES = {
    "segfault": "Segmentation fault",
    "overflow": "Segmentation fault",
    "exception": "exception|Aborted",
    "exit": "exit(0)",
    "hang": "timeout of 0.5 s",
    "infinity": "+inf",
}


def prepare(mcmc, file, fault, after=0, edge=1.0):
    mcmc.write(file, SOURCES[file])
    timeout = "timeout = 0.5s" if fault == "hang" else ""
    run = "[run]\nseed = 1\nchains = 4\ncheckpoint_every = 0s\n[stop]\ness = 400\nmin_draws = 500\n"
    mcmc.write("fit.ini", f"{run}[params]\na = uniform(-4, 2.5)\n[plugin]\nfile = {file}\n{timeout}\n")
    mcmc.environment |= {"FAULT": fault, "AFTER": str(after), "EDGE": str(edge), "TEST_MARK": str(mcmc.folder)}


def processes(mcmc):
    """Those that this test started, however indirectly."""
    mark, found = f"TEST_MARK={mcmc.folder}\0".encode(), []
    for environment in Path("/proc").glob("[0-9]*/environ"):
        try:
            if mark in environment.read_bytes():
                found.append(int(environment.parent.name))
        except OSError:
            pass
    return found


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize("file", SOURCES)
@pytest.mark.parametrize("fault", ["segfault", "exception", "exit", "hang", "infinity"])
def test_a_failure_ends_the_job_and_the_run_resumes(mcmc, file, fault):
    prepare(mcmc, file, fault, after=300)
    failed = mcmc.run("fit.ini", ranks=4, expect=None, timeout=60)
    errors = failed.stderr
    # MPICH's mpirun reports the signal with which it kills the other ranks.
    assert failed.returncode == (signal.SIGKILL if "BAD TERMINATION" in failed.stdout else 1), errors
    wait_until(lambda: not processes(mcmc))
    assert errors.count("To replay") == 1
    assert any(message in errors for message in MESSAGES[fault].split("|"))
    if fault != "infinity" and (file, fault) != ("like.py", "exit"):
        assert "solve" in errors

    mcmc.environment["AFTER"] = "0"
    replay = shlex.split(next(line for line in errors.splitlines() if "mcmc-mpi check" in line))
    assert replay[-1] in mcmc.run(*replay[1:], expect=1).stderr

    mcmc.environment["FAULT"] = ""
    assert "Continuing" in mcmc.run("fit.ini").stderr


def test_a_stack_overflow_is_reported(mcmc):
    prepare(mcmc, "like.cpp", "overflow")
    assert "like.cpp:9" in mcmc.run("check", "fit.ini", "--at", "a = 2", expect=1).stderr


@pytest.mark.parametrize(
    ("file", "fault"), [("like.cpp", "segfault"), ("like.cpp", "exit"), ("like.cpp", "hang"), ("like.py", "exception")]
)
def test_failures_can_be_rejected(mcmc, file, fault):
    prepare(mcmc, file, fault, edge=2.2)
    settings = {"plugin.on_error": "reject", "plugin.timeout": "0.1s" if fault == "hang" else "1h"}
    done = mcmc.run("fit.ini", ranks=4, settings=settings)
    assert not processes(mcmc)
    assert "rejected" in done.stdout + done.stderr
    assert "rejected" in json.dumps(mcmc.json("summary", "fit.h5"))
    with h5py.File(mcmc.folder / "fit.h5") as run:
        draws = run["posterior/a"][:]
    assert 1.5 < draws.max() <= 2.2
    if fault != "hang":  # one rank passes its chains' points in batches, and must blame the right ones
        mcmc.run("fit.ini", "-o", "batched.h5", settings=settings)
        with h5py.File(mcmc.folder / "batched.h5") as run:
            assert (run["posterior/a"][:] == draws).all()


def test_no_worker_outlives_a_killed_rank(mcmc):
    prepare(mcmc, "like.py", "hang", edge=-10)
    command = mcmc.command("fit.ini", settings={"plugin.timeout": "1h"})
    with subprocess.Popen(command, cwd=mcmc.folder, env=mcmc.environment, stderr=subprocess.DEVNULL) as rank:
        try:
            wait_until(lambda: any(Path(f"/proc/{pid}/comm").read_text() == "sleep\n" for pid in processes(mcmc)))
        finally:
            rank.kill()
    wait_until(lambda: not processes(mcmc))


@pytest.mark.parametrize("stop", [signal.SIGUSR1, signal.SIGTERM, signal.SIGINT])
def test_a_signal_to_every_process_lets_the_call_finish(mcmc, stop):
    prepare(mcmc, "like.py", "slow", edge=-10)
    command = mcmc.command("fit.ini")
    with subprocess.Popen(command, cwd=mcmc.folder, env=mcmc.environment, stderr=subprocess.PIPE, text=True) as rank:
        wait_until((mcmc.folder / "called").exists)
        for pid in processes(mcmc):
            if Path(f"/proc/{pid}/comm").read_text() != "orted\n":
                os.kill(pid, stop)
        errors = rank.communicate(timeout=60)[1]
    assert rank.returncode == 75, errors
