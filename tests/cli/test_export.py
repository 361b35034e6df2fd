"""`export`, and the reading commands on real runs: finished, live and killed."""

import csv
import subprocess
import time

import getdist
import h5py
import numpy as np
import pytest
from text_chains import save_chains

CONFIG = r"""
    [run]
    seed = 1
    [data]
    towns = towns.csv
    [params]
    a = exponential(1, label="\alpha")
    z[town] = normal(1e6, 1)
    phase = uniform(-pi, pi, periodic=yes)
    [derived]
    twice = 2 * a
    high = a > 1
    [likelihood]
    log_density = 4 * cos(phase - 3)
"""


def write_model(mcmc):
    mcmc.write("towns.csv", 'town\nSt Louis\nSt_Louis\n"=a,b"\n')
    mcmc.write("fit.ini", CONFIG)


def load_getdist(root):
    return getdist.loadMCSamples(str(root), no_cache=True, settings={"ignore_rows": 0.3})


def test_a_run_is_exported_whole_and_exact(mcmc):
    write_model(mcmc)
    mcmc.run("fit.ini")
    summary = mcmc.json("summary", "fit.h5")
    assert summary["converged"]
    assert mcmc.json("diagnose", "fit.h5")["verdict"]["trusted"]
    with h5py.File(mcmc.folder / "fit.h5") as file:
        a, z, lp = file["posterior/a"][:], file["posterior/z"][:], file["sample_stats/lp"][:]
    assert summary["parameters"]["a"]["best"] == a.flat[lp.argmax()]

    mcmc.run("export", "fit.h5", "--format", "getdist", "-o", "out/fit")
    theirs = load_getdist(mcmc.folder / "out/fit")
    names = ["a", "z[=a,b]", "z[St_Louis]", "z[St_Louis]_", "phase", "twice", "high"]
    assert theirs.getParamNames().list() == names
    assert theirs.getParamNames().numNonDerived() == 5
    assert (theirs.getParamNames().parWithName("a").label, theirs.ranges.getLower("a")) == (r"\alpha", 0)
    np.testing.assert_array_equal(theirs.samples[:, 1:4], z.reshape(-1, 3))
    np.testing.assert_array_equal(theirs.loglikes, -lp.ravel())
    assert theirs.mean("a") == pytest.approx(summary["parameters"]["a"]["mean"])
    assert theirs.std("a") == pytest.approx(summary["parameters"]["a"]["sd"], rel=1 / a.size)
    np.testing.assert_allclose(np.loadtxt(mcmc.folder / "out/fit.covmat")[:4, :4], theirs.getCov(4), atol=1e-8)
    assert list(mcmc.json("summary", "out/fit")["parameters"].values()) == list(summary["parameters"].values())

    mcmc.run("export", "fit.h5", "--format", "csv", "-o", "out/fit")
    with (mcmc.folder / "out/fit.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [float(row["z[=a,b]"]) for row in rows] == z[..., 0].ravel().tolist()
    assert (rows[-1]["chain"], rows[-1]["draw"]) == (str(len(a) - 1), str(a.shape[1] - 1))


def test_desi_limits_agree_with_getdist(mcmc):
    mcmc.run(mcmc.root / "configs/desi_bao/w0wa.ini", settings={"run.seed": 1, "stop.ess": 5000})
    mcmc.run("export", "w0wa.h5", "--format", "getdist", "-o", "desi")
    ours = mcmc.json("summary", "w0wa.h5")["parameters"]
    theirs = load_getdist(mcmc.folder / "desi").getMargeStats()
    for name, entry in ours.items():
        for interval, limit in zip(entry["intervals"], theirs.parWithName(name).limits[:2], strict=True):
            assert (interval["upper_limit"] is not None) == bool(limit.onetail_upper), name
            assert (interval["lower_limit"] is not None) == bool(limit.onetail_lower), name
            # A 2.5% quantile's own error is 2.7 times the mean's.
            assert interval["hdi"] == pytest.approx([limit.lower, limit.upper], abs=3 * 2.7 * entry["mcse"]), name
    # Published as -1.34, from chains of their own.
    assert ours["wa"]["intervals"][0]["upper_limit"] == pytest.approx(-1.34, abs=4 * 2 * ours["wa"]["mcse"])


def test_live_and_killed_runs_show_committed_draws(mcmc):
    write_model(mcmc)
    settings = {"stop.ess": 1e9, "stop.max_draws": 10**9, "run.thin": 200, "run.checkpoint_every": "0.1s"}
    command = mcmc.command("fit.ini", "--quiet", settings=settings)
    with subprocess.Popen(command, cwd=mcmc.folder, env=mcmc.environment) as sampler:
        try:
            while not (mcmc.folder / "fit.h5").exists() or mcmc.json("summary", "fit.h5")["draws"] < 20:
                assert sampler.poll() is None
                time.sleep(0.05)
            assert "still going" in mcmc.run("diagnose", "fit.h5").stdout
        finally:
            sampler.kill()
    summary = mcmc.json("summary", "fit.h5")
    assert (summary["state"], summary["converged"]) == ("killed", False)
    with h5py.File(mcmc.folder / "fit.h5") as file:
        assert summary["parameters"]["a"]["mean"] == pytest.approx(file["posterior/a"][:, : summary["draws"]].mean())
    assert mcmc.json("diagnose", "fit.h5")["verdict"]["findings"][-1]["fault"] == "unfinished"
    assert "committed draws" in mcmc.run("export", "fit.h5", "--format", "csv", "-o", "fit").stderr
    assert len((mcmc.folder / "fit.csv").read_text().splitlines()) == 1 + summary["chains"] * summary["draws"]


def test_a_run_still_in_warm_up_has_nothing_to_show(mcmc):
    write_model(mcmc)
    settings = {"sampler.method": "metropolis", "sampler.burn_in": 10**8, "stop.max_draws": 10**9}
    mcmc.run("fit.ini", settings=settings | {"stop.max_time": "0.2s"}, expect=75)
    assert mcmc.json("summary", "fit.h5")["parameters"]["a"]["mean"] is None
    assert not mcmc.json("diagnose", "fit.h5")["verdict"]["trusted"]
    assert "no draws past its warm-up" in mcmc.run("summary", "fit.h5").stdout
    assert "no draws yet" in mcmc.run("export", "fit.h5", "--format", "csv", "-o", "fit", expect=2).stderr


def test_rejected_points_are_reported(mcmc):
    mcmc.write("like.c", "double mcmc_loglike(void *s, const double *x, double *d) { return x[1] > 1 ? 0.0 / 0 : 0; }")
    mcmc.write("fit.ini", "[params]\nz = uniform(5, 6)\nx = normal(0, 1)\n[plugin]\nfile = like.c\non_error = reject\n")
    mcmc.run("fit.ini", settings={"run.seed": 1, "run.omit": "z"})
    rejected = mcmc.json("summary", "fit.h5")["rejected"]
    z, x = rejected["points"][0]["theta"]
    text = " ".join(mcmc.run("summary", "fit.h5").stdout.split())
    assert f"gave NaN at {rejected['nan']} points, first at z = {z:.6g}, x = {x:.6g}." in text


def test_an_export_replaces_only_an_export(mcmc):
    draws = np.random.default_rng(1).normal(size=(5, 50))
    save_chains(mcmc, {"x": draws}, "five")
    save_chains(mcmc, {"x": draws[:2]}, "two", weights=np.full((2, 50), 3))
    mcmc.write("five.csv", "y\n1\n")
    before = {path: path.read_bytes() for path in mcmc.folder.iterdir()}
    for kind in ("getdist", "csv"):
        assert "--overwrite" in mcmc.run("export", "two", "--format", kind, "-o", "five", expect=2).stderr
    assert {path: path.read_bytes() for path in mcmc.folder.iterdir()} == before

    mcmc.run("export", "five", "--format", "getdist", "-o", "out")
    mcmc.run("export", "two", "--format", "getdist", "-o", "out")
    assert sorted(path.name for path in mcmc.folder.glob("out*.txt")) == ["out_1.txt", "out_2.txt"]
    assert np.loadtxt(mcmc.folder / "out_2.txt").tolist() == np.loadtxt(mcmc.folder / "two_2.txt").tolist()
    mcmc.run("export", "two", "--format", "csv", "-o", "five.csv", "--overwrite")
    assert (mcmc.folder / "five.csv").read_text().startswith("chain,draw,weight,x,lp\n0,0,3,")


def test_csv_columns_have_distinct_names(mcmc):
    draws = np.random.default_rng(1).normal(size=(2, 50))
    root = save_chains(mcmc, dict.fromkeys(["chain", "draw", "lp"], draws))
    mcmc.run("export", root, "--format", "csv", "-o", "out")
    assert (mcmc.folder / "out.csv").read_text().startswith("chain,draw,chain_,draw_,lp,lp_\n")
