"""Figures, by subject. Each is a function that fills a `Page` from datasets, one per system."""
