"""Checks the arguments of `sample` and `maximize`, and makes a job of them."""

import atexit
import dataclasses
import json
import numbers
import os
import tempfile
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from . import _native, _unnamed
from ._errors import BadInput
from ._job import Job
from ._likelihood import Likelihood
from ._priors import JOINT_PRIOR, Parameters, annotate, split_key
from ._run import PathLike, Run, absolute

PLUGIN_KEYS = ("on_error", "fast", "fast_cost")


class Request(NamedTuple):
    """A job, and who is to carry it out."""

    job: Job
    ranks: int | None
    comm: Any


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


def as_list(names: Iterable[str]) -> list[str]:
    """One name may stand for a list of it."""
    return [names] if isinstance(names, str) else list(names)


def plain_data(value: Any) -> Any:
    """For what JSON lacks: arrays, NumPy's numbers, series and the like."""
    array = np.asarray(value)
    if not array.ndim and array.dtype.kind not in "biuf":
        raise TypeError(f"{value!r:.80} is neither a number nor an array")
    return array.tolist()


def stan_entry(name: str, value: Any) -> str:
    try:
        return json.dumps({name: value}, default=plain_data)[1:-1]
    except (TypeError, ValueError) as cause:
        raise BadInput(f"{name} in `data` cannot go to Stan: {cause}") from None


def stan_lines(data: PathLike | Mapping[str, Any] | None) -> dict[str, Any]:
    if isinstance(data, Mapping):
        text = "{" + ", ".join(stan_entry(name, value) for name, value in data.items()) + "}"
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


def make_request(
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
) -> Request:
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
    if ranks is not None and not (isinstance(ranks, numbers.Integral) and ranks >= 1):
        raise BadInput(f"`ranks` must be a whole number from 1, not {ranks!r}")

    parameters = None
    if config is None:
        if priors is None:
            priors = dict.fromkeys(name_parameters(names, start), None if prior_transform else "flat()")
        elif any(prior is None for prior in priors.values()):
            raise BadInput('a prior cannot be None; "flat()" is the improper one')
        parameters = Parameters(priors, start, as_list(periodic))
    likelihood = None
    if loglike is not None:
        likelihood = Likelihood(loglike, args, kwargs, gradient, vectorize, log_prior, prior_transform)
        if derived is not None:
            likelihood.derived = ["".join(split_key(key)) for key in as_list(derived)]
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
        chosen["fast"] = [parameters.sampled_names.get(name, name) for name in as_list(chosen["fast"])]
    lines |= place_options(chosen, job.section if likelihood else None)
    lines |= settings or {}
    job = dataclasses.replace(
        job,
        overrides=[override(*line) for line in lines.items()],
        output=None if output is None else absolute(output),
        is_unnamed=output is None and config is None,
        overwrite=overwrite,
        labelled=list(labels or ()),
        parameters=parameters.names if parameters else (),
    )
    return Request(job, ranks, comm)
