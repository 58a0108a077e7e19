"""What the Snakemake rules call: the plan of jobs, freshness, files, and running one job."""
