"""Following dx/dτ = −f(x) to a fixed point, by pseudo-transient continuation:

    x ← x − (I/Δτ + J)⁻¹ f(x)        J = ∂f/∂x

The flow is stiff, so these are implicit Euler steps, which become Newton's as Δτ grows. To follow
many flows with one batched f, each is a generator that yields points and is sent the values.
"""

from collections.abc import Callable, Generator
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pinklqr._numerics.arrays import Array, Indices
from pinklqr._numerics.progress import tracked

STEPS = 400
MAX_MOVE = 0.25  # relative to x or to 1
MAX_MODEL_ERROR = 0.25  # how far, relative to a move, the linear model of f may mislead it
DIFFERENCE = 1e-7  # for the Jacobian, relative to x or to 1


class Status(IntEnum):
    CONVERGED, DIVERGED, UNSETTLED = range(3)

    @property
    def reason(self) -> str:
        return ("converged", "diverged", "did not settle")[self]


class Endpoint(NamedTuple):
    """Where a flow stopped. A fixed point is locally stable if J's eigenvalues all have Re > 0."""

    x: Array
    status: Status
    locally_stable: bool


class FlowValues(NamedTuple):
    """f at some points, whether it is zero to rounding, and whether the flow has diverged there."""

    f: Array
    is_zero: NDArray[np.bool_]
    diverged: NDArray[np.bool_]


Flow = Generator[Array, FlowValues, Endpoint]


def follow(starts: Array, values: Callable[[Array, Indices], FlowValues]) -> list[Endpoint]:
    """The endpoint of the flow from each start. `values` evaluates f at points (points, d), given
    the number of the flow that each belongs to."""
    flows = list(map(_flow, starts))
    requests, endpoints = {i: next(flow) for i, flow in enumerate(flows)}, {}
    for _ in tracked(iter(lambda: bool(requests), False), "steps of learning"):
        counts = [len(points) for points in requests.values()]
        batch = values(np.concatenate(list(requests.values())), np.repeat(list(requests), counts))
        for i, stop, count in zip(list(requests), np.cumsum(counts), counts, strict=True):
            try:
                answer = FlowValues._make(part[stop - count : stop] for part in batch)
                requests[i] = flows[i].send(answer)
            except StopIteration as done:
                endpoints[i] = done.value
                del requests[i]
    return [endpoints[i] for i in range(len(flows))]


def _jacobian(x: Array, f: Array) -> Generator[Array, FlowValues, Array]:
    h = DIFFERENCE * max(1.0, float(np.abs(x).max()))
    return (((yield x + h * np.eye(len(x))).f - f) / h).T


def _flow(x: Array) -> Flow:
    here = yield x[None]
    f, identity = here.f[0], np.eye(len(x))
    J, age = (yield from _jacobian(x, f)), 0  # the moves since J was last measured
    dtau = 1 / (np.linalg.norm(J) or 1.0)
    for _ in range(STEPS):
        if here.diverged[0] or not np.isfinite(J).all():
            return Endpoint(x, Status.DIVERGED, False)
        if here.is_zero[0]:
            J = (yield from _jacobian(x, f)) if age else J
            return Endpoint(x, Status.CONVERGED, bool((np.linalg.eigvals(J).real > 0).all()))
        # A long implicit step would settle on an unstable fixed point.
        rates = np.linalg.eigvals(J)
        repelling = rates[rates.real < 0]
        dtau = min(dtau, np.min(-repelling.real / np.abs(repelling) ** 2 / 2, initial=1e100))
        while True:
            resolvent = np.linalg.inv(identity / dtau + J)
            move = -resolvent @ f
            if not np.abs(move).max() > MAX_MOVE * max(1.0, np.abs(x).max()):
                break
            dtau /= 3
        there = yield (x + move)[None]
        residual = there.f[0] - f - J @ move
        model_error = np.linalg.norm(resolvent @ residual) / np.linalg.norm(move)
        if model_error <= MAX_MODEL_ERROR:
            x, f, here, age = x + move, there.f[0], there, age + 1
            dtau *= 8 if model_error < MAX_MODEL_ERROR / 3 else 2
            J = J + np.outer(residual, move) / (move @ move)  # Broyden's update
        elif age:
            J, age = (yield from _jacobian(x, f)), 0
        else:
            dtau /= 4
    return Endpoint(x, Status.UNSETTLED, False)
