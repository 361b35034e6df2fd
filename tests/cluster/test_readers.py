"""The file as other programs see it, during a run and after."""

import json
import signal
import subprocess

import arviz
import h5py
import numpy as np
import pytest
from cluster import LONG, assert_same_draws, read_draws, read_slots, wait_until

ENGINES = ["h5netcdf", "netcdf4"]
LABELLED = """
[run]
seed = 3
[data]
houses = houses.csv
[params]
z[county] = normal(0, 1)
w[floor] = normal(0, 1)
b[2] = normal(0, 1, label="\\beta")
b_dim_0 = normal(0, 1)
lp = normal(0, 1)
[sampler]
method = nuts
[likelihood]
y = normal(z[county] + w[floor], 1)
"""


@pytest.fixture
def labelled(mcmc):
    mcmc.write("houses.csv", "county,floor,y\nRamsey,10,1.5\nÎle,-2,0.5\nAnoka,10,-1\n")
    mcmc.write("run.ini", LABELLED)
    mcmc.run("run.ini", ranks=2)
    return mcmc.folder / "run.h5"


def test_arviz_h5py_and_ncdump_open_a_finished_run(mcmc, labelled):
    status = mcmc.json("status", labelled)
    for engine in ENGINES:
        data = arviz.from_netcdf(labelled, engine=engine)
        posterior = data.posterior
        assert posterior["z"].dims == ("chain", "draw", "z_dim_0") and posterior.sizes["draw"] == status["draws"]
        assert list(posterior["z_dim_0"].values) == ["Anoka", "Ramsey", "Île"]
        assert list(posterior["w_dim_0"].values) == [-2, 10]
        assert list(posterior["b_dim_0_"].values) == [1, 2] and posterior["b_dim_0"].dims == ("chain", "draw")
        assert data.sample_stats["diverging"].dtype == bool and data.sample_stats["n_steps"].dtype == np.int64
        assert data.warmup_posterior.sizes["draw"] == status["warmup_draws"] > 0
        assert arviz.summary(data, round_to="none")["r_hat"].max() == pytest.approx(status["rhat"])
    with h5py.File(labelled) as file:
        assert file["run/config"].asstr()[()] == (mcmc.folder / "run.ini").read_text()
        assert file["run"].attrs["seed"] == json.loads(file["run/provenance"][()])["seed"] == 3
        assert json.loads(file["run/record"][()])["state"] == "converged"
        assert file["posterior/b"].attrs["label"] == "\\beta" and file["posterior/z"].dims[2][0].shape == (3,)
    dump = subprocess.run(["ncdump", labelled], capture_output=True, text=True, check=True).stdout
    assert "double z(chain, draw, z_dim_0)" in dump


def test_a_run_stopped_before_its_first_draw_opens(model):
    job = model.start(rate=100)
    model.wait_for_calls(job, 20)
    job.signal(signal.SIGUSR1)
    job.finish(expect=75)
    for engine in ENGINES:
        assert arviz.from_netcdf(model.output, engine=engine).posterior["b"].shape == (6, 0, 2)
    subprocess.run(["ncdump", model.output], capture_output=True, check=True)
    assert model.status()["draws"] == 0


def test_unwritten_draws_of_a_killed_run_are_nan(model, reference):
    job = model.start(ranks=2, rate=reference.calls / 2)
    model.wait_for_draws(job)
    job.kill()
    assert "killed" in model.mcmc.run("status", "run.h5").stdout
    expected = read_draws(reference.path)["posterior/a"]
    for engine in ENGINES:
        data = arviz.from_netcdf(model.output, engine=engine)
        assert all(
            variable[:, -1].isnull().all() for variable in (*data.posterior.values(), *data.sample_stats.values())
        )
        values = data.posterior["a"].values
        written = np.nonzero(~np.isnan(values))
        assert np.array_equal(values[written], expected[written])
        assert (np.isfinite(values).sum(axis=1) >= read_slots(model.output)[-1]["draws"]).all()


def test_reading_during_a_run_succeeds_and_changes_nothing(model):
    """The run goes on, growing its file and committing, until the readers have had enough."""
    long = {"stop.min_draws": 100000, "sampler.adapt": "no", "sampler.scale": 1, "sampler.burn_in": 200}
    job = model.start(ranks=2, rate=5000, every="0.02s", settings=long)
    wait_until(model.output.exists)
    draws, files = 0, set()
    for read in range(300):
        status = model.status()
        assert status["state"] == "running" and status["draws"] >= draws
        draws = status["draws"]
        files.add(model.output.stat().st_size)
        if LONG or read % 10 == 0:
            data = arviz.from_netcdf(model.output, engine=ENGINES[read // 10 % 2])
            assert data.posterior["a"][:, :draws].notnull().all()
            for group in data.groups():
                data[group].close()
    job.signal(signal.SIGUSR1)
    job.finish(expect=75)
    assert len(files) > 1
    model.run(settings=long)
    model.run("-o", "unread.h5", settings=long)
    assert_same_draws(model.output, model.folder / "unread.h5")


def test_data_come_from_hdf5_as_from_text(mcmc):
    with h5py.File(mcmc.folder / "data.h5", "w") as file:
        file.create_dataset("group/x", data=np.array([[1, 2], [3, 5], [0, 1]], ">i2"), compression="gzip")
        file["hit"], file["scale"] = np.array([True, False, True]), np.float32(0.5)
        file["names"], file["cube"], file["none"] = ["a", "b"], np.ones((2, 2, 2)), np.ones(0)
    mcmc.write("x.txt", "1 2\n3 5\n0 1\n")
    model = "[run]\nseed = 1\n[params]\nb[2] = normal(0, scale)\n[likelihood]\nhit = bernoulli_logit(dot(x, b))\n"
    mcmc.write("text.ini", model + "[data]\nx = matrix(x.txt)\nhit = [1, 0, 1]\nscale = 0.5\n")
    mcmc.write("hdf.ini", model + "[data]\nx = data.h5:/group/x\nhit = data.h5:/hit\nscale = data.h5:/scale\n")
    mcmc.run("text.ini")
    mcmc.run("hdf.ini")
    assert_same_draws(mcmc.folder / "hdf.h5", mcmc.folder / "text.h5")
    for name, words in [
        ("names", "plain numbers"),
        ("cube", "3 dimensions"),
        ("none", "empty"),
        ("group", "no dataset"),
    ]:
        assert words in mcmc.run("hdf.ini", settings={"data.x": f"data.h5:/{name}"}, expect=2).stderr
