"""The main job, through the real command."""

import math
import os
import pty
import subprocess

import h5py
import numpy as np
import pytest
from scipy import special

NORMAL = """
    [run]
    seed = 1
    [params]
    x = flat()
    [plugin]
    file = like.c
"""


def plugin(mcmc, body, more=""):
    signature = "double mcmc_loglike(void *state, const double *x, double *derived)"
    mcmc.write("like.c", f"#include <math.h>\n#include <mcmc/plugin.h>\n{signature} {{ {body} }}\n{more}")


def draws(mcmc, name="x", file="run.h5", group="posterior"):
    with h5py.File(mcmc.folder / file) as opened:
        return opened[group][name][:]


def assert_mean(values, expected):
    """Within four standard errors, taken from the spread of the means of long batches."""
    length = values.shape[1] // 8
    means = values[:, : 8 * length].reshape(-1, length).mean(axis=1)
    assert abs(means.mean() - expected) < 4 * means.std(ddof=1) / math.sqrt(len(means))


def test_desi_example_gives_the_published_values(mcmc):
    done = mcmc.run(mcmc.root / "configs/desi_bao/lcdm.ini", ranks=2, settings={"run.seed": 1, "stop.ess": 4000})
    assert "Converged" in done.stdout and "MCSE" in done.stdout
    found = mcmc.json("summary", "lcdm.h5")["parameters"]
    for name, mean, sd in ("omega_m", 0.2975, 0.0086), ("h_rd", 101.54, 0.73):
        # The published distances are rounded, which moves the means by a few hundredths of an sd.
        assert found[name]["mean"] == pytest.approx(mean, abs=0.05 * sd + 4 * found[name]["mcse"])
        assert found[name]["sd"] == pytest.approx(sd, rel=0.01 + 4 / 8000**0.5)


@pytest.mark.parametrize("width", [0.2, 2.2, 10.2])
def test_fixed_proposal_accepts_at_the_textbook_rate(mcmc, width):
    mcmc.write("run.ini", NORMAL)
    plugin(mcmc, "return -x[0] * x[0] / 2;")
    settings = {"sampler.adapt": "no", "sampler.scale": width, "sampler.burn_in": 1000, "stop.min_draws": 40000}
    mcmc.run("run.ini", settings=settings)
    rate = 2 / math.pi * math.atan(2 / width)
    assert_mean(np.diff(draws(mcmc)) != 0, rate)
    assert_mean(draws(mcmc, "acceptance_rate", group="sample_stats"), rate)
    assert draws(mcmc, group="warmup_posterior").shape == (8, 1000)


@pytest.mark.parametrize("method", ["metropolis", "fitted"])
def test_same_bits_on_any_rank_count(mcmc, method):
    config = mcmc.root / "configs/desi_bao/w0wa.ini"
    settings = {"run.seed": 7, "run.chains": 7, "sampler.method": method, "stop.ess": 400, "stop.rhat": 1.03}
    for ranks in 1, 2, 3, 8:
        mcmc.run(config, "-o", f"{ranks}.h5", ranks=ranks, settings=settings)
        for group in "posterior", "warmup_posterior":
            assert np.array_equal(draws(mcmc, "wa", f"{ranks}.h5", group), draws(mcmc, "wa", "1.h5", group))
    first = draws(mcmc, "wa", "1.h5")
    assert len({chain.tobytes() for chain in first}) == 7


@pytest.mark.parametrize("method", ["metropolis", "fitted"])
@pytest.mark.parametrize("concentration", [0.5, 20])
def test_periodic_mode_across_the_seam(mcmc, method, concentration):
    mcmc.write("run.ini", NORMAL.replace("flat()", "uniform(0, 2 * pi, periodic=yes)"))
    plugin(mcmc, f"return {concentration} * cos(x[0] - 0.05);")
    mcmc.run("run.ini", settings={"sampler.method": method, "stop.ess": 10000})
    angles = draws(mcmc)
    assert angles.min() >= 0 and angles.max() < 2 * math.pi
    assert_mean(np.sin(angles - 0.05), 0)
    assert_mean(np.cos(angles - 0.05), special.i1(concentration) / special.i0(concentration))


def test_plugin_proposal_with_its_hastings_term(mcmc):
    mcmc.write("run.ini", NORMAL.replace("flat()", "gamma(3, 1)"))
    propose = """double mcmc_propose(void *state, const double *from, double *to, mcmc_random *random)
        { to[0] = from[0] * exp(random->normal(random)); return log(to[0] / from[0]); }"""
    plugin(mcmc, "return -x[0];", propose)
    mcmc.run("run.ini", settings={"sampler.proposal": "plugin", "stop.ess": 10000})
    assert_mean(draws(mcmc), 1.5)


