"""A run's file, and the commands that read it."""

import errno
import filecmp
import html
import json
import os
import secrets
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _unnamed
from ._errors import BadInput
from ._native import command

PathLike = str | os.PathLike[str]


def absolute(path: PathLike) -> str:
    return str(Path(path).expanduser().absolute())


def preformatted(text: str) -> str:
    return f"<pre>{html.escape(text.rstrip())}</pre>"


class Report(dict[str, Any]):
    """What a command gives with --json. It prints as the command's text."""

    def __init__(self, figures: Mapping[str, Any], text: str) -> None:
        super().__init__(figures)
        self._text = text

    def __repr__(self) -> str:
        return self._text.rstrip()

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)

    def _repr_html_(self) -> str:
        return preformatted(repr(self))


class Figure:
    """A plot, which a notebook shows."""

    def __init__(self, draw: Callable[[PathLike], Any]) -> None:
        self._draw = draw

    def save(self, path: PathLike) -> None:
        """As .png, .svg or .pdf."""
        self._draw(path)

    def _repr_svg_(self) -> str:
        with tempfile.TemporaryDirectory() as folder:
            self.save(path := Path(folder, "figure.svg"))
            return path.read_text(encoding="utf-8")


class Draws(Mapping[str, NDArray[Any]]):
    """Arrays of the shape (chain, draw, ...), each read when it is asked for."""

    def __init__(self, run: "Run", group: Any, count: int) -> None:
        self._file, self._group, self._count = run._file, group, count
        self._names = [name for name, data in group.items() if not data.is_scale]

    def __getitem__(self, name: str) -> NDArray[Any]:
        if name not in self._names:
            raise KeyError(f"{name!r} is not one of {', '.join(self._names)}")
        return np.asarray(self._group[name][:, : self._count])

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __repr__(self) -> str:
        return f"<{self._count} draws in each chain of {', '.join(self._names)}>"


class OpenFile:
    """A run goes on by replacing its file, so this keeps showing what it showed when it was opened."""

    def __init__(self, path: Path, is_temporary: bool) -> None:
        import h5py

        self.path, self.stream = path, path.open("rb")
        # Through a Python file, so that HDF5 takes no lock that another reader could trip over.
        self.root = h5py.File(self.stream)
        self.copy: Path | None = None
        self.deletion = weakref.finalize(self, delete, path, os.getpid()) if is_temporary else None
        weakref.finalize(self, self.close, self.root, self.stream)  # the later one runs first

    @staticmethod
    def close(root: Any, stream: Any) -> None:
        root.close()
        stream.close()

    def is_in_place(self) -> bool:
        try:
            return os.path.samestat(self.path.stat(), os.fstat(self.stream.fileno()))
        except OSError:
            return False

    def save(self, path: PathLike, overwrite: bool = False) -> None:
        """The copy appears whole or not at all. Every rank of a script may make the same one."""
        partial = Path(f"{path}.partial-{secrets.token_hex(4)}")
        try:
            with partial.open("xb") as copy:
                self.stream.seek(0)
                shutil.copyfileobj(self.stream, copy)
            if not overwrite and os.path.exists(path) and not filecmp.cmp(partial, path, shallow=False):
                raise OSError(errno.EEXIST, "The file exists, and only overwrite=True replaces it")
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)

    def lasting_copy(self) -> Path:
        """It has the file's name, which titles and legends show."""
        if not self.copy:
            folder = tempfile.mkdtemp(dir=_unnamed.folder())
            weakref.finalize(self, delete, Path(folder), os.getpid())
            self.save(copy := Path(folder, self.path.name))
            self.copy = copy
        return self.copy


def delete(path: Path, owner: int) -> None:
    """A forked child runs its parent's finalizers too."""
    if owner != os.getpid():
        return
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


