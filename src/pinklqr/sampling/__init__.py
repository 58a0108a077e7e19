"""Rollouts in an environment, and estimates where nothing exact is in reach."""
