"""Episodes of a real task, on their own and beside its linear model."""

import json
from collections.abc import Iterator
from functools import cached_property, partial
from math import ceil
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, PrivateAttr
from pydantic.json_schema import SkipJsonSchema

from pinklqr._numerics import limits
from pinklqr._numerics.arrays import Array, Indices, mean_and_error
from pinklqr._numerics.display import tracked
from pinklqr.answers.line import rounded_down
from pinklqr.design.recommend import recommend
from pinklqr.envs.environments import versions
from pinklqr.exact.cost import cost_or_estimate, cost_std, evaluator
from pinklqr.experiments._base import Experiment
from pinklqr.experiments._datasets import (
    AXES,
    Result,
    Variables,
    keyed_seed,
    on_grid,
    storable_seed,
    variable,
)
from pinklqr.experiments._sizes import BASE_MB, NUMBER_MB, TASK_STEP_SECONDS, Size, Workload
from pinklqr.experiments._sweeps import NoiseSweep, ParallelSweep, SplitIntoJobs, axis_values
from pinklqr.experiments._system import SystemBuilder
from pinklqr.experiments.problem import with_digest
from pinklqr.linearisation.real_environment import COPIES
from pinklqr.linearisation.validation import real_episodes
from pinklqr.measuring import coverage
from pinklqr.measuring.coverage import GROUPS, departure, mean_path, padded, sample_of_steps
from pinklqr.measuring.measure import Measurement, measure_each, proportion_error, require_additive
from pinklqr.measuring.sampler import NO_NOISE, Sampler
from pinklqr.noise import noise_settings
from pinklqr.policies.policy import Policy
from pinklqr.study.schema import TopLevel
from pinklqr.study.system import Mjcf, PolicyFile
from pinklqr.study.values import FromAbove, Horizon, count

MOST_POINTS = 200
PATHS, PATH_STEPS = 4, 200  # that are stored
ENTROPY_POINTS = 1024  # from each half of the episodes
ENTROPY_GROUPS = 8  # of its jackknife, each of which costs a search for neighbours
Episodes = Annotated[int, count(GROUPS, limits.TASK_EPISODES)]
OUTCOMES = {
    "returns": (float, "return of each episode"),
    "lengths": (int, "its number of steps"),
    "terminated": (bool, "whether it ended before the time limit: a failure, or a success"),
}


