"""One job at a time, and no lease to remove by hand."""

import json
import os
import signal
import time

import pytest
from cluster import IS_MPICH, LONG, assert_same_draws, wait_until


@pytest.fixture
def killed(model, reference):
    job = model.start(rate=reference.calls / 2)
    model.wait_for_draws(job)
    job.kill()
    return model


def move_lease(model, age=0, **holder):
    """As if its job had been on another node."""
    lease = model.folder / "run.h5.lease"
    with lease.open("r+") as file:
        text = json.dumps(json.load(file) | {"host": "node17", "process_space": "elsewhere"} | holder)
        file.seek(0)
        file.write(text)
        file.truncate()
    os.utime(lease, (time.time() - age,) * 2)


def test_a_second_job_is_refused_here_and_from_another_node(model, reference):
    first = model.start(rate=reference.calls / 600)
    wait_until(model.output.exists)
    assert "in use by another job" in model.run("--overwrite", ranks=2, expect=2).stderr
    move_lease(model)
    assert "node17" in model.run(expect=2).stderr
    assert model.status()["state"] == "running"
    first.signal(signal.SIGUSR1)
    first.finish(expect=75)
    model.run()
    assert_same_draws(model.output, reference.path)


def test_the_heart_beats_during_a_long_call(model):
    job = model.start(rate=1 / 600)
    model.wait_for_calls(job, 1)
    lease = model.folder / "run.h5.lease"
    before = lease.stat().st_mtime_ns
    wait_until(lambda: lease.stat().st_mtime_ns > before, seconds=30)
    assert model.calls == 1


def test_a_dead_job_on_another_node_frees_the_run(killed, reference):
    move_lease(killed)
    assert killed.status()["state"] == "running"
    if not LONG:
        move_lease(killed, age=40)
        assert killed.status()["state"] == "killed"
    killed.run()
    assert_same_draws(killed.output, reference.path)
    assert killed.leftovers() == []


def test_a_requeued_job_does_not_wait_for_its_former_self(killed):
    move_lease(killed, job="77", cluster="test", restarts=0)
    killed.pretend_slurm(CLUSTER_NAME="test", RESTART_COUNT=1)
    assert "waiting" not in killed.run(settings={"stop.max_time": "1h"}).stderr


def test_a_job_that_wakes_after_a_takeover_changes_nothing(model, reference):
    sleeper = model.start(rate=reference.calls / 3)
    model.wait_for_draws(sleeper)
    sleeper.signal(signal.SIGSTOP)
    move_lease(model, age=40)
    model.run()
    content = model.output.read_bytes()
    sleeper.signal(signal.SIGCONT)
    assert "no longer this job's" in sleeper.finish(expect=1)
    assert model.output.read_bytes() == content
    assert_same_draws(model.output, reference.path)


@pytest.mark.parametrize("output, words", [("scratch", "a folder"), ("missing/run.h5", "No such"), ("pipe", "plain")])
def test_an_output_that_cannot_be_written_is_bad_input(model, output, words):
    os.mkfifo(model.folder / "pipe")
    assert words in model.run("-o", output, "--overwrite", expect=2).stderr


def test_another_mpis_launcher_is_named(model):
    model.mcmc.environment |= {"OMPI_COMM_WORLD_SIZE": "4"} if IS_MPICH else {"PMI_RANK": "0", "PMI_SIZE": "4"}
    for command in ["run.ini"], ["maximize", "run.ini"]:
        assert "another MPI's launcher" in model.mcmc.run(*command, expect=2).stderr
    assert not model.output.exists()


def test_tasks_of_one_step_that_did_not_join_are_told_so(model):
    model.pretend_slurm(STEP_ID=0)
    job = model.start(rate=200)
    model.wait_for_calls(job, 1)
    assert "--mpi=pmix" in model.run(expect=2).stderr
