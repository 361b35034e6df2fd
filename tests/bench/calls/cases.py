"""A config with a C plugin, as a Python sampler needs it: priors, a counted likelihood, and a test of the answer."""

import configparser
import ctypes
import importlib
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

ROOT = Path(__file__).resolve().parents[3]
sys.path.append(str(ROOT / "tests/targets"))
awkward = importlib.import_module("awkward")
AWKWARD = awkward.AWKWARD
SLEEPY = {f"sleepy{dim}": awkward.correlated("sleepy", 0.01, dim) for dim in (6, 27)}

SHARES = {"q05": 0.05, "q50": 0.5, "q95": 0.95}
DISTRIBUTIONS: dict[str, Any] = {
    "flat": lambda: None,
    "uniform": lambda low, high: stats.uniform(low, high - low),
    "normal": stats.norm,
    "cauchy": stats.cauchy,
    "student_t": stats.t,
    "gamma": lambda shape, rate: stats.gamma(shape, scale=1 / rate),
    "lognormal": lambda mean, sd: stats.lognorm(sd, scale=np.exp(mean)),
}
OPTION = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p, ctypes.c_char_p)


class Setup(ctypes.Structure):
    """The start of mcmc_setup."""

    _fields_ = (("param_count", ctypes.c_size_t), ("unused", ctypes.c_void_p * 4), ("option", OPTION))


class Marginal:
    """One prior as a config writes it, truncation included."""

    def __init__(self, text: str) -> None:
        name, *words = re.findall(r"[^(),\s]+", text)
        limits = dict(word.split("=") for word in words if "=" in word)
        self.law = DISTRIBUTIONS[name](*(float(word) for word in words if "=" not in word))
        low, high = self.law.support() if self.law else (-np.inf, np.inf)
        self.bounds = float(limits.get("lower", low)), float(limits.get("upper", high))
        self.level = name in ("flat", "uniform")
        self.below, through = self.law.cdf(self.bounds) if self.law else (0, 1)
        self.mass = through - self.below


class Prior:
    """Of points along the last axis. The method names are the ones that pocoMC asks for."""

    def __init__(self, params: dict[str, str]) -> None:
        self.parts: list[tuple[slice, Marginal]] = []
        self.dim = 0
        for name, text in params.items():
            size = int(name.partition("[")[2].rstrip("]") or 1)
            self.parts.append((slice(self.dim, self.dim + size), Marginal(text)))
            self.dim += size
        self.bounds = np.array([prior.bounds for part, prior in self.parts for _ in range(part.start, part.stop)])
        self.proper = all(prior.law for _, prior in self.parts)

    def logpdf(self, points: Any) -> Any:
        """Up to a constant."""
        inside = ((self.bounds[:, 0] < points) & (points < self.bounds[:, 1])).all(axis=-1)
        total = sum(prior.law.logpdf(points[..., part]).sum(axis=-1) for part, prior in self.parts if not prior.level)
        return np.where(inside, total, -np.inf)

    def from_cube(self, cube: Any) -> Any:
        return np.hstack([prior.law.ppf(prior.below + prior.mass * cube[..., part]) for part, prior in self.parts])

    def rvs(self, size: int = 1) -> Any:
        return self.from_cube(np.random.rand(size, self.dim))


class Case:
    """A name from tests/targets/awkward.py, or a folder with config.ini and reference.csv. It is built in `scratch`."""

    def __init__(self, name: str, scratch: Path) -> None:
        self.awkward = (AWKWARD | SLEEPY).get(name)
        self.config = scratch / "config.ini" if self.awkward else Path(name, "config.ini").resolve()
        if self.awkward:
            self.config.write_text(self.awkward.config())
        else:
            self.reference = np.genfromtxt(self.config.with_name("reference.csv"), delimiter=",", names=True)
        config = configparser.ConfigParser(inline_comment_prefixes=";")
        config.read_string(self.config.read_text())
        self.variables = [key.partition("[")[0] for key in config["params"]]
        self.prior = Prior(dict(config["params"]))
        self.library = scratch / "counted.so"
        source = self.config.parent / config["plugin"]["file"]
        command = [
            "cc",
            "-O2",
            "-shared",
            "-fPIC",
            f"-I{ROOT}/include",
            "-Dmcmc_loglike=uncounted_loglike",
            source,
            "-o",
            self.library,
        ]
        subprocess.run([*map(str, command), Path(__file__).with_name("counted.c"), "-lm"], check=True)
        self.options = {key.encode(): ctypes.create_string_buffer(v.encode()) for key, v in config["plugin"].items()}

    def open(self) -> None:
        """Loads the plugin into this process."""
        self.plugin = ctypes.CDLL(str(self.library))
        self.plugin.mcmc_loglike.restype = ctypes.c_double
        self.state = ctypes.c_void_p()
        self.setup = Setup(self.prior.dim, option=OPTION(lambda _, key: ctypes.addressof(self.options[key])))
        if hasattr(self.plugin, "mcmc_open"):
            self.plugin.mcmc_open(ctypes.byref(self.setup), ctypes.byref(self.state))

    def loglike(self, points: Any) -> Any:
        """For each row. A solver's NaN is an impossible point, as it is for mcmc-mpi."""
        values = np.array([self.plugin.mcmc_loglike(self.state, point.tobytes(), None) for point in points])
        return np.where(np.isnan(values), -np.inf, values)

    def calls(self) -> int:
        return ctypes.c_long.in_dll(self.plugin, "counted_calls").value

    def worst_error(self, points: Any, weights: Any, ess: float) -> float:
        """The largest error in the mass below any 5%, 50% or 95% point, in standard errors."""
        values = self.awkward.uniforms(points) if self.awkward else points
        variance = 1 / ess + (0 if self.awkward else 2 / self.reference["ess"])
        errors = []
        for column, share in SHARES.items():
            below = np.average(values < (share if self.awkward else self.reference[column]), axis=0, weights=weights)
            errors.append(abs(below - share) / np.sqrt(share * (1 - share) * variance))
        return float(np.max(errors))
