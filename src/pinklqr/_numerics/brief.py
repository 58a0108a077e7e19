"""Short reprs, in which a large array stands for itself by its shape."""

from typing import Any

import numpy as np

MOST_SHOWN = 6


def brief(value: Any) -> str:
    if not (isinstance(value, float | np.ndarray) or type(value) in (tuple, list)):
        return repr(value)
    array = np.asarray(value)
    if array.size > MOST_SHOWN:
        return f"<{'×'.join(map(str, array.shape))} array>"
    return f"[{', '.join(map(brief, array))}]" if array.ndim else f"{float(array):.6g}"


def counted(count: int, noun: str, plural: str = "") -> str:
    """Such as 1 action, or 2 actions."""
    return f"{count} {noun if count == 1 else plural or f'{noun}s'}"


def briefly(owner: object, *names: str, **values: Any) -> str:
    """`Class(name=value, …)`, with the owner's attributes `names` and then the further `values`."""
    shown = {name: getattr(owner, name) for name in names} | values
    return f"{type(owner).__name__}({', '.join(f'{k}={brief(v)}' for k, v in shown.items())})"
