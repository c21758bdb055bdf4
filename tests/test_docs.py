"""The manual's code runs, its links lead somewhere, and its references are complete."""

import inspect
import re
import runpy
from importlib import import_module
from pathlib import Path

import pytest

import neuromvica
from neuromvica.cli.commands import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "bids_examples/README.md", *sorted(ROOT.glob("docs/*.md"))]
TUTORIAL = ROOT / "docs/tutorial.md"
run_page = runpy.run_path(str(ROOT / "docs/run_examples.py"))["run_page"]
pytestmark = pytest.mark.filterwarnings("ignore::neuromvica.errors.FitWarning")


def prose(page):
    return re.sub("(?s)```.*?```", "", page.read_text("utf-8"))


def test_the_tutorial_recovers_the_sources_and_draws_its_own_pictures(tmp_path, capsys):
    run_page(TUTORIAL, tmp_path)
    printed = capsys.readouterr().out
    temporal, spatial = map(float, re.search(r"^mean +(\S+) +(\S+)", printed, re.M).groups())
    assert temporal >= 0.85 and spatial >= 0.75 and "not found" not in printed
    shown = re.findall(r"\]\(figures/(.+?)\)", prose(TUTORIAL))
    assert sorted(shown) == sorted(path.name for path in tmp_path.rglob("*.png"))


@pytest.mark.parametrize("page", [x for x in PAGES if x != TUTORIAL], ids=lambda page: page.name)
def test_the_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.setattr("neuromvica.report.page.render", lambda *_: "")  # the tutorial draws one
    run_page(page, tmp_path)


@pytest.mark.parametrize("block", ["sh\nneuromvica --absent", "sh\nls", "python\n1 / 0"])
def test_a_wrong_example_fails_unless_it_is_marked(block, tmp_path):
    (page := tmp_path / "page.md").write_text(f"```{block}\n```\n")
    with pytest.raises((RuntimeError, ZeroDivisionError)):
        run_page(page, tmp_path / "first")
    page.write_text(f"<!-- not run: wrong -->\n{page.read_text()}")
    run_page(page, tmp_path / "second")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall("^#+ (.+)", prose(target).lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", x).replace(" ", "-") for x in headings]


def test_the_readme_lists_every_page_and_pictures_are_small():
    assert [x for x in ROOT.glob("docs/*.md") if f"(docs/{x.name})" not in prose(PAGES[0])] == []
    assert max(path.stat().st_size for path in ROOT.glob("docs/figures/*")) < 150_000


def test_the_command_reference_has_every_option_and_no_other():
    commands = [app, *(app[name] for name in app if not name.startswith("-"))]
    arguments = [x for command in commands for x in command.assemble_argument_collection()]
    options = {name for x in arguments if x.show for name in x.names if name.startswith("--")}
    named = re.findall(r"--[a-z][\w-]+", prose(ROOT / "docs/command.md"))
    negatives = {f"--{start}-{name[2:]}" for name in options for start in ("no", "empty")}
    assert {*named} == options - negatives | {"--help", "--version"}


def test_the_python_reference_has_every_public_name():
    names = [*neuromvica.__all__, *vars(neuromvica.MultiViewICA), *vars(neuromvica.Views)]
    for module in ("errors", "metrics", "plotting", "simulate", "stats"):
        found = import_module(f"neuromvica.{module}")
        own = [name for name, x in vars(found).items() if inspect.getmodule(x) is found]
        names += getattr(found, "__all__", own)
    words = re.findall(r"\w+", " ".join(re.findall("`(.+?)`", prose(ROOT / "docs/python.md"))))
    assert [x for x in names if x not in words and not x.startswith(("_", "set_"))] == []
