import os

# The tests already run side by side, and BLAS threads would only fight over the cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")

pytest_plugins = ["helpers"]  # for its fixtures
collect_ignore = [
    "envs/test_stable_baselines3.py",
    "envs/test_pasted.py",
]  # they need PyTorch: make test-training
