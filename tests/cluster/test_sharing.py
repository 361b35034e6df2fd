"""Dear calls: any rank makes them, and one that is stuck holds up neither checkpoints nor a stop."""

import random
import signal

import pytest
from cluster import IS_MPICH, LONG, assert_same_draws, read_slots, wait_until

# With DEAR set, a call takes 6 ms and notes its rank; on rank SLOW it takes three times as long. The call numbered
# STUCK_AT of rank STUCK never ends. With QUICK set, a call takes 0.3 ms. With UNEVEN set, one point in ten takes
# ten times as long. With RECORD set, the points are noted; with KNOWN set, any point that was not gives +inf, an error.
# With WALLED set, three points in four are refused at once. With WEAK set, it is a signal's amplitude and phase.
LIKELIHOOD = """
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static int number(const char *name) { return getenv(name) ? atoi(getenv(name)) : -1; }

static void note(const char *path, int rank)
{
    FILE *file = fopen(path, "a");
    fprintf(file, "%d\\n", rank);
    fclose(file);
}

/* The other ranks outlive the stuck one, unless a launcher takes its end for a crash. */
__attribute__((destructor)) static void linger(void)
{
    if (getenv("STUCK"))
        usleep(300000), note("exits", number("PMI_RANK"));
}

static int is_known(const double *theta)
{
    FILE *file = fopen("points", "r");
    double row[2];
    int found = 0;
    while (!found && fread(row, sizeof row, 1, file))
        found = row[0] == theta[0] && row[1] == theta[1];
    fclose(file);
    return found;
}

double mcmc_loglike(void *state, const double *theta, double *derived)
{
    static int calls;
    const int rank = number(getenv("PMIX_RANK") ? "PMIX_RANK" : "PMI_RANK");
    if (++calls == number("STUCK_AT") && rank == number("STUCK"))
        for (note("stuck", rank);;)
            sleep(1);
    if (getenv("RECORD")) {
        FILE *file = fopen("points", "a");
        fwrite(theta, sizeof *theta, 2, file);
        fclose(file);
    }
    if (getenv("KNOWN") && !is_known(theta))
        return note("failures", rank), INFINITY;
    if (getenv("WALLED") && fmod(fabs(theta[0] + theta[1]) * 1e12, 4) > 1)
        return -INFINITY;
    if (getenv("UNEVEN") && fmod(fabs(theta[0] + theta[1]) * 1e12, 10) < 1)
        usleep(60000);
    if (getenv("QUICK"))
        usleep(300);
    if (getenv("DEAR")) {
        usleep(rank == number("SLOW") ? 18000 : 6000);
        note("ranks", rank);
    }
    if (getenv("WEAK"))
        return theta[0] * (2 * cos(theta[1]) - theta[0] / 2);
    return -(theta[0] * theta[0] + (theta[1] - theta[0]) * (theta[1] - theta[0])) / 2;
}
"""
CONFIG = """
[run]
seed = 3
chains = 2
[stop]
ess = {ess}
rhat = 1.05
[sampler]
method = {method}
[params]
a = uniform(-10, 10)
b = uniform(-10, 10)
[plugin]
file = like.c
"""


@pytest.fixture
def method():
    return "fitted"


@pytest.fixture
def ess():
    return 300


@pytest.fixture
def alone(model, method, ess):
    """The model's run on one rank, with quick calls."""
    model.mcmc.write("like.c", LIKELIHOOD)
    model.mcmc.write("run.ini", CONFIG.format(method=method, ess=ess))
    model.run("-o", "alone.h5")
    return model.folder / "alone.h5"


def test_spare_ranks_take_calls_and_change_no_draw(model, alone):
    model.start(ranks=6, environment={"DEAR": "1", "SLOW": "1"}).finish(expect=0)
    assert_same_draws(model.output, alone)
    needed = model.status()["calls"]
    assert needed == model.mcmc.json("status", alone)["calls"]
    ranks = [int(rank) for rank in (model.folder / "ranks").read_text().split()]
    # Ranks 2 to 5 have no chain. The last calls are all the chains', and a fair share would be two thirds.
    assert sum(rank >= 2 for rank in ranks[-300:]) > 150
    assert len(ranks) < 1.2 * needed


@pytest.mark.parametrize("ess", [600])
def test_redraws_of_a_free_phase_spoil_no_call_made_ahead(model, alone):
    signal_priors = {"params.a": "uniform(0, 10)", "params.b": "uniform(-pi, pi, periodic=yes)"}
    settings = signal_priors | {"sampler.search": "local"}
    model.start(settings=settings, environment={"WEAK": "1"}).finish(expect=0)
    model.output.rename(alone)
    model.start(ranks=6, settings=settings, environment={"WEAK": "1", "DEAR": "1"}).finish(expect=0)
    assert_same_draws(model.output, alone)
    assert len((model.folder / "ranks").read_text().split()) < 1.2 * model.status()["calls"]


