"""A Cobaya sampler. The YAML stays the only description of the model.

sampler:
  mcmc_mpi.CobayaSampler:
"""

import contextlib
import math
import os
import re
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np
from cobaya import mpi
from cobaya.collection import SampleCollection
from cobaya.log import LoggedError
from cobaya.sampler import Sampler

from ._errors import BadInput, Failure, Stopped
from ._priors import plain_names
from ._request import make_request
from ._run import Run, open
from ._sample import sample_for

# Parameters are fast if moving any of them takes under this share of the time of a whole evaluation.
FAST_SHARE = 0.2
LEAST_FAST_COST = 1e-3
SPEED_TRIALS, MOST_SPEED_TRIES = 2, 1000

# Fast steps reuse the theory of a chain's current and proposed points, and a rank has up to 8 chains by default.
CHAINS_ON_A_RANK = 8

FIXED_OPTIONS = ["seed", "chains", "thin", "method", "starts", "fast", "fast_cost"]
FREE_OPTIONS = ["ess", "rhat", "r_minus_1", "min_draws", "max_draws", "max_time", "checkpoint_every", "warm_start"]

WORDING = (
    (r"--overwrite", "--force"),
    (r"`warm_start = (.*)` to \[sampler\]", r"`warm_start: \1` to the sampler's options"),
    (r"on_error = reject in \[plugin\]", "`on_error: reject` in the sampler's options"),
    (r"start= and width= in \[params\]", "`ref` and `proposal`"),
)
# Cobaya refuses an output that exists, unless it is told what to do with it.
RESUMING = (r"the same command again", "it again with --resume (`resume: True`)")


class Escape(BaseException):
    """Carries an exception past Cobaya, which would make it a likelihood of zero."""


