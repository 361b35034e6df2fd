"""How the benchmarks set up Cobaya and emcee, and count effective draws. Imports wait, since some runs are timed."""

from typing import Any

import numpy as np

COBAYA_BURN_IN, EMCEE_BURN_IN = 0.3, 0.2


def bulk_ess(draws: Any) -> Any:
    """For each parameter, of draws indexed by chain, draw and parameter."""
    import arviz

    return np.array([arviz.ess(column, method="bulk") for column in np.moveaxis(draws, 2, 0)])


def cobaya_parameter(bounds: Any, mean: float, sd: float) -> dict[str, Any]:
    return {"prior": list(bounds), "ref": {"dist": "norm", "loc": mean, "scale": sd / 10}, "proposal": sd / 2}


def start_ensemble(log_density: Any, means: Any, sds: Any, walkers: int, vectorize: bool = False) -> tuple[Any, Any]:
    """emcee with the differential-evolution moves of its manual, and starting points in a small ball."""
    import emcee

    moves = [(emcee.moves.DEMove(), 0.8), (emcee.moves.DESnookerMove(), 0.2)]
    sampler = emcee.EnsembleSampler(walkers, len(means), log_density, moves=moves, vectorize=vectorize)
    return sampler, means + sds / 10 * np.random.randn(walkers, len(means))
