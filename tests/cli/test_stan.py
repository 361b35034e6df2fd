"""Stan programs, through stanli and through a library with BridgeStan's interface."""

import json
import math
import subprocess

import arviz as az
import h5py
import numpy as np
import pytest
from scipy import stats

NORMAL = """
    data { int N; vector[N] y; }
    parameters { real mu; real<lower=0> sigma; }
    transformed parameters { real precision = inv_square(sigma); }
    model { y ~ normal(mu, sigma); }
    generated quantities {
      real y_new = normal_rng(mu, sigma);
      vector[N] log_lik;
      for (n in 1:N) log_lik[n] = normal_lpdf(y[n] | mu, sigma);
    }
"""
Y = np.array([2.1, 3.4, 1.2, 4.8, 2.9, 3.3, 0.7, 2.2, 3.9, 2.6, 1.8, 3.1])
QUICK = {"run.seed": 1, "stop.ess": 200}


def sample(mcmc, program, data=None, *arguments, expect=0, ranks=None, **settings):
    """Keywords are settings, with __ for the dot."""
    mcmc.write("model.stan", program)
    if data is not None:
        mcmc.write("data.json", data if isinstance(data, str) else json.dumps(data))
        arguments = ("--data", "data.json", *arguments)
    settings = {"run.seed": 1} | {key.replace("__", "."): value for key, value in settings.items()}
    return mcmc.run("model.stan", *arguments, settings=settings, expect=expect, ranks=ranks)


def normal(mcmc, *arguments, **options):
    return sample(mcmc, NORMAL, {"N": len(Y), "y": Y.tolist()}, *arguments, **options)


def group(mcmc, name="posterior", file="model.h5"):
    with h5py.File(mcmc.folder / file) as run:
        return {key: value[...] for key, value in run[name].items() if value.ndim >= 2}


def assert_mean(draws, expected):
    assert abs(draws.mean() - expected) < 4 * az.mcse(draws), (draws.mean(), expected)


def test_a_normal_model_has_its_exact_posterior(mcmc):
    normal(mcmc, stop__ess=4000)
    run = az.from_netcdf(mcmc.folder / "model.h5")
    draws = {name: values.to_numpy() for name, values in run.posterior.items()}
    assert set(draws) == {"mu", "sigma", "precision", "y_new"}
    assert_mean(draws["mu"], Y.mean())
    assert_mean(draws["precision"], (len(Y) - 2) / (len(Y) * Y.var()))
    assert np.allclose(draws["precision"], draws["sigma"] ** -2)

    noise = (draws["y_new"] - draws["mu"]) / draws["sigma"]
    assert stats.kstest(noise.ravel(), "norm").pvalue > 1e-3
    assert abs(np.corrcoef(noise[0], noise[1])[0, 1]) < 4 / math.sqrt(noise.shape[1])
    assert abs(np.corrcoef(noise[:, 1:].ravel(), noise[:, :-1].ravel())[0, 1]) < 4 / math.sqrt(noise.size)

    expected = stats.norm.logpdf(Y, draws["mu"][..., None], draws["sigma"][..., None])
    assert np.allclose(run.log_likelihood["log_lik"], expected)
    assert np.isfinite(az.loo(run).elpd_loo)


def test_every_kind_of_constraint_keeps_its_jacobian(mcmc):
    program = """
        parameters {
          real<upper=-1.5> below;
          real<lower=0.1, upper=0.7> between;
          real<lower=0, upper=between> moving;
          real<offset=3, multiplier=10> scaled;
          simplex[3] shares;
          ordered[2] pair;
        }
        model {
          -1.5 - below ~ exponential(2);
          scaled ~ normal(5, 2);
          shares ~ dirichlet([1, 2, 5]');
          pair ~ std_normal();
        }
    """
    sample(mcmc, program, stop__ess=3000)
    draws = group(mcmc)
    assert set(draws) == {"below", "between", "moving", "scaled", "shares", "pair"}
    between = (0.7**3 - 0.1**3) / 3 / ((0.7**2 - 0.1**2) / 2)
    for name, mean in {"below": -2, "between": between, "moving": between / 2, "scaled": 5}.items():
        assert_mean(draws[name], mean)
    assert_mean(draws["shares"][..., 2], 5 / 8)
    assert_mean(draws["pair"][..., 1], 1 / math.sqrt(math.pi))
    hidden = {name.removesuffix("_unconstrained__") for name in group(mcmc, "unconstrained_posterior")}
    assert hidden == {"moving", "scaled", "shares", "pair"}
    summary = mcmc.json("summary", "model.h5")["parameters"]
    assert summary["shares[3]"]["mean"] == pytest.approx(draws["shares"][..., 2].mean())
    assert "unconstrained" not in " ".join(summary)