class Measure(SplitIntoJobs, NoiseSweep):
    """What each noise of a grid does on a task, measured on its episodes. It needs no model.

    It runs on the tasks without a linear model or, if you name the section, on all tasks.
    """

    name = "measurement"
    on_by_default = draws_at_random = True
    needs_model = False
    default_points = 5
    default_sigmas = [0.01, 0.03, 0.1, 0.3]  # noqa: RUF012
    figures = ("measured_return", "measured_paths", "coverage_over_beta")

    horizon: Horizon | None = Field(
        default=None,
        description="T. Episodes are cut after T + 1 steps. Default: the task's time limit.",
    )
    episodes: Episodes = Field(default=64, description="Per grid point.")
    episodes_of: dict[str, Episodes] = Field(
        default={},
        description="Another number for some systems, such as those that end early: `{name: 512}`.",
    )
    gymnasium: SkipJsonSchema[Annotated[str | None, FromAbove]] = None
    mjcf: SkipJsonSchema[Annotated[Mjcf | None, FromAbove]] = None
    policy: SkipJsonSchema[Annotated[PolicyFile | None, FromAbove]] = None
    simulator: SkipJsonSchema[Annotated[str | None, FromAbove]] = None

    _sampler: Sampler | None = PrivateAttr(default=None)

    def asks_for_models(self, study: TopLevel) -> bool:
        """A study without this section measures the tasks that have no linear model."""
        return self.name not in study.model_fields_set

    def steps(self, study: TopLevel, build: SystemBuilder) -> Iterator[Experiment]:
        tasks = {name: system for name, system in study.systems.items() if system.task}
        if self.asks_for_models(study):
            tasks = {name: system for name, system in tasks.items() if system.no_model}
        elif not tasks or set(self.systems or ()) - set(tasks):
            raise ValueError("it needs a real environment. Run it on tasks: `gymnasium` or `mjcf`.")
        for name in dict.fromkeys(self.systems or tasks):
            mjcf, policy = with_digest(tasks[name].mjcf), tasks[name].policy
            policy = policy and policy.model_copy(update={"digest": Policy(policy.file).digest})
            settings: dict[str, Any] = {
                "gymnasium": tasks[name].gymnasium,
                "mjcf": mjcf,
                "policy": policy,
            }
            settings["simulator"] = versions(tasks[name].gymnasium)
            yield self.but(**self.merged(study, name), **settings).with_defaults()

    def merged(self, study: TopLevel, name: str) -> dict[str, Any]:
        if unknown := self.episodes_of.keys() - study.systems.keys():
            raise ValueError(f"episodes_of names {min(unknown)}. Use {', '.join(study.systems)}.")
        own = {"episodes": self.episodes_of.get(name, self.episodes), "episodes_of": {}}
        return super().merged(study, name) | own

    def on(self, env: Any, policy: Any) -> Self:
        """A copy that runs on these objects, and not on a name and a file."""
        copy = self.but()
        copy._sampler = Sampler(env, policy, self.horizon)
        return copy

    @cached_property
    def sampler(self) -> Sampler:
        policy = self.policy and Policy(self.policy.file)
        if self.policy and policy and policy.digest != self.policy.digest:
            raise ValueError(f"{self.policy.file} changed during the run. Run it again.")
        task = self.mjcf.model_dump() if self.mjcf else self.gymnasium
        return self._sampler or Sampler(task, policy, self.horizon, cores=1)

    def check(self) -> None:
        limits.require("The number of grid points", self.point_count, MOST_POINTS)
        for noise in self.noise_grid.noises():
            require_additive(noise, self.sampler)
            if not noise.scale.any():
                raise ValueError("Episodes without noise are always run. Drop sigma 0.")
        limits.require("episodes × steps × entries", self._kept_numbers, limits.STORED_NUMBERS)

    def size(self) -> Size:
        n = len(self.sampler.origin)
        seconds = (
            TASK_STEP_SECONDS * self.sampler.noise_free_steps * self.episodes * self.point_count
        )
        solved = self.point_count * n * (GROUPS * n + 2 * ENTROPY_POINTS + 2 * PATHS * PATH_STEPS)
        solved += self.point_count * 2 * GROUPS * PATH_STEPS
        working = BASE_MB + NUMBER_MB * self._kept_numbers / 2
        return Size(seconds, working, NUMBER_MB * solved, self.point_count)

    @property
    def _kept_numbers(self) -> int:
        return self.episodes * self.sampler.episode.steps * len(self.sampler.origin)

    def _measured(self, noise: Any, with_policy: bool = True) -> Measurement:
        """On the same resets and normal draws at every grid point."""
        assert self.seed is not None
        seed = keyed_seed(self.seed, self.name, str(self.system), NO_NOISE)
        episodes = self.episodes
        return measure_each(self.sampler, [noise], episodes, seed, episodes, with_policy)[0]

    @cached_property
    def noise_free(self) -> Measurement:
        return self._measured(NO_NOISE)

    @cached_property
    def amplitude(self) -> Array:
        return np.concatenate(self.noise_free.observations).std(axis=0)

    def solve(self, items: Indices) -> dict[str, Array]:
        steps, rows = min(PATH_STEPS, self.sampler.episode.steps), []
        noise_free = self._in_amplitudes(self.noise_free, steps)
        for point in tracked(items, "grid points"):
            runs = self._measured(self.noise_grid.noise(point))
            paths = padded(runs.observations, steps)
            sample = [sample_of_steps(runs.observations[i::2], ENTROPY_POINTS) for i in (0, 1)]
            rows.append(
                {name: getattr(runs, name) for name in (*OUTCOMES, "moments")}
                | departure(self._in_amplitudes(runs, steps) - noise_free)._asdict()
                | {"paths": paths[:PATHS].copy(), "mean": mean_path(paths), "sample": sample}
            )
        return {name: np.array([row[name] for row in rows], float) for name in rows[0]}

    def _in_amplitudes(self, runs: Measurement, steps: int) -> Array:
        """The entries that vary without noise: their first steps, and last their time average."""
        averages = [episode.mean(axis=0, keepdims=True) for episode in runs.observations]
        paths, entries = padded(runs.observations, steps), self.noise_free.entries
        return np.concatenate([paths, averages], axis=1)[..., entries] / self.amplitude[entries]

    def compute(self) -> Result:
        solved, sampler = self.solved(), self.sampler
        entries = coverage.shared_entries(list(solved["moments"]), sampler.origin, sampler.name)
        variables = {name: variable(name, v, AXES.get(name, name)) for name, v in self.grid.items()}
        variables["entry"] = variable("entry", entries, "index in the flattened observation")
        variables |= self._outcomes(solved) | self._coverages(solved, entries)
        variables |= self._paths(solved, entries)
        noise = {k: v for k, v in noise_settings(self.noise_model).items() if k not in self.grid}
        horizon = sampler.episode.steps - 1
        attrs = {
            "title": "Exploration noise on a task, measured",
            "system": self.system,
            "gymnasium": sampler.name,
            "policy": sampler.policy_name,
            "setting": sampler.setting,
            "horizon": horizon,
            "noise": json.dumps(noise),
            "sweep": " ".join(self.grid),
            "episodes": self.episodes,
            "seed": storable_seed(self.seed or 0),
            "simulator": versions(),
        }
        return Result(variables, attrs)

    def _outcomes(self, solved: dict[str, Array]) -> Variables:
        grid, variables = partial(on_grid, self.grid, ""), {}
        for name, (kind, meaning) in OUTCOMES.items():
            variables[name] = on_grid(self.grid, "episode", solved[name].astype(kind), meaning)
            values, without = getattr(self.noise_free, name), f"{name}, without noise"
            variables[f"noise_free_{name}"] = variable("episode", values, without)
        idle = self._measured(NO_NOISE, False) if self.sampler.policy else self.noise_free
        variables["reset_seed"] = variable("episode", self.noise_free.seeds, "at every grid point")
        variables["no_policy_returns"] = variable("episode", idle.returns, "without the policy too")
        for mean, error, meaning, values in (
            ("mean_return", "return_error", "mean return", solved["returns"]),
            ("mean_length", "length_error", "mean number of steps", solved["lengths"]),
            (
                "loss",
                "loss_error",
                "return lost to the noise",
                self.noise_free.returns - solved["returns"],
            ),
        ):
            means, errors = mean_and_error(values)
            variables |= {mean: grid(means, meaning), error: grid(errors, "its standard error")}
        terminated = solved["terminated"] > 0
        return variables | {
            "termination_rate": grid(terminated.mean(axis=1), "share of episodes that terminate"),
            "termination_error": grid(proportion_error(terminated), "its standard error"),
        }

    def _coverages(self, solved: dict[str, Array], entries: Indices) -> Variables:
        grid = partial(on_grid, self.grid)
        values = np.array([coverage.pseudo_values(m, entries) for m in solved["moments"]])
        means, errors = mean_and_error(values)
        covariances = coverage.covariance(solved["moments"].sum(axis=1), entries)
        # Distances need a unit for each entry. Noises that differ only in color share theirs.
        variances = np.einsum("...ii->...i", covariances).reshape(
            -1, len(self.grid.get("sigma", [1])), len(entries)
        )
        units = np.tile(np.sqrt(variances.mean(axis=0)), (len(variances), 1))
        count = np.isfinite(solved["sample"][..., 0]).sum(axis=-1).min()  # the same for all
        entropy = np.array(
            [
                _entropies(sample[..., entries] / unit, sample[..., -1]) + np.log(unit).sum()
                for sample, unit in zip(solved["sample"][:, :, :count], units, strict=True)
            ]
        )
        return {
            "coverage": grid("", means, "log-determinant of the covariance, less its bias"),
            "coverage_bias": grid(
                "", np.linalg.slogdet(covariances).logabsdet - means, "that bias"
            ),
            "coverage_error": grid("", errors, "its standard error"),
            "coverage_groups": grid("group", values, "its jackknife pseudo-values, paired"),
            "covariance": grid("entry entry_column", covariances, "of the observations"),
            "entropy": grid("", entropy[:, 0], "nearest-neighbour entropy, up to a constant"),
            "entropy_groups": grid("entropy_group", entropy[:, 1:], "its pseudo-values, paired"),
        }

    def _paths(self, solved: dict[str, Array], entries: Indices) -> Variables:
        grid, steps = partial(on_grid, self.grid), solved["mean"].shape[1]
        mean = mean_path(padded(self.noise_free.observations, steps))[:, entries]
        variables = {
            "t": variable("t", np.arange(steps), "time step"),
            "paths": grid("path t entry", solved["paths"][..., entries], "the first episodes"),
            "mean_path": grid("t entry", solved["mean"][..., entries], "mean observation"),
            "noise_free_mean_path": variable("t entry", mean, "mean observation without noise"),
            "amplitude": variable("entry", self.amplitude[entries], "its standard deviation"),
        }
        shift, variance = solved["shift_squared"], solved["variance"]
        for name, dims, squares, meaning in (
            ("mean_shift", "t", shift[..., :-1], "RMS, in amplitudes"),
            ("path_std", "t", variance[..., :-1], "what the noise adds, likewise"),
            ("average_shift", "", shift[..., -1], "shift of the time average, likewise"),
        ):
            variables[name] = grid(dims, np.sqrt(np.maximum(squares[:, 0], 0)), meaning)
            groups = grid(f"group {dims}", squares[:, 1:], "pseudo-values of its square")
            variables[f"{name}_groups"] = groups
        return variables