def let_escape(calculate: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    try:
        return calculate(*args, **kwargs)
    except Exception as exception:
        raise Escape(exception) from None


def unwrapped(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    try:
        return function(*args, **kwargs)
    except Escape as escape:
        exception = escape.args[0]
    raise exception


@contextlib.contextmanager
def exceptions_escaping(model: Any) -> Iterator[None]:
    """Unlike stop_at_error, this still lets CAMB and CLASS refuse a point that is out of their range."""
    for component in model.components:
        component.calculate = partial(let_escape, component.calculate)
    try:
        yield
    finally:
        for component in model.components:
            del component.calculate


class CobayaSampler(Sampler):  # type: ignore[misc]
    """The options are those of `mcmc_mpi.sample`."""

    sampler_type: str = "mcmc"  # for GetDist
    supports_periodic_params = True

    seed: int | None = None
    chains: int | None = None
    thin: int | None = None
    method: str | None = None
    starts: int | None = None
    warm_start: str | None = None
    ess: float | None = None
    rhat: float | None = None
    r_minus_1: float | None = None
    min_draws: int | None = None
    max_draws: int | None = None
    max_time: float | str | None = None
    checkpoint_every: float | str | None = None
    on_error: str = "stop"
    fast: list[str] | None = None
    fast_cost: float | None = None
    settings: dict[str, Any] | None = None

    _at_resume_prefer_new = [*FREE_OPTIONS, "on_error", "settings", "version"]
    _at_resume_prefer_old = ["fast", "fast_cost"]

    def initialize(self) -> None:
        parameters = self.model.parameterization
        self.sampled = list(parameters.sampled_params())
        self.derived = list(parameters.derived_params())
        # A lone likelihood's value is among the run's statistics already.
        self.parts = [f"chi2__{name}" for name in self.model.likelihood] if len(self.model.likelihood) > 1 else []
        self.stored = [*self.derived, *(name for name in self.parts if name not in self.derived)]
        self.names = plain_names([*self.sampled, *self.stored])
        self.result: Run | None = None
        if self.fast is None:
            self.fast, self.fast_cost = self.find_fast_parameters()
            # Timings vary, so a resumed run reads these back.
            self._updated_info.update(fast=self.fast, fast_cost=self.fast_cost)
        if unknown := set(self.fast) - set(self.sampled):
            raise LoggedError(self.log, "`fast` names %s, which is not sampled.", unknown.pop())

    def find_fast_parameters(self) -> tuple[list[str], float | None]:
        model = self.model
        if len({frozenset(components) for components in model.sampled_dependence.values()}) < 2:
            return [], None
        with exceptions_escaping(model) if self.on_error == "stop" else contextlib.nullcontext():
            measure = model.measure_and_set_speeds
            unwrapped(measure, n=SPEED_TRIALS, max_tries=MOST_SPEED_TRIES, random_state=self.random_state)
        seconds = {component: 1 / component.get_speed() + model.overhead for component in model.components}

        def share(names: list[str]) -> float:
            touched = {component for name in names for component in model.sampled_dependence[name]}
            return float(sum(seconds[component] for component in touched) / sum(seconds.values()))

        fast = [name for name in self.sampled if share([name]) < FAST_SHARE]
        if len(fast) in (0, len(self.sampled)):
            return [], None
        self.mpi_info("Fast parameters: %s", ", ".join(fast))
        return fast, float(f"{max(share(fast), LEAST_FAST_COST):.1g}")

    def _get_requested_cache_size(self) -> int:
        return 2 * max(CHAINS_ON_A_RANK, math.ceil((self.chains or 0) / mpi.size())) + 1 if self.fast else 3

    def log_likelihood(self, theta: Any, /) -> Any:
        values, derived = unwrapped(self.model.loglikes, dict(zip(self.sampled, theta.tolist(), strict=True)))
        found = dict(zip(self.derived, derived, strict=True)) | dict(zip(self.parts, -2 * values, strict=False))
        return values.sum(), *(found[name] for name in self.stored)

    def log_joint_prior(self, theta: Any, /) -> float:
        return float(sum(self.model.prior.logps_external(self.model.parameterization.to_input(theta))))

    def describe_parameters(self) -> dict[str, Any]:
        prior, infos = self.model.prior, self.model.parameterization.sampled_params_info()
        priors, start = {}, {}
        for name, pdf, reference in zip(self.sampled, prior.pdf, prior.ref_pdf, strict=True):
            priors[self.names[name]] = pdf
            if hasattr(reference, "std"):
                reference, width = reference.median(), np.diff(reference.interval(0.6827))[0] / 2
            else:
                width = infos[name].get("proposal")
            if math.isfinite(reference):
                start[self.names[name]] = np.clip(reference, *pdf.support()), width
        labels = self.model.parameterization.labels()
        return {
            "priors": priors,
            "start": start,
            "periodic": [self.names[name] for name in self.sampled if infos[name].get("periodic")],
            "labels": {self.names[name]: label for name, label in labels.items() if name in self.names},
            "derived": [self.names[name] for name in self.stored],
            "log_prior": self.log_joint_prior if prior.external else None,
        }

    def run(self) -> None:
        options = {key: getattr(self, key) for key in FIXED_OPTIONS + FREE_OPTIONS}
        options["fast"] = [self.names[name] for name in self.fast or ()] or None
        path = self.output.add_suffix("h5", separator=".") if self.output else None
        try:
            with exceptions_escaping(self.model):
                request = make_request(
                    self.log_likelihood,
                    **self.describe_parameters(),
                    **options,
                    on_error=self.on_error,
                    settings=self.settings,
                    output=path,
                    comm=mpi.get_mpi_comm(),
                )
                self.result = sample_for((*WORDING, RESUMING) if path else WORDING, request)
        except (BadInput, Failure) as error:
            raise LoggedError(self.log, "%s", str(error)) from None
        except (Stopped, KeyboardInterrupt):
            if path and os.path.exists(path):
                self.result = open(path)
                self.write()
            mpi.sync_processes()  # Cobaya aborts a job whose ranks leave more than a few seconds apart
            raise
        self.write()
        if self.result.log_evidence:
            self.mpi_info("ln Z = %.3f +/- %.3f", *self.result.log_evidence)

    def write(self) -> None:
        """The text chains are a copy of the run's file, made afresh."""
        if self.output and mpi.is_main_process():
            self.output.delete_with_regexp(self.output.collection_regexp(name=None))
            for collection in self.collect(self.output):
                collection.out_update()

    def collect(self, output: Any) -> Iterator[Any]:
        """A collection for each chain, in which a repeated draw is a weight."""
        assert self.result
        columns = np.stack([self.result.draws[plain] for plain in self.names.values()], axis=2)
        order = list(self.names)
        derived, parts = ([order.index(name) for name in names] for names in (self.derived, self.parts))
        for chain, (rows, totals) in enumerate(zip(columns, self.result.stats["total_log_likelihood"], strict=True)):
            if not len(rows):
                return
            collection = SampleCollection(self.model, output, name=str(chain + 1), sample_type="mcmc", is_batch=True)
            points = rows[:, : len(self.sampled)]
            firsts = np.flatnonzero([True, *(points[1:] != points[:-1]).any(axis=1)])
            for at, weight in zip(firsts, np.diff(firsts, append=len(rows)), strict=True):
                collection.add(
                    points[at],
                    logpriors=self.model.prior.logps(points[at]),
                    loglikes=-rows[at, parts] / 2 if parts else [totals[at]],
                    derived=rows[at, derived],
                    weight=weight,
                )
            yield collection

    @cached_property
    def collections(self) -> list[Any]:
        return list(self.collect(None))

    def samples(self, combined: bool = True, skip_samples: float = 0, to_getdist: bool = False) -> Any:
        """All chains, on every rank, whatever `combined` says. They hold no burn-in."""
        if not self.collections:
            if to_getdist:
                raise LoggedError(self.log, "The run stopped during its warm-up, so there are no draws for GetDist.")
            return SampleCollection(self.model, name="1", sample_type="mcmc")
        first, *others = (collection.skip_samples(skip_samples, inplace=False) for collection in self.collections)
        if to_getdist:
            return first.to_getdist(combine_with=others, model=self.model)
        for other in others:
            first._append(other)
        first.is_batch = False
        return first

    def products(self, combined: bool = True, skip_samples: float = 0, to_getdist: bool = False) -> dict[str, Any]:
        assert self.result
        value, error = self.result.log_evidence or (math.nan, math.nan)
        chains = self.samples(combined, skip_samples, to_getdist)
        return {"sample": chains, "run": self.result, "logZ": value, "logZstd": error}

    @classmethod
    def output_files_regexps(cls, output: Any, info: Any = None, minimal: bool = False) -> list[tuple[Any, None]]:
        return [(output.collection_regexp(name=None), None), (re.compile(output.prefix_regexp_str + "h5$"), None)]