def test_bounds_are_found_although_most_points_are_rejected(mcmc):
    program = """
        parameters { real<lower=0> a; }
        transformed parameters { real<lower=0> excess = a - 6; }
        model { a ~ normal(10, 0.5); }
    """
    sample(mcmc, program)
    assert_mean(group(mcmc)["a"], 10)
    with h5py.File(mcmc.folder / "model.h5") as run:
        assert "unconstrained_posterior" not in run


def test_a_rejection_is_a_rejected_point(mcmc):
    program = 'parameters { real a; } model { if (a < 0) reject("index out of range: ", a); a ~ std_normal(); }'
    sample(mcmc, program)
    a = group(mcmc)["a"]
    assert a.min() >= 0
    assert_mean(a, math.sqrt(2 / math.pi))


def test_includes_and_paths_start_at_their_own_files(mcmc):
    mcmc.write("models/parts/prior.stan", "a ~ normal(centre(), s);")
    mcmc.write("shared/functions.stan", "real centre() { return 7; }")
    program = """
        functions {
        #include "functions.stan"
        }
        data { real s; }
        parameters { real a; }
        model {
        #include parts/prior.stan
        }
    """
    mcmc.write("models/my model.stan", program)
    mcmc.write("data #1.json", '{"s": 0.1}')
    mcmc.write("models/fit.ini", '[stan]\nfile = my model.stan\ndata = "../data #1.json"\ninclude_paths = ../shared')
    mcmc.run("models/fit.ini", settings=QUICK)
    mcmc.run("models/my model.stan", "--data", "data #1.json", settings=QUICK | {"stan.include_paths": "shared"})
    assert np.array_equal(group(mcmc, file="fit.h5")["a"], group(mcmc, file="my model.h5")["a"])
    assert_mean(group(mcmc, file="fit.h5")["a"], 7)
    mcmc.write("shared/functions.stan", "real centre() { return 8; }")
    assert "[stan] file has changed" in mcmc.run("models/fit.ini", expect=2).stderr


NARROW = """
    parameters { ordered[2] a; real<lower=0> b; }
    model { if (a[1] < 50) reject("too low"); a ~ normal([60, 70]', 1); b ~ exponential(1); }
"""


def test_initial_values_find_a_region_that_random_starts_miss(mcmc):
    message = sample(mcmc, NARROW, expect=2).stderr
    assert "too low" in message and "init = FILE.json" in message
    mcmc.write("init.json", '{"a": [55, 75], "b": 1}')
    sample(mcmc, NARROW, None, "--overwrite", stan__init="init.json")
    assert_mean(group(mcmc)["a"][..., 1], 70)


def test_initial_values_may_leave_parameters_out(mcmc):
    program = """
        parameters { real a; real<lower=0> b; }
        model { target += log_mix(0.5, normal_lpdf(a | 0, 1), normal_lpdf(a | 1000, 1)); b ~ exponential(1); }
    """
    mcmc.write("init.json", '{"a": 1001}')
    sample(mcmc, program, stan__init="init.json", sampler__method="nuts")
    assert_mean(group(mcmc)["a"], 1000)


@pytest.mark.parametrize(
    ("init", "words"),
    [
        ('{"a": [55], "b": 1}', "a must be an array of 2"),
        ('{"a": [55, 75], "b": -1}', "init.json"),
        ('{"a": [55, 75], "b": 0}', "b must start strictly inside its bounds"),
        ('{"c": 1}', "names none of the parameters"),
    ],
)
def test_bad_initial_values(mcmc, init, words):
    mcmc.write("init.json", init)
    assert words in sample(mcmc, NARROW, None, stan__init="init.json", expect=2).stderr


def with_data(declaration):
    return f"data {{ {declaration}; }} parameters {{ real a; }} model {{ a ~ std_normal(); }}"


