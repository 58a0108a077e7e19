"""The audit's tables for reading. Each variable of the dataset is a column."""

import re
from html import escape

import xarray as xr

CSS = (
    "body{font:14px sans-serif;margin:2em}table{border-collapse:collapse}"
    "td,th{border-bottom:1px solid #ccc;padding:.3em .7em;text-align:left}"
)


def _rows(table: xr.Dataset) -> list[list[str]]:
    """The header, then the rows."""
    columns = [
        [
            str(name),
            *(f"{v:.6g}" if isinstance(v, float) else str(v) for v in column.values.tolist()),
        ]
        for name, column in table.data_vars.items()
    ]
    return [list(row) for row in zip(*columns, strict=True)]


def markdown(table: xr.Dataset) -> str:
    rows = [
        [re.sub(r"([\\|<>`$*\[\]])", r"\\\1", " ".join(cell.split())) for cell in row]
        for row in _rows(table)
    ]
    rows.insert(1, ["---"] * len(rows[0]))
    body = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return f"# {table.attrs['title']}\n\n{table.attrs['summary']}\n\n{body}\n"


def html(table: xr.Dataset) -> str:
    header, *rows = _rows(table)
    lines = ["".join(f"<th>{escape(cell)}</th>" for cell in header)]
    lines += ["".join(f"<td>{escape(cell)}</td>" for cell in row) for row in rows]
    title, summary = escape(table.attrs["title"]), escape(table.attrs["summary"])
    body = "\n".join(f"<tr>{line}</tr>" for line in lines)
    return (
        f'<!doctype html>\n<meta charset="utf-8"><title>{title}</title><style>{CSS}</style>\n'
        f"<h1>{title}</h1>\n<p>{summary}</p>\n<table>\n{body}\n</table>"
    )
