"""predict and compare --loo, against conjugate models, SciPy and ArviZ."""

import shutil

import arviz
import h5py
import numpy as np
import pytest
from matplotlib import pyplot
from scipy import stats

SIGMA, WIDTH = 0.5, 3.0
LINE = f"""
    [run]
    seed = 1
    [stop]
    ess = 4000
    [data]
    points = points.csv
    [params]
    a = normal(0, {WIDTH})
    b = normal(0, {WIDTH})
    [model]
    centred(v) = v - mean(v)
    [derived]
    mu = a + b * centred(x)
    [likelihood]
    y = normal(mu, {SIGMA})
"""


def write_table(mcmc, name, **columns):
    rows = [",".join(map(str, row)) for row in zip(*columns.values(), strict=True)]
    mcmc.write(name, "\n".join([",".join(columns), *rows]) + "\n")


def fit(mcmc, config, name="fit", settings=None):
    mcmc.write(f"{name}.ini", config)
    mcmc.run(f"{name}.ini", "-o", f"{name}.h5", settings=settings)


def predicted(mcmc, *arguments):
    mcmc.run("predict", *arguments, "-o", "out.h5")
    with arviz.rc_context({"data.load": "eager"}):
        return arviz.from_netcdf(mcmc.folder / "out.h5")


def flat(array):
    return array.values.reshape(-1, *array.shape[2:])


def assert_moments(array, mean, variance):
    """Within four Monte Carlo errors, which follow from each element's own ESS."""
    for values, exact in ((array, mean), ((array - mean) ** 2, variance)):
        error = arviz.mcse(values.to_dataset(name="v"))["v"].values
        assert np.all(np.abs(values.mean(("chain", "draw")).values - exact) < 4 * error)


def exact_line(x, y, at, centre):
    """The predictive mean and variance of the conjugate line."""
    design, new = (np.column_stack([np.ones_like(v), v - centre]) for v in (x, at))
    covariance = np.linalg.inv(design.T @ design / SIGMA**2 + np.eye(2) / WIDTH**2)
    return new @ covariance @ design.T @ y / SIGMA**2, np.sum(new @ covariance * new, axis=1) + SIGMA**2


@pytest.fixture
def line(mcmc):
    x = np.linspace(0, 5, 25)
    y = 1 + 0.7 * x + np.random.default_rng(1).normal(0, SIGMA, x.size)
    write_table(mcmc, "points.csv", x=x, y=y)
    fit(mcmc, LINE)
    return x, y


def test_a_conjugate_line_has_its_exact_predictions_and_score(mcmc, line):
    x, y = line
    out = predicted(mcmc, "fit.h5", "--prior")
    assert np.array_equal(out.observed_data["y"], y)
    assert out.posterior.equals(arviz.from_netcdf(mcmc.folder / "fit.h5").posterior)
    assert np.allclose(out.log_likelihood["y"], stats.norm.logpdf(y, out.posterior["mu"], SIGMA), rtol=1e-12)
    assert_moments(out.posterior_predictive["y"], *exact_line(x, y, x, x.mean()))
    assert_moments(out.prior_predictive["y"], 0, WIDTH**2 * (1 + (x - x.mean()) ** 2) + SIGMA**2)

    left_out = [exact_line(np.delete(x, i), np.delete(y, i), x[i : i + 1], x.mean()) for i in range(x.size)]
    exact = sum(stats.norm.logpdf(y[i], mean[0], variance[0] ** 0.5) for i, (mean, variance) in enumerate(left_out))
    weights = np.exp(-out.log_likelihood["y"])
    influence = (weights / weights.mean(("chain", "draw"))).sum("y_dim_0")
    ours = mcmc.json("compare", "fit.h5", "--loo")["runs"][0]
    assert abs(ours["elpd_loo"]["value"] - exact) < 4 * float(arviz.mcse(influence.values))


@pytest.mark.filterwarnings("error::UserWarning")
def test_arviz_scores_and_plots_the_file_as_it_is(mcmc, line):
    pyplot.switch_backend("agg")
    out = predicted(mcmc, "fit.h5", "--prior", "--thin", 4)
    assert np.isfinite(arviz.loo(out).elpd_loo)
    for group in ("posterior", "prior"):
        assert len(arviz.plot_ppc(out, group=group, num_pp_samples=5).lines) > 5
    assert arviz.plot_loo_pit(out, y="y", n_unif=2).lines
    assert arviz.from_netcdf(mcmc.folder / "out.h5", engine="netcdf4").log_likelihood.equals(out.log_likelihood)


