"""An answer is one record, from which its text, its rows and its JSON all come.

In the text the answer comes first, and a line to paste last. `verbose` adds detail and digits
between them, but whatever puts the answer in doubt is always said. In a row, `note` holds that.
"""

from collections.abc import Iterator, Mapping, Sequence
from math import floor, log10
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pinklqr._numerics.display import brief
from pinklqr.io.results import loop_attrs, setting_attrs
from pinklqr.model.fields import FIELDS, stated
from pinklqr.model.problem import Problem
from pinklqr.model.risk import CONFIDENCE, Risk, is_acceptable, percent, risk_note
from pinklqr.model.stability import stability_note
from pinklqr.noise import Noise, noise_settings

Record = dict[str, Any]  # a key that starts with _ is left out of the JSON
Lines = Iterator[str]
Rows = Iterator[Record]

DIGITS = {False: 4, True: 8}  # of an exact number, by `verbose`
SYMBOLS = {"beta": "β", "sigma": "σ", "theta": "θ"}


class Answer(Record):
    def lines(self, name: str, verbose: bool = False) -> Lines:
        raise NotImplementedError

    def rows(self) -> Rows:
        raise NotImplementedError


def public(record: Record, names: bool = False) -> Record:
    """The record for JSON. Keys that are users' `names` all stay, as under `systems`."""
    return {
        key: public(value, key == "systems" and not names) if isinstance(value, dict) else value
        for key, value in record.items()
        if names or not str(key).startswith("_")
    }


def attributes(source: object, names: str) -> Record:
    return {name: getattr(source, name) for name in names.split()}


# What was asked


def context(
    problem: Problem,
    K: ArrayLike,
    gain_source: str | None,
    task: Mapping[str, Any] | None,
    noise: Noise | None = None,
) -> Record:
    """The setting, and whether the loop is stable. K is an answer if it has no `gain_source`."""
    record = {"setting": setting_attrs(problem, gain_source)["setting"]} | loop_attrs(problem, K)
    record |= {name: value for name, value in stated(problem).items() if FIELDS[name].in_answers}
    record["stable"] = record["stability"] == "stable"
    given = {
        "K": problem.checked_gain(K) if gain_source else None,
        "noise": noise and noise_settings(noise),
        "task": task,
    }
    return record | {key: value for key, value in given.items() if value is not None}


def noise_in_full(settings: Record) -> str:
    shown = {k: str(v).lower() if len(str(v)) < 60 else "as given" for k, v in settings.items()}
    return f"{shown.pop('kind')} noise: {', '.join(f'{k} {v}' for k, v in shown.items())}"


def noise_line(settings: Record) -> str:
    words = [f"Under {'OU' if settings['kind'] == 'ou' else settings['kind']} noise"]
    for key, value in settings.items():
        if value is True or key == "guide":
            words.append("guided" if key == "guide" else key)
        elif key != "kind" and value is not False and (key, value) != ("fmin", 0):
            words.append(f"{SYMBOLS.get(key, key)} = {brief(value)}")
    return f"{', '.join(words)}."


def context_lines(record: Record, verbose: bool) -> Lines:
    """For a task they also give the operating point, and the linear model's error there."""
    if "noise" in record:
        yield (noise_in_full if verbose else noise_line)(record["noise"])
    yield f"Computed on the linear model: {record['setting']}."
    if "K" in record and verbose:
        yield f"That gain is K = {brief(record['K'])}."
    if task := record.get("task"):
        yield f"The model is of {task['summary']}."
    if task and verbose:
        point = [(task["names"][i], task["state"][i]) for i in task["kept"]]
        point += [(f"action {j + 1}", value) for j, value in enumerate(task["action"])]
        offsets = ", ".join(f"{name} = {value:.4g}" for name, value in point if value)
        yield (
            f"Its equilibrium is at {offsets or 'zero'}, where one linear step misses by "
            f"{percent(task['model_error'])}."
        )


# What puts an answer in doubt


def risk_record(risk: Risk, **keys: str) -> Record:
    """`keys` gives other names for `episode`, `exact` and `summary`."""
    names = "episode clipped_share exact" + " failures episodes" * bool(risk.episodes)
    names += " clipped_cost clipped_cost_error" * bool(np.isfinite(risk.clipped_cost))
    summary = [f"With clipping: {risk.cost_in_words}"] if risk.clipping_matters else []
    summary += filter(None, [f"risk: {risk.in_words}", risk_note(risk.worst)])
    record = attributes(risk, names) | {"summary": summary}
    record["describes_the_task"] = bool(is_acceptable(risk.worst))
    return {keys.get(name, name): value for name, value in record.items()}


def risk_lines(risk: Risk | None, in_full: bool = True) -> Lines:
    """Unless `in_full`, a risk within its allowance is not worth a line."""
    if risk and risk.clipping_matters:
        yield f"With clipping: {risk.cost_in_words}."
    if risk and in_full:
        yield f"{risk.in_words.capitalize()}."
    if risk and (in_full or not is_acceptable(risk.worst)) and (note := risk_note(risk.worst)):
        yield note


def stability_lines(record: Record) -> Lines:
    sentences = stability_note(record["spectral_radius"]), record.get("why_not_stable")
    if line := " ".join(filter(None, sentences)):
        yield line


def last_columns(record: Record, *doubts: str, setting: str = "") -> Record:
    """Of a row: the risk, if there are limits, the note, and the setting with this added to it."""
    row, notes = {}, list(doubts)
    if risk := record.get("_risk"):
        row = {"early_end": risk.episode, "clipped_share": risk.clipped_share}
        row["clipped_cost"] = risk.clipped_cost if np.isfinite(risk.clipped_cost) else None
        notes.append(f"sampled risk, at {CONFIDENCE}" * (not risk.exact))
    notes.append(f"{record['stability']} loop" * (not record["stable"]))
    notes.append("past its limits" * bool(risk and not is_acceptable(risk.worst)))
    notes.append("the task is not linear" * record.get("_nonlinear", False))
    noise = noise_in_full(record["noise"]) if "noise" in record else ""
    parts = record.get("task", {}).get("summary"), record["setting"], noise, setting
    return row | {"note": joined(*notes), "setting": joined(*parts)}


# Numbers and tables as text


def joined(*parts: str | None) -> str:
    return "; ".join(filter(None, parts))


def rounded(value: float, digits: int = 3) -> str:
    """Without an exponent below a million."""
    return f"{float(f'{value:.{digits}g}'):.{max(digits, 6)}g}"


def with_error(value: float, error: float) -> str:
    """Both to the error's second digit, or its first if that is above 2."""
    if not 1e-9 * abs(value) < error < np.inf:
        return f"{value:.6g}"
    digits = -floor(log10(error / 3))
    shown = (round(v, digits) + 0.0 for v in (value, error))
    return " ± ".join(f"{v:.{max(digits, 0)}f}" if error < 1e6 else f"{v:.10g}" for v in shown)


def table(rows: Sequence[Sequence[Any]], verbose: bool = False) -> Lines:
    digits = DIGITS[verbose]
    cells = [[rounded(v, digits) if isinstance(v, float) else str(v) for v in row] for row in rows]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    for label, *values in cells:
        yield "  ".join(["", label.ljust(first), *map(str.rjust, values, widths, strict=False)])
