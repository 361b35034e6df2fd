"""Matches a function's arguments to the parameters, and calls it on a batch of points."""

import inspect
import keyword
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from ._errors import BadInput

Place = int | slice  # in a row: of a scalar, or of a vector
Kind = inspect.Parameter
POSITIONAL = (Kind.POSITIONAL_ONLY, Kind.POSITIONAL_OR_KEYWORD)


class Constant(NamedTuple):
    value: Any


def lay_out(variables: Iterable[tuple[str, int | None]], first: int = 0) -> dict[str, Place]:
    places: dict[str, Place] = {}
    for name, length in variables:
        places[name] = slice(first, first + length) if length else first
        first += length or 1
    return places


def snapshot(value: Any) -> Any:
    """A function may return the same array or dictionary each time, which the batch's next call would write over."""
    if isinstance(value, tuple):
        return tuple([item if isinstance(item, float) else snapshot(item) for item in value])
    if isinstance(value, dict):
        return {key: item if isinstance(item, float) else snapshot(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(snapshot, value))
    return value.copy() if isinstance(value, np.ndarray) else value


def parameters_of(function: Callable[..., Any]) -> list[inspect.Parameter]:
    try:
        return list(inspect.signature(function).parameters.values())
    except ValueError:  # a compiled function may have no signature
        return [Kind("theta", Kind.POSITIONAL_ONLY), Kind("args", Kind.VAR_POSITIONAL)]


class Function:
    """Takes parameters by name or, in `theta` or a first argument of any other name, as one array.

    `args` fill the arguments that are left, in order. `prefers_array` settles `loglike(x)` with scalars x and y.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        inputs: Mapping[str, Place],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        prefers_array: bool = False,
    ) -> None:
        self.name = getattr(function, "__name__", "the function")
        self.inputs = inputs
        self.positional: list[Place | Constant] = []
        self.named: dict[str, Place | Constant] = {}
        self.defaulted: list[str] = []  # the arguments that get nothing
        self.match(parameters_of(function), list(args), kwargs or {}, prefers_array)
        self.sources = [*self.positional, *self.named.values()]
        self.places = [source for source in self.sources if not isinstance(source, Constant)]
        for name in kwargs or ():
            if self.input_for(name) is not None and slice(None) not in self.places:
                raise BadInput(
                    f"`kwargs` would hide the parameter `{name}` from {self.name}(); a number as its prior fixes it"
                )
        if not self.places:
            raise BadInput(f"{self.name}() takes none of the parameters, which are {', '.join(inputs)}")
        self.has_scalars = any(isinstance(place, int) for place in self.places)
        self.has_vectors = any(isinstance(place, slice) for place in self.places)
        self.call = partial(function, **kwargs) if kwargs else function
        if self.named:
            target, count, names = self.call, len(self.positional), list(self.named)
            self.call = lambda *values: target(*values[:count], **dict(zip(names, values[count:], strict=True)))

    def takes(self, name: str) -> bool:
        return slice(None) in self.places or self.inputs[name] in self.places

    def input_for(self, name: str) -> Place | None:
        is_escaped = name not in self.inputs and name.endswith("_") and keyword.iskeyword(name[:-1])
        return self.inputs.get(name[:-1] if is_escaped else name)

    def takes_array_first(self, wanted: list[inspect.Parameter], arg_count: int, prefers_array: bool) -> bool:
        if not wanted or wanted[0].kind not in POSITIONAL:
            return False
        required = [each for each in wanted if each.kind in POSITIONAL and each.default is each.empty]
        if len(required) > 1 + arg_count:
            return False
        place = self.input_for(wanted[0].name)
        if place is None or (wanted[0].name, wanted[0].kind) == ("theta", Kind.POSITIONAL_ONLY):
            # Whatever `args` fill may share a parameter's name, as x does in emcee's examples.
            fits = all(self.input_for(each.name) is None for each in wanted[1 + arg_count :])
            return fits and (wanted[0].name == "theta" or not self.takes_data_first(wanted, arg_count))
        others = [each for each in wanted[1:] if self.input_for(each.name) is not None or each.kind is each.VAR_KEYWORD]
        return prefers_array and isinstance(place, int) and len(self.inputs) > 1 and not others

    def takes_data_first(self, wanted: list[inspect.Parameter], arg_count: int) -> bool:
        """As `loglike(counts, rate)` does, which could also be read as the array and then one of `args`."""
        named = [each.name for each in wanted if self.input_for(each.name) is not None]
        if not named or sum(each.kind in POSITIONAL and each.name not in named for each in wanted) < arg_count:
            return False
        if len(named) < len(self.inputs):
            raise BadInput(
                f"is `{named[0]}` in {self.name}() the parameter, or one of `args`? For the parameter, give the data "
                f"in `kwargs`. If `{wanted[0].name}` is the array of all parameters, call it `theta`."
            )
        return True

    def match(
        self, parameters: list[inspect.Parameter], args: list[Any], kwargs: Mapping[str, Any], prefers_array: bool
    ) -> None:
        wanted = [each for each in parameters if each.name not in kwargs]
        if [each.kind for each in wanted] == [Kind.VAR_POSITIONAL, Kind.VAR_KEYWORD] and not prefers_array:
            raise BadInput(
                f"{self.name}(*args, **kwargs) does not show what it takes. Give its decorator functools.wraps, or "
                "call it from a lambda that takes the parameters by name, or all of them as `theta`."
            )
        array_first = self.takes_array_first(wanted, len(args), prefers_array)
        self.array_name = wanted[0].name if array_first else None
        for each in wanted:
            source: Place | Constant | None = self.input_for(each.name)
            if each.kind is each.VAR_KEYWORD:
                if slice(None) not in [*self.positional, *self.named.values()]:
                    used = [self.input_for(other.name) for other in wanted]
                    self.named.update((name, at) for name, at in self.inputs.items() if at not in used)
                continue
            if each.kind is each.VAR_POSITIONAL:
                self.positional += [*([] if self.positional else [slice(None)]), *map(Constant, args)]
                args.clear()
                continue
            if (array_first and each is wanted[0]) or (source is None and each.name == "theta"):
                source = slice(None)
            elif args and (array_first or source is None):
                source = Constant(args.pop(0))
            if source is None and each.default is each.empty:
                raise BadInput(
                    f"{self.name}() takes `{each.name}`, which is not in `args` or `kwargs`, nor one of the "
                    f"parameters: {', '.join(self.inputs)}"
                )
            if source is not None and each.kind in POSITIONAL and parameters[len(self.positional)] is each:
                self.positional.append(source)
            elif source is not None:
                self.named[each.name] = source
            else:
                self.defaulted.append(each.name)
        if args:
            raise BadInput(f"{self.name}() has no argument left for the last {len(args)} of `args`")

    def each(self, points: Any, results: list[Any]) -> None:
        """Appends a result for each row, so that after an exception `results` tells whose it was."""
        scalars = points.T.tolist() if self.has_scalars else []
        if self.has_vectors:
            points = points.copy()  # the function may keep its array, or write to it
        columns = [
            scalars[at] if type(at) is int else points[:, at] if isinstance(at, slice) else repeat(at.value)  # type: ignore[union-attr]
            for at in self.sources
        ]
        call = self.call
        for arguments in zip(*columns):  # noqa: B905
            value = call(*arguments)
            results.append(value if isinstance(value, float) else snapshot(value))

    def at_once(self, points: Any) -> Any:
        return self.call(*(at.value if isinstance(at, Constant) else points[:, at].copy() for at in self.sources))
