"""The best gain, and the best noise."""
