# Snakemake loads this by itself, because it sits at profiles/default beside the Snakefile.
# Its keys override those of any --profile, so it holds only what every run needs.

# The workflow takes a lock that a killed run cannot leave behind.
nolock: true
rerun-incomplete: true
# The other triggers would rerun results when only the interpreter's path or the split has changed.
rerun-triggers: [mtime, params]
show-failed-logs: true
# The default scheduler needs a solver on PATH, and gains nothing here.
scheduler: greedy
# All but the source cache, which lies in a home folder that compute nodes often cannot write.
shared-fs-usage:
  - persistence
  - input-output
  - software-deployment
  - software-deployment-cache
  - sources
  - storage-local-copies
