"""Checks the arguments of `sample` and `maximize`, and makes a job of them."""

import atexit
import dataclasses
import json
import numbers
import os
import re
import tempfile
import warnings
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from . import _native, _unnamed, _wording
from ._arguments import lay_out
from ._errors import BadInput
from ._job import Job
from ._likelihood import Likelihood
from ._priors import JOINT_PRIOR, Parameters, annotate, split_key
from ._run import PathLike, Run, absolute
from ._wording import Wording

PLUGIN_KEYS = ("on_error", "fast", "fast_cost")
STAN_KEYS = ("init", "normalized", "include_paths")


class Request(NamedTuple):
    """A job, and who is to carry it out."""

    job: Job
    ranks: int | None
    comm: Any
    wording: Wording


def override(key: str, value: Any) -> str:
    if isinstance(value, bool):
        value = "yes" if value else "no"
    elif isinstance(value, Run | os.PathLike) or key in ("sampler.warm_start", "sampler.covariance"):
        value = f'"{os.path.normpath(absolute(value))}"'
    elif isinstance(value, list | tuple):
        value = ", ".join(map(str, value))
    return f"{key}={value}"


def place_options(options: Mapping[str, Any], plugin: str | None, is_stan: bool) -> dict[str, Any]:
    """Puts each keyword in its section of the config."""
    placed = {}
    for key, value in options.items():
        if key in PLUGIN_KEYS and plugin:
            placed[f"{plugin}.{key}"] = value
            continue
        if key in STAN_KEYS and is_stan:
            placed[f"stan.{key}"] = value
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
    """In what Stan's JSON has: no arrays, NumPy's numbers or series, and no booleans."""
    if isinstance(value, int | float | str):
        return int(value) if isinstance(value, bool) else value
    if isinstance(value, Mapping):
        return {key: plain_data(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return list(map(plain_data, value))
    if np.ma.is_masked(value):
        raise TypeError("it has masked elements, and Stan has no missing values; leave them out or fill them in")
    array = np.asarray(value)
    if array.dtype.kind in "iuf":
        return array.tolist()
    if not array.ndim and array.dtype.kind != "b":
        raise TypeError(f"{value!r:.80} is neither a number nor an array")
    return plain_data(array.tolist())


def stan_entry(name: str, value: Any, argument: str) -> str:
    try:
        return json.dumps({name: plain_data(value)})[1:-1]
    except (TypeError, ValueError) as cause:
        raise BadInput(f"{name} in `{argument}` cannot go to Stan: {cause}") from None


def stan_file(given: Any, argument: str) -> Path:
    """A dictionary is written to a file, whose name tells the argument that it came from."""
    if isinstance(given, str | os.PathLike):
        return Path(given)
    if not isinstance(given, Mapping):
        raise BadInput(f"with `stan`, `{argument}` must be a dictionary or the path of a JSON file, not {given!r:.80}")
    text = "{" + ", ".join(stan_entry(name, value, argument) for name, value in given.items()) + "}"
    handle, path = tempfile.mkstemp(f".{argument}.json", dir=_unnamed.folder())
    atexit.register(Path(path).unlink, missing_ok=True)
    with os.fdopen(handle, "w") as file:
        file.write(text)
    return Path(path)


def stan_wording() -> Wording:
    written = re.escape(str(_unnamed.folder())) + r"/\w+\.(\w+)\.json"
    return (*_wording.STAN, (f"(?:the data in )?{written}", r"`\1`"))


def write_stan_files(lines: dict[str, Any], start: Any) -> None:
    if start is not None and "stan.init" in lines:
        raise BadInput("`start` and `init` are the same thing, so give only one")
    init = lines.get("stan.init", start)
    if init is not None:
        is_radius = isinstance(init, numbers.Real)
        lines["stan.init"] = init if is_radius else stan_file(init, "init" if start is None else "start")
    if "stan.data" in lines:
        lines["stan.data"] = stan_file(lines["stan.data"], "data")


def check_all_are_used(likelihood: Likelihood, parameters: Parameters, formulas: Iterable[Any]) -> None:
    """A parameter that nothing takes would follow its prior, and look like a result."""
    names = parameters.names
    function, _, log_prior = likelihood.bind(lay_out((name, int(name in parameters.vectors)) for name in names))
    mentioned = {word for text in formulas if isinstance(text, str) for word in re.findall(r"\w+", text)}
    unused = [name for name in names if not (function.takes(name) or name in mentioned)]
    unused = [name for name in unused if not (log_prior and log_prior.takes(name))]
    if not unused:
        return
    finding = f"{function.name}() does not take the parameter `{unused[0]}`"
    remedy = "If that is meant, give it a last argument `**others`."
    if function.defaulted:
        raise BadInput(f"{finding}, and leaves `{function.defaulted[0]}` at its default: is one misspelt? {remedy}")
    warnings.warn(f"{finding}, so the likelihood ignores it. {remedy}", stacklevel=4)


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
    if not isinstance(args, tuple | list | None):
        raise TypeError(f"`args` must be a tuple, such as args=(y,) with its comma, not {args!r:.80}")
    if not isinstance(kwargs, Mapping | None):
        raise TypeError(f'`kwargs` must be a dictionary such as {{"y": y}}, not {kwargs!r:.80}')
    if stan is not None:
        if any(given is not None for given in (loglike, priors, prior_transform, log_prior, config)):
            raise BadInput("a Stan program is the whole model, so `stan` takes no likelihood, priors or config")
        if names is not None or periodic or labels or bounds or derived or args or kwargs:
            raise BadInput(
                "a Stan program declares its own variables, so give `stan` only `data`, `start` and settings"
            )
        if not os.fspath(stan).endswith((".stan", ".so")):
            raise BadInput("`stan` must be the path of a .stan file, or of a library that BridgeStan has built")
        config = stan
    elif data is not None:
        raise BadInput("`data` goes with `stan`; a function gets its data through `args` or `kwargs`")
    if sum(given is not None for given in (priors, prior_transform, config)) > 1:
        raise BadInput("give only one of `priors`, `prior_transform` and `config`")
    if names is not None and (priors is not None or config is not None):
        raise BadInput("`names` goes with `prior_transform` or `start`; `priors` and `config` name the parameters")
    if config is not None and stan is None and (start is not None or periodic or labels):
        raise BadInput("with `config`, starts, periods and labels belong in its [params]")
    if prior_transform and (gradient or start is not None):
        raise BadInput("`gradient` and `start` need `priors` rather than a `prior_transform`, which has no inverse")
    if loglike is None and (config is None or log_prior):
        raise BadInput("give a log likelihood, or a `config`")
    if ranks is not None and not (isinstance(ranks, numbers.Integral) and ranks >= 1):
        raise BadInput(f"`ranks` must be a whole number from 1, not {ranks!r}")

    parameters, prefers_array = None, priors is None and config is None
    if config is None:
        if priors is None:
            priors = dict.fromkeys(name_parameters(names, start), None if prior_transform else "flat()")
        elif any(prior is None for prior in priors.values()):
            raise BadInput('a prior cannot be None; "flat()" is the improper one')
        parameters = Parameters(priors, start, as_list(periodic))
    likelihood = None
    if loglike is not None:
        likelihood = Likelihood(loglike, args or (), kwargs, gradient, vectorize, log_prior, prior_transform)
        likelihood.prefers_array = prefers_array
        if derived is not None:
            likelihood.derived = ["".join(split_key(key)) for key in as_list(derived)]
        likelihood.annotations = annotate(parameters, labels or {}, bounds or {})
        if parameters:
            likelihood.quantiles, likelihood.transformed = parameters.quantiles, parameters.transformed
    text = "\n".join(["[params]", *parameters.lines, ""]) if parameters else None
    job = Job("priors" if config is None else os.path.expanduser(config), text, (), likelihood, quiet=not progress)

    lines: dict[str, Any] = {f"{job.section}.on_error": "stop"} if likelihood else {}
    if log_prior:
        lines["prior.log_density_joint"] = JOINT_PRIOR
    if data is not None:
        lines["stan.data"] = data
    chosen = {key: value for key, value in options.items() if value is not None}
    if parameters and "fast" in chosen:
        chosen["fast"] = [parameters.sampled_names.get(name, name) for name in as_list(chosen["fast"])]
    lines |= place_options(chosen, job.section if likelihood else None, stan is not None)
    lines |= settings or {}
    wording = _wording.FUNCTION if parameters else ()
    if stan is not None:
        write_stan_files(lines, start)
        wording = stan_wording()
    if likelihood and parameters and priors:
        check_all_are_used(likelihood, parameters, [*priors.values(), *(settings or {}).values()])
    job = dataclasses.replace(
        job,
        overrides=[override(*line) for line in lines.items()],
        output=None if output is None else absolute(output),
        is_unnamed=output is None and "run.output" not in lines and (config is None or stan is not None),
        overwrite=overwrite,
        labelled=list(labels or ()),
        parameters=parameters.names if parameters else (),
    )
    return Request(job, ranks, comm, (*wording, *_wording.PYTHON))
