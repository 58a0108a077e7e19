import sys

# BLAS stays on one thread, so that no number depends on the cores. {threads} are processes.
RUN_JOB = (
    "OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1 VECLIB_MAXIMUM_THREADS=1"
    " {sys.executable:q} -P -m pinklqr.pipeline.job {input[0]:q} {threads} 2> {log:q}"
)


wildcard_constraints:
    system="[^/]+",
