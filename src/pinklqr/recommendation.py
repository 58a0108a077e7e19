"""`recommend`: computed for a linear problem, or measured on a task."""

from collections.abc import Sequence
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike

from pinklqr.design import recommend as exact
from pinklqr.design.recommend import Recommendation
from pinklqr.envs.imports import import_module_of
from pinklqr.exact.coverage import Part, Space
from pinklqr.linearisation.task import GymTask
from pinklqr.measuring.recommend import MeasuredRecommendation, recommend_on_task
from pinklqr.measuring.sampler import Sampler
from pinklqr.model.problem import Problem


@overload
def recommend(problem: Problem, *given: Any, **keys: Any) -> Recommendation: ...
@overload
def recommend(problem: Any, *given: Any, **keys: Any) -> Any: ...
def recommend(
    problem: Any,
    K: ArrayLike | Any = None,
    budget: float | str | None = None,
    beta_range: Sequence[float] = (0.0, 2.0),
    of: Space = "states",
    part: Part = "noise",
    length: int | None = None,
    risk: float | None = None,
    sigma: float | None = None,
    *,
    policy: Any = None,
    episodes: int | None = None,
    seed: int | None = None,
    horizon: int | None = None,
    cores: int | None = None,
) -> Recommendation | MeasuredRecommendation:
    """argmax over β and σ of the coverage, where the loss ≤ `budget` and the risk ≤ `risk`.

    The noise is `pink-noise-rl`'s, whose buffer persists across episodes. Coverage rises with σ, so
    each β gets the largest σ allowed.

    For a `Problem` the answer is computed, and the risk is `limit_risk`'s. Where that is sampled, β
    is found to an eighth of its range. It has no σ, and warns, where that would rest on a horizon
    or a start that was not given.

    For a task with a policy, five colors are measured as by `measure`, pink wins a tie, and the
    choice is confirmed on fresh episodes, at 95% confidence. An untrained agent gets one noise on
    every task: pink, with σ drawn for each episode from 0.1 to 1. It is measured beside
    the ends of `beta_range`, to show what it does on this task.

    Parameters
    ----------
    problem : Problem, or a task: a registered name or an environment
    K : (m, n) array, or for a task its policy
        The gain in a = −K s + ε, or (m, p) for a structured gain; `default_gain` by default.
    budget : float, or a share such as "10%"
        For a problem, extra cost, or a share of the noise-free cost: by default 10% without limits,
        and none with them. For a policy, lost return, or a share of what it gains over no policy:
        by default 10%.
    beta_range : (low, high)
        Where β is searched.
    of : "states", "states_and_actions", or a list of state names
        What is covered. For a task it is the observations, or a list of those that count: keys of a
        dictionary, positions, or ranges such as "0:8".
    part : "noise" or "whole"
        For a problem: the departure from the noise-free path, or all that varies.
    length : int
        Samples in one draw, by default T+1.
    risk : float
        For a problem, of failure and of clipped steps: with limits 0.05 by default. For a policy,
        the share of episodes that may terminate beyond those that do without noise.
    sigma : float
        Compare the colors at this σ. If none keeps to the constraints, the best is the one that
        overruns them least. An untrained agent gets it in place of a random σ.
    policy : anything that `Policy` takes
        For a task, in place of K. By default the agent is untrained.
    episodes : int
        For a task: per color, by default up to 24,000 steps. With a policy, those of the
        confirmation, by default at least 256.
    seed, horizon, cores : int
        For a task, as in `measure`.

    Returns
    -------
    Recommendation or MeasuredRecommendation
        `beta`, `sigma` and that `noise`; what `binds`; whether it was `measured`.

    Examples
    --------
    >>> cart = pl.Problem([[1, 0.1], [0, 1]], [0.005, 0.1], Q=1, R=1)
    >>> pl.recommend(cart.but(horizon=999, s0_cov=1), [1, 2]).outcome
    'interior'
    >>> pl.recommend("MountainCarContinuous-v0").noise.random_scale
    (0.1, 1.0)
    """
    if isinstance(problem, GymTask):
        raise ValueError("For a GymTask, use task.recommend(). To measure, give its environment.")
    if not isinstance(problem, Problem):
        if np.array_equal(of, "states_and_actions") or part not in ("noise", "whole"):
            raise ValueError("On a task, the observations are covered, whole. Drop of and part.")
        if K is not None and policy is not None:
            raise ValueError("Give the policy once: as the second argument, or as policy=.")
        policy = K if policy is None else policy
        counted = None if np.array_equal(of, "states") else of
        import_module_of(problem)
        sampler = Sampler(problem, policy, horizon, cores, counted)
        options = budget, beta_range, length, risk, sigma, episodes
        return recommend_on_task(sampler, *options, seed or 0)
    for_tasks = {"policy": policy, "episodes": episodes, "seed": seed, "horizon": horizon}
    for name, value in (for_tasks | {"cores": cores}).items():
        if value is not None:
            raise ValueError(f"{name} is for a task, and this is a linear problem. Drop it.")
    advice = exact.recommend(problem, K, budget, beta_range, of, part, length, risk, sigma)
    advice.warn_of_doubts()
    return advice
