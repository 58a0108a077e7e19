"""The runs of `make training` as one table, of which docs/data/training.csv is a copy."""

import csv
from pathlib import Path

import xarray as xr

FOLDER = Path("runs/training")

with (FOLDER / "training.csv").open("w", encoding="utf-8", newline="") as stream:
    table = csv.writer(stream, lineterminator="\n")
    table.writerow(["task", "algorithm", "noise", "run", "average_return", "last_return"])
    for path in sorted(FOLDER.glob("results/*/training.nc")):
        result = xr.load_dataset(path)
        runs = result["returns"].stack(each=["algorithm", "exploration", "run"]).dropna("each")
        for key, curve in zip(runs["each"].values, runs.values.T, strict=True):
            table.writerow([result.gymnasium, *key, f"{curve.mean():.2f}", f"{curve[-1]:.2f}"])
