"""One case of each kind on which chains can agree and be wrong. A default run must converge, on the exact answers."""

import math
import os
from dataclasses import dataclass, field

import numpy as np
import pytest
from scipy import special, stats

SIGMAS = 4.5  # the file makes some hundred comparisons
LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


@dataclass
class Case:
    """One likelihood, as a formula and as the body of a C function of `x`. `data` is known to both."""

    config: str
    formula: str
    code: str
    means: dict
    log_evidence: float
    data: dict = field(default_factory=dict)

    def write(self, mcmc, form):
        lists = {name: ", ".join(map(str, values)) for name, values in self.data.items()}
        arrays = "".join(f"static const double {name}[] = {{{values}}};\n" for name, values in lists.items())
        mcmc.write(
            "like.c",
            f"#include <math.h>\n{arrays}"
            "static inline double normal(double x, double s) { return -pow(x / s, 2) / 2 - log(s * sqrt(2 * M_PI)); }\n"
            "static inline double add(double a, double b) { return fmax(a, b) + log1p(exp(-fabs(a - b))); }\n"
            f"double mcmc_loglike(void *state, const double *x, double *derived) {{ double sum = 0; {self.code} }}\n",
        )
        data = ["[data]", *(f"{name} = [{values}]" for name, values in lists.items())] if lists else []
        likelihood = self.formula if form == "formula" else "[plugin]\nfile = like.c"
        lines = ["[run]", "seed = 1", *data, *self.config.splitlines(), *likelihood.splitlines()]
        mcmc.write("fit.ini", "".join(f"{line.strip()}\n" for line in lines))


def midpoints(low, high, count):
    return low + (high - low) * (np.arange(count) + 0.5) / count


def log_marginals(designs, y, prior_width):
    """Of y = design @ coefficients + standard normal noise, for each design, with normal priors on the coefficients."""
    precisions = np.einsum("gni,gnj->gij", designs, designs) + np.eye(designs.shape[-1]) / prior_width**2
    pulls = np.einsum("gni,n->gi", designs, y)
    explained = (pulls * np.linalg.solve(precisions, pulls[..., None])[..., 0]).sum(-1)
    log_determinants = np.linalg.slogdet(precisions * prior_width**2)[1]
    return (explained - y @ y - log_determinants) / 2 - len(y) * LOG_ROOT_TWO_PI


def log_mean(log_values):
    return special.logsumexp(log_values) - math.log(np.size(log_values))


def nightly_signal(jitter):
    """Observations near midnight cannot tell a frequency f from 1 - f, unless their times jitter."""
    random = np.random.RandomState(1)
    t = (np.sort(random.choice(200, 30, replace=False)) - 100 + jitter * random.randn(30)).round(4)
    y = (2.5 * np.sin(2 * np.pi * 0.137 * t + 1) + random.randn(30)).round(3)
    f = midpoints(0.01, 1, 20000)
    phases = 2 * np.pi * f[:, None] * t
    log_densities = log_marginals(np.stack([np.sin(phases), np.cos(phases)], -1), y, 3)
    weights = special.softmax(log_densities)
    return Case(
        "[params]\nf = uniform(0.01, 1)\na = normal(0, 3)\nb = normal(0, 3)",
        "[likelihood]\ny = normal(a * sin(2 * pi * f * t) + b * cos(2 * pi * f * t), 1)",
        """for (int i = 0; i < 30; i++)
               sum += normal(y[i] - x[1] * sin(2 * M_PI * x[0] * t[i]) - x[2] * cos(2 * M_PI * x[0] * t[i]), 1);
           return sum;""",
        {"f": weights @ f},
        log_mean(log_densities),
        {"t": t, "y": y},
    )


def period_with_alias():
    case = nightly_signal(0.01)
    assert 0.2 < case.means["f"] < 0.8, "both frequencies must hold mass"
    return case


