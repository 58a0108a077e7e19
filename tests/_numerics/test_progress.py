"""Progress bars in terminals, logs and notebooks."""

import io
import os
import pty
import subprocess
import sys
import termios

import numpy as np
from helpers import cart, python

import pinklqr as pl
from pinklqr._numerics import display as progress

PINK = pl.ColoredNoise()
IMPATIENT = (
    "import pinklqr as pl; pl._numerics.display.PATIENCE = 0;"
    "pl.simulate(pl.Problem(1, 1, 1, 1), 1, pl.WhiteNoise(), 10**5, keep=0)"
)


def test_a_long_call_has_a_bar_in_a_terminal_and_none_in_a_log():
    assert python("-c", IMPATIENT).stderr == ""
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    with subprocess.Popen([sys.executable, "-c", IMPATIENT], stderr=theirs) as process:
        os.close(theirs)
        said = b""
        while b"blocks of episodes" not in said:
            said += os.read(ours, 4096)
        process.kill()
    os.close(ours)


def test_a_notebook_gets_a_bar_only_for_a_long_call(monkeypatch):
    stream = type("OutStream", (io.StringIO,), {"__module__": "ipykernel.iostream"})()
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "PATIENCE", np.inf)
    pl.train(cart(), PINK, 1e-4, 3)
    assert not stream.getvalue()
    monkeypatch.setattr(progress, "PATIENCE", 0)
    pl.train(cart(), PINK, 1e-4, 3)
    assert "training" in stream.getvalue()