def test_data_of_the_declared_shapes_are_taken(mcmc):
    program = with_data("int n; array[n] matrix[1, 3] x; matrix[n, 1] y; matrix[0, n] z; vector[n] w")
    data = '{"n": 2, "x": [[[1, 2, 3]], [[4, 5.5, Inf]]], "y": [1, 2], "z": [], "w": [1, 2], "a": [[1, 2], [3, 4]]}'
    sample(mcmc, program, data, stop__ess=200)


@pytest.mark.parametrize(
    ("program", "data", "words"),
    [
        ("parameters { real a; }\nmodel { a ~ normal(0, b); }", None, "'model.stan', line 2"),
        (NORMAL, None, "--data"),
        (NORMAL, '{"N": 3, "y": [1, 2]}', "dims declared=(3); dims found=(2)"),
        (NORMAL, '{"N": 2,\n "y": [1, 2,]}', "data.json:2"),
        (with_data("matrix[2, 3] x"), '{"x": [[1, 4], [2, 5], [3, 6]]}', "3 by 2, but model.stan declares 2 by 3"),
        (
            with_data("int n; matrix[n, 3] x"),
            f'{{"n": 2, "x": [[1, 4], [2, 5], [3, 6]], "m": {10**30}}}',
            "3 by 2, but",
        ),
        (with_data("array[2] vector[2] x"), '{"x": [1, 2, 3, 4]}', "x is an array of 4, but"),
        (with_data("array[2, 2] int x"), '{"x": [1, 2, 3, 4]}', "declares 2 by 2"),
        (with_data("vector[4] x"), '{"x": [[1, 2], [3, 4]]}', "declares 4"),
        (NORMAL, "N <- 2\ny <- c(1, 2)", "R dump"),
        (NORMAL, "[1, 2]", "one JSON object"),
        ("generated quantities { real a = 1; }", None, "no parameter"),
        ("parameters { real draw; } model { draw ~ std_normal(); }", None, "rename"),
    ],
)
def test_mistakes_are_explained(mcmc, program, data, words):
    assert words in sample(mcmc, program, data, expect=2).stderr.replace(f"{mcmc.folder}/", "")
    assert not (mcmc.folder / "model.h5").exists()


def test_a_missing_stanli_gives_the_command_that_installs_it(mcmc):
    mcmc.write("bare", '#!/bin/sh\nexec python3 -S "$@"').chmod(0o755)
    assert "./bare -m pip install stanli" in normal(mcmc, stan__python="./bare", expect=2).stderr
    assert "pip install stanli" in normal(mcmc, stan__python="no-such-python", expect=2).stderr


def test_a_run_continues_through_edits_of_form_alone(mcmc):
    program = "data { vector[2] cut; int n; } parameters { real a; } model { a ~ normal(n, fmin(cut[1], 1)); }"
    sample(mcmc, program, '{"cut": [Infinity, NaN], "n": 2}', stop__ess=200)
    before = group(mcmc)["a"]
    tidied = "// A comment ~\n" + program.replace("; ", "; /* more */\n\t").replace(" ~ ", "~")
    sample(mcmc, tidied, '\ufeff{\r\n"n": 2,\r\n"cut": ["Inf", "NaN"]}\r\n', stop__ess=2000)
    assert np.array_equal(group(mcmc)["a"][:, : before.shape[1]], before)
    assert "the data in n has changed" in sample(mcmc, program, '{"cut": [Inf, NaN], "n": 3}', expect=2).stderr


def test_evidence_needs_the_users_word(mcmc):
    program = """
        parameters { real<lower=0> rate; }
        model { target += exponential_lpdf(rate | 1) + poisson_lpmf(3 | rate); }
    """
    sample(mcmc, program)
    assert "normalized = yes" in json.dumps(mcmc.json("summary", "model.h5")["log_evidence"])
    sample(mcmc, program, stan__normalized="yes")
    evidence = mcmc.json("summary", "model.h5")["log_evidence"]
    assert abs(evidence["value"] + 4 * math.log(2)) < 4 * evidence["error"]
    assert "drop constants" in normal(mcmc, "--overwrite", stan__normalized="yes", expect=2).stderr


