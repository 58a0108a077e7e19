"""Training TD3 or SAC from scratch with Stable-Baselines3."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from importlib.metadata import PackageNotFoundError, version
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from pinklqr._numerics.arrays import Array, Indices
from pinklqr._numerics.display import counted, tracked
from pinklqr.envs.environments import action_range, episode_steps, half_range, make, versions
from pinklqr.envs.stable_baselines3 import action_noise, explore_with, library
from pinklqr.experiments._base import Experiment
from pinklqr.experiments._datasets import Result, keyed_seed, storable_seed, variable
from pinklqr.experiments._sizes import Size
from pinklqr.experiments._sweeps import SplitIntoJobs
from pinklqr.experiments._system import SystemBuilder
from pinklqr.measuring.recommend import UNTRAINED_SCALE
from pinklqr.noise import AdditiveNoise, ColoredNoise, EpisodeSpec, WhiteNoise, noise_settings
from pinklqr.study.noise import noise_keys
from pinklqr.study.schema import TopLevel
from pinklqr.study.values import FromAbove, count

Algorithm = Literal["TD3", "SAC"]
# The libraries' usual noise, a usual pink one, and two at the σ of the noise under test.
Rival = Literal["white, σ = 0.1", "pink, σ = 0.3", "white", "OU"]
RIVALS: list[Rival] = ["white, σ = 0.1", "white", "OU"]

NETWORK = [64, 64]
EVALUATIONS, EPISODES = 10, 5  # in a run, evenly spaced; in an evaluation
EVALUATION_SEED = 10**6  # of the resets, the same for every run
RESAMPLES = 10_000
STEP_SECONDS, UPDATE_SECONDS = 3e-4, 3e-3
Steps = Annotated[int, count(200, 10**7)]


class Train(SplitIntoJobs):
    """Does the noise help TD3 and SAC to learn? Runs from scratch, against the usual noises.

    It runs on the registered tasks, and needs Stable-Baselines3.
    """

    name = "training"
    draws_at_random = True
    needs_model = False
    figures = ("learning_curves",)

    algorithms: list[Algorithm] = Field(
        default=["TD3", "SAC"], min_length=1, max_length=2, description="`TD3`, `SAC` or both."
    )
    rivals: dict[Algorithm, list[Rival]] = Field(
        default={},
        description="For an algorithm, the noises to compare with: `white, σ = 0.1`, `white` and "
        "`OU` by default, or `pink, σ = 0.3`. Those without a σ have the given noise's. For SAC, "
        "`white` is its own sample, and the others are added to that.",
    )
    seeds: Annotated[int, count(2, 1000)] = Field(default=8, description="Runs under each noise.")
    timesteps: Steps = Field(default=100_000, description="Steps of the task in each run.")
    timesteps_of: dict[str, Steps] = Field(
        default={}, description="Another number for some systems: `{name: 20000}`."
    )
    updates: Annotated[int, count(1, 10**7)] = Field(
        default=10_000, description="Gradient steps in each run, and at most one per timestep."
    )
    gymnasium: SkipJsonSchema[Annotated[str | None, FromAbove]] = None
    simulator: SkipJsonSchema[Annotated[str | None, FromAbove]] = None

    def steps(self, study: TopLevel, build: SystemBuilder) -> Iterator[Experiment]:
        tasks = [name for name, system in study.systems.items() if system.gymnasium]
        if not tasks or {*(self.systems or ()), *self.timesteps_of} - set(tasks):
            raise ValueError("it needs a registered task. Run it on systems with `gymnasium`.")
        for name in dict.fromkeys(self.systems or tasks):
            system, merged = study.systems[name], self.merged(study, name)
            if keys := system.model_keys + ["policy"] * bool(system.policy):
                raise ValueError(f"it trains on {name} as it is. Drop {', '.join(keys)}.")
            if merged.pop("horizon") or system.horizon or study.horizon:
                raise ValueError(f"it trains on whole episodes of {name}. Drop horizon.")
            if not {"sigma", "random_scale"} & (given := merged["noise"].given()).keys():
                merged["noise"] = noise_keys(**given, sigma=1.0, random_scale=[*UNTRAINED_SCALE])
            merged |= {"timesteps": self.timesteps_of.get(name, self.timesteps), "timesteps_of": {}}
            yield self.but(
                **merged, gymnasium=system.gymnasium, simulator=_libraries(system.gymnasium)
            )

    def check(self) -> None:
        env = make(str(self.gymnasium))
        if not (steps := episode_steps(env)):
            raise ValueError(f"{self.gymnasium} has no time limit, so no evaluation would end.")
        if len(set(self.pairs)) < len(self.pairs):
            raise ValueError("algorithms or rivals names one twice.")
        self.additive_noise.check(EpisodeSpec(steps, half_range(action_range(env))))

    @property
    def additive_noise(self) -> AdditiveNoise:
        if not isinstance(self.noise_model, AdditiveNoise):
            raise ValueError("it needs an additive noise, such as a colored one.")
        return self.noise_model

    @property
    def pairs(self) -> list[tuple[Algorithm, str]]:
        """Each algorithm with each of its explorations."""
        return [(a, how) for a in self.algorithms for how in ("given", *self.rivals.get(a, RIVALS))]

    @property
    def steps_per_update(self) -> int:
        return max(1, round(self.timesteps / self.updates))

    def item_count(self) -> int:
        return len(self.pairs) * self.seeds

    def size(self) -> Size:
        seconds = self.timesteps * (STEP_SECONDS + UPDATE_SECONDS / self.steps_per_update)
        return Size(seconds * self.item_count(), 2000, pieces=self.item_count())

    def solve(self, items: Indices) -> dict[str, Array]:
        """A seed gives every noise the same first networks and resets."""
        assert self.seed is not None
        first = keyed_seed(self.seed, self.name, str(self.system), WhiteNoise())[0] // 2
        noise, lengths = self.additive_noise, (self.timesteps, self.steps_per_update)
        make_env, curves = partial(make, str(self.gymnasium)), []
        for item in tracked(items, "training runs"):
            pair, run = divmod(int(item), self.seeds)
            curves.append(learning_curve(make_env, *self.pairs[pair], noise, *lengths, first + run))
        return {"returns": np.array(curves)}

    def compute(self) -> Result:
        curves = self.solved()["returns"].reshape(-1, self.seeds, EVALUATIONS)
        trained = dict(zip(self.pairs, curves, strict=True))
        explorations = list(dict.fromkeys(how for _, how in self.pairs))
        not_run = np.full_like(curves[0], np.nan)
        returns = np.array(
            [[trained.get((a, how), not_run) for how in explorations] for a in self.algorithms]
        )
        scores = np.stack([returns.mean(axis=-1), returns[..., -1]], axis=2)
        timesteps = evaluation_steps(self.timesteps)
        variables = {
            "algorithm": variable("algorithm", self.algorithms, "of Stable-Baselines3"),
            "exploration": variable("exploration", explorations, "the noise, and its rivals"),
            "timestep": variable("timestep", timesteps, "steps of the task"),
            "measure": variable("measure", ["average", "final"], "over the evaluations"),
            "estimate": variable("estimate", ["mean", "low", "high"], "95% bootstrap interval"),
            "returns": variable("algorithm exploration run timestep", returns, "without noise"),
        }
        for name, last, samples, meaning in (
            ("curve", "timestep", returns.mT, "return at each evaluation"),
            ("score", "measure", scores, "return over training, and at its end"),
            ("lead", "measure", scores[:, :1] - scores, "the given noise's score less this one's"),
        ):
            dims = f"estimate algorithm exploration {last}"
            variables[name] = variable(dims, _mean_with_interval(samples), meaning)
        attrs: dict[str, Any] = {
            "title": "Training from scratch",
            "system": self.system,
            "gymnasium": self.gymnasium,
            "setting": f"{self.gymnasium}, an update every "
            + counted(self.steps_per_update, "step"),
            "noise": json.dumps(noise_settings(self.noise_model)),
            "sweep": "",
            "network": str(NETWORK),
            "episodes": EPISODES,
            "seed": storable_seed(self.seed or 0),
            "simulator": self.simulator,
        }
        return Result(variables, attrs)


def _mean_with_interval(samples: Array) -> Array:
    """The mean over the last axis, and the 2.5% and 97.5% points of the percentile bootstrap."""
    runs = samples.shape[-1]
    weights = np.random.default_rng(0).multinomial(runs, np.full(runs, 1 / runs), RESAMPLES) / runs
    return np.array([samples.mean(axis=-1), *np.quantile(samples @ weights.T, [0.025, 0.975], -1)])


def _libraries(task: str | None) -> str:
    """Their versions, so that a change of one reruns the training."""
    try:
        return ", ".join(
            [versions(task), *(f"{k} {version(k)}" for k in ("stable-baselines3", "torch"))]
        )
    except PackageNotFoundError:
        raise ValueError("it needs the library: pip install stable-baselines3") from None


def learning_curve(
    make_env: Callable[[], Any],
    algorithm: Algorithm,
    exploration: str,
    noise: AdditiveNoise,
    steps: int,
    steps_per_update: int,
    seed: int,
) -> Array:
    """The mean return without exploration after each tenth of the steps, (EVALUATIONS,).

    All settings but the size of the networks and the rate of updates are the library's defaults.
    """
    sb3 = library("training")
    import torch

    torch.set_num_threads(1)  # a job's result must not depend on its cores
    keys = {"policy_kwargs": {"net_arch": NETWORK}, "train_freq": steps_per_update, "seed": seed}
    env = make_env()
    policy = "MultiInputPolicy" if hasattr(env.observation_space, "spaces") else "MlpPolicy"
    model = getattr(sb3, algorithm)(policy, env, device="cpu", **keys)
    _explore(model, algorithm, exploration, noise)
    tested, curve = sb3.common.vec_env.DummyVecEnv([make_env] * EPISODES), []
    due = set(evaluation_steps(steps))

    def evaluate(*_: Any) -> bool:
        if model.num_timesteps in due:
            tested.seed(EVALUATION_SEED)
            returns = sb3.common.evaluation.evaluate_policy(model, tested, EPISODES, warn=False)
            curve.append(returns[0])
        return True

    model.learn(steps, callback=evaluate)
    return np.array(curve)


def evaluation_steps(steps: int) -> list[int]:
    return [steps * (i + 1) // EVALUATIONS for i in range(EVALUATIONS)]


def _explore(model: Any, algorithm: Algorithm, how: str, noise: AdditiveNoise) -> None:
    """Each as a user would write it. So SAC's white noise is its own, and `action_noise` adds."""
    theirs, ones = library("training").common.noise, np.ones(model.action_space.shape)
    if how == "given":
        own_sigma = noise.with_fields(sigma=1.0, random_scale=None)
        explore_with(model, own_sigma if algorithm == "SAC" else noise)
    elif how == "pink, σ = 0.3":
        model.action_noise = action_noise(ColoredNoise(1, 0.3), model.get_env())
    elif how == "OU":
        model.action_noise = theirs.OrnsteinUhlenbeckActionNoise(0 * ones, noise.rms_scale * ones)
    elif (algorithm, how) != ("SAC", "white"):
        sigma = noise.rms_scale if how == "white" else 0.1
        model.action_noise = theirs.NormalActionNoise(0 * ones, sigma * ones)
