from typing import Any

from model import slow_part


def loglike(**slow: float) -> Any:
    return 0.0, {"signal": slow_part(slow.values())}
