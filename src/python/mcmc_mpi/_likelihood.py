"""Serves the user's functions to the sampler, inside the rank. The other side is plugin/in_host.c."""

import contextlib
import json
import math
import sys
import traceback
from array import array
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from . import _native
from ._arguments import Function, Place, lay_out, parameters_of
from ._errors import BadInput
from ._priors import JOINT_PRIOR, Quantiles, own_name

CALL, GRADIENT, PRIOR = range(3)
SERVED, RAISED, BROKEN = range(3)


@dataclass
class Likelihood:
    """What `sample` was given. It is pickled for `ranks`."""

    function: Callable[..., Any]
    args: Sequence[Any] = ()
    kwargs: Mapping[str, Any] | None = None
    gradient: Callable[..., Any] | bool = False
    vectorize: bool = False
    log_prior: Callable[..., Any] | None = None
    prior_transform: Callable[..., Any] | None = None
    prefers_array: bool = False  # it was written for emcee or dynesty, which know no names
    quantiles: Mapping[str, Quantiles] = field(default_factory=dict)
    transformed: Sequence[str] = ()
    annotations: Mapping[str, Any] = field(default_factory=dict)
    derived: Sequence[str] | None = None  # None until a trial call has shown them

    def outputs(self) -> list[str]:
        return [*self.transformed, *(self.derived or ()), *([JOINT_PRIOR] if self.log_prior else [])]

    def bind(self, inputs: Mapping[str, Place]) -> tuple[Function, Function, Function | None]:
        """The log likelihood, whatever gives its gradient, and the joint prior."""
        function = gradient = Function(self.function, inputs, self.args, self.kwargs, self.prefers_array)
        if callable(self.gradient):
            gradient = Function(self.gradient, inputs, self.args, self.kwargs, function.array_name is not None)
            if missing := [name for name in inputs if function.takes(name) and not gradient.takes(name)]:
                raise BadInput(f"the gradient must take `{missing[0]}`, as {function.name}() does, and give its slope")
        if not self.log_prior:
            return function, gradient, None
        # A prior often takes just one parameter, so a name means the array only if it does so in the likelihood.
        is_alike = any(first.name == function.array_name for first in parameters_of(self.log_prior)[:1])
        return function, gradient, Function(self.log_prior, inputs, prefers_array=is_alike)


def store(target: Any, at: Place, value: Any, what: str) -> None:
    """Into a row, or a matrix of rows. NumPy alone would take None for NaN, and repeat a value that is too short."""
    try:
        numbers = np.asarray(value)
        if numbers.dtype.kind not in "biuf":
            raise ValueError
        if np.ma.is_masked(value):  # what lies under a mask is no result
            numbers = np.where(np.ma.getmask(value), math.nan, numbers)
        shape = target[..., at].shape
        target[..., at] = numbers if numbers.shape == shape else numbers.squeeze().reshape(shape)
    except ValueError:
        size = target[..., at].size
        raise BadInput(f"{what} must be {'a number' if size == 1 else f'{size} numbers'}, not {value!r:.80}") from None
    if len(shape) > 1 and min(shape) > 1 and len(numbers) != shape[0]:
        raise BadInput(f"{what} must have a row for each point, and so the shape {shape}, not {numbers.shape}")


def named_blobs(blobs: Sequence[Any]) -> Mapping[str, Any] | None:
    return blobs[0] if len(blobs) == 1 and isinstance(blobs[0], Mapping) else None


