"""The study format: its settings, its schema and how it is read."""
