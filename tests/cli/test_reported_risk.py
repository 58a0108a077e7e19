"""The commands show the risk."""

import pytest
from helpers import (
    LIMITED_CART,
    pinklqr,
    write_study,
)


@pytest.mark.slow
@pytest.mark.parametrize("command", ["cost", "gain"])
def test_quick_answers_show_the_risk(tmp_path, command):
    study = write_study(tmp_path, {"systems": {"cart": LIMITED_CART}})
    loud, soft = (pinklqr(command, study, "--beta", 2, "--sigma", s).stdout for s in (3, 0.1))
    assert "of episodes fail" in soft
    assert "no longer" not in soft
    assert "no longer describes the task" in loud
    assert "reach 5% at σ =" in loud
