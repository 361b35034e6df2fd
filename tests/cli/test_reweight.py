"""`reweight` against conjugate models, and what it must refuse."""

import shutil

import arviz
import h5py
import numpy as np
import pytest
from pytest import approx
from scipy import stats

MODEL = """
    [data]
    first = [0.9, 1.6, 0.2, 1.3]
    second = [1.9]
    [params]
    mu = normal(0, 2)
    share = uniform(0, 1)
    [likelihood]
    first = normal(mu, 1)
"""
FIRST, SECOND = [0.9, 1.6, 0.2, 1.3], [1.9]

COUNTED = """
    #include <math.h>
    #include <stdio.h>
    static long calls;
    void mcmc_close(void *state)
    {
        FILE *log = fopen("NAME.calls", "a");
        fprintf(log, "%ld\\n", calls);
        fclose(log);
    }
    double mcmc_loglike(void *state, const double *theta, double *derived)
    {
        calls++;
        BODY
    }
"""


def sample(mcmc, config=MODEL, **settings):
    mcmc.write("old.ini", config)
    mcmc.run("old.ini", settings={"run.seed": 1, "stop.ess": 6000} | {f"sampler.{k}": v for k, v in settings.items()})


def reweight(mcmc, config, *options, run="old.h5", output="new.h5", **keywords):
    mcmc.write("new.ini", config)
    return mcmc.run("reweight", run, "new.ini", "-o", output, *options, **keywords)


def assert_refused(mcmc, config, words, *options, **keywords):
    assert words in reweight(mcmc, config, *options, expect=2, **keywords).stderr
    assert not list(mcmc.folder.glob("new.h5*"))


def assert_normal(mcmc, run, name, mean, sd):
    found = mcmc.json("summary", run)["parameters"][name]
    assert found["mean"] == approx(mean, abs=4.5 * found["mcse"])
    assert found["sd"] == approx(sd, rel=4.5 / np.sqrt(min(found["ess_bulk"], found["ess_tail"])))


def conjugate(data, prior_sd=2):
    precision = len(data) + prior_sd**-2
    return sum(data) / precision, precision**-0.5


def write_counted(mcmc, name, body):
    mcmc.write(f"{name}.c", COUNTED.replace("NAME", name).replace("BODY", body))


def take_calls(mcmc, name):
    log = mcmc.folder / f"{name}.calls"
    calls = sum(map(int, log.read_text().split()))
    log.unlink()
    return calls


def test_an_added_likelihood_gives_a_file_that_everything_reads(mcmc):
    sample(mcmc, method="fitted")
    config = MODEL + "    second = normal(mu, 1)\n    [derived]\n    twice = 2 * mu\n"
    reweight(mcmc, config)
    assert_normal(mcmc, "new.h5", "mu", *conjugate(FIRST + SECOND))
    summary = mcmc.json("summary", "new.h5")
    exact = stats.multivariate_normal.logpdf(FIRST + SECOND, cov=np.eye(5) + 4)
    ratio = mcmc.json("status", "new.h5")["weights"]
    gain = exact - stats.multivariate_normal.logpdf(FIRST, cov=np.eye(4) + 4)
    assert ratio["log_mean"] == approx(gain, abs=4.5 * ratio["log_mean_error"])
    assert summary["log_evidence"]["value"] == approx(exact, abs=4.5 * summary["log_evidence"]["error"])
    assert summary["converged"]
    assert "resampled from old.h5" in " ".join(summary["notes"])

    for engine in ("h5netcdf", "netcdf4"):
        data = arviz.from_netcdf(mcmc.folder / "new.h5", engine=engine)
        mu = data.posterior["mu"].values
        assert mu.mean() == approx(summary["parameters"]["mu"]["mean"])
        assert data.posterior["twice"].values == approx(2 * mu)
        assert data.sample_stats["log_likelihood_second"].values == approx(stats.norm.logpdf(1.9, mu))
    ess = float(arviz.ess(data)["mu"])
    assert ess == approx(summary["parameters"]["mu"]["ess_bulk"], rel=0.02)
    assert ess < mcmc.json("summary", "old.h5")["parameters"]["mu"]["ess_bulk"]

    assert mcmc.json("status", "new.h5")["state"] == "converged"
    mcmc.run("diagnose", "new.h5")
    mcmc.run("report", "new.h5", "-o", "new.html")
    mcmc.run("plot", "trace", "new.h5", "-o", "new.svg")
    mcmc.run("export", "new.h5", "--format", "getdist", "-o", "chains")
    assert "reweight" in mcmc.run("new.ini", "-o", "new.h5", expect=2).stderr

    reweight(mcmc, config, output="shared.h5", ranks=3)
    with h5py.File(mcmc.folder / "shared.h5") as file:
        assert np.array_equal(file["posterior/mu"][:], mu)

    reweight(mcmc, MODEL, run="new.h5", output="dropped.h5")
    assert_normal(mcmc, "dropped.h5", "mu", *conjugate(FIRST))