def peak_beside_plateau():
    """The peak holds 70%, and rises above the plateau in under 1% of the prior."""
    centre = np.array([2, -1, 3])
    return Case(
        "[params]\nx[3] = uniform(-5, 5)\n[derived]\nnear = max(abs(x - c)) < 1.2",
        "[likelihood]\nlog_density = log(0.3e-3 + 0.7 * exp(-sum(((x - c) / 0.3)^2) / 2) / (0.3 * sqrt(2 * pi))^3)",
        "for (int i = 0; i < 3; i++) sum += normal(x[i] - c[i], 0.3); return log(0.3e-3 + 0.7 * exp(sum));",
        {"near": 0.7 * math.erf(4 / math.sqrt(2)) ** 3 + 0.3 * 0.24**3, "x[1]": 1.4, "x[2]": -0.7},
        math.log(1e-3),
        {"c": centre},
    )


def product_of_plateaus():
    """Each parameter is on its peak or off it, whatever the others are."""
    centre = np.array([1, 0.5, -1, 0])
    return Case(
        "[params]\nx[4] = uniform(-8, 2)",
        "[likelihood]\nlog_density = log(0.04 + 0.6 * exp(-((x - c) / 0.15)^2 / 2) / (0.15 * sqrt(2 * pi)))",
        "for (int i = 0; i < 4; i++) sum += log(0.04 + 0.6 * exp(normal(x[i] - c[i], 0.15))); return sum;",
        {f"x[{i + 1}]": 0.4 * -3 + 0.6 * c for i, c in enumerate(centre)},
        4 * math.log(0.1),
        {"c": centre},
    )


def label_switching():
    """The clusters are so far apart that no point's component is in doubt."""
    clusters = (np.array([[-14], [1], [15]]) + np.random.RandomState(2).randn(3, 8)).round(3)
    means = clusters.sum(1) / (8 + 1 / 10**2)
    log_evidence = sum(log_marginals(np.ones((1, 8, 1)), y, 10)[0] for y in clusters)
    return Case(
        "[params]\nmu[3] = normal(0, 10)\n[derived]\nlowest = min(mu)\nin_order = mu[1] < mu[2] and mu[2] < mu[3]",
        "[likelihood]\ny = mixture(1 / 3, normal(mu[1], 1), mixture(0.5, normal(mu[2], 1), normal(mu[3], 1)))",
        """for (int i = 0; i < 24; i++)
               sum += add(add(normal(y[i] - x[0], 1), normal(y[i] - x[1], 1)), normal(y[i] - x[2], 1)) - log(3);
           return sum;""",
        {"lowest": means[0], "in_order": 1 / 6, "mu[3]": means.mean()},
        log_evidence + math.log(6) - 24 * math.log(3),
        {"y": clusters.ravel()},
    )


def thin_curved_modes():
    """Each is a parabola, twenty times as long as it is thick."""
    weight, across, up, bend = np.array([[0.5, 0.3, 0.2], [-6, 0, 6], [-3, 4, 0], [1, -1, 0.5]])
    return Case(
        "[params]\nu = uniform(-10, 10)\nv = uniform(-15, 15)\n[derived]\nin_middle = abs(u) < 3",
        """[model]
           terms = log(weight) - ((u - across) / 0.6)^2 / 2 - ((v - up - bend * (u - across)^2) / 0.03)^2 / 2
           [likelihood]
           log_density = log_sum_exp(terms) - log(2 * pi * 0.6 * 0.03)""",
        """sum = -INFINITY;
           for (int k = 0; k < 3; k++) {
               const double d = x[0] - across[k];
               sum = add(sum, log(weight[k]) + normal(d, 0.6) + normal(x[1] - up[k] - bend[k] * d * d, 0.03));
           }
           return sum;""",
        {"in_middle": 0.3, "u": weight @ across, "v": weight @ (up + bend * 0.6**2)},
        -math.log(600),
        {"weight": weight, "across": across, "up": up, "bend": bend},
    )


def light_modes():
    """Three bent modes of 3% each, far from the main one."""
    weight, across, up = np.array([[0.91, 0.03, 0.03, 0.03], [-6, -2, 2, 6], [3, -2, 1, -4]])
    return Case(
        "[params]\nx[4] = uniform(-10, 10)\n[derived]\nsecond = abs(x[1] + 2) < 2\nthird = abs(x[1] - 2) < 2\n"
        "fourth = x[1] > 4",
        "",
        """sum = -INFINITY;
           for (int k = 0; k < 4; k++) {
               const double d = x[0] - across[k];
               sum = add(sum, log(weight[k]) + normal(d, 0.3) + normal(x[1] - up[k] - 0.6 * d * d, 0.2) +
                                  normal(x[2] + up[k], 0.4) + normal(x[3] - k, 0.3));
           }
           return sum;""",
        {"second": 0.03, "third": 0.03, "fourth": 0.03},
        -4 * math.log(20),
        {"weight": weight, "across": across, "up": up},
    )


