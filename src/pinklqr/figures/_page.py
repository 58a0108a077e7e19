"""The frame of every figure: rows of panels, which stack as the page narrows."""

import json
import textwrap
from collections.abc import Callable, Iterator, Sequence
from io import BytesIO
from pathlib import Path
from typing import Any

import xarray as xr
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.figure import Figure, SubFigure
from matplotlib.transforms import offset_copy

from pinklqr.figures._labels import (
    CLIPPED,
    RISKY,
    alerts,
    clipping_matters,
    is_risky,
    setting_text,
    when,
)
from pinklqr.figures._style import STYLE, fonts_for

NARROW = 5.0  # inches, below which a legend goes under the panels
LEGEND = 1.3  # inches that it takes beside them


class Page(Figure):
    """A Figure that keeps its style wherever it is drawn. Sizes are in inches.

    `caption` has the titles and footnotes, whether or not they are drawn. `illegible` are the
    names that no installed font can show.
    """

    def __init__(
        self,
        draw: Callable[[Page, Sequence[xr.Dataset]], None],
        datasets: Sequence[xr.Dataset],
        width: float,
        titles: bool,
        footnotes: bool,
    ) -> None:
        families, self.illegible = fonts_for(datasets)
        self.style: Any = STYLE | {"font.family": families}
        self.width, self.titles, self.footnotes = width, titles, footnotes
        with rc_context(self.style):
            super().__init__(figsize=(width, 1), layout="constrained")
            draw(self, datasets)
            for row in self._rows:
                row.write_footnote()
        heights = [row.height for row in self._rows]
        self._grid.set_height_ratios(heights)
        self.set_figheight(sum(heights))
        self.caption = "\n".join(text for row in self._rows for text in row.caption)

    def rows(self, count: int) -> list[Row]:
        self._grid = self.add_gridspec(count)
        self._rows = [Row(self, self.add_subfigure(self._grid[i])) for i in range(count)]
        return self._rows

    def systems(self, datasets: Sequence[xr.Dataset]) -> Iterator[tuple[Row, xr.Dataset]]:
        """A row for each system, titled with its name, gain, start and horizon."""
        for row, dataset in zip(self.rows(len(datasets)), datasets, strict=True):
            row.introduce(dataset, len(datasets) > 1)
            yield row, dataset

    def deface(self, warning: str) -> None:
        """Write a warning across the page."""
        style: Any = {"ha": "center", "color": "red", "backgroundcolor": "white", "zorder": 9}
        with rc_context(self.style):
            self.text(0.5, 0.5, textwrap.fill(warning, int(14 * self.width)), **style)

    def draw(self, renderer: RendererBase) -> None:
        with rc_context(self.style):
            super().draw(renderer)

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with rc_context(self.style):
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> bytes:
        """A notebook shows it without pyplot."""
        self.savefig(image := BytesIO(), format="png", dpi=120)
        return image.getvalue()


class Row:
    """Panels with a title, a legend and a footnote. Its `height` grows with all that is added."""

    def __init__(self, page: Page, subfigure: SubFigure) -> None:
        self.page, self.subfigure, self.height = page, subfigure, 0.05
        self.caption: list[str] = []
        self.notes: list[str] = []

    def panels(
        self,
        count: int,
        height: float = 2.3,
        min_width: float = 1.8,
        legend: bool = False,
        max_columns: int = 6,
        **options: Any,
    ) -> list[Axes]:
        """Axes side by side, wrapped to keep each `min_width` wide. `options` go to `subplots`."""
        room = self.page.width - LEGEND * legend
        fit = 1 if legend and self.page.width < NARROW else max(1, int(room / min_width))
        lines = -(-count // min(fit, max_columns))
        self.columns = -(-count // lines)
        if lines > 1:
            options.pop("width_ratios", None)
        grid = self.subfigure.subplots(lines, self.columns, squeeze=False, **options).ravel()
        self.axes: list[Axes] = list(grid[:count])
        for spare, above in zip(grid[count:], grid[count - self.columns :], strict=False):
            spare.remove()
            above.tick_params(labelbottom=True)
        for axes in self.axes:  # ticks that followed the size could outgrow their margin
            axes.locator_params("y", nbins=round(2.5 * height))
        self.height += lines * height * (0.85 if lines > 1 else 1)
        return self.axes

    def outer_labels(self, x: str, y: str) -> None:
        """Label the x axes of the bottom panels, and the y axes of the left ones."""
        for axes in self.axes[-self.columns :]:
            axes.set_xlabel(x)
        for axes in self.axes[:: self.columns]:
            axes.set_ylabel(y)

    def legend(self, of: Axes | None = None, **options: Any) -> None:
        """The legend of one panel, by default the first. Ask `panels` to leave room for it."""
        handles, labels = (of or self.axes[0]).get_legend_handles_labels()
        if self.page.width >= NARROW:
            self.subfigure.legend(handles, labels, loc="outside right center", **options)
            self.height = max(self.height, 0.4 + 0.15 * len(labels))
            return
        columns = max(1, int((self.page.width - 0.5) / (0.45 + 0.055 * max(map(len, labels)))))
        last = self.axes[-1]
        if inside := last.get_legend():  # which a second one would replace
            last.add_artist(inside)
        below = offset_copy(last.transAxes, self.page, y=-0.4, units="inches")
        options |= {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "bbox_transform": below}
        last.legend(handles, labels, ncols=columns, columnspacing=1, **options)
        self.height += 0.1 + 0.15 * (-(-len(labels) // columns) + ("title" in options))

    def introduce(self, dataset: xr.Dataset, among_others: bool) -> None:
        """Title the row with its system, and with what puts its numbers in doubt."""
        name, doubts = dataset.attrs.get("system", ""), alerts(dataset)
        heading = ": ".join(filter(None, [name, setting_text(dataset)]))
        doubts += [RISKY] * is_risky(dataset) + [CLIPPED] * clipping_matters(dataset)
        self.title(
            ". ".join([heading, *doubts]),
            dataset.attrs.get("task_summary", ""),
            always=[when(among_others, name), *doubts],
        )
        self.footnote(dataset.attrs.get("risk_note", ""))

    def title(self, *paragraphs: str, always: Sequence[str] = ()) -> None:
        """A page without titles shows the phrases of `always` in their place."""
        self.caption += filter(None, paragraphs)
        shown = paragraphs if self.page.titles else [". ".join(filter(None, always))]
        lines = [line for text in shown for line in _wrapped(text, 14 * self.page.width)]
        if lines:
            self.subfigure.suptitle("\n".join(lines))
            self.height += 0.05 + 0.15 * len(lines)

    def footnote(self, *sentences: str) -> None:
        """Put these before the notes so far."""
        self.notes[:0] = filter(None, sentences)

    def write_footnote(self) -> None:
        if text := " ".join(self.notes):
            self.caption.append(text)
        if self.page.footnotes and (lines := _wrapped(text, 18 * self.page.width)):
            self.subfigure.supxlabel("\n".join(lines), fontsize=7, color="0.25")
            self.height += 0.05 + 0.115 * len(lines)


def _wrapped(text: str, columns: float) -> list[str]:
    """Lines that fit, though capitals are wider. None ends within an equation such as T = 30."""
    for width in range(int(columns), 0, -1):
        lines = textwrap.wrap(text.replace(" = ", "\0=\0"), width)
        if all(len(line) + 0.3 * sum(map(str.isupper, line)) <= columns + 2 for line in lines):
            break
    return [line.replace("\0", " ") for line in lines]


# From a figure's function to its files.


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
