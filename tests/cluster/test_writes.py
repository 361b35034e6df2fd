"""Crashes and failures at every single write, through turnstile.c."""

import errno
import os
import random
import resource
import shutil
import socket
import subprocess

import pytest
from cluster import (
    LONG,
    Job,
    assert_committed_draws_match,
    assert_same_draws,
    in_private_network,
    read_draws,
    read_slots,
)


def serve(model, store, decide, **options):
    """Runs a job, calling `decide` with the name of each of its writes while no other is under way."""
    name = f"turnstile-{os.getpid()}-{len(model.jobs)}-{model.folder.name}"
    preload = {"LD_PRELOAD": str(store / "turnstile.so"), "TURNSTILE": name}
    preload["ASAN_OPTIONS"] = "verify_asan_link_order=0:detect_leaks=0"
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("\0" + name)
        listener.listen()
        listener.settimeout(0.05)
        job = model.start(environment=preload, **options)
        idle = 0
        while job.alive:
            try:
                connection, _ = listener.accept()
            except TimeoutError:
                idle += 1
                assert idle < 600, "the job hangs\n" + job.log.read_text()
                continue
            with connection:
                connection.sendall(bytes([decide(connection.recv(64).decode())]))
                connection.recv(1)
    return job


def tear(path, slot):
    with path.open("r+b") as file:
        file.seek(slot["address"] + slot["size"] // 2)
        file.write(b"\xa5" * (slot["size"] // 2))


def test_no_committed_draw_is_lost_at_any_write(model, reference, store):
    expected = read_draws(reference.path)
    seen = {"writes": 0, "content": None, "draws": 0, "sequence": None}
    kept = []

    def inspect(_call):
        seen["writes"] += 1
        assert model.output.exists() or seen["content"] is None
        if not model.output.exists() or (content := model.output.read_bytes()) == seen["content"]:
            return 0
        slots = read_slots(model.output)
        assert sum(slots[-1]["draws"]) >= seen["draws"]
        assert_committed_draws_match(model.output, expected)
        checkpoint = (model.output.stat().st_ino, slots[-1]["sequence"])
        if checkpoint != seen["sequence"]:
            assert model.status()["draws"] == min(slots[-1]["draws"])
            if len(slots) == 2:
                kept.append(shutil.copy(model.output, model.folder / f"kept{len(kept)}.h5"))
        seen.update(content=content, draws=sum(slots[-1]["draws"]), sequence=checkpoint)
        return 0

    # The run stops once, so that the writes of a restart take their turn too.
    options = {"ranks": 2, "every": "0.3s" if LONG else "1s"}
    stop = {"stop.max_time": "2s"}
    serve(model, store, inspect, rate=reference.calls / 3, settings=stop, **options).finish(expect=75)
    serve(model, store, inspect, rate=reference.calls, **options).finish(expect=0)
    assert_same_draws(model.output, reference.path)
    print(f"{seen['writes']} writes, {len(kept)} slots to tear")
    assert seen["writes"] > 100 and len(kept) >= 2

    for path in kept if LONG else [kept[0], kept[-1]]:
        older, newest = read_slots(path)
        tear(path, newest)
        assert model.mcmc.json("status", path)["calls"] == older["record"]["calls"]
        model.run("-o", path)
        assert_same_draws(path, reference.path)


@pytest.mark.parametrize("call", ["pwrite", "fdatasync", "rename"])
def test_writes_that_start_to_fail_end_the_job_with_one_message(model, reference, store, call):
    calls = []
    serve(model, store, lambda name: calls.append(name) or 0, ranks=2, every="1h").finish(expect=0)
    places = [turn for turn, name in enumerate(calls) if name == call]
    for first in random.Random(1).sample(places, min(len(places), 60 if LONG else 3 if call == "pwrite" else 1)):
        model.output.unlink()
        turns = iter(range(-first, len(calls) * 100))
        job = serve(model, store, lambda _, turns=turns: errno.EIO if next(turns) >= 0 else 0, ranks=2, every="1h")
        log = job.finish(expect=1)
        assert log.count("mcmc-mpi: cannot") == 1 and "HDF5" not in log and "Signal" not in log, log
        assert model.leftovers() == []
        model.run()
        assert_same_draws(model.output, reference.path)


def test_a_full_disk_keeps_the_draws_so_far(model):
    if subprocess.run(["unshare", "--map-root-user", "--mount", "true"], capture_output=True).returncode:
        pytest.skip("mounting a small tmpfs needs root or user namespaces")
    settings = {"stop.min_draws": 20000}
    model.run("-o", "whole.h5", settings=settings)
    (model.folder / "small").mkdir()
    script = 'mount -t tmpfs -o size=9m none small && "$@"; status=$?; cp small/* .; exit $status'
    command = model.mcmc.command("run.ini", "-o", "small/run.h5", ranks=3, settings=settings)
    done = subprocess.run(
        ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh", *command],
        cwd=model.folder,
        env=model.mcmc.environment,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 1 and done.stderr.count("No space left on device") == 1, done.stderr
    assert model.leftovers() == []
    status = model.status()
    assert status["state"] == "failed" and status["draws"] > 0 and "No space left" in status["message"]
    model.run(settings=settings)
    assert_same_draws(model.output, model.folder / "whole.h5")


def start_on_two_nodes(model, store, locks, settings):
    """The nodes differ in their names alone, which is enough for MPI to say that they share no memory."""
    agent = model.mcmc.write("agent", '#!/bin/sh\nnode=$1; shift; exec unshare --uts sh -c "hostname $node; $*"\n')
    agent.chmod(0o755)
    environment = {"OMPI_MCA_plm_rsh_agent": str(agent), "PRTE_MCA_plm_ssh_agent": str(agent)}
    environment |= {"HYDRA_LAUNCHER": "rsh", "HYDRA_LAUNCHER_EXEC": str(agent)}
    sanitizer = "ASAN_OPTIONS=verify_asan_link_order=0:detect_leaks=0"
    mount = ["env", f"LD_PRELOAD={store / 'nfs.so'}", f"NFS_LOCKS={locks}", sanitizer]
    command = [
        "mpirun",
        "--host",
        "left:2,right:1",
        "-n",
        "3",
        *mount,
        *model.mcmc.command("run.ini", settings=settings),
    ]
    model.jobs.append(Job(in_private_network(*command), model.folder, model.mcmc.environment | environment))
    return model.jobs[-1]


def test_ranks_on_two_nodes_write_the_same_file(model, store):
    settings = {"stop.min_draws": 20000, "run.checkpoint_every": "0.02s"}
    start_on_two_nodes(model, store, "work", settings).finish(expect=0)
    model.run("-o", "whole.h5", settings=settings)
    assert_same_draws(model.output, model.folder / "whole.h5")


@pytest.mark.parametrize("locks", ["fail", "local"])
def test_two_nodes_refuse_a_mount_without_shared_locks(model, store, locks):
    assert start_on_two_nodes(model, store, locks, {}).finish(expect=2).count("nolock") == 1
    assert not model.output.exists() and model.leftovers() == []


def test_a_small_run_makes_few_writes(model, store):
    calls = []
    settings = {"run.chains": 64, "stop.min_draws": 600}
    serve(model, store, lambda name: calls.append(name) or 0, ranks=2, every="1h", settings=settings).finish(expect=0)
    assert model.output.stat().st_size > 4e6 and sum("write" in name for name in calls) < 500


def test_the_disk_never_holds_much_more_than_the_final_file(model, store):
    model.config.write_text(
        model.config.read_text().replace("total = a + b[1]", "curve = a * x") + "[data]\nx = x.txt\n"
    )
    model.mcmc.write("x.txt", "".join(f"{i}\n" for i in range(1, 3001)))
    sizes = []

    def weigh(_call):
        sizes.append(sum(path.stat().st_size for path in model.folder.glob("run.h5*") if "lock" not in path.name))
        return 0

    settings = {"sampler.method": "fitted", "stop.ess": 2000}
    serve(model, store, weigh, every="1h", settings=settings).finish(expect=0)
    assert 100e6 < max(sizes) < 3 * model.output.stat().st_size + 50e6


@pytest.mark.parametrize("name", ["d" * 200 + "/" + "e" * 200 + "/run.h5", "n" * 252 + ".h5", "ufs:a:b/c:d.h5"])
def test_any_path_that_the_system_takes_will_do(model, reference, name):
    output = model.folder / name
    output.parent.mkdir(parents=True, exist_ok=True)
    model.mcmc.environment["OMPI_MCA_sharedfp"] = "lockedfile"
    before = set(output.parent.iterdir())
    model.mcmc.run("check", "run.ini", "-o", name)
    model.run("-o", name, ranks=2)
    assert_same_draws(output, reference.path)
    assert set(output.parent.iterdir()) == before | {output}


def test_a_limit_on_file_size_gets_a_message(model):
    done = subprocess.run(
        model.mcmc.command("run.ini", settings={"stop.min_draws": 100000}),
        cwd=model.folder,
        env=model.mcmc.environment,
        capture_output=True,
        text=True,
        timeout=120,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (16 << 20, 16 << 20)),
    )
    assert done.returncode == 1 and "ulimit -f" in done.stderr, done.stderr
    assert model.leftovers() == []
