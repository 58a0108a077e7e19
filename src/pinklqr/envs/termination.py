"""Where episodes end, found by trying: along each coordinate, with the others at rest."""

import numpy as np

from pinklqr._numerics.arrays import Array
from pinklqr.envs.linearisation import Linearisation

DOUBLINGS, BISECTIONS, CORRECTIONS = 14, 22, 30
ASIDE = 0.01  # of the scale
WILD = 1.5  # a miss this many times the distance is given up, before it upsets the simulator


def state_limits(local: Linearisation) -> Array:
    """(low, high) of the departure from the point, (2, n): a joint's range, or a nearer end."""
    found = local.ranges.copy()
    if local.step(0 * local.scale).ended:
        raise ValueError("An episode ends at the equilibrium itself. Give another state.")
    back = np.linalg.pinv(local.jacobian[:, : len(local.kept)], 1e-9)
    for (side, axis), limit in np.ndenumerate(found):
        sign = (-1, 1)[side]
        found[side, axis] = sign * _first_end(local, back, axis, sign, float(abs(limit)))
    return found


def _first_end(local: Linearisation, back: Array, axis: int, sign: float, furthest: float) -> float:
    """Doubles the distance until an episode ends or cannot get there, and then bisects."""
    scale = local.scale[: len(back)]

    def ends(distance: float) -> bool | None:
        """The others go a little to each side, since an end may also ask for a sign of theirs."""
        targets = ASIDE * np.array([-scale, scale])
        targets[:, axis] = sign * distance
        verdicts = [_ends_at(local, back, target, axis) for target in targets]
        return True if any(verdicts) else None if None in verdicts else False

    inside, verdict = 0.0, None
    for outside in np.minimum(scale[axis] * 2.0 ** np.arange(DOUBLINGS), furthest):
        if (verdict := ends(outside)) is not False or outside == furthest:
            break
        inside = outside
    ended = bool(verdict)
    for _ in range(BISECTIONS if verdict is not False else 0):
        middle = (inside + outside) / 2
        if (verdict := ends(middle)) is False:
            inside = middle
        else:
            outside, ended = middle, bool(verdict)
    return float(inside) if ended else furthest


def _ends_at(local: Linearisation, back: Array, target: Array, axis: int) -> bool | None:
    """A task judges the state after a step, so this seeks the one before the target. None if no
    step leads there: a fast pole also tilts, and that must not pass for a limit on its speed."""
    n = len(target)
    tolerance = ASIDE / 2 * local.scale[:n]
    tolerance[axis] = 1e-6 * abs(target[axis])
    scale, goal = local.scale[:n], target / local.scale[:n]
    inverse, resting = back * scale / scale[:, None], np.zeros(len(local.action))
    before, reached, move = np.zeros(n), np.zeros(n), inverse @ goal
    furthest = 3 * np.linalg.norm(move)
    for _ in range(CORRECTIONS):  # Broyden's method, in units of the scale
        before = before + move
        low, high = local.ranges / scale
        if not np.linalg.norm(before) <= furthest or (before < low).any() or (before > high).any():
            break
        step = local.step(np.hstack([before * scale, resting]))
        if (np.abs(step.state - target) <= tolerance).all():
            return step.ended
        change, reached = step.state / scale - reached, step.state / scale
        if not change.any() or not np.linalg.norm(goal - reached) < WILD * np.linalg.norm(goal):
            break
        inverse = inverse + np.outer(move - inverse @ change, change) / (change @ change)
        move = inverse @ (goal - reached)
    return None