def absent_line():
    """A spectrum of pure noise: every bump is a faint mode, and all join at zero height."""
    t = np.arange(60.0)
    y = np.random.RandomState(3).randn(60).round(3)
    height, place = midpoints(0, 6, 600)[:, None], midpoints(0, 59, 2000)
    shapes = np.exp(-((t - place[:, None]) ** 2) / 2)
    log_densities = height * (shapes @ y) - height**2 * (shapes**2).sum(1) / 2 + stats.norm.logpdf(y).sum()
    weights = special.softmax(log_densities)
    return Case(
        "[params]\nheight = uniform(0, 6)\nplace = uniform(0, 59)",
        "[likelihood]\ny = normal(height * exp(-(t - place)^2 / 2), 1)",
        "for (int i = 0; i < 60; i++) sum += normal(y[i] - x[0] * exp(-pow(t[i] - x[1], 2) / 2), 1); return sum;",
        {"height": (weights * height).sum(), "place": (weights * place).sum()},
        log_mean(log_densities),
        {"t": t, "y": y},
    )


def steps():
    """A change point. The likelihood is level between observations."""
    t = np.arange(41.0)
    y = (1.2 * (t > 27) + np.random.RandomState(4).randn(41)).round(3)
    change = midpoints(0, 40, 40)
    before = t < change[:, None]
    log_densities = log_marginals(np.stack([before, ~before], -1).astype(float), y, 2)
    return Case(
        "[params]\nchange = uniform(0, 40)\nearly = normal(0, 2)\nlate = normal(0, 2)",
        "[likelihood]\ny = normal(ifelse(t < change, early, late), 1)",
        "for (int i = 0; i < 41; i++) sum += normal(y[i] - (t[i] < x[0] ? x[1] : x[2]), 1); return sum;",
        {"change": special.softmax(log_densities) @ change},
        log_mean(log_densities),
        {"t": t, "y": y},
    )


def free_corner():
    """In a tenth of the posterior `rate` has no effect, as in a segment that holds no data."""
    peak = math.exp(-3 + 0.2**2 / 2)  # the mean of normal(rate - 3, 0.2) under the prior
    return Case(
        "[params]\nplace = uniform(0, 1)\nrate = exponential(1)\n[derived]\nin_corner = place < 0.1",
        f"""[model]
            usual = -((rate - 3) / 0.2)^2 / 2 - log(0.2 * sqrt(2 * pi))
            [likelihood]
            log_density = ifelse(place < 0.1, log({peak}), usual)""",
        f"return x[0] < 0.1 ? log({peak}) : normal(x[1] - 3, 0.2);",
        {"in_corner": 0.1, "rate": 0.1 + 0.9 * (3 - 0.2**2)},
        math.log(peak),
    )


def allowed_region(count, is_sorted, is_summed, means):
    """Each constraint leaves one part in count! of the prior."""
    formulas = [f"require_order = x[1:{count - 1}] < x[2:{count}]"] * is_sorted + ["require = sum(x) < 1"] * is_summed
    return Case(
        f"[params]\nx[{count}] = uniform(0, 1)",
        "\n".join(["[likelihood]", *formulas]),
        f"""for (int i = 0; i < {count}; i++)
                sum += {int(is_sorted)} && i && x[i] < x[i - 1] ? INFINITY : {int(is_summed)} * x[i];
            return sum < 1 ? 0 : -INFINITY;""",
        {"x[1]": means[0], f"x[{count}]": means[-1]},
        -(is_sorted + is_summed) * math.lgamma(count + 1),
    )


def sorted_region():
    return allowed_region(9, True, False, np.arange(1, 10) / 10)


def summed_region():
    return allowed_region(9, False, True, [0.1])


def sorted_and_summed_region():
    """The order statistics of a Dirichlet distribution."""
    return allowed_region(7, True, True, np.cumsum(1 / np.arange(7, 0, -1)) / 8)


