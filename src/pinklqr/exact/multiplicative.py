"""The evaluator for parameter noise, which multiplies the state."""

from collections.abc import Iterator
from functools import partial
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from pinklqr._numerics import limits
from pinklqr._numerics.arrays import Array, Indices, spectral_radius
from pinklqr._numerics.display import counted
from pinklqr.exact.evaluator import Cost, Evaluator, Objective, Objectives, RunTimes
from pinklqr.exact.random_gain import RandomGain, node_count
from pinklqr.model.basis import closed_loop
from pinklqr.model.loop import ClosedLoop, Evaluation, Moments, require_finite
from pinklqr.model.plants import deviation_loop, power_system
from pinklqr.model.stability import is_stable, loop_radius
from pinklqr.noise import ParameterNoise
from pinklqr.noise.grid import NoiseGrid
from pinklqr.sampling.estimate import Sample, estimate, is_reliable

QUADRATURE_WORK = 6 * 10**8  # nodes × (T+1) × n²: seconds, not minutes
LONGEST_HOLD = 500  # beyond it, nodes that matter have weights too small for floating point


class MultiplicativeEvaluator(Evaluator[ParameterNoise]):
    """ε = −Δ s: exact by `RandomGain` where its quadrature is affordable, and else estimated."""

    is_additive = scales_with_variance = False

    @property
    def std(self) -> Array:
        return self.noise.std(self.system)

    @property
    def hold(self) -> int:
        return self.noise.hold(self.system)

    def _random_gain(self, loop: ClosedLoop) -> RandomGain:
        return RandomGain(loop, self.std, self.hold)

    @property
    def is_exact(self) -> bool:
        if self.hold == 1 or not self.std.any():
            return True
        per_node = self.system.steps * self.system.states**2
        work = node_count(self.std, self.hold + 1) * per_node
        return self.hold <= LONGEST_HOLD and work <= QUADRATURE_WORK

    def require_exact(self, what: str) -> None:
        if not self.is_exact:
            entries = counted(int(np.count_nonzero(self.std)), "entry", "entries")
            raise ValueError(
                f"{what} needs the exact cost, which is out of reach for parameter noise on "
                f"{entries} held for {self.hold} steps. Redraw it more "
                "often (resample_every 1 is exact at any size), or perturb fewer entries."
            )

    def require_effect(self) -> None:
        if self.system.stays_at_origin:
            raise ValueError("parameter noise does nothing from a start at zero. Leave it out.")
        super().require_effect()

    def cost(self, loop: ClosedLoop, radius: float) -> Cost:
        noise_free = loop.noise_free_cost()
        require_finite(noise_free)
        if self.is_exact:
            excess = (
                self._random_gain(loop).step_costs() - noise_free
                if self.std.any()
                else 0 * noise_free
            )
            return Cost({"noise_free": noise_free, "excess": excess}, radius)
        excess, error, doubt = estimate(loop, self.std, self.hold)
        missing = np.nan if doubt else 0.0
        terms = {"noise_free": noise_free, "excess": excess + missing}
        return Cost(terms, radius, False, error + missing, doubt)

    def power(self, K: ArrayLike) -> Cost:
        system = power_system(self.system, K)
        loop = closed_loop(system, 0 * system.mask)
        return MultiplicativeEvaluator(system, self.noise).cost(loop, loop_radius(self.system, K))

    def mean_path(self, loop: ClosedLoop) -> Array:
        if not self.system.s0_mean.any():
            return loop.mean_path()
        self.require_exact("The expected trajectory")
        return self._random_gain(loop).means()[0]

    def covariances(self, loop: ClosedLoop, whole: bool) -> Moments:
        """From the moments of (d, s°): s° is the path without exploration, and d = s − s°."""
        system, (n, m) = loop.system, loop.system.H.shape
        limits.require(
            "(horizon + 1) × (2 states + actions)² for covariances under parameter noise",
            system.steps * (2 * n + m) ** 2,
            limits.MOMENT_ENTRIES,
            "Shorten the horizon.",
        )
        self.require_exact("The covariance")
        pair = self._random_gain(deviation_loop(loop))
        (S, X, D), (mean, noise_mean) = pair.moments(), pair.means()
        pick = np.hstack([np.eye(n), np.eye(n) * whole])
        return Moments(
            pick @ (S[:-1] - mean[:, :, None] * mean[:, None]) @ pick.T,
            pick @ (X - mean[:, :, None] * noise_mean[:, None]),
            D - noise_mean[:, :, None] * noise_mean[:, None],
        )

    def summed_moments(self, loop: ClosedLoop) -> Moments:
        self.require_exact("A model's loss")
        moments = self._random_gain(loop).moments()
        return Moments(*(part[: self.system.steps].sum(axis=0) for part in moments))

    def require_variance(self) -> None:
        if self._variance_work > QUADRATURE_WORK or 2 * self.hold > LONGEST_HOLD:
            raise ValueError(
                "The exact standard deviation under this parameter noise is out of reach, and a "
                "sample's would not be trustworthy. Perturb fewer entries, or redraw more often."
            )

    @property
    def _variance_work(self) -> int:
        """Rough operations for `variance`, on the scale of QUADRATURE_WORK."""
        n, steps = self.system.states, self.system.steps
        per_node = steps * n**2 + (steps // self.hold) * n**6 // 20
        return min(node_count(self.std, 2 * self.hold + 1) * per_node, 10**30)

    def variance(self, loop: ClosedLoop) -> float:
        return self._random_gain(loop).cost_variance()

    def average_cost(self, loop: ClosedLoop, radius: float) -> float:
        """The noise vanishes with the state, so only process noise keeps the cost above zero."""
        n, hold = loop.system.states, self.noise.resample_every
        if hold is None:
            raise ValueError("Parameter noise drawn once has no steady state. Set resample_every.")
        nodes = 1 if hold == 1 else node_count(self.std, hold + 1)
        if nodes * n**4 > QUADRATURE_WORK or n > 50 or hold > LONGEST_HOLD:
            raise ValueError(
                "The steady state under this parameter noise is out of reach at this size."
            )

        def one_hold(start: Array) -> RandomGain:
            return self._random_gain(loop.but(horizon=hold - 1, s0_mean=np.zeros(n), s0_cov=start))

        from_origin = one_hold(np.zeros((n, n)))
        operator = from_origin.mean_square_map()
        growth = float(spectral_radius(operator)) if np.isfinite(operator).all() else np.inf
        if not is_stable(growth):
            raise ValueError(
                f"The mean square of the state grows by {growth:.4g} per draw of this parameter "
                "noise, so there is no steady state. Lower sigma."
            )
        if not loop.disturbance.any():
            return 0.0
        start = np.linalg.solve(np.eye(n * n) - operator, from_origin.moments().state[-1].ravel())
        return float(one_hold(start.reshape(n, n)).step_costs().mean())

    def steady_state_lags(self, count: int) -> Array:
        raise ValueError(
            "No best steady-state gain is offered under parameter noise; without process noise, "
            "every gain that is stable in mean square costs nothing. Use optimal_gain on a long "
            "horizon."
        )

    def objectives(self, grid: NoiseGrid) -> Iterator[Objectives]:
        for family in self._at_points(grid):
            family.require_exact("An optimal gain")
        yield Objectives(np.arange(len(grid)), partial(self._objective, grid), np.zeros(len(grid)))

    def _objective(self, grid: NoiseGrid, which: Indices, factors: Array, rough: bool) -> Objective:
        families = self._at_points(NoiseGrid(grid.base_noises, grid.base_index[which], factors))

        def objective(gains: Array, points: Indices) -> Evaluation:
            return Evaluation.joined(
                families[point]._random_gain(ClosedLoop(self.system, K[None])).evaluate()
                for K, point in zip(gains, points, strict=True)
            )

        return objective

    def _at_points(self, grid: NoiseGrid) -> list[MultiplicativeEvaluator]:
        noises = cast(list[ParameterNoise], grid.noises())
        return [MultiplicativeEvaluator(self.system, noise) for noise in noises]

    def trusts(self, K: ArrayLike, sample: Sample) -> bool:
        return not self.std.any() or is_reliable(
            sample, closed_loop(self.system, K), self.std, self.hold
        )

    def run_times(self) -> RunTimes:
        size, steps = sum(self.system.H.shape), self.system.steps
        per_node = steps * (2e-8 * size**2 + 2e-10 * size**3)
        nodes = 1 if self.hold == 1 else node_count(self.std, self.hold + 1)
        cost = per_node * (nodes if self.is_exact else 3000) + 2e-4 * steps / self.hold
        return RunTimes(cost, cost * min(1, 20 / self.hold), 1e-7 * self._variance_work)
