"""`sample` and `maximize`: from a job's outcome to a result or an exception."""

import dataclasses
import inspect
import math
import signal
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, ParamSpec

from . import _native, _ranks
from ._console import Console
from ._errors import BadInput, ConvergenceWarning, Status, Stopped, error_for
from ._job import Outcome, Team
from ._request import Request, make_request
from ._run import Report, Run
from ._wording import Wording, reword

Arguments = ParamSpec("Arguments")


def takes_arguments_of(source: Callable[Arguments, Any]) -> Callable[[Callable[..., Run]], Callable[Arguments, Run]]:
    """So that help(), editors and type checkers show them."""

    def decorate(function: Callable[..., Run]) -> Callable[Arguments, Run]:
        vars(function)["__signature__"] = inspect.signature(source).replace(return_annotation=Run)
        return function

    return decorate


def carry_out(request: Request) -> tuple[Outcome, bool]:
    """Raises whatever kept the job from a result. Also returns whether this is the process that reports."""
    job, ranks, comm, wording = request
    console = Console()
    if ranks and ranks > 1 and comm is None and not _native.is_launched():
        outcome, is_first = _ranks.launch(job, ranks, console.show, console.live), True
    else:
        team = Team(comm, console.show if console.is_redirected else None, console.live)
        outcome, is_first = team.perform(job), team.rank == 0
    message = reword(outcome.message, wording)
    if outcome.exception:
        if hasattr(outcome.exception, "add_note") and outcome.status == Status.FAILED:
            outcome.exception.add_note(f"mcmc-mpi: {message.splitlines()[0]}")
        raise outcome.exception
    if outcome.status in (Status.FAILED, Status.BAD_INPUT):
        raise error_for(outcome.status, message)
    # A signal that came too late to stop the run was still meant for the script.
    is_stopped = outcome.status == Status.STOPPED
    must_leave = outcome.signal == signal.SIGTERM or (is_stopped and (outcome.signal or not outcome.has_max_time))
    if is_first and message and (must_leave or (outcome.status == Status.DONE and not job.quiet)):
        console.show(message)
    if outcome.signal == signal.SIGINT:
        raise KeyboardInterrupt
    if must_leave:
        raise Stopped(message)
    if outcome.status != Status.DONE and is_first:
        warnings.warn(message, ConvergenceWarning, stacklevel=4)
    return outcome, is_first


@takes_arguments_of(make_request)
def sample(*arguments: Any, **keywords: Any) -> Run:
    """Samples a posterior until it has converged, or continues the run in `output`.

    Args:
        loglike: Takes parameters by name, or all of them as one array. Returns the log likelihood, and after it any
            derived quantities, as a dictionary or as emcee's blobs.
        priors: For each name, or `b[3]` for a vector: a text such as "normal(0, 1)", a SciPy distribution, or a fixed
            number.
        prior_transform: In place of `priors`, carries a point of the unit cube to the parameters.
        names: The parameters' names, or their number, where there are no `priors`.
        start: A point, emcee's walkers, or for some names a value or a tuple of a value and a width. Without any
            prior, `loglike` is taken to include it. With `stan`, its initial values as a dictionary or a JSON file.
        periodic: The parameters whose two bounds are the same place.
        labels: LaTeX for parameters and derived quantities.
        bounds: The ranges that `prior_transform` gives, so that summaries and plots can allow for them.
        log_prior: A joint prior or constraint on top of the others. It need not be normalised.
        args, kwargs: Further arguments of `loglike` and `gradient`.
        derived: Names for what `loglike` returns after its value. By default a trial call finds them.
        gradient: A function for the gradient of `loglike`, or True if that returns its value and gradient.
        vectorize: The functions take many points at once, along a first axis.
        config: An INI file, in place of the priors. `loglike` adds to its likelihood.
        stan, data: A Stan program, in place of the functions and priors, and its data as a JSON file or a dictionary.
        output: The run's file. Without one, use `Run.save` to keep the run.
        overwrite: Discard the run that `output` holds.
        ranks: Start this many processes. Under mpirun or srun, theirs are used instead.
        comm: An mpi4py communicator, in place of all ranks.
        progress: False prints only warnings.
        settings: Lines of a config, as {"prior.require": "a < b"}.
        **options: Any key of [run], [stop] or [sampler], such as `seed`, `ess` or `method`; also `on_error`, `fast`
            and `fast_cost`, or with `stan`, `normalized`, `include_paths` and `init`.

    Under mpirun every rank makes the same call, and gets the same result or exception.
    """
    return sample_for((), make_request(*arguments, **keywords))


def sample_for(wording: Wording, request: Request) -> Run:
    """For a caller that may have its own `wording` of advice."""
    request = request._replace(wording=(*wording, *request.wording))
    outcome, is_first = carry_out(request)
    is_unnamed = request.job.is_unnamed and outcome.status != Status.STOPPED
    # What took a cluster's time is never deleted, and other ranks may still be reading it.
    is_kept = _native.is_launched()
    if is_unnamed and is_kept and is_first and not request.job.quiet:
        Console().show(f"The run is in {outcome.output}.")
    return Run(outcome.output, partial(find_maximum, request), is_temporary=is_unnamed and not is_kept)


def find_maximum(
    request: Request,
    likelihood: bool,
    profile: str | None,
    limits: tuple[float, float] | None,
    points: int,
    seed: int | None = None,
) -> Report:
    job = request.job
    if seed is not None:  # a Stan program's transformed data depend on it
        job = dataclasses.replace(job, overrides=[*job.overrides, f"run.seed={seed}"])
    if job.likelihood and job.likelihood.transformed:
        names = ", ".join(job.likelihood.transformed)
        if not likelihood:
            raise BadInput(
                f"the prior of {names} is a transform, which has no density to maximise; use likelihood=True"
            )
        if profile in job.likelihood.transformed:
            raise BadInput(f"{profile} comes from a transform, and only a sampled parameter has a profile")
    limits = limits or (math.nan, math.nan)
    job = dataclasses.replace(
        job, task="maximize", likelihood_only=likelihood, profile=profile, limits=limits, points=points
    )
    result = carry_out(request._replace(job=job))[0].result
    text = result.pop("text")
    return Report(result, text)


def maximize(
    loglike: Callable[..., Any] | None = None,
    priors: Mapping[str, Any] | None = None,
    *,
    likelihood: bool = False,
    profile: str | None = None,
    limits: tuple[float, float] | None = None,
    points: int = 21,
    **model: Any,
) -> Report:
    """Finds the highest point of the posterior or the `likelihood`, with errors from the Hessian.

    `profile` names a parameter to hold at `points` values between `limits`. The rest is as for `sample`.
    """
    return find_maximum(make_request(loglike, priors, **model), likelihood, profile, limits, points)
