"""A split study through a real one-node Slurm on loopback: `make test-slurm`, as root."""

import getpass
import os
import shlex
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
import xarray as xr
from helpers import CART, SMALL_SWEEP, only, pinklqr, write_study

pytestmark = pytest.mark.slurm

CLIENTS = ("sbatch", "srun", "squeue", "scancel", "scontrol", "sinfo", "sacct", "sacctmgr")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def configuration(home):
    settings = {
        "ClusterName": "test",
        "SlurmUser": getpass.getuser(),
        "SlurmctldHost": "localhost(127.0.0.1)",
        "SlurmctldPort": free_port(),
        "SlurmdPort": free_port(),
        "CommunicationParameters": "NoCtldInAddrAny,NoInAddrAny",
        "AuthInfo": f"socket={home}/munge.socket",
        "StateSaveLocation": home,
        "SlurmdSpoolDir": home,
        "SlurmctldPidFile": home / "controller.pid",
        "SlurmdPidFile": home / "node.pid",
        "JobCompType": "jobcomp/filetxt",
        "JobCompLoc": home / "completed.txt",
        "ProctrackType": "proctrack/linuxproc",
        "TaskPlugin": "task/none",
        "MpiDefault": "none",
        "SelectType": "select/cons_tres",
        "SelectTypeParameters": "CR_Core_Memory",
        "SlurmdParameters": "config_overrides",
        "NodeName": "localhost NodeAddr=127.0.0.1 CPUs=2 RealMemory=4000",
        "PartitionName": "test Nodes=localhost Default=YES",
    }
    return "".join(f"{key}={value}\n" for key, value in settings.items())


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "a daemon did not start"
        time.sleep(0.2)


@pytest.fixture
def cluster():
    """Its folder. The clients in bin/ know its slurm.conf, so the machine's own stays untouched."""
    with ExitStack() as running:
        home = Path(running.enter_context(TemporaryDirectory()))
        home.chmod(0o755)
        conf, key = home / "slurm.conf", home / "munge.key"
        conf.write_text(configuration(home))
        key.touch(0o600)
        key.write_bytes(os.urandom(1024))
        (home / "bin").mkdir()
        for name in CLIENTS:
            # Snakemake's plugin removes SLURM_* from a job's environment, but passes PATH on.
            real = shlex.quote(shutil.which(name))
            (home / "bin" / name).write_text(f'#!/bin/sh\nSLURM_CONF={conf} exec {real} "$@"\n')
            (home / "bin" / name).chmod(0o755)

        def start(*command):
            daemon = subprocess.Popen(command, env=os.environ | {"SLURM_CONF": str(conf)})
            running.enter_context(daemon)
            running.callback(daemon.terminate)

        files = [f"--{name}-file={home}/munge.{name}" for name in ("key", "pid", "seed")]
        start("munged", "--foreground", "--force", f"--socket={home}/munge.socket", *files)
        wait_for((home / "munge.socket").exists)
        start("slurmctld", "-D")
        start("slurmd", "-D", "-N", "localhost")
        wait_for(lambda: "idle" in subprocess.getoutput(f"{home}/bin/sinfo --noheader"))
        yield home


def test_a_split_study_on_slurm_equals_the_local_run(cluster, tmp_path):
    def study(jobs):
        split = SMALL_SWEEP | {"jobs": jobs}
        sections = {"gain_grid": split, "monte_carlo": split | {"episodes": 20_000}}
        return write_study(
            tmp_path, only(systems={"cart pole": CART}, **sections, cost_split=True, audit=True)
        )

    pinklqr("run", study(jobs=1), "--out", tmp_path / "local")
    path = {"PATH": f"{cluster}/bin{os.pathsep}{os.environ['PATH']}"}
    flags = ["--slurm", "--slurm-status-command", "squeue", "--retries", "0"]
    # The plugin cannot start an interpreter with a space in its path, which a checkout may have.
    (cluster / "env").symlink_to(sys.prefix)
    options = {"env": path, "interpreter": cluster / "env/bin/python", "timeout": 900}
    pinklqr("run", study(jobs=3), "--out", tmp_path / "in a queue", *flags, **options)

    # The six parts went through the queue, and nothing else did.
    completed = (cluster / "completed.txt").read_text().splitlines()
    assert len(completed) == 6
    assert all("JobState=COMPLETED" in line and "TimeLimit=6" in line for line in completed)
    for name in ("cart pole/gain_grid", "cart pole/monte_carlo", "audit"):
        local, queued = (
            tmp_path / where / f"results/{name}.nc" for where in ("local", "in a queue")
        )
        xr.testing.assert_identical(xr.load_dataset(queued), xr.load_dataset(local))
