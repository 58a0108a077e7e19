"""A system as a study describes it, and the settings that every level may give."""

from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import BeforeValidator, Field, create_model, field_validator, model_validator
from pydantic.json_schema import SkipJsonSchema

from pinklqr._numerics import limits
from pinklqr.model.fields import ARRAYS, FIELDS, LIMITS
from pinklqr.study.noise import NoiseSettings
from pinklqr.study.values import (
    Delay,
    FromAbove,
    Horizon,
    Label,
    Limits,
    Matrix,
    Model,
    Number,
    Seed,
    count,
)

NUMBERS: dict[str, Any] = {
    "horizon": Horizon,
    "discount": Annotated[Number, Field(gt=0, le=1)],
    "action_delay": Delay,
    "clips_once": bool,
}


def _keys(of_plant: bool) -> type[Model]:
    """A model with a key for each field of the problem that is the plant's, or that is not."""
    kinds = dict.fromkeys(ARRAYS, Matrix) | dict.fromkeys(LIMITS, Limits) | NUMBERS
    keys: dict[str, Any] = {
        name: (kinds[name] | None, Field(default=None, description=field.help))
        for name, field in FIELDS.items()
        if field.help and field.of_plant == of_plant
    }
    return create_model("Fields", __base__=Model, **keys)


if TYPE_CHECKING:

    class SharedFields(Model):
        def __getattr__(self, name: str) -> Any: ...

    class PlantFields(Model):
        def __getattr__(self, name: str) -> Any: ...

else:
    SharedFields, PlantFields = _keys(of_plant=False), _keys(of_plant=True)


class Shared(SharedFields):
    """Settings that the top level, a system and an experiment may each give.

    A flag beats an experiment's section, which beats the system, the top level and the default, in
    that order. This works key by key, also inside `noise`, where another `kind` starts afresh.
    A task brings its own defaults for the horizon, start, scale and limits.
    """

    noise: NoiseSettings | None = Field(
        default=None, description="The exploration scheme. Default: `{kind: colored, beta: 1}`."
    )


class Continuous(Model):
    """ds/dt = A s + B a, with the action held for dt."""

    A: Matrix = Field(description="(n, n).")
    B: Matrix = Field(description="(n, m).")
    dt: Annotated[Number, Field(gt=0)] = Field(description="The time for which an action is held.")


class Random(Model):
    """A seeded Gaussian plant with spectral radius 1."""

    states: Annotated[int, count(1, limits.STATES)] = Field(description="n.")
    actions: Annotated[int, count(1, limits.ACTIONS)] = Field(default=1, description="m.")
    seed: Seed | None = Field(
        default=None, description="The seed of G and H. Default: the study's."
    )


class PD(Model):
    """PD control with a finite-difference derivative. Gains are [Kp, Kd]."""

    position: Matrix = Field(description="The rows that give the position from the state.")
    dt: Annotated[Number, Field(gt=0)] = Field(description="The step of the finite difference.")


def _or_its_path(model: type[Model]) -> BeforeValidator:
    return BeforeValidator(
        lambda given: {"file": given} if isinstance(given, str) else given,
        json_schema_input_type=str | model,
    )


class Mjcf(Model):
    """A MuJoCo model file, found relative to the study file."""

    file: str = Field(description="Its path, from the study's folder.")
    keyframe: Label | None = Field(default=None, description="The start. Default: the first.")
    frame_skip: Annotated[int, count(1, 10_000)] = Field(
        default=1, description="Steps of the simulator for which an action is held."
    )
    digest: SkipJsonSchema[Annotated[str | None, FromAbove]] = None  # so that a change reruns


class PlantKeys(PlantFields):
    """A plant, given by G and H, by `continuous`, `random`, `gymnasium` or `mjcf`, and its cost."""

    continuous: Continuous | None = Field(
        default=None, description="A continuous plant, ds/dt = A s + B a."
    )
    random: Random | None = Field(
        default=None, description="A Gaussian G scaled to spectral radius 1, and H ~ N(0, 1/n)."
    )
    gymnasium: str | None = Field(
        default=None,
        description="A registered task, such as InvertedPendulum-v5. See docs/tasks.md. For your "
        "own, name the module that registers it with --import.",
    )
    mjcf: Annotated[Mjcf, _or_its_path(Mjcf)] | None = Field(
        default=None, description="A MuJoCo model file as such a task. Its path alone will do."
    )
    state: dict[Label, Number] | list[Number] | None = Field(
        default=None,
        description="Near which a task's equilibrium is sought: a vector, or names with values. "
        "Default: the mean reset.",
    )
    action: list[Number] | None = Field(
        default=None,
        description="From which the action that holds it there is sought. Default: the middle "
        "of the range, or a servo's rest.",
    )
    pd: PD | None = Field(
        default=None,
        description="PD control with a finite-difference derivative. Gains are [Kp, Kd].",
    )
    state_names: list[Label] | None = Field(
        default=None, description="Labels for figures and files, and for `of`. Default: s1, s2, …."
    )
    action_names: list[Label] | None = Field(
        default=None, description="Labels for figures and files. Default: a1, a2, …."
    )

    @property
    def task(self) -> str | dict[str, Any] | None:
        """What makes its environment, if it has one."""
        return self.mjcf.model_dump() if self.mjcf else self.gymnasium

    @field_validator("Q", "R")
    @classmethod
    def _not_blank(cls, matrix: Any) -> Any:
        if matrix is None:
            raise ValueError("it is empty. Give it, or drop the key for its default.")
        return matrix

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

    file: str = Field(description="Its path, from the study's folder.")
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
    """A plant and its cost, with its own gain and settings.

    Give exactly one plant: `G` and `H`, `continuous`, `random`, `gymnasium` or `mjcf`. A square
    cost or covariance may be a number (times the identity) or a diagonal, and a single column may
    be a flat list. Rounding in `Q` or `s0_cov` is forgiven, up to that of single precision.
    """

    K: Matrix | None = Field(
        default=None,
        description="The gain in a = −K s. Default: LQR, or its counterpart under a structure, "
        "a delay or a lag.",
    )
    policy: Annotated[PolicyFile, _or_its_path(PolicyFile)] | None = Field(
        default=None,
        description="A task's trained policy, under which it is measured: linear weights or an "
        "ONNX network. Its path alone will do. See docs/measuring.md.",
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
