"""Holds the schema for editors, and the manual's table of stages, to the stages that are registered."""

import inspect
import json
import re
import typing
from pathlib import Path

import jsonschema
import pytest
import yaml

from accel_ros import Pipeline
from accel_ros.declarations.document import wrap
from accel_ros.errors import InputError
from accel_ros.pipeline.language.graph import STEERING
from accel_ros.pipeline.language.stage import stages

ROOT = Path(__file__).parents[2]
MANUAL = "\n".join(page.read_text() for page in sorted(ROOT.glob("docs/*.md")))
SCHEMA = json.loads((ROOT / "schemas/pipeline.schema.json").read_text())
STAGE = SCHEMA["$defs"]["stage"]
RULES = {rule["if"]["properties"]["op"]["const"]: rule["then"] for rule in STAGE["allOf"]}
BUILT_IN = {name: s for name, s in stages().items() if s.function.__module__.startswith("accel_ros.")}
VALUES = [
    -1,
    0,
    1,
    2,
    3,
    7,
    31,
    32,
    64,
    65,
    32768,
    32769,
    0.5,
    "x",
    [3, 5],
    [1] * 5,
    [[1, 2]],
    [[1] * 32],
    {},
]


def accepts(option, value):
    return jsonschema.Draft202012Validator({**option, "$defs": SCHEMA["$defs"]}).is_valid(value)


def choices(option):
    return SCHEMA["$defs"].get(option.get("$ref", "").rpartition("/")[2], option).get("enum", [])


def test_the_schema_has_each_stage_with_its_options():
    jsonschema.Draft202012Validator.check_schema(SCHEMA)
    assert set(STAGE["properties"]) == {"op", *STEERING}
    assert set(STAGE["properties"]["op"]["anyOf"][0]["enum"]) == set(RULES) == set(BUILT_IN)
    for name, rule in RULES.items():
        options = BUILT_IN[name].options
        assert set(rule["properties"]) == set(options), name
        assert set(rule["propertyNames"]["enum"]) == {"op", *STEERING, *options}, name
        required = [key for key, option in options.items() if option.default is inspect.Parameter.empty]
        assert rule.get("required", []) == required, name


@pytest.mark.parametrize("name", BUILT_IN)
def test_the_schema_offers_the_choices_and_defaults_of_the_stage_and_only_values_that_it_reads(name):
    hints = typing.get_type_hints(BUILT_IN[name].function)
    for key, option in BUILT_IN[name].options.items():
        described = RULES[name]["properties"][key]
        if typing.get_origin(hints[key]) is typing.Literal:
            assert choices(described) == list(typing.get_args(hints[key])), key
        if option.default is not None and option.default is not inspect.Parameter.empty:
            assert option.read(wrap(described["default"])) == option.default, key
        if key != "model":  # which must be a file
            for value in (*choices(described), *(value for value in VALUES if accepts(described, value))):
                option.read(wrap(value))


def test_the_schema_accepts_our_pipelines_and_other_packages_stages():
    files = [path for folder in ("accel_ros", "config", "demo", "examples", "launch", "test/fixtures")
             for path in (ROOT / folder).rglob("*.yaml")]  # fmt: skip
    texts = [*(path.read_text() for path in files), *re.findall(r"```yaml\n(.*?)```", MANUAL, re.DOTALL)]
    texts = [text for text in texts if "\nstages:" in text]
    assert len(texts) >= 2
    for text in (*texts, "{format: 1, stages: [{op: edge_strength, gain: 0.5}]}"):
        jsonschema.Draft202012Validator(SCHEMA).validate(yaml.safe_load(text))


@pytest.mark.parametrize(
    "stage",
    [{"op": "box", "sise": 3}, {"op": "box", "size": 33}, {"op": "convert"}, {"op": "box", "tile": [1]}],
)
def test_the_schema_refuses_what_the_parser_refuses(stage):
    assert not accepts(SCHEMA, {"format": 1, "stages": [stage]})
    with pytest.raises(InputError):
        Pipeline.of([stage])


def test_the_manual_lists_each_stage_with_its_options():
    table = "\n".join(part.split("\n\n")[0] for part in MANUAL.split("| `op` | Options |")[1:])
    rows = dict(re.findall(r"^\| `(\w+)` \| (.*?) \|", table, re.MULTILINE))
    assert set(rows) == set(BUILT_IN)
    for name, cell in rows.items():
        assert set(re.findall(r"`(\w+)`", re.sub(r"\(.*?\)", "", cell))) == set(BUILT_IN[name].options), name
        allowed = {value for option in RULES[name]["properties"].values() for value in choices(option)}
        assert set(re.findall(r"`(\w+)`", "".join(re.findall(r"\(.*?\)", cell)))) <= allowed, name
