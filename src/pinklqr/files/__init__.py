"""Users' files of numbers."""