def test_covmat_is_matched_by_name(mcmc):
    mcmc.write("run.ini", NORMAL.replace("x = flat()", "x = flat(start=0, width=1e-3)\n    y = flat()"))
    plugin(mcmc, "return -x[0] * x[0] / 2e-6 - x[1] * x[1] / 2;")
    mcmc.write("a.covmat", "# y other x\n1 0 0\n0 5 0\n0 0 1e-6\n")
    mcmc.run("run.ini", settings={"sampler.covariance": "a.covmat", "sampler.adapt": "no", "stop.min_draws": 20000})
    # Steps of s widths on a normal in two dimensions accept at 1 - s / sqrt(4 + s^2).
    step = 2.38 / math.sqrt(2)
    assert_mean(np.diff(draws(mcmc)) != 0, 1 - step / math.sqrt(4 + step**2))


def test_thinning_keeps_every_third_draw(mcmc):
    mcmc.write("run.ini", NORMAL)
    plugin(mcmc, "return -x[0] * x[0] / 2;")
    fixed = {"sampler.adapt": "no", "sampler.scale": 2, "sampler.burn_in": 100, "stop.ess": 100}
    mcmc.run("run.ini", settings=fixed | {"stop.min_draws": 3000, "stop.max_draws": 3000})
    mcmc.run("run.ini", "-o", "thin.h5", settings=fixed | {"run.thin": 3, "stop.min_draws": 1000})
    assert np.array_equal(draws(mcmc, file="thin.h5")[:, :1000], draws(mcmc)[:, 2::3])


@pytest.mark.parametrize("chains", [1, 3, 200])
def test_any_chain_count(mcmc, chains):
    mcmc.write("run.ini", NORMAL)
    plugin(mcmc, "return -pow(x[0] - 1e6, 2) / 2;")
    mcmc.run("run.ini", ranks=2, settings={"run.chains": chains, "stop.min_draws": 800})
    assert len(draws(mcmc)) == chains
    assert_mean((draws(mcmc) - 1e6) ** 2, 1)


@pytest.mark.parametrize("scale", [1e-30, 1e31])
def test_extreme_units(mcmc, scale):
    mcmc.write("run.ini", NORMAL.replace("flat()", f"uniform(0, {100 * scale})"))
    plugin(mcmc, f"return -pow(x[0] / {scale} - 10, 2) / 2;")
    mcmc.run("run.ini")
    assert_mean((draws(mcmc) / scale - 10) ** 2, 1)


def test_r_minus_1_gates_the_stop(mcmc):
    config = mcmc.root / "configs/desi_bao/lcdm.ini"
    mcmc.run(config, settings={"run.seed": 1})
    assert mcmc.json("diagnose", "lcdm.h5")["r_minus_1"] > 0.0005
    mcmc.run(config, settings={"run.seed": 1, "stop.r_minus_1": 0.0005})
    assert mcmc.json("diagnose", "lcdm.h5")["r_minus_1"] <= 0.0005


def test_r_minus_1_is_never_left_undefined(mcmc):
    mcmc.write("run.ini", NORMAL + "    [stop]\n    min_draws = 800\n    max_draws = 800\n")
    plugin(mcmc, "return -x[0] * x[0] / 2;")
    assert "only one" in mcmc.run("run.ini", settings={"stop.r_minus_1": 0.1, "run.chains": 1}, expect=2).stderr
    mcmc.run("run.ini")
    mcmc.run("run.ini", settings={"stop.r_minus_1": 0.1})


def test_the_advised_max_draws_allows_for_repeated_warm_ups(mcmc):
    mcmc.write("run.ini", NORMAL)
    plugin(mcmc, "return -x[0] * x[0] / 2;")
    settings = {"sampler.method": "metropolis", "stop.min_draws": 800, "stop.max_draws": 3000, "stop.ess": 1e7}
    advised = int(mcmc.run("run.ini", settings=settings, expect=3).stderr.split(" past ")[1].split()[0])
    status = mcmc.json("status", "run.h5")
    spent = 3000 - status["draws"]
    assert spent > 100 and advised == pytest.approx(status["draws"] * 1e7 / status["ess"] + spent, abs=1)


