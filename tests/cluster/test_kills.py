"""SIGKILL at random moments. MCMC_LONG=1 asks for 100 kills of each kernel; -k picks kernels, and -s shows figures."""

import os
import random
import signal
import time

import arviz
import h5netcdf
import pytest
from cluster import KERNELS, LONG, assert_same_draws, process_fields, wait_until

KILLS = 100 if LONG else 5
INTERVAL = 0.1
# Several intervals pass between kills, so that a run without checkpoints would repeat far too much.
SECONDS_BETWEEN = 0.35
CHAINS, MOST_RANKS = 6, 4
WIDE = """
[run]
seed = 1
chains = 11
[stop]
min_draws = 4000
[params]
tau = lognormal(0, 0.2)
x[60] = normal(0, tau)
[likelihood]
log_density = -0.5 * (sum(x) - 3)^2
"""


@pytest.mark.parametrize("method", KERNELS)
def test_a_run_killed_again_and_again_ends_with_the_same_bits(model, reference, method):
    chance = random.Random(method)
    rate = reference.calls / (SECONDS_BETWEEN * KILLS)
    # Half the moments lie in the first tenth of the run, where the warm-up changes phase.
    moments = sorted(reference.calls * chance.uniform(0, 0.1 if kill % 2 else 0.98) for kill in range(KILLS))
    ranks, committed, repeated, phases = None, 0, [], set()
    for kill, moment in enumerate(moments):
        ranks = chance.choice([count for count in (None, 2, 3, MOST_RANKS) if count != ranks])
        before = model.calls
        job = model.start(ranks=ranks, rate=rate, every=f"{INTERVAL}s")
        if kill % 5 == 4:
            time.sleep(chance.uniform(0, 0.3))  # while it starts, or rebuilds the file
        else:
            model.wait_for_calls(job, before + moment - committed)
        if not job.alive:
            job.finish(expect=0)
        job.kill()

        gained = 0
        if model.output.exists():
            status = model.status()
            assert status["state"] in ("killed", "converged") and status["calls"] >= committed
            gained, committed = status["calls"] - committed, status["calls"]
            phases.add(status["phase"])
            with h5netcdf.File(model.output) as file:
                assert file["posterior/a"].shape[1] >= status["draws"]
        repeated.append(model.calls - before - gained)

    model.run()
    assert_same_draws(model.output, reference.path)
    assert arviz.from_netcdf(model.output).posterior["a"].notnull().all()
    assert model.status()["method"].startswith(method) and model.leftovers() == []
    # A kill also loses the calls in flight, and a restart checks each chain's saved point. On a busy machine one kill
    # may exceed its share, but not all.
    allowed = rate * INTERVAL + MOST_RANKS + CHAINS
    print(f"{method}: repeated {sum(repeated) / KILLS:.0f} a kill, {max(repeated)} at most, of {allowed:.0f}", phases)
    assert sum(repeated) <= KILLS * allowed


def test_a_wide_formula_survives_kills(model):
    """Its chains change SIMD lanes with the rank count, and its file is large enough for ranks to share the copying."""
    model.config.write_text(WIDE)
    model.run("-o", "whole.h5")
    total = model.mcmc.json("status", "whole.h5")["calls"]
    for ranks, share in [(2, 0.05), (3, 0.3), (None, 0.6)]:
        job = model.start(ranks=ranks, every="0.02s")
        model.wait_for_checkpoint(job, lambda slot, goal=share * total: slot["record"]["calls"] >= goal)
        job.kill()
    model.run(ranks=2)
    assert_same_draws(model.output, model.folder / "whole.h5")


def test_a_lost_rank_ends_the_job(model, reference):
    job = model.start(ranks=3, rate=reference.calls / 3)
    model.wait_for_draws(job)
    ranks = job.ranks
    os.kill(ranks[-1], signal.SIGKILL)
    job.finish(timeout=30)
    assert job.process.returncode not in (0, 75)
    wait_until(lambda: not any(map(process_fields, ranks)), seconds=30)
    assert model.status()["draws"] > 0
    model.run(ranks=2)
    assert_same_draws(model.output, reference.path)


def test_the_ranks_do_not_outlive_mpirun(model, reference):
    job = model.start(ranks=2, rate=reference.calls / 10)
    model.wait_for_calls(job, reference.calls / 20)
    ranks = job.ranks
    job.signal(signal.SIGKILL)
    wait_until(lambda: not any(map(process_fields, ranks)), seconds=30)
    model.run()
    assert_same_draws(model.output, reference.path)


@pytest.mark.parametrize("method", ["fitted"])
def test_a_kill_keeps_the_finished_part_of_a_round_of_points(model):
    """The first round evaluates a start for each chain."""
    chains = 300
    settings = {"run.chains": chains, "stop.max_draws": 10}
    model.start("-o", "whole.h5", settings=settings).finish()
    whole = model.calls
    model.counter.write_bytes(bytes(8))
    model.start(rate=20, settings=settings | {"stop.max_time": "1s"}).finish(expect=75)
    job = model.start(ranks=3, rate=200, every="0.05s", settings=settings)
    model.wait_for_checkpoint(job, lambda slot: slot["record"]["calls"] >= chains / 3)
    job.kill()
    status, made = model.status(), model.calls
    assert status["phase"] == "starts" and status["calls"] < chains
    model.start(ranks=2, settings=settings).finish()
    assert_same_draws(model.output, model.folder / "whole.h5")
    rechecked = 8  # to see that the likelihood is the same
    assert model.calls - made <= whole - status["calls"] + rechecked
