"""Choosing noise: the recommendation, the best spectrum and the robust color."""
