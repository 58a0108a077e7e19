"""Which colored noise covers most within a budget on the cost."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import ROUND_DOWN, Decimal, localcontext
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from pinklqr._numerics.arrays import Array, as_number, as_positive
from pinklqr.exact.exploration import Part, Space, covered, log_volume, mean_covariance
from pinklqr.exact.response import Response
from pinklqr.model.basis import closed_loop
from pinklqr.model.loop import ClosedLoop, require_finite
from pinklqr.model.problem import Problem
from pinklqr.model.stability import HasLoop, loop_radius
from pinklqr.noise import AdditiveNoise, ColoredNoise, Noise, OUNoise, WhiteNoise

CAVEAT = "This is a result about the linear model, not a promise about learning."
SEARCH_POINTS = 101
TIE = 0.01  # coverages are tied if the spreads that they stand for differ by less than this share
MOST = 0.9  # of the benefit: the best coverage less the worst in the range


@dataclass(frozen=True, eq=False)
class Candidate:
    """A noise with the σ that just spends the budget, and the coverage that it then gets."""

    noise: Noise
    coverage: float

    @property
    def sigma(self) -> float:
        return float(self.noise.scale)


@dataclass(frozen=True, eq=False)
class Recommendation(HasLoop):
    """The result of `recommend`. It is about the linear model, and promises nothing of learning.

    `outcome` says whether the best β lies inside the range, on its edge, or is tied with all.
    `sufficient` is the smallest β searched that gets 90% of the benefit. `curve` has one
    candidate for each of `betas`. σ is a factor on `action_scale`. `pink_noise_rl` is a line of
    Python that makes this `action_noise` for Stable-Baselines3, given the environment as `env`.
    """

    beta: float
    best: Candidate
    outcome: Literal["interior", "edge", "tie"]
    sufficient_beta: float
    sufficient: Candidate
    rivals: dict[str, Candidate]
    budget: float
    noise_free: float
    dimensions: int
    betas: Array
    curve: list[Candidate]
    pink_noise_rl: str
    spectral_radius: float

    @property
    def sigma(self) -> float:
        return self.best.sigma

    @property
    def margins(self) -> dict[str, float]:
        """The best coverage less each rival's. It is negative where the rival covers more."""
        return {name: self.best.coverage - rival.coverage for name, rival in self.rivals.items()}

    def spread_ratio(self, margin: float) -> float:
        """The factor on the standard deviation, as a geometric mean over directions."""
        return float(np.exp(margin / (2 * self.dimensions)))


def parse_budget(budget: float | str) -> tuple[float, bool]:
    """The amount, and whether it is a share: "10%" is (0.1, True), and 5 is (5, False)."""
    text = str(budget).strip()
    try:
        amount = as_positive("budget", text.removesuffix("%"))
    except ValueError:
        raise ValueError(
            f"budget must be a share of the noise-free cost, such as 10%, or an extra cost above "
            f"zero, such as 2.5; not {budget!r}."
        ) from None
    return (amount / 100, True) if text.endswith("%") else (amount, False)


def check_beta_range(beta_range: Sequence[float]) -> tuple[float, float]:
    low, high = (as_number("beta_range", end) for end in beta_range)
    if not low < high:
        raise ValueError(f"beta_range must run from low to high, not from {low:g} to {high:g}.")
    return low, high


@np.errstate(over="ignore", invalid="ignore")
def _noise_free(problem: Problem, K: ArrayLike) -> float:
    cost = float(closed_loop(problem, K).noise_free_cost().sum())
    require_finite(cost)
    return cost


def extra_cost(problem: Problem, K: ArrayLike, budget: float | str) -> float:
    amount, is_share = parse_budget(budget)
    noise_free = _noise_free(problem, K)
    if is_share and noise_free == 0:
        raise ValueError("The noise-free cost is zero, so a share of it buys nothing. Drop the %.")
    return amount * noise_free if is_share else amount


