"""The mathematics a second time, slowly and directly, from what a result file says.

Nothing here imports the rest of pinklqr, so that no mistake there can vouch for itself. The
symbols are those of docs/mathematics.md. A value that would take too long to compute is NaN.
"""