def test_a_library_with_bridgestans_interface(mcmc):
    source = mcmc.root / "tests/targets/bridgestan_half_normal.c"
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", mcmc.folder / "half_model.so", "-lm"], check=True)
    mcmc.write("data.json", '{"scale": 3}')
    settings = {"run.seed": 1, "stan.normalized": "yes", "stan.python": "no-such-python"}
    assert "line 1, column 7" in mcmc.run("half_model.so", expect=2).stderr
    mcmc.run("half_model.so", "--data", "data.json", settings=settings, ranks=2)
    draws = group(mcmc, file="half_model.h5")
    assert_mean(draws["a"], 3 * math.sqrt(2 / math.pi))
    assert stats.kstest(draws["u"].ravel(), "uniform").pvalue > 1e-3
    evidence = mcmc.json("summary", "half_model.h5")["log_evidence"]
    assert abs(evidence["value"] - math.log(0.5)) < 4 * evidence["error"]

    subprocess.run(["cc", "-shared", "-xc", "/dev/null", "-o", mcmc.folder / "other.so"], check=True)
    assert "pip install bridgestan" in mcmc.run("other.so", expect=2).stderr


def test_a_run_is_refused_once_its_library_or_what_that_links_to_has_changed(mcmc):
    def build(output, *arguments):
        (mcmc.folder / output).unlink(missing_ok=True)
        subprocess.run(["cc", "-shared", "-fPIC", "-o", output, *arguments, "-lm"], cwd=mcmc.folder, check=True)

    def run(expect, **settings):
        return mcmc.run("half.so", "--data", "data.json", settings=QUICK | settings, expect=expect).stderr

    source = mcmc.root / "tests/targets/bridgestan_half_normal.c"
    model = (source, "-Dstrtod=read_scale", "-L.", "-lscale", "-Wl,-rpath,$ORIGIN")
    scale = mcmc.write("scale.c", "double read_scale(const char *text, char **end) { return SCALE; }")
    mcmc.write("data.json", '{"scale": 3}')
    build("libscale.so", scale, "-DSCALE=3")
    build("half.so", *model)
    run(0)
    build("half.so", *model)
    assert "Continuing" in run(0)
    assert "[stan] normalized is new" in run(2, **{"stan.normalized": "yes"})
    build("libscale.so", scale, "-DSCALE=3.3")
    assert "the likelihood has changed" in run(2)
    build("half.so", *model, "-DSHIFT=50")
    assert "[stan] file has changed" in run(2)


def test_transformed_data_follow_the_seed_of_the_run(mcmc):
    program = """
        transformed data { real centre = normal_rng(0, 10); }
        parameters { real a; }
        model { a ~ normal(centre, 0.1); }
        generated quantities { real used = centre; }
    """
    mcmc.write("model.stan", program)
    mcmc.run("model.stan", settings={"stop.ess": 200, "run.chains": 4})
    first = group(mcmc)
    mcmc.run("model.stan", settings={"stop.ess": 2000}, ranks=2)
    longer = group(mcmc)["used"]
    assert longer.size > first["used"].size and (longer == first["used"][0, 0]).all()
    settings = {"stop.ess": 200, "run.chains": 4, "run.seed": mcmc.json("status", "model.h5")["seed"]}
    mcmc.run("model.stan", "-o", "again.h5", settings=settings)
    assert np.array_equal(group(mcmc, file="again.h5")["a"], first["a"])
    assert "Continuing" in mcmc.run("model.stan", "-o", "again.h5", settings={"stop.ess": 200}).stderr


def test_maximize_leaves_out_the_jacobian_of_fixed_bounds(mcmc):
    normal(mcmc, stop__ess=200)
    found = mcmc.json("maximize", "model.stan", "--data", "data.json")["parameters"]
    assert found["mu"]["value"] == pytest.approx(Y.mean(), abs=1e-3)
    assert found["sigma"]["value"] == pytest.approx(Y.std(), abs=1e-3)
    assert found["mu"]["error"] == pytest.approx(Y.std() / math.sqrt(len(Y)), rel=0.01)


def test_other_commands_read_the_run(mcmc):
    normal(mcmc)
    assert "ready to run" in mcmc.run("check", "model.stan", "--data", "data.json").stdout
    at = mcmc.run("check", "model.stan", "--data", "data.json", "--at", "mu = 2, sigma = 0.5").stdout
    printed = dict(line.split(" = ") for line in at.splitlines())
    assert float(printed["gradient for sigma"]) == pytest.approx(((Y - 2) ** 2).sum() / 0.5**3 - len(Y) / 0.5)
    assert list(mcmc.json("summary", "model.h5")["parameters"]) == ["mu", "sigma", "precision", "y_new"]
    mcmc.run("diagnose", "model.h5")
    mcmc.run("plot", "corner", "model.h5", "-o", "corner.png")
    mcmc.run("report", "model.h5", "-o", "report.html")


