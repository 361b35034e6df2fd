"""mcmc_mpi.CobayaSampler, through cobaya-run."""

import math
import os
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest
from getdist import loadMCSamples
from scipy import stats

import mcmc_mpi

MODEL = """
    likelihood:
      slow: {external: "import_module('parts').slow"}
      quick.part: {external: "lambda y, z: -(y - 1)**2 / 2", type: cheap}
    prior:
      tilt: "lambda x, z: x + 5 if z > 1 else -np.inf"
    params:
      x: {prior: [-10, 10], ref: 0, proposal: 1, latex: \\alpha}
      y: {prior: {dist: norm, loc: 3, scale: 1}}
      z: {prior: {dist: rayleigh, scale: 2}, ref: {dist: norm, loc: 2, scale: 0.1}}
      total: {derived: "lambda x, y: x + y", latex: \\Sigma}
    sampler:
      mcmc_mpi.CobayaSampler: {seed: 1, checkpoint_every: 0.1}
    output: chains/fit
"""
PARTS = """
    import os, time
    calls = []
    def slow(x):
        calls.append(x)
        if len(calls) < 4 or "SLOW" in os.environ:
            time.sleep(0.2 if len(calls) < 4 else 0.01)
        return -x**2 / 2
"""
RUN = ["-m", "cobaya", "run"]


def test_a_model_on_two_ranks_survives_a_kill_and_is_read_by_cobayas_tools(mcmc, python):
    mcmc.write("parts.py", PARTS)
    mcmc.write("fit.yaml", MODEL)
    with subprocess.Popen([sys.executable, *RUN, "fit.yaml"], env=mcmc.environment | {"SLOW": "1"}) as process:
        while not os.path.exists("chains/fit.h5"):
            assert process.poll() is None
            time.sleep(0.1)
        process.kill()
    done = python(*RUN, "fit.yaml", "--resume", ranks=2)
    assert "Continuing" in done.stderr and "on 2 ranks" in done.stderr

    run = mcmc_mpi.open("chains/fit.h5")
    assert "plugin.fast=y, z" in str(run._file.root["run/provenance"][()]).replace("__normal", "")
    z = stats.rayleigh(scale=2)
    exact = {"x": (1, 1), "y": (2, 0.5), "total": (3, 1.5), "z": (z.expect(lb=1, conditional=True), z.var())}
    chains = loadMCSamples("chains/fit")
    for name, (mean, variance) in exact.items():
        assert run.draws[name].mean() == pytest.approx(mean, abs=4 * math.sqrt(variance / 1000))
        assert chains.mean(name) == pytest.approx(run.draws[name].mean())
    assert chains.paramNames.parWithName("total").label == r"\Sigma"
    assert chains["chi2__cheap"] == pytest.approx((chains["y"] - 1) ** 2, abs=1e-5)
    # The prior of x is e^x / (e^10 - e^-10).
    log_evidence = 0.5 + math.log(2 * math.pi) - 10 + stats.norm(0, math.sqrt(2)).logpdf(2)
    assert run.log_evidence[0] == pytest.approx(log_evidence, abs=4 * run.log_evidence[1])

    mcmc.write("post.yaml", "output: chains/fit\npost: {suffix: more, add: {likelihood: {more: 'lambda x: -x / 2'}}}")
    python(*RUN, "post.yaml")
    assert loadMCSamples("chains/fit.post.more").mean("x") == pytest.approx(0.5, abs=4 * math.sqrt(1.6 / 1000))

    mcmc.write("fit.yaml", MODEL.replace("loc: 3", "loc: 4"))
    refused = python(*RUN, "fit.yaml", "--resume", "--allow-changes", expect=1)
    assert "--force discards" in refused.stdout


def test_an_exception_ends_the_run_with_its_traceback(mcmc, python):
    mcmc.write("buggy.py", "def like(a):\n    return [-a * a][int(a > 0)]")
    model = "likelihood: {g: \"import_module('buggy').like\"}\nparams: {a: {prior: [-5, 5]}}\n"
    mcmc.write("bug.yaml", model + "sampler: {mcmc_mpi.CobayaSampler: }")
    failed = python(*RUN, "bug.yaml", expect=1)
    assert 'buggy.py", line 2' in failed.stdout + failed.stderr and "IndexError" in failed.stdout + failed.stderr


def test_products_in_a_script(python):
    script = """if True:
        import cobaya, numpy as np
        def like(a):
            return [np.cos(a)][int(a > 3)]
        params = {"a": {"prior": [-np.pi, np.pi], "periodic": True}}
        options = {"mcmc_mpi.CobayaSampler": {"seed": 1, "on_error": "reject"}}
        _, sampler = cobaya.run(dict(likelihood={"g": like}, params=params, sampler=options))
        products = sampler.products()
        draws = products["run"].draws["a"]
        assert draws.max() <= 3 and products["run"].record["rejected"]["crashed"]
        assert np.isclose(products["sample"].mean()[0], draws.mean())
        assert np.isclose(sampler.samples(to_getdist=True).mean("a"), draws.mean())
        print(products["logZ"], products["logZstd"])
    """
    value, error = map(float, python("-c", script).stdout.splitlines()[-1].split())
    exact = stats.uniform(-np.pi, 2 * np.pi).expect(lambda a: np.exp(np.cos(a)), ub=3)
    assert value == pytest.approx(math.log(exact), abs=4 * error)


def test_a_run_that_ends_early_has_products_and_advice_for_cobaya(python):
    script = """if True:
        import cobaya, math, time
        def run(like, options, **more):
            sampler = {"mcmc_mpi.CobayaSampler": {"seed": 1, **options}}
            return cobaya.run(dict(likelihood={"g": like}, params={"a": {"prior": [-5, 5]}}, sampler=sampler, **more))
        products = run(lambda a: time.sleep(0.01) or -a * a, {"max_time": 0.1}, output="fit")[1].products()
        assert not len(products["sample"]) and not products["run"].converged
        run(lambda a: -a * a if a < 0.5 else math.nan, {})
    """
    done = python("-c", script, expect=1)
    assert "Run it again with --resume" in done.stderr and "`on_error: reject`" in done.stdout + done.stderr


@pytest.mark.skipif(not os.environ.get("MCMC_LONG"), reason="set MCMC_LONG=1 to sample with CAMB")
@pytest.mark.parametrize("ranks", [1, 4])
def test_the_camb_example_gives_desis_values(mcmc, python, ranks):
    shutil.copytree(mcmc.root / "configs/cobaya", mcmc.folder, dirs_exist_ok=True)
    python(*RUN, "desi_camb.yaml", ranks=ranks)
    chains = loadMCSamples("chains/desi_camb")
    # DESI DR2 with nucleosynthesis, arXiv:2503.14738. Their baryon prior and last digit allow a tenth of an sd more.
    for name, (mean, sd) in {"omegam": (0.2975, 0.0086), "H0": (68.51, 0.58), "h_rd": (101.54, 0.73)}.items():
        assert chains.mean(name) == pytest.approx(mean, abs=(0.1 + 4 / math.sqrt(1000)) * sd)
        assert chains.std(name) == pytest.approx(sd, rel=0.1 + 4 / math.sqrt(2000))
