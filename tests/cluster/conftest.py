import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest

pytest.register_assert_rewrite("cluster")
from cluster import Model, compile_library  # noqa: E402


@dataclass
class Reference:
    """A run that nothing disturbed."""

    path: Path
    calls: int


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    compile_library("paced.c", folder / "plain.so")
    compile_library("paced.c", folder / "gradient.so", "-DWITH_GRADIENT")
    compile_library("turnstile.c", folder / "turnstile.so")
    compile_library("nfs.c", folder / "nfs.so")
    return folder


@pytest.fixture
def method():
    return "metropolis"


@pytest.fixture
def model(mcmc, store, method):
    model = Model(mcmc, method, store / ("gradient.so" if method == "nuts" else "plain.so"))
    yield model
    for job in model.jobs:
        job.kill()


@pytest.fixture
def reference(model, store, method):
    path, counter = store / f"{method}.h5", store / f"{method}.calls"
    if not path.exists():
        model.run("-o", path)
        shutil.copy(model.counter, counter)
        model.counter.write_bytes(bytes(8))
    return Reference(path, int.from_bytes(counter.read_bytes(), "little"))


@pytest.fixture
def finished(model, reference):
    """The model, with a copy of the undisturbed run as its output."""
    shutil.copy(reference.path, model.output)
    return model
