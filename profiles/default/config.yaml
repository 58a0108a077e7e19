# Snakemake loads this by itself, because it sits at profiles/default beside the Snakefile.
# Its keys override those of any --profile, so it holds only what every run needs.

# The Snakefile takes a lock that a killed run cannot leave behind.
nolock: true
rerun-incomplete: true
# Each output's stamp decides what is stale, and reaches Snakemake as a newer job file.
rerun-triggers: mtime
show-failed-logs: true
# The default scheduler needs a solver on PATH, and gains nothing here.
scheduler: greedy
