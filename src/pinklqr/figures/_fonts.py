"""Fonts for users' names, which may be in any script."""

from collections.abc import Iterable

import xarray as xr
from matplotlib.font_manager import findfont, fontManager, get_font

DEFAULT = "DejaVu Sans"


def fonts_for(datasets: Iterable[xr.Dataset]) -> tuple[list[str], list[str]]:
    """The font families that the datasets' names need, and the names that none can show."""
    names = set()
    for dataset in datasets:
        names.add(str(dataset.attrs.get("system", "")))
        for axis in dataset.coords.values():
            if axis.dtype.kind in "UO":
                names.update(map(str, axis.values))
    families, missing = [DEFAULT], _lacking(findfont(DEFAULT), set("".join(names)))
    for font in sorted(fontManager.ttflist, key=lambda font: (font.name, font.fname)):
        # Matplotlib's last resort has every character, and draws each as a box.
        if missing and font.style == "normal" and "Last Resort" not in font.name:
            still_missing = _lacking(font.fname, missing)
            if still_missing != missing:
                families.append(font.name)
            missing = still_missing
    return families, sorted(name for name in names if missing & set(name))


def _lacking(font_file: str, characters: set[str]) -> set[str]:
    font = get_font(font_file)
    return {c for c in characters if c.isprintable() and not font.get_char_index(ord(c))}
