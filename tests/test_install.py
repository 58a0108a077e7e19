"""The package as a user installs it, away from the checkout: `make test-install`."""

import os
import subprocess

import pytest
import xarray as xr
from helpers import ROOT, python

pytestmark = pytest.mark.install


def test_from_a_wheel_and_from_git(tmp_path):
    home = tmp_path / "my home"
    python("-m", "build", "--outdir", tmp_path / "dist", ROOT)
    python("-m", "venv", home / "my env")
    (wheel,) = (tmp_path / "dist").glob("*.whl")

    def install(*arguments):
        pip = [home / "my env/bin/python", "-m", "pip", "install", "--quiet"]
        subprocess.run([*pip, "--constraint", ROOT / "constraints.txt", *arguments], check=True)

    def pinklqr(*arguments):
        command = [home / "my env/bin/pinklqr", *arguments]
        subprocess.run(command, cwd=home, env=os.environ | {"PATH": os.defpath}, check=True)

    install(wheel)
    pinklqr("run", "--out", "the paper")
    assert len(list(home.glob("the paper/figures/fig*.pdf"))) == 6
    costs = xr.load_dataset(home / "the paper/results/double_integrator/cost_grid.nc")["cost"]
    assert costs.sel(beta=1, sigma=1) == pytest.approx(51.18653947, rel=1e-9)

    install("--force-reinstall", "--no-deps", f"git+{ROOT.as_uri()}")
    pinklqr("init")
    pinklqr("run", "study.yaml", "--out", "my study")
    assert len(list(home.glob("my study/figures/fig*.png"))) == 6
