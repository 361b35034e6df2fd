"""A target shaped like a microwave background fit: six slow parameters make a spectrum, and 21 fast ones calibrate it
and add foregrounds in three channels. The two groups are correlated, and neither enters linearly.

Each process appends its counts of calls to the file that CALL_COUNTS names.
"""

import atexit
import os
from typing import Any

import numpy as np

SLOW_COST, FAST_COST = 100, 1
BINS, CHANNELS = 80, 3
X = np.linspace(0.02, 1, BINS)

# Name: the true value, and the bounds of a uniform prior.
SLOW = {
    "amplitude": (3.0, 2, 4),
    "tilt": (-0.04, -0.5, 0.5),
    "frequency": (7.0, 6.7, 7.3),
    "contrast": (0.4, 0.1, 0.7),
    "odd_even": (0.15, 0, 0.3),
    "damping": (0.7, 0.4, 1.2),
}
FOREGROUNDS = {"points": (1.0, 0, 3), "clustered": (0.8, 0, 3), "dust": (0.5, 0, 3)}
# Name: the mean and sd of a normal prior.
MEASURED = {"index": (0.8, 0.1), "gain": (1.0, 0.004), "beam": (0.0, 0.01), "leak": (0.0, 0.05)}
FAST = {f"{name}{channel}": prior for name, prior in (FOREGROUNDS | MEASURED).items() for channel in range(CHANNELS)}

calls = {"slow": 0, "fast": 0}


def spectrum(slow: Any) -> Any:
    amplitude, tilt, frequency, contrast, odd_even, damping = slow
    phase = np.pi * frequency * X
    peaks = 1 - contrast * np.cos(2 * phase) + odd_even * np.cos(phase)
    return np.exp(amplitude - (X / damping) ** 1.5) * (X / 0.3) ** tilt * peaks


def prediction(signal: Any, fast: Any) -> Any:
    points, clustered, dust, index, gain, beam, leak = np.reshape(fast, (-1, CHANNELS, 1))
    foreground = points * X**3 + clustered * (X / 0.5) ** index + dust * np.exp(-8 * X)
    return gain * (1 + beam * X**2) * (signal + foreground) + leak * np.sin(9 * X)


TRUTH = prediction(spectrum([prior[0] for prior in SLOW.values()]), [prior[0] for prior in FAST.values()])
ERRORS = 0.01 * TRUTH + 0.02
DATA = TRUTH + ERRORS * np.random.default_rng(1).normal(size=TRUTH.shape)


def slow_part(slow: Any) -> Any:
    calls["slow"] += 1
    return spectrum(slow)


def fast_part(signal: Any, fast: Any) -> float:
    calls["fast"] += 1
    residual = ((prediction(signal, fast) - DATA) / ERRORS).ravel()
    return float(-residual @ residual / 2)


@atexit.register
def report_calls() -> None:
    if "CALL_COUNTS" in os.environ:
        with open(os.environ["CALL_COUNTS"], "a") as file:
            print(calls["slow"], calls["fast"], file=file)
