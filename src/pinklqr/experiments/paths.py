"""Noise, and the paths that it drives."""

import json
from collections.abc import Iterator
from functools import cached_property, partial
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import AfterValidator, Field

from pinklqr._numerics import limits
from pinklqr._numerics.arrays import Array
from pinklqr._numerics.display import tracked
from pinklqr.exact.cost import evaluator, expected_trajectory, is_exact
from pinklqr.exact.coverage import log_determinant
from pinklqr.exact.risk_curve import RiskCurve, as_risk, find_root
from pinklqr.experiments._base import Experiment
from pinklqr.experiments._datasets import (
    AXES,
    SENSOR_NOISE,
    Result,
    Variables,
    gain_dims,
    keyed_seed,
    on_grid,
    scheme_axis,
    storable_seed,
    time_axis,
    variable,
)
from pinklqr.experiments._sizes import NUMBER_MB, Size, Workload
from pinklqr.experiments._sweeps import (
    ADDITIVE,
    MOST_PANELS,
    MatchedComparison,
    SweepExperiment,
    axis_values,
)
from pinklqr.experiments._system import SystemBuilder
from pinklqr.model.hardware import applied_actions
from pinklqr.model.plants import power_system
from pinklqr.model.problem import Problem
from pinklqr.noise import AdditiveNoise, ColoredNoise, MovementPrimitive, noise_settings
from pinklqr.noise.guide import Guide
from pinklqr.sampling.clipped import upper_confidence_bound
from pinklqr.sampling.estimate import Sample
from pinklqr.sampling.simulation import Runs, generator, replay, sample_noise, simulate
from pinklqr.study.noise import GuideKeys
from pinklqr.study.schema import TopLevel
from pinklqr.study.values import Axis, Episodes, Number, count

SEQUENCES_SHOWN = 3
MOST_DECADES = 24


class Spectra(Experiment):
    """Sequences of colored noise and their power spectra (Figs. 1 and 2).

    The noise is always plain colored noise.
    """

    name = "spectra"
    needs_system = needs_model = False
    on_by_default = draws_at_random = True
    figures = ("fig1_noise_sequences", "fig2_power_spectra")

    sweep: dict[Literal["beta"], Axis] = Field(
        default={"beta": [0.0, 0.5, 1.0, 1.5, 2.0]},
        min_length=1,
        description="The values of `beta`: a list or `{start, stop, num}`.",
    )
    length: Annotated[int, count(8, 10**6)] = Field(
        default=256, description="Samples in a sequence."
    )
    draws: Episodes = Field(
        default=2000, description="Sequences over which each spectrum is averaged."
    )

    @property
    def betas(self) -> Array:
        return axis_values("beta", self.sweep["beta"])

    def check(self) -> None:
        limits.require("The number of values of beta", len(self.betas), MOST_PANELS)
        limits.require("draws × length", self.draws * self.length, limits.STORED_NUMBERS / 5)
        decades = np.abs(self.betas).max() * np.log10(self.length / 2)
        remedy = "Rounding would hide the rest; lower beta or length."
        limits.require("The spectrum's range in decades", decades, MOST_DECADES, remedy)

    def size(self) -> Size:
        numbers = self.draws * self.length
        return Size(1e-7 * numbers * len(self.betas), result_mb=NUMBER_MB * numbers)

    def compute(self) -> Result:
        length, draws, betas = self.length, self.draws, self.betas
        assert self.seed is not None
        one_channel = Problem(0, 1, 1, 1, horizon=length - 1)
        frequency = np.fft.rfftfreq(length)[1:]
        sequences, sampled, exact = [], [], []
        for beta in betas:
            noise = ColoredNoise(beta)
            seed = keyed_seed(self.seed, "spectra", "", noise)
            samples = sample_noise(one_channel, noise, draws, seed)[..., 0]
            sequences.append(samples[:SEQUENCES_SHOWN].copy())
            sampled.append(np.mean(np.abs(np.fft.rfft(samples)[:, 1:]) ** 2, axis=0) / length)
            exact.append(noise.spectrum(length)[1:, 0])
        fits = np.array([np.polyfit(np.log(frequency), np.log(power), 1) for power in sampled])
        variables = {
            "beta": variable("beta", betas, AXES["beta"]),
            "t": variable("t", np.arange(length), "time step"),
            "frequency": variable("frequency", frequency, "frequency in cycles per step"),
            "sequences": variable("beta draw t", sequences, "first draws of the noise"),
            "sampled_power": variable("beta frequency", sampled, "mean of |DFT|^2 / length"),
            "exact_power": variable("beta frequency", exact, "expectation of |DFT|^2 / length"),
            "slope": variable("beta", fits[:, 0], "fitted slope of log power on log frequency"),
            "intercept": variable("beta", fits[:, 1], "intercept of that line"),
        }
        fixed = noise_settings(ColoredNoise(length=length))
        del fixed["beta"]
        attrs = {"noise": json.dumps(fixed), "draws": draws, "seed": storable_seed(self.seed)}
        return Result(
            variables, {"title": "Colored noise sequences and their power spectra"} | attrs
        )


