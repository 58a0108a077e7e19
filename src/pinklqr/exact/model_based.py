"""What a learner loses that fits [G H] by least squares and takes the fitted model's LQR gain.

To first order, the fit's error after N episodes has the covariance Z⁻¹ ⊗ W / N, for the process
noise W and one episode's second moment Z of (s, a). An error δK in the gain costs
tr(δKᵀ U δK S) per step, with U = R + HᵀPH and the LQR loop's second moment S. `M` joins the two.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pinklqr._numerics import limits
from pinklqr._numerics.arrays import Array, as_count, spectral_radius, square_root, unit_diagonal
from pinklqr._numerics.display import tracked
from pinklqr._numerics.powers import lyapunov
from pinklqr.exact.cost import evaluator
from pinklqr.exact.risk import risk_of
from pinklqr.model.basis import safe_basis
from pinklqr.model.loop import ClosedLoop, require_finite
from pinklqr.model.lqr import lqr_gain
from pinklqr.model.plants import discount_in_plant, start_as_disturbance, undiscounted
from pinklqr.model.problem import Problem
from pinklqr.model.risk import ACCEPTABLE_RISK, Risk, is_acceptable
from pinklqr.model.stability import is_stable, settling_steps
from pinklqr.noise import Noise
from pinklqr.noise.base import BufferedNoise
from pinklqr.sampling.estimate import Sample
from pinklqr.sampling.simulation import simulate

TARGET = 1e-3  # a count of episodes is for this loss, as a share of the best cost per step
SAMPLE_ERROR = 0.1  # the share by which a sample's Z⁻¹ may exceed its limit, on average
SMALL_ERROR = 0.005  # the mean square of a relative error in the model, up to which it is linear
SMALL_LOSS = 0.0025  # of the best cost, up to which that is quadratic in the gain
SINGULAR = 1e-10  # the least eigenvalue of Z's correlation matrix at which Z⁻¹ keeps its digits
TAIL_EPISODES, SCATTER_EPISODES = 4000, 64
LEAST_SCATTER = 4  # a sample is not believed below this, the bound for three dimensions
MOST_WORK = 10**10  # actions × states⁴: about a minute


class Fit(NamedTuple):
    """After N episodes the learner loses `loss` / N per step, if N is at least `fewest`."""

    loss: float
    fewest: int


def model_based_loss(problem: Problem, K: ArrayLike, noise: Noise, episodes: int = 100) -> float:
    """tr(M Z⁻¹) / N: by how much a model-based learner's cost per step exceeds the best.

    It fits [G H] by least squares to N episodes under K and the noise, and takes that model's LQR
    gain. Z = Σ_{t=0..T} E[x xᵀ] for x = (s, a), and M says what an error in the model costs. This
    is the criterion of Wagenmaker, Simchowitz and Jamieson (2021). It is first order in 1/N, so
    too few episodes are refused. Under a discount γ, the cost per step is 1 − γ times that of an
    unending episode.

    Parameters
    ----------
    problem : Problem
        With `process_cov`, and without delay, lag, sensor noise or a structured gain.
    K : (m, n) array
        The gain in a = −K s + ε while the episodes are collected.
    noise : noise model
        With limits, its risk must be at most 5%.
    episodes : int
        N, each of T+1 transitions.

    Returns
    -------
    float

    Examples
    --------
    >>> cart = pl.Problem([[1, 0.1], [0, 1]], [0.005, 0.1], Q=1, R=1, process_cov=0.001)
    >>> f"{pl.model_based_loss(cart, [1, 2], pl.ColoredNoise(beta=1, sigma=0.3)):.2g}"
    '2e-05'
    """
    episodes = as_count("episodes", episodes, 1)
    loss, fewest = ModelLearner(problem).fit(K, noise)
    if problem.has_limits:
        require_linear(risk_of(problem.system, K, noise))
    if episodes < fewest:
        raise ValueError(
            f"The loss is first order in 1 / episodes, which here holds from {fewest} episodes "
            f"on, and not for {episodes}. Give at least so many."
        )
    return loss / episodes


def require_linear(risk: Risk | None) -> None:
    """Raise ValueError if limits change the episodes much, since Z is the linear loop's."""
    if risk and not is_acceptable(risk.worst):
        raise ValueError(
            f"The loss knows no limits, and needs a risk of at most {ACCEPTABLE_RISK:.0%}, but "
            f"{risk.in_words}. Lower sigma, or use problem.without_limits()."
        )


