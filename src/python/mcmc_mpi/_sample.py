"""`sample` and `maximize`: from their arguments to a job, and from its outcome to a result or an exception."""

import atexit
import dataclasses
import json
import math
import numbers
import os
import signal
import tempfile
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from . import _native, _ranks, _unnamed
from ._console import Console
from ._errors import BadInput, ConvergenceWarning, Status, Stopped, error_for
from ._job import Job, Outcome, Team
from ._likelihood import Likelihood
from ._priors import JOINT_PRIOR, Parameters, annotate, split_key
from ._run import PathLike, Report, Run, absolute

PLUGIN_KEYS = ("on_error", "fast", "fast_cost")


def override(key: str, value: Any) -> str:
    if isinstance(value, bool):
        value = "yes" if value else "no"
    elif isinstance(value, Run | os.PathLike) or key in ("sampler.warm_start", "sampler.covariance"):
        value = f'"{os.path.abspath(value)}"'
    elif isinstance(value, list | tuple):
        value = ", ".join(map(str, value))
    return f"{key}={value}"


def place_options(options: Mapping[str, Any], plugin: str | None) -> dict[str, Any]:
    """Puts each keyword in its section of the config."""
    placed = {}
    for key, value in options.items():
        if key in PLUGIN_KEYS and plugin:
            placed[f"{plugin}.{key}"] = value
            continue
        found = _native.library().bridge_setting_section(key.encode()).decode()
        if not found.isidentifier():
            raise TypeError(f"unexpected keyword argument {key!r}; {found}")
        placed[f"{found}.{key}"] = value
    return placed


def stan_lines(data: PathLike | Mapping[str, Any] | None) -> dict[str, Any]:
    if isinstance(data, Mapping):
        text = json.dumps(dict(data), default=lambda value: np.asarray(value).tolist())
        handle, data = tempfile.mkstemp(".json", dir=_unnamed.folder())
        atexit.register(Path(data).unlink, missing_ok=True)
        with os.fdopen(handle, "w") as file:
            file.write(text)
    return {} if data is None else {"stan.data": Path(data)}


def name_parameters(names: Sequence[str] | int | None, start: Any) -> list[str]:
    """For a prior transform, or for a function that includes its prior as emcee's do."""
    if names is None and start is not None:
        names = list(start) if isinstance(start, Mapping) else np.atleast_1d(start).shape[-1]
    if names is None:
        raise BadInput(
            "give `priors`, or `prior_transform` and `names`, or `start` for a function that has its own prior"
        )
    keys = [f"theta[{names}]"] if isinstance(names, numbers.Integral | int) else list(names)
    if isinstance(names, str) or len(set(keys)) < len(keys):
        raise BadInput(f"`names` must be a list of different names, or their number, not {names!r}")
    return keys


