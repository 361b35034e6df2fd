"""Serves a Python plugin to its rank. The messages are those of channel.h.

It runs under the user's interpreter, so it keeps to the standard library of Python 3.8, and imports NumPy only for
a plugin that takes or gives arrays.
"""

from __future__ import annotations

import atexit
import contextlib
import faulthandler
import functools
import importlib.util
import inspect
import json
import keyword
import math
import mmap
import os
import signal
import struct
import sys
import threading
import time
import traceback
from array import array
from collections.abc import Callable, Mapping
from typing import Any

SOCKET, TRACE, PROGRESS = 3, 4, 5
CALL, GRADIENT, PROPOSE, ANSWER, NO_ANSWER, READY, RESULT, RAISED, BROKEN = range(9)
ASK_LAYOUT, ASK_FOLDER, ASK_OPTION, ASK_DATA, ASK_UNIFORM = 10, 13, 14, 15, 16
ABILITIES = {"loglike_grad": 1, "propose": 2, "loglike_batch": 4}
HEADER = struct.Struct("QQ")
MISSING = object()
THREAD_SECONDS = 3  # that the plugin's threads get to finish, once the run is over


class Misuse(Exception):
    """A plugin that does not fit its section."""


def send(kind: int, payload: bytes) -> None:
    message = HEADER.pack(kind, len(payload)) + payload
    sent = os.write(SOCKET, message)
    while sent < len(message):
        sent += os.write(SOCKET, memoryview(message)[sent:])


def receive() -> tuple[int, bytes]:
    """Raises EOFError once the rank has finished."""
    message = os.read(SOCKET, 400)  # small enough for Python's fast allocator
    while len(message) < HEADER.size:
        message += read_more(HEADER.size - len(message))
    kind, size = HEADER.unpack_from(message)
    if len(message) < HEADER.size + size:
        message += read_more(HEADER.size + size - len(message))
    return kind, message[HEADER.size :]


def read_more(size: int) -> bytes:
    parts = []
    while size:
        parts.append(os.read(SOCKET, min(size, 1 << 20)))
        if not parts[-1]:
            raise EOFError
        size -= len(parts[-1])
    return b"".join(parts)


def ask(question: int, name: str = "") -> bytes | None:
    send(question, name.encode())
    kind, answer = receive()
    return answer if kind == ANSWER else None


@functools.lru_cache(maxsize=None)  # noqa: UP033
def numpy() -> Any:
    try:
        return importlib.import_module("numpy")
    except ImportError:
        raise Misuse(f"arrays need NumPy, which {sys.executable} lacks; choose another with `python = ...`") from None


def ask_option(key: str) -> Any:
    answer = ask(ASK_OPTION, key)
    if answer is None:
        return MISSING
    text = answer.decode().rstrip("\0")
    for number in (int, float):
        with contextlib.suppress(ValueError):
            return number(text)
    return {"yes": True, "true": True, "no": False, "false": False}.get(text.lower(), text)


def ask_data(name: str, shapes: Mapping[str, int]) -> Any:
    answer = ask(ASK_DATA, name)
    if answer is None:
        return MISSING
    rows, columns = HEADER.unpack_from(answer)
    if shapes[name] == 0:
        return struct.unpack_from("d", answer, HEADER.size)[0]
    values = numpy().frombuffer(answer, count=rows * columns, offset=HEADER.size).copy()
    levels = answer[HEADER.size + values.nbytes :].decode().split("\0")[:-1]
    if levels:
        return numpy().array(levels)[values.astype(int)]
    return values.reshape(rows, columns) if shapes[name] == 2 else values


def places(variables: list[tuple[str, int | None]], start: int = 0) -> dict[str, Any]:
    """Where each variable lies in a row: an index for a scalar, and a slice for a vector."""
    found: dict[str, Any] = {}
    for name, length in variables:
        found[name] = start if length is None else slice(start, start + length)
        start += 1 if length is None else length
    return found


class Function:
    """One of the plugin's functions, whose arguments are matched by name."""

    def __init__(self, function: Callable[..., Any], inputs: dict[str, Any], constant: Callable[[str], Any]) -> None:
        self.name = getattr(function, "__name__", "the function")
        self.inputs: dict[str, Any] = {}
        self.takes_rest = False
        constants = {}
        for name, argument in inspect.signature(function).parameters.items():
            is_escaped = name not in inputs and name.endswith("_") and keyword.iskeyword(name[:-1])
            source = name[:-1] if is_escaped else name
            if argument.kind is argument.VAR_KEYWORD:
                self.takes_rest = True
                self.inputs.update((key, at) for key, at in inputs.items() if at not in self.inputs.values())
            elif source in inputs:
                self.inputs[name] = inputs[source]
            elif name == "theta" and inputs and constant(name) is MISSING:
                last = list(inputs.values())[-1]
                self.inputs[name] = slice(0, last.stop if isinstance(last, slice) else last + 1)
            elif argument.kind is not argument.VAR_POSITIONAL:
                constants[name] = constant(source)
                if constants[name] is MISSING and argument.default is argument.empty:
                    offered = f"; its inputs are {', '.join(inputs)}" if inputs else ""
                    raise Misuse(
                        f"{self.name}() takes `{name}`, which is no input, data or key of the section{offered}"
                    )
        self.constants = {name: value for name, value in constants.items() if value is not MISSING}
        self.call = functools.partial(function, **self.constants) if self.constants else function
        self.scalars = [(name, at) for name, at in self.inputs.items() if isinstance(at, int)]
        self.vectors = [(name, at) for name, at in self.inputs.items() if isinstance(at, slice)]
        if self.vectors:
            numpy()

    def at(self, payload: bytes) -> Any:
        row = array("d", payload)
        arguments: dict[str, Any] = {name: row[at] for name, at in self.scalars}
        for name, at in self.vectors:
            arguments[name] = numpy().frombuffer(row)[at]
        return self.call(**arguments)


