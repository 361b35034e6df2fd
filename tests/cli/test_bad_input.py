"""Configs and data through the real command: untidy files give the same draws, and mistakes one message."""

import h5py
import numpy as np
import pytest

CONFIG = """\
[run]
seed = 1
chains = 8
[stop]
ess = 100
rhat = 1.1
[data]
points = d.csv
[params]
a = normal(0, 10)
[likelihood]
y = normal(a * x, 1)
"""
TABLE = "x,y\n1,2.5\n2,3.75\n3,6.25\n"


def refusal(mcmc, *arguments, **options):
    """The message of a command that must exit 2, say so once, and leave the folder as it was."""
    before = {path: path.stat().st_mtime_ns for path in mcmc.folder.rglob("*")}
    done = mcmc.run(*arguments, expect=2, timeout=60, **options)
    assert {path: path.stat().st_mtime_ns for path in mcmc.folder.rglob("*")} == before
    assert done.stdout == ""
    assert done.stderr.count("mcmc-mpi: ") == 1
    return done.stderr


def draws(mcmc, config, table, ranks=None):
    (mcmc.folder / "fit.ini").write_bytes(config.encode())
    (mcmc.folder / "d.csv").write_bytes(table.encode())
    mcmc.run("fit.ini", "--overwrite", ranks=ranks)
    with h5py.File(mcmc.folder / "fit.h5") as file:
        return file["posterior/a"][:]


@pytest.mark.parametrize(
    "old, new, message",
    [
        ("seed", "sede", "fit.ini:2: unknown key `sede` in [run]; did you mean `seed`?"),
        ("[params]", "[parms]", "fit.ini:9: unknown section [parms]; did you mean `params`?"),
        ("[likelihood]", "a = flat()\n[likelihood]", "fit.ini:11: duplicate `a`"),
        ("chains = 8", "chains = 1e9", "fit.ini:3: chains must be a whole number from 1 to 65536"),
        ("[data]", "[sampler]\nwarm_start = old.h5\n[data]", "fit.ini:8: cannot read old.h5"),
        ("[data]", "[sampler]\ncovariance = a.covmat\n[data]", "fit.ini:8: cannot read a.covmat"),
        ("[data]", "[sampler]\nwarm_start = a\ncovariance = b\n[data]", "fit.ini:8: warm_start and covariance"),
        ("d.csv", "e.csv", "fit.ini:8: cannot read e.csv"),
        ("d.csv", "e.h5:/x", "e.h5"),
        ("3.75", "", "d.csv, line 3: a value is missing in the column `y`"),
        ("3.75", "high", "d.csv, line 3: `high` in the column `y` is not a number"),
        ("3.75", "3,75", "d.csv, line 3: the row's length is 3"),
    ],
)
def test_a_mistake_gets_one_message(mcmc, old, new, message):
    mcmc.write("fit.ini", CONFIG.replace(old, new))
    mcmc.write("d.csv", TABLE.replace(old, new))
    assert message in refusal(mcmc, "fit.ini", ranks=3)


def test_a_mistake_spares_the_run_that_it_would_overwrite(mcmc):
    draws(mcmc, CONFIG, TABLE)
    assert "--set: rhat must be above 1" in refusal(mcmc, "fit.ini", "--overwrite", settings={"stop.rhat": 0.01})
    assert "e.csv" in refusal(mcmc, "fit.ini", "--overwrite", settings={"data.points": "e.csv"})
    assert "fit.h5 is not plain text" in refusal(mcmc, "fit.h5")


def test_overwrite_replaces_only_runs(mcmc):
    draws(mcmc, CONFIG, TABLE)
    with h5py.File(mcmc.folder / "data.h5", "w") as file:
        file["x"] = [1.0, 2.0]
    for output in ("fit.ini", "d.csv", "data.h5"):
        assert f"{output} is not an mcmc-mpi run" in refusal(mcmc, "fit.ini", "--overwrite", "-o", output)
    assert "name is empty" in refusal(mcmc, "fit.ini", "-o", "")
    run = mcmc.folder / "fit.h5"
    for kept in (5000, 0):
        run.write_bytes(run.read_bytes()[:kept])
        mcmc.run("fit.ini", "--overwrite")


def test_a_mistyped_command_is_named(mcmc):
    assert "unknown command `summry`; did you mean `summary`?" in refusal(mcmc, "summry", "fit.h5")
    assert "the choices are check," in refusal(mcmc, "run", "fit.ini")
    for command in ("status", "sample"):
        assert mcmc.run("help", command).stdout == mcmc.run(command, "--help").stdout
    for words in (["--wrong", "--help"], ["fit.ini", "-o", "-h"]):
        assert "--overwrite" in mcmc.run(*words).stdout


def test_a_config_that_cannot_be_read(mcmc):
    assert "cannot read fit.ini: No such file" in refusal(mcmc, "fit.ini", ranks=2)
    assert "it is a folder" in refusal(mcmc, ".")
    (mcmc.folder / "fit.ini").write_text(CONFIG, encoding="utf-16")
    assert "save it as UTF-8" in refusal(mcmc, "fit.ini")


def test_data_in_any_form_give_the_same_draws(mcmc):
    clean = draws(mcmc, CONFIG, TABLE)

    typed = CONFIG.replace("[stop]\ness", "[Stop] # when\n  ESS").replace("a * x", "a * x_m") + f"; {'long ' * 100}\n"
    saved = 'Run 7;;\n\nx (m);y;note\n1;2,5;"a; b"\n;;\n2;3,75;\n3;6,25;NA\n'
    windows = ["\ufeff" + text.replace("\n", "\r\n") for text in (typed, saved)]
    np.testing.assert_array_equal(draws(mcmc, *windows, ranks=3), clean)

    with h5py.File(mcmc.folder / "d.h5", "w") as file:
        file["run/x"] = np.array([1, 2, 3], dtype="int16")
        file["run/y"] = np.array([2.5, 3.75, 6.25], dtype=">f4")
    datasets = CONFIG.replace("points = d.csv", "x = d.h5:/run/x\ny = d.h5:/run/y")
    np.testing.assert_array_equal(draws(mcmc, datasets, "", ranks=2), clean)