def describe_job(
    loglike: Callable[..., Any] | None,
    priors: Mapping[str, Any] | None,
    *,
    prior_transform: Callable[..., Any] | None = None,
    names: Sequence[str] | int | None = None,
    start: Any = None,
    periodic: Collection[str] = (),
    labels: Mapping[str, str] | None = None,
    bounds: Mapping[str, tuple[float, float]] | None = None,
    log_prior: Callable[..., Any] | None = None,
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    derived: Sequence[str] | None = None,
    gradient: Callable[..., Any] | bool = False,
    vectorize: bool = False,
    config: PathLike | None = None,
    stan: PathLike | None = None,
    data: PathLike | Mapping[str, Any] | None = None,
    settings: Mapping[str, Any] | None = None,
    progress: bool = True,
    **options: Any,
) -> Job:
    for name, function in (("loglike", loglike), ("prior_transform", prior_transform), ("log_prior", log_prior)):
        if function is not None and not callable(function):
            hint = "; a config goes in config=" if isinstance(function, str | os.PathLike) else ""
            raise TypeError(f"`{name}` must be a function, not {function!r:.80}{hint}")
    if priors is not None and not isinstance(priors, Mapping):
        raise TypeError('`priors` must be a dictionary such as {"a": "normal(0, 1)"}')
    if stan is not None:
        if any(given is not None for given in (loglike, priors, prior_transform, config)):
            raise BadInput("a Stan program is the whole model, so `stan` takes no likelihood, priors or config")
        if not os.fspath(stan).endswith((".stan", ".so")):
            raise BadInput("`stan` must be the path of a .stan file, or of a library that BridgeStan has built")
        config = stan
    elif data is not None:
        raise BadInput("`data` goes with `stan`; a function gets its data through `args` or `kwargs`")
    if sum(given is not None for given in (priors, prior_transform, config)) > 1:
        raise BadInput("give only one of `priors`, `prior_transform` and `config`")
    if names is not None and (priors is not None or config is not None):
        raise BadInput("`names` goes with `prior_transform` or `start`; `priors` and `config` name the parameters")
    if config is not None and (start is not None or periodic or labels):
        raise BadInput("with `config`, starts, periods and labels belong in its [params]")
    if prior_transform and (gradient or start is not None):
        raise BadInput("`gradient` and `start` need `priors` rather than a `prior_transform`, which has no inverse")
    if loglike is None and (config is None or log_prior):
        raise BadInput("give a log likelihood, or a `config`")

    parameters = None
    if config is None:
        if priors is None:
            priors = dict.fromkeys(name_parameters(names, start), None if prior_transform else "flat()")
        elif any(prior is None for prior in priors.values()):
            raise BadInput('a prior cannot be None; "flat()" is the improper one')
        parameters = Parameters(priors, start, [periodic] if isinstance(periodic, str) else periodic)
    likelihood = None
    if loglike is not None:
        likelihood = Likelihood(loglike, args, kwargs, gradient, vectorize, log_prior, prior_transform)
        if derived is not None:
            likelihood.derived = [
                "".join(split_key(key)) for key in ([derived] if isinstance(derived, str) else derived)
            ]
        likelihood.annotations = annotate(parameters, labels or {}, bounds or {})
        if parameters:
            likelihood.quantiles, likelihood.transformed = parameters.quantiles, parameters.transformed
    text = "\n".join(["[params]", *parameters.lines, ""]) if parameters else None
    job = Job("priors" if config is None else os.fspath(config), text, (), likelihood, quiet=not progress)

    lines = {f"{job.section}.on_error": "stop"} if likelihood else {}
    if log_prior:
        lines["prior.log_density_joint"] = JOINT_PRIOR
    if stan is not None:
        lines |= stan_lines(data)
    chosen = {key: value for key, value in options.items() if value is not None}
    if parameters and "fast" in chosen:
        chosen["fast"] = [parameters.sampled_names.get(name, name) for name in chosen["fast"]]
    lines |= place_options(chosen, job.section if likelihood else None)
    return dataclasses.replace(job, overrides=[override(*line) for line in {**lines, **(settings or {})}.items()])


def carry_out(job: Job, ranks: int | None, comm: Any) -> tuple[Outcome, bool]:
    """Raises whatever kept the job from a result. Also returns whether this is the process that reports."""
    if ranks is not None and not (isinstance(ranks, numbers.Integral) and ranks >= 1):
        raise BadInput(f"`ranks` must be a whole number from 1, not {ranks!r}")
    console = Console()
    if ranks and ranks > 1 and comm is None and not _native.is_launched():
        outcome, is_first = _ranks.launch(job, ranks, console.show, console.live), True
    else:
        team = Team(comm, console.show if console.is_redirected else None, console.live)
        outcome, is_first = team.perform(job), team.rank == 0
    message = outcome.message.removeprefix("--set: ").replace("Run the same command", "Make the same call")
    message = message.replace("--overwrite", "overwrite=True").replace("output (-o)", "output")
    if outcome.exception:
        if hasattr(outcome.exception, "add_note") and outcome.status == Status.FAILED:
            outcome.exception.add_note(f"mcmc-mpi: {message.splitlines()[0]}")
        raise outcome.exception
    if outcome.status in (Status.FAILED, Status.BAD_INPUT):
        raise error_for(outcome.status, message)
    # A signal that came too late to stop the run was still meant for the script.
    is_stopped = outcome.status == Status.STOPPED
    has_own_limit = any(line.startswith("stop.max_time=") for line in job.overrides)
    must_leave = outcome.signal == signal.SIGTERM or (is_stopped and (outcome.signal or not has_own_limit))
    if is_first and message and (must_leave or (outcome.status == Status.DONE and not job.quiet)):
        console.show(message)
    if outcome.signal == signal.SIGINT:
        raise KeyboardInterrupt
    if must_leave:
        raise Stopped(message)
    if outcome.status != Status.DONE and is_first:
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    return outcome, is_first


