"""The `pinklqr` command."""
