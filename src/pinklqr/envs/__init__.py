"""Gymnasium environments and their copies, and our noise in training libraries."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager


@contextmanager
def quietly(with_mujoco: bool) -> Iterator[None]:
    """Without the simulators' notices of deprecation. MuJoCo would also write them to a file."""
    with warnings.catch_warnings(), ExitStack() as undo:
        # dm_control's logging adds a handler, which would print every other library's records.
        undo.callback(setattr, logging.root, "handlers", logging.root.handlers[:])
        warnings.filterwarnings("ignore", "builtin type")  # Box2D's
        if with_mujoco:
            import mujoco

            undo.callback(mujoco.set_mju_user_warning, mujoco.get_mju_user_warning())
            mujoco.set_mju_user_warning(lambda message: None)
        yield
