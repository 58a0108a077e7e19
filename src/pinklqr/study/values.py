"""The kinds of value in a study: numbers, matrices (inline or from a file), axes and names."""

import re
import unicodedata
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    PrivateAttr,
    SerializationInfo,
    ValidationInfo,
)
from pydantic.json_schema import SkipJsonSchema

from pinklqr._numerics import limits
from pinklqr._numerics.arrays import as_array, as_count
from pinklqr.design.candidates import check_beta_range, parse_budget
from pinklqr.io.arrays import ARRAY_FILES, read_matrix
from pinklqr.io.results import Dataset
from pinklqr.io.tables import TABLES
from pinklqr.model.arguments import as_pair, as_side
from pinklqr.model.hardware import as_delay

NAME = re.compile(r"\w([\w .+-]{0,62}[\w+])?")


class Model(BaseModel):
    """Part of a study: frozen, and strict about unknown keys."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        ser_json_inf_nan="constants",  # for limits
        defer_build=True,  # a job needs only one of them
    )


def _number(value: Any) -> Any:
    """Snakemake's --config hands over nested numbers as strings."""
    if isinstance(value, bool):
        raise ValueError(f"must be a number, not {str(value).lower()}.")
    if not isinstance(value, str):
        return value
    try:
        return int(value) if value.strip().isdigit() else float(value.replace("−", "-"))
    except ValueError:
        raise ValueError(f"must be a number such as 0.5 or 1e-3, not {value!r}.") from None


def count(low: int, limit: float = np.inf) -> BeforeValidator:
    """A validator of whole numbers from `low` to `limit`."""

    def check(value: Any, info: ValidationInfo) -> int:
        return as_count(info.field_name or "It", _number(value), low, limit)

    return BeforeValidator(check)


def _delay(steps: Any) -> int:
    if isinstance(steps, str) and steps.endswith("s"):
        raise ValueError(f"counts whole steps, and is not {steps}. Divide that by the step.")
    return as_delay(_number(steps))


Number = Annotated[float, BeforeValidator(_number)]
Horizon = Annotated[int, count(1, limits.HORIZON)]
Episodes = Annotated[int, count(2, limits.EPISODES)]
Seed = Annotated[int, count(0)]
Delay = Annotated[int, BeforeValidator(_delay)]
BetaRange = Annotated[
    tuple[Number, Number],
    AfterValidator(check_beta_range),
    Field(description="Where β is searched."),
]


def _budget(budget: str | float) -> str | float:
    parse_budget(budget)
    return budget


Budget = Annotated[str | Number, AfterValidator(_budget)]


class MatrixFile(Model):
    """Any matrix may come from a file, as in `{file: plant.npz, name: H}`.

    - `.npz`, `.mat` (any version, also `-v7.3`): named arrays, dense or, in `.mat`, sparse. Of an
      `ss` object, save the matrices. In Octave, save with `-v7`.
    - `.npy`: one array.
    - `.nc`: named variables, such as those of a result.
    - `.csv`, `.tsv`, `.txt`: one matrix in UTF-8, split by commas, semicolons, tabs or spaces.
      Titles and `#` comments are skipped.

    A table's header and index are skipped where they are evident: names in text, and the row
    numbers that pandas and R write by default. The matrix's shape settles others. What is still
    open is refused, with the key that settles it. Numbers written as `0.0` are never labels, so
    what `np.savetxt` writes needs no key.
    """

    file: str = Field(
        description="The path, from the study's folder. Editing the file reruns what depends on it."
    )
    name: str | None = Field(
        default=None,
        description="The array's name in a .npz, .mat or .nc file. `sys.A` is a struct's field. "
        "Default: the key.",
    )
    header: bool | None = Field(
        default=None,
        description="Whether a table's first row of numbers names the columns. It is asked for "
        "when that row is `0,1,2,…`, as pandas writes unnamed columns, or `0` in a "
        "single column.",
    )
    index: bool | None = Field(
        default=None,
        description="Whether a table's first column labels the rows. It is asked for when that "
        "column counts up from `0` or `1`, or only it has no name. A table of one "
        "row whose index has a name, or no header, needs it unasked.",
    )
    decimal: Literal[".", ","] | None = Field(
        default=None,
        description='A table\'s decimal mark, `"."` or `","`. It is asked for when `0,5` could '
        "be two columns, or `1,250` a thousands separator.",
    )