class ModelLearner:
    """The part of the loss that no noise changes: `M`, and the `best_cost` per step.

    A discount is taken into the plant. Matrices are over (s, a + K* s), with the LQR gain K* and
    s in the `basis` that is safe for it, so that the model is [C H] for C = G − HK*.
    """

    def __init__(self, problem: Problem) -> None:
        _require_learnable(problem)
        self.problem, K, gamma = problem, lqr_gain(problem), problem.discount
        steady = undiscounted(discount_in_plant(problem.without_limits())).system
        radius = float(spectral_radius(steady.G - steady.H @ K))
        if not is_stable(radius):
            raise ValueError(
                "The LQR loop is marginal, so the least error in the model can make it unstable. "
                "Give the mode that does not decay some weight in Q."
            )
        # The start is then the second moment that drives S, and process_cov is what the fit sees.
        source = start_as_disturbance(steady, gamma).process_cov
        steady = steady.but(
            s0_mean=0 * steady.s0_mean, s0_cov=source, process_cov=gamma * steady.process_cov
        )
        self.basis = safe_basis(steady, K, settling_steps(problem.states, radius))
        steady = self.basis.system
        loop = ClosedLoop(steady, self.basis.gain[None])
        self.C, self.H, self.W = loop.C[0, 0], steady.H, steady.process_cov
        self.P, self.S = lyapunov(self.C.T, loop.W[0, 0]), lyapunov(self.C, steady.s0_cov)
        self.U = steady.R + self.H.T @ self.P @ self.H
        self.best_cost = float(np.vdot(self.P, steady.s0_cov))
        if not np.vdot(self.P, self.W) > 0:
            raise ValueError(
                "The process noise costs nothing, so nothing is lost. Give Q some weight on the "
                "states that it reaches."
            )
        self.M, self.pole_weights = self._M(), self._pole_weights()

    def _M(self) -> Array:
        """Σ BᵀWB, (n+m, n+m), over the columns u of U^(−½) and s of S^(½).

        The loss is Σ (uᵀ U δK s)², and the Riccati equation's derivative gives

            U δK = δHᵀPC + HᵀP δC + Hᵀ δP C        δP = Cᵀ δP C + CᵀP δC + δCᵀPC

        So uᵀ U δK s = ⟨B, [δC δH]⟩ for B = P [H u sᵀ + C Y, C s uᵀ], where
        Y = C Y Cᵀ + H u sᵀCᵀ + C s uᵀHᵀ.
        """
        C, M = self.C, np.zeros((sum(self.H.shape),) * 2)
        weighted = square_root(self.W).T @ self.P
        s = square_root(self.S).T[:, :, None]  # a stack of all n columns
        for u in tracked(list(np.linalg.inv(np.linalg.cholesky(self.U))), "actions"):
            pushed = (self.H @ u)[:, None] * s.mT
            source = pushed @ C.T
            Y = lyapunov(C, source + source.mT)
            B = (weighted @ np.dstack([pushed + C @ Y, C @ s * u])).reshape(-1, len(M))
            M += B.T @ B
        return M

    def _pole_weights(self) -> Array:
        """Φ = (z − C)⁻¹ W (z − C)⁻ᴴ, (n, n, n), at the z on the unit circle nearest each pole."""
        z = np.exp(1j * np.angle(np.linalg.eigvals(self.C)))[:, None, None]
        response = np.linalg.inv(z * np.eye(len(z)) - self.C)
        return np.real(response @ self.W @ response.conj().mT)

    def loss(self, K: ArrayLike, noise: Noise) -> float:
        """tr(M Z⁻¹), the limit of N times the loss."""
        return float(np.vdot(self.M, self._inverse_moment(K, noise)[0]))

    @np.errstate(over="ignore", invalid="ignore")
    def fit(self, K: ArrayLike, noise: Noise) -> Fit:
        """That `loss`, and the fewest episodes at which the first order holds. Limits play no part.

        That takes a sample whose second moment is near Z, a small loss, and small errors: in H
        against U, in C against each pole's distance from the unit circle, and in their product
        δHᵀP δC, which the first order leaves out of U δK, against what it keeps.
        """
        inverse, whitening = self._inverse_moment(K, noise)
        n, PW = self.problem.states, self.P @ self.W
        loss, of_states = float(np.vdot(self.M, inverse)), inverse[:n, :n]
        of_actions = np.trace(np.linalg.solve(self.U, inverse[n:, n:]))
        in_H = np.trace(PW) * of_actions
        in_C = np.sum(self.pole_weights * of_states, axis=(1, 2)).max()
        in_both = np.trace(PW @ PW) * of_actions * np.vdot(self.S, of_states) / loss if loss else 0
        fewest = max(
            _scatter(self.problem, K, noise, whitening) / SAMPLE_ERROR,
            loss / self.best_cost / SMALL_LOSS,
            max(in_H, in_C, in_both) / SMALL_ERROR,
        )
        require_finite(loss, fewest)
        return Fit(loss, int(np.ceil(fewest)))

    @np.errstate(over="ignore", invalid="ignore")
    def _inverse_moment(self, K: ArrayLike, noise: Noise) -> tuple[Array, Array]:
        """Z⁻¹, and the matrix that whitens the user's (s, ε).

        Z is inverted over (s, ε), since a small σ leaves a all but equal to −K s.
        """
        data, (n, m) = safe_basis(self.problem.system, K), self.H.shape
        loop = ClosedLoop(data.system, data.gain[None])
        S, X, D = evaluator(self.problem.system, noise).summed_moments(loop)
        require_finite(S, X, D)
        correlation, std = unit_diagonal(np.block([[S, X], [X.T, D]]))
        values, vectors = np.linalg.eigh(correlation)
        if values[0] <= SINGULAR:
            raise ValueError(
                f"The episodes vary in only {np.sum(values > SINGULAR)} of the {n + m} directions "
                "of (s, a), so they do not identify the model. Check that sigma is above zero on "
                "every action, that something moves every state, and that K is stabilising."
            )
        T = data.from_states @ self.basis.to_states
        to_data = np.block([[T, np.zeros((n, m))], [data.gain @ T - self.basis.gain, np.eye(m)]])
        whitening = (vectors / np.sqrt(values)).T / std
        root = whitening @ to_data
        return root.T @ root, np.hstack([whitening[:, :n] @ data.from_states, whitening[:, n:]])


