"""Runs that another build began. fixtures/make.sh wrote the files, with release 0.1.0."""

import gzip
import hashlib
import re
import shutil
import zlib

import h5py
import numpy as np
import pytest
from cluster import HERE, Job, assert_same_draws, read_draws, read_slots, wait_until
from scipy import stats

FIXTURES = HERE / "fixtures"
CONFIGS = {"climb": "default", "fit": "default", "killed": "default", "finished": "default"}
CONFIGS |= {"metric": "nuts", "ladder": "tempering"}


def unpack(mcmc, name):
    """Returns the arguments that continue the fixture as run.h5, and its committed draws by variable and chain."""
    output = mcmc.folder / "run.h5"
    output.write_bytes(gzip.decompress((FIXTURES / f"{name}.h5.gz").read_bytes()))
    slot = read_slots(output)[-1]
    committed = {
        path: [values[chain, :count] for chain, count in enumerate(slot["warmup" if "warmup" in path else "draws"])]
        for path, values in read_draws(output).items()
        if values.ndim > 1 and "posterior" in path
    }
    return (FIXTURES / f"{CONFIGS.get(name, name)}.ini", "-o", output), committed


def assert_kept(mcmc, committed):
    after = read_draws(mcmc.folder / "run.h5")
    for path, chains in committed.items():
        for chain, values in enumerate(chains):
            assert np.array_equal(after[path][chain, : len(values)], values), path


@pytest.mark.parametrize(
    "name, phase",
    [("climb", "climb"), ("fit", "fit"), ("metric", "metric"), ("ladder", "ladder")]
    + [(name, "sampling") for name in ("metropolis", "default", "nuts", "tempering", "killed")],
)
def test_a_run_of_format_1_goes_on_from_any_phase(mcmc, name, phase):
    arguments, committed = unpack(mcmc, name)
    before = mcmc.json("status", "run.h5")
    assert before["phase"] == phase and before["state"] == ("killed" if name == "killed" else "stopped")
    mcmc.run(*arguments, ranks=2 if name in ("default", "ladder") else None)
    assert_kept(mcmc, committed)
    after = mcmc.json("status", "run.h5")
    assert after["draws"] > before["draws"] and after["calls"] > before["calls"] and after["seed"] == 1
    with h5py.File(mcmc.folder / "run.h5") as file:
        assert file.attrs["mcmc_mpi_format"] == 2
        assert "log_likelihood" not in file["sample_stats"]
        assert np.array_equal(file["sample_stats/total_log_likelihood"], file["sample_stats/log_likelihood_plugin"])
        assert np.all(np.diff(file["warmup_sample_stats/iteration"]) > 0)
    bend = mcmc.json("summary", "run.h5")["parameters"]["bend"]
    assert abs(bend["mean"]) < 4 * bend["mcse"] and bend["sd"] == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("name", ["finished", "modes"])
def test_a_finished_run_of_format_1_just_reports(mcmc, name):
    arguments, committed = unpack(mcmc, name)
    before, message = (mcmc.folder / "run.h5").read_bytes(), mcmc.json("status", "run.h5")["message"]
    for settings in {}, {"stop.r_minus_1": 0.5}:
        done = mcmc.run(*arguments, settings=settings)
        assert message in done.stdout + done.stderr
        column, mean, *_ = done.stdout.splitlines()[1].split()
        assert float(mean) == pytest.approx(np.mean(committed[f"posterior/{column}"]), abs=0.05)
    assert (mcmc.folder / "run.h5").read_bytes() == before


def test_a_finished_run_of_format_1_extends_with_both_its_modes(mcmc):
    arguments, committed = unpack(mcmc, "modes")
    evidence = mcmc.json("status", "run.h5")["log_evidence"]
    mcmc.run(*arguments, settings={"stop.ess": 8000})
    assert_kept(mcmc, committed)
    appended = read_draws(mcmc.folder / "run.h5")["posterior/x"][:, len(committed["posterior/x"][0]) :]
    assert np.mean(appended > 0) == pytest.approx(0.2, abs=4 * (0.16 / 6000) ** 0.5)
    now = mcmc.json("status", "run.h5")["log_evidence"]
    assert now["value"] == pytest.approx(evidence["value"], abs=4 * np.hypot(now["error"], evidence["error"]))


@pytest.mark.parametrize(
    "name, settings, words",
    [
        ("nuts", {"sampler.method": "auto"}, "[sampler] method has changed"),
        ("modes", {"run.thin": 2}, "[run] thin has changed"),
        ("modes", {"prior.require": "y > -6"}, "[prior] require"),
        ("modes", {"data.points": "other.csv"}, "the data in points.z has changed"),
    ],
)
def test_changes_to_a_run_of_format_1_are_refused(mcmc, name, settings, words):
    arguments, _ = unpack(mcmc, name)
    other = mcmc.write("other.csv", "z\n1\n3\n")
    settings = {key: other if value == other.name else value for key, value in settings.items()}
    assert words in mcmc.run(*arguments, settings=settings, expect=2).stderr


