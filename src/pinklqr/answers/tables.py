"""Rows as CSV or LaTeX, in which users' names stay text."""

import csv
from collections.abc import Sequence
from io import StringIO
from math import isfinite, isnan
from typing import Any

from pinklqr.answers import Record

LAST = ("note", "setting")
FORMULA = ("=", "+", "-", "@")  # a spreadsheet would run a cell that starts so
WORDS = {
    "\\": "textbackslash",
    "~": "textasciitilde",
    "^": "textasciicircum",
    "<": "textless",
    ">": "textgreater",
    "|": "textbar",
}
GREEK = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi"
GREEK += " - pi rho varsigma sigma tau upsilon phi chi psi omega"
ESCAPES = str.maketrans(
    {c: f"\\{c}" for c in "&%$#_{}"}
    | {c: f"\\{word}{{}}" for c, word in WORDS.items()}
    | {c: f"{{{c}}}" for c in "[*`!?"}  # these would join a line break, or make a ligature
    | {chr(ord("α") + i): f"$\\{w}$" for i, w in enumerate(GREEK.split()) if w != "-"}
)


def _columns(rows: Sequence[Record]) -> list[str]:
    return sorted(dict.fromkeys(key for row in rows for key in row), key=LAST.__contains__)


def as_csv(rows: Sequence[Record]) -> str:
    """Numbers have all their digits, and text is quoted."""

    def inert(value: Any) -> Any:
        is_formula = isinstance(value, str) and value.lstrip().startswith(FORMULA)
        return f"'{value}" if is_formula else value

    text = StringIO()
    writer = csv.DictWriter(text, _columns(rows), quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writeheader()
    writer.writerows({key: inert(value) for key, value in row.items()} for row in rows)
    return text.getvalue().rstrip("\n")


def as_latex(rows: Sequence[Record]) -> str:
    """A booktabs tabular, under a comment with each system's setting."""
    columns = [
        k for k in _columns(rows) if k != "setting" and any(r.get(k, "") != "" for r in rows)
    ]
    align = "".join("l" if any(isinstance(r.get(k), str) for r in rows) else "r" for k in columns)
    settings = dict.fromkeys(" ".join(f"% {r['system']}: {r['setting']}".split()) for r in rows)
    head, *body = (
        " & ".join(map(_latex_cell, cells)) + r" \\"
        for cells in ([k.replace("_", " ") for k in columns], *(map(r.get, columns) for r in rows))
    )
    top = rf"\begin{{tabular}}{{{align}}}", r"\toprule", head, r"\midrule"
    return "\n".join([*settings, *top, *body, r"\bottomrule", r"\end{tabular}"])


def _latex_cell(value: Any) -> str:
    if value is None or isinstance(value, str):
        return " ".join((value or "").split()).translate(ESCAPES)
    if not isfinite(value):
        return "NaN" if isnan(value) else r"$\infty$" if value > 0 else r"$-\infty$"
    digits, _, exponent = f"{value:.5g}".partition("e")
    return rf"${digits} \times 10^{{{int(exponent)}}}$" if exponent else f"${digits}$"
