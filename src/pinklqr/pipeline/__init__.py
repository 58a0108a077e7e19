"""What the Snakemake rules stand on: running a job, stamps, and the output folder."""
