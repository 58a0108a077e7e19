"""Figures: one module each, whose `draw` fills a `Page` from datasets, one per system."""