class Draws(SweepExperiment):
    """The stored noise that drives the trajectories of Fig. 3."""

    name = "noise"
    draws_at_random = True
    previews: ClassVar[tuple[str, ...]] = ("noise_draws",)
    is_section = stores_risks = False  # `trajectories` asks for it
    ignores: ClassVar[tuple[str, ...]] = ("K",)

    episodes: Episodes | None = Field(
        default=None, description="Per grid point. Default: 1000, fewer if they are very long."
    )

    @property
    def episode_count(self) -> int:
        numbers = self.problem.steps * self.problem.H.size
        return self.episodes or int(np.clip(2 * 10**7 // numbers, 2, 1000))

    @property
    def stored_numbers(self) -> int:
        return self.point_count * self.episode_count * self.problem.steps * self.problem.H.size

    def check(self) -> None:
        limits.require("The number of panels in the sweep", self.point_count, MOST_PANELS)
        super().check()
        for noise in self.noise_models():
            noise.draw_size(self.problem)  # refuses noise that cannot be drawn over this horizon
        what = "panels × episodes × (horizon + 1) × states × actions"
        limits.require(what, self.stored_numbers, limits.STORED_NUMBERS, "Use fewer episodes.")

    def workload(self) -> Workload:
        episodes = self.point_count * self.episode_count
        return Workload(episodes=episodes, stored_numbers=self.stored_numbers)

    def compute(self) -> Result:
        problem = self.problem
        draws = [
            sample_noise(problem, noise, self.episode_count, self.seed_for(noise))
            for noise in self.noise_grid.noises()
        ]
        if draws[0].ndim == 3:
            stored = on_grid(self.grid, "episode t action", draws, "noise added to the action")
        else:
            # A sweep may vary the number of draws, so each is repeated up to the largest number.
            most = max(draw.shape[1] for draw in draws)
            draws = [draw.take(range(most), axis=1, mode="clip") for draw in draws]
            dims = f"episode draw {gain_dims(problem)}"
            stored = on_grid(self.grid, dims, draws, "noise added to the gain")
        return self.result("Noise samples", {"draws": stored})


class Trajectories(Draws):
    """Simulated trajectories, their mean, and the exact expected trajectory (Fig. 3)."""

    name = "trajectories"
    on_by_default = is_section = stores_risks = True
    sweeps_sigma = False
    ignores = previews = ()
    figures = ("fig3_trajectories",)

    paths: Annotated[int, count(1, 1000)] = Field(
        default=30, description="How many episodes are stored and drawn."
    )

    def steps(self, study: TopLevel, build: SystemBuilder) -> Iterator[Experiment]:
        for step in super().steps(study, build):
            shared = {key: getattr(step, key) for key in Draws.model_fields}
            yield Draws.model_construct(**shared).but(K=None)
            yield step

    def compute(self) -> Result:
        problem, K, noises = self.problem, self.gain, self.noise_grid.noises()
        draws = self.inputs_from("noise")[0]["draws"].values
        draws = draws.reshape(len(noises), *draws.shape[len(self.grid) :])
        episodes = draws.shape[1]
        # What matters here is the tail of the states, whatever Q and the discount make of them.
        watched = power_system(problem.system, K)
        watched = watched.but(Q=watched.to_states.T @ watched.to_states, R=0 * watched.R)
        paths, sensor_noise, means, errors, trusted, squares = [], [], [], [], [], []
        for noise, stored in zip(noises, draws, strict=True):
            runs = replay(problem.system, K, noise, stored, seed=self.seed_for(noise, "start"))
            paths.append(runs.states[: self.paths].copy())
            sensor_noise.append(runs.sensor_noise[: self.paths].copy())
            sizes = np.sum(runs.states**2, axis=(1, 2))
            trusted.append(evaluator(watched, noise).trusts(0 * K, Sample.of(sizes)))
            missing = 0.0 if trusted[-1] else np.nan
            means.append(runs.states.mean(axis=0) + missing)
            errors.append(runs.states.std(axis=0, ddof=1) / np.sqrt(episodes) + missing)
            squares.append(np.mean(runs.states**2, axis=(0, 1)))

        grid = partial(on_grid, self.grid)
        weight = np.mean(squares, axis=0) * np.diag(problem.Q)
        variables = {
            "t": time_axis(problem),
            "paths": grid("path t state", paths, "states of the first episodes"),
            "mean": grid("t state", means, "sample mean of the state"),
            "standard_error": grid("t state", errors, "standard error of that mean"),
            "trustworthy": grid("", trusted, "false where the mean is missing: sampling fails"),
            "state_cost": variable("state", weight, "Q[i,i] times the mean square of state i"),
        }
        if problem.sensor_cov.any():
            variables["sensor_noise"] = grid("path t sensor", sensor_noise, SENSOR_NOISE)
        if all(is_exact(problem, noise) for noise in noises):
            exact = [expected_trajectory(problem, K, noise) for noise in noises]
            variables["expected"] = grid("t state", exact, "exact expected state")
        return self.result("Trajectories under noise", variables, episodes=episodes)


PATHS = 20
MOST_DOUBLINGS = 4  # of the σ at which the bound on the risk is met without constraints


class Guidance(MatchedComparison):
    """Constant σ, and guided noise with and without constraints, at equal risk of touching a wall.

    Each scheme stands alone, and takes nothing from `noise`.
    """

    name = "guidance"
    draws_at_random = True
    stores_risks = False  # it counts the episodes that touch a wall itself
    figures = ("guided_paths",)
    usual_schemes = {name: ADDITIVE[name] for name in ("white", "pink")}  # noqa: RUF012

    guide: GuideKeys | None = Field(
        default=None,
        description="The movement primitive, whose outputs are the first states. Default: "
        "required.",
    )
    risk: Annotated[Number, AfterValidator(as_risk), Field(ge=0.001, le=0.5)] = Field(
        default=0.05, description="The share of episodes that may touch a wall."
    )
    episodes: Annotated[int, count(100, 10**6)] = Field(
        default=4000, description="Simulated under each noise."
    )

    @cached_property
    def guides(self) -> dict[str, Guide | None]:
        if not self.guide:
            raise ValueError("Give it a guide, with demonstrations and a tracking_gain.")
        settings = self.guide.model_dump()
        free = Guide.from_settings(settings | {"normals": None, "bounds": None})
        bound = {"constrained": Guide.from_settings(settings)} if self.guide.normals else {}
        return {"constant σ": None, "guided": free, **bound}

    def variants(self) -> dict[str, AdditiveNoise]:
        variants: dict[str, AdditiveNoise] = {}
        for name, noise in self.named_noises.items():
            if not isinstance(noise, AdditiveNoise) or noise.guide:
                raise ValueError(f"schemes.{name} must be additive, and have no guide of its own.")
            for label, guide in self.guides.items():
                variants[f"{name}, {label}"] = noise.with_fields(guide=guide)
        return variants

    def check(self) -> None:
        super().check()
        problem, numbers = self.problem, self.workload().working_numbers
        if not np.isfinite(problem.state_limits).any():
            raise ValueError("It compares at equal risk of touching a wall. Give state_limits.")
        what = "episodes × (horizon + 1) × (states + actions)"
        limits.require(what, numbers, limits.STORED_NUMBERS / 10)
        for noise in self.variants().values():
            self._scaled_to_bound(noise)
            if noise.guide and noise.guide.primitive.outputs > problem.plant_states:
                raise ValueError("The primitive's outputs must be the plant's first states.")

    def workload(self) -> Workload:
        numbers = self.episodes * self.problem.steps * sum(self.problem.H.shape)
        episodes = 2 * len(self.named_noises) * self.episodes
        return Workload(slow_episodes=episodes, working_numbers=numbers)

    def _scaled_to_bound(self, noise: AdditiveNoise) -> AdditiveNoise:
        """At the σ where the exact bound on touching a wall, without constraints, is `risk`."""
        walls = self.problem.but(action_limits=None)
        free = noise.with_fields(guide=noise.guide and self.guides["guided"])
        factor = RiskCurve.of(walls.system, self.gain, free).largest(self.risk, self.risk).factor
        return noise.scaled(factor)

    def _clipped(self, noise: AdditiveNoise | Array, seed: list[int], episodes: int) -> Runs:
        """Actions saturate, but an episode goes on after it has touched a wall."""
        unwalled = self.problem.but(
            state_limits=None, constraint_matrix=None, constraint_limits=None
        )
        return simulate(unwalled, self.gain, noise, episodes, seed, enforce_limits=True)

    def _scaled_to_risk(self, noise: AdditiveNoise) -> tuple[AdditiveNoise, bool]:
        """The noise at which a share `risk` of episodes touch a wall, and whether σ was capped.

        Episodes are counted, since the bound is looser for some noises than for others.
        Constraints may keep that share below `risk` at any σ.
        """
        base, seed = self._scaled_to_bound(noise), self.seed_for(noise, "equal risk")

        def surplus(log_factor: float) -> float:
            runs = self._clipped(base.scaled(np.exp(log_factor)), seed, self.episodes)
            ratio = _touched(self.problem, runs).mean() / self.risk
            return float(np.log(ratio + 0.1) - np.log(1.1))  # finite even if none touches

        doublings = np.log(2) * np.arange(1, MOST_DOUBLINGS + 1)
        factor = np.exp(find_root(surplus, 0.0, [-np.log(2)], doublings, xtol=3e-3))
        if factor == 0:
            raise ValueError("The start alone comes too near that risk. Narrow it.")
        return base.scaled(min(factor, 2.0**MOST_DOUBLINGS)), factor == np.inf

    def compute(self) -> Result:
        guide, variants = list(self.guides.values())[-1], self.variants()
        assert guide
        noises, capped = zip(
            *map(self._scaled_to_risk, tracked(variants.values(), "schemes")), strict=True
        )
        rows = [self._measure(noise, guide.primitive) for noise in noises]
        variables = scheme_axis(dict(zip(variants, noises, strict=True))) | {
            "t": time_axis(self.problem),
            "sigma": variable("scheme", [noise.scale.max() for noise in noises], "largest sigma"),
            "capped": variable("scheme", capped, "true if no sigma has that risk"),
            "nominal": variable("t tracked", guide.primitive.path(), "the primitive's own path"),
        }
        for name, (dims, _, attrs) in rows[0].items():
            variables[name] = ("scheme", *dims), np.array([row[name][1] for row in rows]), attrs
        settings = {"risk": self.risk, "episodes": self.episodes, "variants": len(self.guides)}
        return self.result("Guided exploration at equal risk", variables, **settings)

    def _measure(self, noise: AdditiveNoise, primitive: MovementPrimitive) -> Variables:
        """One scheme's variables, from episodes that had no part in choosing σ."""
        problem, K, seed = self.problem, self.gain, self.seed_for(noise)
        xi = noise.channel_draw(problem, generator(seed, 0, 2), self.episodes)
        if noise.guide:
            departures = noise.guide.primitive.departures(xi)
        else:
            departures = np.zeros((len(xi), *primitive.mean.shape))
        added = departures @ noise.guide.onto_actions(problem).T if noise.guide else xi
        runs, noise_free = (self._clipped(samples, seed, len(xi)) for samples in (added, 0 * added))
        driven = runs.states - noise_free.states
        driven = (driven - driven.mean(axis=0)).reshape(-1, problem.states)
        coverage = log_determinant(problem, K, driven.T @ driven / len(driven), "states")
        touched, error = _touched(problem, runs), runs.costs.std(ddof=1) / np.sqrt(len(xi))
        bound = upper_confidence_bound(touched.sum(), len(touched))
        commanded = _violating_share(primitive, departures)
        followed = _violating_share(primitive, runs.states[..., : primitive.outputs])
        xi = xi if noise.guide else departures
        scalar = partial(variable, "")
        v = variable("path t sensor", runs.sensor_noise[:PATHS], SENSOR_NOISE)
        return ({"sensor_noise": v} if runs.sensor_noise.size else {}) | {
            "cost": scalar(runs.costs.mean(), "mean cost of sampled episodes: an ESTIMATE"),
            "standard_error": scalar(error, "its error"),
            "coverage": scalar(coverage, "coverage of the states, from the same episodes"),
            "touched": scalar(touched.mean(), "share of episodes that leave the state limits"),
            "touched_bound": scalar(bound, "upper bound on that chance, at 99.9% confidence"),
            "commanded_breaks": scalar(commanded, "share whose command violates a constraint"),
            "plant_breaks": scalar(followed, "share in which the plant does"),
            "paths": variable("path t state", runs.states[:PATHS], "states less the nominal path"),
            "actions": variable("path t action", runs.actions[:PATHS], "their actions"),
            "xi": variable("path t tracked", xi[:PATHS], "exploratory actions; zero if unguided"),
        }


def _violating_share(primitive: MovementPrimitive, departures: Array) -> float:
    """The share of paths that ever violate the primitive's constraints, A path ≤ b."""
    if not primitive.constraints:
        return 0.0
    (A, b), points = primitive.constraints, primitive.path() + departures
    return float((points @ A.T - b > 1e-7 * np.abs(points).max()).any(axis=(1, 2)).mean())


def _touched(problem: Problem, runs: Runs) -> Array:
    """Whether each episode ever leaves the state limits, or breaks a constraint of the problem."""
    low, high = problem.box[..., : problem.states]
    touched = np.any((runs.states < low) | (runs.states > high), axis=(1, 2))
    if len(problem.constraint_matrix):
        z = np.dstack([runs.states, applied_actions(problem, runs.actions)])
        touched |= problem.broken_constraints(z.mT).any(axis=1)
    return touched
