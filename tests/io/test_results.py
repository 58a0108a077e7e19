"""Studies and results stored with each release. The files in released/ never change."""

import re
import shutil

import numpy as np
import pytest
import xarray as xr
from helpers import FIGURES, ROOT, run_jobs, write_study
from matplotlib.text import Text

import pinklqr as pl
from pinklqr.audit.verdicts import audit
from pinklqr.io.results import read_dataset

pytestmark = pytest.mark.parametrize(
    "release", sorted(ROOT.glob("tests/released/*")), ids=lambda path: path.name
)


def results_of(folder):
    paths = [path for path in sorted(folder.glob("results/**/*.nc")) if path.stem != "audit"]
    return {path.relative_to(folder).as_posix(): read_dataset(path) for path in paths}


def has_clipped_risks(dataset):
    """Those, and any σ that was chosen by them, do not hold for a bounded policy."""
    return "action_limits" in dataset and "episode_risk" in dataset


def ignores_clipping(dataset):
    """Its risks are not even right for actions that are clipped once."""
    return has_clipped_risks(dataset) and "risk_episodes" not in dataset


@pytest.mark.slow
def test_stored_results_open_whole_pass_the_audit_and_can_be_drawn(release):
    results = results_of(release)
    assert len(results) == {"v1": 13, "v1-0.2.0": 21, "v1-0.5.0": 18}[release.name]
    for path, dataset in results.items():
        plain = xr.load_dataset(release / path)
        xr.testing.assert_equal(dataset[list(plain)], plain)
    still_right = {k: v for k, v in results.items() if not ignores_clipping(v)}
    table = audit(still_right, seed=0, episodes=4000)
    assert "FAIL" not in table["verdict"]
    assert (table["verdict"] == "pass").mean() > 0.95
    stored = {dataset.attrs["experiment"] for dataset in results.values()}
    for figure in [figure for figure, experiment in FIGURES.items() if experiment in stored]:
        datasets = [d for d in results.values() if d.attrs["experiment"] == FIGURES[figure]]
        pl.plot(datasets, figure).draw_without_rendering()
    for path in release.glob("results/**/*.nc"):
        page = pl.plot(path, titles=False)
        assert page.axes
        said = " ".join(text.get_text() for text in page.findobj(Text))
        assert ("recompute this" in said) == has_clipped_risks(xr.load_dataset(path))


@pytest.mark.workflow
def test_a_stored_study_gives_the_same_numbers_in_its_own_folder(release, tmp_path):
    folder = shutil.copytree(release, tmp_path / "copy")
    study = (folder / "study.yaml").read_text("utf-8")
    if release.name < "v1-0.5.0":  # the changelog's upgrade step, for that time's default learner
        study = re.sub(r"((learned_grid|learning_speed): \{)", r"\1baseline: critic, ", study)
    # And those for a policy that was never bounded, and a σ that rested on the defaults.
    study = study.replace("process_cov: 1e-4\n", "process_cov: 1e-4\n    s0_cov: 1\n")
    study += "clips_once: true\n"
    run_jobs(folder, write_study(folder, study), save_figures=True)
    assert not list(folder.rglob("*.kept*"))
    new = results_of(folder)
    for path, old in results_of(release).items():
        assert new[path].attrs["stamp"] != old.attrs["stamp"]
        if "learning_paths" in path:  # it has one more learner, whose gain also frames the plane
            old = old.drop_vars(["first", "second", "cost"])
            new[path] = new[path].sel(learner=old["learner"], baseline=old["baseline"])
        for name, values in old.variables.items():
            assert new[path][name].dims == values.dims
            if ignores_clipping(old) and (name == "episode_risk" or "recommendation" in path):
                continue
            # Those releases keyed these draws by the last bits of a computed σ or guide.
            redrawn = name in ("added", "paths") if "comparison" in path else False
            redrawn |= "guidance" in path and "scheme" in values.dims
            if values.dtype == float and not redrawn:
                np.testing.assert_allclose(new[path][name], values, 1e-6, 1e-7, err_msg=name)