def test_a_warm_up_of_format_1_goes_on_without_the_file_that_it_began_from(mcmc):
    arguments, _ = unpack(mcmc, "climb")
    mcmc.run(*arguments, settings={"sampler.warm_start": "gone.h5"})
    assert mcmc.json("status", "run.h5")["state"] == "converged"


def test_what_format_1_got_wrong_is_not_carried_on(mcmc):
    """It took the parameter `lp` for the log density, and gave log(y) no Jacobian."""
    (config, *output), committed = unpack(mcmc, "logged")
    assert mcmc.json("summary", "run.h5")["log_evidence"]["value"] is None
    assert "jacobian=no" in mcmc.run(config, *output, expect=2).stderr
    mcmc.write("fit.ini", config.read_text().replace("(lp, 1)", "(lp, 1, jacobian=no)"))
    mcmc.run("fit.ini", *output, settings={"stop.ess": 2000})
    assert_kept(mcmc, committed)
    evidence = mcmc.json("summary", "run.h5")["log_evidence"]
    exact = stats.multivariate_normal.logpdf(np.log([1.5, 2.5]), cov=np.eye(2) + 1)
    assert evidence["value"] == pytest.approx(exact, abs=4 * evidence["error"])


def test_a_changed_likelihood_is_caught_in_format_1(mcmc):
    arguments, _ = unpack(mcmc, "default")
    mcmc.environment["PACED_OFFSET"] = "0.02"
    assert "likelihood has changed" in mcmc.run(*arguments, expect=2).stderr


def test_an_inherited_run_can_be_stopped_to_the_same_bits(mcmc):
    arguments, _ = unpack(mcmc, "killed")
    mcmc.run(*arguments)
    shutil.move(mcmc.folder / "run.h5", mcmc.folder / "whole.h5")
    unpack(mcmc, "killed")
    command = mcmc.command(*arguments, settings={"run.checkpoint_every": "0.02s"})
    for sampling in False, True:
        job = Job(command, mcmc.folder, mcmc.environment | {"PACED_SECONDS": "2e-3"})

        def has_got_there(sampling=sampling, job=job):
            assert job.alive
            record = read_slots(mcmc.folder / "run.h5")[-1]["record"]
            return "inheritances" in record and (record["phase"] == "sampling") == sampling

        wait_until(has_got_there, pause=0.01)
        job.kill()
    mcmc.run(*arguments)
    assert_same_draws(mcmc.folder / "run.h5", mcmc.folder / "whole.h5")


def disown(path):
    """Makes a closed file look as if another build had written it."""
    slot, content = read_slots(path)[-1], bytearray(path.read_bytes())
    start, end = slot["address"], slot["address"] + slot["size"]
    content[start + re.search(rb"[0-9a-f]{64}", content[start:end]).start() + 32] ^= 0x40
    content[start + 8 : start + 16] = zlib.crc32(content[start + 16 : end]).to_bytes(8, "little")
    path.write_bytes(content)


def test_a_repeated_warm_up_spares_the_inherited_draws(model):
    """Metropolis warms up again when its goal is far out of reach."""
    model.run(settings={"stop.max_draws": 20}, expect=3)
    before = read_draws(model.output)["posterior/a"]
    disown(model.output)
    assert "tuned again" not in model.run(settings={"stop.max_draws": 20}, expect=3).stderr
    log = model.run(settings={"stop.max_draws": 150000, "stop.ess": 1e7}, expect=3).stderr
    assert "tuned again" in log and "become warm-up" in log
    after = read_draws(model.output)["posterior/a"]
    assert np.array_equal(after[:, :20], before) and after.std() == pytest.approx(1, abs=0.1)


def test_the_stamp_covers_all_that_is_packed(finished):
    source, listing = finished.mcmc.root / "src", (finished.mcmc.build / "src/stamp.sha256").read_bytes()
    assert hashlib.sha256(listing).hexdigest().encode() in finished.output.read_bytes()
    stamped = {name: digest for digest, name in map(str.split, listing.decode().splitlines())}

    # All that the packing code includes, and the code behind those headers.
    pending = {"run/checkpoint.c"}
    reached = set()
    while pending:
        reached.add(name := pending.pop())
        content = (source / name).read_bytes()
        assert stamped.get(name) == hashlib.sha256(content).hexdigest(), f"{name} could change without the stamp"
        headers = re.findall(r'#include "(\w+/.*)\.h"', content.decode())
        pending |= {
            stem + end for stem in headers for end in (".h", ".c") if (source / (stem + end)).exists()
        } - reached
    kernels = {path for path in source.rglob("*.c") if re.search(r"const (Kernel|Method)Type \w+ =", path.read_text())}
    assert kernels and {str(path.relative_to(source)) for path in kernels} <= stamped.keys()