def test_chains_in_separate_modes_are_named(mcmc):
    mcmc.write("run.ini", NORMAL.replace("flat()", "uniform(-20, 20)"))
    plugin(mcmc, "return -pow(fabs(x[0]) - 10, 2) / 2;")
    done = mcmc.run("run.ini", settings={"sampler.adapt": "no", "sampler.scale": 1, "stop.max_draws": 2000}, expect=3)
    assert "R-hat of x" in done.stderr and "chain" in done.stderr and "tempering" in done.stderr
    assert draws(mcmc).shape == (8, 2000)


def test_chains_that_never_move_have_not_converged(mcmc):
    mcmc.write("run.ini", NORMAL)
    plugin(mcmc, "return -x[0] * x[0] / 2;")
    done = mcmc.run("run.ini", settings={"sampler.adapt": "no", "sampler.scale": 1e12, "stop.max_draws": 500}, expect=3)
    assert "undefined" in done.stderr


def test_constant_and_undefined_derived_quantities_are_exempt(mcmc):
    mcmc.write("run.ini", NORMAL + "    [derived]\n    one = 1 + 0 * x\n    root = sqrt(x)\n    positive = x > 0\n")
    plugin(mcmc, "return -x[0] * x[0] / 2;")
    mcmc.run("run.ini")
    summary = mcmc.run("summary", "run.h5").stdout
    assert "one is constant" in summary and "root is not always finite" in summary


@pytest.mark.parametrize(
    "more, body, culprit",
    [
        ("    [prior]\n    require = x > 1000\n", "return 0;", "the prior refused"),
        ("", "return -INFINITY;", "the likelihood refused"),
        ("", "return NAN;", "with NaN"),
    ],
)
def test_no_finite_start(mcmc, more, body, culprit):
    mcmc.write("run.ini", NORMAL + more)
    plugin(mcmc, body)
    done = mcmc.run("run.ini", ranks=2, expect=2)
    assert done.stderr.count(culprit) == 1 and "x = " in done.stderr
    assert sorted(path.name for path in mcmc.folder.iterdir()) == ["like.c", "run.ini"]


def test_rare_nan_is_counted_and_common_nan_fails(mcmc):
    mcmc.write("run.ini", NORMAL)
    settings = {"sampler.adapt": "no", "sampler.scale": 1, "stop.ess": 4000}
    plugin(mcmc, "return x[0] > 4.5 ? NAN : -x[0] * x[0] / 2;")
    assert mcmc.run("run.ini", settings=settings).stderr.count("first at x = ") == 1
    assert "NaN" in mcmc.run("summary", "run.h5").stdout

    plugin(mcmc, "return x[0] > 1 ? NAN : -x[0] * x[0] / 2;")
    for method in settings, {}:
        assert "on_error = reject" in mcmc.run("run.ini", "--overwrite", settings=method, expect=1).stderr
        assert mcmc.json("status", "run.h5")["state"] == "failed"
    mcmc.run("run.ini", "--overwrite", settings={"plugin.on_error": "reject"})
    assert draws(mcmc).max() <= 1


@pytest.mark.parametrize("method", ["metropolis", "fitted"])
@pytest.mark.parametrize(
    "body", ["return -x[0] * x[0] / 2;", "return -pow(x[0] + x[1], 2) / 2;", "return x[1] - x[0] * x[0];"]
)
def test_improper_posterior_ends_with_a_message(mcmc, method, body):
    mcmc.write("run.ini", NORMAL.replace("x = flat()", "x = flat()\n    y = flat()"))
    plugin(mcmc, body)
    done = mcmc.run("run.ini", settings={"sampler.method": method}, expect=1)
    assert "improper" in done.stderr


def test_progress_is_a_bar_on_a_terminal_and_lines_in_a_log(mcmc):
    command = mcmc.command(mcmc.root / "configs/desi_bao/lcdm.ini", "--overwrite", ranks=2)
    logged = subprocess.run(command, cwd=mcmc.folder, env=mcmc.environment, capture_output=True).stderr
    assert b"\r" not in logged and logged.count(b"Starting") == 1 and b"\nsampling" in logged

    screen, terminal = pty.openpty()
    subprocess.run(command, cwd=mcmc.folder, env=mcmc.environment, stdout=subprocess.DEVNULL, stderr=terminal)
    wrapping_off = b"\033[?7l"
    assert wrapping_off + b"\rsampling [" in os.read(screen, 1 << 16)
    os.close(screen)
    os.close(terminal)
    assert mcmc.run(mcmc.root / "configs/desi_bao/lcdm.ini", "--overwrite", "--quiet").stderr == ""
