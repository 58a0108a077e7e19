"""The risk of termination and saturation as an answer. `exact/risk_curve.py` computes it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pinklqr._numerics.arrays import Array
from pinklqr._numerics.display import briefly

SMALL, ACCEPTABLE_RISK = 0.01, 0.05  # past these, outputs advise caution or reject the model
MODEL_INVALID = "the linear answer no longer describes the task"
NOT_LINEAR = "The task is not linear under this noise, so the model's cost is not its own."
CONFIDENCE = "99.7% confidence"


@dataclass(frozen=True, eq=False, repr=False)
class Risk:
    """The result of `limit_risk`.

    An episode fails if a state or a constraint leaves its limits or, where none would stop it, if
    the loop diverges.

    Attributes
    ----------
    episode : float
        An upper bound on the chance that an episode of the clipped loop fails, whether or not the
        policy is bounded before the noise is added.
    exact, failures, episodes
        The bound is analytic if `exact`. Otherwise it is a 99.7% confidence bound from so many
        `failures` in `episodes` that were sampled.
    outside, clipped : (T+1, n) and (T+1, m) arrays
        The linear loop's exact chances, at each step, that a state or an action is past its limits.
    policy_clipped : (T+1, m) array
        The same for the feedback −K s alone, which a bounded policy clips. None under `clips_once`.
    clipped_share : float
        The share of steps with a clipped action, summed over actions, or the policy's if larger.
    worst : float
        The larger of `episode` and `clipped_share`.
    clipped_cost, clipped_cost_error, linear_cost : float
        The clipped loop's mean cost over the episodes that do not fail, with its error, beside the
        linear loop's. It is the higher under the two ways of clipping, and NaN where clipping is
        too rare to be sampled, or nearly all fail.
    clipping_matters : bool
        Whether clipping moves their cost by over 3%.
    """

    outside: Array
    clipped: Array
    episode: float
    exact: bool = True
    failures: int = 0
    episodes: int = 0
    clipped_cost: float = np.nan
    clipped_cost_error: float = np.nan
    linear_cost: float = np.nan
    clipping_matters: bool = False
    policy_clipped: Array | None = None

    @property
    def clipped_share(self) -> float:
        """The expected share of steps with a clipped action; for several actions, a bound on it."""
        return clipped_share(self.clipped, self.policy_clipped)

    @property
    def worst(self) -> float:
        """The larger of `episode` and `clipped_share`."""
        return worst_risk(self.episode, self.clipped_share)

    @property
    def in_words(self) -> str:
        bound = f"{'up to ' * bool(self.episode >= 1e-4)}{percent(self.episode)} of episodes fail"
        sample = f" (sampled: {self.failures:,} of {self.episodes:,} did; {CONFIDENCE})"
        clipped = f"{percent(self.clipped_share)} of steps are clipped"
        return f"{bound}{sample * (not self.exact)}, and {clipped}"

    @property
    def cost_in_words(self) -> str:
        episodes = "episodes that do not fail" if self.failures else "episodes"
        cost = f"{self.clipped_cost:.4g} ± {self.clipped_cost_error:.2g}"
        linear = f"{'all would' if self.failures else 'they would'} cost {self.linear_cost:.4g}"
        return f"clipped {episodes} cost {cost}; without limits {linear}"

    def __repr__(self) -> str:
        sampled = {} if self.exact else {"sampled": f"{self.failures} of {self.episodes} failed"}
        cost = ["clipped_cost"] * self.clipping_matters
        return briefly(self, "episode", "clipped_share", *cost, **sampled)


def clipped_share(of_action: Array, of_policy: Array | None) -> float:
    """The larger share of clipped steps, from each entry's chance per step, (T+1, m)."""
    chances = [of_action] if of_policy is None else [of_action, of_policy]
    return max(float(np.minimum(each.sum(axis=1), 1).mean()) for each in chances)


def worst_risk(failure: float, clipped_share: float) -> float:
    """The worst-case risk, max(P(failure), share of clipped steps), which an allowance bounds."""
    return max(failure, clipped_share)


def is_acceptable(risk: ArrayLike) -> NDArray[np.bool_]:
    """Whether a risk is at most ACCEPTABLE_RISK, allowing for the rounding of a search for σ."""
    return np.asarray(risk) <= ACCEPTABLE_RISK * (1 + 1e-6)


def risk_note(worst: float) -> str:
    """A sentence for a risk that matters, and nothing for a small one."""
    if not is_acceptable(worst):
        return f"Above {ACCEPTABLE_RISK:.0%}, {MODEL_INVALID}."
    return (
        ""
        if worst < SMALL
        else "Near the limits, failures and saturation can change the real cost."
    )


def real_outcome(failed: int, episodes: int, cost: str) -> str:
    failures = f"{failed} of {episodes} episodes failed"
    return f"On the real task, {failures}, and the mean cost of all was {cost}."


def percent(chance: float) -> str:
    return "under 0.01%" if 0 < chance < 1e-4 else f"{100 * chance:.{2 + (chance >= 0.1)}g}%"


def no_sigma(missing: Sequence[str]) -> str:
    """Why there is no σ, for these keys of `Problem.missing`."""
    meanings = {"horizon": "an episode's steps less one", "s0_cov": "the start's variance"}
    keys = " and ".join(f"{key} ({meanings[key]})" for key in missing)
    return f"No σ is given, since it would rest on a default. For one, give {keys}."
