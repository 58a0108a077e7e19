"""The kinds of value in a study: numbers, matrices (inline or from a file), axes and names."""

import re
import unicodedata
from pathlib import Path
from typing import Annotated, Any
from zipfile import BadZipFile

import numpy as np
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    ValidationInfo,
)

from pinklqr.core import limits
from pinklqr.core.arrays import as_array, as_count

MATRIX_ENTRIES = limits.DENSE_STEPS**2
NAME = re.compile(r"\w([\w .+-]{0,62}[\w+])?")


class Model(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )


def _number(value: Any) -> Any:
    """Snakemake's --config hands over nested numbers as strings."""
    if isinstance(value, bool):
        raise ValueError(f"must be a number, not {str(value).lower()}.")
    if not isinstance(value, str):
        return value
    try:
        return int(value) if value.strip().isdigit() else float(value)
    except ValueError:
        raise ValueError(f"must be a number such as 0.5 or 1e-3, not {value!r}.") from None


def count(low: int, limit: float = np.inf) -> BeforeValidator:
    def check(value: Any, info: ValidationInfo) -> int:
        return as_count(info.field_name or "It", _number(value), low, limit)

    return BeforeValidator(check)


Number = Annotated[float, BeforeValidator(_number)]


class MatrixFile(Model):
    """An array in a .npz or .mat file, found relative to the study file."""

    file: str
    name: str | None = None
    """The array's name in the file; by default the key that it is given for."""


def _read_array(path: Path, name: str) -> Any:
    from scipy.io import loadmat
    from scipy.io.matlab import MatReadError
    from scipy.sparse import issparse

    kind = path.suffix.lower()
    if kind not in (".npz", ".mat"):
        raise ValueError(f"{path} must be a .npz or .mat file.")
    try:
        with path.open("rb") as stream:
            arrays = np.load(stream) if kind == ".npz" else loadmat(stream, squeeze_me=True)
            names = [key for key in arrays.keys() if not key.startswith("__")]  # noqa: SIM118
            array = arrays[name] if name in names else None
    except FileNotFoundError:
        raise ValueError(f"{path} does not exist. Give its path from the study file.") from None
    except NotImplementedError:
        raise ValueError(f"{path} is a MATLAB 7.3 file. Save it with the option -v7.") from None
    except (OSError, ValueError, EOFError, AttributeError, IndexError, BadZipFile, MatReadError):
        raise ValueError(
            f"{path} is not a readable {kind} file of numbers. Save it again."
        ) from None
    if array is None:
        raise ValueError(f"{path} has no array {name!r}. It has {', '.join(names) or 'none'}.")
    limits.require(f"The size of {name} in {path}", np.prod(np.shape(array)), MATRIX_ENTRIES)
    return array.toarray() if issparse(array) else array


def _matrix(value: Any, info: ValidationInfo) -> Any:
    """Always floats, so that 1 and 1.0 are the same setting."""
    key = info.field_name or "It"
    if isinstance(value, dict):
        source = MatrixFile.model_validate(value)
        value = _read_array(Path(source.file), source.name or key)
    array = as_array(key, _numbers(value))
    if array.ndim > 2:
        raise ValueError(f"must be a number, a list or a list of rows; found shape {array.shape}.")
    return array.tolist()


def _numbers(value: Any) -> Any:
    return [_numbers(entry) for entry in value] if isinstance(value, list) else _number(value)


_AS_IT_IS = PlainSerializer(lambda value: value)
Matrix = Annotated[
    Any,
    PlainValidator(
        _matrix, json_schema_input_type=float | list[float] | list[list[float]] | MatrixFile
    ),
    _AS_IT_IS,
]


class Range(Model):
    """Evenly spaced values, both ends included."""

    start: Number
    stop: Number
    num: Annotated[int, count(1, limits.GRID_CELLS)] = 41


def _axis(value: Any) -> list[float] | dict[str, Any]:
    if isinstance(value, dict):
        return Range.model_validate(value).model_dump()
    values = np.atleast_1d(as_array("An axis", _numbers(value)))
    if values.ndim != 1:
        raise ValueError("must be a list of numbers, or {start, stop, num}.")
    return sorted(set(values.tolist()))


Axis = Annotated[
    Any, PlainValidator(_axis, json_schema_input_type=float | list[float] | Range), _AS_IT_IS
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
SystemName = Annotated[str, BeforeValidator(_text), AfterValidator(_folder_name)]