class Server:
    """With `is_trial`, it only notes what the function returns beyond the log likelihood."""

    def __init__(self, likelihood: Likelihood, is_trial: bool = False) -> None:
        self.likelihood, self.is_trial = likelihood, is_trial
        self.found: list[str] = []
        self.exception: BaseException | None = None
        self.values: list[Any] = []  # of the rows so far
        self.rows: Any = None  # those of the batch that the function in hand gets, or None for all
        self.host = _native.Host(
            _native.Open(self.open),
            _native.Serve(self.serve),
            bool(likelihood.gradient),
            bool(likelihood.log_prior),
            likelihood.vectorize or bool(likelihood.quantiles),
            json.dumps(likelihood.annotations).encode(),
        )

    def fail(self, exception: BaseException) -> None:
        self.exception = exception
        rejectable = isinstance(exception, Exception) and not isinstance(exception, BadInput)
        frames = exception.__traceback__
        while frames and frames.tb_frame.f_globals.get("__package__") == __package__:
            frames = frames.tb_next
        text = "".join(traceback.format_exception(type(exception), exception, frames))
        self.host.details = self.details = text.rstrip().encode(errors="replace")
        row = len(self.values)
        self.host.row = row if self.rows is None or row >= len(self.rows) else self.rows[row]
        self.host.ending = RAISED if rejectable else BROKEN

    @contextlib.contextmanager
    def keeping_interrupts(self) -> Iterator[None]:
        """Ctrl-C can come as a callback is entered, before its `try`, where Python would print it and go on."""
        previous = sys.unraisablehook

        def keep(unraisable: Any) -> None:
            if isinstance(unraisable.exc_value, KeyboardInterrupt):
                self.fail(unraisable.exc_value)
            else:
                previous(unraisable)

        sys.unraisablehook = keep
        try:
            yield
        finally:
            sys.unraisablehook = previous

    def is_cause(self, message: str) -> bool:
        """Whether the run failed by the last exception."""
        return not isinstance(self.exception, Exception) or self.details.decode() in message

    def open(self, text: bytes) -> None:
        try:
            self.bind(json.loads(text))
            self.host.ending = SERVED
        except BaseException as exception:
            self.fail(exception)

    def bind(self, layout: Mapping[str, Any]) -> None:
        given = self.likelihood
        self.inputs = lay_out((own_name(name), length) for name, length in layout["inputs"])
        self.outputs = lay_out(layout["outputs"], first=1)
        self.derived = {name: at for name, at in self.outputs.items() if name not in (*self.inputs, JOINT_PRIOR)}
        self.width, self.result_length = layout["input_length"], layout["result_length"]
        self.points = np.zeros((layout["batch_size"], self.width))
        self.results = np.zeros(layout["batch_size"] * (self.result_length + self.width))
        self.plain_results = memoryview(self.results.data)
        self.host.inputs, self.host.results = self.points.ctypes.data, self.results.ctypes.data
        self.is_plain = not (self.outputs or given.vectorize or given.gradient is True or self.is_trial)
        self.function, self.gradient, self.log_prior = given.bind(self.inputs)

    def serve(self, kind: int, count: int) -> None:
        try:
            if isinstance(self.exception, KeyboardInterrupt):
                return
            self.values, self.rows = [], None
            if self.is_plain and kind == CALL:
                self.function.each(self.points[:count], self.values)
                if not self.keep_quickly(self.values):
                    for row, value in enumerate(self.values):
                        self.keep(value, self.results[row : row + 1], None)
            else:
                self.evaluate(kind, self.points[:count])
            self.host.ending = SERVED
        except BaseException as exception:
            self.fail(exception)

    def keep_quickly(self, values: list[Any]) -> bool:
        """Whether they were all plain numbers."""
        if type(values[0]) is np.ndarray:
            return False
        try:
            self.plain_results[: len(values)] = array("d", values)
        except TypeError:
            return False
        return True

    def apply(self, function: Function, points: Any, results: Any) -> Any:
        """Pairs of what the function returns and the part of `results` that it is for."""
        self.values = []
        if self.likelihood.vectorize:
            return [(function.at_once(points), results)]
        function.each(points, self.values)
        return zip(self.values, results, strict=True)

    def evaluate(self, kind: int, latent: Any) -> None:
        length = self.result_length + (self.width if kind == GRADIENT else 0)
        results = self.results[: len(latent) * length].reshape(-1, length)
        results.fill(math.nan)
        points = self.transform(latent, results)
        if not self.log_prior:
            self.fill(kind, points, results)
        else:
            at = self.outputs.get(JOINT_PRIOR, 0)
            for value, target in self.apply(self.log_prior, points, results):
                if getattr(value, "dtype", type(value)) in (bool, np.bool_):
                    raise BadInput(f"{self.log_prior.name}() must give a log density: 0 to allow, and -inf to refuse")
                store(target, at, value, f"the value of {self.log_prior.name}()")
            allowed = results[:, at] > -math.inf
            results[:, 0] = np.where(allowed, 0, -math.inf)
            if kind != PRIOR and allowed.any():
                self.rows, part = np.flatnonzero(allowed), results[allowed]
                self.fill(kind, points[allowed], part)
                results[allowed] = part
        if kind == GRADIENT:
            for name, quantiles in self.likelihood.quantiles.items():
                at = self.inputs[name]
                results[:, self.result_length :][:, at] *= quantiles.slopes(latent[:, at], points[:, at])

    def transform(self, latent: Any, results: Any) -> Any:
        given = self.likelihood
        if not given.transformed:
            return latent
        points = latent.copy()
        if given.prior_transform:
            for cube in [points] if given.vectorize else points:
                value = given.prior_transform(cube.copy())
                if isinstance(value, Mapping):
                    self.scatter(cube, self.inputs, value, "the prior transform")
                else:
                    store(cube, slice(None), value, "the value of the prior transform")
                self.values.append(value)
        for name, quantiles in given.quantiles.items():
            points[:, self.inputs[name]] = quantiles.values(latent[:, self.inputs[name]])
        for name, at in self.inputs.items():
            if name in self.outputs:
                results[:, self.outputs[name]] = points[:, at]
        return points

    def fill(self, kind: int, points: Any, results: Any) -> None:
        with_gradient = kind == GRADIENT
        together = self.likelihood.gradient is True
        pairs = self.apply(self.function, points, results)
        if not self.keep_together(results):
            for value, target in pairs:
                self.keep(value, target, target[..., self.result_length :] if with_gradient and together else None)
        if with_gradient and not together and (possible := np.isfinite(results[:, 0])).any():
            self.rows, slopes = np.flatnonzero(possible), results[possible, self.result_length :]
            for value, target in self.apply(self.gradient, points[possible], slopes):
                self.keep_gradient(value, target)
            results[possible, self.result_length :] = slopes

    def keep_together(self, results: Any) -> bool:
        """Whether the batch was in the usual form, numbers with scalar blobs, which is stored in one step."""
        if self.is_trial or self.likelihood.gradient is True or self.likelihood.vectorize:
            return False
        try:
            if not self.derived:
                columns: Any = [self.values]
            elif type(self.values[0][1]) is dict:
                columns = zip(*[(value, *map(blobs.get, self.derived)) for value, blobs in self.values], strict=True)
            else:
                columns = zip(*self.values, strict=True)
            for at, column in zip([0, *self.derived.values()], columns, strict=True):
                if type(at) is slice or type(column[0]) is np.ndarray:
                    return False
                results[:, at] = array("d", column)
        except (TypeError, ValueError, IndexError, AttributeError):
            return False
        return True

    def keep(self, value: Any, target: Any, slopes: Any) -> None:
        name = self.function.name
        first, *blobs = value if isinstance(value, tuple) and value else (value,)
        if self.likelihood.gradient is True and isinstance(first, tuple) and first:  # JAX's, with has_aux
            first, *blobs = first[0], *blobs, *first[1:]
        store(target, 0, first, f"the log likelihood from {name}()")
        if not (math.isfinite(target[0]) if target.ndim == 1 else np.isfinite(target[:, 0]).any()):
            return
        if self.likelihood.gradient is True:
            if not blobs:
                raise BadInput(f"with gradient=True, {name}() must return the log likelihood and its gradient")
            gradient = blobs.pop(0)
            if slopes is not None:
                self.keep_gradient(gradient, slopes)
        if self.is_trial:
            self.note(blobs, target.ndim - 1)
        elif self.derived:
            if named_blobs(blobs) is None and len(blobs) == 1 < len(self.derived):
                blobs = list(np.moveaxis(np.atleast_1d(blobs[0]), -1, 0))
            self.scatter(target, self.derived, named_blobs(blobs) or blobs, f"{name}()")

    def scatter(self, target: Any, places: Mapping[str, Place], values: Any, source: str) -> None:
        by_name = values if isinstance(values, Mapping) else dict(zip(places, values, strict=False))
        if not by_name.keys() >= places.keys() or (by_name is not values and len(values) != len(places)):
            raise BadInput(f"{source} must give {', '.join(places)}, but gave {values!r:.120}")
        for name, at in places.items():
            store(target, at, by_name[name], f"`{name}` from {source}")

    def keep_gradient(self, value: Any, slopes: Any) -> None:
        """It is a dictionary, an item for each parameter that the function takes, or one array of them all."""
        places, what = self.gradient.places, f"the gradient from {self.gradient.name}()"
        slopes[...] = 0
        if isinstance(value, Mapping):
            taken = {name: at for name, at in self.inputs.items() if at in places or slice(None) in places}
            self.scatter(slopes, taken, value, what)
        elif isinstance(value, tuple | list) and len(value) == len(places):
            for at, part in zip(places, value, strict=True):
                store(slopes, at, part, what)
        else:
            store(slopes, np.hstack([np.arange(self.width)[at] for at in places]), value, what)  # type: ignore[arg-type]

    def note(self, blobs: Sequence[Any], batch_axes: int) -> None:
        named = named_blobs(blobs)
        if named is None:
            named = {"blob" if len(blobs) == 1 else f"blob_{i}": blob for i, blob in enumerate(blobs)}
        try:
            shapes = {name: np.shape(value)[batch_axes:] for name, value in named.items()}
        except ValueError:
            raise BadInput(f"a derived quantity must be a number or a rectangular array, not {blobs!r:.120}") from None
        self.found = [f"{name}[{math.prod(shape)}]" if shape else name for name, shape in shapes.items()]
