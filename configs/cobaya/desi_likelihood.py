"""A Cobaya likelihood, as a user would already have it. It knows nothing of mcmc-mpi."""

from typing import Any

import numpy as np
from cobaya.likelihood import Likelihood


class Distances(Likelihood):  # type: ignore[misc]
    def initialize(self) -> None:
        self.table = np.genfromtxt("desi_distances.txt", dtype=None, names="z,value,kind", encoding="utf-8")
        self.precision = np.linalg.inv(np.loadtxt("desi_covariance.txt"))

    def get_requirements(self) -> Any:
        return {"comoving_radial_distance": {"z": self.table["z"]}, "Hubble": {"z": self.table["z"]}, "rdrag": None}

    def logp(self, **_: Any) -> float:
        z, kind = self.table["z"], self.table["kind"]
        dm = self.provider.get_comoving_radial_distance(z)
        dh = 1 / self.provider.get_Hubble(z, units="1/Mpc")
        distances = np.select([kind == "DM", kind == "DH"], [dm, dh], np.cbrt(z * dm**2 * dh))
        residual = distances / self.provider.get_param("rdrag") - self.table["value"]
        return float(-residual @ self.precision @ residual / 2)