def peak_in_a_sorted_and_summed_region():
    """The walls are seven standard deviations away, so they hide the peak and cut nothing off."""
    centre = np.arange(1, 8) / 50
    case = sorted_and_summed_region()
    return Case(
        case.config,
        case.formula + "\nx = normal(c, 0.002)",
        "double peak = 0; for (int i = 0; i < 7; i++) peak += normal(x[i] - c[i], 0.002);"
        + case.code.replace("? 0 :", "? peak :"),
        {"x[1]": centre[0], "x[7]": centre[-1]},
        0,
        {"c": centre},
    )


def one_peak():
    return Case(
        "[params]\nx = normal(0, 1)",
        "[likelihood]\nx = normal(1, 1)",
        "return normal(x[0] - 1, 1);",
        {"x": 0.5},
        stats.norm.logpdf(1, 0, math.sqrt(2)),
    )


def no_likelihood():
    return Case(
        "[params]\nx[2] = uniform(0, 1)", "[likelihood]\nlog_density = 0", "return sum;", {"x[1]": 0.5, "x[2]": 0.5}, 0
    )


def assert_right(mcmc, case, form, settings=None):
    """Returns the finished process and the summary."""
    case.write(mcmc, form)
    done = mcmc.run("fit.ini", settings=settings)
    summary = mcmc.json("summary", "fit.h5")
    for name, truth in case.means.items():
        found = summary["parameters"][name]
        assert abs(found["mean"] - truth) < SIGMAS * found["mcse"], name
    evidence = summary["log_evidence"]
    assert abs(evidence["value"] - case.log_evidence) < SIGMAS * evidence["error"] < 0.5
    return done, summary


def search_of(mcmc):
    return mcmc.json("status", "fit.h5")["search"]


SLOW_AMONG_WALLS = pytest.mark.xfail(
    reason="On a level top among many walls, `fitted` can be too slow to converge.",
    run=bool(os.environ.get("MCMC_LONG")),
)
KINDS = [
    period_with_alias,
    peak_beside_plateau,
    product_of_plateaus,
    label_switching,
    thin_curved_modes,
    absent_line,
    steps,
    free_corner,
    summed_region,
    peak_in_a_sorted_and_summed_region,
    pytest.param(sorted_region, marks=SLOW_AMONG_WALLS),
    pytest.param(sorted_and_summed_region, marks=SLOW_AMONG_WALLS),
]


