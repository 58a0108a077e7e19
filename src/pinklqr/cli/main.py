"""The commands. Only `run` and `report` import the workflow, so quick answers start quickly."""

import ctypes
import json
import os
import re
import subprocess
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from functools import partial
from pathlib import Path
from typing import Annotated, Any, cast

import typer
from typer.core import TyperGroup

import pinklqr
from pinklqr._numerics.arrays import as_number
from pinklqr.answers import Answer, public, tables
from pinklqr.cli import questions
from pinklqr.envs.imports import name_modules
from pinklqr.experiments._base import error_prefix
from pinklqr.experiments._study import Study, read_study
from pinklqr.linearisation.simulator import NoLinearModel

app = typer.Typer(
    help="Which exploration noise to choose in RL and control: computed exactly on a linear "
    "model, or measured on a Gymnasium task.\n\n"
    "Start with `pinklqr recommend Pendulum-v1`, or with `pinklqr init` for a plant of your own. "
    "`pinklqr COMMAND --help` explains each command.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
REPORT_MARK = b"under exploration noise, computed by pinklqr"  # from workflow.rst
PASS_ON = {"ignore_unknown_options": True}


def _option(help: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=help, metavar=metavar)


StudyFile = Annotated[
    Path, typer.Argument(metavar="STUDY", help="A study file, such as `pinklqr init` writes.")
]
StudyAndFlags = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[STUDY] [SNAKEMAKE FLAGS]",
        help="A study file, by default the paper's. Other flags go to Snakemake, such as "
        "--cores 4, --dry-run or --config horizon=100.",
    ),
]
Out = Annotated[Path, _option("The folder that gets results/ and figures/.", metavar="DIR")]
Slurm = Annotated[bool, _option("Submit large jobs to Slurm.", "--slurm")]
ShowLog = Annotated[bool, _option("Show Snakemake's own log.", "--verbose")]
Beta = Annotated[
    float | None,
    _option("The noise's color β, in place of the study's: 0 is white, 1 pink, 2 red."),
]
Sigma = Annotated[float | None, _option("The noise's scale σ, in place of the study's.")]
Horizon = Annotated[
    float | None,
    _option("T, in place of the study's or task's. An episode has T + 1 steps.", metavar="INTEGER"),
]
Systems = Annotated[
    list[str] | None,
    _option("Only this system of the study. Repeat it for several.", "--system", metavar="NAME"),
]
Imports = Annotated[
    list[str] | None,
    typer.Option(
        "--import",
        help="A module that registers your tasks, installed or in the working folder. Importing "
        "it runs its code. Repeat it for several.",
        metavar="MODULE",
        callback=lambda modules: _aside()(name_modules)(modules),
    ),
]
Verbose = Annotated[bool, _option("Add details and digits to the text.", "--verbose")]
AsJson = Annotated[bool, _option("Print everything as JSON, with all digits.", "--json")]
AsCsv = Annotated[bool, _option("Print a table as CSV, with all digits.", "--csv")]
AsLatex = Annotated[bool, _option("Print a table for LaTeX's booktabs.", "--latex")]


def parser() -> TyperGroup:
    """The whole command line, as Click has it: its `commands`, each with `help` and `params`."""
    return cast(TyperGroup, typer.main.get_command(app))


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"pinklqr {pinklqr.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version and exit.", callback=_print_version)
    ] = False,
) -> None:
    pass


@app.command()
def init(
    study: Annotated[
        Path, typer.Argument(metavar="STUDY", help="The file to write, which must be new.")
    ] = Path("study.yaml"),
) -> None:
    """Write a commented study file to start from.

    It describes a cart. Put your own matrices, or a task's name, in its place.
    """
    template = Path(__file__).with_name("template.yaml").read_bytes()
    try:
        with study.open("xb") as stream:
            stream.write(template)
    except FileExistsError:
        raise ValueError(f"{study} already exists. Name another file.") from None
    print(f"Wrote {study}. Edit it, then try `pinklqr recommend {study}`.")