def test_loo_matches_arviz_from_runs_and_from_files(mcmc, line):
    x, y = line
    y[3] += 9  # an outlier, for a high k
    write_table(mcmc, "points.csv", x=x, y=y)
    (mcmc.folder / "fit.h5").unlink()
    fit(mcmc, LINE)
    fit(mcmc, LINE, "robust", {"likelihood.y": f"student_t(3, mu, {SIGMA})"})
    files = {"fit.h5": predicted(mcmc, "fit.h5"), "robust.h5": predicted(mcmc, "robust.h5")}
    theirs = arviz.compare(files)
    folded = files["fit.h5"].log_likelihood["y"].values.reshape(*files["fit.h5"].posterior["a"].shape, 5, 5)
    foreign = arviz.from_dict(log_likelihood={"z": folded})
    foreign.add_groups(posterior=files["fit.h5"].posterior)
    foreign.to_netcdf(mcmc.folder / "foreign.nc")

    for paths in (["fit.h5", "robust.h5"], ["foreign.nc", "out.h5"]):
        runs = mcmc.json("compare", *paths, "--loo")["runs"]
        assert [run["run"] for run in runs] == paths[::-1]
        for run, (name, row) in zip(runs, theirs.iterrows(), strict=True):
            figures = [*run["elpd_loo"].values(), run["p_loo"], -run["elpd_diff"]["value"], run["elpd_diff"]["error"]]
            assert np.allclose(figures, row[["elpd_loo", "se", "p_loo", "elpd_diff", "dse"]].tolist(), atol=1e-6)
            assert np.allclose(run["pointwise"]["pareto_k"], arviz.loo(files[name], pointwise=True).pareto_k, atol=1e-6)
    text = " ".join(mcmc.run("compare", "fit.h5", "robust.h5", "--loo").stdout.split())
    assert "highest for y (" in text and "points.csv, line 5)" in text


def test_loo_needs_the_same_observations_in_any_order(mcmc, line):
    x, y = line
    for name, rows in (
        ("turned", dict(x=x[::-1], y=y[::-1])),
        ("other", dict(x=x, y=y + 1)),
        ("few", dict(x=x[1:], y=y[1:])),
    ):
        write_table(mcmc, f"{name}.csv", **rows)
        fit(mcmc, LINE, name, {"data.points": f"{name}.csv"})
    assert mcmc.json("compare", "fit.h5", "turned.h5", "--loo")["runs"][1]["elpd_diff"]["error"] < 0.1
    assert "different values of y" in mcmc.run("compare", "fit.h5", "other.h5", "--loo", expect=2).stderr
    assert "24" in mcmc.run("compare", "fit.h5", "few.h5", "--loo", expect=2).stderr


def test_loo_in_many_blocks_is_that_of_the_written_file(mcmc):
    random = np.random.default_rng(2)
    x = random.normal(size=2500)
    write_table(mcmc, "points.csv", x=x, y=random.normal(x, SIGMA))
    np.savetxt(mcmc.folder / "design.txt", random.normal(size=(x.size, 12)))
    wide = {"data.m": "matrix(design.txt)", "params.c[12]": "normal(0, 1)", "likelihood.y": "normal(mu + dot(m, c), 1)"}
    fit(mcmc, LINE.replace("[derived]", "[model]"), settings=wide)
    mcmc.run("predict", "fit.h5", "-o", "out.h5")
    run, written = (mcmc.json("compare", name, "--loo")["runs"][0] for name in ("fit.h5", "out.h5"))
    assert run["draws"] * x.size > 2**23
    assert np.allclose(run["pointwise"]["elpd_loo"], written["pointwise"]["elpd_loo"], rtol=1e-10)
    (mcmc.folder / "out.h5").unlink()


def test_new_data_keeps_the_fits_centre_and_needs_no_observations(mcmc, line):
    x, y = line
    at = np.array([7.0, 9.0, 20.0])
    write_table(mcmc, "new rows.csv", x=at)
    out = predicted(mcmc, "fit.h5", "--data", "points=new rows.csv")
    mean, variance = exact_line(x, y, at, x.mean())
    assert_moments(out.posterior_predictive["y"], mean, variance)
    assert_moments(out.predictions["mu"], mean, variance - SIGMA**2)
    assert "log_likelihood" not in out.groups() and "observed_data" not in out.groups()

    write_table(mcmc, "test.csv", x=at, y=mean)
    out = predicted(mcmc, "fit.h5", "--data", "points=test.csv")
    assert np.allclose(out.log_likelihood["y"], stats.norm.logpdf(mean, out.predictions["mu"], SIGMA))
    write_table(mcmc, "bad.csv", t=at)
    assert (
        "unknown name `x`" in mcmc.run("predict", "fit.h5", "--data", "points=bad.csv", "-o", "o.h5", expect=2).stderr
    )
    assert "has points" in mcmc.run("predict", "fit.h5", "--data", "p=test.csv", "-o", "o.h5", expect=2).stderr


