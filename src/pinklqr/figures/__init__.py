"""Figures: one module each, whose `draw` turns stored datasets, one per system, into a Figure."""