def _from_file(given: dict[str, Any], key: str, rows: int | None = None) -> Any:
    return read_matrix(key, **dict(MatrixFile.model_validate(given)), rows=rows)


def _matrix(value: Any, info: ValidationInfo) -> Any:
    """A matrix as nested lists of floats, so that 1 and 1.0 are the same setting."""
    key = info.field_name or "It"
    if isinstance(value, dict):
        # The number of states settles whether a first row of 0 is a header.
        plant = info.data.get({"H": "G", "B": "A"}.get(key, ""))
        value = _from_file(value, key, None if plant is None else len(np.atleast_1d(plant)))
    elif isinstance(value, str) and value.lower().endswith((*ARRAY_FILES, *TABLES)):
        raise ValueError(f"to read it from a file, write {{file: {value}}}.")
    else:
        value = _numbers(value, booleans=key == "mask")
    array = as_array(key, value, booleans=key == "mask")
    if array.ndim > 2 + (key == "cov"):
        raise ValueError(f"must be a number, a list or a list of rows; found shape {array.shape}.")
    return array.tolist()


def _numbers(value: Any, booleans: bool = False) -> Any:
    """Nested lists, with numbers in place of any that came as text."""
    if isinstance(value, list):
        return [_numbers(entry, booleans) for entry in value]
    if booleans and str(value).lower() in ("true", "false"):
        return str(value).lower() == "true"
    if isinstance(value, str) and re.search(r"\d[\s;]+[-−.\d]", value):
        raise ValueError(
            f"{value!r} needs commas between numbers, and brackets around each row, as in "
            "[[1, 0.1], [0, 1]]."
        )
    return _number(value)


def _serialised(value: Any, info: SerializationInfo) -> Any:
    """An array for JSON. The `context`, if any, may put a reference to a file in its place."""
    return info.context(value) if info.context and isinstance(value, list) else value


Entry = float | bool
Matrix = Annotated[
    Any,
    PlainValidator(
        _matrix, json_schema_input_type=float | list[Entry] | list[list[Entry]] | MatrixFile
    ),
    PlainSerializer(_serialised),
]
Matrices = Annotated[
    Any,
    PlainValidator(_matrix, json_schema_input_type=list[Any] | MatrixFile),
    PlainSerializer(_serialised),
]


def _optional_numbers(given: Any, key: str) -> Any:
    """Numbers, or a file of them, in which null or an infinity stands for no limit."""
    if isinstance(given, list):
        return [_optional_numbers(entry, key) for entry in given]
    if not isinstance(given, dict):
        # --config hands over YAML's null and .inf as text.
        given = given.replace(".inf", "inf") if isinstance(given, str) else given
        return None if given in (None, "null") else _numbers(given)
    return _from_file(given, key)


def _bounds(value: Any) -> Any:
    return as_side("bounds", _optional_numbers(value, "bounds"), np.inf).tolist()


def _limits(value: Any, info: ValidationInfo) -> Any:
    key = info.field_name or "It"
    if isinstance(value, dict):
        if value.keys() - {"low", "high"}:
            raise ValueError("must be [low, high], or {low: ..., high: ...}.")
        value = [value.get("low"), value.get("high")]
    return dict(
        zip(("low", "high"), as_pair(key, _optional_numbers(value, key)).tolist(), strict=True)
    )


Side = float | list[float | None] | list[list[float | None]] | MatrixFile | None
Bounds = Annotated[
    Any, PlainValidator(_bounds, json_schema_input_type=Side), PlainSerializer(_serialised)
]
Limits = Annotated[
    Any,
    PlainValidator(_limits, json_schema_input_type=tuple[Side, Side] | dict[str, Side]),
    PlainSerializer(lambda pair, info: {k: _serialised(side, info) for k, side in pair.items()}),
]