@pytest.mark.parametrize("labels", [["b", "d", "f", "a"], [20, 40, 60, 10]])
def test_an_unseen_group_is_drawn_from_its_prior(mcmc, labels):
    write_table(mcmc, "rows.csv", g=labels[:3] * 2, y=[1, 5, 9, 2, 6, 8])
    config = f"""
        [run]
        seed = 1
        [data]
        rows = rows.csv
        [params]
        mu = normal(0, 10)
        level[g] = normal(mu, 2)
        [derived]
        first = level[{labels[0]}]
        [likelihood]
        y = normal(level[g], 1)
    """
    fit(mcmc, config)
    write_table(mcmc, "new.csv", g=[labels[2], labels[3], labels[3]])
    out = predicted(mcmc, "fit.h5", "--data", "rows=new.csv")
    y, posterior = out.posterior_predictive["y"], out.posterior
    assert_moments(y[..., 0] - posterior["level"][..., 2], 0, 1)
    assert_moments(y[..., 1] - posterior["mu"], 0, 5)
    assert_moments(y[..., 1] - y[..., 2], 0, 2)
    assert np.array_equal(out.predictions["level"].sel(level_dim_0=labels[1]), posterior["level"][..., 1])


def test_each_kind_of_line_is_replicated_and_scored(mcmc):
    covariance = np.array([[2, 1, 0.5], [1, 2, 1], [0.5, 1, 2]])
    config = f"""
        [run]
        seed = 1
        [data]
        k = [0, 2, 5]
        t = [0.5, 1.5, 2.5]
        v = [1, 0, -1]
        c = {covariance.tolist()}
        one = 3
        [params]
        s = uniform(1, 2)
        [likelihood]
        k = mixture(0.3, bernoulli(0), poisson(2 * s))
        t = normal(0, s, lower=0.25)
        v = multi_normal(s, s * c)
        one = binomial(10, s / 4)
        log_density_rows = -s * t
        log_density = -s
    """
    fit(mcmc, config)
    assert "`log_density` is left out" in mcmc.run("predict", "fit.h5", "-o", "out.h5").stderr
    out = predicted(mcmc, "fit.h5")
    s, drawn, scores = out.posterior["s"], out.posterior_predictive, out.log_likelihood
    column, t, v = flat(s)[:, None], np.array([0.5, 1.5, 2.5]), np.array([1, 0, -1])
    assert drawn["k"].dtype == out.observed_data["k"].dtype == drawn["one"].dtype == np.int64
    assert np.allclose(np.exp(flat(scores["k"])), 0.7 * stats.poisson.pmf([0, 2, 5], 2 * column) + [0.3, 0, 0])
    assert_moments((drawn["k"] - 1.4 * s) / np.sqrt(1.4 * s + 0.84 * s**2), 0, 1)
    truncated = stats.truncnorm(0.25 / column, np.inf, scale=column)
    assert np.allclose(flat(scores["t"]), truncated.logpdf(t))
    assert stats.kstest(truncated.cdf(flat(drawn["t"])).ravel(), "uniform").pvalue > 1e-4
    assert np.allclose(scores["one"], stats.binom.logpmf(3, 10, s / 4))
    assert np.allclose(flat(scores["log_density_rows"]), -column * t)
    white = np.linalg.solve(np.linalg.cholesky(covariance), ((flat(drawn["v"]) - column) / column**0.5).T)
    assert np.abs(np.cov(white) - np.eye(3)).max() < 4 * (2 / s.size) ** 0.5
    first = column[0, 0]
    whole = stats.multivariate_normal.logpdf(v - first, cov=first * covariance)
    rest = stats.multivariate_normal.logpdf(v[1:] - first, cov=first * covariance[1:, 1:])
    assert np.isclose(scores["v"][0, 0, 0], whole - rest)
    assert mcmc.json("compare", "fit.h5", "--loo")["runs"][0]["observations"] == 13


