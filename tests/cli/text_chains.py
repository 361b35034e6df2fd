"""Made-up draws, saved as GetDist text chains."""

import numpy as np
from scipy.signal import lfilter


def autoregression(rng, shape, rho):
    """Standard normal draws along the last axis, stationary from the first."""
    noise = rng.normal(size=shape)
    noise[..., 1:] *= np.sqrt(1 - rho**2)
    return lfilter([1], [1, -rho], noise)


def save_chains(mcmc, draws, root="chains", weights=None, ranges=None, minus_lp=None):
    """`draws` maps each line of the .paramnames to an array for each chain."""
    for chain, columns in enumerate(zip(*draws.values(), strict=True)):
        count = len(columns[0])
        weight = np.ones(count) if weights is None else weights[chain]
        density = np.zeros(count) if minus_lp is None else minus_lp[chain]
        np.savetxt(mcmc.folder / f"{root}_{chain + 1}.txt", np.column_stack([weight, density, *columns]), fmt="%.17g")
    (mcmc.folder / f"{root}.paramnames").write_text("".join(f"{name}\n" for name in draws))
    if ranges:
        mcmc.write(f"{root}.ranges", ranges)
    return root
