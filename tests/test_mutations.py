"""Each mistake, put into a copy of the library, must fail the audit: `make test-mutations`."""

import re
import shutil

import pytest
from helpers import CART, ROOT, only, python, write_study

pytestmark = pytest.mark.mutation

SWEEP = {"sweep": {"beta": [0, 2], "sigma": [0, 1]}}
HELD = {"kind": "parameter", "sigma": 0.3, "resample_every": 4}
STUDIES = {
    "spectra": {"spectra": True},
    "trajectories": {"trajectories": True},
    "cost_grid": {"cost_grid": SWEEP},
    "parameter grid": {"cost_grid": {"noise": HELD, "sweep": {"sigma": [0.1, 0.3]}}},
    "gain_grid": {"gain_grid": SWEEP},
    "cost_split": {"cost_split": True},
    "ou": {"cost_split": {"noise": {"kind": "ou"}}},
    "buffer": {"cost_split": {"noise": {"length": 20, "run_on": True}}},
    "monte_carlo": {"monte_carlo": SWEEP | {"episodes": 20_000}},
    "comparison": {"comparison": {"schemes": {"pink": {}, "gSDE": HELD}}},
    "long_run": {"long_run": {"horizons": [10], "schemes": {"pink": {"length": 16}}}},
    "spread": {"spread": {"episodes": 10_000, "schemes": {"pink": {}, "red": {"beta": 2}}}},
    "coverage": {"coverage": {"schemes": {"pink": {}}}},
    "recommendation": {"recommendation": True},
}
# The mistake: the study that shows it, the file, the right code, and the wrong code.
MUTATIONS = {
    "doubled variance, in the spectra": (
        "spectra",
        "core/noise/colored.py",
        "power * (length /",
        "2 * power * (length /",
    ),
    "doubled variance, in the cost": (
        "cost_grid",
        "core/noise/colored.py",
        "power * (length /",
        "2 * power * (length /",
    ),
    "gain_shift with the wrong sign": (
        "gain_grid",
        "experiments/gain_grid.py",
        "found.gain - quiet.gain",
        "quiet.gain - found.gain",
    ),
    "a saving relative to K*": (
        "gain_grid",
        "experiments/gain_grid.py",
        "unadapted > 0, unadapted,",
        "unadapted > 0, found.cost,",
    ),
    "the optimiser's objective scales the noise": (
        "gain_grid",
        "core/gain.py",
        "unit.scaled(factor[:, None])",
        "unit.scaled(1.01 * factor[:, None])",
    ),
    "the paper's factor on the cross term": (
        "cost_split",
        "core/cost.py",
        '"cross": -2',
        '"cross": +1',
    ),
    "an LQR gain for the wrong R": (
        "cost_split",
        "core/lqr.py",
        "problem.R / size",
        "1.1 * problem.R / size",
    ),
    "action_scale left out": (
        "cost_grid",
        "core/noise/base.py",
        "return problem.action_scale * as",
        "return as",
    ),
    "too few quadrature nodes": (
        "parameter grid",
        "core/multiplicative.py",
        "noise, steps + 1, (steps",
        "noise, steps - 2, (steps",
    ),
    "OU noise decays twice as fast": (
        "ou",
        "core/noise/ornstein_uhlenbeck.py",
        "1 - self.theta * self.dt",
        "1 - 2 * self.theta * self.dt",
    ),
    "a buffer that does not run on": (
        "buffer",
        "core/noise/colored.py",
        "if self.run_on else length",
        "if False else length",
    ),
    "a mean path under the open loop": (
        "trajectories",
        "core/cost.py",
        "C = Loop(basis.problem, basis.gain[None]).C",
        "C = Loop(basis.problem, 0 * basis.gain[None]).C",
    ),
    "noise simulated one step late": (
        "trajectories",
        "core/noise/base.py",
        "draws[:, t].T",
        "draws[:, t - 1].T",
    ),
    "a simulation without the start's spread": (
        "monte_carlo",
        "core/simulation.py",
        "if problem.s0_cov.any():",
        "if False:",
    ),
    "power over one step too few": (
        "comparison",
        "core/exploration.py",
        "problem.steps * problem.actions",
        "problem.horizon * problem.actions",
    ),
    "a long run that ignores the buffer's end": (
        "long_run",
        "core/noise/colored.py",
        "1 - np.arange(lags) / self.length",
        "np.ones(lags)",
    ),
    "half the noise's own variance": (
        "spread",
        "core/spread.py",
        "variance += (2 if i == j",
        "variance += (1 if i == j",
    ),
    "a one-sided test": ("spread", "core/spread.py", "1 - 1e-12)) / 2)", "1 - 1e-12)) / 2.05)"),
    "coverage of the correlation alone": (
        "coverage",
        "core/exploration.py",
        "+ 2 * np.log(spread)",
        "+ np.log(spread)",
    ),
    "a budget spent in part": (
        "recommendation",
        "core/recommend.py",
        "return amount * noise_free if",
        "return 0.99 * amount * noise_free if",
    ),
}
RUN = "import sys, pathlib, helpers; helpers.run_jobs(sys.argv[1], pathlib.Path(sys.argv[2]))"


def run(tmp_path, sections, source):
    cart = CART | {"s0_mean": [0.5, 0.5], "s0_cov": 0.1, "action_scale": 1.5}
    study = write_study(tmp_path, only(systems={"cart": cart}, audit=True, **sections))
    path = {"PYTHONPATH": f"{source}:{ROOT / 'tests'}"}
    python("-c", RUN, tmp_path, study, env=path, check=False)
    summary = (tmp_path / "results/audit.md").read_text("utf-8")
    return int(re.search(r"(\d+) failed", summary)[1])


@pytest.mark.parametrize("study", STUDIES)
def test_the_library_as_it_is_passes(tmp_path, study):
    assert run(tmp_path, STUDIES[study], ROOT / "src") == 0


@pytest.mark.parametrize("mistake", MUTATIONS)
def test_a_mistake_fails_the_audit(tmp_path, mistake):
    study, file, right, wrong = MUTATIONS[mistake]
    path = shutil.copytree(ROOT / "src/pinklqr", tmp_path / "src/pinklqr") / file
    code = path.read_text("utf-8")
    assert code.count(right) == 1
    path.write_text(code.replace(right, wrong), "utf-8")
    assert run(tmp_path, STUDIES[study], tmp_path / "src") > 0
