"""The figure of the best gain over a grid."""

from helpers import load, words


def test_figures_mark_unstable_and_unconverged_optima(everything):
    grid = load(everything, "cart/gain_grid")
    grid["stable"][:], grid["converged"][:] = True, True
    assert "unstable" not in words("fig5_optimal_gain", grid)[0]
    grid["stable"][0, 0] = grid["converged"][1, 1] = False
    text, figure = words("fig5_optimal_gain", grid)
    assert "loop is not stable" in text
    assert "1 of 9 grid points did not converge" in text
    marks = {line.get_marker(): line.get_xydata().tolist() for line in figure.axes[0].lines}
    assert marks == {"o": [[0, 0]], "X": [[1, 0.5]]}
