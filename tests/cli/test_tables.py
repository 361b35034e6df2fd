"""summary by names and of several runs, and the labels of runs and of what a plugin derives."""

import csv
import re

import h5py
import pytest
from figures import texts

CONFIG = r"""
    [run]
    seed = 1
    [params]
    a = normal(5, 1, label="\alpha")
    b[3] = normal([1, 2, 3], 0.1)
    [derived]
    twice = 2 * a
    [likelihood]
    log_density = 0
"""


@pytest.fixture
def runs(mcmc):
    mcmc.write("fit.ini", CONFIG)
    for folder, settings in (("one", {}), ("two", {"params.m": "exponential(1)", "params.a": "normal(-5, 1)"})):
        (mcmc.folder / folder).mkdir()
        mcmc.run("fit.ini", "-o", f"{folder}/fit.h5", settings=settings)
    return "one/fit.h5", "two/fit.h5"


def cells(latex):
    return [[cell.strip() for cell in line[:-2].split("&")] for line in latex.splitlines() if line.endswith("\\\\")]


def test_names_choose_the_rows_and_change_no_figure(mcmc, runs):
    whole = mcmc.json("summary", runs[0])
    some = mcmc.json("summary", runs[0], "twice", "b[2]", "a", "b")
    names = ["twice", "b[2]", "a", "b[1]", "b[3]"]
    assert list(some["parameters"]) == some["correlation"]["names"] == names
    assert some["parameters"] == {name: whole["parameters"][name] for name in names}
    assert some["correlation"]["matrix"][0][2] == pytest.approx(1)
    assert "b[1]" not in mcmc.run("summary", runs[0], "a").stdout
    assert "did you mean 'twice'" in mcmc.run("summary", runs[0], "twise", expect=2).stderr


def test_text_chains_are_chosen_from_too(mcmc, runs):
    mcmc.run("export", runs[0], "--format", "getdist", "-o", "chains")
    whole, some = mcmc.json("summary", "chains"), mcmc.json("summary", "chains", "twice")
    assert some["parameters"] == {"twice": whole["parameters"]["twice"]} and some["converged"] == whole["converged"]


def test_runs_stand_side_by_side(mcmc, runs):
    alone = [{row[0]: row[1] for row in cells(mcmc.run("summary", run, "--latex").stdout)} for run in runs]
    table = cells(mcmc.run("summary", *runs, "m", "a", "--latex", "--legend", r"$\Lambda$ 5% $\input{x}$").stdout)
    assert table[0] == ["", r"$\Lambda$ 5\% \$\textbackslash{}input\{x\}\$", "two/fit"]
    assert table[2:] == [["m", "", alone[1]["m"]], [r"$\alpha$", alone[0][r"$\alpha$"], alone[1]["a"]]]
    wide = mcmc.run("summary", *runs, "--latex", "--level", "68,95").stdout
    assert "{lcccc}" in wide and [row[0] for row in cells(wide)[-2:]] == ["m", "twice"]

    text = mcmc.run("summary", *runs).stdout
    assert re.search(r"one/fit +two/fit\n", text) and re.search(r"\nm +< 1\.\d+\n", text)
    assert re.search(r"\na +[45]\.\d+ \[.*\] +-[45]\.\d+ \[", text)
    rows = list(csv.DictReader(mcmc.run("summary", *runs, "m", "a", "--csv").stdout.splitlines()))
    assert [(row["run"], row["name"]) for row in rows] == [("one/fit", "a"), ("two/fit", "m"), ("two/fit", "a")]
    both = mcmc.json("summary", *runs, "m")["runs"]
    assert [(run["run"], list(run["parameters"])) for run in both] == [("one/fit", []), ("two/fit", ["m"])]


def test_runs_of_one_name_get_distinct_legends(mcmc, runs):
    mcmc.run("plot", "marginal", *runs, "a", "-o", "a.svg")
    assert {"one/fit", "two/fit"} <= set(texts(mcmc.folder / "a.svg"))


def test_what_a_plugin_derives_has_labels(mcmc):
    mcmc.write("model.py", "def loglike(a):\n    return 0.0, {'age': a, 'plain': a, 'd': [a, -a]}\n")
    plugin = "[run]\nseed = 1\n[params]\na = normal(0, 1)\n[plugin]\nfile = model.py\nderived = "
    mcmc.write("fit.ini", plugin + r'''age, label="$t_{0, \rm age}$", plain, d[2] label = "D[z]"''')
    mcmc.run("fit.ini")
    with h5py.File(mcmc.folder / "fit.h5") as file:
        labels = [file["posterior"][name].attrs.get("label") for name in ("age", "plain", "d")]
    assert labels == [r"t_{0, \rm age}", None, "D[z]"]
    assert r"$t_{0, \rm age}$ &" in mcmc.run("summary", "fit.h5", "--latex").stdout
    mcmc.write("bad.ini", plugin + "age, label=t")
    assert "in quotes" in mcmc.run("bad.ini", expect=2).stderr