def _entropies(halves: Array, episodes: Array) -> Array:
    """The entropy, and then jackknife pseudo-values whose mean it is."""
    kept = (episodes % ENTROPY_GROUPS != group for group in range(-1, ENTROPY_GROUPS))
    whole, *others = (
        coverage.nearest_neighbour_entropy(halves[0, first], halves[1, second])
        for first, second in kept
    )
    with np.errstate(invalid="ignore"):  # it is −∞ where all points coincide
        return whole + (ENTROPY_GROUPS - 1) * np.append(0, np.subtract(np.mean(others), others))


class RealityCheck(ParallelSweep):
    """What the linear model predicts for a task, beside rollouts in the real environment.

    It runs on the tasks.
    """

    name = "reality_check"
    draws_at_random = runs_the_task = True
    default_sigmas = [0.01, 0.03, 0.1, 0.3]  # noqa: RUF012
    figures = ("predicted_and_measured",)

    episodes: Annotated[int, count(2, 10**6)] = Field(default=128, description="Per grid point.")
    recommended: bool | None = Field(
        default=None,
        description="Add the recommended β and σ to the sweep. Default: `true`, unless you give "
        "a sweep.",
    )
    recommendation: SkipJsonSchema[Annotated[tuple[float, float] | None, FromAbove]] = None

    def steps(self, study: TopLevel, build: SystemBuilder) -> Iterator[Experiment]:
        tasks = [name for name, system in study.systems.items() if system.task]
        if not tasks or set(self.systems or ()) - set(tasks):
            raise ValueError("it needs a real environment. Run it on tasks: `gymnasium` or `mjcf`.")
        names = self.with_models(study, self.systems or tasks)
        return (self.resolve(study, name, build) for name in names)

    def with_safe_sigma(self, section: Self) -> Self:
        """Adds the recommended point to the grid, whose own σ is meant to pass the limits."""
        axes = self.sweep or {}
        has_axes = axes.keys() == {"beta", "sigma"}
        if self.recommended and not has_axes:
            raise ValueError("`recommended` needs a sweep over beta and sigma.")
        by_default = has_axes and section.sweep is None
        if not (by_default if self.recommended is None else self.recommended):
            return self if "sigma" in axes else super().with_safe_sigma(section)
        advice = recommend(self.problem, self.gain)
        # Rounded, so that no machine's last digits rerun the episodes.
        point = {"beta": advice.beta, "sigma": rounded_down(float(advice.noise.scale), 4)}
        axes = {name: [*axis_values(name, axes[name]).tolist(), point[name]] for name in axes}
        return self.but(sweep=axes, recommendation=tuple(point.values()))

    def check(self) -> None:
        limits.require("The number of grid points", self.point_count, MOST_POINTS)
        limits.require("grid points × episodes", self.point_count * self.episodes, 10**7)
        super().check()
        for noise in self.noise_models():
            evaluator(self.problem.system, noise).require_variance()
        if self.problem.process_cov.any():
            raise ValueError("The real environment has no process noise. Drop process_cov.")

    def workload(self) -> Workload:
        episodes, pieces = self.point_count * self.episodes, self.item_count()
        return Workload(variances=1, slow_episodes=episodes, stored_numbers=episodes, pieces=pieces)

    @property
    def blocks(self) -> int:
        """Of episodes that run side by side, at each grid point."""
        return ceil(self.episodes / COPIES)

    def item_count(self) -> int:
        return self.point_count * self.blocks

    def solve(self, items: Indices) -> dict[str, Array]:
        environment, outcomes = self.real_environment(), np.zeros((len(items), 3, COPIES))
        for row, item in zip(outcomes, tracked(items, "blocks of real episodes"), strict=True):
            point, block = divmod(int(item), self.blocks)
            noise, size = self.noise_grid.noise(point), min(COPIES, self.episodes - block * COPIES)
            seed = [*self.seed_for(noise), block]
            runs, failed, _ = real_episodes(environment, self.gain, noise, size, seed)
            row[:, :size] = runs.costs, runs.lengths, failed
        return {"costs": outcomes[:, 0], "lengths": outcomes[:, 1], "failed": outcomes[:, 2]}

    def compute(self) -> Result:
        problem, K, noises = self.problem, self.gain, self.noise_grid.noises()
        solved = self.solved()
        costs, lengths, failed = (
            solved[name].reshape(len(noises), -1)[:, : self.episodes]
            for name in ("costs", "lengths", "failed")
        )
        std = costs.std(axis=1, ddof=1)
        grid, episodes = partial(on_grid, self.grid, ""), partial(on_grid, self.grid, "episode")
        predicted = [cost_or_estimate(problem, K, noise).total for noise in noises]
        variables = {
            "cost": grid(predicted, "expected cost in the linear model"),
            "cost_std": grid([cost_std(problem, K, n) for n in noises], "its standard deviation"),
            "costs": episodes(costs, "cost of each real episode, to its end"),
            "lengths": episodes(lengths.astype(int), "its number of steps"),
            "failed": episodes(failed > 0, "whether it terminated, or diverged"),
            "measured_cost": grid(costs.mean(axis=1), "mean cost of the real episodes"),
            "measured_std": grid(std, "their standard deviation"),
            "standard_error": grid(std / np.sqrt(self.episodes), "error of that mean"),
            "ended_early": grid(np.mean(lengths < problem.steps, axis=1), "share that terminated"),
        }
        title = "The linear model against the real environment"
        attrs = {"episodes": self.episodes, "simulator": versions()}
        if self.recommendation:
            attrs["recommended_beta"], attrs["recommended_sigma"] = self.recommendation
        return self.result(title, variables, **attrs)
