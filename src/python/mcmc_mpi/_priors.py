"""Writes [params] from the priors, starts and labels that `sample` is given.

A prior that the formula language lacks is sampled through a latent parameter, whose name ends in UNIT or NORMAL, and
the parameter itself is derived.
"""

import math
import numbers
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from ._errors import BadInput

UNIT, NORMAL = "__unit", "__normal"
JOINT_PRIOR = "log_prior__joint"

# A start's width in a latent parameter's units, where the start has none: a twentieth of the prior.
LATENT_WIDTH = {UNIT: 0.05, NORMAL: 0.125}

# Past this many standard deviations, the probability below a point has lost three digits of the one above it.
FAR_TAIL = 3


def own_name(name: str) -> str:
    return name.removesuffix(UNIT).removesuffix(NORMAL)


def split_key(key: Any) -> tuple[str, str]:
    """`b[3]` gives `b` and `[3]`."""
    match = re.fullmatch(r"([^\W\d]\w*)(\[[^\]\n]+\])?", key) if isinstance(key, str) else None
    if not match:
        raise BadInput(f"{key!r} cannot name a quantity: use letters, digits and _, and `b[3]` for a vector")
    return match[1], match[2] or ""


def plain_names(names: Sequence[str]) -> dict[str, str]:
    """For another program's names, different ones that a config accepts."""
    plain: dict[str, str] = {}
    taken = {"chain", "draw"}
    for name in names:
        word = re.sub(r"\W|^(?=\d)", "_", name)
        while word in taken:
            word += "_"
        taken.add(word)
        plain[name] = word
    return plain


def literal(value: Any) -> str:
    return repr(np.asarray(value, dtype=float).tolist())


def scipy_arguments(frozen: Any) -> dict[str, Any]:
    shapes = (frozen.dist.shapes or "").replace(",", " ").split()
    given = {"loc": 0, "scale": 1, **dict(zip([*shapes, "loc", "scale"], frozen.args, strict=False)), **frozen.kwds}
    return {name: np.asarray(given[name], dtype=float) for name in ("loc", "scale", *shapes)}


def has_usual_ppf(frozen: Any) -> bool:
    from scipy.stats import rv_continuous

    return getattr(type(getattr(frozen, "dist", None)), "ppf", None) is rv_continuous.ppf


def counterpart(frozen: Any) -> str | None:
    """A SciPy distribution in the formula language, if that has it."""
    if not type(frozen.dist).__module__.startswith("scipy."):
        return None
    given = scipy_arguments(frozen)
    kind, loc, scale = frozen.dist.name, given["loc"], given["scale"]
    lower, upper = frozen.support()
    bounds = [f"{side}={literal(end)}" for side, end in (("lower", lower), ("upper", upper)) if np.isfinite(end).any()]

    def call(name: str, *arguments: Any, bounded: bool = False) -> str:
        return f"{name}({', '.join([*map(literal, arguments), *(bounds if bounded else [])])})"

    if kind == "uniform":
        return call("uniform", lower, upper)
    if kind in ("norm", "truncnorm", "halfnorm"):
        return call("normal", loc, scale, bounded=True)
    if kind in ("cauchy", "halfcauchy", "laplace", "logistic"):
        return call(kind.removeprefix("half"), loc, scale, bounded=True)
    if kind == "t":
        return call("student_t", given["df"], loc, scale)
    if loc.any():
        return None
    if kind in ("loguniform", "reciprocal"):
        return call("log_uniform", lower, upper)
    if kind == "lognorm":
        return call("lognormal", np.log(scale), given["s"])
    if kind == "expon":
        return call("exponential", 1 / scale)
    if kind == "gamma":
        return call("gamma", given["a"], 1 / scale)
    if kind == "invgamma":
        return call("inv_gamma", given["a"], scale)
    if kind == "weibull_min":
        return call("weibull", given["c"], scale)
    return call("beta", given["a"], given["b"]) if kind == "beta" and (scale == 1).all() else None


