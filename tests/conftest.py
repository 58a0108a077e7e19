import os

import pytest

# The tests already run side by side, and BLAS threads would only fight over the cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")

pytest_plugins = ["helpers"]  # for its fixtures
collect_ignore = [
    "envs/test_stable_baselines3.py",
    "envs/test_pasted.py",
]  # they need PyTorch: make test-training

STUDY_FIXTURES = ("everything", "task", "toppled", "measured")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that read one study's results go to one worker, so that the study runs once."""
    for item in items:
        if used := [name for name in STUDY_FIXTURES if name in item.fixturenames]:
            item.add_marker(pytest.mark.slow)
            item.add_marker(pytest.mark.xdist_group(used[0]))
