"""Text chains that are not plain Metropolis chains of the posterior."""

import numpy as np
import pytest
from text_chains import autoregression, save_chains

YAML = "params:\n  x:\n    prior:\n      min: -50\n      max: 50\nsampler:\n  {}\n"


def save(mcmc, name, columns, header=""):
    np.savetxt(mcmc.folder / name, np.column_stack(np.broadcast_arrays(*columns)), header=header)


@pytest.mark.parametrize(
    ("file", "text", "sd"),
    [
        ("hot.updated.yaml", YAML.format("mcmc:\n    burn_in: 0\n    temperature: 9"), 1),
        ("hot.properties.ini", "temperature = 9.0\n", 1),
        ("hot.updated.yaml", YAML.format("mcmc:\n    temperature: 9") + "post:\n  suffix: cooled\n", 3),
        ("hot.updated.yaml", YAML.format("mcmc:\n    temperature: 1") + "theory:\n  gas:\n    temperature: 9\n", 3),
    ],
)
def test_a_tempered_chain_is_cooled(mcmc, file, text, sd):
    x = np.random.default_rng(1).normal(0, 3, 8000)
    save(mcmc, "hot.1.txt", [1, 5 + x**2 / 18, x], "weight minuslogpost x")
    mcmc.write(file, text)
    found = mcmc.json("summary", "hot")
    assert found["parameters"]["x"]["sd"] == pytest.approx(sd, rel=0.05)
    assert found["best_lp"] == pytest.approx(-45 if sd == 1 else -5, abs=0.01)


def test_an_export_onto_its_own_root_is_not_cooled_again(mcmc):
    x = np.random.default_rng(1).normal(0, 3, 2000)
    save(mcmc, "hot.1.txt", [1, 5 + x**2 / 18, x], "weight minuslogpost x")
    mcmc.write("hot.updated.yaml", YAML.format("mcmc:\n    temperature: 9"))
    mcmc.run("export", "hot", "--format", "getdist", "-o", "hot", "--overwrite")
    assert mcmc.json("summary", "hot")["parameters"]["x"]["sd"] == pytest.approx(1, rel=0.1)


def save_nested(mcmc, live):
    """The dead points of an ideal run on a standard normal in two dimensions, in a disc of radius 10."""
    random = np.random.default_rng(2)
    volumes = np.exp(-np.arange(1, 12 * live) / live)
    radii, angles = 10 * np.sqrt(volumes), random.uniform(0, 2 * np.pi, len(volumes))
    weights = volumes * np.exp(-(radii**2) / 2)
    save(mcmc, "nest.txt", [weights / weights.sum(), radii**2 / 2, radii * np.cos(angles), radii * np.sin(angles)])
    mcmc.write("nest.paramnames", "x\ny\n")
    return weights.sum() ** 2 / (weights**2).sum()


@pytest.mark.parametrize("properties", ["sampler=nested\n", ""])
def test_nested_samples_have_no_burn_in_and_no_rhat(mcmc, properties):
    kish = save_nested(mcmc, 500)
    mcmc.write("nest.properties.ini", properties)
    found = mcmc.json("summary", "nest", "--burn-in", "0.4")
    x = found["parameters"]["x"]
    assert x["sd"] == pytest.approx(1, abs=0.06)
    assert (x["rhat"], x["ess_bulk"], found["converged"]) == (None, pytest.approx(kish), True)
    assert "Burn-in and R-hat do not apply" in " ".join(found["notes"])
    mcmc.run("export", "nest", "--format", "getdist", "-o", "copy")
    assert mcmc.json("diagnose", "copy")["verdict"]["trusted"]
    mcmc.run("report", "nest", "-o", "nest.html")


def test_too_few_nested_samples_are_not_trusted(mcmc):
    save_nested(mcmc, 20)
    (finding,) = mcmc.json("diagnose", "nest")["verdict"]["findings"]
    assert "more live points" in finding["advice"]


@pytest.mark.parametrize(("header", "words"), [("", "does not look like the weight"), ("w0 wa h", "`w0`")])
def test_plain_draws_do_not_lose_two_parameters(mcmc, header, words):
    save(mcmc, "draws.txt", np.random.default_rng(3).normal(7, 1, (3, 500)), header)
    assert words in mcmc.run("summary", "draws", expect=2).stderr


@pytest.mark.parametrize("fault", ["copies", "far start"])
def test_summary_judges_text_chains_as_diagnose_does(mcmc, fault):
    x = autoregression(np.random.default_rng(4), (3, 2000), 0)
    if fault == "copies":
        x[1:] = x[0]
    else:
        x[0, :3] = 1000
    root = save_chains(mcmc, {"x": x})
    assert not mcmc.json("diagnose", root)["verdict"]["trusted"]
    assert not mcmc.json("summary", root)["converged"]
