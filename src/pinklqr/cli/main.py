"""The commands. Only `run` and `report` import the workflow, so quick answers start quickly."""

import json
import os
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

import pinklqr
from pinklqr._numerics.arrays import as_number
from pinklqr.cli import advice, answers, rows
from pinklqr.cli.printing import blocks, printer, system_rows
from pinklqr.experiments._base import SystemExperiment, error_prefix
from pinklqr.experiments._study import Study, read_study
from pinklqr.experiments.problem import Build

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
AsCsv = Annotated[bool, typer.Option("--csv", help="Print a table as CSV.")]
AsLatex = Annotated[bool, typer.Option("--latex", help="Print a table for LaTeX's booktabs.")]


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
    as_csv: AsCsv = False,
    as_latex: AsLatex = False,
) -> None:
    """The expected cost under each system's gain."""
    show = printer(as_json, as_csv, as_latex)
    flags = _given(horizon=horizon, noise=_given(beta=beta, sigma=sigma))
    found = _each_system(study, read_study([study], flags), system, answers.cost)
    show(found, blocks(found, answers.cost_lines), system_rows(found, rows.cost))


@app.command()
def gain(
    study: StudyFile,
    beta: Beta = None,
    sigma: Sigma = None,
    horizon: Horizon = None,
    system: Systems = None,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
    as_latex: AsLatex = False,
    learned: Annotated[bool, typer.Option("--learned", help="Where learning rests.")] = False,
    baseline: Annotated[str | None, typer.Option(help="critic (default), mean or none.")] = None,
    gae_lambda: Annotated[float | None, typer.Option(help="From 0 to 1, the default.")] = None,
) -> None:
    """The best constant gain under the noise, or the one that a policy gradient learns."""
    show = printer(as_json, as_csv, as_latex)
    if not learned and _given(baseline=baseline, gae_lambda=gae_lambda):
        raise ValueError("--baseline and --gae-lambda are for learning. Add --learned.")
    read = read_study([study], _given(horizon=horizon, noise=_given(beta=beta, sigma=sigma)))
    if learned:
        learner = _given(baseline=baseline, gae_lambda=gae_lambda)
        found = _each_system(study, read, system, partial(answers.learned, **learner))
        show(found, blocks(found, answers.learned_lines), system_rows(found, rows.learned))
    else:
        found = _each_system(study, read, system, answers.gain)
        show(found, blocks(found, answers.gain_lines), system_rows(found, rows.gain))


@app.command()
def recommend(
    study: StudyFile,
    budget: Annotated[
        str | None, typer.Option(help="Extra cost, as a share or absolute. Without limits, 10%.")
    ] = None,
    risk: Annotated[
        float | None, typer.Option(help="Of failure, and of clipped steps. With limits, 0.05.")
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
    as_csv: AsCsv = False,
    as_latex: AsLatex = False,
) -> None:
    """The colored noise that covers most within a risk, or a budget on the cost."""
    show = printer(as_json, as_csv, as_latex)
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
        with error_prefix(str(study)):
            answer = advice.robust(cases, sections["robust_noise"].length)
        show(answer, advice.robust_lines(answer), rows.robust(answer))
        return
    noise = None if length is None else {"kind": "colored", "length": length}
    flags = _given(horizon=horizon, recommendation=shared | own | _given(noise=noise))
    read = read_study([study], flags)
    found = _each_system(study, read, system, advice.recommendation, "recommendation")
    show(found, blocks(found, advice.recommendation_lines), system_rows(found, rows.recommendation))


@app.command()
def diff(
    old: Annotated[Path, typer.Argument(metavar="OLD", help="An output folder.")],
    new: Annotated[Path, typer.Argument(metavar="NEW", help="Another.")],
    tolerance: Annotated[float, typer.Option(help="Smaller relative changes are ignored.")] = 1e-9,
    as_json: AsJson = False,
) -> None:
    """Which settings and numbers differ. It exits with 0 if none do, 1 if some do, 2 on trouble."""
    from pinklqr.cli.comparison import lines
    from pinklqr.pipeline.differences import differences

    try:
        found = list(differences(old, new, as_number("--tolerance", tolerance, 0, 1)))
    except (ValueError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        raise typer.Exit(2) from None
    print(
        json.dumps([d._asdict() for d in found]) if as_json else "\n".join(lines(found, tolerance))
    )
    raise typer.Exit(int(any(one.kind != "version" for one in found)))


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
        with error_prefix(f"{source}: systems.{name}"):
            if name not in study.systems:
                raise ValueError(f"there is no such system. Use {', '.join(study.systems)}.")
            plants = {name: Build.of(study, name).build()}
            own = getattr(study, section, SystemExperiment())
            settings = own.resolve(study, name, plants.__getitem__)
            found[name] = answer(settings.with_system(plants[name]))
    return found


def main() -> None:
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    try:
        app(prog_name="pinklqr")
    except (ValueError, OSError) as error:
        sys.exit(f"Error: {error}")
