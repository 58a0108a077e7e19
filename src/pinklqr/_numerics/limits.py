"""Limits on the size of a computation, past which it is refused before memory is spent.

docs/study-files.md lists them. A plant's limits on its states and actions are another matter: see
`Problem`. Here n counts states, m actions and T+1 steps.
"""

HORIZON = 10**7
STATES = 500
ACTIONS = 100
MOMENT_ENTRIES = 2 * 10**8  # (T+1)(n+m)²
NOISE_LENGTH = 2 * 10**7  # samples in a buffer
DENSE_STEPS = 4096  # noise that needs its whole (T+1, T+1) covariance
MATRIX_ENTRIES = DENSE_STEPS**2  # in any one input
GAIN_ENTRIES = 4096
GRID_POINTS = 10**7
EPISODES = 10**9
STORED_NUMBERS = 5 * 10**8  # in one result
SPREAD_VARIABLES = 13_000  # n + m(T+1), for the variance of the cost
SPREAD_STEPS = 8192  # T+1, likewise
SPECTRUM_NUMBERS = 3 * 10**7  # (T+1) × covered entries × actions
PAIRED_NUMBERS = 5 * 10**8  # pairs of steps × m (n+m), for a policy gradient
CRITIC_ENTRIES = 8000  # (n+1)(n+m+1), whose square the exact state critic holds
TASK_STEPS = 100_000  # the horizon of a measured episode
TASK_EPISODES = 10**6  # under one noise
PROCESS_NUMBERS = 10**9  # (T+1) × environments × m, in a NoiseProcess
TRAINING_NUMBERS = 10**8
RISK_NUMBERS = 3 * 10**7  # offsets into a buffer × (T+1) × limited entries
# The environment of a process whose BLAS keeps to one thread.
ONE_THREAD = {f"{n}_THREADS": "1" for n in ("OMP_NUM", "OPENBLAS_NUM", "MKL_NUM", "VECLIB_MAXIMUM")}


def require(what: str, size: float, limit: float, remedy: str = "Reduce it.") -> None:
    """Raise ValueError if `size` is above `limit`."""
    if size > limit:
        raise ValueError(f"{what} is {size:,.0f}, above the limit of {limit:,.0f}. {remedy}")
