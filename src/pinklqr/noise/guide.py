"""Exploration that demonstrations guide."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from pinklqr._numerics.arrays import Array, as_matrix
from pinklqr._numerics.display import briefly
from pinklqr.noise.episode import EpisodeLike
from pinklqr.noise.primitive import MovementPrimitive


@dataclass(frozen=True, eq=False, repr=False)
class Guide:
    """ε[t] = B δ[t], where the noise ξ[t] moves the primitive's commanded path by δ[t].

    B is `tracking_gain`. The plant's state is its deviation from the path without noise.
    """

    primitive: MovementPrimitive
    tracking_gain: ArrayLike

    def __repr__(self) -> str:
        return briefly(self, "primitive", "tracking_gain")

    def onto_actions(self, episode: EpisodeLike) -> Array:
        """action_scale · B, (m, d)."""
        if self.primitive.steps != episode.steps:
            raise ValueError(
                f"The primitive has {self.primitive.steps} steps, and an episode {episode.steps}. "
                f"Set horizon to {self.primitive.steps - 1}, or resample it with steps."
            )
        shape = len(episode.action_scale), self.primitive.outputs
        B = as_matrix(
            "tracking_gain", self.tracking_gain, shape, "actions × the primitive's outputs"
        )
        return episode.action_scale[:, None] * B

    def settings(self) -> dict[str, Any]:
        """In plain numbers and lists, with None for a bound that is infinite."""
        arrays = {key: vars(self.primitive)[key] for key in ("mean", "cov", "rate", "weights")}
        if self.primitive.constraints:
            A, b = self.primitive.constraints
            arrays |= {"normals": A, "bounds": np.where(np.isfinite(b), b, np.array(None))}
        arrays["tracking_gain"] = np.asarray(self.tracking_gain, dtype=float)
        return {key: np.asarray(value).tolist() for key, value in arrays.items()}

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> Self:
        """The inverse of `settings`."""
        given = {key: value for key, value in settings.items() if value is not None}
        if "normals" in given:
            given["constraints"] = given.pop("normals"), given.pop("bounds")
        tracking_gain = given.pop("tracking_gain")
        return cls(MovementPrimitive(**given), tracking_gain)