def fill(row: Any, targets: dict[str, Any], given: Any, what: str) -> None:
    """Stores a dictionary, or a sequence with an item for each name, in a row or in the rows of a NumPy matrix."""
    if isinstance(given, Mapping):
        missing = [name for name in targets if name not in given]
        if missing:
            raise Misuse(f"the {what} lack {', '.join(missing)}")
        given = [given[name] for name in targets]
    elif len(targets) == 1 and not (isinstance(given, (list, tuple)) and len(given) == 1):
        given = [given]
    if not hasattr(given, "__len__") or len(given) != len(targets):
        raise Misuse(f"the {what} must be a dictionary or {len(targets)} items: {', '.join(targets)}")
    for (name, at), value in zip(targets.items(), given):  # noqa: B905
        try:
            if not isinstance(row, array):
                row[:, at] = unmasked(value)
            elif isinstance(at, slice):
                numpy().frombuffer(row)[at] = numpy().reshape(unmasked(value), at.stop - at.start)
            else:
                row[at] = number(value)
        except (TypeError, ValueError) as cause:
            raise Misuse(f"`{name}` in the {what} has the wrong type or length: {cause}") from None


def unmasked(value: Any) -> Any:
    """What lies under NumPy's mask is no result."""
    return value.astype(float).filled(math.nan) if hasattr(value, "filled") else value


def number(value: Any) -> float:
    try:
        return float(unmasked(value).item() if hasattr(value, "item") else value)
    except (TypeError, ValueError):
        raise Misuse(f"expected a number from the plugin, but got {value!r:.80}") from None


