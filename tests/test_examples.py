"""The shipped examples."""

import runpy
import shutil

import numpy as np
from helpers import (
    ROOT,
)
from numpy.testing import assert_allclose


def test_the_examples_files_are_what_their_script_writes(tmp_path):
    folder = ROOT / "config/examples/gap"
    runpy.run_path(shutil.copy(folder / "generate.py", tmp_path))
    assert len(list(folder.glob("*.csv"))) == 4
    for path in folder.glob("*.csv"):
        assert_allclose(
            *(np.loadtxt(p, delimiter=",") for p in (path, tmp_path / path.name)), atol=1e-5
        )
