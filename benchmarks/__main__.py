"""Runs the rows named on the command line, or all of them."""

import sys
from compileall import compile_dir
from pathlib import Path

from benchmarks import (
    learning,
    library,
    measuring,
    noise_process,
    release,
    robots,
    saturation,
    spectrum,
    sweep,
    tasks,
    workflow,
)

ROWS = [
    library.gains_against_scipy,
    library.cost_grid,
    library.long_horizon,
    robots.gain_grid,
    robots.spread,
    robots.schedule,
    robots.delay,
    robots.recommendation,
    robots.parameter_gain,
    library.episodes,
    spectrum.spectrum_against_cvxpy,
    learning.learned_grid,
    learning.update_against_sampling,
    learning.constrained_step,
    tasks.task_to_answer,
    tasks.rollouts,
    tasks.risk,
    measuring.measured_rollouts,
    measuring.untrained_agent,
    measuring.search_against_grid,
    noise_process.noise_process,
    saturation.promised_risk,
    workflow.monte_carlo_memory,
    workflow.paper,
    library.start_up,
    release.slow_grids,
    release.papers_grid,
    release.learned_gains,
    release.constrained_episodes,
    release.studies,
    sweep.across_the_board,
    library.gains_against_jax,  # last, since its threads stay behind
    robots.robots_against_jax,
]

by_name = {measure.__name__: measure for measure in ROWS}
if unknown := set(sys.argv[1:]) - set(by_name):
    sys.exit(f"There is no row {', '.join(unknown)}. The rows are {', '.join(by_name)}.")
compile_dir(Path(__file__).parents[1] / "src", quiet=1)  # as pip does for every other package
print(f"{'':<58}{'ratio':>8}  target")
for name in sys.argv[1:] or by_name:
    by_name[name]()
