"""Gymnasium environments: their linearisation, real episodes, and noise for training."""
