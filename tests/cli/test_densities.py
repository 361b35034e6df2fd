"""Each distribution, truncated and not, against mpmath over many decades of its arguments."""

import os
import random
import re

import mpmath as mp
import pytest
from mpmath import inf, log, loggamma
from scipy import stats

POINTS = 12 * int(os.environ.get("MCMC_EFFORT", "1"))
mp.mp.dps = 120


def decades(rng, low=-14, high=17):
    return 10 ** rng.uniform(low, high)


def signed(rng, low=-5, high=17):
    return rng.choice([-1, 1]) * decades(rng, low, high)


def located(rng):
    return signed(rng), decades(rng, -5)


def probability(rng):
    return rng.choice([decades(rng, -200, 0), decades(rng, -10, 0), 1 - decades(rng, -15, 0)])


def symmetric(log_density, tail):
    """From the standard log density, and its mass above a positive z."""

    def mass(low, high, *arguments):
        *shape, m, s = arguments
        low, high = (low - m) / s, (high - m) / s
        beyond = [0 if mp.isinf(z) else tail(abs(z), *shape) for z in (low, high)]
        return 1 - sum(beyond) if low < 0 < high else abs(beyond[0] - beyond[1])

    return lambda x, *a: log_density((x - a[-2]) / a[-1], *a[:-2]) - log(a[-1]), mass


def beta_below(x, a, b):
    if x > (a + 1) / (a + b + 2):
        return 1 - beta_below(1 - x, b, a)
    return x**a * (1 - x) ** b / (a * mp.beta(a, b)) * mp.hyp2f1(a + b, 1, a + 1, x, maxterms=10**6)


def beta_mass(low, high, a, b):
    if low > a / (a + b):
        return beta_below(1 - low, b, a) - beta_below(1 - min(high, 1), b, a)
    return beta_below(min(high, 1), a, b) - beta_below(max(low, 0), a, b)


def gamma_mass(low, high, shape):
    if low > shape:
        return mp.gammainc(shape, low, regularized=True) - mp.gammainc(shape, high, regularized=True)
    return mp.gammainc(shape, 0, high, regularized=True) - mp.gammainc(shape, 0, low, regularized=True)


def exponential_mass(low, high):
    return mp.exp(-low) * -mp.expm1(low - high)


def log_beta(a, b):
    return loggamma(a) + loggamma(b) - loggamma(a + b)


def power_mass(low, high, power):
    return (high ** (power + 1) - low ** (power + 1)) / (power + 1)


NORMAL = symmetric(lambda z: -z * z / 2 - log(2 * mp.pi) / 2, lambda z: mp.ncdf(-z))
STUDENT = symmetric(
    lambda z, n: -(n + 1) / 2 * mp.log1p(z * z / n) - log(n) / 2 - log_beta(n / 2, mp.mpf(0.5)),
    lambda z, n: beta_below(n / (n + z * z), n / 2, mp.mpf(0.5)) / 2,
)


def student_arguments(rng):
    """With many degrees of freedom, mpmath's series is too slow far from the centre."""
    return rng.choice([(decades(rng, -3, 3), *located(rng)), (decades(rng, 3), signed(rng, -5, 1), decades(rng, 1))])


