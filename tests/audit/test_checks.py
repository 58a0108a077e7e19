"""The checks pass correct results, and fail wrong ones."""

import json
import re
from typing import ClassVar

import numpy as np
import pytest
import xarray as xr
from helpers import FIGURES, ROOT, load, only, run_jobs

import pinklqr as pl
from pinklqr.audit.checks.tasks import against_real_episodes
from pinklqr.audit.evidence import Evidence
from pinklqr.audit.verdicts import findings
from pinklqr.figures._page import Page
from pinklqr.figures._plot import by_name
from pinklqr.io.results import checksum


class Spy(xr.Dataset):
    """Notes the variables that are read from it, and from what is derived from it."""

    __slots__ = ()
    read: ClassVar = set()

    def __getitem__(self, key):
        Spy.read.add(key if isinstance(key, str) else None)
        return super().__getitem__(key)


@pytest.fixture(scope="module")
def training(tmp_path_factory):
    """The result of `training`, with random returns in place of Stable-Baselines3's."""
    rng, systems = np.random.default_rng(0), {"swing": {"gymnasium": "Pendulum-v1"}}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("pinklqr.experiments.training._libraries", str)
        patch.setattr("pinklqr.experiments.training.learning_curve", lambda *_: rng.random(10))
        study = only(systems=systems, measurement=False, training={"jobs": 1})
        return run_jobs(tmp_path_factory.mktemp("training"), study)


@pytest.mark.parametrize("figure", FIGURES)
def test_every_variable_that_a_figure_plots_has_evidence(everything, task, training, figure):
    folders = everything, task, training
    (path,) = (p for where in folders for p in where.rglob(f"{FIGURES[figure]}.nc"))
    dataset = xr.load_dataset(path)
    Spy.read.clear()
    draw = by_name(figure)
    Page(draw, [Spy(dataset.data_vars, attrs=dataset.attrs)], 7.2, True, True)
    # These two only choose what is shown, and label an estimate.
    plotted = Spy.read & set(dataset.data_vars) - {"state_cost", "standard_error"}
    numbers = [v for v in sorted(plotted) if dataset[v].dtype == float and dataset[v].any()]
    assert numbers
    others = [load(everything, "cart/noise"), load(everything, "cart/best_spectrum")]

    def fails(result):
        evidence = Evidence(result, 0, 2000, others)
        return any(finding.judge(1000)[0] == "FAIL" for finding in findings(evidence))

    assert not fails(dataset)
    for variable in numbers:
        wrong = dataset.copy(deep=True)
        wrong[variable].values[...] *= 1.3
        assert fails(wrong.assign_attrs(checksum=checksum(wrong))), variable


@pytest.mark.slow
@pytest.mark.parametrize(
    "noise",
    [
        {"kind": "white", "sigma": [0.5], "schedule": [1, 0]},
        {"kind": "ou", "stationary": True, "sigma": 0.3},
        {"kind": "gaussian", "spectrum": [2, 1, 0]},
        {"kind": "colored", "length": 20, "run_on": True, "unit_variance": True},
        {"kind": "parameter", "resample_every": 4, "sigma": 0.3},
    ],
    ids=lambda noise: noise["kind"],
)
def test_each_scheme_goes_through_the_papers_experiments_and_audit(tmp_path, noise):
    grid = True if noise["kind"] == "white" else {"sweep": {"sigma": [0, 0.2, 0.4]}}
    study = only(noise=noise, trajectories=True, cost_grid=grid, gain_grid=grid, cost_split=True)
    study["systems"]["cart"] |= {"s0_mean": [1, 0], "pd": {"position": [1, 0], "dt": 0.1}}
    results = run_jobs(tmp_path, study | {"audit": True})
    assert set(load(results, "audit")["verdict"].values) == {"pass"}
    assert json.loads(load(results, "cart/cost_grid").attrs["noise"])["kind"] == noise["kind"]


def test_real_failures_do_not_excuse_themselves():
    task = pl.GymTask("Pendulum-v1", s0_cov=1e-4, horizon=40)
    result = pl.run("reality_check", task, sweep={"sigma": [0.05]}, episodes=200)

    def verdicts(dataset):
        return [f.judge(1)[0] for f in against_real_episodes(Evidence(dataset, 0))]

    assert set(verdicts(result)) == {"pass"}
    failing, expensive = result.copy(deep=True), result.copy(deep=True)
    failing["failed"][0, :2], failing["costs"][0, :2] = True, 1000
    assert verdicts(failing)[1:] == ["FAIL", "pass"]
    expensive["costs"][0, :2] = 1000  # two huge costs, which once widened their own allowance
    assert verdicts(expensive)[1:] == ["pass", "FAIL"]


def test_a_check_imports_nothing_from_what_it_checks():
    for path in (ROOT / "src/pinklqr/audit/checks").glob("*.py"):
        imported = re.findall(r"(?:from|import) pinklqr\b\.?(\w*)", path.read_text("utf-8"))
        assert set(imported) <= {"audit"}, path.name
