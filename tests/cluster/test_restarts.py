"""What a restart accepts, and what it refuses."""

import shutil

import h5py
import numpy as np
import pytest
from cluster import KERNELS, assert_same_draws, compile_library, read_draws

FORMULA = """
[run]
seed = 2
[data]
points = points.csv
[params]
slope = normal(0, 10)
[likelihood]
y = normal(slope * x, 1)
"""


def assert_refused(model, *words, arguments=(), **options):
    before = model.output.read_bytes()
    message = model.run(*arguments, expect=2, **options).stderr
    assert message.count("mcmc-mpi:") == 1 and all(word in message for word in words), message
    assert model.output.read_bytes() == before and model.leftovers() == []


def test_a_finished_run_is_left_as_it_is(finished):
    before = finished.output.stat()
    finished.run(ranks=2)
    finished.run(settings={"stop.ess": 50})
    after = finished.output.stat()
    assert (before.st_ino, before.st_mtime_ns) == (after.st_ino, after.st_mtime_ns)


@pytest.mark.parametrize("method", KERNELS)
def test_a_stricter_stop_extends_a_finished_run(finished, reference):
    finished.run(ranks=2, settings={"stop.ess": 6000})
    short, long = read_draws(reference.path)["posterior/b"], read_draws(finished.output)["posterior/b"]
    assert long.shape[1] > short.shape[1] and np.array_equal(long[:, : short.shape[1]], short)
    status = finished.status()
    assert status["state"] == "converged" and status["ess"] >= 6000


def test_a_run_that_gave_up_goes_on_with_more_draws(model):
    model.run(settings={"stop.max_draws": 60}, expect=3)
    assert model.status()["state"] == "not_converged"
    assert read_draws(model.output)["posterior/a"].shape == (6, 60)
    model.run()
    assert model.status()["state"] == "converged"


@pytest.mark.parametrize(
    "key, value, word",
    [
        ("params.a", "normal(0, 11)", "[params] a"),
        ("derived.total", "a - b[1]", "total"),
        ("derived.extra", "2 * a", "extra"),
        ("prior.require", "a < 5", "require"),
        ("likelihood.log_density", "-a^2", "log_density"),
        ("run.thin", 2, "thin"),
        ("run.seed", 6, "seed"),
        ("run.chains", 7, "chains"),
        ("sampler.method", "fitted", "method"),
    ],
)
def test_a_change_is_refused_by_name(finished, key, value, word):
    assert_refused(finished, word, "warm_start", settings={key: value})


def test_the_advice_of_a_refusal_can_be_followed(mcmc):
    mcmc.write("models/fit.ini", FORMULA)
    mcmc.write("models/points.csv", "x,y\n1,2.1\n2,3.9\n")
    variant = {"params.slope": "normal(0, 5)"}
    mcmc.run("models/fit.ini", settings={"stop.max_time": "1ms"}, expect=75)
    assert "warm_start" not in mcmc.run("models/fit.ini", settings=variant, expect=2).stderr
    mcmc.run("models/fit.ini")
    line = mcmc.run("models/fit.ini", settings=variant, expect=2).stderr.split("`")[1]
    mcmc.run("models/fit.ini", "-o", "new.h5", "--set", f"sampler.{line}", settings=variant)


def test_changed_data_are_refused_but_resaved_data_are_not(model):
    model.config.write_text(FORMULA)
    model.mcmc.write("points.csv", "x,y\n1,2.1\n2,3.9\n")
    model.run()
    model.mcmc.write("points.csv", "note;y;x\r\nfirst;2,10;1\r\nsecond;3,90;2\r\n")
    model.run()
    model.mcmc.write("points.csv", "x,y\n1,2.1\n2,3.8\n")
    assert_refused(model, "y", "changed")


def test_a_likelihood_that_changed_behind_its_name_is_caught(finished):
    finished.mcmc.environment["PACED_OFFSET"] = "0.02"
    assert_refused(finished, "likelihood has changed", ranks=2)
    finished.mcmc.environment["PACED_OFFSET"] = "0.005"
    finished.run()


@pytest.mark.parametrize("cut", ["a < -2.5", "b > 2.5", "a - b > 3.5", "a * a + b * b > 11"])
def test_an_edit_to_any_tail_is_caught_in_a_finished_run(mcmc, cut):
    mcmc.write("fit.ini", "[run]\nseed = 1\n[params]\na = normal(0, 9)\nb = normal(0, 9)\n[plugin]\nfile = like.c\n")
    code = """double mcmc_loglike(void *state, const double *theta, double *derived)
        { double a = theta[0], b = theta[1]; return -0.5 * (a * a + b * b) - (%s); }"""
    mcmc.write("like.c", code % "0")
    mcmc.run("fit.ini")
    mcmc.write("like.c", code % cut)
    assert "likelihood has changed" in mcmc.run("fit.ini", expect=2).stderr


def test_a_cut_that_was_lifted_is_caught(mcmc):
    mcmc.write("fit.ini", "[run]\nseed = 1\n[params]\na = normal(0, 9)\nb = normal(0, 9)\n[plugin]\nfile = like.c\n")
    code = """double mcmc_loglike(void *state, const double *theta, double *derived)
        { double a = theta[0], b = theta[1]; return a < %s ? -1.0 / 0 : -0.5 * (a * a + b * b); }"""
    mcmc.write("like.c", code % "-1.5")
    mcmc.run("fit.ini")
    mcmc.run("fit.ini")
    mcmc.run("reweight", "fit.h5", "fit.ini", "-o", "same.h5", expect=0)
    mcmc.write("like.c", code % "-99")
    assert "now allows it" in mcmc.run("fit.ini", expect=2).stderr
    for run in "fit.h5", "same.h5":
        assert "has no draws" in mcmc.run("reweight", run, "fit.ini", "-o", "new.h5", expect=2).stderr


