"""A Stan program's generated quantities through kills and changes of the rank count."""

import json

import h5py
import pytest
from cluster import assert_same_draws

PROGRAM = """
    data { int N; vector[N] y; }
    transformed data { real shift = normal_rng(0, 1); }
    parameters { simplex[2] share; ordered[2] mu; real<lower=0> sigma; }
    model {
      mu ~ normal(0, 5);
      sigma ~ exponential(1);
      for (n in 1:N) target += log_mix(share[1], normal_lpdf(y[n] | mu[1], sigma), normal_lpdf(y[n] | mu[2], sigma));
    }
    generated quantities {
      int k = categorical_rng(share);
      array[3] real y_new = normal_rng(rep_vector(mu[k] + shift, 3), sigma);
      real log_lik = normal_lpdf(y[1] | mu[k], sigma);
    }
"""


@pytest.mark.parametrize("ranks", [(None, None, None), (3, 3, 3), (3, None, 3)])
def test_generated_quantities_keep_their_bits(model, ranks):
    model.mcmc.write("mix.stan", PROGRAM)
    model.mcmc.write("mix.json", json.dumps({"N": 60, "y": [n % 2 * 6 + n / 30 for n in range(60)]}))
    model.config.write_text(
        "[stan]\nfile = mix.stan\ndata = mix.json\n[run]\nseed = 1\nchains = 6\n[stop]\nmin_draws = 2000\n"
    )
    model.run("-o", "whole.h5")
    total = model.mcmc.json("status", "whole.h5")["calls"]
    for count, share in zip(ranks, (0.02, 0.3, 0.5), strict=True):
        job = model.start(ranks=count, every="0.005s")
        model.wait_for_checkpoint(job, lambda slot, goal=share * total: slot["record"]["calls"] >= goal)
        job.kill()
        assert share > 0.1 or model.status()["state"] == "killed"
    model.run(ranks=ranks[0])
    assert_same_draws(model.output, model.folder / "whole.h5")
    with h5py.File(model.output) as found, h5py.File(model.folder / "whole.h5") as expected:
        assert "y_new" in found["posterior"]
        for name in ("log_likelihood/log_lik", "unconstrained_posterior/mu_unconstrained__"):
            assert found[name][()].tobytes() == expected[name][()].tobytes()
