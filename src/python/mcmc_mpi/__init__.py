"""Bayesian sampling on one core or on a cluster.

run = mcmc_mpi.sample(loglike, priors={"a": "normal(0, 1)"})
print(run.summary())
"""

from typing import Any

from ._errors import BadInput, ConvergenceWarning, Failure, Stopped
from ._run import Figure, Report, Run, open
from ._sample import maximize, sample

__all__ = [
    "BadInput",
    "ConvergenceWarning",
    "Failure",
    "Figure",
    "Report",
    "Run",
    "Stopped",
    "maximize",
    "open",
    "sample",
]


def __getattr__(name: str) -> Any:
    """What would be slow or impossible to import unasked."""
    if name == "CobayaSampler":
        from .cobaya_sampler import CobayaSampler

        return CobayaSampler
    if name == "__version__":
        from importlib.metadata import version

        return version("mcmc-mpi")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
