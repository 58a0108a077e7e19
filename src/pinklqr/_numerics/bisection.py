"""Bisection on a yes-or-no question, where a root finder would need a continuous function."""

from collections.abc import Callable


def bisect(
    is_past: Callable[[float], bool], inside: float, outside: float, halvings: int
) -> tuple[float, float]:
    """The last value found before the change and the first found past it."""
    for _ in range(halvings):
        middle = (inside + outside) / 2
        inside, outside = (inside, middle) if is_past(middle) else (middle, outside)
    return inside, outside
