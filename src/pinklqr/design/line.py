"""The line of Python that brings a recommended noise into training, as it was judged."""

from decimal import ROUND_DOWN, Context
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pinklqr.noise import ColoredNoise


class Line(NamedTuple):
    """The arguments of `explore_with`. As text, it is that call."""

    noise: ColoredNoise
    options: dict[str, Any]

    @classmethod
    def of(cls, beta: float, sigma: float, length: int, steps: int, **options: Any) -> Line:
        """Where episodes start on a fresh buffer, `run_on` makes no difference, and is left out."""
        noise = ColoredNoise(beta, sigma, length=length, run_on=steps % length > 0)
        return cls(noise, {key: value for key, value in options.items() if value})

    def __str__(self) -> str:
        noise = self.noise
        keys = f"beta={noise.beta:.12g}, sigma={noise.sigma:.12g}, length={noise.length}"
        options = "".join(f", {key}={value!r}" for key, value in self.options.items())
        keys += ", run_on=True" * noise.run_on
        return f"pl.explore_with(model, pl.ColoredNoise({keys}){options})"


def rounded_down(sigma: float, digits: int = 3) -> float:
    """So that a σ which was searched for still keeps to its constraints."""
    return float(Context(prec=digits, rounding=ROUND_DOWN).create_decimal(f"{sigma:.12g}"))


def per_action(values: ArrayLike) -> float | list[float]:
    """One number if all actions share it, and otherwise a list."""
    each = [float(f"{value:.12g}") for value in np.ravel(values)]
    return each[0] if len(set(each)) == 1 else each
