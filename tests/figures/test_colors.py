"""A scheme's color is the same in every figure."""

from helpers import cart
from matplotlib.colors import to_hex

import pinklqr as pl
from pinklqr.figures._style import OTHERS, PINK, RED, scheme_color

NOISE = pl.ColoredNoise()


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
