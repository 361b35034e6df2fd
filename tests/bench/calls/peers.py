"""Each peer, run until it has `goal` effective draws or meets its own stopping rule.

The chain samplers start at the answer and know its widths. The others start from the priors, as mcmc-mpi does.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from calls.cases import Case
from chains import COBAYA_BURN_IN, EMCEE_BURN_IN, bulk_ess, cobaya_parameter, start_ensemble

AUTOCORRELATION_TIMES = 50  # the length that emcee's manual asks for
FAR = 1e6  # widths from the answer: Cobaya needs finite bounds


@dataclass
class Job:
    case: Case
    means: Any
    sds: Any
    goal: int
    seed: int


# Each returns draws indexed by chain, draw and parameter with None, or a row for each point with its weight.
Sample = tuple[Any, Any]


def cobaya(job: Job) -> Sample:
    """One chain, so that learning the proposal and burning in are paid for once. It stops at R-1 < 0.01."""
    from cobaya import run

    names = [f"x{i}" for i in range(job.case.prior.dim)]
    bounds = np.clip(job.case.prior.bounds.T, job.means - FAR * job.sds, job.means + FAR * job.sds).T

    def log_density(**values: float) -> float:
        point = np.array([[values[name] for name in names]])
        return float((job.case.prior.logpdf(point) + job.case.loglike(point))[0])

    info = {
        "params": dict(zip(names, map(cobaya_parameter, bounds, job.means, job.sds), strict=True)),
        "likelihood": {"case": {"external": log_density, "input_params": names}},
        "sampler": {"mcmc": {"seed": job.seed, "measure_speeds": False, "learn_every": "150d"}},
        "debug": 40,  # errors only
    }
    table = run(info, no_mpi=True)[1].products()["sample"].data
    chain = np.repeat(table[names].to_numpy(float), table["weight"].to_numpy(int), axis=0)
    return chain[None, int(COBAYA_BURN_IN * len(chain)) :], None


def emcee(job: Job) -> Sample:
    def log_density(points: Any) -> Any:
        values = job.case.prior.logpdf(points)
        inside = np.isfinite(values)
        values[inside] += job.case.loglike(points[inside])
        return values

    walkers = max(16, 4 * job.case.prior.dim)
    sampler, state = start_ensemble(log_density, job.means, job.sds, walkers, vectorize=True)
    while True:
        state = sampler.run_mcmc(state, max(500, sampler.iteration // 10))
        draws = sampler.get_chain(discard=int(EMCEE_BURN_IN * sampler.iteration)).swapaxes(0, 1)
        if bulk_ess(draws).min() >= max(job.goal, (1 - EMCEE_BURN_IN) * AUTOCORRELATION_TIMES * walkers):
            return draws, None


def nautilus(job: Job) -> Sample:
    """Exploration is dropped, as its manual advises for results that will be published."""
    from nautilus import Sampler

    prior = job.case.prior
    sampler = Sampler(prior.from_cube, job.case.loglike, n_dim=prior.dim, vectorized=True, seed=job.seed)
    sampler.run(n_eff=job.goal, discard_exploration=True)
    points, log_weights, _ = sampler.posterior()
    return points, np.exp(log_weights)


def pocomc(job: Job) -> Sample:
    """Its defaults, without the further calls that it would make for the evidence."""
    from pocomc import Sampler

    sampler = Sampler(job.case.prior, job.case.loglike, vectorize=True, random_state=job.seed)
    sampler.run(n_total=job.goal, n_evidence=0, progress=False)
    points, weights, *_ = sampler.posterior()
    return points, weights


PEERS = {"cobaya": cobaya, "emcee": emcee, "nautilus": nautilus, "pocomc": pocomc}
NEED_PROPER_PRIORS = {"nautilus", "pocomc"}
