"""Experiments and figures from Python, without the workflow."""
