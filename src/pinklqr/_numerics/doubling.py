"""M[t+1] = C M[t] Cᵀ + gᵗ Γ over any number of steps, in the logarithm of that many products."""

from typing import NamedTuple

import numpy as np

from pinklqr._numerics.arrays import Array
from pinklqr._numerics.stacks import congruence, matmul


class Propagation(NamedTuple):
    """For J = Σ_{t<steps} ⟨W, M[t]⟩ + ⟨final, M[steps]⟩: the moments, and J's derivatives."""

    summed: Array  # Σ_t M[t]
    last: Array  # M[steps]
    by_start: Array  # the cost-to-go
    by_push: Array  # in Γ
    by_C: Array


def propagate(
    C: Array, W: Array, final: Array, M: Array, steps: int, push: Array | None, g: float
) -> Propagation:
    """An odd stretch is one step and the rest. An even one is half as many steps under C²."""
    if steps == 0:
        return Propagation(0 * M, M, final + 0 * C, np.zeros(()), 0 * C)
    if steps % 2:
        moved = matmul(C, M)
        following = matmul(moved, C.mT) + (0 if push is None else push)
        rest = propagate(C, W, final, following, steps - 1, None if push is None else g * push, g)
        pulled = matmul(rest.by_start, C)
        return Propagation(
            rest.summed + M,
            rest.last,
            W + matmul(C.mT, pulled),
            rest.by_push if push is None else g * rest.by_push + rest.by_start,
            rest.by_C + 2 * matmul(rest.by_start, moved),
        )

    pulled = matmul(W, C)
    twice = None if push is None else congruence(C, push) + g * push
    even = propagate(matmul(C, C), W + matmul(C.mT, pulled), final, M, steps // 2, twice, g * g)
    summed, by_push = even.summed + congruence(C, even.summed), even.by_push
    by_C = matmul(even.by_C, C.mT) + matmul(C.mT, even.by_C) + 2 * matmul(pulled, even.summed)
    if push is not None:
        count = np.sum(g ** np.arange(0, steps, 2))
        summed, by_C = summed + count * push, by_C + 2 * matmul(matmul(by_push, C), push)
        by_push = congruence(C.mT, by_push) + g * by_push + count * W
    return Propagation(summed, even.last, even.by_start, by_push, by_C)
