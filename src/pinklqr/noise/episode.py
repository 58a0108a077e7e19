"""All that a noise needs to know of an episode. It needs no plant."""

from dataclasses import dataclass
from typing import Protocol

from pinklqr._numerics import limits
from pinklqr._numerics.arrays import Array, as_count


class EpisodeLike(Protocol):
    """A `Problem` is one. Where there is no plant, use `EpisodeSpec`."""

    @property
    def steps(self) -> int:
        """T+1, the number of noise samples."""

    @property
    def action_scale(self) -> Array:
        """What σ = 1 means on each action, (m,)."""

    @property
    def mask(self) -> Array | None:
        """1 for each free entry of the gain, (m, p). Only parameter noise needs it."""


@dataclass(frozen=True, eq=False)
class EpisodeSpec:
    """An `EpisodeLike` that holds nothing else."""

    steps: int
    action_scale: Array
    mask: Array | None = None

    def __post_init__(self) -> None:
        as_count("The number of steps", self.steps, 2, limits.HORIZON + 1)
        if not all(0 < scale < float("inf") for scale in self.action_scale):
            raise ValueError("action_scale must be finite and above zero.")
