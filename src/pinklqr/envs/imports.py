"""The modules that register a user's tasks. Importing one runs code, so a file never asks for it.

Those that a command names reach its jobs through the environment.
"""

import json
import os
import sys
from collections.abc import Iterator, Sequence
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from uuid import uuid4

VARIABLE = "PINKLQR_IMPORT"  # as JSON: the command's working folder, its id, and the modules


def name_modules(modules: Sequence[str] | None) -> None:
    """Imports them, and has the command's jobs do so too."""
    if modules:
        os.environ[VARIABLE] = json.dumps([str(Path.cwd()), uuid4().hex, *modules])
        import_named()


def import_named() -> None:
    folder, _, *modules = _named()
    for module in modules:
        _import(module, folder)


def import_module_of(task: object) -> None:
    """For a name that the user typed, which may be `module:name` as in `gymnasium.make`."""
    if isinstance(task, str) and (module := _module_of(task)):
        _import(module, str(Path.cwd()))


def registered_name(task: str) -> str:
    """Without its module, which must have been imported."""
    import_named()
    if (module := _module_of(task)) and module not in sys.modules:
        raise ValueError(
            f"{task} needs the module {module}, and a file never runs code. Add --import {module} "
            "to the command or, in Python, import it first."
        )
    return task.removeprefix(f"{module}:")


def sources() -> Iterator[Path]:
    """The Python files of the named modules' packages, and of those imported from their folder."""
    import_named()
    folder, _, *modules = _named()
    named = {module.split(".")[0] for module in modules}
    for name, module in sorted(sys.modules.items()) if modules else ():
        file = getattr(module, "__file__", None) if name.isidentifier() else None
        paths = getattr(module, "__path__", [file] * bool(file)) if name.isidentifier() else ()
        for path in map(Path, paths):
            if name in named or (name != "__main__" and path.parent == Path(folder)):
                yield from sorted(path.rglob("*.py")) if path.is_dir() else [path]


def command_id() -> str:
    return _named()[1]


def _named() -> list[str]:
    return list(json.loads(os.environ.get(VARIABLE, '["", ""]')))


def _module_of(task: str) -> str:
    return "" if task.lower().endswith(".xml") else task.rpartition(":")[0]


def _import(module: str, folder: str) -> None:
    if not all(part.isidentifier() for part in module.split(".")) or module.endswith(".py"):
        raise ValueError(f"{module!r} is not a module's name. For the file myenv.py, write myenv.")
    try:
        if not find_spec(module.split(".")[0]) and folder not in sys.path:
            sys.path.append(folder)  # last, so that it hides nothing
        import_module(module)
    except Exception as error:
        raise ValueError(f"Importing {module} failed: {error!r}.") from error