def _require_learnable(problem: Problem) -> None:
    if not problem.is_ideal:
        raise ValueError(
            "Under a delay, a lag or sensor noise, least squares on (s, a) is biased, and its loss "
            "does not vanish with more episodes. Use problem.ideal()."
        )
    if problem.is_structured:
        raise ValueError(
            "The learner takes the LQR gain on the whole state, so it has no loss under outputs, "
            "a mask or PD control. Use the problem without them."
        )
    if not problem.process_cov.any():
        raise ValueError(
            "Without process noise the fit is exact, and nothing is lost. Give process_cov."
        )
    work = problem.actions * problem.states**4
    limits.require("actions × states⁴ for a model's loss", work, MOST_WORK, "Use fewer states.")


def _scatter(problem: Problem, K: ArrayLike, noise: Noise, whitening: Array) -> float:
    """c in E[Ẑ⁻¹] ≈ (1 + c/N) Z⁻¹, for the mean Ẑ of N episodes: ‖E (Ẑ − I)²‖ of one, whitened.

    In d dimensions, a Gaussian episode has c ≤ d + 1, as if it were a single step. Parameter noise
    is a product of Gaussians, with three times their kurtosis, and its unstable draws add to that:
    a Gaussian episode's cost has a variance of at most 2 E[J]².
    """
    problem, c = undiscounted(problem.without_limits()), len(whitening) + 1.0
    if getattr(noise, "random_scale", None):
        raise ValueError(
            "Under a random scale, the loudest episodes carry the fit, and the episodes at which "
            "its formula holds are not known. Drop random_scale."
        )
    if not (family := evaluator(problem.system, noise)).noise.is_gaussian:
        sample = Sample.of(simulate(problem, K, noise, TAIL_EPISODES, keep=0).costs)
        if not family.trusts(K, sample):
            raise ValueError(
                "Rare unstable draws of this parameter noise dominate the second moments, and a "
                "learner's episodes would miss them. Lower sigma, or redraw more often."
            )
        return 3 * c * max(1.0, sample.variance / sample.mean**2 / 2)
    if c > LEAST_SCATTER and problem.steps * c <= 10**5:  # long episodes stay far below the bound
        runs = simulate(problem, K, noise, SCATTER_EPISODES, keep=SCATTER_EPISODES)
        noises = runs.actions + runs.states @ problem.checked_gain(K).T
        x = np.dstack([runs.states, noises]) @ whitening.T
        error = x.mT @ x - np.eye(len(whitening))
        sampled = np.linalg.eigvalsh(np.mean(error @ error, axis=0))[-1]
        c = float(np.clip(2 * sampled, LEAST_SCATTER, c))  # doubled, since the sample is small
    if isinstance(noise, BufferedNoise) and noise.run_on:  # episodes from one draw count as one
        c *= max(1.0, (noise.length or 0) / problem.steps)
    return c
