"""The same script alone, with `ranks`, under mpirun and in a notebook."""

import json
import os
import re
import signal
import subprocess
import sys
import threading
import time

import nbclient
import nbformat
import numpy as np
import pytest

import mcmc_mpi

SCRIPT = """
    import os, sys, time
    import mcmc_mpi

    words = sys.argv[3:]

    class Mishap(Exception):
        def __init__(self, value, where):
            super().__init__(f"{value} {where}")
            self.where = where

    def make(centre):
        def loglike(a):
            if "fail" in words and os.environ.get("PMIX_RANK", os.environ.get("PMI_RANK")) == "1":
                raise Mishap("no", "there")
            if "slow" in words:
                open("begun", "a").write(".")
                time.sleep(0.02)
            return -(a - centre) ** 2 / 2, a**2
        return loglike

    options = {"seed": 1, "chains": 8, "output": sys.argv[1]}
    if "mpi4py" in words:
        from mpi4py import MPI
        options["comm"] = MPI.COMM_WORLD.Split(MPI.COMM_WORLD.rank // 2)
        options["output"] += str(MPI.COMM_WORLD.rank // 2)
    try:
        run = mcmc_mpi.sample(make(1), {"a": "normal(0, 1)"}, ranks=int(sys.argv[2]), **options)
        os.write(1, f"{run.record['ranks']} {run.draws['blob'].sum()}\\n".encode())
    except Mishap as mishap:
        os.write(1, f"Mishap {mishap.where}\\n".encode())
"""


@pytest.fixture
def script(mcmc):
    return mcmc.write("fit.py", SCRIPT)


def test_every_way_to_run_gives_the_same_draws(python, script):
    _, total = python(script, "alone.h5", 1).stdout.split()
    spawned = python(script, "spawned.h5", 2)
    assert spawned.stdout == f"2 {total}\n" and spawned.stderr.count("Converged") == 1
    launched = python(script, "launched.h5", 8, ranks=2)
    assert launched.stdout == f"2 {total}\n" * 2 and launched.stderr.count("Converged") == 1
    split = python(script, "split.h5", 1, "mpi4py", ranks=3)
    assert sorted(split.stdout.splitlines()) == [f"1 {total}", f"2 {total}", f"2 {total}"]


def test_one_ranks_exception_reaches_all(python, script):
    assert python(script, "fit.h5", 2, "fail").stdout == "Mishap there\n"
    assert python(script, "fit.h5", 2, "fail", ranks=2).stdout == "Mishap there\n" * 2


@pytest.mark.parametrize(
    ("number", "status", "words"),
    [
        (signal.SIGINT, -signal.SIGINT, "KeyboardInterrupt"),
        (signal.SIGUSR1, 75, "signal USR1 arrived"),
        (signal.SIGTERM, 75, "told to end"),
        (signal.SIGKILL, -signal.SIGKILL, ""),
    ],
)
def test_the_ranks_save_the_run_when_their_caller_is_stopped(mcmc, python, script, number, status, words):
    command = [sys.executable, script, "fit.h5", "2", "slow"]
    command = ["env", "--default-signal=INT", *command]  # a shell's background jobs ignore it
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True) as process:
        while not os.path.exists("begun") or os.path.getsize("begun") < 40:
            assert process.poll() is None
            time.sleep(0.05)
        os.killpg(process.pid, number)
        errors = process.stderr.read()
    assert process.returncode == status and words in errors and ("USR1" in errors) == (number == signal.SIGUSR1)
    deadline = time.monotonic() + 60
    while not os.path.exists("fit.h5") or mcmc.json("status", "fit.h5")["state"] == "running":
        assert time.monotonic() < deadline
        time.sleep(0.1)
    assert mcmc_mpi.open("fit.h5").record["state"] == "stopped"


def test_a_joint_prior_is_normalised_on_the_thread_that_makes_all_calls(mcmc, python):
    """On any other it could meet a call that was made ahead, and share its buffers."""
    text = """
        import math, os, threading
        import mcmc_mpi

        def log_prior(a):
            assert threading.current_thread() is threading.main_thread()
            return 0 if a > 0 else -math.inf

        run = mcmc_mpi.sample(lambda a: -a * a / 2, {"a": "normal(0, 1)"}, log_prior=log_prior, seed=1, output="fit.h5")
    """
    found = []
    for ranks in None, 2:
        python(mcmc.write("fit.py", text), ranks=ranks)
        status = mcmc.json("status", "fit.h5")
        found.append((status["log_evidence"], status["calls"]))
        os.remove("fit.h5")
    evidence = found[0][0]
    assert evidence.get("value") == pytest.approx(-np.log(2) / 2, abs=4 * evidence.get("error", 0)), evidence
    assert found[0] == found[1]


def test_what_cannot_be_pickled_is_named():
    lock = threading.Lock()
    with pytest.raises(mcmc_mpi.BadInput, match="_thread.lock.*mpirun"):
        mcmc_mpi.sample(lambda a: lock and 0, {"a": "normal(0, 1)"}, ranks=2)


def test_a_copy_that_lacks_a_modules_state_is_refused(mcmc, python):
    mcmc.write("model.py", "centre = 0\ndef loglike(a): return -(a - centre)**2 / 2")
    call = "mcmc_mpi.sample(model.loglike, {'a': 'normal(0, 1)'}, derived=[], ranks=2, output='fit.h5')"
    done = python("-c", f"import mcmc_mpi, model; model.centre = 4; {call}", expect=1)
    assert "import modules afresh" in done.stderr and not os.path.exists("fit.h5")


def test_a_notebook(mcmc):
    cells = [
        "import mcmc_mpi\ncentre = 2\ndef loglike(a, b): return -(a - centre)**2 / 2 - b**2",
        "priors = dict(a='normal(0, 1)', b='normal(0, 1)')\nrun = mcmc_mpi.sample(loglike, priors, seed=1)\nrun",
        "run.plot()",
        "mcmc_mpi.sample(loglike, priors, seed=1, ranks=2).draws['a'].mean().item()",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    kernel = {
        "argv": [sys.executable, "-m", "ipykernel", "-f", "{connection_file}"],
        "display_name": "",
        "language": "",
    }
    mcmc.write("kernels/ours/kernel.json", json.dumps(kernel))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JUPYTER_PATH", str(mcmc.folder))
        nbclient.execute(notebook, kernel_name="ours", timeout=300, startup_timeout=300)
    for cell in notebook.cells[1], notebook.cells[3]:
        printed = "".join(output.get("text", "") for output in cell.outputs)
        assert "\r" in printed and re.search(r"\[[#.]{10}\]", printed) and "Converged" in printed
    assert "R-hat" in notebook.cells[1].outputs[-1].data["text/html"]
    assert "<svg" in notebook.cells[2].outputs[-1].data["image/svg+xml"]
    assert float(notebook.cells[3].outputs[-1].data["text/plain"]) == pytest.approx(1, abs=4 * np.sqrt(0.5 / 1000))
