"""Stored results held against independent evidence. It works from the result files alone."""