def test_new_priors_in_another_order_on_thinned_draws(mcmc):
    sample(mcmc, method="metropolis")
    config = MODEL.replace("    share = uniform(0, 1)\n", "").replace("normal(0, 2)", "normal(0, 0.8)")
    reweight(mcmc, config.replace("[params]", "[params]\n    share = uniform(0.5, 1)"), "--thin", "3")
    assert_normal(mcmc, "new.h5", "mu", *conjugate(FIRST, 0.8))
    assert_normal(mcmc, "new.h5", "share", 0.75, 0.5 / np.sqrt(12))


def test_models_that_weights_cannot_reach_are_refused(mcmc):
    sample(mcmc, MODEL + "    [prior]\n    require = mu > share - 0.5\n")
    kept = MODEL + "    [prior]\n    require = mu > share - 0.5\n"
    assert_refused(mcmc, kept.replace("normal(0, 2)", "normal(9, 0.5)"), "too heavy")
    assert_refused(mcmc, kept + "    require_far = mu > 50\n", "refuses every draw")
    assert_refused(mcmc, kept.replace("uniform(0, 1)", "uniform(0, 2)"), "share range from 0 to 2")
    assert_refused(mcmc, MODEL, "the constraint require", ranks=2)
    assert_refused(mcmc, kept.replace("share - 0.5", "share - 0.7"), "the constraint require")
    assert_refused(mcmc, kept.replace("uniform(0, 1)", "0.5"), "cannot fix or remove")
    assert_refused(mcmc, kept, "cannot add a parameter", settings={"params.extra": "normal(0, 1)"})
    assert_refused(mcmc, kept, "--thin", "--thin", "100000")
    reweight(mcmc, kept.replace("share - 0.5", "share"))


def test_too_few_effective_draws_are_not_called_converged(mcmc):
    sample(mcmc, method="fitted")
    done = reweight(mcmc, MODEL.replace("uniform(0, 1)", "uniform(0, 0.035)"), expect=3)
    assert "higher `ess`" in done.stderr
    assert not mcmc.json("summary", "new.h5")["converged"]
    assert "has not converged" in reweight(mcmc, MODEL, run="new.h5", output="again.h5", expect=2).stderr


def test_nothing_is_overwritten_unasked(mcmc):
    sample(mcmc)
    before = (mcmc.folder / "old.h5").read_bytes()
    mcmc.write("new.h5", "mine")
    reweight(mcmc, MODEL, "--overwrite", expect=2)
    assert (mcmc.folder / "new.h5").read_text() == "mine"
    (mcmc.folder / "new.h5").write_bytes(before)
    assert "--overwrite" in reweight(mcmc, MODEL, expect=2).stderr
    reweight(mcmc, MODEL.replace("normal(0, 2)", "normal(9, 0.5)"), "--overwrite", expect=2)
    assert "NaN" in reweight(mcmc, MODEL + "    log_density = log(mu)\n", "--overwrite", expect=1).stderr
    assert (mcmc.folder / "new.h5").read_bytes() == before
    assert "the run itself" in reweight(mcmc, MODEL, "--overwrite", output="./old.h5", expect=2).stderr
    assert (mcmc.folder / "old.h5").read_bytes() == before
    reweight(mcmc, MODEL, "--overwrite")
    with h5py.File(mcmc.folder / "old.h5") as old, h5py.File(mcmc.folder / "new.h5") as new:
        assert np.array_equal(old["posterior/mu"][:].ravel(), new["posterior/mu"][:].ravel())


