"""From a figure's `draw` to its files."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path

import xarray as xr

from pinklqr.figures._page import Page


def drawn(
    draw: Callable[[Page, Sequence[xr.Dataset]], None],
    datasets: Sequence[xr.Dataset],
    look: str,
    damaged: Sequence[str],
) -> Page:
    page = Page(draw, datasets, **json.loads(look))
    if page.illegible:
        print(
            f"No installed font can show {', '.join(page.illegible)} in a figure. Use other names, "
            "or install a font such as Noto Sans CJK, delete Matplotlib's font cache and the "
            "figures, and run again."
        )
    if damaged:
        warning = f"Do not use: the numbers in {damaged[0]} fail their checksum."
        print(warning, "Delete that file, and run again.")
        page.deface(warning)
    return page


def save(page: Page, stamp: str, path: Path, kind: str) -> None:
    """Each format gets the stamp and the caption, and no date."""
    metadata = {
        "png": {"Keywords": stamp, "Description": page.caption},
        "pdf": {"Keywords": stamp, "Subject": page.caption, "CreationDate": None},
        "svg": {"Keywords": [stamp], "Description": page.caption, "Date": None},
    }
    page.savefig(path, format=kind, metadata=metadata[kind])
    page.set_layout_engine("none")  # the first save has laid it out
