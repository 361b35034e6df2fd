"""`ranks=N`: carries out a job under mpirun, with this module as each rank's program.

The job and its outcome travel in files. Rank 0 prints its log between MARKs, and stops the run when its standard input
closes, which happens on Ctrl-C, USR1 or TERM, and also if the caller dies.
"""

import contextlib
import dataclasses
import json
import os
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

import cloudpickle

from . import _native, _unnamed
from ._errors import BadInput, Failure, Status
from ._job import Job, Outcome, Sink, Team, pack_exception, unpack_exception

MARK = "\x1e"
WARNING = "USR1\n"  # precedes the end of the input if that was the cause


def environment(ranks: int) -> dict[str, str]:
    """Open MPI otherwise refuses root, as in a container, and more ranks than physical cores."""
    defaults = {
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        "OMPI_MCA_rmaps_base_oversubscribe": "1",
        "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
        "OMPI_MCA_hwloc_base_binding_policy": "none",
        "PRTE_MCA_hwloc_default_binding_policy": "none",
        "OMP_NUM_THREADS": str(max(1, len(os.sched_getaffinity(0)) // ranks)),
    }
    return {**defaults, **os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}


def launcher() -> str:
    built_with = os.fsdecode(_native.library().bridge_launcher())
    found = shutil.which(built_with) or shutil.which("mpiexec")
    if not found:
        raise Failure(f"`ranks` needs {built_with}, or mpiexec on the PATH")
    return found


def relay(lines: IO[str], sink: Sink) -> None:
    for line in lines:
        printed, *rest = line.split(MARK)
        if len(rest) == 2:
            sink(*json.loads(rest[0]))
        sys.stdout.write(printed if len(rest) == 2 else line)


def launch(job: Job, ranks: int, sink: Sink, live: bool) -> Outcome:
    try:
        packed = cloudpickle.dumps(job)
    except Exception as cause:
        raise BadInput(
            f"`ranks` copies the likelihood to other processes, but it cannot be pickled: {cause}. Make that object "
            "inside the function, or leave out `ranks` and start the script with mpirun."
        ) from cause
    # A module's state is not pickled, so the copies are tested against the original.
    trial = Team().perform(dataclasses.replace(job, task="try")) if job.likelihood else None
    if trial and trial.status != Status.DONE:
        return trial
    with tempfile.TemporaryDirectory(dir=_unnamed.folder()) as folder:
        Path(folder, "job").write_bytes(packed + pickle.dumps((live, trial and trial.trial_value)))
        program = f"from {__name__} import serve; serve()"
        # In a session of its own, since mpirun would answer a terminal's Ctrl-C by killing the ranks.
        with subprocess.Popen(
            [launcher(), "-n", str(ranks), sys.executable, "-uc", program, folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=environment(ranks),
            start_new_session=True,
            errors="replace",
        ) as process:
            caught = follow(process, sink, can_stop=job.task == "sample")
        if not Path(folder, "outcome").exists():
            if caught:  # a scheduler signals mpirun too, which allows the ranks little time
                return Outcome(Status.STOPPED, "Stopped. The last checkpoint stands.", signal=caught)
            raise Failure(f"the ranks ended with status {process.returncode}; what they printed is above")
        saved, exception = pickle.loads(Path(folder, "outcome").read_bytes())
    outcome: Outcome = saved
    outcome.exception = unpack_exception(*exception) if exception else None
    outcome.signal = caught or outcome.signal
    return outcome


@contextlib.contextmanager
def handling_stops(handler: Callable[..., None]) -> Iterator[None]:
    """Python allows this only on the main thread, and could not put back a handler that compiled code has set."""
    numbers = (signal.SIGUSR1, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.signal(number, handler) for number in numbers if signal.getsignal(number) is not None}
    try:
        yield
    finally:
        for number, action in previous.items():
            signal.signal(number, action)


def follow(process: "subprocess.Popen[str]", sink: Sink, can_stop: bool) -> int:
    """Shows what the ranks print until they end. Returns the signal that stopped them, or 0."""
    assert process.stdin and process.stdout
    to_ranks, caught = process.stdin, 0

    def stop(number: int, *_: object) -> None:
        nonlocal caught
        is_first = not caught
        caught = number if is_first or number != signal.SIGUSR1 else caught
        if is_first:
            with contextlib.suppress(BrokenPipeError), to_ranks:
                to_ranks.write(WARNING if number == signal.SIGUSR1 else "")

    try:
        with handling_stops(stop) if can_stop else contextlib.nullcontext():
            try:
                relay(process.stdout, sink)
            except KeyboardInterrupt:  # a second one does not wait
                if not can_stop:
                    raise
                stop(signal.SIGINT)
                relay(process.stdout, sink)
    except BaseException:
        process.terminate()
        process.wait()
        raise
    return caught


def stop_when_input_ends() -> None:
    is_warning = os.read(0, len(WARNING))
    os.kill(os.getpid(), signal.SIGUSR1 if is_warning else signal.SIGTERM)


def serve() -> None:
    folder = Path(sys.argv[1])
    _native.library().bridge_catch_signals()
    with (folder / "job").open("rb") as file:
        job, (live, trial_value) = pickle.load(file), pickle.load(file)
    job = dataclasses.replace(job, trial_value=trial_value)

    def sink(text: str, is_transient: bool) -> None:
        os.write(1, f"{MARK}{json.dumps([text, is_transient])}{MARK}\n".encode())

    team = Team(sink=sink, live=live)
    if team.rank == 0:
        threading.Thread(target=stop_when_input_ends, daemon=True).start()
    outcome = team.perform(job)
    if team.rank == 0:
        exception, outcome.exception = outcome.exception, None
        (folder / "outcome").write_bytes(pickle.dumps((outcome, exception and pack_exception(exception))))
