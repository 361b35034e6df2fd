from typing import Any

from model import fast_part


def loglike(signal: Any, **fast: float) -> float:
    return fast_part(signal, list(fast.values()))
