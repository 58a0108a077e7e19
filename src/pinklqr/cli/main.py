"""The commands. Only `run` and `report` import the workflow, so quick answers start quickly."""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

import pinklqr
from pinklqr.cli import advice, answers
from pinklqr.experiments._base import OnSystem, blame
from pinklqr.experiments.problem import Build
from pinklqr.study.reading import read_study
from pinklqr.study.schema import Study

app = typer.Typer(
    help="Exact costs and optimal gains of linear-quadratic control under exploration noise.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
REPORT_MARK = b"under exploration noise, computed by pinklqr"  # from workflow.rst
PASS_ON = {"ignore_unknown_options": True}

Found = TypeVar("Found")

StudyFile = Annotated[Path, typer.Argument(metavar="STUDY", help="A study file.")]
StudyAndFlags = Annotated[list[str] | None, typer.Argument(metavar="[STUDY] [SNAKEMAKE FLAGS]")]
Out = Annotated[Path, typer.Option(help="The folder that gets results/ and figures/.")]
Slurm = Annotated[bool, typer.Option("--slurm", help="Submit large jobs to Slurm.")]
Verbose = Annotated[bool, typer.Option("--verbose", help="Show Snakemake's own log.")]
Beta = Annotated[float | None, typer.Option(help="The noise's color.")]
Sigma = Annotated[float | None, typer.Option(help="The noise's scale.")]
Horizon = Annotated[float | None, typer.Option(metavar="INTEGER", help="T, the last step.")]
Systems = Annotated[list[str] | None, typer.Option("--system", help="Only this system.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"pinklqr {pinklqr.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version)] = False,
) -> None:
    pass


@app.command(context_settings=PASS_ON)
def run(
    out: Out, arguments: StudyAndFlags = None, slurm: Slurm = False, verbose: Verbose = False
) -> None:
    """Run a study, or without one the paper. Further flags go to Snakemake."""
    from pinklqr.cli.launch import snakemake_command, split_arguments

    study, flags = split_arguments(arguments or [])
    os.execv(sys.executable, snakemake_command(study, out, flags, slurm, verbose))


@app.command(context_settings=PASS_ON)
def report(
    out: Out, arguments: StudyAndFlags = None, slurm: Slurm = False, verbose: Verbose = False
) -> None:
    """Run a study, then write report.html with its figures, audit, settings and job graph."""
    from pinklqr.cli.launch import snakemake_command, split_arguments
    from pinklqr.pipeline.folder import set_aside

    study, flags = split_arguments(arguments or [])
    command, page = (
        snakemake_command(study, out, flags, slurm, verbose),
        out.absolute() / "report.html",
    )
    for extra in ([], ["--report", page.name]):
        if extra and page.exists() and REPORT_MARK not in page.read_bytes():
            print(set_aside(page), file=sys.stderr)
        if status := subprocess.run([*command, *extra], check=False).returncode:
            raise typer.Exit(status)
    print(f"The report is {page}", file=sys.stderr)


@app.command()
def cost(
    study: StudyFile,
    beta: Beta = None,
    sigma: Sigma = None,
    horizon: Horizon = None,
    system: Systems = None,
    as_json: AsJson = False,
) -> None:
    """The expected cost under each system's gain."""
    flags = _given(horizon=horizon, noise=_given(beta=beta, sigma=sigma))
    found = _each_system(study, read_study([study], flags), system, answers.cost)
    _show(found, answers.cost_lines, as_json)


@app.command()
def gain(
    study: StudyFile,
    beta: Beta = None,
    sigma: Sigma = None,
    horizon: Horizon = None,
    system: Systems = None,
    as_json: AsJson = False,
    learned: Annotated[bool, typer.Option("--learned", help="Where learning rests.")] = False,
    baseline: Annotated[str | None, typer.Option(help="critic (default), mean or none.")] = None,
    gae_lambda: Annotated[float | None, typer.Option(help="From 0 to 1, the default.")] = None,
) -> None:
    """The best constant gain under the noise, or the one that a policy gradient learns."""
    if not learned and _given(baseline=baseline, gae_lambda=gae_lambda):
        raise ValueError("--baseline and --gae-lambda are for learning. Add --learned.")
    read = read_study([study], _given(horizon=horizon, noise=_given(beta=beta, sigma=sigma)))
    if learned:
        learner = _given(baseline=baseline, gae_lambda=gae_lambda)
        found = _each_system(study, read, system, partial(answers.learned, **learner))
    else:
        found = _each_system(study, read, system, answers.gain)
    _show(found, answers.learned_lines if learned else answers.gain_lines, as_json)


@app.command()
def recommend(
    study: StudyFile,
    budget: Annotated[
        str | None, typer.Option(help="Extra cost, as a share or absolute. Without limits, 10%.")
    ] = None,
    risk: Annotated[
        float | None, typer.Option(help="Of early ends and of clipping. With limits, 0.05.")
    ] = None,
    sigma: Annotated[float | None, typer.Option(help="Compare the colors at this scale.")] = None,
    length: Annotated[int | None, typer.Option(help="Samples in the noise's buffer.")] = None,
    episodes: Annotated[
        int | None, typer.Option(help="Real episodes on which a task's noise is tried; 32.")
    ] = None,
    robust: Annotated[bool, typer.Option("--robust", help="One noise for all systems.")] = False,
    beta_range: Annotated[
        tuple[float, float] | None, typer.Option(help="Where to search; 0 2 by default.")
    ] = None,
    of: Annotated[str | None, typer.Option(help="states (default) or states_and_actions.")] = None,
    part: Annotated[str | None, typer.Option(help="noise (default) or whole.")] = None,
    horizon: Horizon = None,
    system: Systems = None,
    as_json: AsJson = False,
) -> None:
    """The colored noise that covers most within a risk, or a budget on the cost."""
    shared = _given(beta_range=beta_range, of=of)
    own = _given(budget=budget, risk=risk, sigma=sigma, part=part, episodes=episodes)
    if robust:
        if own:
            raise ValueError(f"--robust compares at equal cost. Drop --{next(iter(own))}.")
        flags = _given(horizon=horizon, best_spectrum=shared, robust_noise=_given(length=length))
        read = read_study([study], flags)
        sections = dict(read)
        names = system or sections["best_spectrum"].systems
        cases = _each_system(study, read, names, lambda case: case, "best_spectrum")
        with blame(str(study)):
            answer = advice.robust(cases, sections["robust_noise"].length)
        print(json.dumps(answer) if as_json else "\n".join(advice.robust_lines(answer)))
        return
    noise = None if length is None else {"kind": "colored", "length": length}
    flags = _given(horizon=horizon, recommendation=shared | own | _given(noise=noise))
    read = read_study([study], flags)
    found = _each_system(study, read, system, advice.recommendation, "recommendation")
    _show(found, advice.recommendation_lines, as_json)


@app.command()
def init(study: StudyFile = Path("study.yaml")) -> None:
    """Write a commented study to start from."""
    template = Path(__file__).with_name("template.yaml").read_bytes()
    try:
        with study.open("xb") as stream:
            stream.write(template)
    except FileExistsError:
        raise ValueError(f"{study} already exists. Name another file.") from None
    print(f"Wrote {study}. Edit it, then see `pinklqr cost` or `pinklqr run`.")


@app.command()
def schema() -> None:
    """Print the JSON schema of study files, for editors."""
    print(json.dumps(Study.model_json_schema(), indent=2))


def _given(**flags: Any) -> dict[str, Any]:
    return {name: value for name, value in flags.items() if value not in (None, {})}


def _each_system(
    source: Path,
    study: Study,
    names: list[str] | None,
    answer: Callable[[Any], Found],
    section: str = "",
) -> dict[str, Found]:
    found = {}
    for name in names or study.systems:
        with blame(f"{source}: systems.{name}"):
            if name not in study.systems:
                raise ValueError(f"there is no such system. Use {', '.join(study.systems)}.")
            system = study.systems[name]
            settings = getattr(study, section, OnSystem()).on(study, study.seed, name, system)
            found[name] = answer(settings.using(Build.of(study, study.seed, name, system).plant()))
    return found


def _show(
    found: dict[str, answers.Answer],
    lines: Callable[[answers.Answer], Iterator[str]],
    as_json: bool,
) -> None:
    if as_json:
        print(json.dumps(found, allow_nan=False))
        return
    blocks = [
        "\n  ".join([f"{name}: {a['setting']}", *answers.task_lines(a), *lines(a)])
        for name, a in found.items()
    ]
    print("\n\n".join(blocks))


def main() -> None:
    try:
        app(prog_name="pinklqr")
    except (ValueError, OSError) as error:
        sys.exit(f"Error: {error}")
