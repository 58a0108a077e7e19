"""The one place that asks which family a noise belongs to."""

from typing import Any

from pinklqr.exact.additive import AdditiveEvaluator
from pinklqr.exact.constrained import ConstrainedEvaluator
from pinklqr.exact.evaluator import Evaluator
from pinklqr.exact.multiplicative import MultiplicativeEvaluator
from pinklqr.model.system import LinearSystem
from pinklqr.noise import AdditiveNoise, Noise, ParameterNoise


def evaluator(system: LinearSystem, noise: Noise) -> Evaluator[Any]:
    """The evaluator of this noise's family, once the noise is known to fit the problem."""
    if not isinstance(noise, AdditiveNoise | ParameterNoise):
        raise ValueError(f"noise must be a model such as ColoredNoise(), not {noise!r}.")
    noise.check(system)
    if isinstance(noise, ParameterNoise):
        return MultiplicativeEvaluator(system, noise)
    return (
        ConstrainedEvaluator(system, noise)
        if noise.is_constrained
        else AdditiveEvaluator(system, noise)
    )
