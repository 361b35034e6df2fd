"""The command's exit statuses, and the exceptions that stand for them."""

from enum import IntEnum


class Status(IntEnum):
    DONE = 0
    FAILED = 1
    BAD_INPUT = 2
    NOT_CONVERGED = 3
    STOPPED = 75


class BadInput(ValueError):
    """A mistake in the arguments or in a file. Nothing was touched."""

    __module__ = "mcmc_mpi"


class Failure(RuntimeError):
    """A failure while running. The last checkpoint stands."""

    __module__ = "mcmc_mpi"


class Stopped(SystemExit):
    """USR1, TERM or the job's time limit stopped the run, which is saved.

    If nothing catches it the script ends with status 75, on which the batch scripts requeue.
    """

    __module__ = "mcmc_mpi"

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.code = int(Status.STOPPED)


class ConvergenceWarning(UserWarning):
    """The result is returned, but did not meet its stopping rule."""

    __module__ = "mcmc_mpi"


def error_for(status: int, message: str) -> Exception:
    return (BadInput if status == Status.BAD_INPUT else Failure)(message)
