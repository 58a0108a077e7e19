"""The commands. Only `run` and `report` import the workflow, so quick answers start quickly."""

import json
import os
import re
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

import pinklqr
from pinklqr._numerics.arrays import as_number
from pinklqr.cli import measured, records, rows, tables, text
from pinklqr.envs.recommend import MeasuredRecommendation
from pinklqr.envs.refusal import NoLinearModel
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
    baseline: Annotated[
        str | None, typer.Option(help="state_critic (PPO's, the default), critic, mean or none.")
    ] = None,
    gae_lambda: Annotated[float | None, typer.Option(help="0.95 for PPO's critic, else 1.")] = None,
    gamma: Annotated[float | None, typer.Option(help="0.99 for it, else the discount.")] = None,
    bootstrap: Annotated[
        bool | None, typer.Option(help="At the time limit; by default on.")
    ] = None,
) -> None:
    """The best constant gain under the noise, or the one that a policy gradient learns."""
    form = _form(as_json, as_csv, as_latex)
    learner = _given(baseline=baseline, gae_lambda=gae_lambda, gamma=gamma, bootstrap=bootstrap)
    if learner and not learned:
        raise ValueError(
            f"--{next(iter(learner)).replace('_', '-')} is for learning. Add --learned."
        )
    flags = _given(horizon=horizon, noise=_given(beta=beta, sigma=sigma))
    answer = partial(answers.learned_gain, **learner) if learned else answers.gain
    results = _each_system(study, read_study([study], flags), system, answer)
    _print_by_system(form, results, *(LEARNED_GAIN if learned else GAIN))


@app.command()
def recommend(
    study: Annotated[
        str, typer.Argument(metavar="STUDY or TASK", help="A study file, or a name: Hopper-v5.")
    ],
    policy: Annotated[
        Path | None, typer.Option(help="A task's trained policy: a .zip, .onnx or .npz file.")
    ] = None,
    vec_normalize: Annotated[
        str | None,
        typer.Option(help="The file of that policy's VecNormalize statistics, or False."),
    ] = None,
    budget: Annotated[
        str | None,
        typer.Option(
            help="Extra cost or lost return, as a share or absolute. Without limits, 10%."
        ),
    ] = None,
    risk: Annotated[
        float | None,
        typer.Option(help="Of failure, 0.05 with limits. With a policy, of added terminations."),
    ] = None,
    sigma: Annotated[
        float | None, typer.Option(help="Compare the colors at this scale; untrained, at 0.3.")
    ] = None,
    length: Annotated[int | None, typer.Option(help="Samples in the noise's buffer.")] = None,
    episodes: Annotated[
        int | None, typer.Option(help="Of a task: for each color, or that confirm the choice.")
    ] = None,
    robust: Annotated[bool, typer.Option("--robust", help="One noise for all systems.")] = False,
    beta_range: Annotated[
        tuple[float, float] | None, typer.Option(help="Where to search; 0 2 by default.")
    ] = None,
    of: Annotated[
        str | None,
        typer.Option(help="states (default), states_and_actions, or state names such as x,z."),
    ] = None,
    part: Annotated[str | None, typer.Option(help="noise (default) or whole.")] = None,
    horizon: Horizon = None,
    seed: Annotated[int | None, typer.Option(help="Of measured episodes.")] = None,
    cores: Annotated[int | None, typer.Option(help="That measure episodes; all.")] = None,
    system: Systems = None,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
    as_latex: AsLatex = False,
) -> None:
    """The colored noise that covers most: computed on a linear model, or measured on a task."""
    form, source = _form(as_json, as_csv, as_latex), Path(study)
    names = [name.strip() for name in of.split(",")] if of and "," in of else None
    shared = _given(beta_range=beta_range, of=names or of)
    per_system = _given(budget=budget, risk=risk, sigma=sigma, part=part, episodes=episodes)
    to_measure = _given(policy=_policy(policy, vec_normalize), seed=seed, cores=cores)
    is_task = not source.is_file() and (not source.suffix or re.search(r"-v\d+$", study))
    is_task = is_task or source.suffix.lower() == ".xml"
    if is_task:
        if robust or system:
            raise ValueError("--robust and --system are for a study's systems. Drop them.")
        options = shared | per_system | to_measure | _given(horizon=horizon, length=length)
        _print_by_system(form, {study: pinklqr.recommend(study, **options)}, *RECOMMENDATION)
    elif robust:
        if unused := per_system | to_measure:
            raise ValueError(f"--robust compares at equal cost. Drop --{next(iter(unused))}.")
        flags = _given(horizon=horizon, best_spectrum=shared, robust_noise=_given(length=length))
        _print_robust_noise(form, source, read_study([source], flags), system)
    else:

        def answer(settings: Study, name: str) -> Result | MeasuredRecommendation:
            try:
                if not (policy or settings.systems[name].policy):
                    return answers.recommendation(settings, name)
            except NoLinearModel as error:
                print(f"{name} is measured. {error}", file=sys.stderr)
            return answers.measured_recommendation(settings, name, shared | per_system | to_measure)

        noise = None if length is None else {"kind": "colored", "length": length}
        flags = _given(horizon=horizon, recommendation=shared | per_system | _given(noise=noise))
        results = _each_system(source, read_study([source], flags), system, answer)
        _print_by_system(form, results, *RECOMMENDATION)


