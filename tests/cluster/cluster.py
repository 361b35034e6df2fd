"""Starts, disturbs and inspects runs of one small model."""

import contextlib
import json
import os
import signal
import struct
import subprocess
import time
import zlib
from pathlib import Path

import h5py
import numpy as np
import pytest

HERE = Path(__file__).parent
LONG = bool(os.environ.get("MCMC_LONG"))
KERNELS = ["metropolis", "fitted", "nuts", "tempering"]
GROUPS = ["posterior", "sample_stats", "warmup_posterior", "warmup_sample_stats"]
CONFIG = """
[run]
seed = 5
chains = 6

[stop]
ess = 400
rhat = 1.02

[sampler]
method = {method}

[params]
a = normal(0, 10)
b[2] = uniform(-20, 20)

[derived]
total = a + b[1]

[plugin]
file = paced.so
derived = bend
"""


def compile_library(source, library, *flags):
    subprocess.run(["cc", "-O2", "-shared", "-fPIC", *flags, HERE / source, "-o", library, "-ldl"], check=True)


def in_private_network(*command):
    """Wraps a command so that it reaches no other machine, and so that all its processes end with it."""
    unshare = ["unshare", "--net", "--pid", "--mount-proc", "--kill-child"]
    # Open MPI wants an interface besides the loopback.
    set_up = """ip link set lo up && ip link add here type veth peer name nowhere && ip link set here up &&
        ip link set nowhere up && ip address add 192.0.2.1/24 dev here && "$@" """
    wrapper = [*unshare, "sh", "-c", set_up, "sh"]
    if os.geteuid() or subprocess.run([*wrapper, "true"], capture_output=True).returncode:
        pytest.skip("a private network needs root, and the `ip` command")
    return [*wrapper, *command]


def wait_until(condition, seconds=120, pause=0.005):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(pause)
    return result


def process_fields(process):
    """What proc(5) lists after the name: state, parent and so on. None if the process has ended."""
    with contextlib.suppress(OSError):
        fields = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()
        return None if fields[0] in "ZX" else fields
    return None


# MPICH's mpirun starts the ranks through a proxy.
IS_MPICH = "HYDRA" in subprocess.getoutput("mpirun --version")


def children(parent):
    processes = sorted(int(entry) for entry in os.listdir("/proc") if entry.isdigit())
    return [process for process in processes if (fields := process_fields(process)) and int(fields[1]) == parent]


def read_draws(path):
    with h5py.File(path) as file:
        return {f"{group}/{name}": array[()] for group in GROUPS for name, array in file[group].items()}


def assert_same_draws(path, reference):
    found, expected = read_draws(path), read_draws(reference)
    assert found.keys() == expected.keys()
    for name, values in expected.items():
        assert found[name].shape == values.shape and found[name].tobytes() == values.tobytes(), name


def read_slots(path):
    """The whole checkpoint slots, oldest first, read as docs/file-format.md describes."""
    slots = []
    with h5py.File(path) as file:
        chains = len(file["posterior/chain"])
        for name in {"slot_0", "slot_1"} & set(file["run/restart"]):
            dataset = file["run/restart"][name]
            size, checksum = struct.unpack("<QQ", dataset[:16].tobytes())
            content = dataset[16 : 16 + size].tobytes()
            if size and zlib.crc32(content) == checksum:
                sequence, *counts, length = struct.unpack_from(f"<Q{2 * chains}qxQ", content)
                record = json.loads(content[17 + 16 * chains :][:length])
                slots.append({"sequence": sequence, "draws": counts[:chains], "warmup": counts[chains:]})
                slots[-1] |= {"record": record, "address": dataset.id.get_offset(), "size": 16 + size}
    return sorted(slots, key=lambda slot: slot["sequence"])


def assert_committed_draws_match(path, reference):
    """Whatever the file counts is the start of `reference`, the draws of a run that never repeated its warm-up."""
    slot = read_slots(path)[-1]
    for name, values in read_draws(path).items():
        counts = slot["warmup"] if name.startswith("warmup") else slot["draws"]
        for chain, count in enumerate(counts if values.ndim > 1 else []):
            shown = min(count, values.shape[1])
            assert np.array_equal(values[chain, :shown], reference[name][chain, :shown]), name


