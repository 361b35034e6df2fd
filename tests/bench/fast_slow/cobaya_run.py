"""Samples model.py with Cobaya: cobaya_run.py OUTPUT SEED SETTINGS_AS_JSON. It starts at the truth, with the
conditional widths as its first proposal."""

import json
import sys
from typing import Any

import numpy as np
from cobaya import run
from cobaya.likelihood import Likelihood
from cobaya.theory import Theory

import model


class Slow(Theory):
    params = dict.fromkeys(model.SLOW)
    speed = 1 / model.SLOW_COST

    def calculate(self, state: Any, want_derived: bool = True, **values: float) -> None:
        state["signal"] = model.slow_part([values[name] for name in model.SLOW])

    def get_signal(self) -> Any:
        return self.current_state["signal"]


class Fast(Likelihood):
    params = dict.fromkeys(model.FAST)
    speed = 1 / model.FAST_COST

    def get_requirements(self) -> Any:
        return {"signal": None}

    def logp(self, **values: Any) -> float:
        return model.fast_part(self.provider.get_signal(), [values[name] for name in model.FAST])


def parameters() -> dict[str, Any]:
    priors = model.SLOW | model.FAST
    truth = np.array([prior[0] for prior in priors.values()])
    described = {}
    for (name, prior), moved in zip(priors.items(), truth + 1e-6 * np.eye(len(truth)), strict=True):
        slope = (model.prediction(model.spectrum(moved[:6]), moved[6:]) - model.TRUTH) / model.ERRORS / 1e-6
        width = float(1 / np.linalg.norm(slope))
        described[name] = {
            "prior": list(prior[1:]) if len(prior) == 3 else {"dist": "norm", "loc": prior[0], "scale": prior[1]},
            "ref": {"dist": "norm", "loc": prior[0], "scale": width},
            "proposal": width,
        }
    return described


if __name__ == "__main__":
    sampler = {"seed": int(sys.argv[2]), "measure_speeds": False, "Rminus1_cl_stop": 1e9, **json.loads(sys.argv[3])}
    components = {"theory": {"slow": Slow}, "likelihood": {"fast": Fast}}
    run({**components, "params": parameters(), "sampler": {"mcmc": sampler}, "output": sys.argv[1], "force": True})
