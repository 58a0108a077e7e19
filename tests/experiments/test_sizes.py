"""Estimates of time and memory, and the jobs that follow from them."""

from helpers import (
    CART,
    case_of,
    only,
    steps_of,
    write_study,
)

STUDY = {"systems": {"cart": CART | {"s0_mean": [0.5, 0.5], "horizon": 5, "noise": {"beta": 0}}}}


def test_jobs_and_resources_follow_the_size_of_the_work(tmp_path):
    small = steps_of(write_study(tmp_path, STUDY)).jobs
    assert len(small) == 15
    assert all(work.size.is_trivial for work in small)
    sweep = {"sweep": {name: {"start": 0, "stop": 2, "num": 751} for name in ("beta", "sigma")}}
    robot = {"robot": {"random": {"states": 26, "actions": 6}, "horizon": 10_000}}
    large = steps_of(write_study(tmp_path, only(systems=robot, gain_grid=sweep))).jobs
    parts = [work for work in large if work.part]
    assert len(parts) == 200
    assert all(work.size.threads > 1 and not work.size.is_trivial for work in parts)


def test_a_running_buffers_offsets_count_towards_the_run_time(tmp_path):
    def seconds(run_on):
        noise = {"length": 1024, "run_on": run_on}
        spread = {"episodes": 2, "horizon": 1000, "schemes": {"pink": noise}}
        robot = {"robot": {"random": {"states": 12, "actions": 4}}}
        study = write_study(tmp_path, only(systems=robot, spread=spread))
        return case_of(study, "robot", "spread").size().seconds

    assert seconds(True) > 2 * seconds(False)