class Range(Model):
    """Evenly spaced values, both ends included."""

    start: Number = Field(description="The first value.")
    stop: Number = Field(description="The last value.")
    num: Annotated[int, count(1, limits.GRID_POINTS)] = Field(
        default=41, description="How many values."
    )


def _axis(value: Any) -> list[float] | dict[str, Any]:
    if isinstance(value, dict) and "file" in value:
        value = _from_file(value, "axis").tolist()
    if isinstance(value, dict):
        return Range.model_validate(value).model_dump()
    values = np.atleast_1d(as_array("An axis", _numbers(value)))
    if values.ndim != 1:
        raise ValueError("must be a list of numbers, or {start, stop, num}.")
    return sorted(set(values.tolist()))


Axis = Annotated[
    Any,
    PlainValidator(_axis, json_schema_input_type=float | list[float] | Range),
    PlainSerializer(_serialised),
]


def _text(value: Any) -> Any:
    return value if isinstance(value, list | dict) else unicodedata.normalize("NFC", str(value))


def _folder_name(name: str) -> str:
    if not NAME.fullmatch(name) or name.lower().endswith((".nc", ".md", ".html", ".txt")):
        raise ValueError(
            f"{name!r} cannot name a folder of results. Use up to 64 letters, digits, spaces and "
            "_ - + . and start and end with a letter or digit."
        )
    return name


Label = Annotated[str, BeforeValidator(_text), Field(min_length=1, max_length=64)]
Covered = Annotated[
    Label | list[Label],
    Field(description="What to cover: `states`, `states_and_actions`, or a list of state names."),
]
SystemName = Annotated[str, BeforeValidator(_text), AfterValidator(_folder_name)]


# What the workflow needs to know of anything that it runs.

RESOLVED = "resolved"  # the context in which a job's own settings are read


def _not_in_a_study(value: Any, info: ValidationInfo) -> Any:
    if info.context != RESOLVED:
        raise ValueError("this key belongs elsewhere. Check its indentation.")
    return value


# For a setting that comes down from the study or the system, and that a section cannot give.
FromAbove = AfterValidator(_not_in_a_study)


class Step(Model):
    """A job's settings, with the work that they call for."""

    name: ClassVar[str] = ""  # of its rule, its result and any section of a study
    draws_at_random: ClassVar[bool] = False  # if not, the seed is left out and reruns nothing

    seed: SkipJsonSchema[Annotated[Seed | None, FromAbove]] = None

    _inputs: Mapping[str, Dataset] = PrivateAttr(default={})
    _threads: int = PrivateAttr(default=1)

    def but(self, **changes: Any) -> Self:
        """A copy with these settings, as `Problem.but` gives. Nothing cached is carried over."""
        fields = {key: getattr(self, key) for key in type(self).model_fields}
        changed: Any = self.model_construct(**fields | changes)
        changed.__pydantic_private__ = dict(self.__pydantic_private__ or {})
        return changed

    def with_inputs(self, inputs: Mapping[str, Dataset], threads: int = 1) -> Self:
        """A copy that has its rule's input files, by path, and may use so many processes."""
        copy = self.but()
        copy._inputs, copy._threads = inputs, threads
        return copy

    def inputs_from(self, experiment: str) -> list[Dataset]:
        """The inputs that this experiment made."""
        return [d for d in self._inputs.values() if d.attrs["experiment"] == experiment]

    def check(self) -> None:
        """Raise ValueError for what can be refused before any job starts."""

    def run(self) -> Dataset:
        raise NotImplementedError


class Section(Step):
    """A step that a study configures under its name, and can switch on or off."""

    on_by_default: ClassVar[bool] = False

    enabled: bool = Field(
        default=True,
        description="Whether it runs. `true` or `false` may stand for the whole section. "
        "Default: true, if the section is given.",
    )
