"""A system as a study describes it, and the settings that every level may give."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator
from pydantic.json_schema import SkipJsonSchema

from pinklqr._numerics import limits
from pinklqr.study.noise import NoiseSettings
from pinklqr.study.step import FromAbove
from pinklqr.study.values import Delay, Horizon, Label, Limits, Matrix, Model, Number, Seed, count


class Shared(Model):
    """Settings that the top level, a system and an experiment may each give."""

    horizon: Horizon | None = Field(
        default=None, description="T, 30 by default. An episode has T + 1 cost terms."
    )
    s0_mean: Matrix | None = Field(
        default=None,
        description="Mean of the start. With neither this nor s0_cov the start is N(0, I).",
    )
    s0_cov: Matrix | None = Field(
        default=None, description="Covariance of the start: a number, a diagonal or a matrix."
    )
    action_scale: Matrix | None = Field(
        default=None,
        description="Factor on sigma: half the action range, for the action_noise of TD3.",
    )
    discount: Annotated[Number, Field(gt=0, le=1)] | None = Field(
        default=None, description="Step t costs discount^t times as much; 1 by default."
    )
    state_limits: Limits | None = Field(
        default=None,
        description="[low, high], outside which episodes terminate; null for no limit.",
    )
    action_limits: Limits | None = Field(
        default=None, description="[low, high], at which actions saturate."
    )
    constraint_matrix: Matrix | None = Field(
        default=None, description="A row per linear constraint, over the states and then actions."
    )
    constraint_limits: Limits | None = Field(
        default=None,
        description="[low, high] of constraint_matrix @ (s, a), outside which episodes terminate.",
    )
    noise: NoiseSettings | None = None


class Continuous(Model):
    """ds/dt = A s + B a, with the action held for dt."""

    A: Matrix
    B: Matrix
    dt: Annotated[Number, Field(gt=0)]


class Random(Model):
    """A seeded Gaussian plant with spectral radius 1."""

    states: Annotated[int, count(1, limits.STATES)]
    actions: Annotated[int, count(1, limits.ACTIONS)] = 1
    seed: Seed | None = Field(default=None, description="The study's seed by default.")


class PD(Model):
    """PD control with a finite-difference derivative. Gains are [Kp, Kd]."""

    position: Matrix = Field(description="The rows that give the position from the state.")
    dt: Annotated[Number, Field(gt=0)]


def _or_its_path(model: type[Model]) -> BeforeValidator:
    return BeforeValidator(
        lambda given: {"file": given} if isinstance(given, str) else given,
        json_schema_input_type=str | model,
    )


class Mjcf(Model):
    """A MuJoCo model file, found relative to the study file."""

    file: str
    keyframe: Label | None = Field(default=None, description="The start; the first by default.")
    frame_skip: Annotated[int, count(1, 10_000)] = Field(
        default=1, description="Steps of the simulator for which an action is held."
    )
    digest: SkipJsonSchema[Annotated[str | None, FromAbove]] = None  # so that a change reruns


class PlantKeys(Model):
    """A plant, given by G and H, by `continuous`, `random`, `gymnasium` or `mjcf`, and its cost."""

    G: Matrix | None = Field(default=None, description="s[t+1] = G s[t] + H a[t].")
    H: Matrix | None = None
    continuous: Continuous | None = None
    random: Random | None = None
    gymnasium: str | None = Field(
        default=None, description="A registered task, such as InvertedPendulum-v5."
    )
    mjcf: Annotated[Mjcf, _or_its_path(Mjcf)] | None = None
    state: dict[Label, Number] | list[Number] | None = Field(
        default=None, description="Near which the task's operating point is sought."
    )
    action: list[Number] | None = Field(
        default=None, description="From which the action that holds it there is sought."
    )
    Q: Matrix = Field(default=1.0, description="State cost: a number, a diagonal or a matrix.")
    R: Matrix = Field(default=1.0, description="Action cost: a number, a diagonal or a matrix.")
    N: Matrix | None = Field(default=None, description="Cross cost: each step adds 2 s'Na.")
    Q_final: Matrix | None = Field(
        default=None, description="Cost of the state after the last step."
    )
    process_cov: Matrix | None = Field(
        default=None, description="Covariance of noise added to each next state."
    )
    action_delay: Delay | None = Field(
        default=None, description="Steps by which actions reach the plant late."
    )
    actuator_lag: Matrix | None = Field(
        default=None,
        description="Share of the applied action that lasts a step, exp(-dt/tau), or one each.",
    )
    sensor_cov: Matrix | None = Field(
        default=None, description="Covariance of white noise on what the policy measures."
    )
    outputs: Matrix | None = Field(
        default=None, description="Static output feedback: the policy sees outputs @ state."
    )
    mask: Matrix | None = Field(
        default=None, description="1 where an entry of the gain is free, 0 where it is zero."
    )
    pd: PD | None = None
    state_names: list[Label] | None = None
    action_names: list[Label] | None = None

    @property
    def task(self) -> str | dict[str, Any] | None:
        """What makes its environment, if it has one."""
        return self.mjcf.model_dump() if self.mjcf else self.gymnasium

    @model_validator(mode="before")
    @classmethod
    def _never_guess_time(cls, data: Any) -> Any:
        if isinstance(data, dict) and ("A" in data or "B" in data):
            raise ValueError(
                "A and B do not say whether the plant is continuous or discrete. Write "
                "`continuous: {A: ..., B: ..., dt: ...}`, or if discrete `G: ...` and `H: ...`."
            )
        return data

    @model_validator(mode="after")
    def _one_plant(self) -> Self:
        keys = ("G", "H", "continuous", "random", "gymnasium", "mjcf")
        given = [key for key in keys if getattr(self, key) is not None]
        if (self.state, self.action) != (None, None) and not self.task:
            key = "action" if self.state is None else "state"
            raise ValueError(f"{key} is the point about which a task is linearised. Drop it.")
        if str(self.gymnasium).lower().endswith(".xml"):
            raise ValueError("gymnasium takes a registered name. For a model file, write `mjcf:`.")
        if given not in (["G", "H"], ["continuous"], ["random"], ["gymnasium"], ["mjcf"]):
            listed = " and ".join(given) or "none of them"
            raise ValueError(
                f"give G and H, or continuous, or random, or gymnasium, or mjcf; found {listed}."
            )
        return self


class PolicyFile(Model):
    """Linear weights or an ONNX network, found relative to the study file."""

    file: str
    digest: SkipJsonSchema[Annotated[str | None, FromAbove]] = None  # so that a change reruns

    @field_validator("file")
    @classmethod
    def _holds_no_code(cls, file: str) -> str:
        if file.lower().endswith((".zip", ".pkl")):  # the suffix alone chooses a policy's reader
            raise ValueError(
                "such a file holds pickles, and a study never runs code. Export the policy to "
                "ONNX, or name it on the command line: pinklqr recommend TASK --policy FILE."
            )
        return file


class System(PlantKeys, Shared):
    """A plant and its cost, with its own gain and settings."""

    K: Matrix | None = Field(default=None, description="The gain in a = -K s; LQR by default.")
    policy: Annotated[PolicyFile, _or_its_path(PolicyFile)] | None = Field(
        default=None, description="A task's trained policy, under which it is measured."
    )
    # Why the task can only be measured. It is set once that is known.
    no_model: SkipJsonSchema[Annotated[str | None, FromAbove]] = None

    @property
    def model_keys(self) -> list[str]:
        """Those given that mean something only to a linear model."""
        keys = self.model_fields_set - {
            "gymnasium",
            "mjcf",
            "policy",
            "horizon",
            "noise",
            "no_model",
        }
        return sorted(key for key in keys if getattr(self, key) is not None)

    @model_validator(mode="after")
    def _policy_on_a_task(self) -> Self:
        if self.policy and not self.task:
            raise ValueError("policy is for a task. For a linear plant, give the gain K.")
        if self.policy and self.model_keys:
            keys = ", ".join(self.model_keys)
            raise ValueError(f"a task with a policy is measured, and has no model. Drop {keys}.")
        return self
