"""What a stored recommendation shares with an answer, above all its line to paste."""

from decimal import ROUND_DOWN, Context
from typing import Any, NamedTuple

from pinklqr.noise import ColoredNoise

CAVEAT = (
    "This is computed on the linear model, under that gain. It is not a promise about learning."
)
TIE = 0.01  # coverages are tied if their standard deviations differ by less than this share
COST_FACTOR = 100  # by which the costs of `beta_by_cost` differ


class Line(NamedTuple):
    """The arguments of `explore_with` for a noise as it was judged. As text, it is that call."""

    noise: ColoredNoise
    fixed_sigma: bool = False
    horizon: int | None = None
    action_scale: float | list[float] | None = None
    action_limits: tuple[float | list[float], ...] | None = None
    clips_once: bool = False

    @classmethod
    def of(cls, beta: float, sigma: float, length: int, steps: int, **options: Any) -> Line:
        """Where episodes start on a fresh buffer, `run_on` makes no difference, and is left out."""
        return cls(ColoredNoise(beta, sigma, length=length, run_on=steps % length > 0), **options)

    def __str__(self) -> str:
        given = [(key, value) for key, value in self._asdict().items() if value][1:]
        options = "".join(f", {key}={value!r}" for key, value in given)
        return (
            f"pl.explore_with(model, {as_python(self.noise, f'{self.noise.sigma:.12g}')}{options})"
        )


def rounded_down(sigma: float, digits: int = 3) -> float:
    """So that a σ which was searched for still keeps to its constraints."""
    return float(Context(prec=digits, rounding=ROUND_DOWN).create_decimal(f"{sigma:.12g}"))


def as_python(noise: ColoredNoise, sigma: str) -> str:
    keys = f"beta={noise.beta:.12g}, sigma={sigma}, length={noise.length}"
    keys += ", run_on=True" * noise.run_on
    if noise.random_scale is not None:
        keys += ", random_scale=({:.12g}, {:.12g})".format(*noise.random_scale)
    return f"pl.ColoredNoise({keys})"
