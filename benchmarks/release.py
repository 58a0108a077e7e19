"""This checkout against an earlier commit, which is installed from git beside it.

Each side runs in a process of its own, on the same inputs, and must give the same answers.
"""

import json
import os
import pickle
import subprocess
import sys
import time
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import xarray as xr
from numpy.testing import assert_allclose

import pinklqr as pl
from benchmarks.measure import row, seconds
from benchmarks.plants import arm, beam, chain_of_masses, platoon

ROOT, COMMIT = Path(__file__).parents[1], "387b2ac"
SLOW_LOOPS = {
    "arm of 6 links, dt = 0.002": arm(6, 0.002),
    "arm of 7 links, dt = 0.02": arm(7, 0.02),
    "beam of 10 modes, dt = 0.005": beam(10, 3, 0.005),
    "8 trucks, dt = 0.1": platoon(8, 0.1),
}
WORKER = """
import pickle, sys, time, numpy as np, pinklqr as pl, scipy.linalg
from pinklqr import gain_grid
setup, work, given = pickle.load(sys.stdin.buffer)
exec(setup, names := {"np": np, "pl": pl} | given)
times = []
while sum(times) < 2 and len(times) < 20:
    start = time.perf_counter()
    answer = np.asarray(eval(work, names))
    times.append(time.perf_counter() - start)
pickle.dump((min(times), answer), sys.stdout.buffer)
"""


@cache
def _sides():
    """The environment variables of the earlier commit, and of this checkout."""
    folder = ROOT / ".venv" / COMMIT
    if not folder.exists():
        source = f"git+{ROOT.as_uri()}@{COMMIT}"
        install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps"]
        subprocess.run([*install, "--target", folder, source], check=True)
    return [os.environ | {"PYTHONPATH": str(path)} for path in (folder, ROOT / "src")]


def _compare(name, setup, work, given, rtol, at_least=None):
    task, one_thread = pickle.dumps((setup, work, given)), {"OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, "-P", "-c", WORKER]
    (before, theirs), (now, ours) = (
        pickle.loads(subprocess.check_output(command, input=task, env=side | one_thread))
        for side in _sides()
    )
    row(name, before / now, seconds(before, now), at_least)
    assert_allclose(ours, theirs, rtol, rtol * np.abs(theirs).min())


def slow_grids():
    work = "pl.gain_grid(p, pl.ColoredNoise(), beta=[0, 1, 2], sigma=[0.1, 0.3, 1])['cost']"
    for name, plant in SLOW_LOOPS.items():
        _compare(name, "p = pl.Problem(*plant, 1, 1, 999)", work, {"plant": plant}, 1e-9, 10)


def papers_grid():
    setup = "p = pl.Problem([[1, 0.1], [0, 1]], [0.005, 0.1], 1, 1); x = np.linspace(0, 1, 41)"
    work = "pl.gain_grid(p, pl.ColoredNoise(), beta=2 * x, sigma=x)['cost']"
    _compare("the paper's 41×41 gains", setup, work, {}, 1e-9)


def learned_gains():
    plants = {"random": pl.random_plant(18, 5, seed=7), "beam": beam(9, 5, 0.01)}
    work = "pl.learned_gain(p, pl.ColoredNoise(), 'critic').cost"
    for name, plant in plants.items():
        setup = "p = pl.Problem(*plant, 1, 1, 100)"
        _compare(f"learned gain, 18×5, {name}", setup, work, {"plant": plant}, 1e-8, 10)


def constrained_episodes():
    setup = """
t, p = np.linspace(0, 1, 1001)[:, None], pl.Problem(*pl.random_plant(6, 2, 3), 1, 1, 1000)
path = pl.MovementPrimitive(np.sin(5 * t + phases), 0.2 + t + 0 * phases, 30, constraints=walls)
noise = pl.GuidedNoise(path, np.ones((2, len(phases))), pl.ColoredNoise(1, 3))
"""
    work = "pl.simulate(p, pl.lqr_gain(p), noise, 100, keep=0).costs"
    for name, phases, walls in (
        ("two walls", [0.0], ([1, -1], [0.5, 0.7])),
        ("a triangle", [0.0, 1.5], ([[1, 1], [-1, 1], [0, -1]], [1.1, 1.1, 0.8])),
    ):
        given = {"phases": np.array(phases), "walls": walls}
        _compare(f"100 episodes within {name}", setup, work, given, 1e-6, 10)


def _run(side, study):
    """The seconds of a run on two cores, the share of them that were busy, and its best gains."""
    with TemporaryDirectory() as folder:
        Path(path := f"{folder}/study.json").write_text(json.dumps(study))
        command = [sys.executable, "-P", "-m", "pinklqr", "run", *[path] * bool(study)]
        start, used = time.perf_counter(), sum(os.times()[2:4])
        flags = ["--out", folder, "--cores", "2"]
        subprocess.run([*command, *flags], env=side, check=True, capture_output=True)
        took, used = time.perf_counter() - start, sum(os.times()[2:4]) - used
        (grid,) = Path(folder).glob("results/*/gain_grid.nc")
        return took, used / took / 2, xr.load_dataset(grid)


def studies():
    def on(plant):
        return {
            "systems": {"plant": {"G": plant[0].tolist(), "H": plant[1].tolist()}},
            "horizon": 999,
        }

    pole = {"systems": {"pole": {"gymnasium": "InvertedPendulum-v5", "Q": 1, "R": 1}}}
    for name, study, target in (
        ("the whole paper", None, 1.3),
        ("the default study on InvertedPendulum-v5", pole, 2),
        ("the same on a chain of six masses", on(chain_of_masses(6, 3, 0.02)), 5),
    ):
        now, busy, ours = _run(_sides()[1], study)
        # On a task, the earlier commit's default sweep went up to a σ that it could not bear.
        sweep = {axis: ours[axis].values.tolist() for axis in ("beta", "sigma")}
        before, _, theirs = _run(_sides()[0], study and study | {"gain_grid": {"sweep": sweep}})
        row(name, before / now, f"{seconds(before, now)}, cores {busy:.0%} busy", target)
        assert_allclose(ours["cost"], theirs["cost"], 1e-9)
