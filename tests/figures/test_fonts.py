"""Users' names in figures."""

from helpers import load, words
from matplotlib.text import Text

from pinklqr.figures._style import fonts_for


def test_a_name_that_no_font_can_show_is_reported(everything):
    dataset = load(everything, "cart/cost_split")
    assert fonts_for([dataset]) == (["DejaVu Sans"], [])
    families, illegible = fonts_for([dataset.assign_attrs(system="倒立摆")])
    assert (illegible == ["倒立摆"]) == (len(families) == 1)


def test_users_names_stay_text_in_figures(everything):
    _, figure = words("fig3_trajectories", load(everything, "cart/trajectories"))
    labels = [text for text in figure.findobj(Text) if text.get_text() == "$x_1$"]
    assert labels
    assert not any(label.get_parse_math() for label in labels)
