"""The arrays of a problem. Files, changes of basis and added states all follow this table."""

from typing import NamedTuple

from pinklqr.model.system import Matrices

# An axis is one of these. A state's components and the weights on them change in opposite ways.
STATE, WEIGHT, ACTION, OUTPUT, SENSOR = "state", "weight", "action", "output", "sensor"


class Field(NamedTuple):
    """One array of a problem: what each of its axes runs over, and how files describe it."""

    axes: tuple[str, ...]
    meaning: str
    of_plant: bool = True  # false if an experiment may set it
    optional: bool = False  # files leave it out if it is zero


FIELDS = {
    "G": Field((STATE, WEIGHT), "state transition matrix"),
    "H": Field((STATE, ACTION), "input matrix"),
    "Q": Field((WEIGHT, WEIGHT), "state cost matrix"),
    "R": Field((ACTION, ACTION), "action cost matrix"),
    "N": Field((WEIGHT, ACTION), "cross cost matrix: each step adds 2 s'Na", optional=True),
    "Q_final": Field((WEIGHT, WEIGHT), "cost matrix of s[horizon + 1]", optional=True),
    "process_cov": Field((STATE, STATE), "covariance of the process noise w", optional=True),
    "actuator_lag": Field((ACTION,), "share of the applied action that lasts", optional=True),
    "sensor_cov": Field((SENSOR, SENSOR), "covariance of the sensor noise v", optional=True),
    "s0_mean": Field((STATE,), "mean of the first state", of_plant=False),
    "s0_cov": Field((STATE, STATE), "covariance of the first state", of_plant=False),
    "action_scale": Field((ACTION,), "factor on sigma", of_plant=False),
    "outputs": Field((OUTPUT, WEIGHT), "what the policy measures"),
    "mask": Field((ACTION, OUTPUT), "1 where an entry of the gain is free"),
}
SYSTEM_ARRAYS = [name for name in FIELDS if name in Matrices.__annotations__]