class Quantiles:
    """Carries a latent parameter to a SciPy distribution: a uniform one if it is periodic, and else a normal one."""

    def __init__(self, distribution: Any, suffix: str) -> None:
        self.distribution, self.suffix = distribution, suffix
        self.ppf = getattr(distribution, "ppf", None) or distribution.icdf
        self.isf = getattr(distribution, "isf", None) or distribution.iccdf
        self.arguments = scipy_arguments(distribution) if has_usual_ppf(distribution) else None

    def below(self, shares: Any) -> Any:
        """As `ppf`, whose checks of the arguments cost far more than the `_ppf` that each distribution defines."""
        if self.arguments is None or not 0 < shares.min() <= shares.max() < 1:
            return self.ppf(shares)
        loc, scale, *shapes = self.arguments.values()
        standard = self.distribution.dist._ppf(shares.ravel(), *(np.full(shares.shape, at).ravel() for at in shapes))
        return np.reshape(standard, shares.shape) * scale + loc

    def values(self, latent: Any) -> Any:
        from scipy.special import ndtr

        if self.suffix == UNIT:
            return self.below(latent)
        values = self.below(ndtr(latent))
        return np.where(latent > FAR_TAIL, self.isf(ndtr(-latent)), values) if latent.max() > FAR_TAIL else values

    def slopes(self, latent: Any, values: Any) -> Any:
        log_density = 0 if self.suffix == UNIT else -0.5 * (latent**2 + math.log(2 * math.pi))
        return np.exp(log_density - self.distribution.logpdf(values))

    def start(self, centre: Any, width: Any) -> tuple[Any, Any]:
        from scipy.special import ndtri

        share = self.distribution.cdf(centre)
        latent = share if self.suffix == UNIT else ndtri(share)
        if not np.isfinite(latent).all():
            return None, None
        return latent, LATENT_WIDTH[self.suffix] if width is None else width / self.slopes(latent, centre)


def read_start(name: str, given: Any) -> tuple[Any, Any]:
    try:
        centre, width = given if isinstance(given, tuple) else (given, None)
        for part in (centre, width):
            literal(part)
    except (TypeError, ValueError):
        raise BadInput(
            f"the start of {name} must be a number, a list for a vector, or a tuple of that and a width, "
            f"not {given!r:.80}"
        ) from None
    return centre, width


def read_starts(start: Any, keys: Sequence[str]) -> dict[str, tuple[Any, Any]]:
    """Each parameter's centre and width. An array is one point, or a row for each of emcee's walkers."""
    if start is None or isinstance(start, Mapping):
        return {name: read_start(name, at) for name, at in (start or {}).items()}
    try:
        points = np.atleast_2d(np.asarray(start, dtype=float))
    except (TypeError, ValueError):
        raise BadInput(f"`start` must be a dictionary, a point or rows of points, not {start!r:.80}") from None
    lengths = [int(split_key(key)[1].strip("[]") or 1) for key in keys]
    if points.ndim != 2 or points.shape[1] != sum(lengths):
        raise BadInput(f"`start` has the shape {np.shape(start)}, but there are {sum(lengths)} parameters")
    starts = {}
    for key, part in zip(keys, np.split(points, np.cumsum(lengths)[:-1], axis=1), strict=True):
        name, extent = split_key(key)
        values = part if extent else part[:, 0]
        spread = values.std(axis=0)
        starts[name] = values.mean(axis=0), spread if np.all(spread > 0) else None
    return starts


def with_extent(key: str, prior: Any) -> str:
    """`b[3]` for `b`, if its SciPy distribution has arrays as arguments."""
    is_frozen = hasattr(prior, "support") and not callable(prior)
    shape = np.shape(prior.support()[0]) if is_frozen and not split_key(key)[1] else ()
    return f"{key}[{shape[0]}]" if shape else key


