"""`ranks=N`: carries out a job under mpirun, with this module as each rank's program.

The job and its outcome travel in files. Rank 0 prints its log between MARKs, and stops the run when its standard input
closes, which happens on Ctrl-C and also if the caller dies.
"""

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
from pathlib import Path
from typing import IO

import cloudpickle

from . import _native, _unnamed
from ._errors import BadInput, Failure, Status
from ._job import Job, Outcome, Sink, Team, pack_exception, unpack_exception

MARK = "\x1e"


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
            interrupted = follow(process, sink, can_stop=job.task == "sample")
        if not Path(folder, "outcome").exists():
            raise Failure(f"the ranks ended with status {process.returncode}; what they printed is above")
        saved, exception = pickle.loads(Path(folder, "outcome").read_bytes())
    outcome: Outcome = saved
    outcome.exception = unpack_exception(*exception) if exception else None
    outcome.signal = signal.SIGINT if interrupted else outcome.signal
    return outcome


def follow(process: "subprocess.Popen[str]", sink: Sink, can_stop: bool) -> bool:
    """Shows what the ranks print until they end. Returns whether Ctrl-C stopped them; a second one does not wait."""
    assert process.stdin and process.stdout
    try:
        try:
            relay(process.stdout, sink)
            return False
        except KeyboardInterrupt:
            if not can_stop:
                raise
            process.stdin.close()
            relay(process.stdout, sink)
            return True
    except BaseException:
        process.terminate()
        process.wait()
        raise


def stop_when_input_ends() -> None:
    while os.read(0, 64):
        pass
    os.kill(os.getpid(), signal.SIGUSR1)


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
