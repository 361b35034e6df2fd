"""Configs, Stan programs and libraries, sampled from Python."""

import subprocess

import numpy as np
import pytest
from normal_model import QUICK, check_evidence, check_mean, check_normal

import mcmc_mpi


def test_a_config_with_a_python_plugin_or_a_function(mcmc):
    params = "[params]\na = normal(0, 1)\nb = normal(0, 1)\n"
    mcmc.write("like.py", "import scipy\ndef loglike(a):\n    return -(a - 1)**2 / 2")
    config = mcmc.write("fit.ini", f"{params}[plugin]\nfile = like.py\nparams = a\n")
    run = mcmc_mpi.sample(lambda b: -((b + 2) ** 2) / 2, config=config, seed=1)
    check_normal(run)
    assert run.path == mcmc.folder / "fit.h5"
    line = mcmc_mpi.sample(config=mcmc.root / "configs/line/line.ini", seed=1, output="line.h5")
    assert line.summary()["parameters"]["slope"]["mean"] == pytest.approx(line.draws["slope"].mean())


def test_a_stan_program(mcmc):
    pytest.importorskip("stanli")
    program = "data { int n; vector[n] y; } parameters { real a; } model { a ~ normal(0, 1); y ~ normal(a, 1); }"
    run = mcmc_mpi.sample(stan=mcmc.write("m.stan", program), data={"n": np.int64(3), "y": np.arange(3.0)}, seed=1)
    check_mean(run.draws["a"], 0.75, 0.5)


def test_stan_runs_without_an_output_leave_one_another_alone(mcmc):
    program = """
        data { array[2] int y; }
        transformed data { real shift = normal_rng(0, 1); }
        parameters { real a; }
        model { a ~ normal(10 * sum(y) + shift, 0.1); }
    """
    path = mcmc.write("m.stan", program)
    low = mcmc_mpi.sample(stan=path, data={"y": [False, np.False_]}, ess=200)
    high = mcmc_mpi.sample(stan=path, data={"y": np.ma.array([True, True])}, ess=200)
    assert low.draws["a"].mean() < 10 < high.draws["a"].mean() and list(mcmc.folder.iterdir()) == [path]
    assert low.maximize()["parameters"]["a"]["value"] == pytest.approx(low.draws["a"].mean(), abs=0.1)


def test_stan_takes_a_start_and_the_word_that_it_is_normalized(mcmc):
    program = """
        data { vector[2] y; }
        parameters { real a; }
        model { if (a < 50) reject("low"); target += normal_lpdf(a | sum(y), 1); }
    """
    model = {"stan": mcmc.write("m.stan", program), "data": {"y": [30, 40]}, "seed": 1}
    check_evidence(mcmc_mpi.sample(**model, start={"a": np.float32(60)}, normalized=True), 0)
    for mistake, message in [
        ({"start": {"a": [1, 2]}}, "^`start`: a must be a number"),
        ({"init": {"b": 1}}, "^`init` names none"),
        ({"start": [60]}, "`start` must be a dictionary"),
        ({"data": {"y": [1]}}, "m.stan, with `data`: "),
    ]:
        with pytest.raises(mcmc_mpi.BadInput, match=message):
            mcmc_mpi.sample(**model | mistake)


def test_a_stan_program_has_no_likelihood_to_maximize(mcmc):
    program = mcmc.write("m.stan", "parameters { real a; } model { a ~ normal(0, 1); }")
    with pytest.raises(mcmc_mpi.BadInput, match="likelihood=True cannot serve"):
        mcmc_mpi.maximize(stan=program, likelihood=True)


@pytest.mark.parametrize("file", ["half.so", "like.so", "like.c"])
def test_a_library_that_is_rebuilt_is_loaded_afresh(mcmc, file):
    like = "double mcmc_loglike(void *s, const double *u, double *d) { return -(*u - SHIFT) * (*u - SHIFT); }"
    stan = (mcmc.root / "tests/targets/bridgestan_half_normal.c").read_text()
    config = mcmc.write("fit.ini", f"[params]\nu = normal(0, 100)\n[plugin]\nfile = {file}")
    model = {"stan": file, "data": {"scale": 1}} if file == "half.so" else {"config": config}
    for shift in (0, 50, 0, 20):
        source = mcmc.write("like.c", f"#define SHIFT {shift}\n{stan if 'stan' in model else like}")
        if file.endswith(".so"):
            subprocess.run(["cc", "-shared", "-fPIC", source, "-o", file, "-lm"], check=True)
        assert mcmc_mpi.sample(**model, **QUICK, overwrite=True).draws["u"].mean() == pytest.approx(shift, abs=1)