def test_only_changed_plugins_are_called(mcmc):
    mcmc.write("centre.txt", "1")
    write_counted(
        mcmc,
        "dear",
        """static double centre = NAN;
        if (isnan(centre) && fscanf(fopen("centre.txt", "r"), "%lf", &centre) != 1)
            return NAN;
        derived[0] = 3 * theta[0];
        return -pow(theta[0] - centre, 2) / 2;""",
    )
    write_counted(mcmc, "added", "return -pow(theta[0], 2) / 2;")
    old = "[params]\nx = uniform(-9, 9)\n[plugin dear]\nfile = dear.c\nderived = triple\n"
    sample(mcmc, old)
    take_calls(mcmc, "dear")

    reweight(mcmc, old.replace("-9", "-8") + "[plugin added]\nfile = added.c\n", ranks=2)
    assert take_calls(mcmc, "dear") < 10
    assert take_calls(mcmc, "added") > 3000
    assert_normal(mcmc, "new.h5", "triple", 1.5, 3 / np.sqrt(2))

    mcmc.write("centre.txt", "1.3")
    reweight(mcmc, old, "--overwrite")
    assert_normal(mcmc, "new.h5", "x", 1.3, 1)


def test_a_provider_is_called_for_a_new_plugin_that_needs_it(mcmc):
    write_counted(mcmc, "theory", "derived[0] = 2 * theta[0];\nreturn -pow(theta[0], 2) / 2;")
    write_counted(mcmc, "survey", "return -pow(theta[1] - 1, 2) / 8;")
    old = "[params]\nx = uniform(-9, 9)\n[plugin theory]\nfile = theory.c\nprovides = twice[1]\n"
    sample(mcmc, old)
    reweight(mcmc, old + "[plugin survey]\nfile = survey.c\nneeds = theory\n")
    assert_normal(mcmc, "new.h5", "x", 0.25, np.sqrt(0.5))


@pytest.mark.parametrize("moved", [False, True])
def test_dropping_a_plugin_that_excluded_a_region_is_refused(mcmc, moved):
    write_counted(mcmc, "wall", "return theta[0] < 0.5 ? -INFINITY : 0;")
    sample(mcmc, MODEL + "    [plugin wall]\n    file = wall.c\n")
    if moved:
        (mcmc.folder / "away").mkdir()
        shutil.move(mcmc.folder / "wall.c", mcmc.folder / "away")
        assert_refused(mcmc, MODEL, "Put its files beside the run")
        shutil.move(mcmc.folder / "old.h5", mcmc.folder / "away")
    else:  # work in another folder, whose file of the same name must not pass for the old one
        mcmc.folder /= "variant"
        write_counted(mcmc, "wall", "return 0;")
    assert_refused(mcmc, MODEL, "[plugin wall] excluded it", run="away/old.h5" if moved else "../old.h5")


def test_a_limit_that_an_edit_of_the_data_lifts_is_refused(mcmc):
    config = "[data]\nd = d.json\n[params]\nmu = normal(0, 1)\n[likelihood]\ny = uniform(mu - 9, mu)\n"
    mcmc.write("d.json", '{"y": [0]}')
    sample(mcmc, config, method="metropolis")
    mcmc.write("d.json", '{"y": [-2]}')
    assert_refused(mcmc, config, "the data in y has changed")


def test_the_summary_still_reports_points_that_the_run_rejected(mcmc):
    mcmc.write("like.py", "def loglike(x):\n    assert x < 1.5\n    return 0.0\n")
    old = "[params]\nx = normal(0, 1)\n[plugin]\nfile = like.py\non_error = reject\n"
    sample(mcmc, old)
    reweight(mcmc, old.replace("(0, 1)", "(0, 0.9)"))
    crashed = [mcmc.json("summary", run)["rejected"]["crashed"] for run in ("old.h5", "new.h5")]
    assert crashed[1] == crashed[0] > 0
    assert "The likelihood failed at" in mcmc.run("summary", "new.h5").stdout
