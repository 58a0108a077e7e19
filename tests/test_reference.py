"""The pages in docs/reference, and the descriptions from which they are made."""

import inspect
import re
from runpy import run_path
from types import SimpleNamespace

from helpers import ROOT

import pinklqr as pl
from pinklqr.cli.main import parser
from pinklqr.experiments._study import Study

FOLDER = ROOT / "docs/reference"
generator = SimpleNamespace(**run_path(str(FOLDER / "generate.py")))
SCHEMA = Study.model_json_schema()
MODELS = {"Study": SCHEMA} | SCHEMA["$defs"]


def test_the_committed_pages_are_up_to_date():
    pages = {page.name: page.read_text("utf-8") for page in FOLDER.glob("*.md")}
    made = generator.pages()
    stale = sorted(name for name in pages | made if pages.get(name) != made.get(name))
    assert not stale, "Run `make reference`."


def test_every_public_name_has_one_heading_and_its_own_docstring():
    headings = re.findall(r"^### (.*)", (FOLDER / "python.md").read_text("utf-8"), re.M)
    assert sorted(headings) == sorted(pl.__all__)
    for name in pl.__all__:
        text = getattr(pl, name).__doc__
        assert text, name
        assert not text.startswith(f"{name}("), name  # what a dataclass gets without one


def members(name):
    parts = generator.sections(getattr(pl, name))
    entries = generator.entries(parts.get("Attributes", "") + parts.get("Methods", ""))
    return [key for keys, _, _ in entries for key in keys.split(", ")]


def test_the_members_that_docstrings_list_exist():
    task = pl.GymTask("Pendulum-v1", s0_cov=1e-4)  # its attributes are on no class
    for name in filter(members, pl.__all__):
        model = getattr(pl, name)
        known = dir(task if model is pl.GymTask else model)
        assert set(members(name)) <= {*known, *getattr(model, "__dataclass_fields__", ())}, name
        for method in generator.sections(model).get("Methods", "").split():
            assert inspect.getdoc(getattr(model, method)), method


def test_every_command_and_flag_is_described():
    commands = [parser(), *parser().commands.values()]
    parts = [part for command in commands for part in (command, *command.params)]
    assert [part.name for part in parts if not part.help] == []


def test_every_key_is_described():
    keys = {f"{n}.{k}": v for n, model in MODELS.items() for k, v in model["properties"].items()}
    assert [key for key, field in keys.items() if not field.get("description")] == []


def test_every_key_is_on_the_page():
    page = (FOLDER / "study.md").read_text("utf-8")
    shown = set(re.findall(r"^\| `(?:\w+\.)?(\w+)` \|", page, re.M))
    shown |= {heading.lower() for heading in re.findall(r"^#+ (\w+)$", page, re.M)}
    assert "`{start, stop, num}`" in page
    shown |= {"start", "stop", "num"}
    assert {key for model in MODELS.values() for key in model["properties"]} <= shown
