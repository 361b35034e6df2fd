"""Plugins that change the process around them, or write more than they declare."""

import contextlib
import os
import signal
import subprocess

import h5py
import numpy as np
import pytest
from test_plugin_failures import prepare, processes, wait_until

CONFIG = "[run]\nseed = 1\nchains = 4\n[params]\na = uniform(-10, 10)\n[plugin]\nfile = {}\n"
PLACES = pytest.mark.parametrize("on_error", ["stop", "reject"], ids=["in the rank", "in a worker"])
VECTOR_SOURCES = {
    "like.c": """
        double mcmc_loglike(void *state, const double *theta, double *derived) {
            for (int i = 0; i < 4; i++) derived[i] = 10 * (i + 1) + theta[0];
            return -theta[0] * theta[0] / 2;
        }""",
    "like.py": "def loglike(a): return -a * a / 2, {'r': [10 + a, 20 + a, 30 + a], 'last': 40 + a}",
}


def write(mcmc, file, source, more=""):
    mcmc.write(file, source)
    mcmc.write("fit.ini", CONFIG.format(file) + more)


def draws(mcmc, output="fit.h5", name="a"):
    with h5py.File(mcmc.folder / output) as run:
        return run["posterior"][name][:]


@pytest.mark.parametrize("file", VECTOR_SOURCES)
def test_a_derived_vector_is_stored_and_usable(mcmc, file):
    write(mcmc, file, VECTOR_SOURCES[file], "derived = r[3], last\n[derived]\nboth = r[2] + last\nall = sum(r)\n")
    mcmc.run("fit.ini")
    a = draws(mcmc)
    assert np.allclose(draws(mcmc, name="r"), a[..., None] + [10, 20, 30])
    for name, expected in {"last": 40 + a, "both": 60 + 2 * a, "all": 60 + 3 * a}.items():
        assert np.allclose(draws(mcmc, name=name), expected)


def test_elements_listed_one_by_one_are_refused(mcmc):
    write(mcmc, "like.c", VECTOR_SOURCES["like.c"], "derived = r[1], r[2], r[3], last\n")
    assert "list an array once" in mcmc.run("check", "fit.ini", expect=2).stderr


@PLACES
@pytest.mark.parametrize("array", ["derived", "gradient"])
def test_an_overrun_is_caught(mcmc, array, on_error):
    source = f"""
        double mcmc_loglike(void *state, const double *theta, double *derived) {{ return 0; }}
        double mcmc_loglike_grad(void *state, const double *theta, double *derived, double *gradient) {{
            for (int i = 0; i < 50000; i++) {array}[i] = 0;
            return 0;
        }}"""
    write(mcmc, "like.c", source, f"derived = one\non_error = {on_error}\n")
    assert f"past the end of `{array}`, which has room for 1 number." in mcmc.run("fit.ini", expect=1).stderr


@pytest.mark.parametrize("moves_at", [0, 1, 700], ids=["set-up", "first call", "later call"])
def test_chdir_moves_only_the_plugin(mcmc, moves_at):
    source = f"""
        #include <stdlib.h>
        #include <unistd.h>
        static int calls;
        static void count(void) {{
            if (calls == {moves_at} && chdir("inner")) abort();
            if (calls++ >= {moves_at} && access("table", F_OK)) abort();
        }}
        int mcmc_open(const void *setup, void **state) {{ count(); return 0; }}
        double mcmc_loglike(void *state, const double *theta, double *derived) {{
            count();
            return -theta[0] * theta[0] / 2;
        }}"""
    write(mcmc, "like.c", source)
    mcmc.write("inner/table", "")
    mcmc.run("fit.ini")
    assert mcmc.json("status", "fit.h5")["state"] == "converged"
    assert os.listdir(mcmc.folder / "inner") == ["table"]


def test_floating_point_modes_hold_only_in_the_plugin(mcmc):
    source = """
        #define _GNU_SOURCE
        #include <fenv.h>
        #include <math.h>
        #include <stdlib.h>
        int mcmc_open(const void *setup, void **state) {
            if (getenv("STRICT")) feenableexcept(FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW), fesetround(FE_UPWARD);
            return 0;
        }
        double mcmc_loglike(void *state, const double *theta, double *derived) {
            if (getenv("STRICT") && fegetround() != FE_UPWARD) abort();
            const double rounded = floor(theta[0] * 1024) / 1024; /* exact in any mode */
            return -rounded * rounded / 2;
        }"""
    write(mcmc, "like.c", source)
    mcmc.run("fit.ini", "-o", "plain.h5")
    mcmc.environment["STRICT"] = "1"
    mcmc.run("fit.ini")
    assert np.array_equal(draws(mcmc), draws(mcmc, "plain.h5"))


# At one call, if the file `slow` is there, each waits for a program. A failure of that is a refused point.
SOLVERS = {
    "like.c": """
        #include <math.h>
        #include <stdlib.h>
        double mcmc_loglike(void *state, const double *theta, double *derived) {
            static int calls;
            if (++calls >= 300 && calls <= 301 && system("sh solver.sh")) return -INFINITY;
            return -theta[0] * theta[0] / 2;
        }""",
    "like.py": """
        import itertools, subprocess
        calls = itertools.count(1)
        def loglike(a):
            if next(calls) == 300:
                subprocess.run(["sh", "solver.sh"], check=True)
            return -a * a / 2""",
}