def test_a_config_alone_gives_its_constrained_prior(mcmc):
    config = "[params]\na = {}\nb = uniform(0, 1)\n[prior]\n{}\n[likelihood]\n0 = normal(a, 1)\n"
    mcmc.write("fit.ini", config.format("uniform(0, 1)", "require = a < b"))
    out = predicted(mcmc, "fit.ini", "--prior")
    assert_moments(out.prior["a"], 1 / 3, 1 / 18)
    assert_moments(out.prior_predictive["0"], 1 / 3, 1 + 1 / 18)
    for prior, term, cause in (("flat()", "", "improper"), ("uniform(0, 1)", "a = normal(b, 1)", "no constraint")):
        mcmc.write("fit.ini", config.format(prior, term))
        assert cause in mcmc.run("predict", "fit.ini", "--prior", "-o", "o.h5", expect=2).stderr


def test_the_data_is_found_after_a_move_and_refused_after_a_change(mcmc, line):
    x, y = line
    (mcmc.folder / "moved").mkdir()
    shutil.move(mcmc.folder / "fit.h5", mcmc.folder / "moved")
    before = predicted(mcmc, "moved/fit.h5").posterior_predictive
    shutil.move(mcmc.folder / "points.csv", mcmc.folder / "moved")
    assert predicted(mcmc, "moved/fit.h5").posterior_predictive.equals(before)
    assert not predicted(mcmc, "moved/fit.h5", "--seed", 2).posterior_predictive.equals(before)
    (mcmc.folder / "moved/points.csv").unlink()
    write_table(mcmc, "points.csv", x=x, y=y + 1)
    assert "points.y has changed" in mcmc.run("predict", "moved/fit.h5", "-o", "o.h5", expect=2).stderr


def test_no_other_file_is_replaced(mcmc, line):
    assert "is a run" in mcmc.run("predict", "fit.h5", "-o", "fit.h5", "--overwrite", expect=2).stderr
    assert "--overwrite" in mcmc.run("predict", "fit.h5", "-o", "fit.ini", expect=2).stderr
    mcmc.run("predict", "fit.h5", "-o", "fit.ini", "--overwrite")
    assert h5py.is_hdf5(mcmc.folder / "fit.ini") and not list(mcmc.folder.glob("*partial*"))


def test_a_stored_derived_vector_stands_in_for_omitted_parameters(mcmc):
    config = """
        [run]
        seed = 1
        omit = z
        [data]
        x = [1, 2, 6]
        y = [1, 2, 3]
        [params]
        z[2] = normal(0, 1)
        tau = uniform(1, max(y))
        [model]
        slope = beta[2]
        [derived]
        beta = tau * z
        [likelihood]
        y = normal(beta[1] + slope * (x - mean(x)), 1)
    """
    fit(mcmc, config)
    out = predicted(mcmc, "fit.h5", "--prior")
    beta = flat(out.posterior["beta"])
    assert np.allclose(flat(out.log_likelihood["y"]), stats.norm.logpdf([1, 2, 3], beta @ [[1, 1, 1], [-2, -1, 3]]))
    assert_moments(out.prior_predictive["y"], 0, 1 + 13 / 3 * np.array([5, 2, 10]))
    new = predicted(mcmc, "fit.h5", "--data", "x=[3]").posterior_predictive["y"]
    assert_moments(new - out.posterior["beta"][..., 0], 0, 1)
    fit(mcmc, config.replace("[derived]", "[model]"), "bare")
    assert "`z`, which `omit`" in mcmc.run("predict", "bare.h5", "-o", "o.h5", expect=2).stderr


def test_new_rows_need_no_categories_limits_or_spread(mcmc):
    write_table(
        mcmc, "rows.csv", x=[1, 2, 3, 6], y=[2, 4, 9, 15], party=["red", "blue", "red", "red"], faint=[1, 0, 0, 0]
    )
    config = """
        [run]
        seed = 1
        [data]
        rows = rows.csv
        [params]
        b = normal(0, 3)
        p[party] = dirichlet(1)
        [likelihood]
        log(y) = normal(b * x / sd(x), 0.5, is_upper_limit=faint)
        party = categorical(p)
    """
    fit(mcmc, config)
    write_table(mcmc, "new.csv", x=[7])
    out = predicted(mcmc, "fit.h5", "--data", "rows=new.csv")
    assert "observed_data" not in out.groups()
    assert_moments(out.posterior_predictive["party"], 1 + 2 / 3, 2 / 9)
    assert_moments(out.posterior_predictive["log(y)"] - out.posterior["b"] * 7 / np.std([1, 2, 3, 6], ddof=1), 0, 0.25)
    out = predicted(mcmc, "fit.h5")
    total = out.log_likelihood["log(y)"].sum("log(y)_dim_0") + out.log_likelihood["party"].sum("party_dim_0")
    assert np.allclose(total, out.sample_stats["total_log_likelihood"])
    assert "limits" in mcmc.run("plot", "band", "fit.h5", "log(y)", "-o", "y.svg", expect=2).stderr