def test_a_lifted_cut_is_caught_however_far_from_the_draws(mcmc):
    mcmc.write("fit.ini", "[run]\nseed = 1\n[params]\na = uniform(-10, 10)\n[plugin]\nfile = like.c\n")
    code = """double mcmc_loglike(void *state, const double *theta, double *derived)
        { double a = theta[0], gap = (a < 0 ? -a : a) - 4; return a < %s ? -1.0 / 0 : -1e4 * gap * gap; }"""
    mcmc.write("like.c", code % "0")
    mcmc.run("fit.ini")
    mcmc.run("fit.ini")
    mcmc.write("like.c", code % "-99")
    assert "now allows it" in mcmc.run("fit.ini", expect=2).stderr


def test_reformatting_moving_and_rebuilding_are_no_change(model, reference):
    model.start(rate=reference.calls / 10, settings={"stop.max_time": "0.7s"}).finish(expect=75)
    moved = model.folder / "else where"
    moved.mkdir()
    shutil.move(model.output, moved)
    compile_library("paced.c", moved / "paced.so", "-O0", "-g")
    text = model.config.read_text().replace("normal(0, 10)", "normal( 0.0,1e1 )  # wide").replace(" = ", "=")
    sections = text.replace("[params]", "[PARAMS]").split("\n\n")
    (moved / "other.ini").write_text("\ufeff; again\n" + "\n\n".join(reversed(sections)), newline="\r\n")
    model.mcmc.run(moved / "other.ini", "-o", moved / "run.h5")
    assert_same_draws(moved / "run.h5", reference.path)


def test_the_seed_and_the_chains_are_read_back(model):
    model.config.write_text(model.config.read_text().replace("seed = 5\nchains = 6", ""))
    model.start(ranks=3, rate=2000, settings={"stop.max_time": "1s"}).finish(expect=75)
    status = model.status()
    model.run()
    model.run("-o", "whole.h5", settings={"run.seed": status["seed"], "run.chains": status["chains"]})
    assert_same_draws(model.output, model.folder / "whole.h5")


def test_only_overwrite_discards(finished, reference):
    finished.run("--overwrite", settings={"params.a": "nromal(0, 1)"}, expect=2)
    assert_same_draws(finished.output, reference.path)
    finished.run("--overwrite", settings={"run.seed": 6})
    assert finished.status()["seed"] == 6


# `fitted` skips its climbs, but still trains and probes a surrogate: 0.44 to 0.54 of a cold start's calls, by seed.
@pytest.mark.parametrize("method, share", [("metropolis", 1 / 2), ("fitted", 2 / 3)])
def test_a_warm_start_skips_much_of_the_warm_up(finished, share):
    variant = {"params.a": "normal(0, 5)"}
    finished.run("-o", "cold.h5", settings=variant)
    finished.run("-o", "warm.h5", settings=variant | {"sampler.warm_start": "run.h5"})
    cold, warm = (finished.mcmc.json("status", name)["warmup_calls"] for name in ("cold.h5", "warm.h5"))
    assert warm < share * cold


@pytest.mark.parametrize("dataset", ["posterior/b", "sample_stats/lp", "warmup_posterior/a"])
def test_a_flipped_bit_in_the_draws_is_never_believed(finished, dataset):
    with h5py.File(finished.output, "r+") as file:
        values = file[dataset][()]
        values.view(np.uint64)[3, 7] ^= 1
        file[dataset][...] = values
    words = "draw 7 of chain 3 fails its checksum"
    assert_refused(finished, words)
    assert_refused(finished, words, ranks=2, settings={"stop.ess": 5000})
    readers = [["summary"], ["diagnose"], ["export", "--format", "csv", "-o", "out"]]
    for command, *rest in [["plot", "-o", "trace.svg"]] if "warmup" in dataset else readers:
        kind = ["trace"] if command == "plot" else []
        assert words in finished.mcmc.run(command, *kind, "run.h5", *rest, expect=2).stderr


def cut_short(path):
    path.write_bytes(path.read_bytes()[:-5000])


def zero_the_start(path):
    content = path.read_bytes()
    path.write_bytes(content[:100] + bytes(3000) + content[3100:])


def spoil(dataset):
    def flip_a_bit(path):
        with h5py.File(path, "r+") as file:
            file[dataset][100] ^= 1

    return flip_a_bit


def make_foreign(path):
    with h5py.File(path, "w") as file:
        file["posterior/a"] = np.zeros((2, 5))


def make_newer(path):
    with h5py.File(path, "r+") as file:
        file.attrs["mcmc_mpi_format"] = 99


def drop_a_variable(path):
    with h5py.File(path, "r+") as file:
        del file["posterior/a"]


@pytest.mark.parametrize(
    "harm, words",
    [
        (cut_short, "damaged"),
        (zero_the_start, "damaged"),
        (spoil("run/restart/header"), "damaged"),
        (spoil("run/restart/slot_0"), "damaged"),
        (drop_a_variable, "/posterior/a"),
        (make_foreign, "not an mcmc-mpi run"),
        (lambda path: path.write_text("my thesis\n"), "not an mcmc-mpi run"),
        (lambda path: path.write_text(""), "empty"),
        (make_newer, "format version 99"),
    ],
)
def test_a_damaged_or_foreign_file_gets_a_message(finished, harm, words):
    harm(finished.output)
    assert_refused(finished, words)
    message = finished.mcmc.run("status", "run.h5", expect=2).stderr
    assert words in message and len(message.splitlines()) == 1