@pytest.mark.parametrize(("file", "stop"), [("like.c", signal.SIGUSR1), ("like.py", signal.SIGTERM)])
def test_a_signal_that_kills_a_solver_changes_no_draw(mcmc, file, stop):
    write(mcmc, file, SOLVERS[file])
    mcmc.write("solver.sh", "if [ -e slow ]; then rm slow; exec sleep 100; fi")
    mcmc.run("fit.ini", "-o", "calm.h5")
    mcmc.write("slow", "")
    mcmc.environment["TEST_MARK"] = str(mcmc.folder)
    command = mcmc.command("fit.ini", "--quiet")
    with subprocess.Popen(command, cwd=mcmc.folder, env=mcmc.environment) as rank:
        wait_until(lambda: not (mcmc.folder / "slow").exists())
        for pid in sorted(processes(mcmc), key=lambda pid: pid != rank.pid):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, stop)
        assert rank.wait(60) == 75
    mcmc.run("fit.ini")
    assert np.array_equal(draws(mcmc), draws(mcmc, "calm.h5"))


@pytest.mark.parametrize(("fault", "words"), [("segfault", "Segmentation fault"), ("hang", "timeout of 0.5 s")])
def test_status_says_why_a_compiled_plugin_ended_the_job(mcmc, fault, words):
    prepare(mcmc, "like.cpp", fault, after=300)
    # MPICH's launcher kills the other rank, and reports that signal if it sees it in time.
    allowed = (1, signal.SIGKILL) if "HYDRA" in subprocess.getoutput("mpirun --version") else (1,)
    assert mcmc.run("fit.ini", ranks=2, expect=None).returncode in allowed
    wait_until(lambda: not processes(mcmc))
    status = mcmc.json("status", "fit.h5")
    assert status["state"] == "failed"
    assert words in status["message"]
    assert "mcmc-mpi check" in mcmc.run("status", "fit.h5").stdout
    mcmc.environment["FAULT"] = ""
    mcmc.run("fit.ini")
    assert mcmc.json("status", "fit.h5")["state"] == "converged"


def test_a_thread_that_never_ends_is_named_and_abandoned(mcmc):
    source = """
        import atexit, threading
        threading.Thread(target=threading.Event().wait, name="monitor").start()
        atexit.register(lambda: open("saved", "w").close())
        def loglike(a): return -a * a / 2"""
    write(mcmc, "like.py", source)
    assert "without waiting for its thread monitor" in mcmc.run("check", "fit.ini").stderr
    assert (mcmc.folder / "saved").exists()


@pytest.mark.parametrize("level", [1, 2])
def test_a_worker_starts_where_files_in_memory_cannot_be_executed(mcmc, level):
    """The setting belongs to a process namespace, so only this command sees it."""
    confined = ["unshare", "--pid", "--fork", "--mount-proc", "sh", "-c"]
    confined += [f'echo {level} > /proc/sys/vm/memfd_noexec && "$@"', "sh"]
    if subprocess.run([*confined, "true"], capture_output=True).returncode:
        pytest.skip("needs root, and Linux 6.3")
    write(mcmc, "like.py", "def loglike(a): return -a * a / 2")
    subprocess.run([*confined, *mcmc.command("check", "fit.ini")], cwd=mcmc.folder, env=mcmc.environment, check=True)


ENDS_A_CHILD = {
    "like.c": """
        #include <math.h>
        #include <signal.h>
        #include <sys/wait.h>
        #include <unistd.h>
        double mcmc_loglike(void *state, const double *theta, double *derived)
        {
            int status;
            const pid_t child = fork();
            if (!child)
                sleep(2), _exit(0);
            kill(child, SIGTERM);
            waitpid(child, &status, 0);
            return WIFSIGNALED(status) ? 0 : INFINITY;
        }
    """,
    "like.py": """
        import math, os, signal, time
        def loglike(a):
            if not (child := os.fork()):
                time.sleep(2)
                os._exit(0)
            os.kill(child, signal.SIGTERM)
            return 0 if os.WIFSIGNALED(os.waitpid(child, 0)[1]) else math.inf
    """,
}


@pytest.mark.parametrize(("file", "on_error"), [("like.c", "stop"), ("like.c", "reject"), ("like.py", "stop")])
def test_a_likelihood_can_end_the_children_that_it_forks(mcmc, file, on_error):
    mcmc.write(file, ENDS_A_CHILD[file])
    mcmc.write("fit.ini", f"[params]\na = normal(0, 1)\n[plugin]\nfile = {file}\non_error = {on_error}")
    quick = {"sampler.method": "metropolis", "sampler.starts": 1, "sampler.burn_in": 10, "stop.max_draws": 20}
    mcmc.run("fit.ini", settings=quick | {"run.chains": 2, "run.seed": 1}, expect=3)