class Plugin:
    def __init__(self, path: str) -> None:
        self.layout = layout = json.loads(ask(ASK_LAYOUT) or b"")
        self.inputs = places(layout["inputs"])
        self.outputs = places(layout["outputs"], start=1)
        self.blank = array("d", [math.nan]) * layout["result_length"]
        folder = os.fsdecode(ask(ASK_FOLDER) or b"")
        self.known: dict[str, Any] = {"folder": folder, "params": list(self.inputs), "derived": list(self.outputs)}
        self.progress = memoryview(mmap.mmap(PROGRESS, 8)).cast("Q")
        self.module = load(path)
        self.set_up()
        self.loglike = self.bind("loglike", self.inputs)
        self.loglike_grad = self.bind("loglike_grad", self.inputs)
        self.loglike_batch = self.bind("loglike_batch", self.inputs)
        if not self.loglike and not self.loglike_batch:
            raise Misuse(f"it lacks the function loglike({', '.join(self.inputs)})")

    def constant(self, name: str) -> Any:
        if name not in self.known:
            value = ask_option(name)
            self.known[name] = ask_data(name, self.layout["data"]) if value is MISSING else value
        return self.known[name]

    def bind(self, name: str, inputs: dict[str, Any]) -> Any:
        function = getattr(self.module, name, None)
        return Function(function, inputs, self.constant) if callable(function) else None

    def set_up(self) -> None:
        setup = self.bind("setup", {})
        if setup:
            rest = {key: ask_option(key) for key in self.layout["options"]} if setup.takes_rest else {}
            self.known["state"] = setup.call(**rest)

    def abilities(self) -> int:
        return sum(flag for name, flag in ABILITIES.items() if callable(getattr(self.module, name, None)))

    def result(self, log_likelihood: Any, outputs: Any = MISSING) -> array[float]:
        row: array[float] = self.blank[:]
        row[0] = number(log_likelihood)
        if self.outputs and math.isfinite(row[0]):
            if outputs is MISSING:
                raise Misuse(f"it must return the log likelihood and a dictionary of {', '.join(self.outputs)}")
            fill(row, self.outputs, outputs, "derived values")
        return row

    def each_row(self, action: Callable[[bytes], bytes], payload: bytes) -> bytes:
        width, results = 8 * self.layout["input_length"], []
        for row in range(len(payload) // width if width else 1):
            self.progress[0] = row
            results.append(action(payload[row * width : (row + 1) * width]))
        return b"".join(results)

    def call(self, payload: bytes) -> bytes:
        value = self.loglike.at(payload)
        if isinstance(value, float) and not self.outputs:
            return struct.pack("d", value)
        return (self.result(*value[:2]) if isinstance(value, tuple) else self.result(value)).tobytes()

    def call_batch(self, payload: bytes) -> bytes:
        rows = numpy().frombuffer(payload).reshape(-1, self.layout["input_length"])
        value = self.loglike_batch.call(**{name: rows[:, at].copy() for name, at in self.loglike_batch.inputs.items()})
        values, outputs = value if isinstance(value, tuple) else (value, {})
        if numpy().shape(values) != (len(rows),):
            raise Misuse(f"loglike_batch() must return one value for each of its {len(rows)} points")
        results = numpy().full((len(rows), len(self.blank)), math.nan)
        results[:, 0] = unmasked(values)
        if self.outputs:
            fill(results, self.outputs, outputs, "derived values")
        return bytes(results.tobytes())

    def gradient(self, payload: bytes) -> bytes:
        value = self.loglike_grad.at(payload)
        log_likelihood, *rest = value if isinstance(value, tuple) else (value,)
        row = self.result(log_likelihood, *rest[1:2])
        gradient = array("d", bytes(len(payload)))
        if math.isfinite(row[0]):
            if not rest:
                raise Misuse("loglike_grad() must return the log likelihood and the gradient")
            fill(gradient, self.loglike_grad.inputs, rest[0], "derivatives")
        return (row + gradient).tobytes()

    def propose(self, payload: bytes) -> bytes:
        seed = int(struct.unpack("d", ask(ASK_UNIFORM) or b"")[0] * 2**52)
        point = numpy().frombuffer(payload).copy()
        moved, log_ratio = self.module.propose(point, numpy().random.default_rng(seed))
        if numpy().size(moved) != len(point):
            raise Misuse(f"propose() must return a point of {len(point)} values, and the log ratio")
        return struct.pack("d", log_ratio) + bytes(numpy().asarray(moved, dtype=float).tobytes())


def load(path: str) -> Any:
    folder, name = os.path.split(os.path.splitext(path)[0])
    sys.path[0] = folder
    sys.argv[:] = [path]
    if name in sys.modules:
        name += "_plugin"
    specification: Any = importlib.util.spec_from_file_location(name, path)
    module = sys.modules[name] = importlib.util.module_from_spec(specification)
    # Not through the loader: its cached bytecode misses an edit of the same size within the same second.
    with open(path, "rb") as source:
        exec(compile(source.read(), path, "exec", dont_inherit=True), module.__dict__)
    return module


def report(error: BaseException, kind: int) -> None:
    if isinstance(error, Misuse):
        send(BROKEN, str(error).encode(errors="replace"))
        return
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals is globals():
        frames = frames.tb_next
    send(kind, "".join(traceback.format_exception(type(error), error, frames)).rstrip().encode(errors="replace"))


def outlast_stop_signals() -> None:
    """The rank decides when to stop. Children of multiprocessing must still obey TERM."""
    stops = (signal.SIGTERM, signal.SIGINT)
    for stop in stops:
        signal.signal(stop, lambda *_: None)
        signal.siginterrupt(stop, False)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, stops)

    def obey_term() -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, stops)

    # Blocked meanwhile, since TERM may reach a child before it has run at all.
    os.register_at_fork(
        before=lambda: signal.pthread_sigmask(signal.SIG_BLOCK, stops),
        after_in_parent=lambda: signal.pthread_sigmask(signal.SIG_UNBLOCK, stops),
        after_in_child=obey_term,
    )


def serve(plugin: Plugin) -> None:
    actions = {
        CALL: plugin.call_batch if plugin.loglike_batch else functools.partial(plugin.each_row, plugin.call),
        GRADIENT: functools.partial(plugin.each_row, plugin.gradient),
        PROPOSE: plugin.propose,
    }
    send(READY, struct.pack("Q", plugin.abilities()))
    while True:
        kind, payload = receive()
        try:
            result = actions[kind](payload)
        except BaseException as error:
            report(error, RAISED)
        else:
            send(RESULT, result)


def abandon_threads() -> None:
    """Python waits for every thread that is not a daemon before it runs `atexit`, and some never end."""
    time.sleep(THREAD_SECONDS)
    left = [each.name for each in threading.enumerate() if not each.daemon and each is not threading.main_thread()]
    if left:
        print(
            f"mcmc-mpi: ending {os.path.basename(sys.argv[0])} without waiting for its thread {', '.join(left)}; "
            "if that has work to finish, join it in an atexit function",
            file=sys.stderr,
        )
        atexit._run_exitfuncs()
        os._exit(0)


def main() -> None:
    for file in (SOCKET, TRACE, PROGRESS):
        os.set_inheritable(file, False)
    faulthandler.enable(TRACE)
    outlast_stop_signals()
    try:
        plugin = Plugin(sys.argv[1])
    except BaseException as error:
        report(error, BROKEN)
        return
    with contextlib.suppress(EOFError, ConnectionError):
        serve(plugin)


if __name__ == "__main__":
    main()
    if threading.active_count() > 1:
        threading.Thread(target=abandon_threads, daemon=True).start()