# name: (the range of x, its arguments at random, log density, mass between two places)
CONTINUOUS = {
    "normal": ("real", located, *NORMAL),
    "student_t": ("real", student_arguments, *STUDENT),
    "cauchy": ("real", located, *symmetric(lambda z: -log(mp.pi * (1 + z * z)), lambda z: mp.acot(z) / mp.pi)),
    "laplace": ("real", located, *symmetric(lambda z: -abs(z) - log(2), lambda z: mp.exp(-z) / 2)),
    "logistic": ("real", located, *symmetric(lambda z: -2 * log(2 * mp.cosh(z / 2)), lambda z: 1 / (1 + mp.exp(z)))),
    "uniform": (
        "real",
        lambda rng: (-decades(rng, 3), decades(rng, 3)),
        lambda x, a, b: -log(b - a),
        lambda low, high, a, b: (min(high, b) - max(low, a)) / (b - a),
    ),
    "log_uniform": (
        "positive",
        lambda rng: (decades(rng, -30, -7), decades(rng, 7, 30)),
        lambda x, a, b: -log(x * log(b / a)),
        lambda low, high, a, b: log(min(high, b) / max(low, a)) / log(b / a),
    ),
    "power_law": (
        "positive",
        lambda rng: (signed(rng, -12, 3) - 1, decades(rng, -30, -7), decades(rng, 7, 30)),
        lambda x, k, a, b: k * log(x) - log(power_mass(a, b, k)),
        lambda low, high, k, a, b: power_mass(max(low, a), min(high, b), k) / power_mass(a, b, k),
    ),
    "sine": (
        "unit",
        lambda rng: (),
        lambda x: log(mp.sin(x) / 2),
        lambda low, high: (mp.cos(low) - mp.cos(min(high, mp.pi))) / 2,
    ),
    "cosine": (
        "unit",
        lambda rng: (),
        lambda x: log(mp.cos(x) / 2),
        lambda low, high: (mp.sin(min(high, mp.pi / 2)) - (mp.sin(low) if low else -1)) / 2,
    ),
    "lognormal": (
        "positive",
        located,
        lambda x, m, s: NORMAL[0](log(x), m, s) - log(x),
        lambda low, high, m, s: NORMAL[1](log(low), log(high), m, s),
    ),
    "exponential": (
        "positive",
        lambda rng: (decades(rng, -30),),
        lambda x, r: log(r) - r * x,
        lambda low, high, r: exponential_mass(r * low, r * high),
    ),
    "weibull": (
        "positive",
        lambda rng: (decades(rng, -12, 1), decades(rng, -10, 100)),
        lambda x, k, s: log(k / x) + k * log(x / s) - (x / s) ** k,
        lambda low, high, k, s: exponential_mass((low / s) ** k, (high / s) ** k),
    ),
    "gamma": (
        "positive",
        lambda rng: (decades(rng, -14, 3), decades(rng)),
        lambda x, a, r: a * log(r * x) - r * x - log(x) - loggamma(a),
        lambda low, high, a, r: gamma_mass(r * low, r * high, a),
    ),
    "inv_gamma": (
        "positive",
        lambda rng: (decades(rng, -14, 3), decades(rng)),
        lambda x, a, s: a * log(s / x) - s / x - log(x) - loggamma(a),
        lambda low, high, a, s: gamma_mass(s / high, s / low if low else inf, a),
    ),
    "beta": (
        "unit",
        lambda rng: (decades(rng, -14, 3), decades(rng, -14, 3)),
        lambda x, a, b: (a - 1) * log(x) + (b - 1) * mp.log1p(-x) - log_beta(a, b),
        beta_mass,
    ),
}


def log_binomial(k, n, log_odds):
    return -log(n + 1) - log_beta(k + 1, n - k + 1) + k * log_odds - n * mp.log1p(mp.exp(log_odds))


def log_neg_binomial(k, m, phi):
    return -log(k + phi) - log_beta(k + 1, phi) + k * log(m / (m + phi)) - phi * mp.log1p(m / phi)


def log_poisson(k, log_rate):
    return k * log_rate - mp.exp(log_rate) - loggamma(k + 1)


def log_odds(rng):
    return (signed(rng, -1, rng.choice([3, 17])),)


# call: (its arguments at random, log probability, the most that it can count)
DISCRETE = {
    "bernoulli(": (lambda rng: (probability(rng),), lambda k, p: log(p if k else 1 - p), 1),
    "bernoulli_logit(": (log_odds, lambda k, t: log_binomial(k, 1, t), 1),
    "binomial(30, ": (lambda rng: (probability(rng),), lambda k, p: log_binomial(k, 30, log(p / (1 - p))), 30),
    "binomial(1e12, ": (lambda rng: (probability(rng),), lambda k, p: log_binomial(k, 10**12, log(p / (1 - p))), inf),
    "binomial_logit(30, ": (log_odds, lambda k, t: log_binomial(k, 30, t), 30),
    "poisson(": (lambda rng: (decades(rng, rng.choice([-300, -3]), 17),), lambda k, r: log_poisson(k, log(r)), inf),
    "poisson_log(": (lambda rng: (min(*log_odds(rng), 300),), log_poisson, inf),
    "neg_binomial(": (lambda rng: (decades(rng), decades(rng)), log_neg_binomial, inf),
}
BOUNDS = [[], ["lower=low"], ["upper=high"], ["lower=low", "upper=high"]]


def write_config(mcmc, call, count, declarations):
    names = [f"a{k}" for k in range(count)]
    lines = [f"x + 0 * {b} = {call}{', '.join(names + bounds)})" for b, bounds in enumerate(BOUNDS)]
    mcmc.write(
        "fit.ini", "\n".join([declarations, "[params]", *(f"{n} = flat()" for n in names), "[likelihood]", *lines])
    )
    return names


