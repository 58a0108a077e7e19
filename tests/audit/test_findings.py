"""From a comparison to its verdict."""

from pinklqr.audit.findings import matches_estimate


def test_the_threshold_allows_for_the_number_of_comparisons():
    finding = matches_estimate("far", 1.0, 1.0045, 0.001, 10_000)
    assert (finding.judge(1)[0], finding.judge(1000)[0]) == ("FAIL", "pass")
