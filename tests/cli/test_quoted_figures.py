"""Figures and advice that must not mislead."""

import re

import numpy as np
import pytest
from figures import texts
from text_chains import save_chains


def row(text, name, index):
    return [line for line in text.splitlines() if line.startswith(name + " ")][index]


@pytest.mark.parametrize(("bound", "sign"), [(0, 1), (1, -1)])
def test_a_limit_near_its_bound_has_digits_of_its_own(mcmc, bound, sign):
    gaps = 10 ** np.random.default_rng(1).uniform(-13, 0, (4, 2000))
    root = save_chains(mcmc, {"p": bound + sign * gaps}, ranges="p 0 1")
    text = mcmc.run("summary", root).stdout
    limit = np.quantile(gaps, 0.68)
    printed = re.search(r"[<>] (\S+)", row(text, "p", 1))[1]
    assert abs(float(printed) - bound) == pytest.approx(limit, rel=0.05)
    assert abs(float(row(text, "p", 0).split()[3]) - bound) == pytest.approx(np.median(gaps), rel=0.05)
    mantissa, power = re.search(
        r"[<>] ([\d.]+)(?: \\times 10\^\{(-?\d+))?", mcmc.run("summary", root, "--latex").stdout
    ).groups()
    assert float(f"{mantissa}e{power or 0}") == float(printed)


def test_a_far_limit_has_a_power_of_ten_of_its_own(mcmc):
    values = 10 ** np.random.default_rng(1).uniform(-11, -2, (4, 2000))
    table = mcmc.run("summary", save_chains(mcmc, {"p": values}, ranges="p 0 1"), "--latex").stdout
    mantissa, power = re.findall(r"< ([\d.]+)(?: \\times 10\^\{(-?\d+))?", table)[1]
    assert float(mantissa) < 10
    assert float(f"{mantissa}e{power or 0}") == pytest.approx(np.quantile(values, 0.95), rel=0.02)


def test_a_uniform_angle_is_unconstrained(mcmc):
    params = "flat = uniform(0, 360, periodic=yes)\npeaked = uniform(0, 360, periodic=yes)\n"
    mcmc.write(
        "fit.ini", f"[run]\nseed = 1\n[params]\n{params}[likelihood]\nlog_density = 3 * cos(peaked * pi / 180)\n"
    )
    assert row(mcmc.run("fit.ini").stdout, "flat", 0).split()[1:4] == ["unconstrained", "-", "-"]
    found = mcmc.json("summary", "fit.h5")["parameters"]
    assert (found["flat"]["mean"], found["flat"]["sd"]) == (None, None)
    assert [each["constrained"] for each in found["flat"]["intervals"]] == [False, False]
    assert [each["constrained"] for each in found["peaked"]["intervals"]] == [True, True]
    assert abs((found["peaked"]["mean"] + 180) % 360 - 180) < 5


def test_opposite_peaks_have_no_mean_but_are_constrained(mcmc):
    random = np.random.default_rng(2)
    angles = random.normal(90, 5, (4, 1000)) + 180 * random.integers(0, 2, (4, 1000))
    root = save_chains(mcmc, {"a": angles}, ranges="a 0 360 periodic")
    assert "no direction" in mcmc.run("summary", root).stdout
    assert mcmc.json("summary", root)["parameters"]["a"]["intervals"][0]["constrained"]


@pytest.mark.parametrize(
    "arguments",
    [("marginal", "below", "--mark", "a=1"), ("trace", "below", "--mark", "a=1"), ("marginal", "below", "above")],
)
def test_marks_and_runs_meet_across_the_seam(mcmc, arguments):
    """A turn apart, they would stretch the axis over hundreds of degrees."""
    for root, centre in ("below", -1), ("above", 1):
        angles = np.random.default_rng(3).normal(centre, 2, (2, 150)) % 360
        save_chains(mcmc, {"a": angles}, root, ranges="a 0 360 periodic")
    mcmc.run("plot", *arguments, "-o", "a.svg")
    ticks = [float(text) for text in texts(mcmc.folder / "a.svg") if re.fullmatch(r"[\d.]+", text)]
    assert sum(345 < tick < 375 for tick in ticks) >= 2


@pytest.mark.parametrize(("changed", "warned"), [("spread", False), ("count", True), ("y", True)])
def test_compare_warns_only_of_different_observations(mcmc, changed, warned):
    data = "[data]\nspread = 2\ncount = 3\ny = [1, 2]\n"
    terms = "[likelihood]\ny = normal(m, spread)\ncount = poisson(exp(m))\n"
    mcmc.write("fit.ini", f"[run]\nseed = 1\n{data}[params]\nm = normal(0, 1)\n{terms}")
    mcmc.run("fit.ini")
    mcmc.run("fit.ini", "-o", "other.h5", settings={f"data.{changed}": "[1, 4]" if changed == "y" else 4})
    done = mcmc.run("compare", "fit.h5", "other.h5", expect=None)
    assert ("observations" in done.stdout + done.stderr) == warned


@pytest.mark.parametrize("burn_in", ["auto", 100])
def test_advice_on_burn_in_mentions_the_setting_only_if_it_was_set(mcmc, burn_in):
    """The likelihood moves once, early in the sampling, as a late discovery would."""
    source = """
        #include <stdlib.h>
        double mcmc_loglike(void *state, const double *theta, double *derived) {
            static int calls;
            const double x = theta[0] - (calls++ < atoi(getenv("MOVES_AT")) ? 1 : 0);
            return -x * x / 2;
        }"""
    mcmc.write("like.c", source)
    stop = "[stop]\nmin_draws = 4000\nmax_draws = 4000\n"
    sampler = f"[sampler]\nadapt = no\nscale = 2\nburn_in = {burn_in}\n"
    mcmc.write("fit.ini", f"[run]\nseed = 1\n{stop}{sampler}[params]\na = uniform(-9, 9)\n[plugin]\nfile = like.c\n")
    mcmc.environment["MOVES_AT"] = "1000000"
    mcmc.run("fit.ini")
    mcmc.environment["MOVES_AT"] = str(mcmc.json("status", "fit.h5")["warmup_calls"] + 2500)
    mcmc.run("fit.ini", "--overwrite", expect=None)
    finding = mcmc.json("diagnose", "fit.h5")["verdict"]["findings"][0]
    assert finding["fault"] == "burn_in"
    assert ("`burn_in`" in finding["advice"]) == (burn_in != "auto")
