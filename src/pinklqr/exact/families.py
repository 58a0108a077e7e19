"""The one place that asks which family a noise belongs to."""

from typing import Any

from pinklqr.exact.additive import AdditiveEvaluator
from pinklqr.exact.constrained import ConstrainedEvaluator
from pinklqr.exact.evaluator import Evaluator
from pinklqr.exact.multiplicative import MultiplicativeEvaluator
from pinklqr.model.problem import Problem
from pinklqr.noise import AdditiveNoise, Noise, ParameterNoise


def evaluator(problem: Problem, noise: Noise) -> Evaluator[Any]:
    """The evaluator of this noise's family, once the noise is known to fit the problem."""
    if not isinstance(noise, AdditiveNoise | ParameterNoise):
        raise ValueError(f"noise must be a model such as ColoredNoise(), not {noise!r}.")
    noise.check(problem)
    if isinstance(noise, ParameterNoise):
        return MultiplicativeEvaluator(problem, noise)
    return (
        ConstrainedEvaluator(problem, noise)
        if noise.is_constrained
        else AdditiveEvaluator(problem, noise)
    )
