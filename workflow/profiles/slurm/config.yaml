# Threads, memory and run time come from the rules, and follow the size of the work.
executor: slurm
jobs: 100
# Without this, a job's threads are capped by the cores of the login node.
cores: 800
local-cores: 2
latency-wait: 60
# A job that ran out of memory or time gets more on its next attempt.
retries: 2
slurm-init-seconds-before-status-checks: 10
