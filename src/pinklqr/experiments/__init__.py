"""Experiments: one module each, whose `run` turns a `Case` into a labelled dataset."""
