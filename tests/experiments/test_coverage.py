"""The experiment on coverage against extra cost."""

from helpers import load, only, run_jobs


def test_singular_coverage_is_a_message_in_the_file(tmp_path):
    twins = {"twins": {"G": [[0.5, 0], [0, 0.5]], "H": [1, 3]}}
    results = run_jobs(
        tmp_path, only(systems=twins, coverage={"schemes": {"pink": {}}}, audit=True)
    )
    dataset = load(results, "twins/coverage")
    assert "singular" in dataset.attrs["message"]
    assert dataset["singular"].sel(part="noise").all()
    assert not dataset["singular"].sel(part="whole").any()
