"""The compiled parts: the library behind ../bridge.h, and the mcmc-mpi program."""

import atexit
import ctypes
import functools
import os
import signal
import subprocess
import sys
from ctypes import CFUNCTYPE, POINTER, c_bool, c_char_p, c_double, c_int, c_size_t, c_void_p
from pathlib import Path

from ._errors import Failure, error_for

LIBRARY = "libmcmc_python.so"
SIGACTION_BYTES = 256  # room for a struct sigaction

Open = CFUNCTYPE(None, c_char_p)
Serve = CFUNCTYPE(None, c_int, c_size_t)
LogSink = CFUNCTYPE(None, c_char_p, c_bool)


class Host(ctypes.Structure):
    """As in plugin/hosted.h."""

    _fields_ = [
        ("open", Open),
        ("serve", Serve),
        ("has_gradient", c_bool),
        ("has_prior", c_bool),
        ("is_vectorised", c_bool),
        ("annotations", c_char_p),
        ("inputs", c_void_p),
        ("results", c_void_p),
        ("ending", c_int),
        ("row", c_size_t),
        ("details", c_char_p),
    ]


class Order(ctypes.Structure):
    """As in bridge.h."""

    _fields_ = [
        ("task", c_char_p),
        ("path", c_char_p),
        ("text", c_char_p),
        ("overrides", POINTER(c_char_p)),
        ("output", c_char_p),
        ("python", c_char_p),
        ("host", POINTER(Host)),
        ("sink", LogSink),
        ("live", c_bool),
        ("overwrite", c_bool),
        ("quiet", c_bool),
        ("likelihood_only", c_bool),
        ("profile", c_char_p),
        ("lowest", c_double),
        ("highest", c_double),
        ("points", c_int),
    ]


def folder() -> Path:
    """An installed package holds its compiled parts. One imported from a checkout takes them from the build."""
    here = Path(__file__).resolve().parent
    if (here / LIBRARY).exists():
        return here
    return Path(os.environ.get("MCMC_BUILD") or here.parents[2] / "build").resolve()


def load_leaving_signals(path: Path) -> ctypes.CDLL:
    """Some of MPI's network libraries, such as UCX, take over signals as soon as they are loaded."""
    sigaction = ctypes.CDLL(None).sigaction
    actions = {number: ctypes.create_string_buffer(SIGACTION_BYTES) for number in range(1, signal.SIGSYS + 1)}
    for number, action in actions.items():
        sigaction(number, None, action)
    loaded = ctypes.CDLL(str(path))
    for number, action in actions.items():
        sigaction(number, action, None)
    return loaded


@functools.cache
def library() -> ctypes.CDLL:
    try:
        loaded = load_leaving_signals(folder() / LIBRARY)
    except OSError as cause:
        raise Failure(f"{cause}. On a cluster, load the modules that mcmc-mpi was built with.") from None
    for name, result, arguments in [
        ("start", c_bool, []),
        ("finish", None, []),
        ("catch_signals", None, []),
        ("world", c_int, []),
        ("rank", c_int, [c_int]),
        ("size", c_int, [c_int]),
        ("share", c_char_p, [c_int, c_char_p]),
        ("perform", c_char_p, [c_int, POINTER(Order)]),
        ("launcher", c_char_p, []),
        ("setting_section", c_char_p, [c_char_p]),
    ]:
        function = getattr(loaded, f"bridge_{name}")
        function.restype, function.argtypes = result, arguments
    return loaded


@functools.cache
def world() -> int:
    """Starts MPI unless mpi4py has, and returns the Fortran handle of the communicator of all ranks."""
    if library().bridge_start():
        atexit.register(finish, os.getpid())
    handle: int = library().bridge_world()
    return handle


def finish(process: int) -> None:
    # A rank that ends with an exception must not wait for the others, which may be waiting for it.
    if process == os.getpid() and not hasattr(sys, "last_value"):
        library().bridge_finish()


def is_launched() -> bool:
    """Whether mpirun or srun started this process."""
    return "PMIX_RANK" in os.environ or "PMI_RANK" in os.environ


def command(*arguments: str | os.PathLike[str]) -> str:
    """Runs one of the commands that read a run, and returns what it prints."""
    done = subprocess.run(
        [folder() / "mcmc-mpi", *arguments],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    if done.returncode:
        raise error_for(done.returncode, done.stderr.strip().removeprefix("mcmc-mpi: "))
    sys.stderr.write(done.stderr)
    return done.stdout