@pytest.mark.parametrize("form", ["plugin", "formula"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_default_run_is_right(mcmc, kind, form):
    assert_right(mcmc, kind(), form)


@pytest.mark.parametrize("seed", range(2, 14))
def test_a_formula_with_a_jump_is_right_wherever_its_climbs_stall(mcmc, seed):
    assert_right(mcmc, free_corner(), "formula", {"run.seed": seed})


@pytest.mark.parametrize("seed", range(1, 9))
def test_light_modes_keep_their_mass(mcmc, seed):
    assert_right(mcmc, light_modes(), "plugin", {"run.seed": seed})


@pytest.mark.parametrize("form", ["plugin", "formula"])
@pytest.mark.parametrize(("search", "kind"), [("auto", "local"), ("global", "global")])
def test_one_smooth_peak_gets_a_global_search_only_if_asked(mcmc, form, search, kind):
    assert_right(mcmc, one_peak(), form, {"sampler.search": search})
    assert search_of(mcmc)["kind"] == kind


def test_a_local_search_stays_local(mcmc):
    assert_right(mcmc, steps(), "plugin", {"sampler.search": "local"})
    assert search_of(mcmc)["populations"] == 0


@pytest.mark.parametrize("form", ["plugin", "formula"])
@pytest.mark.parametrize("kind", [no_likelihood, period_with_alias])
def test_one_chain_can_search_globally(mcmc, kind, form):
    assert_right(mcmc, kind(), form, {"sampler.search": "global", "run.chains": 1})
    assert search_of(mcmc)["populations"] >= 2


@pytest.mark.parametrize("form", ["plugin", "formula"])
def test_maximize_finds_the_period(mcmc, form):
    case = nightly_signal(0.3)
    case.write(mcmc, form)
    found = mcmc.json("maximize", "fit.ini")
    f = found["parameters"]["f"]
    assert abs(f["value"] - case.means["f"]) < f["error"] / 2 < 1e-3
    assert found["search"] == "global"


@pytest.mark.parametrize("seed", [1, 2, 3, 4])
def test_a_period_is_scanned_past_the_one_that_a_constraint_puts_below_it(mcmc, seed):
    """Beside the main peak, a broad one draws period_b upwards. The mass is at a narrow one on the other side."""
    code = """
        static const double places[] = {0.3, 0.6, 0.1}, widths[] = {0.01, 0.1, 2e-4}, heights[] = {100, 20, 40};
        for (int k = 0; k < 3; k++)
            sum += heights[k] * exp(-pow(fmin(fabs(x[0] - places[k]), fabs(x[1] - places[k])) / widths[k], 2) / 2);
        return sum + 3 * (cos(2000 * x[0]) + cos(2000 * x[1]));"""
    config = "[params]\nperiod_b = uniform(0, 1)\nperiod_c = uniform(0, 1)\n[prior]\nrequire = period_b > period_c"
    Case(config, "", code, {}, math.nan).write(mcmc, "plugin")
    mcmc.run("fit.ini", settings={"run.seed": seed})
    assert mcmc.json("summary", "fit.h5")["parameters"]["period_c"]["median"] == pytest.approx(0.1, abs=2e-4)


@pytest.mark.parametrize(("wavenumber", "is_sparse"), [(60, False), (20000, True)])
def test_two_sparse_scans_of_like_blocks_do_not_settle_the_search(mcmc, wavenumber, is_sparse):
    """Both may have missed the same faint peak."""
    code = f"""
        for (int b = 0; b < 2; b++)
            sum += 30 * exp(-pow((x[b] - 0.3 - 0.4 * b) / 0.005, 2) / 2) + cos({wavenumber} * x[b]);
        return sum;"""
    Case("[params]\nperiod_b = uniform(0, 1)\nperiod_c = uniform(0, 1)", "", code, {}, math.nan).write(mcmc, "plugin")
    mcmc.run("fit.ini")
    assert (search_of(mcmc)["populations"] > 2) == is_sparse


def test_a_search_that_cannot_settle_says_so(mcmc):
    """Countless like peaks, so that every population finds others. A fit to them all would be slow."""
    code = "for (int i = 0; i < 3; i++) sum += 200 * cos(2 * M_PI * x[i]) + sin(7 * round(x[i]) + i); return sum;"
    Case("[params]\nx[3] = uniform(0, 40)", "", code, {}, math.nan).write(mcmc, "plugin")
    settings = {"sampler.method": "metropolis", "sampler.search": "global", "stop.max_draws": 1000}
    done = mcmc.run("fit.ini", settings=settings, expect=3)
    assert "The search did not settle" in done.stderr
    assert search_of(mcmc)["unconfirmed_mass"] > 0.2


def test_the_last_lines_say_what_was_done(mcmc):
    done, summary = assert_right(mcmc, thin_curved_modes(), "formula")
    ending = " ".join(done.stdout.split("\n\n")[-1].split())
    assert search_of(mcmc)["text"] in ending and "lie in 3 modes" in ending
    assert f"ln Z = {summary['log_evidence']['value']:.1f}"[:-1] in ending
    assert done.stdout.splitlines()[-1].startswith("Converged")
    assert mcmc.run("fit.ini").stdout == done.stdout


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_climbs_leave_exponential_walls(mcmc, seed):
    """Logarithms of gamma variables, mixed with a determinant of 1. The prior's draws have log densities near -1e40."""
    dim = 16
    mcmc.write(
        "like.c",
        f"""
        #include <math.h>
        double mcmc_loglike(void *state, const double *x, double *derived) {{
            double sum = 0;
            for (int i = 0; i < {dim}; i++) {{
                const double w = x[i] + (i ? 0.5 * x[i - 1] : 0);
                sum += 3 * w - exp(w);
            }}
            return sum;
        }}
        """,
    )
    mcmc.write("fit.ini", f"[params]\nx[{dim}] = uniform(-100, 100)\n[plugin]\nfile = like.c\n")
    mcmc.run("fit.ini", settings={"run.seed": seed})
    assert mcmc.json("status", "fit.h5")["search"]["kind"] == "local"
    evidence = mcmc.json("summary", "fit.h5")["log_evidence"]
    assert abs(evidence["value"] - dim * math.log(2 / 200)) < SIGMAS * evidence["error"]
