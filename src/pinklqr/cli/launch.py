"""Starting the one Snakemake workflow, from a checkout or from an installed package."""

import json
import os
import shlex
import sys
from argparse import ArgumentParser
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from pinklqr.pipeline.plan import STATE, plan
from pinklqr.pipeline.provenance import PACKAGE, digest
from pinklqr.pipeline.storage import atomically
from pinklqr.study.reading import read_study

# A wheel carries the workflow inside the package; a checkout has it at its top level.
WORKFLOW = PACKAGE / "bundle" if (PACKAGE / "bundle").is_dir() else PACKAGE.parents[1]
PAPER = WORKFLOW / "config" / "config.yaml"
INLINE_ENTRIES = 400


def split_arguments(arguments: Sequence[str]) -> tuple[Path, list[str]]:
    """The study, wherever it stands among the flags for Snakemake, and those flags."""
    flags = list(arguments)
    if any(flag.startswith(("--configfile", "--directory")) or flag == "-d" for flag in flags):
        raise ValueError("Name the study and the folder like this: pinklqr run STUDY --out DIR.")
    for i, word in enumerate(flags):
        is_yaml = word.endswith((".yaml", ".yml", ".json"))
        if not word.startswith("-") and (i == 0 or (is_yaml and "profile" not in flags[i - 1])):
            return Path(flags.pop(i)), flags
    return PAPER, flags


def snakemake_command(source: Path, out: Path, flags: Sequence[str], slurm: bool) -> list[str]:
    """Checks the study and freezes it with its matrices, so that edits cannot upset the run."""
    if slurm and not find_spec("snakemake_executor_plugin_slurm"):
        raise ValueError("--slurm needs a plugin: pip install snakemake-executor-plugin-slurm")
    if slurm and shlex.quote(sys.executable) != sys.executable:
        raise ValueError(
            f"Snakemake's Slurm plugin cannot start {sys.executable}, because it does not quote "
            "that path. Install pinklqr in an environment whose path has no spaces or symbols."
        )
    overrides, flags = _split_overrides(flags)
    study = read_study([source], overrides)
    plan(study, source)
    frozen = study.model_dump(mode="json", exclude_unset=True)
    snapshot = (
        out.absolute() / STATE / "studies" / digest(frozen) / source.with_suffix(".json").name
    )
    if not snapshot.exists():
        frozen = _with_large_matrices_in_files(frozen, snapshot.parent)
        with atomically(snapshot) as partial:
            partial.write_text(json.dumps(frozen), encoding="utf-8")

    command = [sys.executable, "-P", "-m", "snakemake"]
    if slurm:  # of several profiles the later wins, and a flag would hide the variable's
        command += ["--profile", str(WORKFLOW / "workflow" / "profiles" / "slurm")]
        if os.environ.get("SNAKEMAKE_PROFILE") and not _has(flags, "--profile"):
            command += ["--profile", os.environ["SNAKEMAKE_PROFILE"]]
    command += [*flags, "--configfile", str(snapshot)]
    command += ["--snakefile", str(WORKFLOW / "Snakefile"), "--directory", str(out.absolute())]
    if not _has(flags, "--workflow-profile"):
        command += ["--workflow-profile", str(WORKFLOW / "profiles" / "default")]
    profiled = slurm or os.environ.get("SNAKEMAKE_PROFILE") or _has(flags, "--profile")
    if not profiled and not _has(flags, "--cores", "-c", "--jobs", "-j"):
        command += ["--cores", "all"]
    return command


def _with_large_matrices_in_files(value: Any, folder: Path) -> Any:
    if isinstance(value, dict):
        return {key: _with_large_matrices_in_files(entry, folder) for key, entry in value.items()}
    if np.size(value) <= INLINE_ENTRIES or np.asarray(value).dtype.kind != "f":
        return value
    name = f"{digest(value)}.npy"
    with atomically(folder / name) as partial, partial.open("wb") as stream:
        np.save(stream, value)
    return {"file": name}


def _split_overrides(flags: Sequence[str]) -> tuple[dict[str, Any], list[str]]:
    """The settings given with --config, read as Snakemake reads them, and the other flags."""
    parser = ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--config", "-C", nargs="*", action="extend")
    found, others = parser.parse_known_args(flags)
    if not found.config:
        return {}, others
    from snakemake.cli import parse_config

    return parse_config(found.config), others


def _has(flags: Sequence[str], *names: str) -> bool:
    """Also as --cores=2 or -c2."""
    return any(
        flag.split("=")[0] == name or (len(name) == 2 and flag.startswith(name))
        for flag in flags
        for name in names
    )
