"""A model of two normals whose answer is known, and checks against it."""

import math

import pytest
from scipy import stats

NORMAL = {"a": "normal(0, 1)", "b": "normal(0, 1)"}
NORMAL_EVIDENCE = stats.norm(0, math.sqrt(2)).logpdf([1, -2]).sum() + math.log(2 * math.pi)
QUICK = {"seed": 1, "ess": 200, "progress": False}


def by_name(a, b):
    return -((a - 1) ** 2 + (b + 2) ** 2) / 2


def check_mean(draws, mean, sd, ess=1000):
    assert draws.mean(axis=(0, 1)) == pytest.approx(mean, abs=4 * sd / math.sqrt(ess))


def check_normal(run):
    assert run.converged
    check_mean(run.draws["a"], 0.5, 0.5**0.5)
    check_mean(run.draws["b"], -1, 0.5**0.5)
    check_evidence(run, NORMAL_EVIDENCE)


def check_evidence(run, exact):
    value, error = run.log_evidence
    assert error < 0.05 and value == pytest.approx(exact, abs=4 * error)
