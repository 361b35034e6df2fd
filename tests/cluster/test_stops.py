"""Signals and time limits."""

import re
import signal
import time

import numpy as np
import pytest
from cluster import KERNELS, assert_same_draws, read_draws


def assert_stopped_cleanly(model):
    status = model.status()
    assert status["state"] == "stopped" and model.leftovers() == []
    draws = read_draws(model.output)
    assert draws["posterior/a"].shape == (6, status["draws"])
    assert all(np.isfinite(values).all() for values in draws.values())


@pytest.mark.parametrize("method", KERNELS)
def test_usr1_loses_nothing_in_any_phase(model, reference):
    for share, ranks in [(0.01, 2), (0.1, None), (0.7, 3)]:
        job = model.start(ranks=ranks, rate=reference.calls * share * 2, every="1h")
        model.wait_for_calls(job, max(reference.calls * share, model.calls + 10))
        job.signal(signal.SIGUSR1)
        assert "again" in job.finish(expect=75)
        assert_stopped_cleanly(model)
    model.run()
    assert_same_draws(model.output, reference.path)
    # Each of three restarts checks six saved points, and may repeat the calls of six unfinished moves.
    assert model.calls - reference.calls <= 3 * 6 * 64


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_term_and_ctrl_c_commit(model, reference, number):
    job = model.start(rate=reference.calls, every="1h")
    model.wait_for_calls(job, reference.calls / 3)
    job.signal(number)
    job.finish(expect=75)
    assert_stopped_cleanly(model)
    assert model.status()["calls"] >= reference.calls / 3 - 6
    model.run()
    assert_same_draws(model.output, reference.path)


def test_term_to_mpirun_harms_nothing(model, reference):
    job = model.start(ranks=2, rate=reference.calls / 5)
    model.wait_for_draws(job)
    before = model.status()["draws"]
    job.signal(signal.SIGTERM)
    job.finish(timeout=30)
    assert model.status()["draws"] >= before
    model.run()
    assert_same_draws(model.output, reference.path)


def test_max_time_stops_and_the_same_command_continues(model, reference):
    model.start(ranks=2, rate=reference.calls / 10, settings={"stop.max_time": "1s"}).finish(expect=75)
    assert_stopped_cleanly(model)
    model.run(settings={"stop.max_time": "1h"})
    assert_same_draws(model.output, reference.path)


@pytest.mark.parametrize("source", ["variable", "squeue"])
def test_the_time_limit_of_slurm_is_found_unasked(model, reference, source):
    if source == "squeue":
        model.pretend_slurm("echo 78 1-00:00:00; echo 77 0:02")
    else:
        # An end that passes during a slow start would count as stale.
        model.pretend_slurm(JOB_END_TIME=int(time.time()) + 8)
    assert "time is up" in model.start(rate=reference.calls / 30).finish(expect=75)
    assert_stopped_cleanly(model)


@pytest.mark.parametrize("squeue", ["echo 77 1:00:00", "exit 1"])
def test_a_stale_end_time_stops_nothing(model, squeue):
    model.pretend_slurm(squeue, JOB_END_TIME=int(time.time()) - 60)
    model.run()


def test_a_limit_that_is_extended_during_the_job_is_followed(model, reference):
    model.pretend_slurm("if [ -e asked ]; then echo 77 1:00:00; else touch asked; echo 77 0:04; fi")
    model.start(rate=reference.calls / 4).finish(expect=0)


def test_a_requeued_job_overwrites_only_what_it_found(finished, reference):
    arguments, options = ["--overwrite"], {"rate": reference.calls / 20, "settings": {"stop.max_time": "1s"}}
    calls = []
    for job, restarts in ("77", 1), ("77", 2), ("78", 3):
        finished.pretend_slurm(JOB_ID=job, RESTART_COUNT=restarts)
        log = finished.start(*arguments, **options).finish(expect=75)
        assert "without --overwrite" in log and ("Continuing" in log) == (restarts == 2)
        calls.append(finished.status()["calls"])
    assert calls[0] < calls[1] < reference.calls


def test_a_kill_during_the_very_first_round_loses_only_the_last_interval(model):
    settings = {"run.chains": 400, "stop.max_draws": 1}
    job = model.start(rate=100, settings=settings)
    model.wait_for_checkpoint(job, lambda slot: slot["record"]["calls"] > 20)
    job.kill()
    status = model.status()
    assert status["phase"] == "starts" and 20 < status["calls"] < 400
    model.run(settings=settings, expect=3)
    model.run("-o", "whole.h5", settings=settings, expect=3)
    assert_same_draws(model.output, model.folder / "whole.h5")


def test_a_call_that_would_pass_the_limit_is_not_begun(model):
    model.start(rate=1, settings={"stop.max_time": "1.9s", "run.chains": 1}).finish(expect=75)
    assert model.calls == 1


def test_progress_counts_only_calls_that_were_made(model):
    log = model.start(rate=4, settings={"stop.max_time": "2.5s"}).finish(expect=75)
    counts = [int(count) for count in re.findall(r" (\d+) calls?,", log)]
    assert counts[0] == 0 and 0 < counts[-1] <= model.calls
