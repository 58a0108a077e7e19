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
from pinklqr._numerics.arrays import as_number
from pinklqr.cli import records, rows, tables, text
from pinklqr.experiments import _answers as answers
from pinklqr.experiments._base import error_prefix
from pinklqr.experiments._datasets import Result
from pinklqr.experiments._study import Study, read_study

app = typer.Typer(
    help="Exact costs and optimal gains of linear-quadratic control under exploration noise.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
REPORT_MARK = b"under exploration noise, computed by pinklqr"  # from workflow.rst
PASS_ON = {"ignore_unknown_options": True}

# How each command's result is written: as text, as JSON, and as rows.
COST = text.cost, records.cost, rows.cost
GAIN = text.gain, records.gain, rows.gain
LEARNED_GAIN = text.learned_gain, records.learned_gain, rows.learned_gain
RECOMMENDATION = text.recommendation, records.recommendation, rows.recommendation

Answer = TypeVar("Answer")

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
    command = snakemake_command(study, out, flags, slurm, verbose)
    page = out.absolute() / "report.html"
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
    form = _form(as_json, as_csv, as_latex)
    flags = _given(horizon=horizon, noise=_given(beta=beta, sigma=sigma))
    results = _each_system(study, read_study([study], flags), system, answers.cost)
    _print_by_system(form, results, *COST)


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
    learned: Annotated[bool, typer.Option("--learned", help="Learning's fixed point.")] = False,
    baseline: Annotated[str | None, typer.Option(help="critic (default), mean or none.")] = None,
    gae_lambda: Annotated[float | None, typer.Option(help="From 0 to 1, the default.")] = None,
) -> None:
    """The best constant gain under the noise, or the one that a policy gradient learns."""
    form = _form(as_json, as_csv, as_latex)
    learner = _given(baseline=baseline, gae_lambda=gae_lambda)
    if learner and not learned:
        raise ValueError("--baseline and --gae-lambda are for learning. Add --learned.")
    flags = _given(horizon=horizon, noise=_given(beta=beta, sigma=sigma))
    answer = partial(answers.learned_gain, **learner) if learned else answers.gain
    results = _each_system(study, read_study([study], flags), system, answer)
    _print_by_system(form, results, *(LEARNED_GAIN if learned else GAIN))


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
        int | None, typer.Option(help="Validation rollouts in a task's real environment; 32.")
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
    form = _form(as_json, as_csv, as_latex)
    shared = _given(beta_range=beta_range, of=of)
    per_system = _given(budget=budget, risk=risk, sigma=sigma, part=part, episodes=episodes)
    if robust:
        if per_system:
            raise ValueError(f"--robust compares at equal cost. Drop --{next(iter(per_system))}.")
        flags = _given(horizon=horizon, best_spectrum=shared, robust_noise=_given(length=length))
        settings = read_study([study], flags)
        section = dict(settings)["best_spectrum"]
        resolve = partial(answers.on_system, section)
        spectra = _each_system(study, settings, system or section.systems, resolve)
        with error_prefix(str(study)):
            result = answers.robust_noise(dict(settings)["robust_noise"], spectra)
        lines, table = text.robust_noise(result), rows.robust_noise(result)
        _print(form, lines, records.robust_noise(result), table)
    else:
        noise = None if length is None else {"kind": "colored", "length": length}
        flags = _given(horizon=horizon, recommendation=shared | per_system | _given(noise=noise))
        results = _each_system(study, read_study([study], flags), system, answers.recommendation)
        _print_by_system(form, results, *RECOMMENDATION)


@app.command()
def diff(
    old: Annotated[Path, typer.Argument(metavar="OLD", help="An output folder.")],
    new: Annotated[Path, typer.Argument(metavar="NEW", help="Another.")],
    tolerance: Annotated[float, typer.Option(help="Smaller relative changes are ignored.")] = 1e-9,
    as_json: AsJson = False,
) -> None:
    """Which settings and numbers differ. It exits with 0 if none do, 1 if some do, 2 on trouble."""
    from pinklqr.cli.differences import lines
    from pinklqr.pipeline.differences import differences

    try:
        changes = list(differences(old, new, as_number("--tolerance", tolerance, 0, 1)))
    except (ValueError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        raise typer.Exit(2) from None
    if as_json:
        print(json.dumps([change._asdict() for change in changes]))
    else:
        print("\n".join(lines(changes, tolerance)))
    raise typer.Exit(int(any(change.kind != "version" for change in changes)))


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
    """Those flags that the user gave."""
    return {name: value for name, value in flags.items() if value not in (None, {})}


def _each_system(
    source: Path, study: Study, names: list[str] | None, answer: Callable[[Study, str], Answer]
) -> dict[str, Answer]:
    by_name = {}
    for name in names or study.systems:
        with error_prefix(f"{source}: systems.{name}"):
            if name not in study.systems:
                raise ValueError(f"there is no such system. Use {', '.join(study.systems)}.")
            by_name[name] = answer(study, name)
    return by_name


def _form(as_json: bool, as_csv: bool, as_latex: bool) -> str:
    if as_json + as_csv + as_latex > 1:
        raise ValueError("Choose one of --json, --csv and --latex.")
    return "json" if as_json else "csv" if as_csv else "latex" if as_latex else "text"


def _print_by_system(
    form: str,
    results: dict[str, Result],
    as_lines: Callable[[Result], Iterator[str]],
    as_record: Callable[[Result], records.Record],
    as_rows: Callable[[Result], rows.Rows],
) -> None:
    record = {name: as_record(result) for name, result in results.items()}
    table = ({"system": name} | row for name in results for row in as_rows(results[name]))
    _print(form, text.by_system(results, as_lines), record, table)


def _print(form: str, lines: Iterator[str], record: records.Record, table: rows.Rows) -> None:
    if form == "text":
        print("\n".join(lines))
    elif form == "json":
        print(json.dumps(record, allow_nan=False, default=lambda array: array.tolist()))
    else:
        print((tables.as_csv if form == "csv" else tables.as_latex)(list(table)))


def main() -> None:
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    try:
        app(prog_name="pinklqr")
    except (ValueError, OSError) as error:
        sys.exit(f"Error: {error}")
