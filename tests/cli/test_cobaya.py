import math
import os
import shutil
import subprocess
import sys

import h5py
import pytest

os.environ["COBAYA_NOMPI"] = "1"
cobaya_model = pytest.importorskip("cobaya.model")

MODEL = """
    likelihood:
      slow: "lambda x: __import__('time').sleep(0.02 * ('MEASURING' in __import__('os').environ)) or -x**2 / 2"
      quick: "lambda y: -(y - 1)**2 / 2"
    prior:
      tilt: "lambda x: x"
    params:
      x: {prior: [-10, 10], ref: 0, proposal: 1, latex: \\\\alpha}
      y: {prior: {dist: norm, loc: 3, scale: 1}}
      total: {derived: "lambda x, y: x + y"}
"""


def convert(mcmc, yaml):
    shutil.copy(mcmc.root / "configs/cobaya/cobaya_model.py", mcmc.folder)
    command, environment = [sys.executable, "cobaya_model.py", yaml], mcmc.environment | {"MEASURING": "1"}
    text = subprocess.check_output(command, cwd=mcmc.folder, env=environment, text=True)
    return mcmc.write("model.ini", f"{text}python = {sys.executable}\n")


def test_a_converted_model_has_cobayas_posterior(mcmc):
    config = convert(mcmc, mcmc.write("model.yaml", MODEL).name)
    assert "fast = y\n" in config.read_text()
    mcmc.run(config, settings={"run.seed": 1})
    with h5py.File(mcmc.folder / "model.h5") as run:
        for name, mean, variance in [("x", 1, 1), ("y", 2, 0.5), ("total", 3, 1.5)]:
            assert run["posterior"][name][:].mean() == pytest.approx(mean, abs=4 * math.sqrt(variance / 1000))


def test_priors_keep_their_densities(mcmc):
    priors = [
        "{dist: truncnorm, loc: 1, scale: 2, min: 0, max: 3}",
        "{dist: halfnorm, scale: 2}",
        "{dist: halfcauchy, scale: 2}",
        "{dist: loguniform, a: 0.01, b: 10}",
        "{dist: lognorm, s: 0.5, scale: 2}",
        "{dist: gamma, a: 2, scale: 3}",
        "{dist: expon, scale: 3}",
        "{dist: beta, a: 2, b: 3}",
        "{dist: t, df: 3, loc: 1, scale: 2}",
        "{dist: laplace, loc: 1, scale: 2}",
        "{dist: logistic, loc: 1, scale: 2}",
    ]
    point = {f"p{i}": 0.4 for i in range(len(priors))}
    params = "".join(f"  {name}: {{prior: {prior}}}\n" for name, prior in zip(point, priors, strict=True))
    yaml = mcmc.write("model.yaml", f"likelihood: {{one: }}\nparams:\n{params}")
    shown = mcmc.run("check", convert(mcmc, yaml.name), "--at", ", ".join(f"{name} = 0.4" for name in point)).stdout
    values = dict(line.split(" = ") for line in shown.splitlines())
    assert float(values["log_prior"]) == pytest.approx(cobaya_model.get_model(str(yaml)).logprior(point), rel=1e-10)


def test_the_camb_example_agrees_with_the_c_likelihood(mcmc):
    pytest.importorskip("camb")

    def values_at(config, point, **settings):
        shown = mcmc.run("check", mcmc.root / "configs" / config, "--at", point, settings=settings).stdout
        return {name: float(value) for name, value in (line.split(" = ") for line in shown.splitlines())}

    point = "H0 = 68.5, ombh2 = 0.0222, omch2 = 0.117"
    camb = values_at("cobaya/desi_camb.ini", point, **{"plugin.python": sys.executable})
    plain = values_at("desi_bao/lcdm.ini", f"omega_m = {camb['omegam']}, h_rd = {camb['h_rd']}")
    assert camb["log_likelihood"] == pytest.approx(plain["log_likelihood"], abs=0.1)  # CAMB includes radiation
