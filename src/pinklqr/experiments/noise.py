"""The stored noise that drives the trajectories of Fig. 3."""

from typing import ClassVar

import numpy as np
from pydantic import Field

from pinklqr._numerics import limits
from pinklqr.experiments._datasets import Result, gain_dims, on_grid
from pinklqr.experiments._sizes import Workload
from pinklqr.experiments._sweeps import MOST_PANELS, SweepExperiment
from pinklqr.sampling.simulation import sample_noise
from pinklqr.study.values import Episodes


class Draws(SweepExperiment):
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