class Run:
    """The result of `sample` or `open`. It can stand wherever a path is wanted.

    Attributes:
        path: Where the HDF5 file was opened. Another run may have taken its place since.
        draws: The parameters and derived quantities.
        stats: `lp`, `log_likelihood` and the sampler's other figures for each draw.
        record: The run's state, tallies and notes.
    """

    def __init__(
        self,
        path: PathLike,
        maximize: Callable[..., Report] | None = None,
        is_temporary: bool = False,
        record: Mapping[str, Any] | None = None,
    ) -> None:
        self.path = Path(path).absolute()
        self._maximize = maximize
        self._file = OpenFile(self.path, is_temporary)
        root = self._file.root
        self._is_live = "record" not in root["run"]
        if self._is_live:
            self.record = record or json.loads(command("status", self.path, "--json"))
        else:
            self.record = json.loads(root["run/record"][()])
        self._count: int = self.record["draws"] if self._is_live else len(root["posterior/draw"])
        self.draws: Mapping[str, NDArray[Any]] = Draws(self, root["posterior"], self._count)
        self.stats: Mapping[str, NDArray[Any]] = Draws(self, root["sample_stats"], self._count)

    @property
    def converged(self) -> bool:
        return bool(self.record["state"] == "converged")

    @property
    def calls(self) -> int:
        """Of the likelihood, warm-up included."""
        return int(self.record["calls"])

    @property
    def log_evidence(self) -> tuple[float, float] | None:
        """ln Z and its standard error. Where there is none, the summary says why."""
        found = self.record.get("log_evidence") or {}
        return (found["value"], found["error"]) if "value" in found else None

    def __fspath__(self) -> str:
        if self._file.is_in_place():
            return str(self.path)
        if self.record["state"] == "running":  # a copy would seem to have been killed
            raise BadInput(
                f"{self.path} has been replaced since it was opened, as a run does that goes on; open it again"
            )
        return str(self._file.lasting_copy())

    def __repr__(self) -> str:
        state = self.record["state"].replace("_", " ")
        chains = len(self._file.root["posterior/chain"])
        return f"<Run, {state}: {chains} chains of {self._count} draws from {self.calls} calls, in {self.path}>"

    def _repr_html_(self) -> str | None:
        return preformatted(command("summary", self)) if self._count else None

    def _report(self, *arguments: str) -> Report:
        return Report(json.loads(command(*arguments, self, "--json")), command(*arguments, self))

    def summary(self, levels: Sequence[float] = (0.68, 0.95)) -> Report:
        """Means, intervals, correlations and the evidence."""
        return self._report("summary", f"--level={','.join(map(str, levels))}")

    def diagnose(self) -> Report:
        """Whether the draws can be trusted, in ["verdict"], and the figures behind that."""
        return self._report("diagnose")

    def plot(
        self,
        kind: str = "corner",
        names: Sequence[str] = (),
        *,
        output: PathLike | None = None,
        others: Sequence[PathLike] = (),
        **options: Any,
    ) -> Figure:
        """As `mcmc-mpi plot`, with options such as `mark={"w": -1}`, `range={"a": (0, 1)}` or `legend=["A", "B"]`."""
        names = [names] if isinstance(names, str) else list(names)
        flags = [f"--{key.replace('_', '-')}={word}" for key, value in options.items() for word in words(value)]
        figure = Figure(
            lambda path: command(
                "plot", kind, self, *map(os.path.expanduser, others), *names, *flags, "-o", absolute(path)
            )
        )
        if output is not None:
            figure.save(output)
        return figure

    def report(self, output: PathLike) -> None:
        """Writes the summary, the diagnosis and the plots as one HTML page."""
        command("report", self, "-o", absolute(output))

    def maximize(
        self,
        likelihood: bool = False,
        profile: str | None = None,
        limits: tuple[float, float] | None = None,
        points: int = 21,
    ) -> Report:
        """`mcmc_mpi.maximize` on the model of this run."""
        if not self._maximize:
            raise BadInput("a run's file does not hold its likelihood; call mcmc_mpi.maximize with that or the config")
        seed = json.loads(self._file.root["run/provenance"][()])["seed"]
        return self._maximize(likelihood, profile, limits, points, seed)

    def save(self, path: PathLike, overwrite: bool = False) -> None:
        """Copies the run's file."""
        try:
            self._file.save(absolute(path), overwrite)
        except OSError as error:
            if self._file.deletion:  # the script may end here, and this is the only copy
                self._file.deletion.detach()
            where = f". The run stays in {self.path}" if self._file.is_in_place() else ""
            raise OSError(error.errno, f"cannot save {path}: {error.strerror}{where}") from None

    def to_arviz(self) -> Any:
        import arviz

        data = arviz.from_netcdf(os.fspath(self)).load()
        return data.sel(draw=slice(0, self._count - 1)) if self._is_live else data

    def to_getdist(self) -> Any:
        from getdist import loadMCSamples

        with tempfile.TemporaryDirectory() as folder:
            command("export", self, "--format", "getdist", "-o", root := os.path.join(folder, "run"))
            return loadMCSamples(root, no_cache=True)


def words(value: Any) -> list[str]:
    """An option's values on the command line."""
    if isinstance(value, Mapping):
        ends = {name: at if isinstance(at, tuple | list) else [at] for name, at in value.items()}
        return [f"{name}={':'.join('' if end is None else str(end) for end in at)}" for name, at in ends.items()]
    return list(map(str, value)) if isinstance(value, tuple | list) else [str(value)]


def open(path: PathLike) -> Run:
    """Opens a run, finished or not."""
    path = absolute(path)
    # The command explains a file that is missing, damaged or no run.
    return Run(path, record=json.loads(command("status", path, "--json")))
