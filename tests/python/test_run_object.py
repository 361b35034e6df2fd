"""What a `Run` shows, and how long its file lasts."""

import gc
from pathlib import Path

import numpy as np
import pytest
from normal_model import NORMAL, QUICK, by_name

import mcmc_mpi


def test_a_run_stays_itself_when_its_file_is_replaced(mcmc, monkeypatch):
    run = mcmc_mpi.sample(by_name, NORMAL, output="fit.h5", **QUICK)
    mean, figure = run.draws["a"].mean(), run.plot("marginal", "a")._repr_svg_()
    mcmc_mpi.sample(lambda a, b: by_name(a - 5, b), NORMAL, output="fit.h5", overwrite=True, **QUICK)
    monkeypatch.setenv("HOME", str(mcmc.folder))
    run.save("~/kept.h5")
    means = run.summary()["parameters"]["a"]["mean"], run.to_getdist().mean("a"), run.to_arviz().posterior["a"].mean()
    assert [*map(float, means), mcmc_mpi.open("kept.h5").draws["a"].mean()] == pytest.approx([mean] * 4)
    assert run.plot("marginal", "a")._repr_svg_() == figure
    copy = Path(run)
    del run
    assert not copy.parent.exists()


def test_results(mcmc):
    run = mcmc_mpi.sample(by_name, NORMAL, labels={"a": r"$\alpha$"}, seed=1)
    assert run.calls == mcmc.json("status", run.path)["calls"]
    assert run.diagnose()["verdict"]["trusted"] and "R-hat" in repr(run.summary()) and "<pre>" in run._repr_html_()
    best = run.maximize()["parameters"]["a"]
    assert (best["value"], best["error"]) == pytest.approx((0.5, 0.5**0.5), 1e-3)
    assert run.to_getdist().paramNames.parWithName("a").label == r"\alpha"
    run.plot("marginal", "a", mark={"a": 0.5}, range={"a": (None, 3)}, output="a.svg")
    assert "<svg" in Path("a.svg").read_text()
    with pytest.raises(mcmc_mpi.BadInput, match="nothing"):
        run.plot("trace", "nothing", output="a.svg")

    run.save("kept.h5")
    temporary, draws = run.path, run.draws["a"]
    del run
    kept = mcmc_mpi.open("kept.h5")
    assert not temporary.exists() and np.array_equal(kept.to_arviz().posterior["a"], draws)
    longer = mcmc_mpi.sample(by_name, NORMAL, seed=1, ess=5000, output="kept.h5")
    assert np.array_equal(longer.draws["a"][:, : draws.shape[1]], draws) and kept.draws["a"].shape == draws.shape
    with pytest.raises(mcmc_mpi.BadInput, match="likelihood has changed"):
        mcmc_mpi.sample(lambda a, b: 2 * by_name(a, b), NORMAL, output="kept.h5")


def test_a_run_that_cannot_be_saved_is_not_lost(mcmc):
    first, second = (mcmc_mpi.sample(by_name, NORMAL, **QUICK | {"seed": seed}) for seed in (1, 2))
    for _ in range(2):  # as each rank of a script would
        first.save("kept.h5")
    with pytest.raises(FileExistsError, match=f"overwrite=True.* stays in {second.path}"):
        second.save("kept.h5")
    assert np.array_equal(mcmc_mpi.open("kept.h5").draws["a"], first.draws["a"])
    path, draws = second.path, second.draws["a"]
    del second
    gc.collect()
    mcmc_mpi.open(path).save("kept.h5", overwrite=True)
    assert np.array_equal(mcmc_mpi.open("kept.h5").draws["a"], draws) and len(list(mcmc.folder.iterdir())) == 1