def test_a_transformed_left_side_is_paired_with_its_data(mcmc):
    config = "[run]\nseed = 1\n[data]\ny = [1, 20, 3, 9]\nw = [0, 1, 5, 2]\n[params]\na = normal(0, 1)\n[likelihood]\n"
    for name, term in (("plain", "y = lognormal(a, 2)"), ("logged", "log(y) = normal(a, 2)")):
        fit(mcmc, f"{config}w = normal(a, 2)\n{term}\n", name)
        mcmc.run("predict", f"{name}.h5", "-o", f"{name}.nc")
    for ending in ("h5", "nc"):
        difference = mcmc.json("compare", f"plain.{ending}", f"logged.{ending}", "--loo")["runs"][1]["elpd_diff"]
        assert abs(difference["value"]) < 0.3 and difference["error"] < 0.3


def test_columns_of_one_name_are_paired_by_their_tables(mcmc):
    write_table(mcmc, "a.csv", y=[1, 20, 3, 9])
    write_table(mcmc, "b.csv", y=[900, 2, 400, 5])
    config = "[run]\nseed = 1\n[data]\na = a.csv\nb = b.csv\n[params]\nm = normal(0, 3)\n[likelihood]\n"
    fit(mcmc, config + "log(a.y) = normal(m, 2)\nlog(b.y) = normal(m, 2)\n")
    assert mcmc.json("compare", "fit.h5", "fit.h5", "--loo")["runs"][1]["elpd_diff"] == {"value": 0, "error": 0}


def test_a_model_whose_error_overflows_is_still_ranked(mcmc):
    values = np.random.default_rng(1).normal(size=(1, 100, 3))
    for name, scale in (("near", 1), ("far", 1e200)):
        arviz.from_dict({"a": values}, log_likelihood={"y": scale * values}).to_netcdf(mcmc.folder / name)
    assert [run["run"] for run in mcmc.json("compare", "far", "near", "--loo")["runs"]] == ["near", "far"]


def test_dropping_missing_values_follows_the_fitted_model(mcmc):
    mcmc.write("rows.csv", "x,y,z\n1,2,1\n2,NA,1\n3,6,NA\n4,8,2\n")
    config = "[run]\nseed = 1\n[data]\nrows = table(rows.csv, missing=drop)\n[params]\nb = normal(0, 3)\n"
    fit(mcmc, f"{config}[likelihood]\ny = normal(b * x, 1)\n")
    mcmc.write("new.csv", "x,y\n5,NA\n6,\n")
    out = predicted(mcmc, "fit.h5", "--data", "rows=new.csv")
    assert_moments(out.posterior_predictive["y"][..., 1] - 6 * out.posterior["b"], 0, 1)
    message = mcmc.run("plot", "band", "fit.h5", "y", "--x", "z", "-o", "y.svg", expect=2).stderr
    assert "line 4" in message and "changed" not in message

    mcmc.run("fit.ini", "-o", "more.h5", settings={"likelihood.y": "normal(b * x, z)"})
    assert "2 values of rows.y" in mcmc.run("compare", "fit.h5", "more.h5", expect=2).stderr


@pytest.mark.parametrize(
    ("centred", "origin"),
    [("x - first", "x[1]"), ("x - sum(x) / length(x)", "sum(x)"), ("x - min(x) - known[1]", None)],
)
def test_new_data_may_not_move_an_origin(mcmc, centred, origin):
    data = "[run]\nseed = 1\n[data]\nx = [1, 2, 3]\ny = [0, 1, 2]\nknown = [0, 1]\n[params]\nb = normal(0, 3)\n"
    fit(mcmc, f"{data}[model]\nfirst = x[1]\nmu = b * ({centred})\n[likelihood]\ny = normal(mu, 1)\n")
    if origin:
        done = mcmc.run("predict", "fit.h5", "--data", "x=[5, 6]", "-o", "new.h5", expect=2)
        assert f"`{origin}` would change" in done.stderr
    else:
        out = predicted(mcmc, "fit.h5", "--data", "x=[5, 6]")
        assert_moments(out.posterior_predictive["y"][..., 0] - 4 * out.posterior["b"], 0, 1)
