"""Experiments, one module each. `_base.py` says what one declares."""
