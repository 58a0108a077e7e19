"""Quick answers as rows of a table. Whatever puts a row in doubt goes into its `note`."""

from collections.abc import Iterator
from itertools import product
from typing import Any

from pinklqr.cli.answers import Answer, noise_line
from pinklqr.model.risk import CONFIDENCE

Row = dict[str, Any]


def _risk(risk: Answer) -> Row:
    early = risk.get("early_end", risk.get("episode"))
    if early is None:
        return {}
    return {"early_end": early} | {k: risk.get(k) for k in ("clipped_share", "clipped_cost")}


def _about(answer: Answer, risk: Answer, *doubts: str) -> Row:
    found = _risk(risk)
    notes = [
        *doubts,
        "estimated cost" * (not answer.get("exact", True)),
        f"sampled risk, at {CONFIDENCE}" * (not risk.get("risk_exact", risk.get("exact", True))),
        "" if answer.get("converged", True) else f"not converged: {answer['status']}",
        f"{answer['stability']} loop" * (not answer["stable"]),
        "past its limits" * (not risk.get("describes_the_task", True)),
    ]
    setting = [answer.get("task", {}).get("summary"), answer["setting"]]
    setting += [noise_line(answer)] if "noise" in answer else []
    return found | {
        "note": "; ".join(filter(None, notes)),
        "setting": "; ".join(filter(None, setting)),
    }


def cost(answer: Answer) -> Iterator[Row]:
    terms = ("total", "noise_free", "excess", "direct", "propagated", "cross", "standard_error")
    numbers = {term: answer[term] for term in terms if term in answer}
    yield numbers | _about(answer, answer.get("risk", {}))


def _entries(answer: Answer, **gains: Answer) -> Iterator[Row]:
    for (i, action), (j, name) in product(enumerate(answer["rows"]), enumerate(answer["columns"])):
        yield {"action": action, "input": name} | {k: one["gain"][i][j] for k, one in gains.items()}


def gain(answer: Answer) -> Iterator[Row]:
    numbers = {key: answer[key] for key in ("cost", "spectral_radius")}
    about = _about(answer, answer.get("risk", {}))
    return (entry | numbers | about for entry in _entries(answer, gain=answer))


def learned(answer: Answer) -> Iterator[Row]:
    gains = {"learned": answer, "optimal": answer["optimal"], "noise_free": answer["noise_free"]}
    costs = {f"{name}_cost": gains[name]["cost"] for name in ("learned", "optimal")}
    repels = "does not attract" * (answer["converged"] and not answer["attracts"])
    about = _about(answer, answer.get("risk", {}), repels)
    about["setting"] += "; baseline {baseline}, λ = {gae_lambda:g}".format(**answer)
    return (entry | costs | about for entry in _entries(answer, **gains))


def recommendation(answer: Answer) -> Iterator[Row]:
    outcome = {"edge": "edge of the range", "tie": "all tied"}.get(answer["outcome"], "")
    for name, one in {"best": answer, **answer["rivals"]}.items():
        numbers = {key: one[key] for key in ("sigma", "coverage", "excess", "binds")}
        beta = {"best": answer["beta"], "white": 0.0, "pink": 1.0}.get(name)
        doubts = outcome * (one is answer), "breaks a constraint" * (not one["allowed"])
        about = _about(answer, one, *doubts)
        about["setting"] += "; covering {of}, a buffer of {buffer}".format(**answer)
        yield {"scheme": name, "beta": beta} | numbers | about


def robust(answer: Answer) -> Iterator[Row]:
    edge = "edge of the range" * (answer["beta"] in answer["beta_range"])
    for name, one in answer["systems"].items():
        numbers = {key: one[key] for key in ("own_beta", "efficiency", "spectrum_efficiency")}
        about = _about(one, {}, edge)
        about["setting"] += "; covering {of}, a buffer of {buffer}".format(**answer)
        yield {"system": name, "beta": answer["beta"]} | numbers | about
