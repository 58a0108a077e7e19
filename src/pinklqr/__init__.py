"""Exact costs and optimal gains of linear-quadratic control under exploration noise.

The examples follow `import pinklqr as pl`. Shapes count n states, m actions, p outputs that the
policy sees (n by default) and T+1 steps.

Bad input raises `ValueError`, with the cause and the remedy. So does a loop that overflows within
the horizon. A call that takes more than two seconds shows a progress bar in a terminal or notebook,
and none in a log.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pinklqr.design import spectrum
from pinklqr.design.recommend import Recommendation
from pinklqr.design.spectrum import BestSpectrum, RobustNoise, robust_noise
from pinklqr.envs.process import NoiseProcess
from pinklqr.envs.stable_baselines3 import action_noise, explore_with
from pinklqr.exact import cost, model_based, risk, scaling
from pinklqr.exact import cost as cost_variance
from pinklqr.exact import coverage as exploration
from pinklqr.exact.cost import EstimateWarning, average_cost, is_exact
from pinklqr.exact.evaluator import Cost
from pinklqr.learning import gain as learned
from pinklqr.learning import update
from pinklqr.learning.gain import LearnedGain
from pinklqr.learning.training import Training, train
from pinklqr.linearisation.task import GymTask
from pinklqr.linearisation.validation import ModelWarning, warns_past_the_model
from pinklqr.measuring.measure import Measurement, measure
from pinklqr.measuring.recommend import MeasuredRecommendation
from pinklqr.model.lqr import lqr_gain
from pinklqr.model.plants import pd_problem, random_plant
from pinklqr.model.problem import Problem
from pinklqr.model.risk import Risk
from pinklqr.model.stability import StabilityWarning, warns_unless_stable
from pinklqr.noise import (
    ColoredNoise,
    GaussianNoise,
    GuidedNoise,
    MovementPrimitive,
    OUNoise,
    ParameterNoise,
    SinusoidNoise,
    WhiteNoise,
)
from pinklqr.optimise import gain
from pinklqr.optimise.default_gain import default_gain
from pinklqr.optimise.gain import optimal_average_gain
from pinklqr.optimise.search import OptimalGain
from pinklqr.policies.policy import Policy
from pinklqr.recommendation import recommend
from pinklqr.sampling import simulation
from pinklqr.sampling.simulation import Runs, sample_noise

if TYPE_CHECKING:
    from pinklqr.envs.mjcf import mjcf_env
    from pinklqr.experiments._study import run
    from pinklqr.experiments.costs import cost_grid
    from pinklqr.experiments.gains import gain_grid
    from pinklqr.figures._plot import plot

__version__ = "0.6.0"

best_spectrum = warns_unless_stable(spectrum.best_spectrum)
cost_std = warns_past_the_model(warns_unless_stable(cost_variance.cost_std))
covariances = warns_unless_stable(exploration.covariances)
coverage = warns_unless_stable(exploration.coverage)
efficiency = warns_unless_stable(spectrum.efficiency)
episodes_to_distinguish = warns_unless_stable(cost_variance.episodes_to_distinguish)
expected_cost = warns_past_the_model(warns_unless_stable(cost.expected_cost))
expected_trajectory = warns_unless_stable(cost.expected_trajectory)
expected_update = warns_unless_stable(update.expected_update)
learned_gain = warns_past_the_model(learned.learned_gain)
limit_risk = warns_unless_stable(risk.limit_risk)
model_based_loss = warns_unless_stable(model_based.model_based_loss)
noise_power = warns_unless_stable(exploration.noise_power)
optimal_gain = warns_past_the_model(gain.optimal_gain)
scale_to_cost = warns_unless_stable(scaling.scale_to_cost)
scale_to_power = warns_unless_stable(scaling.scale_to_power)
scale_to_risk = warns_unless_stable(risk.scale_to_risk)
simulate = warns_unless_stable(simulation.simulate)

__all__ = [
    "BestSpectrum",
    "ColoredNoise",
    "Cost",
    "EstimateWarning",
    "GaussianNoise",
    "GuidedNoise",
    "GymTask",
    "LearnedGain",
    "MeasuredRecommendation",
    "Measurement",
    "ModelWarning",
    "MovementPrimitive",
    "NoiseProcess",
    "OUNoise",
    "OptimalGain",
    "ParameterNoise",
    "Policy",
    "Problem",
    "Recommendation",
    "Risk",
    "RobustNoise",
    "Runs",
    "SinusoidNoise",
    "StabilityWarning",
    "Training",
    "WhiteNoise",
    "action_noise",
    "average_cost",
    "best_spectrum",
    "cost_grid",
    "cost_std",
    "covariances",
    "coverage",
    "default_gain",
    "efficiency",
    "episodes_to_distinguish",
    "expected_cost",
    "expected_trajectory",
    "expected_update",
    "explore_with",
    "gain_grid",
    "is_exact",
    "learned_gain",
    "limit_risk",
    "lqr_gain",
    "measure",
    "mjcf_env",
    "model_based_loss",
    "noise_power",
    "optimal_average_gain",
    "optimal_gain",
    "pd_problem",
    "plot",
    "random_plant",
    "recommend",
    "robust_noise",
    "run",
    "sample_noise",
    "scale_to_cost",
    "scale_to_power",
    "scale_to_risk",
    "simulate",
    "train",
]


# These need xarray or MuJoCo, which take longer to import than everything else together.
_LAZY = {
    "cost_grid": "experiments.costs",
    "gain_grid": "experiments.gains",
    "mjcf_env": "envs.mjcf",
    "plot": "figures._plot",
    "run": "experiments._study",
}


def __getattr__(name: str) -> Any:
    if name in _LAZY:
        return getattr(import_module(f"pinklqr.{_LAZY[name]}"), name)
    raise AttributeError(f"module 'pinklqr' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
