"""Experiments, by subject. `_base.py` says what one declares."""