def _policy(path: Path | None, statistics: str | None) -> pinklqr.Policy | None:
    if statistics and not path:
        raise ValueError("--vec-normalize goes with a policy. Add --policy.")
    is_off = str(statistics).lower() == "false"
    return pinklqr.Policy(path, False if is_off else statistics) if path else None


def _print_robust_noise(form: str, source: Path, study: Study, names: list[str] | None) -> None:
    section = dict(study)["best_spectrum"]
    resolve = partial(answers.on_system, section)
    spectra = _each_system(source, study, names or section.systems, resolve)
    with error_prefix(str(source)):
        result = answers.robust_noise(dict(study)["robust_noise"], spectra)
    lines, table = text.robust_noise(result), rows.robust_noise(result)
    _print(form, lines, records.robust_noise(result), table)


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
    """Tasks without a linear model are passed over, unless that leaves nothing."""
    by_name, skipped = {}, []
    for name in names or study.systems:
        with error_prefix(where := f"{source}: systems.{name}"):
            if name not in study.systems:
                raise ValueError(f"there is no such system. Use {', '.join(study.systems)}.")
            try:
                by_name[name] = answer(study, name)
            except NoLinearModel as error:
                skipped.append(f"{where}: {error} `recommend` and `run` measure it.")
    if skipped and (names or not by_name):
        raise ValueError(skipped[0])
    sys.stderr.writelines(f"Skipped {notice}\n" for notice in skipped)
    return by_name


def _form(as_json: bool, as_csv: bool, as_latex: bool) -> str:
    if as_json + as_csv + as_latex > 1:
        raise ValueError("Choose one of --json, --csv and --latex.")
    return "json" if as_json else "csv" if as_csv else "latex" if as_latex else "text"


def _print_by_system(
    form: str,
    results: Mapping[str, Result | MeasuredRecommendation],
    as_lines: Callable[[Result], Iterator[str]],
    as_record: Callable[[Result], records.Record],
    as_rows: Callable[[Result], rows.Rows],
) -> None:
    lines: list[str] = []
    record: records.Record = {}
    table: list[records.Record] = []
    for name, result in results.items():
        if isinstance(result, Result):
            record[name], heading = as_record(result), f"{name}: {result['setting']}"
            body, own_rows = chain(text.linearisation(result), as_lines(result)), as_rows(result)
        else:
            record[name] = measured.record(result)
            heading = f"{name}: " * (name != result.task) + result.setting
            body, own_rows = chain(measured.lines(record[name])), measured.rows(record[name])
        lines += ["\n" * bool(lines) + heading, *(f"  {line}" for line in body)]
        table += ({"system": name} | row for row in own_rows)
    _print(form, lines, record, table)


def _print(
    form: str, lines: Iterable[str], record: records.Record, table: Iterable[records.Record]
) -> None:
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
