"""A Lyapunov recursion, its cost and that cost's derivatives, in O(log steps) products:

M[t+1] = C M[t] Cᵀ + gᵗ Γ        J = Σ_{t<steps} ⟨W, M[t]⟩ + ⟨final, M[steps]⟩
"""

from typing import NamedTuple

import numpy as np

from pinklqr._numerics.arrays import Array
from pinklqr._numerics.stacks import congruence, matmul


class Propagation(NamedTuple):
    """The moments, and the derivatives of J."""

    summed: Array  # Σ_t M[t]
    last: Array  # M[steps]
    by_start: Array  # ∂J/∂M[0], the cost-to-go
    by_push: Array  # ∂J/∂Γ
    by_C: Array  # ∂J/∂C


def propagate(
    C: Array, W: Array, final: Array, M: Array, steps: int, push: Array | None, g: float
) -> Propagation:
    """From M[0] = `M`, with Γ = `push`, or None for zero.

    An odd number of steps is one step and the rest. An even number is half as many under C², with
    the weight W + CᵀWC and the input C Γ Cᵀ + g Γ.
    """
    if steps == 0:
        return Propagation(0 * M, M, final + 0 * C, np.zeros(()), 0 * C)
    if steps % 2:
        CM = matmul(C, M)
        M_next = matmul(CM, C.mT) + (0 if push is None else push)
        rest = propagate(C, W, final, M_next, steps - 1, None if push is None else g * push, g)
        return Propagation(
            rest.summed + M,
            rest.last,
            W + matmul(C.mT, matmul(rest.by_start, C)),
            rest.by_push if push is None else g * rest.by_push + rest.by_start,
            rest.by_C + 2 * matmul(rest.by_start, CM),
        )

    WC = matmul(W, C)
    double_push = None if push is None else congruence(C, push) + g * push
    even = propagate(matmul(C, C), W + matmul(C.mT, WC), final, M, steps // 2, double_push, g * g)
    summed, by_push = even.summed + congruence(C, even.summed), even.by_push
    by_C = matmul(even.by_C, C.mT) + matmul(C.mT, even.by_C) + 2 * matmul(WC, even.summed)
    if push is not None:
        count = np.sum(g ** np.arange(0, steps, 2))
        summed, by_C = summed + count * push, by_C + 2 * matmul(matmul(by_push, C), push)
        by_push = congruence(C.mT, by_push) + g * by_push + count * W
    return Propagation(summed, even.last, even.by_start, by_push, by_C)
