"""The container's file: its stored sample, its parser and its schema."""

import json
import random
import re
from pathlib import Path

import jsonschema
import numpy as np
import yaml
from camera_rig import RGB, Camera, info_of
from cv2 import filter2D
from mutation import JUNK, mutated
from ros_rig import BEST_EFFORT, image_array
from sensor_msgs.msg import Image

from accel_ros.declarations import document
from accel_ros.errors import InputError
from accel_ros.nodes.container import read_component

ROOT = Path(__file__).parents[2]
STORED = ROOT / "test/fixtures/container-1.yaml"
SCHEMA = json.loads((ROOT / "schemas/container.schema.json").read_text())


def test_a_stored_graph_of_format_1_runs(rig):
    rig.start("container", nodes=STORED)
    results = rig.collect(Image, "/camera/image_filtered", BEST_EFFORT)
    result = Camera(rig, "/camera/image_raw").ask(results, RGB, "rgb8", info_of(d=[0.0] * 5))
    expected = filter2D(RGB, -1, np.array([[0, -1, 0], [-1, 5, -1], [0, -1, 0]]))
    np.testing.assert_array_equal(image_array(result), expected)


def test_the_schema_accepts_our_graphs_and_offers_every_node():
    jsonschema.Draft202012Validator.check_schema(SCHEMA)
    (documented,) = re.findall(r"# graph.yaml\n(.*?)```", (ROOT / "docs/nodes.md").read_text(), re.DOTALL)
    for text in (STORED.read_text(), documented, "[{type: resize}]"):
        jsonschema.validate(yaml.safe_load(text), SCHEMA)
    ours = {path.stem for path in (ROOT / "accel_ros/nodes").glob("[a-z]*.py")} - {"container", "tuned"}
    assert set(SCHEMA["$defs"]["node"]["properties"]["type"]["examples"]) == ours


def test_the_parser_and_the_schema_agree_on_any_slip():
    good, rng, refused = yaml.safe_load(STORED.read_text())["nodes"], random.Random(2), 0
    validator = jsonschema.Draft202012Validator(SCHEMA)
    for _ in range(400):
        text = json.dumps(data := mutated(good, rng, [*JUNK, [1, "a"], [], ".", "_image"]))
        try:
            for entry in document.parse(text, "graph.yaml").items():
                read_component(entry)
        except InputError as error:
            refused += 1
            assert str(error).startswith("graph.yaml:1: ")
            assert not validator.is_valid(data) or re.search("cannot load|does not name", str(error)), data
        else:  # the parser also takes a number where the schema asks for text
            assert validator.is_valid(data) or re.search(r": (-1|2\.5)", text), data
    assert 100 < refused < 400
