"""Runs the tutorial's commands as they are printed, and checks what it says of them."""

import re
import shlex

import numpy as np
import pytest

NOT_CONVERGED = ("steps.ini", "far_start.ini", "two.h5")


def test_the_tutorial_is_true(mcmc):
    (mcmc.folder / "configs").symlink_to(mcmc.root / "configs")
    blocks = re.findall(r"```sh\n(.*?)```", (mcmc.root / "docs/tutorial.md").read_text(), re.DOTALL)
    for line in "".join(blocks).replace("\\\n", "").splitlines():
        words = shlex.split(re.sub(r"\.(png|pdf)\b", ".svg", line))[1:]
        gives_up = words[0].endswith(".ini") and any(name in line for name in NOT_CONVERGED)
        mcmc.run(*words, expect=3 if gives_up else 0)

    def figures(run, name="x"):
        return mcmc.json("summary", f"{run}.h5")["parameters"][name]

    coin = figures("coin", "p")
    assert coin["mean"] == pytest.approx(2 / 3, abs=4 * coin["mcse"])
    assert figures("right")["ess_bulk"] > 4 * max(figures("small")["ess_bulk"], figures("large")["ess_bulk"])
    burnt = figures("far_start")
    assert burnt["sd"] == pytest.approx(1, abs=4 / np.sqrt(2 * burnt["ess_bulk"]))
    assert figures("unburnt")["sd"] > 3
    assert "The burn-in is too short" in mcmc.run("diagnose", "unburnt.h5").stdout
    one, both = figures("one"), figures("both")
    assert one["mean"] == pytest.approx(-2.99, abs=0.03)
    assert figures("two")["rhat"] == pytest.approx(1.8, abs=0.1)
    assert both["mean"] == pytest.approx(0, abs=4 * both["mcse"])
    assert figures("line", "slope")["sd"] > 3 * figures("promised", "slope")["sd"]
    loser = mcmc.json("compare", "line.h5", "promised.h5", "--loo")["runs"][1]
    assert loser["run"] == "promised.h5" and loser["elpd_diff"]["value"] < -4 * loser["elpd_diff"]["error"]
