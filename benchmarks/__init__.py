"""Each row of docs/performance.md against its baseline, in one run: `make bench`."""