def recommend(
    problem: Problem,
    K: ArrayLike,
    budget: float | str = "10%",
    beta_range: Sequence[float] = (0.0, 2.0),
    of: Space = "states",
    part: Part = "noise",
    length: int | None = None,
) -> Recommendation:
    """The β and σ of `pink-noise-rl`'s noise with the most `coverage` for an excess ≤ `budget`.

    The buffer holds `length` samples (T+1 by default) and runs on across episodes, as in that
    library. Coverage rises with σ, so each β gets the σ that spends the whole budget.
    """
    from scipy.optimize import minimize_scalar

    low, high = check_beta_range(beta_range)
    excess = extra_cost(problem, K, budget)

    loop = closed_loop(problem, K)
    response = Response(ClosedLoop(loop.problem.unchecked(discount=1.0), loop.K[0]))
    priced = response if problem.discount == 1 else Response(loop)
    background = mean_covariance(problem, loop, WhiteNoise(0.0), part)

    @np.errstate(over="ignore", invalid="ignore")
    def candidate(noise: AdditiveNoise) -> Candidate:
        """Both the excess and the covariance are ∝ σ²."""
        covariance = noise.covariance_over(problem)
        driven = loop.joint(response.summed(covariance))[0, 0] / problem.steps
        unit_cost = float(priced.excess(covariance)[0])
        require_finite(driven, unit_cost)
        if unit_cost <= 0:
            raise ValueError(
                "Noise costs nothing here, so no budget limits it. Give R some weight."
            )
        factor = excess / unit_cost
        volume = log_volume(problem, K, background + factor * driven, of)
        return Candidate(noise.scaled(np.sqrt(factor)), volume)

    def colored(beta: float) -> Candidate:
        return candidate(ColoredNoise(beta, length=length, run_on=True))

    betas = np.linspace(low, high, SEARCH_POINTS).round(12)
    curve = [colored(beta) for beta in betas]
    values = np.array([point.coverage for point in curve])
    top = int(values.argmax())
    around = betas[max(top - 1, 0)], betas[min(top + 1, len(betas) - 1)]
    refined = minimize_scalar(lambda beta: -colored(beta).coverage, bounds=around)
    beta = min(max(round(float(refined.x), 3), low), high)
    best = colored(beta)
    if best.coverage <= values[top]:
        beta, best = float(betas[top]), curve[top]

    dimensions = len(covered(problem, of))
    benefit = best.coverage - values.min()
    tied = benefit < 2 * dimensions * np.log1p(TIE)
    enough = 0 if tied else int(np.argmax(values >= values.min() + MOST * np.ptp(values)))
    return Recommendation(
        beta=beta,
        best=best,
        outcome="tie" if tied else "edge" if beta in (low, high) else "interior",
        sufficient_beta=float(betas[enough]),
        sufficient=curve[enough],
        rivals={"white": candidate(WhiteNoise()), "pink": colored(1.0), "ou": candidate(OUNoise())},
        budget=excess,
        noise_free=_noise_free(problem, K),
        dimensions=dimensions,
        betas=betas,
        curve=curve,
        pink_noise_rl=_training_line(problem, beta, best.sigma, length or problem.steps),
        spectral_radius=loop_radius(problem, K),
    )


def _training_line(problem: Problem, beta: float, sigma: float, length: int) -> str:
    """Stable-Baselines3 adds noise to actions normalised to [−1, 1], so the line converts σ.

    β is a list because, given a single β, the library applies the first σ to every action.
    """
    with localcontext(prec=5, rounding=ROUND_DOWN):  # so as to stay within the budget
        in_action_units = [float(+Decimal(value)) for value in sigma * problem.action_scale]
    return (
        "from pink import ColoredActionNoise; "
        f"action_noise = ColoredActionNoise(beta={[beta] * problem.actions}, "
        f"sigma={in_action_units} / ((env.action_space.high - env.action_space.low) / 2), "
        f"seq_len={length})"
    )
