"""A Gymnasium task as a linear problem: its linearisation about an operating point."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from pinklqr.design.recommend import Recommendation, recommend
from pinklqr.envs import quietly
from pinklqr.envs.copies import frozen_statistics
from pinklqr.envs.environments import action_range, as_environment
from pinklqr.envs.imports import import_module_of
from pinklqr.linearisation.coordinates import GetState, SetState
from pinklqr.linearisation.modelling import Modeller
from pinklqr.linearisation.real_environment import RealEnvironment
from pinklqr.linearisation.simulator import BOUND_IT, MEASURE, NoLinearModel, Simulator
from pinklqr.linearisation.validation import EPISODES, validate_on_task
from pinklqr.noise import Noise
from pinklqr.sampling.simulation import Runs, Seed, model_or_samples, replay


class GymTask:
    """An environment, linearised about an equilibrium: the operating point (`state`, `action`).

    The model is held against whole episodes of the task, and refused if they disagree. Unless you
    give the argument in brackets, it takes from the task:

    - The equilibrium (`state`, `action`): the one nearest to the mean reset. Its action is sought
      from the middle of the range or, for a servo, from its rest.
    - G and H: central differences through the environment's own `step`, with your wrappers.
    - The cost (`Q` and `R` together, and `N`): the reward's fall from its peak, where that is a
      convex quadratic. The equilibrium then moves to the peak.
    - The horizon (`horizon`): the length that episodes really have. Only an outermost `TimeLimit`
      can be exceeded.
    - The start (`s0_mean`, `s0_cov`): the mean and covariance of 8,192 resets, or 512 in
      dm_control. If you give one, the other is zero.
    - The action's scale (`action_scale`): half the action space's range.
    - The action's limits (`action_limits`): that range, or less where a wrapper clips or a motor's
      force runs out.
    - The state's limits (`state_limits`): where an episode terminates, is truncated or makes a
      contact, the ranges of joints and activations, and values at which a state is clamped.
    - Linear constraints (`constraint_matrix`, `constraint_limits`): the force limits of servos,
      the ranges of tendons, and ends across a corner of those limits.
    - Names (`state_names`): the joints.

    Parameters
    ----------
    env : a registered name, an environment, or the path of an MJCF file
    Q, R : arrays
        By default the cost is the reward's.
    state : vector, or a dict from some names to values
        The equilibrium is the one nearest to this, by default to the mean reset.
    action : vector
        From which the action that holds it is sought.
    state_names : list of str
    get_state, set_state : callables
        For a state that is not found by itself. Both get `env.unwrapped`.
    **settings
        Further arguments of `Problem`. They replace the task's horizon, start, action scale and
        limits. `action_delay`, `actuator_lag` and `sensor_cov` also apply to its rollouts.

    Attributes
    ----------
    problem : Problem
        It models the departure from the operating point.
    state, action : (n,) and (m,) arrays
        The operating point.
    state_names, action_names, left_out : lists of str
        The coordinates, and those that are left out because no action moves them.
    model_error : float
        How far one linear step misses from the start, as a share of its change.

    Methods
    -------
    recommend
    rollout

    Examples
    --------
    >>> pl.GymTask("Pendulum-v1", s0_cov=1e-4).problem
    Problem(2 states, 1 action, horizon=199)
    """

    def __init__(
        self,
        env: Any,
        Q: ArrayLike | None = None,
        R: ArrayLike | None = None,
        *,
        state: ArrayLike | Mapping[str, float] | None = None,
        action: ArrayLike | None = None,
        state_names: Sequence[str] | None = None,
        get_state: GetState | None = None,
        set_state: SetState | None = None,
        **settings: Any,
    ) -> None:
        settings = {key: value for key, value in settings.items() if value is not None}
        if (Q is None) != (R is None) or (Q is None and "N" in settings):
            raise ValueError("Give both Q and R, or neither of them and no N to use the reward.")
        import_module_of(env)
        env = as_environment(env)
        try:
            # Probing for limits may upset MuJoCo, which would say so in a file.
            with frozen_statistics(env), quietly("mujoco" in sys.modules):
                modeller = Modeller(Simulator(env, get_state, set_state), state_names, action)
                model = modeller.model_or_refusal({"Q": Q, "R": R, "state": state} | settings)
        except NoLinearModel as refusal:
            is_bounded = np.isfinite(action_range(env)).all()
            raise NoLinearModel(
                str(refusal), MEASURE if is_bounded else BOUND_IT
            ) from refusal.__cause__
        problem, point, self.simulators = model
        self.operating_point, self.model_error, self.left_out = (
            point,
            point.model_error,
            point.left_out,
        )
        self.state, self.action = np.array(point.state)[point.kept], np.array(point.action)
        self.state_names = [point.names[i] for i in point.kept]
        self.problem = problem.but(state_names=self.state_names)
        vars(self.problem)["real_environment"] = self._real_environment
        self.action_names = self.simulators[0].coordinates.action_names(len(self.action))

    def __repr__(self) -> str:
        return f"GymTask({self.operating_point.summary}; {self.problem})"

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"A GymTask has no {name}. For its Problem, use task.problem.")

    def rollout(
        self,
        K: ArrayLike,
        noise: Noise | ArrayLike,
        episodes: int | None = 100,
        seed: Seed = 0,
        keep: int | None = None,
    ) -> Runs:
        """`simulate` in the real environment, until it ends an episode or a limit is met.

        A step costs what the reward falls short of its peak or, given Q and R, the quadratic cost.
        Actions are clipped as in `simulate`. Under a delay or a lag, the commanded action is
        charged in place of the one that arrives.
        """
        (model, stored), env = model_or_samples(self.problem, noise), self._real_environment()
        with frozen_statistics(self.simulators[0].env):
            return replay(self.problem.system, K, model, stored, episodes, seed, keep, env)

    def recommend(
        self, K: ArrayLike | None = None, episodes: int = EPISODES, **options: Any
    ) -> Recommendation:
        """`recommend` under K or `default_gain`, checked on so many validation rollouts.

        If they fail more often than the risk allows, σ is lowered. `trial` has the outcome.
        """
        advice = recommend(self.problem, K, task=self.operating_point.record, **options)
        advice.warn_of_doubts()
        return validate_on_task(advice, self._real_environment(), episodes)

    def _real_environment(self) -> RealEnvironment:
        return RealEnvironment(self.simulators, self.operating_point, self.problem)
