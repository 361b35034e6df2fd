"""Kills and stops during the global search."""

import signal

import pytest
from cluster import assert_same_draws

# Rugged along the frequency, and with exchangeable blocks, so that the search goes through all its stages.
CONFIG = """
[run]
seed = 5
chains = 6
[stop]
ess = 300
rhat = 1.03
[params]
a = normal(0, 10)
b[2] = uniform(-20, 20)
frequency = uniform(0, 1)
mu[2] = uniform(-5, 5)
[likelihood]
log_density_ripples = 4 * cos(60 * frequency) - 100 * (frequency - 0.5)^2
log_density_labels = -8 * (min(mu) + 2)^2 - 8 * (max(mu) - 1)^2
[plugin]
file = paced.so
params = a, b
derived = bend
"""


@pytest.mark.parametrize("method", ["auto"])
def test_a_search_that_is_killed_and_stopped_ends_with_the_same_bits(model):
    model.config.write_text(CONFIG)
    model.run("-o", "whole.h5")
    whole = model.mcmc.json("status", "whole.h5")
    search = whole["search"]
    assert search["kind"] == "global" and "trade places" in search["text"]

    phases = []
    for turn, (ranks, share) in enumerate([(2, 0.04), (None, 0.25), (None, 0.5), (3, 0.53), (None, 0.8), (2, 0.83)]):
        job = model.start(ranks=ranks, rate=search["calls"] / 4, every="0.05s")
        model.wait_for_checkpoint(job, lambda slot, goal=share * search["calls"]: slot["record"]["calls"] >= goal)
        if turn % 2:
            job.signal(signal.SIGUSR1)
            job.finish(expect=75)
        else:
            job.kill()
        phases.append(model.status()["phase"])
    assert phases.count("search") >= 2, phases

    model.run(ranks=2)
    assert_same_draws(model.output, model.folder / "whole.h5")
    assert model.status()["search"] == search
