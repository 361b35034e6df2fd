"""A user's names never get mixed up with those of the statistics."""

import csv

import arviz
import numpy as np
import pytest
from scipy import stats

CONFIG = """
[run]
seed = 1
[data]
y = [0.7]
[params]
{name} = normal(0, 1)
b = normal(0, 1)
[likelihood]
y = normal({name} + b, 1)
"""


@pytest.mark.parametrize("name", ["lp", "log_prior", "log_likelihood", "log_likelihood_y", "diverging", "iteration"])
def test_a_parameter_may_be_named_like_a_statistic(mcmc, name):
    results = []
    for used in "plain", name:
        mcmc.write(f"{used}.ini", CONFIG.format(name=used))
        mcmc.run(f"{used}.ini")
        mcmc.run("reweight", f"{used}.h5", f"{used}.ini", "-o", f"{used}2.h5", settings={"params.b": "normal(0, 0.8)"})
        summaries = [mcmc.json("summary", f"{used}{ending}.h5") for ending in ("", "2")]
        results.append([(s["log_evidence"], s["best_lp"], s["parameters"][used]) for s in summaries])
    assert results[0] == results[1]
    evidence = results[1][0][0]
    assert evidence["value"] == pytest.approx(stats.norm.logpdf(0.7, 0, 3**0.5), abs=4 * evidence["error"])


def test_the_file_and_the_export_keep_both(mcmc):
    mcmc.write("fit.ini", CONFIG.format(name="lp"))
    mcmc.run("fit.ini")
    run = arviz.from_netcdf(mcmc.folder / "fit.h5")
    assert run.sample_stats["total_log_likelihood"].values == pytest.approx(
        stats.norm.logpdf(0.7, run.posterior["lp"] + run.posterior["b"])
    )
    with pytest.raises(TypeError, match="log likelihood not found"):
        arviz.loo(run)
    mcmc.run("export", "fit.h5", "--format", "csv", "-o", "fit.csv")
    with (mcmc.folder / "fit.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert np.array_equal([float(row["lp"]) for row in rows], run.posterior["lp"].values.ravel())
    assert np.array_equal([float(row["lp_"]) for row in rows], run.sample_stats["lp"].values.ravel())


def test_reweighting_takes_no_derived_value_for_a_plugins_likelihood(mcmc):
    mcmc.write(
        "like.c",
        """double mcmc_loglike(void *state, const double *theta, double *derived)
        { derived[0] = 5 * theta[0]; return -theta[0] * theta[0] / 2; }""",
    )
    mcmc.write(
        "fit.ini",
        "[run]\nseed = 1\n[params]\na = normal(0, 1)\n[plugin]\nfile = like.c\nderived = log_likelihood_plugin",
    )
    mcmc.run("fit.ini")
    log = mcmc.run("reweight", "fit.h5", "fit.ini", "-o", "new.h5", settings={"derived.twice": "2 * a"}).stderr
    assert "its stored values are used" in log and mcmc.json("status", "new.h5")["weights"]["reused"] == ["plugin"]
    assert mcmc.json("summary", "new.h5")["parameters"]["a"]["mean"] == pytest.approx(
        mcmc.json("summary", "fit.h5")["parameters"]["a"]["mean"]
    )


@pytest.mark.parametrize("centre, method", [(0, "nuts"), (4, "fitted")])
def test_the_statistics_are_those_of_the_kernel_that_made_the_draws(mcmc, centre, method):
    """With two modes, `auto` leaves NUTS."""
    likelihood = f"log_density = -(a^2 - {centre})^2 * 5 - b^2"
    mcmc.write("fit.ini", f"[run]\nseed = 1\n[params]\na = normal(0, 5)\nb = normal(0, 5)\n[likelihood]\n{likelihood}")
    mcmc.run("fit.ini", settings={"run.checkpoint_every": "0s"})
    with_nuts = mcmc.json("status", "fit.h5")["method"] == "nuts"
    assert with_nuts == (method == "nuts")
    run = arviz.from_netcdf(mcmc.folder / "fit.h5")
    for name in "energy", "n_steps", "diverging", "step_size", "tree_depth":
        assert (name in run.sample_stats) == (name in run.warmup_sample_stats) == with_nuts
