"""Following dx/dτ = −f(x) to where it rests, by implicit Euler steps that grow into Newton's.

The flow is stiff, and many are followed at once. So each is a generator that yields the points at
which it needs f, and is sent the values.
"""

from collections.abc import Callable, Generator, Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pinklqr._numerics.arrays import Array, Indices
from pinklqr._numerics.progress import tracked

STEPS = 400
STRIDE = 0.25  # the longest step, relative to x or to 1
STRAIGHT = 0.25  # how far, relative to a step, the linear model of f may mislead it
NUDGE = 1e-7


class Status(IntEnum):
    CONVERGED, DIVERGED, UNSETTLED = range(3)

    @property
    def reason(self) -> str:
        return ("converged", "diverged", "did not settle")[self]


class Rest(NamedTuple):
    x: Array
    end: Status
    attracts: bool


class Values(NamedTuple):
    """f at some points, whether it is zero to rounding, and whether the point is past saving."""

    f: Array
    at_rest: NDArray[np.bool_]
    lost: NDArray[np.bool_]


Flow = Generator[Array, Values, Rest]


def follow(starts: Sequence[Array], values: Callable[[Array, Indices], Values]) -> list[Rest]:
    """`values` gets points (points, d), and the number of the flow that each belongs to."""
    flows = list(map(_flow, starts))
    asked, ended = {i: next(flow) for i, flow in enumerate(flows)}, {}
    for _ in tracked(iter(lambda: bool(asked), False), "steps of learning"):
        counts = [len(points) for points in asked.values()]
        found = values(np.concatenate(list(asked.values())), np.repeat(list(asked), counts))
        for i, stop, count in zip(list(asked), np.cumsum(counts), counts, strict=True):
            try:
                asked[i] = flows[i].send(Values._make(part[stop - count : stop] for part in found))
            except StopIteration as done:
                ended[i] = done.value
                del asked[i]
    return [ended[i] for i in range(len(flows))]


def _jacobian(x: Array, f: Array) -> Generator[Array, Values, Array]:
    nudge = NUDGE * max(1.0, float(np.abs(x).max()))
    return (((yield x + nudge * np.eye(len(x))).f - f) / nudge).T


def _flow(x: Array) -> Flow:
    here = yield x[None]
    f, identity = here.f[0], np.eye(len(x))
    J, age = (yield from _jacobian(x, f)), 0
    time = 1 / (np.linalg.norm(J) or 1.0)
    for _ in range(STEPS):
        if here.lost[0] or not np.isfinite(J).all():
            return Rest(x, Status.DIVERGED, False)
        if here.at_rest[0]:
            J = (yield from _jacobian(x, f)) if age else J
            return Rest(x, Status.CONVERGED, bool((np.linalg.eigvals(J).real > 0).all()))
        # A long implicit step would settle on a point that repels.
        rates = np.linalg.eigvals(J)
        repelling = rates[rates.real < 0]
        time = min(time, np.min(-repelling.real / np.abs(repelling) ** 2 / 2, initial=1e100))
        while True:
            resolvent = np.linalg.inv(identity / time + J)
            move = -resolvent @ f
            if not np.abs(move).max() > STRIDE * max(1.0, np.abs(x).max()):
                break
            time /= 3
        there = yield (x + move)[None]
        surprise = there.f[0] - f - J @ move
        misled = np.linalg.norm(resolvent @ surprise) / np.linalg.norm(move)
        if misled <= STRAIGHT:
            x, f, here, age = x + move, there.f[0], there, age + 1
            time *= 8 if misled < STRAIGHT / 3 else 2
            J = J + np.outer(surprise, move) / (move @ move)  # Broyden's update
        elif age:
            J, age = (yield from _jacobian(x, f)), 0
        else:
            time /= 4
    return Rest(x, Status.UNSETTLED, False)
