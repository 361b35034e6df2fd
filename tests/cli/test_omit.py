"""Variables that are left out of the file."""

import arviz as az
import numpy as np
import pytest

CONFIG = """
    [run]
    seed = 1
    [stop]
    ess = 300
    [data]
    y = 1.5
    [params]
    z[40] = normal(0, 1)
    a = normal(0, 1)
    [derived]
    twice = 2 * z
    total = sum(z)
    [likelihood]
    y = normal(a + mean(z), 1)
"""


def posterior(mcmc, name):
    return az.from_netcdf(mcmc.folder / name).posterior


def test_the_other_variables_keep_their_draws(mcmc):
    mcmc.write("fit.ini", CONFIG)
    mcmc.run("fit.ini", "-o", "all.h5")
    printed = mcmc.run("fit.ini", settings={"run.omit": "z, twice"}).stdout
    whole, kept = posterior(mcmc, "all.h5"), posterior(mcmc, "fit.h5")
    assert set(kept) == {"a", "total"} and "z[" not in printed
    common = min(whole.sizes["draw"], kept.sizes["draw"])
    assert np.array_equal(whole["total"][:, :common], kept["total"][:, :common])
    assert (mcmc.folder / "fit.h5").stat().st_size < (mcmc.folder / "all.h5").stat().st_size / 2

    summary = mcmc.json("summary", "fit.h5")
    assert list(summary["parameters"]) == ["a", "total"]
    assert summary["parameters"]["total"]["mean"] == pytest.approx(float(kept["total"].mean()))
    assert "omit" in summary["log_evidence"]["reason"]
    assert "omit" in mcmc.run("reweight", "fit.h5", "fit.ini", "-o", "new.h5", expect=2).stderr
    assert "omit" in mcmc.run("predict", "fit.h5", "-o", "new.h5", expect=2).stderr
    mcmc.run("fit.ini", "-o", "warm.h5", settings={"sampler.warm_start": "fit.h5"})


def test_a_run_continues_only_with_the_same_list(mcmc):
    mcmc.write("fit.ini", CONFIG)
    mcmc.run("fit.ini", settings={"run.omit": "z"})
    before = posterior(mcmc, "fit.h5")["a"].to_numpy()
    assert "`omit` in [run] has changed for z" in mcmc.run("fit.ini", expect=2).stderr
    mcmc.run("fit.ini", settings={"run.omit": "z", "stop.min_draws": 2 * before.shape[1]})
    after = posterior(mcmc, "fit.h5")["a"].to_numpy()
    assert after.shape[1] > before.shape[1] and np.array_equal(after[:, : before.shape[1]], before)


def test_omitting_a_derived_quantity_loses_nothing_else(mcmc):
    mcmc.write("fit.ini", CONFIG)
    mcmc.run("fit.ini", settings={"run.omit": "twice"})
    assert "value" in mcmc.json("summary", "fit.h5")["log_evidence"]
    mcmc.run("predict", "fit.h5", "-o", "predicted.h5")
    mcmc.run("reweight", "fit.h5", "fit.ini", "-o", "new.h5", settings={"data.y": 1.4})
    assert np.allclose(posterior(mcmc, "new.h5")["twice"], 2 * posterior(mcmc, "new.h5")["z"].to_numpy())


def test_an_omitted_variable_must_reach_the_ess_too(mcmc):
    """Under these steps `slow` has a tenth of the ESS of `quick`."""
    model = "[params]\nquick = normal(0, 1)\nslow = normal(0, 4)\n[likelihood]\nlog_density = 0\n"
    mcmc.write("fit.ini", "[run]\nseed = 1\nomit = slow\n" + model)
    settings = {"sampler.adapt": "no", "sampler.scale": 1.5, "stop.rhat": 1.1, "stop.ess": 2000}
    log = mcmc.run("fit.ini", settings=settings | {"stop.max_draws": 7000}, expect=3).stderr
    assert "The ESS of slow" in log and "differs most" not in log


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"run.omit": "twise"}, "did you mean `twice`"),
        ({"run.omit": "z[1]"}, "whole variables"),
        ({"run.omit": "a z"}, "at least one parameter"),
        ({"run.omit": "z", "stop.r_minus_1": 0.01}, "r_minus_1"),
    ],
)
def test_mistakes(mcmc, settings, words):
    mcmc.write("fit.ini", CONFIG)
    assert words in mcmc.run("fit.ini", settings=settings, expect=2).stderr
