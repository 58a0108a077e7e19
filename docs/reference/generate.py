"""Writes the reference from the docstrings, the commands and the schema: `make reference`."""

import inspect
import json
import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import typer

import pinklqr
from pinklqr.cli.main import parser
from pinklqr.experiments._study import SECTIONS, Study
from pinklqr.experiments._sweeps import NoiseSweep, SchemeComparison
from pinklqr.noise import KINDS
from pinklqr.study.noise import MEANINGS, noise_keys
from pinklqr.study.system import Shared

NOTICE = "<!-- `make reference` writes this page. Edit the source that it describes. -->"
TOPICS = {
    "Problems and gains": "Problem pd_problem random_plant lqr_gain default_gain StabilityWarning "
    "ModelWarning",
    "Noise models": "ColoredNoise WhiteNoise OUNoise GaussianNoise SinusoidNoise ParameterNoise "
    "GuidedNoise MovementPrimitive",
    "Costs": "expected_cost Cost is_exact EstimateWarning expected_trajectory average_cost "
    "cost_std episodes_to_distinguish",
    "Best gains": "optimal_gain optimal_average_gain OptimalGain",
    "Simulation and limits": "simulate Runs sample_noise limit_risk Risk",
    "Scaling a noise": "noise_power scale_to_power scale_to_cost scale_to_risk",
    "Choosing a noise": "recommend Recommendation MeasuredRecommendation coverage covariances "
    "best_spectrum BestSpectrum efficiency robust_noise RobustNoise model_based_loss",
    "Tasks": "measure Measurement Policy GymTask mjcf_env NoiseProcess explore_with action_noise",
    "Learning": "expected_update learned_gain LearnedGain train Training",
    "Experiments and figures": "cost_grid gain_grid run plot",
}
Blocks = Iterator[str]
Schema = dict[str, Any]


# Markdown


def code(text: str, language: str = "text") -> str:
    return f"```{language}\n{text}\n```"


def ticked(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def links(names: Iterable[str]) -> str:
    return ", ".join(f"[`{name}`](#{name.lower()})" for name in names)


def inline(text: str) -> str:
    """Sets flags as code, links the pages cited, and keeps K* and the like from being markup."""
    parts = text.split("`")
    for pattern, markup in (r"\*|(?<=\])\(|(?<!\w)_", r"\\\g<0>"), (r"--[a-z-]+", r"`\g<0>`"):
        parts[::2] = (re.sub(pattern, markup, part) for part in parts[::2])
    return re.sub(r"docs/([\w-]+\.md)", r"[\1](../\1)", "`".join(parts))


def prose(text: str) -> Blocks:
    """Paragraphs, of which an indented one is an equation."""
    for block in filter(None, text.strip("\n").split("\n\n")):
        yield code(textwrap.dedent(block)) if block.startswith(" ") else inline(block)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(c.replace('|', '&#124;') for c in line)} |" for line in lines)


# Python


def sections(thing: Any) -> dict[str, str]:
    """A docstring in NumPy's style, by section. The first has no title."""
    parts = ["", *re.split(r"^(\w+)\n-{3,}\n", inspect.getdoc(thing) or "", flags=re.M)]
    return dict(zip(parts[::2], parts[1::2], strict=True))


def entries(section: str) -> Iterator[tuple[str, str, str]]:
    """The names, type and meaning of each entry."""
    for head, meaning in re.findall(r"^(\S.*)((?:\n +.*)*)", section, re.M):
        names, _, kind = head.partition(" : ")
        yield names, kind, " ".join(meaning.split())


def signature(name: str, function: Any) -> str:
    """Without annotations, and without the parameters that only the library sets."""
    shown = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name not in ("self", "guide", "_given")
    ]
    text = f"{name}{inspect.Signature(shown)}".replace("=Ellipsis", "=...")
    return code(textwrap.fill(text, 80, subsequent_indent="    "))


def item(names: str, kind: str, meaning: str) -> str:
    kind = f" *{kind}*." if kind else ""
    return f"- {ticked(names.split(', '))}:{kind} {inline(meaning)}".rstrip()