def sample(
    loglike: Callable[..., Any] | None = None,
    priors: Mapping[str, Any] | None = None,
    *,
    prior_transform: Callable[..., Any] | None = None,
    names: Sequence[str] | int | None = None,
    start: Any = None,
    periodic: Collection[str] = (),
    labels: Mapping[str, str] | None = None,
    bounds: Mapping[str, tuple[float, float]] | None = None,
    log_prior: Callable[..., Any] | None = None,
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    derived: Sequence[str] | None = None,
    gradient: Callable[..., Any] | bool = False,
    vectorize: bool = False,
    config: PathLike | None = None,
    stan: PathLike | None = None,
    data: PathLike | Mapping[str, Any] | None = None,
    output: PathLike | None = None,
    overwrite: bool = False,
    ranks: int | None = None,
    comm: Any = None,
    progress: bool = True,
    settings: Mapping[str, Any] | None = None,
    **options: Any,
) -> Run:
    """Samples a posterior until it has converged, or continues the run in `output`.

    Args:
        loglike: Takes parameters by name, or all of them as one array. Returns the log likelihood, and after it any
            derived quantities, as a dictionary or as emcee's blobs.
        priors: For each name, or `b[3]` for a vector: a text such as "normal(0, 1)", a SciPy distribution, or a fixed
            number.
        prior_transform: In place of `priors`, carries a point of the unit cube to the parameters.
        names: The parameters' names, or their number, where there are no `priors`.
        start: A point, emcee's walkers, or for some names a value or a tuple of a value and a width. Without any
            prior, `loglike` is taken to include it.
        periodic: The parameters whose two bounds are the same place.
        labels: LaTeX for parameters and derived quantities.
        bounds: The ranges that `prior_transform` gives, so that summaries and plots can allow for them.
        log_prior: A joint prior or constraint on top of the others. It need not be normalised.
        args, kwargs: Further arguments of `loglike` and `gradient`.
        derived: Names for what `loglike` returns after its value. By default a trial call finds them.
        gradient: A function for the gradient of `loglike`, or True if that returns its value and gradient.
        vectorize: The functions take many points at once, along a first axis.
        config: An INI file, in place of the priors. `loglike` adds to its likelihood.
        stan, data: A Stan program, in place of all the above, and its data as a JSON file or a dictionary.
        output: The run's file. Without one, use `Run.save` to keep the run.
        overwrite: Discard the run that `output` holds.
        ranks: Start this many processes. Under mpirun or srun, theirs are used instead.
        comm: An mpi4py communicator, in place of all ranks.
        progress: False prints only warnings.
        settings: Lines of a config, as {"prior.require": "a < b"}.
        **options: Any key of [run], [stop] or [sampler], such as `seed`, `ess` or `method`; also `on_error`, `fast`
            and `fast_cost`.

    Under mpirun every rank makes the same call, and gets the same result or exception.
    """
    job = describe_job(
        loglike,
        priors,
        prior_transform=prior_transform,
        names=names,
        start=start,
        periodic=periodic,
        labels=labels,
        bounds=bounds,
        log_prior=log_prior,
        args=args,
        kwargs=kwargs,
        derived=derived,
        gradient=gradient,
        vectorize=vectorize,
        config=config,
        stan=stan,
        data=data,
        settings=settings,
        progress=progress,
        **options,
    )
    is_unnamed = output is None and config is None
    path = None if output is None else absolute(output)
    job = dataclasses.replace(job, output=path, is_unnamed=is_unnamed, overwrite=overwrite)
    outcome, is_first = carry_out(job, ranks, comm)
    is_unnamed = is_unnamed and outcome.status != Status.STOPPED
    # What took a cluster's time is never deleted, and other ranks may still be reading it.
    is_kept = _native.is_launched()
    if is_unnamed and is_kept and is_first and progress:
        Console().show(f"The run is in {outcome.output}.")
    return Run(outcome.output, partial(find_maximum, job, ranks, comm), is_temporary=is_unnamed and not is_kept)


def find_maximum(
    job: Job,
    ranks: int | None,
    comm: Any,
    likelihood: bool,
    profile: str | None,
    limits: tuple[float, float] | None,
    points: int,
) -> Report:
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
    result = carry_out(job, ranks, comm)[0].result
    text = result.pop("text")
    return Report(result, lambda: text)


def maximize(
    loglike: Callable[..., Any] | None = None,
    priors: Mapping[str, Any] | None = None,
    *,
    likelihood: bool = False,
    profile: str | None = None,
    limits: tuple[float, float] | None = None,
    points: int = 21,
    ranks: int | None = None,
    comm: Any = None,
    **model: Any,
) -> Report:
    """Finds the highest point of the posterior or the `likelihood`, with errors from the Hessian.

    `profile` names a parameter to hold at `points` values between `limits`. The rest is as for `sample`.
    """
    return find_maximum(describe_job(loglike, priors, **model), ranks, comm, likelihood, profile, limits, points)
