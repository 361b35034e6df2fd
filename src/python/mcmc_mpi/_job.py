"""A task for the C library, and how every rank carries it out."""

import base64
import contextlib
import ctypes
import dataclasses
import itertools
import json
import math
import os
import pickle
import sys
import threading
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import cloudpickle

from . import _native, _unnamed
from ._errors import BadInput, Failure, Status
from ._likelihood import Likelihood, Server
from ._priors import split_key

Sink = Callable[[str, bool], None]  # gets a line, and whether the next one replaces it

# Less is rounding, as from another number of threads in single precision.
ROUNDING, RELATIVE_ROUNDING = 0.01, 1e-5
COPY_DIFFERS = (
    "at one point the likelihood gives {:.10g} here, but {:.10g} in the processes that `ranks` starts. They import "
    "modules afresh, so they lack what was set in one since, and see a file that was edited since. Pass that state in "
    "`args`, or leave out `ranks` and start the script with mpirun. Random numbers in the likelihood also cause this."
)


@dataclass(frozen=True)
class Job:
    path: str  # of the config, or what messages call `text`
    text: str | None
    overrides: Sequence[str]
    likelihood: Likelihood | None
    parameters: Sequence[str] = ()  # their names, if `text` declares them
    labelled: Sequence[str] = ()
    task: str = "sample"
    output: str | None = None
    is_unnamed: bool = False
    overwrite: bool = False
    quiet: bool = False
    likelihood_only: bool = False
    profile: str | None = None
    limits: tuple[float, float] = (math.nan, math.nan)
    points: int = 21
    trial_value: float | None = None  # what the caller's own function gave, if this is a copy of it

    @property
    def section(self) -> str:
        """Of the likelihood. A config may have a [plugin] of its own."""
        return "plugin" if self.text is not None else "plugin.python"

    def stray_label(self) -> str | None:
        """A complaint about `labels`, which must wait until the derived quantities are known."""
        derived = (self.likelihood and self.likelihood.derived) or ()
        keys = (line.partition("=")[0].partition(".") for line in self.overrides)
        formulas = [key for section, _, key in keys if section in ("params", "derived")]
        names = [key.partition("[")[0] for key in (*self.parameters, *derived, *formulas)]
        stray = [name for name in self.labelled if name not in names]
        return f"`labels` names {stray[0]!r}, but the quantities are {', '.join(names)}" if stray else None


@dataclass
class Outcome:
    """The same on every rank."""

    status: int
    message: str
    output: str = ""
    result: Any = None
    signal: int = 0
    has_max_time: bool = False
    trial_value: float = math.nan  # the log likelihood at a trial's last point
    exception: BaseException | None = None  # the likelihood's


def is_same(first: float, second: float) -> bool:
    is_close = math.isclose(first, second, rel_tol=RELATIVE_ROUNDING, abs_tol=ROUNDING)
    return is_close or (math.isnan(first) and math.isnan(second))


class RemoteTraceback(Exception):
    """The cause of an exception that another process raised, since a traceback cannot be pickled."""


def pack_exception(exception: BaseException) -> tuple[bytes, str]:
    text = "".join(traceback.format_exception(exception))
    # Plain pickle names a class where cloudpickle would copy it, and the other ranks of a script have their own. The
    # second form suits a class whose __init__ takes other arguments than it passes on.
    forms = exception, (type(exception), exception.args, vars(exception))
    for dumps, form in itertools.product((pickle.dumps, cloudpickle.dumps), forms):
        with contextlib.suppress(Exception):
            pickle.loads(packed := dumps(form))
            return packed, text
    return cloudpickle.dumps(Failure(f"{type(exception).__name__}: {exception}")), text


def unpack_exception(packed: bytes, text: str) -> BaseException:
    form = pickle.loads(packed)
    exception: BaseException = form if isinstance(form, BaseException) else form[0].__new__(form[0], *form[1])
    if exception is not form:
        vars(exception).update(form[2])
    exception.__cause__ = RemoteTraceback(f"on the rank that raised it:\n{text.rstrip()}")
    return exception