def test_arrays_keep_their_shapes_and_their_elements(mcmc):
    program = """
        data { array[2] matrix[2, 3] centre; }
        parameters {
          array[2] matrix<lower=0>[2, 3] cube;
          array[2] vector[3] rows;
          matrix[2, 3] grid;
          array[1] real single;
          vector[0] none;
        }
        model {
          for (k in 1:2) {
            to_vector(cube[k]) ~ normal(to_vector(centre[k]), 0.01);
            rows[k] ~ normal(centre[1, k], 0.01);
          }
          to_vector(grid) ~ normal(to_vector(centre[2]), 0.01);
          single ~ std_normal();
        }
        generated quantities { matrix[3, 2] flipped = grid'; }
    """
    centre = np.arange(1.0, 13).reshape(2, 2, 3)
    mcmc.write("init.json", json.dumps({"cube": centre.tolist()}))
    sample(mcmc, program, {"centre": centre.tolist()}, stan__init="init.json", stop__ess=200)
    run = az.from_netcdf(mcmc.folder / "model.h5")
    assert "unconstrained_posterior" not in run.groups() and run.posterior["single"].shape[2:] == (1,)
    for name, expected in {"cube": centre, "rows": centre[0], "grid": centre[1], "flipped": centre[1].T}.items():
        assert run.posterior[name].mean(("chain", "draw")).to_numpy() == pytest.approx(expected, abs=0.01)


def test_an_index_out_of_range_stops_the_run(mcmc):
    program = """
        transformed data { vector[2] v = [0, 0]'; }
        parameters { real a; }
        model { int k = 1; if (a > 2.5) k = 3; target += v[k]; a ~ std_normal(); }
    """
    assert "The point was a = " in sample(mcmc, program, expect=1).stderr


@pytest.mark.parametrize(
    ("statement", "status", "words"),
    [
        ("to_vector(g) ~ normal(x, 1);", 1, "must be the same size.\nThe point was"),
        ("to_vector(g) ~ normal_id_glm(rep_matrix(1, 3, 3), 0, x, 1);", 1, "The point was"),
        ("target += sum(to_vector(g) + x);", 2, "incompatible"),
        ("target += sum(x[g]);", 2, "Stan counts from 1"),
        ('if (x[1] > 1) fatal_error("no");', 2, "pip install bridgestan"),
    ],
)
def test_a_wrong_size_or_index_gets_its_own_advice(mcmc, statement, status, words):
    program = f"data {{ array[3] int g; }} parameters {{ vector[2] x; }} model {{ x ~ std_normal(); {statement} }}"
    message = sample(mcmc, program, {"g": [0, 1, 1]}, expect=status).stderr
    assert words in message and ("bridgestan" in message) == ("bridgestan" in words)


def test_an_argument_out_of_range_is_a_rejected_point(mcmc):
    program = "parameters { real a; } model { a ~ normal(-0.05, 0.05); target += 1e-9 * lambert_wm1(a); }"
    sample(mcmc, program, stop__ess=200)
    assert group(mcmc)["a"].max() < 0


def test_generated_quantities_do_not_hold_up_the_stop(mcmc):
    program = "parameters { real a; } model { a ~ std_normal(); }"
    sample(mcmc, program)
    plain = group(mcmc)["a"]
    rare = "generated quantities { int rare = bernoulli_rng(0.001); real wild = exp(cauchy_rng(0, 1)); }"
    sample(mcmc, program + rare, None, "--overwrite")
    assert np.array_equal(group(mcmc)["a"], plain)


def test_generated_quantities_that_fail_are_nan(mcmc):
    program = "parameters { real a; } model { a ~ std_normal(); } generated quantities { real b = normal_rng(0, a); }"
    assert "Scale parameter" in sample(mcmc, program, stop__ess=200).stderr
    draws = group(mcmc)
    assert np.array_equal(np.isnan(draws["b"]), draws["a"] < 0) and np.isfinite(draws["a"]).all()


