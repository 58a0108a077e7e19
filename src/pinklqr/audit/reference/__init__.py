"""The mathematics a second time, slowly and plainly, from what a result file says.

Nothing here imports the rest of pinklqr, so that no mistake there can vouch for itself.
"""
