"""Gymnasium environments and their copies, and our noise in training libraries."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout


@contextmanager
def quietly(with_mujoco: bool) -> Iterator[None]:
    """Without the simulators' notices of deprecation. MuJoCo would also write them to a file."""
    with warnings.catch_warnings(), ExitStack() as undo:
        # dm_control's logging adds a handler, which would print every other library's records.
        undo.callback(setattr, logging.root, "handlers", logging.root.handlers[:])
        warnings.filterwarnings("ignore", "builtin type")  # Box2D's
        warnings.filterwarnings("ignore", category=DeprecationWarning, module="dm_control")
        if with_mujoco:
            import mujoco

            undo.callback(mujoco.set_mju_user_warning, mujoco.get_mju_user_warning())
            mujoco.set_mju_user_warning(lambda message: None)
        yield


@contextmanager
def silently() -> Iterator[None]:
    """For importing a simulator, which prints what it lacks and changes the filters of warnings."""
    with quietly(False), warnings.catch_warnings(action="ignore"), redirect_stdout(None):
        yield