class Job:
    """One invocation in the background."""

    def __init__(self, command, folder, environment):
        self.under_mpirun = command[0] == "mpirun"
        self.log = folder / f"{time.monotonic_ns()}.log"
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    @property
    def alive(self):
        return self.process.poll() is None

    @property
    def ranks(self):
        if not self.under_mpirun:
            return [self.process.pid]
        started = children(self.process.pid)
        return [rank for proxy in started for rank in children(proxy)] if IS_MPICH else started

    def signal(self, number):
        self.process.send_signal(number)

    def kill(self):
        """As when the node dies: every process at once."""
        if not self.alive:
            return
        self.signal(signal.SIGSTOP)
        ranks = self.ranks
        for rank in ranks:
            with contextlib.suppress(ProcessLookupError):
                os.kill(rank, signal.SIGKILL)
        self.process.kill()
        self.process.wait()
        wait_until(lambda: not any(map(process_fields, ranks)))

    def finish(self, expect=None, timeout=120):
        status = self.process.wait(timeout)
        text = self.log.read_text()
        assert expect is None or status == expect, f"exit {status}\n{text}"
        return text


class Model:
    """run.ini in a workspace, with the plugin of paced.c."""

    def __init__(self, mcmc, method, library):
        self.mcmc, self.folder, self.jobs = mcmc, mcmc.folder, []
        self.output = self.folder / "run.h5"
        self.config = mcmc.write(
            "run.ini", CONFIG.format(method=method + ("\nstarts = 1" if method == "tempering" else ""))
        )
        (self.folder / "paced.so").write_bytes(library.read_bytes())
        self.counter = self.folder / "calls"
        self.counter.write_bytes(bytes(8))
        # What Open MPI leaves behind when it is killed stays in the test's folder.
        scratch = self.folder / "scratch"
        scratch.mkdir()
        mcmc.environment |= {
            "PACED_COUNTER": str(self.counter),
            "TMPDIR": str(scratch),
            "OMPI_MCA_btl_vader_backing_directory": str(scratch),
        }

    @property
    def calls(self):
        return int.from_bytes(self.counter.read_bytes(), "little")

    def run(self, *arguments, **options):
        return self.mcmc.run("run.ini", *arguments, **options)

    def start(self, *arguments, ranks=None, rate=None, every="0.1s", settings=None, environment=None):
        """`rate` is the most calls a second, over all ranks."""
        settings = {"run.checkpoint_every": every} | (settings or {})
        pace = {"PACED_SECONDS": str((ranks or 1) / rate)} if rate else {}
        command = self.mcmc.command("run.ini", *arguments, ranks=ranks, settings=settings)
        self.jobs.append(Job(command, self.folder, self.mcmc.environment | pace | (environment or {})))
        return self.jobs[-1]

    def pretend_slurm(self, squeue="exit 1", **variables):
        """Makes later runs part of job 77, with a shell script in the place of `squeue`."""
        self.mcmc.write("bin/squeue", f"#!/bin/sh\n{squeue}\n").chmod(0o755)
        environment = self.mcmc.environment
        environment |= {"PATH": f"{self.folder}/bin:{environment['PATH']}", "SLURM_JOB_ID": "77"}
        environment |= {f"SLURM_{name}": str(value) for name, value in variables.items()}

    def wait_for_calls(self, job, calls):
        wait_until(lambda: self.calls >= calls or not job.alive, pause=0.001)

    def status(self):
        return self.mcmc.json("status", "run.h5")

    def wait_for_checkpoint(self, job, is_wanted):
        def committed():
            alive = job.alive
            found = self.output.exists() and (slots := read_slots(self.output)) and is_wanted(slots[-1])
            assert found or alive, job.log.read_text()
            return found

        wait_until(committed, pause=0.02)

    def wait_for_draws(self, job):
        self.wait_for_checkpoint(job, lambda slot: min(slot["draws"]) > 0)

    def leftovers(self):
        return sorted(path.name for path in self.folder.glob("run.h5?*"))
