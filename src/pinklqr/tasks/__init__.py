"""Gymnasium tasks as linear problems, and noise for Stable-Baselines3."""
