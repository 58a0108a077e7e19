"""The mathematics. Arrays in, arrays out: no files, no xarray, no plotting."""
