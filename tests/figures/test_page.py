"""Figures as they go into a paper."""

import json
from xml.etree import ElementTree

import numpy as np
import pytest
import xarray as xr
from helpers import CART, LQR, cart, only, rewritten, run_jobs, steps_of, write_study, written
from matplotlib.colors import to_hex
from matplotlib.text import Text
from PIL import Image

import pinklqr as pl
from pinklqr.figures._colors import OTHERS, PINK, RED, scheme_color

NOISE = pl.ColoredNoise()


def texts(figure):
    figure.draw_without_rendering()
    return " ".join(text.get_text() for text in figure.findobj(Text) if text.get_visible())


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
    found = pl.run("cost_split", plants, {"falling": [-1, -1]})
    said = texts(pl.plot(found, titles=False, footnotes=False))
    assert all(words in said for words in ("steady", "falling", "UNSTABLE", "above 5%"))
    assert "T = 30" not in said
    assert "share" not in said
    assert "steady" not in texts(pl.plot(found["steady"], titles=False))


def test_a_scheme_has_one_color_whatever_its_name_or_place():
    schemes = {"a": pl.OUNoise(), "b": NOISE, "c": pl.WhiteNoise()}
    seen = {name: set() for name in schemes}
    for experiment, order in (("coverage", "abc"), ("spread", "cab")):
        figure = pl.plot(
            pl.run(experiment, cart(), schemes={name: schemes[name] for name in order})
        )
        (legend,) = figure.subfigs[0].legends
        for handle, text in zip(legend.legend_handles, legend.get_texts(), strict=True):
            seen[text.get_text()[1]].add(to_hex(handle.get_color()))
    assert [len(colors) for colors in seen.values()] == [1, 1, 1]
    assert seen["b"] == {PINK.lower()}
    assert seen["c"] == {scheme_color({"kind": "colored", "beta": 0})}
    sequences = pl.plot(pl.run("spectra", sweep={"beta": [1, 2]}, draws=10))
    assert [to_hex(axes.lines[-1].get_color()).upper() for axes in sequences.axes] == [PINK, RED]
    assert not {PINK, RED} & set(OTHERS)


def test_long_trajectories_are_shaded_and_their_title_is_tidy():
    found = pl.run("trajectories", cart(horizon=999, s0_mean=None, s0_cov=1e-4 / 3), episodes=30)
    figure = pl.plot(found)
    assert "N(0, 3.33·10⁻⁵ I)" in texts(figure)
    assert [type(c).__name__ for c in figure.axes[0].collections] == ["QuadMesh"]


def test_fig4_labels_its_contours_and_shows_the_excess_per_variance():
    found = pl.run(
        "cost_grid", cart(), sweep={"beta": np.linspace(0, 2, 9), "sigma": np.linspace(0, 3, 9)}
    )
    costs, _, excess, _ = pl.plot(found).axes
    assert {"100", "200"} <= {label.get_text() for label in costs.texts}
    for line, unit_variance in zip(excess.lines, (False, True), strict=True):
        noises = (pl.ColoredNoise(beta, unit_variance=unit_variance) for beta in line.get_xdata())
        expected = [pl.expected_cost(cart(), LQR, noise).excess for noise in noises]
        np.testing.assert_allclose(line.get_ydata(), expected)


def test_a_file_whose_numbers_were_changed_is_not_plotted(tmp_path):
    path = run_jobs(tmp_path, only(cost_split=True)) / "cart/cost_split.nc"
    changed = xr.load_dataset(path)
    assert json.loads(changed.attrs["settings"])["horizon"] == 30
    changed["per_step"] *= 2
    changed.to_netcdf(path)
    with pytest.raises(ValueError, match="checksum"):
        pl.plot(path)
