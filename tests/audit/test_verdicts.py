"""The table of verdicts over a study's results."""

from helpers import load, only, run_jobs

from pinklqr.audit.findings import matches_estimate
from pinklqr.audit.verdicts import audit


def test_a_correct_run_passes_every_check(everything):
    table = load(everything, "audit")
    assert set(table["verdict"].values) == {"pass"}
    assert len(set(table["file"].values)) == 18


def test_a_check_that_cannot_decide_is_inconclusive(everything, tmp_path):
    def inconclusive(table):
        return table["check"].values[table["verdict"] == "inconclusive"].tolist()

    few = audit({"file": load(everything, "cart/cost_split")}, seed=0, episodes=20)
    assert inconclusive(few) == ["cost against simulation"]
    assert matches_estimate("coarse", 1.0, 1.0, 0.2, 10_000).judge(1)[0] == "inconclusive"

    heavy = only(noise={"kind": "parameter", "sigma": 1}, cost_split=True, audit=True)
    results = run_jobs(tmp_path, heavy)
    assert inconclusive(load(results, "audit")) == ["cost against simulation"]
    assert "0 failed, 1 inconclusive" in (results / "audit_summary.txt").read_text()
