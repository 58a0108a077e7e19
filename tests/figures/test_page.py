"""Figures as they go into a paper."""

from xml.etree import ElementTree

import pytest
from helpers import (
    CART,
    cart,
    only,
    rewritten,
    run_jobs,
    steps_of,
    visible_text,
    write_study,
    written,
)
from matplotlib.text import Text
from PIL import Image

import pinklqr as pl


@pytest.mark.slow
def test_the_figures_section_reruns_only_figures(tmp_path):
    study, name = only(systems={"cart": CART}, cost_split=True), "figures/fig6_cost_split"
    run_jobs(tmp_path, study, save_figures=True)
    before = written(tmp_path)
    paper = {"width": "8.5cm", "formats": ["SVG", "png"], "titles": False, "footnotes": False}
    run_jobs(tmp_path, study | {"figures": paper}, save_figures=True)
    assert rewritten(tmp_path, before) == {f"{name}.png", f"{name}.svg"}
    svg = ElementTree.parse(tmp_path / f"{name}.svg").getroot()
    assert float(svg.get("width").removesuffix("pt")) == pytest.approx(8.5 / 2.54 * 72)
    with Image.open(tmp_path / f"{name}.png") as png:
        assert "LQR gain" in png.info["Description"]

    before, content = written(tmp_path), (tmp_path / f"{name}.svg").read_bytes()
    run_jobs(tmp_path, study | {"figures": paper}, save_figures=True)
    assert not rewritten(tmp_path, before)
    (tmp_path / f"{name}.svg").unlink()
    run_jobs(tmp_path, study | {"figures": paper}, save_figures=True)
    assert (tmp_path / f"{name}.svg").read_bytes() == content


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ({"formats": ["jpg"]}, "png, svg, pdf"),
        ({"formats": []}, "one or more"),
        ({"width": 85}, "8.5cm"),
    ],
)
def test_refusals(tmp_path, section, message):
    with pytest.raises(ValueError, match=message):
        steps_of(write_study(tmp_path, only(cost_split=True, figures=section)))


def test_without_titles_a_figure_keeps_its_warnings_and_tells_its_rows_apart():
    plants = {"steady": cart(), "falling": cart(state_limits=(-1, 1))}
    result = pl.run("cost_split", plants, {"falling": [-1, -1]})
    said = visible_text(pl.plot(result, titles=False, footnotes=False))
    assert all(words in said for words in ("steady", "falling", "is unstable", "above 5%"))
    assert "T = 30" not in said
    assert "share" not in said
    assert "steady" not in visible_text(pl.plot(result["steady"], titles=False))


@pytest.mark.parametrize("width", [3.2, 7.2])
@pytest.mark.parametrize("key", ["system", "risk_note"])
def test_a_title_or_footnote_in_capitals_stays_within_the_page(width, key):
    result = pl.run("cost_split", cart()).assign_attrs({key: "NO LONGER DESCRIBES " * 9})
    figure = pl.plot(result, width=width)
    figure.draw_without_rendering()
    (title,) = (text for text in figure.findobj(Text) if "DESCRIBES" in text.get_text())
    assert title.get_window_extent().width <= figure.bbox.width
