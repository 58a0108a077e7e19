"""Numerical kernels and checks on input, which know nothing of control."""
