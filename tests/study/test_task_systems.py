"""A Gymnasium task as a system of a study."""

import json

import pytest
from helpers import case_of, only, pinklqr, settings_of, steps_of, write_study

ONE, NEAR = {"Q": 1, "R": 1}, {"s0_cov": 1e-4}


def test_a_study_never_imports_a_module(tmp_path, monkeypatch):
    (tmp_path / "planted.py").write_text("raise SystemExit('imported')")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(ValueError, match=r"systems\.x: .*Add --import planted"):
        steps_of(write_study(tmp_path, {"systems": {"x": {"gymnasium": "planted:Pendulum-v1"}}}))


@pytest.mark.slow
def test_a_task_gives_the_defaults_of_its_study(tmp_path):
    systems = {"pole": {"gymnasium": "InvertedPendulum-v5"} | ONE}
    study = write_study(tmp_path, only(systems=systems, cost_split={"s0_mean": 0.01, "horizon": 7}))
    default, section = (case_of(study, "pole", name).problem for name in ("", "cost_split"))
    assert (default.horizon, section.horizon, section.action_scale) == (999, 7, 3)
    assert default.s0_cov.any()
    assert not section.s0_cov.any()
    assert "mujoco" in settings_of(study)["problem", "pole"]  # so that a new version reruns it
    answer = json.loads(pinklqr("cost", study, "--sigma", 0.3, "--json").stdout)["pole"]
    assert answer["total"] == pytest.approx(2403, abs=1)
    assert not answer["risk"]["describes_the_task"]
