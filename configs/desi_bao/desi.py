"""desi.c in Python. The distances are DESI DR2's (DESI Collaboration, arXiv:2503.14738), over the sound horizon r_d."""

from math import exp, log1p, sqrt

NEAR_Z, NEAR_DV, NEAR_ERROR = 0.295, 7.942, 0.075
TRACERS = [  # z, D_M and its error, D_H and its error, their correlation
    (0.510, 13.588, 0.167, 21.863, 0.425, -0.459),
    (0.706, 17.351, 0.177, 19.455, 0.330, -0.404),
    (0.934, 21.576, 0.152, 17.641, 0.193, -0.416),
    (1.321, 27.601, 0.318, 14.176, 0.221, -0.434),
    (1.484, 30.512, 0.760, 12.817, 0.516, -0.500),
    (2.330, 38.988, 0.531, 8.632, 0.101, -0.431),
]


def loglike(omega_m: float, h_rd: float, w0: float, wa: float) -> float:
    def hubble_distance(z: float) -> float:
        dark_energy = exp(3 * (1 + w0 + wa) * log1p(z) - 3 * wa * z / (1 + z))
        return 2997.92458 / h_rd / sqrt(omega_m * (1 + z) ** 3 + (1 - omega_m) * dark_energy)

    def comoving_step(start: float, end: float) -> float:
        """Three-point Gauss-Legendre quadrature."""
        middle, half = (start + end) / 2, (end - start) / 2
        sides = hubble_distance(middle - sqrt(0.6) * half) + hubble_distance(middle + sqrt(0.6) * half)
        return half * (5 * sides + 8 * hubble_distance(middle)) / 9

    reached, comoving = NEAR_Z, comoving_step(0, NEAR_Z)
    dv: float = (NEAR_Z * comoving**2 * hubble_distance(NEAR_Z)) ** (1 / 3)
    chi2 = ((dv - NEAR_DV) / NEAR_ERROR) ** 2
    for z, dm, dm_error, dh, dh_error, r in TRACERS:
        reached, comoving = z, comoving + comoving_step(reached, z)
        a, b = (comoving - dm) / dm_error, (hubble_distance(z) - dh) / dh_error
        chi2 += (a * a - 2 * r * a * b + b * b) / (1 - r * r)
    return -chi2 / 2