def test_omit_takes_any_variable_of_the_program(mcmc):
    program = NORMAL.replace("real mu;", "real mu; simplex[3] p;")
    sample(mcmc, program, {"N": len(Y), "y": Y.tolist()}, run__omit="p, y_new, log_lik", stop__ess=200)
    run = az.from_netcdf(mcmc.folder / "model.h5")
    assert set(run.posterior) == {"mu", "sigma", "precision"}
    assert not {"log_likelihood", "unconstrained_posterior"} & set(run.groups())


def test_a_program_of_one_simplex_can_be_reported(mcmc):
    sample(mcmc, "parameters { simplex[3] p; } model { p ~ dirichlet([2, 3, 4]'); }", stop__ess=200)
    assert "p[3]" in mcmc.json("summary", "model.h5")["parameters"]
    mcmc.run("report", "model.h5", "-o", "report.html")


def test_export_writes_cmdstans_files(mcmc):
    program = NORMAL.replace("real y_new", "matrix[2, 3] m = [[1, 2, 3], [4, 5, 6]] * mu; real y_new")
    sample(mcmc, program, {"N": len(Y), "y": Y.tolist()}, stop__ess=200, run__chains=3)
    mcmc.write("out/fit_4.csv", "# Written by mcmc-mpi\n")
    mcmc.run("export", "model.h5", "--format", "stan", "-o", "out/fit")
    files = sorted(map(str, (mcmc.folder / "out").iterdir()))
    read, run = az.from_cmdstan(files, log_likelihood="log_lik"), az.from_netcdf(mcmc.folder / "model.h5")
    for where, name in [("posterior", "m"), ("log_likelihood", "log_lik"), ("sample_stats", "n_steps")]:
        assert np.allclose(read[where][name], run[where][name].to_numpy(), rtol=1e-14)
    mcmc.write("theirs_2.csv", "# stan_version_major = 2\n")
    assert "--overwrite" in mcmc.run("export", "model.h5", "--format", "stan", "-o", "theirs", expect=2).stderr


def test_what_needs_the_prior_apart_is_refused(mcmc):
    normal(mcmc, stop__ess=200)
    data = {"stan.data": "data.json"}
    for command in (["maximize", "model.stan", "--likelihood"], ["reweight", "model.h5", "model.stan", "-o", "new.h5"]):
        assert "a Stan program" in mcmc.run(*command, settings=data, expect=2).stderr
    assert "generated quantities" in mcmc.run("predict", "model.h5", "-o", "new.h5", expect=2).stderr


@pytest.mark.parametrize("method", ["metropolis", "fitted", "tempering"])
def test_other_methods(mcmc, method):
    normal(mcmc, sampler__method=method, stop__ess=500)
    assert_mean(group(mcmc)["precision"], (len(Y) - 2) / (len(Y) * Y.var()))


@pytest.mark.parametrize(
    "prior",
    [
        "b ~ normal(mu, exp(v / 2));",
        "for (j in 1:9) b[j] ~ normal(mu, sigma);",
        "target += normal_lpdf(b | 1.0E0 * mu, inv_sqrt(exp(-v)));",
    ],
)
def test_a_centred_funnel_is_sampled_to_its_neck(mcmc, prior):
    program = f"""
        parameters {{ real mu; simplex[3] aside; real v; vector[9] b; }}
        transformed parameters {{ real sigma = sqrt(exp(v)); }}
        model {{ mu ~ std_normal(); v ~ normal(0, 3); {prior} }}
    """
    sample(mcmc, program)
    status, v = mcmc.json("status", "model.h5"), group(mcmc)["v"]
    assert "non-centred b" in " ".join(status["notes"]) and status["calls"] < 100_000
    assert_mean(v, 0)
    assert_mean(1.0 * (v < -4), stats.norm.cdf(-4 / 3))


def test_a_prior_that_is_misread_does_not_bias_the_draws(mcmc):
    program = """
        parameters { real v; vector[3] b; }
        model { v ~ normal(0, 0.5); if (v > 100) b ~ normal(v, exp(v)); target += -dot_self(b - 2) / 2; }
    """
    sample(mcmc, program)
    draws = group(mcmc)
    assert_mean(draws["v"] ** 2, 0.25)
    assert_mean((draws["b"][..., 0] - 2) ** 2, 1)