def public_name(name: str) -> Blocks:
    thing = getattr(pinklqr, name)
    parts = sections(thing)
    methods = parts.pop("Methods", "").split()
    yield f"### {name}"
    if "Parameters" in parts:  # users make no results or warnings themselves
        yield signature(f"pl.{name}", thing)
    for title, text in parts.items():
        if title in ("Parameters", "Attributes"):
            yield f"**{title}**"
            yield "\n".join(item(*entry) for entry in entries(text))
        elif title == "Returns":
            ((kind, _, meaning),) = entries(text)
            words = (links([w]) if w in pinklqr.__all__ else inline(w) for w in kind.split())
            yield f"**Returns** {' '.join(words)}. {inline(meaning)}".rstrip()
        elif title == "Examples":
            yield code(re.sub(r" +# doctest:.*", "", text.strip()), "pycon")
        else:
            yield from prose(text)
    for method in methods:
        yield f"#### {name}.{method}"
        yield signature(method, getattr(thing, method))
        yield from prose(sections(getattr(thing, method))[""])


def python_page() -> Blocks:
    yield "# Python"
    yield from prose(sections(pinklqr)[""])
    yield table(("topic", "names"), ((k, links(names.split())) for k, names in TOPICS.items()))
    for topic, names in TOPICS.items():
        yield f"## {topic}"
        for name in names.split():
            yield from public_name(name)


# Commands


def flag(parameter: Any) -> tuple[str, str]:
    """Its name, spelt as `--help` does, and its meaning."""
    if parameter.param_type_name == "argument":
        name = f"[{parameter.metavar}]" if parameter.default else parameter.metavar
    else:
        name, _ = parameter.get_help_record(typer.Context(parser()))
    default = f" By default `{parameter.default}`." if parameter.default else ""
    return f"`{name}`", inline(parameter.help) + default


def commands_page() -> Blocks:
    group = parser()
    yield "# Commands"
    yield from prose(str(group.help))
    yield table(("flag", "meaning"), map(flag, group.params))
    for name, command in group.commands.items():
        needed = [p for p in command.params if p.required or p.param_type_name == "argument"]
        usage = [flag(p)[0].strip("`") for p in needed]
        usage += ["[OPTIONS]"] * (len(needed) < len(command.params))
        text, _, example = inspect.cleandoc(str(command.help)).partition("Example: ")
        yield f"## pinklqr {name}"
        yield code(" ".join(["pinklqr", name, *usage]))
        yield from prose(text)
        if command.params:
            yield table(("argument or flag", "meaning"), map(flag, command.params))
        if example:
            yield code(example, "sh")


# Study files


def as_yaml(value: Any) -> str:
    return "`" + re.sub(r'"|(?<=\d)\.0\b', "", json.dumps(value, ensure_ascii=False)) + "`"


def row(model: Schema, key: str, prefix: str = "") -> list[str]:
    """A description may end in "Default: …", where the schema's own default does not say it."""
    field = model["properties"][key]
    meaning, _, default = map(inline, field["description"].partition(" Default: "))
    if key in model.get("required", ()):
        default = "required"
    elif not default and field["default"] not in (None, {}):
        default = as_yaml(field["default"])
    return [f"`{prefix}{key}`", meaning, default.removesuffix(".")]


def keys(model: Schema, without: Iterable[str] = ()) -> list[list[str]]:
    return [row(model, key) for key in model["properties"] if key not in without]


def key_table(rows: Iterable[Sequence[str]]) -> str:
    return table(("key", "meaning", "default"), rows)


def system_keys(models: Schema) -> Iterator[list[str]]:
    nested = {"continuous": "Continuous", "random": "Random", "mjcf": "Mjcf", "pd": "PD"}
    nested |= {"policy": "PolicyFile"}
    for key in models["System"]["properties"]:
        if key not in Shared.model_fields:
            yield row(models["System"], key)
        if model := models.get(nested.get(key, "")):
            yield from (row(model, inner, f"{key}.") for inner in model["properties"])