def log_densities(mcmc, point):
    at = ", ".join(f"{name}={value!r}" for name, value in point.items())
    text = mcmc.run("check", "fit.ini", "--at", at).stdout
    return [float(re.search(rf"log_likelihood_x_0_{b} = (\S+)", text)[1]) for b in range(len(BOUNDS))]


def three_places(rng, support):
    """A value, and bounds that lie close to it or far from it."""
    below, above = decades(rng, -12, 2), decades(rng, -12, 2)
    if support == "real":
        x = signed(rng, -3, 1)
        return x - below, x, x + above
    x = decades(rng, -4, 4)
    places = x / (1 + below), x, x * (1 + above)
    return places if support == "positive" else [p / (1 + p) for p in places]


@pytest.mark.parametrize("name", CONTINUOUS)
def test_continuous_densities(mcmc, name):
    support, draw_arguments, log_density, mass = CONTINUOUS[name]
    rng = random.Random(name)
    declarations = "[params]\nlow = flat()\nx = flat()\nhigh = flat()"
    names = write_config(mcmc, f"{name}(", len(draw_arguments(rng)), declarations)
    for _ in range(POINTS):
        places, arguments = three_places(rng, support), draw_arguments(rng)
        point = dict(zip(["low", "x", "high", *names], [*places, *arguments], strict=True))
        low, x, high, *exact = map(mp.mpf, point.values())
        start = -inf if support == "real" else mp.mpf(0)
        value = log_density(x, *exact)
        # Rounding x in its last digits moves the answer by this much.
        conditioning = abs(log_density(x * (1 + mp.mpf(1e-13)), *exact) - value)
        for found, ends in zip(log_densities(mcmc, point), [None, (low, inf), (start, high), (low, high)], strict=True):
            expected = value - (log(mass(*ends, *exact)) if ends else 0)
            assert abs(found - expected) <= 1e-6 + 1e-12 * abs(expected) + conditioning, (point, ends, float(expected))


def log_mass_from(log_probability, first, most):
    """As the rest of 1, or where too little is left for that, by summing a fast decay."""
    rest = 1 - mp.fsum(mp.exp(log_probability(k)) for k in range(first))
    if rest > 1e-70:
        return log(rest)
    return log(mp.fsum(mp.exp(log_probability(k)) for k in range(first, min(most, first + 40) + 1)))


@pytest.mark.parametrize("call", DISCRETE)
def test_discrete_densities(mcmc, call):
    draw_arguments, log_probability, most = DISCRETE[call]
    rng = random.Random(call)
    for low, x, high in [(0, 0, 1), (0, 1, 1)] if most == 1 else [(1, 3, 5), (7, 7, 20)]:
        names = write_config(mcmc, call, len(draw_arguments(rng)), f"[data]\nlow = {low}\nx = {x}\nhigh = {high}")
        for _ in range(POINTS):
            point = dict(zip(names, draw_arguments(rng), strict=True))
            logs = lambda k, point=point: log_probability(mp.mpf(k), *map(mp.mpf, point.values()))  # noqa: E731
            with mp.workdps(200):
                sums = [log(mp.fsum(mp.exp(logs(k)) for k in range(first, high + 1))) for first in (0, low)]
                expected = [logs(x) - mass for mass in [0, log_mass_from(logs, low, most), *sums]]
            assert log_densities(mcmc, point) == pytest.approx([*map(float, expected)], abs=1e-6, rel=1e-12), point


@pytest.mark.parametrize("name", ["gamma", "beta"])
def test_tails_at_large_shapes(mcmc, name):
    """mpmath is too slow here, so SciPy gives the masses, within a few standard deviations of the mean."""
    rng = random.Random(name)
    write_config(mcmc, f"{name}(", 2, "[params]\nlow = flat()\nx = flat()\nhigh = flat()")
    for _ in range(2 * POINTS):
        a, b = decades(rng, 4, 12), decades(rng, 4, 12)
        law = stats.gamma(a, scale=1 / b) if name == "gamma" else stats.beta(a, b)
        low, x, high = sorted(float(law.mean() + law.std() * rng.uniform(-4, 4)) for _ in range(3))
        whole, *truncated = log_densities(mcmc, {"low": low, "x": x, "high": high, "a0": a, "a1": b})
        assert whole == pytest.approx(float(CONTINUOUS[name][2](*map(mp.mpf, (x, a, b)))), abs=1e-6)
        assert [whole - t for t in truncated[:2]] == pytest.approx([law.logsf(low), law.logcdf(high)], abs=1e-6)