@app.command()
def recommend(
    study: Annotated[
        str,
        typer.Argument(
            metavar="STUDY or TASK",
            help="A study file, a Gymnasium task such as Hopper-v5 or myenv:MyTask-v0, or an MJCF "
            "file (.xml).",
        ),
    ],
    policy: Annotated[
        Path | None,
        _option(
            "The task's trained policy: a .zip of Stable-Baselines3, its folder in RL Zoo, or a "
            ".onnx or .npz file. By default the agent is untrained.",
            metavar="FILE",
        ),
    ] = None,
    vec_normalize: Annotated[
        str | None,
        _option("That policy's VecNormalize statistics, or False to use none.", metavar="FILE"),
    ] = None,
    budget: Annotated[
        str | None,
        _option(
            "What the noise may cost: an amount, or a share such as 5%. On a model it is extra "
            "cost, by default 10% of the noise-free cost unless there are limits. With a policy it "
            "is lost return, by default 10% of what the policy gains over none.",
            metavar="AMOUNT",
        ),
    ] = None,
    risk: Annotated[
        float | None,
        _option(
            "On a model with limits, the share of episodes that may fail and of steps that may be "
            "clipped, by default 0.05. With a policy, the share of added terminations."
        ),
    ] = None,
    sigma: Annotated[
        float | None,
        _option("Compare the colors at this σ. An untrained agent gets it in place of a random σ."),
    ] = None,
    length: Annotated[
        int | None, _option("Samples in the noise's buffer, by default those of an episode.")
    ] = None,
    episodes: Annotated[
        int | None,
        _option(
            "Episodes of the real task: for each color if the agent is untrained, and otherwise "
            "to confirm the choice."
        ),
    ] = None,
    robust: Annotated[
        bool,
        _option(
            "Find one color for all the study's systems, by its worst case at equal cost. It reads "
            "the sections best_spectrum and robust_noise.",
            "--robust",
        ),
    ] = False,
    beta_range: Annotated[
        tuple[float, float] | None,
        _option("Where β is searched, by default from 0 to 2.", metavar="LOW HIGH"),
    ] = None,
    of: Annotated[
        str | None,
        _option(
            "What to cover. On a model: states (the default), states_and_actions, or state names "
            "such as x,z. On a task: keys of the observation, or positions such as 0,1 or 0:8.",
            metavar="WHAT",
        ),
    ] = None,
    part: Annotated[
        str | None,
        _option(
            "Which spread counts on a model: noise (the default), the departure from the "
            "noise-free path, or whole, all that varies.",
            metavar="NAME",
        ),
    ] = None,
    horizon: Horizon = None,
    seed: Annotated[
        int | None, _option("The seed of measured episodes, by default the study's or 0.")
    ] = None,
    cores: Annotated[int | None, _option("Cores that measure episodes, by default all.")] = None,
    system: Systems = None,
    imports: Imports = None,
    verbose: Verbose = False,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
    as_latex: AsLatex = False,
) -> None:
    """Choose the noise's color β and scale σ.

    The best noise covers most within a budget or a risk. For a study's linear models that is
    computed, and for a task's trained policy it is measured. An untrained agent gets one noise on
    every task, and a table of what it does there.

    The table's spread is the standard deviation of the states or observations, as a geometric mean
    over directions, and relative to that under the best noise. It is no promise about learning.
    The last line is Python, given `import pinklqr as pl` and a `model` of Stable-Baselines3.

    Example: pinklqr recommend Hopper-v5
    """
    form, source = _form(verbose, as_json, as_csv, as_latex), Path(study)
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
        with _aside():
            advice = pinklqr.recommend(study, **options)
        _print(form, {study: advice.answer()})
    elif robust:
        if unused := per_system | to_measure:
            raise ValueError(f"--robust compares at equal cost. Drop --{next(iter(unused))}.")
        flags = _given(horizon=horizon, best_spectrum=shared, robust_noise=_given(length=length))
        _print_robust_noise(form, source, read_study([source], flags), system)
    else:

        def answer(settings: Study, name: str) -> Answer:
            try:
                if not (policy or settings.systems[name].policy):
                    return questions.recommendation(settings, name, form in ("verbose", "json"))
            except NoLinearModel as error:
                print(f"{name} is measured. {error}", file=sys.stderr)
            given = shared | per_system | to_measure
            return questions.measured_recommendation(settings, name, given)

        noise = None if length is None else {"kind": "colored", "length": length}
        flags = _given(horizon=horizon, recommendation=shared | per_system | _given(noise=noise))
        _print(form, _each_system(source, read_study([source], flags), system, answer))