def experiment(name: str, summary: str, model: Schema) -> Blocks:
    section, common = SECTIONS[name](), [*Shared.model_fields, "systems"]
    yield f"### {name}"
    yield from prose(summary)
    notes = [f"It is {'on' if section.on_by_default else 'off'} by default."]
    notes += model["description"].split("\n\n")[1:]
    if (taken := [key for key in common if key in model["properties"]]) != common:
        notes.append(f"Of the shared keys it takes {f'only {ticked(taken)}' if taken else 'none'}.")
    yield inline(" ".join(notes))
    # These defaults depend on the noise, so the schema has none.
    defaults = {}
    if isinstance(section, NoiseSweep):
        defaults["`sweep`"] = as_yaml(section.but(noise=noise_keys()).with_defaults().sweep)
    if isinstance(section, SchemeComparison):
        defaults["`schemes`"] = "; ".join(section.but(noise=noise_keys()).default_schemes())
    if rows := keys(model, [*common, "enabled"]):
        yield key_table((key, meaning, defaults.get(key, given)) for key, meaning, given in rows)


def study_page() -> Blocks:
    top = Study.model_json_schema()
    models = top["$defs"]
    yield "# Study keys"
    yield from prose(top["description"])

    yield "## Top level"
    yield key_table(keys(top, [*Shared.model_fields, *SECTIONS, "figures"]))
    yield (
        "It also takes [the shared settings](#settings-at-any-level), [`figures`](#figures), and a "
        "section for each [experiment](#experiments)."
    )
    yield "## Systems"
    yield from prose(models["System"]["description"])
    yield key_table(system_keys(models))
    yield "## Settings at any level"
    yield from prose(sections(Shared)[""])
    yield key_table(row(top, key) for key in Shared.model_fields)

    yield "## Noise"
    kinds = {kind: models[noise.__name__] for kind, noise in KINDS.items()}
    yield table(
        ("`kind`", "noise", "keys"),
        (
            (
                f"`{kind}`",
                inline(model["description"]),
                ticked(k for k in MEANINGS if k in model["properties"]),
            )
            for kind, model in kinds.items()
        ),
    )
    yield key_table(row(models["InheritedNoise"], key) for key in MEANINGS)
    yield "## Guide"
    yield from prose(models["GuideKeys"]["description"])
    yield key_table(keys(models["GuideKeys"]))

    yield "## Files"
    yield from prose(models["MatrixFile"]["description"])
    yield key_table(keys(models["MatrixFile"]))
    yield "### Files of demonstrations"
    yield from prose(models["DemonstrationsFile"]["description"])
    yield key_table(keys(models["DemonstrationsFile"], models["MatrixFile"]["properties"]))
    yield "## Figures"
    yield from prose(models["Figures"]["description"])
    yield key_table(keys(models["Figures"]))

    yield "## Experiments"
    names = sorted(SECTIONS, key=lambda name: not SECTIONS[name].on_by_default)
    yield f"On by default: {links(name for name in names if SECTIONS[name].on_by_default)}."
    yield f"The others: {links(name for name in names if not SECTIONS[name].on_by_default)}."
    yield "Beside its own keys, each takes [the shared settings](#settings-at-any-level) and:"
    yield key_table(row(models["CostGrid"], key) for key in ("enabled", "systems"))
    yield "The default sweeps are those of colored noise, on a system without limits."
    for name in names:
        model = models[SECTIONS[name].__name__]
        yield from experiment(name, top["properties"][name]["description"], model)


def pages() -> dict[str, str]:
    made = {"python": python_page(), "commands": commands_page(), "study": study_page()}
    return {
        f"{name}.md": "\n\n".join([title, NOTICE, *blocks]) + "\n"
        for name, (title, *blocks) in made.items()
    }


if __name__ == "__main__":
    for name, text in pages().items():
        Path(__file__).with_name(name).write_text(text, encoding="utf-8", newline="\n")
