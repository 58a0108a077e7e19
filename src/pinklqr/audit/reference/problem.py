"""The problem as a result file states it, with n states, m actions and p outputs:

    s[t+1] = G s[t] + H a[t] + w[t]        a[t] = −K outputs s[t] + ε[t]
    J = Σ_{t=0..T} γᵗ (sᵀQs + 2 sᵀNa + aᵀRa) + γᵀ⁺¹ s[T+1]ᵀ Q_final s[T+1]

where s[0] ~ N(s0_mean, s0_cov), w ~ N(0, process_cov), T is `horizon` and γ is `discount`.
"""

from dataclasses import dataclass, fields
from functools import cached_property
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
    mask: Array  # 1 at the free entries of K
    horizon: int
    discount: float = 1.0
    memory: int = 0  # how many of the last states belong to the controller
    saturation_fails: bool = False
    state_limits: Array | None = None
    action_limits: Array | None = None
    constraint_matrix: Array | None = None
    constraint_limits: Array | None = None

    @classmethod
    def of(cls, dataset: "Dataset") -> Self:
        n, m = dataset["H"].shape
        values: dict[str, Any] = {"outputs": np.eye(n), "mask": np.ones((m, n))}
        values |= {"N": np.zeros((n, m))}
        values |= dict.fromkeys(["Q_final", "process_cov"], np.zeros((n, n)))
        for name in (field.name for field in fields(cls)):
            if name in dataset:
                values[name] = dataset[name].values
            elif name in dataset.attrs:
                values[name] = np.asarray(dataset.attrs[name]).item()
        return cls(**values)

    @property
    def steps(self) -> int:
        return self.horizon + 1

    @cached_property
    def stage_weight(self) -> Array:
        """The matrix of one step's cost, as a quadratic form in (s, a)."""
        return np.block([[self.Q, self.N], [self.N.T, self.R]])

    def limits(self) -> Array:
        """The low and the high limit of (s, a) at each step, (2, T+1, n+m)."""
        n, m = self.H.shape
        box = np.full((2, self.steps, n + m), np.inf) * [[[-1]], [[1]]]
        for pair, part in ((self.state_limits, box[..., :n]), (self.action_limits, box[..., n:])):
            if pair is not None:
                part[:] = pair if pair.ndim == 3 else pair[:, None]
        return box

    def limited_rows(self) -> tuple[Array, Array]:
        """The map from (s, a) to itself and then the k constraints, (n+m+k, n+m), and the low and
        the high limit of each at each step, (2, T+1, n+m+k)."""
        identity, box = np.eye(sum(self.H.shape)), self.limits()
        if self.constraint_matrix is None or self.constraint_limits is None:
            return identity, box
        limits = self.constraint_limits[:, None].repeat(self.steps, axis=1)
        return np.vstack([identity, self.constraint_matrix]), np.dstack([box, limits])

    def with_constraints(self, paths: Array) -> Array:
        """Paths of (s, a), (…, n+m), with the value of each constraint appended."""
        if self.constraint_matrix is None:
            return paths
        return np.concatenate([paths, paths @ self.constraint_matrix.T], axis=-1)

    @property
    def is_action(self) -> Array:
        """Which of the `limited_rows` saturate. The others end the episode."""
        (n, m), rows = self.H.shape, np.arange(len(self.limited_rows()[0]))
        return (n <= rows) & (rows < n + m)

    def closed_loop(self, gains: Array) -> tuple[Array, Array, Array]:
        """K on the state, C = G − HK and W = Q − NK − KᵀNᵀ + KᵀRK, for gains (…, m, p)."""
        K = gains @ self.outputs
        return K, self.G - self.H @ K, self.Q - self.N @ K - K.mT @ self.N.T + K.mT @ self.R @ K

    def feedback(self, gain: Array, states: Array) -> Array:
        """The actions −K outputs s without noise, (…, m), in the states (…, n)."""
        return -states @ (gain @ self.outputs).T

    def spectral_radius(self, gains: Array) -> Array:
        _, C, _ = self.closed_loop(gains)
        return np.abs(np.linalg.eigvals(C)).max(axis=-1)