def _policy(path: Path | None, statistics: str | None) -> pinklqr.Policy | None:
    if statistics and not path:
        raise ValueError("--vec-normalize goes with a policy. Add --policy.")
    if path and path.is_dir():  # of a run of RL Zoo, which holds TASK.zip beside the folder TASK
        models = [model for model in path.glob("*.zip") if (path / model.stem).is_dir()]
        if len(models) != 1:
            raise ValueError(f"{path} is not a run of RL Zoo, as logs/ppo/Hopper-v5_1 would be.")
        (path,) = models
    is_off = str(statistics).lower() == "false"
    return pinklqr.Policy(path, False if is_off else statistics) if path else None


def _print_robust_noise(form: str, source: Path, study: Study, names: list[str] | None) -> None:
    section = dict(study)["best_spectrum"]
    resolve = partial(questions.on_system, section)
    spectra = _each_system(source, study, names or section.systems, resolve)
    with error_prefix(str(source)):
        answer = questions.robust(spectra, dict(study)["robust_noise"].length)
    _print(form, {"one color for all": answer}, by_name=False)


@app.command()
def cost(
    study: StudyFile,
    beta: Beta = None,
    sigma: Sigma = None,
    horizon: Horizon = None,
    system: Systems = None,
    imports: Imports = None,
    verbose: Verbose = False,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
    as_latex: AsLatex = False,
) -> None:
    """Compute the expected cost under a noise.

    Each system of the study is judged under its gain K, by default the LQR gain. With limits, the
    answer also has the risk of failure and the share of clipped steps. The study's sections on
    experiments play no part.

    Example: pinklqr cost study.yaml --beta 1 --sigma 0.3
    """
    form = _form(verbose, as_json, as_csv, as_latex)
    flags = _given(horizon=horizon, noise=_given(beta=beta, sigma=sigma))
    _print(form, _each_system(study, read_study([study], flags), system, questions.cost))


@app.command()
def gain(
    study: StudyFile,
    beta: Beta = None,
    sigma: Sigma = None,
    horizon: Horizon = None,
    system: Systems = None,
    imports: Imports = None,
    verbose: Verbose = False,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
    as_latex: AsLatex = False,
    learned: Annotated[
        bool, _option("Find the gain at which a policy gradient settles.", "--learned")
    ] = False,
    baseline: Annotated[
        str | None,
        _option(
            "With --learned: state_critic (PPO's, the default), critic (which knows the time), "
            "mean or none.",
            metavar="NAME",
        ),
    ] = None,
    gae_lambda: Annotated[
        float | None, _option("With --learned: GAE's λ. By default 0.95 for state_critic, else 1.")
    ] = None,
    gamma: Annotated[
        float | None,
        _option(
            "With --learned: the learner's γ. By default 0.99 for state_critic, else the discount."
        ),
    ] = None,
    bootstrap: Annotated[
        bool | None,
        _option(
            "With --learned: whether state_critic bootstraps at the time limit, as by default."
        ),
    ] = None,
) -> None:
    """Find the best gain under a noise, or the learned one.

    The best constant gain K* has the least expected cost with the noise on. With --learned, the
    fixed point of a policy gradient is set beside K* and the best gain without noise.

    Example: pinklqr gain study.yaml --beta 1 --sigma 0.3
    """
    form = _form(verbose, as_json, as_csv, as_latex)
    learner = _given(baseline=baseline, gae_lambda=gae_lambda, gamma=gamma, bootstrap=bootstrap)
    if learner and not learned:
        raise ValueError(
            f"--{next(iter(learner)).replace('_', '-')} is for learning. Add --learned."
        )
    flags = _given(horizon=horizon, noise=_given(beta=beta, sigma=sigma))
    answer = partial(questions.learned_gain, **learner) if learned else questions.gain
    _print(form, _each_system(study, read_study([study], flags), system, answer))


