"""From study files and command-line overrides to a validated `Study`, or one short message."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.constructor import DuplicateKeyError
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode
from ruamel.yaml.reader import ReaderError

from pinklqr.io.arrays import ARRAY_FILES
from pinklqr.study.system import Shared

INDENT = "Check its indentation."
MOST_BYTES = 5 * 10**6
MOST_VALUES = 10**6  # with aliases expanded


class StudyError(ValueError):
    """A refused study. The message names the file, the key and the remedy."""


def read[Valid: BaseModel](
    model: type[Valid], paths: Sequence[Path], flags: Mapping[str, Any] | None
) -> Valid:
    """Later files override earlier ones key by key, and `flags` override them all."""
    data: Any = {}
    for path in paths:
        data = _merged(data, _with_absolute_paths(_read_yaml(path), path.parent))
    flags = _with_absolute_paths(_with_nulls(flags or {}), paths[-1].parent if paths else Path())
    _override_levels(data, flags)
    try:
        return validated(_merged(data, flags), model)
    except StudyError as error:
        where = f"{paths[-1]}{' with the flags given' if flags else ''}" if paths else "config"
        raise StudyError(f"{where}: {error}") from None


def validated[Valid: BaseModel](
    data: Mapping[str, Any], model: type[Valid], elsewhere: str = INDENT
) -> Valid:
    """`elsewhere` is the remedy to suggest for a known key in the wrong place."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        raise StudyError(_explain(error, model, elsewhere)) from None


def _read_yaml(path: Path) -> dict[Any, Any]:
    try:
        if path.stat().st_size > MOST_BYTES:
            raise StudyError(
                f"{path}: above the limit of {MOST_BYTES:,} bytes. "
                "Put large matrices in a .npz file."
            )
        if path.suffix.lower() in ARRAY_FILES:
            raise StudyError(
                f"{path}: this is no study. Let `pinklqr init` write one, and give each matrix in "
                f"it as {{file: {path.name}}}."
            )
        yaml = YAML(typ="safe", pure=True)
        document = yaml.compose(path.read_bytes())
        if not isinstance(document, MappingNode):
            raise StudyError(f"{path}: a study starts with `systems:`. `pinklqr init` writes one.")
        if _expanded_size(document, {}) > MOST_VALUES:
            raise RecursionError
        return dict(yaml.constructor.construct_document(document))
    except OSError as error:
        raise StudyError(f"{path}: cannot be read: {error.strerror}.") from None
    except RecursionError:
        raise StudyError(
            f"{path}: with its aliases expanded it passes the limit of {MOST_VALUES:,} values, or "
            "nests without end. Remove the nested aliases."
        ) from None
    except ReaderError as error:
        raise StudyError(f"{path}: byte {error.position} is not text. Save it as UTF-8.") from None
    except YAMLError as error:
        mark, problem = getattr(error, "problem_mark", None), str(getattr(error, "problem", error))
        if isinstance(error, DuplicateKeyError):
            problem = f"{problem.split(' with value')[0]}. Keep one of them."
        else:
            problem += ". Check the brackets, and use plain spaces, not tabs or no-break spaces."
        raise StudyError(f"{path}, line {mark.line + 1 if mark else 1}: {problem}") from None


def _expanded_size(node: Node, known: dict[int, int]) -> int:
    """How many values a YAML node holds once its aliases are expanded."""
    if id(node) not in known:
        children: list[Node] = []
        if isinstance(node, SequenceNode):
            children = node.value
        elif isinstance(node, MappingNode):
            children = [child for pair in node.value for child in pair]
        known[id(node)] = 1 + sum(_expanded_size(child, known) for child in children)
    return known[id(node)]


def _with_absolute_paths(value: Any, folder: Path) -> Any:
    """A copy in which each file's path starts from the study's folder."""
    if isinstance(value, list) and any(isinstance(entry, dict) for entry in value):
        return [_with_absolute_paths(entry, folder) for entry in value]
    if not isinstance(value, dict):
        return value
    return {
        key: str(folder / Path(entry).expanduser())
        if key in ("file", "policy", "mjcf") and isinstance(entry, str)
        else _with_absolute_paths(entry, folder)
        for key, entry in value.items()
    }


def _with_nulls(value: Any) -> Any:
    """Flags as plain dicts, with None for the "null" that Snakemake hands over as text."""
    if isinstance(value, Mapping):
        return {key: _with_nulls(entry) for key, entry in value.items()}
    return None if value == "null" else value


def _merged(base: Any, over: Any) -> Any:
    """`base` with `over` laid on it key by key. Noise of another kind replaces it whole."""
    if isinstance(base, dict) and over is True:  # switches a section on, and keeps its settings
        return base | {"enabled": True}
    if not (isinstance(base, dict) and isinstance(over, dict)):
        return over
    if over.get("kind", base.get("kind", "colored")) != base.get("kind", "colored"):
        return over
    return base | {key: _merged(base.get(key), value) for key, value in over.items()}


def _override_levels(data: dict[str, Any], flags: Mapping[str, Any]) -> None:
    """A flag such as horizon=50 beats the horizon of every system and experiment."""
    systems = data.get("systems")
    levels = [value for key, value in data.items() if key not in ("systems", "noise")]
    levels += systems.values() if isinstance(systems, dict) else []
    for level in levels:
        for key in flags.keys() & Shared.model_fields if isinstance(level, dict) else ():
            if key in level:
                level[key] = _merged(level[key], flags[key])


def known_keys(model: type[BaseModel]) -> set[str]:
    schema = model.model_json_schema()
    parts = schema, *schema.get("$defs", {}).values()
    return {key for part in parts for key in part["properties"]}


def _explain(error: ValidationError, model: type[BaseModel], elsewhere: str) -> str:
    """One of pydantic's errors, as the key that is wrong and what to do about it."""
    # A misspelt key also makes the right one missing, and the misspelling is the cause.
    first = min(error.errors(), key=lambda entry: entry["type"] != "extra_forbidden")
    key = ".".join(str(part) for part in first["loc"] if not str(part).startswith("["))
    if first["type"] == "extra_forbidden":
        known = known_keys(model)
        word = str(first["loc"][-1])
        close = get_close_matches(word, known, 1) or get_close_matches(word.upper(), known, 1)
        close = close or sorted(k for k in known if word in k.split("_")) or ["dt"] * (word == "Ts")
        if word in known:
            message = f"this key belongs elsewhere. {elsewhere}"
        else:
            message = (
                f"unknown key. {f'Did you mean {close[0]}?' if close else 'Correct or remove it.'}"
            )
    elif first["type"] == "missing":
        message = "is missing. Add it."
    elif first["type"] in ("model_type", "dict_type"):
        message = "must be a mapping of keys to values."
        message += " Check the indentation and the colons." * (elsewhere == INDENT)
    else:
        message = first["msg"].removeprefix("Value error, ").rstrip(".") + "."
    return f"{key}: {message}" if key else message
