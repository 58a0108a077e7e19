"""The verdicts on the paper's claims."""

from helpers import load

from pinklqr.audit.claims import paper_claims


def test_verdicts_on_the_papers_claims_follow_the_results(everything):
    names = ("trajectories", "cost_grid", "gain_grid", "cost_split", "monte_carlo")
    results = {name: load(everything, f"cart/{name}") for name in names}

    def verdict(words):
        table = paper_claims(results, "cart")
        return table["verdict"][table["claim"].str.contains(words)].item()

    assert [verdict(words) for words in ("Q1", "Q3")] == ["holds", "holds"]
    assert verdict("Q2") == "holds with a qualification"
    assert verdict("cross term") == verdict("99.7") == verdict("generator") == "does not hold"
    results["trajectories"]["mean"] += 0.2
    results["monte_carlo"]["cross"] *= 0
    results["cost_split"]["noise_free_share"] = 0.997
    assert [verdict(w) for w in ("Q1", "cross term", "99.7")] == ["does not hold", "holds", "holds"]