@app.command(context_settings=PASS_ON)
def run(
    out: Out,
    arguments: StudyAndFlags = None,
    slurm: Slurm = False,
    verbose: ShowLog = False,
    imports: Imports = None,
) -> None:
    """Compute a study's results and figures, or the paper's.

    Results go to DIR/results and figures to DIR/figures. Another run computes only what changed.
    To make only some files, name them, as in figures/fig5_optimal_gain.png.

    Example: pinklqr run study.yaml --out out
    """
    from pinklqr.cli.launch import snakemake_command, split_arguments

    study, flags = split_arguments(arguments or [])
    os.execv(sys.executable, snakemake_command(study, out, flags, slurm, verbose))


@app.command(context_settings=PASS_ON)
def report(
    out: Out,
    arguments: StudyAndFlags = None,
    slurm: Slurm = False,
    verbose: ShowLog = False,
    imports: Imports = None,
) -> None:
    """Run a study, and write one web page about it.

    DIR/report.html holds its figures, audit, settings and job graph. A page of your own there is
    kept as report.kept1.html.

    Example: pinklqr report study.yaml --out out
    """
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
def diff(
    old: Annotated[Path, typer.Argument(metavar="OLD", help="An output folder of `pinklqr run`.")],
    new: Annotated[Path, typer.Argument(metavar="NEW", help="The folder to compare with it.")],
    tolerance: Annotated[float, _option("Smaller relative changes are ignored.")] = 1e-9,
    as_json: AsJson = False,
) -> None:
    """List the settings and numbers in which two runs differ.

    The exit status is 0 if none do, 1 if some do, and 2 if the folders cannot be compared.

    Example: pinklqr diff out other
    """
    from pinklqr.pipeline.differences import differences, lines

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
def schema() -> None:
    """Print the JSON schema of study files, for editors."""
    print(json.dumps(Study.model_json_schema(), indent=2))


def _given(**flags: Any) -> dict[str, Any]:
    """Those flags that the user gave."""
    return {name: value for name, value in flags.items() if value not in (None, {})}


def _each_system[Found](
    source: Path, study: Study, names: list[str] | None, answer: Callable[[Study, str], Found]
) -> dict[str, Found]:
    """Tasks without a linear model are passed over, unless that leaves nothing."""
    by_name, skipped = {}, []
    for name in names or study.systems:
        with error_prefix(where := f"{source}: systems.{name}"), _aside():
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


@contextmanager
def _aside() -> Iterator[None]:
    """What a task prints, also from C or in a worker, goes to stderr and spares the answer."""
    stdout = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        ctypes.CDLL(None).fflush(None)  # what C has buffered
        os.dup2(stdout, 1)
        os.close(stdout)


def _form(verbose: bool, as_json: bool, as_csv: bool, as_latex: bool) -> str:
    if as_json + as_csv + as_latex > 1:
        raise ValueError("Choose one of --json, --csv and --latex.")
    as_text = "verbose" if verbose else "text"
    return "json" if as_json else "csv" if as_csv else "latex" if as_latex else as_text


def _print(form: str, answers: Mapping[str, Answer], by_name: bool = True) -> None:
    if form in ("text", "verbose"):
        texts = ("\n".join(one.lines(name, form == "verbose")) for name, one in answers.items())
        print(*texts, sep="\n\n")
    elif form == "json":
        records = {name: public(one) for name, one in answers.items()}
        record = records if by_name else records.popitem()[1]
        print(json.dumps(record, allow_nan=False, default=lambda array: array.tolist()))
    else:
        rows = [{"system": name} | row for name, one in answers.items() for row in one.rows()]
        print((tables.as_csv if form == "csv" else tables.as_latex)(rows))


def main() -> None:
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    warnings.formatwarning = lambda message, *_, **__: f"{message}\n"
    try:
        app(prog_name="pinklqr")
    except (ValueError, OSError) as error:
        sys.exit(f"Error: {error}")
