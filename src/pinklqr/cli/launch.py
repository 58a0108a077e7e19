"""Starting the one Snakemake workflow, from a checkout or from an installed package."""

import json
import os
import re
import shlex
import sys
from argparse import ArgumentParser
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from loky import cpu_count
from ruamel.yaml import YAML

from pinklqr.pipeline.provenance import PACKAGE

# A wheel carries the workflow inside the package; a checkout has it at its top level.
WORKFLOW = PACKAGE / "bundle" if (PACKAGE / "bundle").is_dir() else PACKAGE.parents[1]
PAPER = WORKFLOW / "config" / "config.yaml"


def split_arguments(arguments: Sequence[str]) -> tuple[Path, list[str]]:
    """The study, wherever it stands among the flags for Snakemake, and those flags."""
    flags = list(arguments)
    if any(flag.startswith(("--configfile", "--directory")) or flag == "-d" for flag in flags):
        raise ValueError("Name the study and the folder like this: pinklqr run STUDY --out DIR.")
    for i, word in enumerate(flags):
        is_yaml = word.endswith((".yaml", ".yml", ".json"))
        is_first = i == 0 and (is_yaml or not re.search("(^|/)(results|figures)/", word))
        if not word.startswith("-") and (is_first or (is_yaml and "profile" not in flags[i - 1])):
            return Path(flags.pop(i)), flags
    return PAPER, flags


def snakemake_command(
    source: Path, out: Path, flags: Sequence[str], slurm: bool, verbose: bool
) -> list[str]:
    """The command that runs the study at `source`. The user's `flags` beat our defaults."""
    if slurm and not find_spec("snakemake_executor_plugin_slurm"):
        raise ValueError("--slurm needs a plugin: pip install snakemake-executor-plugin-slurm")
    if slurm and shlex.quote(sys.executable) != sys.executable:
        raise ValueError(
            f"Snakemake's Slurm plugin cannot start {sys.executable}, because it does not quote "
            "that path. Install pinklqr in an environment whose path has no spaces or symbols."
        )
    parser = ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--config", "-C", nargs="*", action="extend", default=[])
    given, flags = parser.parse_known_args(flags)
    # Snakemake takes targets from inside the output folder.
    flags = [
        word.removeprefix(f"{out}/")
        if re.match(rf"{re.escape(str(out))}/(results|figures)/", word)
        else word
        for word in flags
    ]

    command = [sys.executable, "-P", "-m", "snakemake"]
    if not _has(flags, "--workflow-profile"):
        command += [*_default_flags(), "--workflow-profile", "none"]
    if slurm:  # of several profiles the later wins, and a flag would hide the variable's
        command += ["--profile", str(WORKFLOW / "workflow" / "profiles" / "slurm")]
        if os.environ.get("SNAKEMAKE_PROFILE") and not _has(flags, "--profile"):
            command += ["--profile", os.environ["SNAKEMAKE_PROFILE"]]
    study = f"study_file={json.dumps(str(source.absolute()), ensure_ascii=False)}"
    command += [*flags, "--config", study, *given.config]
    command += ["--snakefile", str(WORKFLOW / "Snakefile"), "--directory", str(out.absolute())]
    profiled = slurm or os.environ.get("SNAKEMAKE_PROFILE") or _has(flags, "--profile")
    cores = re.findall(r" (?:--cores\b|-c|--jobs\b|-j)[ =]?(\S*)", f" {' '.join(flags)}")
    if not profiled and set(cores) <= {"all"}:  # Snakemake's "all" ignores a container's quota
        command += ["--cores", str(cpu_count())]
    if not verbose and not _has(flags, "--logger", "--printshellcmds", "-p"):
        command += ["--logger", "pinklqr"]
    return command


def _default_flags() -> list[str]:
    """The workflow's default profile, as flags, since Snakemake announces a profile."""
    flags = []
    for key, value in YAML(typ="safe").load(WORKFLOW / "profiles/default/config.yaml").items():
        values = [] if value is True else value if isinstance(value, list) else [value]
        flags += [f"--{key}", *values]
    return flags


def _has(flags: Sequence[str], *names: str) -> bool:
    """Whether any of these flags was given, perhaps with its value as in --cores=2 or -c2."""
    return any(
        flag.split("=")[0] == name or (len(name) == 2 and flag.startswith(name))
        for flag in flags
        for name in names
    )
