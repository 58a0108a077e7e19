"""The audit's tables for reading. Each variable of the dataset is a column."""

import re
from html import escape

from tabulate import tabulate

from pinklqr.io.results import Dataset

CSS = (
    "body{font:14px sans-serif;margin:2em}table{border-collapse:collapse}"
    "td,th{border-bottom:1px solid #ccc;padding:.3em .7em;text-align:left}"
)


def as_text(table: Dataset, kind: str) -> str:
    """As `txt`, which is the summary alone, `md` or `html`. The stamp comes last."""
    title, summary, stamp = (table.attrs[key] for key in ("title", "summary", "stamp"))
    if kind == "txt":
        return f"{summary}\n{stamp}\n"
    columns = {
        name: [
            f"{v:.6g}".replace("nan", "") if isinstance(v, float) else str(v)
            for v in column.values.tolist()
        ]
        for name, column in table.data_vars.items()
    }
    if kind == "html":
        head = f'<!doctype html>\n<meta charset="utf-8"><title>{title}</title><style>{CSS}</style>'
        body = tabulate(columns, "keys", "html", disable_numparse=True)
        return f"{head}\n<h1>{title}</h1>\n<p>{escape(summary)}</p>\n{body}\n<!-- {stamp} -->\n"
    plain = {name: list(map(_markdown_text, cells)) for name, cells in columns.items()}
    body = tabulate(plain, "keys", "github", disable_numparse=True, stralign=None)
    return f"# {title}\n\n{summary}\n\n{body}\n\n<!-- {stamp} -->\n"


def _markdown_text(cell: str) -> str:
    return re.sub(r"([\\|<>`$*\[\]])", r"\\\1", " ".join(cell.split()))