class Parameters:
    """`priors` gives None for a parameter that comes from a prior transform."""

    def __init__(self, priors: Mapping[str, Any], start: Any, periodic: Collection[str]) -> None:
        self.lines: list[str] = []
        self.transformed: list[str] = []  # the keys of those that have a latent parameter
        self.quantiles: dict[str, Quantiles] = {}
        self.sampled_names: dict[str, str] = {}  # of those latent parameters
        priors = {with_extent(key, prior): prior for key, prior in priors.items()}
        self.names = names = [split_key(key)[0] for key in priors]
        self.vectors = {name for name, extent in map(split_key, priors) if extent}
        sampled = [key for key, prior in priors.items() if not isinstance(prior, numbers.Real)]
        starts = read_starts(start, sampled)
        for argument, given in (("start", starts), ("periodic", periodic)):
            if unknown := [name for name in given if name not in names]:
                raise BadInput(f"`{argument}` names {unknown[0]!r}, but the parameters are {', '.join(names)}")
        for (key, prior), name in zip(priors.items(), names, strict=True):
            self.add(key, prior, starts.get(name, (None, None)), name in periodic)

    def add(self, key: str, prior: Any, start: tuple[Any, Any], periodic: bool) -> None:
        name, extent = split_key(key)
        if isinstance(prior, numbers.Real):
            self.lines.append(f"{key} = {literal(prior)}")
            return
        text = None if prior is None else describe(key, prior)
        if text is None:
            suffix = UNIT if prior is None or periodic else NORMAL
            self.transformed.append(name + extent)
            self.sampled_names[name] = name + suffix
            if prior is not None:
                self.quantiles[name] = Quantiles(prior, suffix)
                start = start if start[0] is None else self.quantiles[name].start(*start)
            name, text = name + suffix, "uniform(0, 1)" if suffix == UNIT else "normal(0, 1)"
        keywords = [
            f"{word}={literal(at)}" for word, at in zip(("start", "width"), start, strict=True) if at is not None
        ]
        keywords += ["periodic=yes"] * periodic
        if keywords and text.endswith(")"):
            opening = text[:-1].rstrip()
            text = f"{opening}{'' if opening.endswith('(') else ', '}{', '.join(keywords)})"
        self.lines.append(f"{name}{extent} = {text}")


def annotate(
    parameters: Parameters | None, labels: Mapping[str, str], bounds: Mapping[str, tuple[float, float]]
) -> dict[str, Any]:
    """What a config cannot say of its variables. The form is in plugin/hosted.h."""
    notes: dict[str, dict[str, Any]] = {
        name: {"label": label.replace("$", "")} for name, label in labels.items() if label
    }
    latent = parameters.sampled_names if parameters else {}
    if unknown := bounds.keys() - latent.keys():
        raise BadInput(f"`bounds` is for the parameters of a prior transform, and {unknown.pop()} is not one")
    supports = {name: each.distribution.support() for name, each in parameters.quantiles.items()} if parameters else {}
    for name, (lower, upper) in {**supports, **bounds}.items():
        ends = {"lower": float(np.min(lower)), "upper": float(np.max(upper))}
        notes.setdefault(name, {}).update({side: end for side, end in ends.items() if math.isfinite(end)})
    return notes | {name: {"hidden": True} for name in (JOINT_PRIOR, *latent.values())}


def describe(key: str, prior: Any) -> str | None:
    """The prior as a line of [params] has it, or None if it needs a latent parameter."""
    if isinstance(prior, str):
        return " ".join(prior.split())
    kind = getattr(prior, "dist", prior)
    if hasattr(kind, "pmf") and not hasattr(kind, "pdf"):
        raise BadInput(f"the prior of {key} is discrete, and parameters must be continuous")
    if callable(prior) or not (hasattr(prior, "cdf") and hasattr(prior, "support")):
        raise BadInput(
            f'the prior of {key} must be a text such as "uniform(0, 1)", a SciPy distribution of one variable with its '
            f"arguments, or a fixed number, not {prior!r:.80}"
        )
    if np.isnan(prior.support()).any():
        raise BadInput(f"the prior of {key} has arguments that SciPy does not allow, such as a scale of 0")
    return counterpart(prior) if hasattr(prior, "dist") else None
