"""The problem as a result file states it."""

from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from xarray import Dataset

Array = NDArray[Any]  # of floats, or of Decimals where floats lose too many digits


@dataclass(frozen=True)
class StoredProblem:
    G: Array
    H: Array
    Q: Array
    R: Array
    N: Array
    Q_final: Array
    process_cov: Array
    s0_mean: Array
    s0_cov: Array
    action_scale: Array
    outputs: Array
    mask: Array
    horizon: int
    discount: float = 1.0
    memory: int = 0
    saturation_fails: bool = False
    state_limits: Array | None = None
    action_limits: Array | None = None

    @classmethod
    def of(cls, dataset: "Dataset") -> Self:
        n, m = dataset["H"].shape
        found: dict[str, Any] = {
            "outputs": np.eye(n),
            "mask": np.ones((m, n)),
            "N": np.zeros((n, m)),
        }
        found |= dict.fromkeys(["Q_final", "process_cov"], np.zeros((n, n)))
        for name in (field.name for field in fields(cls)):
            if name in dataset:
                found[name] = dataset[name].values
            elif name in dataset.attrs:
                found[name] = np.asarray(dataset.attrs[name]).item()
        return cls(**found)

    @property
    def steps(self) -> int:
        return self.horizon + 1

    @property
    def s0_moment(self) -> Array:
        return self.s0_cov + np.outer(self.s0_mean, self.s0_mean)

    def limits(self) -> Array:
        """The low and the high limit of (s, a) at each step, (2, T+1, n+m)."""
        n, m = self.H.shape
        box = np.full((2, self.steps, n + m), np.inf) * [[[-1]], [[1]]]
        for pair, part in ((self.state_limits, box[..., :n]), (self.action_limits, box[..., n:])):
            if pair is not None:
                part[:] = pair if pair.ndim == 3 else pair[:, None]
        return box

    def loop(self, gains: Array) -> tuple[Array, Array, Array]:
        """K on the state, C = G − HK and the weight W on the state, for gains (…, m, p)."""
        K = gains @ self.outputs
        return K, self.G - self.H @ K, self.Q - self.N @ K - K.mT @ self.N.T + K.mT @ self.R @ K

    def radius(self, gains: Array) -> Array:
        return np.abs(np.linalg.eigvals(self.loop(gains)[1])).max(axis=-1)