class Team:
    """The ranks of a communicator."""

    # The library's signal handlers and log belong to the process.
    lock = threading.RLock()
    is_busy = False

    def __init__(self, comm: Any = None, sink: Sink | None = None, live: bool = False) -> None:
        self.library = _native.library()
        world = _native.world()
        self.handle = world if comm is None else comm.py2f()
        self.rank: int = self.library.bridge_rank(self.handle)
        self.size: int = self.library.bridge_size(self.handle)
        self.sink, self.live = sink, live

    def share(self, value: Any) -> Any:
        """Collective: the value of the lowest rank that has one other than None."""
        if self.size == 1:
            return value
        text = self.library.bridge_share(self.handle, None if value is None else base64.b64encode(pickle.dumps(value)))
        return pickle.loads(base64.b64decode(text)) if text else None

    def perform(self, job: Job) -> Outcome:
        """Collective."""
        with Team.lock:
            if Team.is_busy:
                raise BadInput("a likelihood cannot itself sample or maximize: a process does one at a time")
            Team.is_busy = True
            try:
                return self.perform_alone(job)
            finally:
                Team.is_busy = False

    def perform_alone(self, job: Job) -> Outcome:
        if job.task == "try":
            trial = self.order(job)
            is_stopped = trial.signal and trial.status == Status.DONE
            return (
                Outcome(Status.STOPPED, "Stopped before the run began.", signal=trial.signal) if is_stopped else trial
            )
        if job.likelihood and (job.likelihood.derived is None or job.trial_value is not None):
            trial = self.perform_alone(dataclasses.replace(job, task="try"))
            if trial.status != Status.DONE:
                return trial
            if job.trial_value is not None and not is_same(job.trial_value, trial.trial_value):
                return Outcome(Status.BAD_INPUT, COPY_DIFFERS.format(job.trial_value, trial.trial_value))
        if job.likelihood and job.likelihood.derived is None:
            derived = ["".join(split_key(key)) for key in trial.result]
            job = dataclasses.replace(job, likelihood=dataclasses.replace(job.likelihood, derived=derived))
        if complaint := job.stray_label():
            return Outcome(Status.BAD_INPUT, complaint)
        if job.task != "sample" or not job.is_unnamed:
            return self.order(job)

        unnamed = _unnamed.UnnamedRun(job.text or os.path.abspath(job.path), job.likelihood and job.likelihood.function)
        paths = unnamed.paths(resume=not job.overwrite)
        while True:
            path, resumed = self.share(next(paths) if self.rank == 0 else None)
            outcome = self.order(dataclasses.replace(job, output=path))
            if outcome.status not in (Status.DONE, Status.NOT_CONVERGED):
                outcome.output = self.share(_unnamed.put_back(path) if self.rank == 0 else None)
            # A run of other data, or with other settings, is refused.
            if not resumed or outcome.status != Status.BAD_INPUT or outcome.signal:
                return outcome

    def order(self, job: Job) -> Outcome:
        server = Server(job.likelihood, is_trial=job.task == "try") if job.likelihood else None
        overrides = list(job.overrides)
        if job.likelihood and job.likelihood.outputs():
            overrides.append(f"{job.section}.derived={', '.join(job.likelihood.outputs())}")
        sink = self.sink
        order = _native.Order(
            job.task.encode(),
            os.fsencode(job.path),
            None if job.text is None else job.text.encode(),
            (ctypes.c_char_p * (len(overrides) + 1))(*map(os.fsencode, overrides)),
            os.fsencode(job.output) if job.output else None,
            os.fsencode(sys.executable),
            ctypes.pointer(server.host) if server else None,
            _native.LogSink(lambda text, brief: sink(text.decode(errors="replace"), brief))
            if sink
            else _native.LogSink(),
            self.live,
            job.overwrite,
            job.quiet,
            job.likelihood_only,
            job.profile.encode() if job.profile else None,
            *job.limits,
            job.points,
        )
        with server.keeping_interrupts() if server else contextlib.nullcontext():
            report = json.loads(self.library.bridge_perform(self.handle, order))
        outcome = Outcome(report["status"], report["message"], os.fsdecode(base64.b64decode(report["output"])))
        outcome.has_max_time = report.get("has_max_time", False)
        result = server.found if server and server.is_trial else report.get("result")
        outcome.result = self.share(result if self.rank == 0 else None)
        if server and server.is_trial and outcome.status == Status.DONE:
            outcome.trial_value = self.share(float(server.results[0]) if self.rank == 0 else None)
        outcome.signal = self.share(report["signal"] or None) or 0
        if outcome.status in (Status.FAILED, Status.BAD_INPUT):
            # One that on_error = reject dealt with is not the cause.
            own = server.exception if server and server.exception and server.is_cause(outcome.message) else None
            first = self.share(pack_exception(own) if own and self.size > 1 else None)
            outcome.exception = own or (unpack_exception(*first) if first else None)
        return outcome
