"""Holds the manual's tables and links to the code."""

import argparse
import inspect
import re
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from accel_ros import NdtMatcher, Pipeline, Runtime
from accel_ros.cli import COMMANDS
from accel_ros.formats import cloud as cloud_files
from accel_ros.stages import cloud as filters

ROOT = Path(__file__).parents[1]
API = (ROOT / "docs/api.md").read_text()
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def rows(heading):
    """The quoted words in each cell of the tables under a heading of the API page."""
    section = re.split(r"\n#+ ", API.split(f"# {heading}\n")[1])[0]
    cells = (line.split("|")[1:-1] for line in section.splitlines() if line.startswith("| `"))
    return [[re.findall(r"`([^`]+)`", cell) for cell in row] for row in cells]


def test_the_listed_names_exist_and_no_others_are_exported():
    for (name,), listed, _ in rows("Python"):
        module = import_module(name)
        assert all(hasattr(module, each) or find_spec(f"{name}.{each}") for each in listed), name
        assert set(getattr(module, "__all__", listed)) == set(listed), name


def test_the_listed_members_take_the_listed_arguments(cpu):
    pipeline, array = Pipeline.of([{"op": "box"}]), cpu.zeros((2, 2), np.uint8)
    owners = {"Pipeline": Pipeline, "pipeline": pipeline, "compiled": pipeline.compile(cpu), "runtime": cpu}
    owners |= {"array": array, "image": array.as_image(), "kernel": cpu.kernel("accel_ros/interpret_wide")}
    owners |= {name: getattr(filters, name) for name in filters.__all__}
    owners |= {"read": cloud_files.read, "read_points": cloud_files.read_points}
    owners |= {"cloud": filters.DeviceCloud, "NdtMatcher": object.__new__(NdtMatcher)}
    uses = [use for row in rows("Runtime") + rows("Pipelines") + rows("Clouds") for use in row[0]]
    assert set(inspect.signature(Runtime).parameters) <= set(uses)
    for use in uses:
        owner, member, arguments = re.fullmatch(r"(\w+)\.?(\w*)\(?(.*?)\)?", use).groups()
        if owner in owners:
            found = getattr(owners[owner], member) if member else owners[owner]
            listed = re.findall(r"(?:^|, )\*?(\w+)", arguments)
            assert not listed or list(inspect.signature(found).parameters)[: len(listed)] == listed, use


def test_every_command_is_listed():
    assert {name for row in rows("Commands") for name in row[0] if name[0] != "-"} == set(COMMANDS)


@pytest.mark.parametrize("command", COMMANDS)
def test_the_manual_names_every_option(command):
    import_module(f"accel_ros.cli.{command}").add_arguments(parser := argparse.ArgumentParser(add_help=False))
    option = re.compile(r"--[a-z-]+")
    named = {word for page in PAGES for word in option.findall(page.read_text())}
    assert set(option.findall(parser.format_help())) <= named


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
    assert page.name == "README.md" or str(page.relative_to(ROOT)) in PAGES[0].read_text()


def test_the_files_that_the_manual_names_exist():
    for page in PAGES:
        for path in re.findall(r"`((?:accel_ros|examples|test)/[\w/]+/\w+\.\w+)`", page.read_text()):
            assert (ROOT / path).exists(), f"{page.name}: {path}"
