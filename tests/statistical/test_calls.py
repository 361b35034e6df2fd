"""Likelihood calls for each effective draw, warm-up included, against budgets.

Run with -s to see the figures. $MCMC_EFFORT multiplies the seeds, and above 1 adds the targets that are slow to fit.
"""

import math
import os

import pytest
from awkward import AWKWARD
from scipy import stats

EFFORT = float(os.environ.get("MCMC_EFFORT", "1"))
SEEDS = range(1, round(3 * EFFORT) + 1)
MOST_CREDIT = 1500  # effective draws: sampling far past the goal of 1000 must not dilute the cost of the warm-up
WRONG_AT = 5  # standard errors

# For the geometric mean over seeds, with room for three unlucky ones. Lower a budget when the method gets cheaper.
BUDGETS = {
    "normal6": 2.6,
    "normal27": 5,
    "normal50": 9.5,
    "jitter": 6,
    "rough": 11,
    "steps": 10,
    "wall": 15,
    "student": 5.5,
    "cauchy": 4.5,
    "ring": 14,
    "wide": 45,
}
SLOW_BUDGETS = {"pendulums": 45, "bananas": 16}
# Where a surrogate leaves rare large weights, whose plain mean would fall short.
LOG_EVIDENCES = {"wide": 56 * math.log(math.sqrt(2 * math.pi) / 60)}


@pytest.mark.parametrize(("target", "budget"), (BUDGETS | SLOW_BUDGETS if EFFORT > 1 else BUDGETS).items())
def test_an_effective_draw_is_within_its_budget_of_calls(mcmc, target, budget):
    mcmc.write("fit.ini", AWKWARD[target].config())
    costs = []
    for seed in SEEDS:
        mcmc.run("fit.ini", "--overwrite", settings={"run.seed": seed}, timeout=600)
        # Calls saved by a wrong answer are no saving.
        assert AWKWARD[target].worst_error(mcmc.folder / "fit.h5") < WRONG_AT, f"seed {seed}"
        if target in LOG_EVIDENCES:
            evidence = mcmc.json("summary", "fit.h5")["log_evidence"]
            assert abs(evidence["value"] - LOG_EVIDENCES[target]) < WRONG_AT * evidence["error"], f"seed {seed}"
        status = mcmc.json("status", "fit.h5")
        costs.append(status["calls"] / min(status["ess"], MOST_CREDIT))
    cost = stats.gmean(costs)
    print(f"{target}: {cost:.1f} calls a draw, of {budget} allowed; by seed, {' '.join(f'{c:.1f}' for c in costs)}")
    assert cost <= budget


def test_a_wide_fit_does_not_settle_for_a_quadratic_that_misses_a_mild_bend(mcmc):
    """Its chains would look quick, and then stick at the tips of the bends."""
    mcmc.write(
        "like.c",
        """
        double mcmc_loglike(void *state, const double *x, double *derived) {
            double sum = 0;
            for (int i = 0; i < 50; i++) {
                const double z = x[i] - (i >= 3 && i < 6 ? 0.25 * (x[i - 3] * x[i - 3] - 1) : 0);
                sum -= z * z / 2;
            }
            return sum;
        }
        """,
    )
    mcmc.write("fit.ini", "[params]\nx[50] = uniform(-50, 50)\n[plugin]\nfile = like.c\n")
    for seed in SEEDS:
        mcmc.run("fit.ini", "--overwrite", settings={"run.seed": seed}, timeout=600)
        status = mcmc.json("status", "fit.h5")
        assert status["chains"] * status["draws"] < 4 * status["ess"], f"seed {seed}"
