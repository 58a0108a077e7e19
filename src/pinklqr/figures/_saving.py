"""From a figure's `draw` to its files."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import xarray as xr
from matplotlib import rc_context
from matplotlib.figure import Figure

from pinklqr.figures._fonts import fonts_for
from pinklqr.figures._style import STYLE


def saver(
    draw: Callable[[Sequence[xr.Dataset]], Figure],
    datasets: Sequence[xr.Dataset],
    damaged: Sequence[str],
    stamp: str,
) -> Callable[[Path, str], None]:
    """Draws the figure, and gives a function that saves it to a path in a format."""
    families, illegible = fonts_for(datasets)
    if illegible:
        print(
            f"No installed font can show {', '.join(illegible)} in a figure. Use other names, or "
            "install a font such as Noto Sans CJK, delete Matplotlib's font cache and the "
            "figures, and run again."
        )
    style: Any = STYLE | {"font.family": families}
    with rc_context(style):
        figure = draw(datasets)
        if damaged:
            warning = f"DO NOT USE: the numbers in {damaged[0]} fail their checksum."
            print(warning, "Delete that file, and run again.")
            figure.text(
                0.5, 0.5, warning, ha="center", color="red", backgroundcolor="white", zorder=9
            )

    def save(path: Path, kind: str) -> None:
        metadata = {"Keywords": stamp} | ({"CreationDate": None} if kind == "pdf" else {})
        with rc_context(style):
            figure.savefig(path, format=kind, metadata=metadata)
        figure.set_layout_engine("none")  # the first save has laid it out

    return save