@pytest.mark.parametrize("ess", [50])
def test_quick_refusals_do_not_hide_that_calls_are_dear(model, alone):
    walled = {"DEAR": "1", "WALLED": "1"}
    model.start(ranks=6, settings={"sampler.search": "local", "stop.max_draws": 400}, environment=walled).finish()
    ranks = [int(rank) for rank in (model.folder / "ranks").read_text().split()]
    assert sum(rank >= 2 for rank in ranks[-100:]) > 25


@pytest.mark.parametrize("ess", [100])
def test_a_failure_counts_only_in_a_call_that_is_needed(model, alone):
    """Uneven calls let climbs run ahead, some of them to points that the search then has no use for."""
    model.mcmc.write("run.ini", (model.folder / "run.ini").read_text().replace("chains = 2", "chains = 16"))
    model.start(environment={"RECORD": "1"}).finish(expect=0)
    model.output.rename(alone)
    uneven = {"DEAR": "1", "UNEVEN": "1", "KNOWN": "1"}
    model.start(ranks=8, environment=uneven).finish(expect=0)
    assert (model.folder / "failures").exists()
    assert_same_draws(model.output, alone)

    # The last point is a chain's, and will have been asked for early.
    model.output.unlink()
    (model.folder / "points").write_bytes((model.folder / "points").read_bytes()[:-16])
    assert "+inf" in model.start(ranks=8, environment={"DEAR": "1", "KNOWN": "1"}).finish(expect=1)


@pytest.mark.parametrize("ess", [20000 if LONG else 1000])
def test_kills_lose_no_draw_while_calls_are_made_ahead(model, alone):
    """MCMC_LONG=1 asks for 100 kills."""
    made, chance = model.folder / "ranks", random.Random(1)
    made.touch()
    for _ in range(100 if LONG else 3):
        enough = made.stat().st_size + 2 * chance.randrange(100, 300)  # two bytes a call
        job = model.start(ranks=chance.randrange(3, 6), every="0.03s", environment={"DEAR": "1"})
        wait_until(lambda job=job, enough=enough: not job.alive or made.stat().st_size > enough)
        assert job.alive, job.log.read_text()
        job.kill()
    model.run()
    assert_same_draws(model.output, alone)


@pytest.mark.parametrize(("method", "rank", "dear"), [("fitted", 0, {"DEAR": "1"}), ("metropolis", 1, {})])
def test_a_stuck_call_stops_neither_checkpoints_nor_a_stop(model, alone, rank, dear):
    job = model.start(ranks=3, environment={"STUCK": str(rank), "STUCK_AT": "150"} | dear)
    wait_until((model.folder / "stuck").exists)
    wait_until(model.output.exists)
    first = read_slots(model.output)[-1]["sequence"]
    model.wait_for_checkpoint(job, lambda slot: slot["sequence"] > first + 5)
    if rank == 0:
        wait_until(lambda: "rank 0 has been in one call" in job.log.read_text(), pause=0.1)
        wait_until(lambda: model.status()["seconds_left"] is None, pause=0.3)
        assert "Rank 0 is stuck" in model.mcmc.run("status", "run.h5").stdout
    job.signal(signal.SIGUSR1)
    assert f"rank {rank} abandons a call" in (log := job.finish(expect=75, timeout=60)) and "a = " in log
    if IS_MPICH:  # its mpirun merges the statuses of all ranks, where Open MPI's keeps the first
        assert set(map(int, (model.folder / "exits").read_text().split())) == {0, 1, 2} - {rank}
    assert model.status()["state"] == "stopped" and model.leftovers() == []
    model.run()
    assert_same_draws(model.output, alone)


@pytest.mark.skipif(not LONG, reason="waits three minutes; set MCMC_LONG=1")
def test_others_finish_the_run_of_a_rank_that_is_stuck_in_the_search(model, alone):
    """Calls are quick, so the rank has a second call in hand, and would go on to make its chain's calls itself."""
    job = model.start(ranks=2, environment={"STUCK": "1", "STUCK_AT": "10", "QUICK": "1"})
    assert "Another rank will try it too" in job.finish(expect=0, timeout=360)
    assert_same_draws(model.output, alone)


def test_a_run_that_is_still_searching_shows_its_best_point(model):
    job = model.start(rate=50, every="0.05s")
    model.wait_for_checkpoint(job, lambda slot: len(slot["record"].get("course", [])) > 1)
    job.signal(signal.SIGUSR1)
    job.finish(expect=75)
    status = model.status()
    assert status["warmup_draws"] == 0 and status["seconds_left"] > 0
    assert list(status["best"]["location"]) == ["a", "b[1]", "b[2]"]
    assert status["course"][0][1] < status["course"][-1][1] <= status["best"]["log_density"]
    for command in ("status", "summary"):
        assert f"{status['best']['log_density']:.6g}" in model.mcmc.run(command, "run.h5").stdout
    model.mcmc.run("plot", "trace", "run.h5", "-o", "course.svg")
    assert "likelihood calls" in (model.folder / "course.svg").read_text()
