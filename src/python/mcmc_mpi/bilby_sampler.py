"""The sampler behind `bilby.run_sampler(..., sampler="mcmc_mpi")`."""

import datetime
import math
import os
from itertools import chain
from typing import Any

import numpy as np
from bilby.core.prior import JointPrior
from bilby.core.sampler.base_sampler import Sampler
from bilby.core.utils import command_line_args, logger

from ._errors import BadInput, Stopped
from ._priors import plain_names
from ._request import make_request
from ._run import Run
from ._sample import sample_for

OPTIONS = (
    "seed chains thin method starts warm_start ess rhat r_minus_1 min_draws max_draws max_time checkpoint_every "
    "on_error settings"
)
WORDING = (
    (r"--overwrite", "resume=False"),
    (r"output (\(-o\)|with -o)", "label"),
    (r"start= and width= in \[params\]", "narrower priors"),
)


class BilbySampler(Sampler):  # type: ignore[misc]
    """The options are those of `mcmc_mpi.sample`, with `npool` for `ranks`, and `resume`."""

    sampler_name = external_sampler_name = "mcmc_mpi"
    sampling_seed_key = "seed"
    default_kwargs = dict.fromkeys(OPTIONS.split()) | {"resume": True, "progress": True}

    def _translate_kwargs(self, kwargs: dict[str, Any]) -> Any:
        for key in self.check_point_equiv_kwargs:
            if key in kwargs:
                kwargs["checkpoint_every"] = kwargs.pop(key)
        return super()._translate_kwargs(kwargs)

    def run_path(self) -> str:
        _, (folder,) = self.get_expected_outputs(self.outdir, self.label)
        return os.path.join(folder, "run.h5")

    def _check_cached_result(self, *args: Any, **kwargs: Any) -> None:
        """bilby would return a saved result that has not converged, or that an edit has outdated. The run can tell."""
        super()._check_cached_result(*args, **kwargs)
        if self.cached_result and not command_line_args.use_cached:
            converged = self.cached_result.meta_data.get("mcmc_mpi", {}).get("converged", True)
            if os.path.exists(self.run_path()) or not (converged and self.kwargs["resume"]):
                self.cached_result: Any = None

    def find_joint_priors(self) -> list[list[int]]:
        """The places of each one's members among the parameters."""
        keys = self.search_parameter_keys
        joint = {tuple(self.priors[key].dist.names) for key in keys if isinstance(self.priors[key], JointPrior)}
        for names in joint:
            if names != tuple(key for key in keys if key in names):
                raise BadInput(
                    f"the priors must list {', '.join(names)} in this order, as their joint distribution does, or "
                    "bilby exchanges their values"
                )
        return [[keys.index(name) for name in names] for names in joint]

    def from_unit_cube(self, cube: Any) -> Any:
        values = list(self.prior_transform(cube))
        for members in self.joint_priors:  # the last member may hold the values of all
            for member, value in zip(members, np.hstack([values[member] for member in members]), strict=True):
                values[member] = value
        try:
            return np.array(values, dtype=float)
        except ValueError:  # some priors give an array of one
            return np.hstack(values)

    def log_likelihood_or_refusal(self, theta: Any, /) -> Any:
        value = self.log_likelihood(theta)
        return -math.inf if value == -np.finfo(float).max else value  # how bilby's likelihoods refuse a point

    def find_joint_bounds(self) -> list[tuple[int, float, float]]:
        """`rescale` ignores them."""
        keys = self.search_parameter_keys
        bounds = [(member, *self.fixed_range(keys[member])) for member in chain(*self.joint_priors)]
        return [(member, lower, upper) for member, lower, upper in bounds if (lower, upper) != (-math.inf, math.inf)]

    def log_constraints(self, theta: Any, /) -> float:
        if not all(lower <= theta[member] <= upper for member, lower, upper in self.joint_bounds):
            return -math.inf
        point = self.parameters | dict(zip(self.search_parameter_keys, theta, strict=True))
        return 0.0 if self.priors.evaluate_constraints(point) else -math.inf

    def fixed_range(self, key: str) -> tuple[float, float]:
        prior = self.priors[key]
        return (-math.inf, math.inf) if hasattr(prior, "condition_func") else (prior.minimum, prior.maximum)

    def run_sampler(self) -> Any:
        names = plain_names(self.search_parameter_keys)
        self.joint_priors = self.find_joint_priors()
        self.joint_bounds = self.find_joint_bounds()
        options = dict(self.kwargs)
        os.makedirs(os.path.dirname(self.run_path()), exist_ok=True)
        try:
            request = make_request(
                self.log_likelihood_or_refusal,
                prior_transform=self.from_unit_cube,
                names=list(names.values()),
                periodic=[name for key, name in names.items() if self.priors[key].boundary == "periodic"],
                labels={name: self.priors[key].latex_label for key, name in names.items()},
                bounds={name: self.fixed_range(key) for key, name in names.items()},
                log_prior=self.log_constraints if self.constraint_parameter_keys or self.joint_bounds else None,
                derived=[],
                output=self.run_path(),
                overwrite=not options.pop("resume"),
                ranks=self.npool,
                **options,
            )
            run = sample_for(WORDING, request)
        except Stopped:
            raise SystemExit(self.exit_code) from None
        if run.record["state"] == "stopped":  # as bilby's own samplers do, so that a scheduler starts the job again
            raise SystemExit(self.exit_code)
        return self.fill_result(run, list(names.values()))

    def _run_test(self) -> Any:
        self.kwargs.update(method="metropolis", starts=1, max_draws=20, settings={"sampler.burn_in": 10})
        return self.run_sampler()

    def fill_result(self, run: Run, names: list[str]) -> Any:
        # bilby takes its samples for independent, and may spend a waveform on each.
        totals = run.stats["total_log_likelihood"]
        stride = max(1, int(totals.size / (run.record["ess"] or totals.size)))
        result = self.result
        result.sampler = self.sampler_name
        result.samples = np.stack([run.draws[name][:, ::stride].ravel() for name in names], axis=1)
        result.log_likelihood_evaluations = totals[:, ::stride].ravel()
        result.log_evidence, result.log_evidence_err = run.log_evidence or (math.nan, math.nan)
        if not run.log_evidence:
            logger.warning("There is no evidence: %s", run.record["log_evidence"]["reason"])
        result.num_likelihood_evaluations = run.calls
        result.sampling_time = datetime.timedelta(seconds=run.record["seconds"])
        result.meta_data["mcmc_mpi"] = {"path": str(run.path), "converged": run.converged}
        return result
