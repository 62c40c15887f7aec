"""What programs and robots hold from release 7f984e0. The fixtures were made with that release.

Its container graph is run by nodes/test_container_graph.py, and its pipeline by pipeline/test_pipeline.py.
"""

import inspect
import json
import shutil
from dataclasses import replace
from functools import reduce
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from accel_ros import Pipeline
from accel_ros.declarations.firmware import Limits
from accel_ros.declarations.source import expand
from accel_ros.deployment import prefix
from accel_ros.geometry.encoding import Format
from accel_ros.pipeline.codegen.group import Tile
from accel_ros.pipeline.fusion import planner, tuning
from accel_ros.pipeline.language.trace import trace
from accel_ros.runtime import plan_file
from accel_ros.runtime.executor import Executor
from accel_ros.workspace import index

FIXTURES = Path(__file__).with_name("fixtures")
PUBLIC = json.loads((FIXTURES / "public-names-1.json").read_text())


def test_every_public_name_imports_and_takes_its_arguments_in_their_order():
    for name, arguments in PUBLIC.items():
        module, _, members = name.partition(":")
        found = reduce(getattr, members.split("."), import_module(module))
        if arguments:
            parameters = inspect.signature(found).parameters
            assert set(arguments) <= set(parameters), name
            ordered = [p.name for p in parameters.values() if p.kind is p.POSITIONAL_OR_KEYWORD]
            ordered = [each for each in ordered if each != "self"]
            kept = [each for each in arguments if each in ordered]
            assert ordered[: len(kept)] == kept, name


def test_an_installed_prefix_opens_with_its_manifest_firmware_pipeline_and_artefact(
    cpu, tmp_path, monkeypatch
):
    shutil.copytree(FIXTURES / "prefix_1", tmp_path, dirs_exist_ok=True)
    shutil.copytree(FIXTURES / "package_1", tmp_path / "share/stored", dirs_exist_ok=True)
    monkeypatch.setenv("AMENT_PREFIX_PATH", str(tmp_path))
    (artefact,) = index.artefacts("stored/fill")
    assert artefact.read() and artefact.record.matches(index.kernel("stored/fill"))
    assert any(firmware.path.is_relative_to(tmp_path) for firmware in index.firmware().values())
    (name,) = index.package("stored").pipelines
    assert (Pipeline.load(name).compile(cpu)(np.full((8, 8), 7, np.uint8)) == 7).all()


def test_a_bundle_installs_with_its_artefact(tmp_path, monkeypatch):
    prefix.install(FIXTURES / "bundle-1.tar.gz", tmp_path, for_image=True)
    (record,) = tmp_path.glob("releases/*/share/stored/artefacts/*/*.record.json")
    monkeypatch.setenv("AMENT_PREFIX_PATH", str(record.parents[4]))
    (artefact,) = index.artefacts("stored/answer")
    assert artefact.read() and artefact.record.matches(index.kernel("stored/answer"))


def test_a_plan_of_format_1_runs(cpu):
    """Plans came after that release. The generated source is for another processor, so it is left out."""
    plan = plan_file.read(FIXTURES / "plan-1.json")
    generic = replace(plan, steps=tuple(replace(step, source=None) for step in plan.steps))
    image = np.arange(32, dtype=np.uint8).reshape(4, 8)
    result = Executor(generic, {None: cpu})([cpu.upload(image)])["flip"]
    np.testing.assert_array_equal(result.download(), image[::-1])


def test_a_stored_tuning_is_still_found(tmp_path, monkeypatch):
    monkeypatch.setenv("ACCEL_ROS_CACHE", str(tmp_path))
    (tmp_path / "tuning").mkdir()
    shutil.copy(FIXTURES / "tuning-1.json", tmp_path / "tuning/9eb1e81606afcc80714cd43b1a200433.json")
    graph = Pipeline.load(FIXTURES / "pipeline-1.yaml").graph
    group = planner.plan(trace(graph, [Format.image(640, 480, "rgb8")], None), {None: Limits("cpu")})[0]
    assert tuning.stored(SimpleNamespace(fingerprint="0123456789abcdef", compute_units=2), group) != Tile()


@pytest.mark.parametrize(
    ("name", "digest"),
    [
        ("interpret", "74f930eeec6928f7a53cf39730899fbda21699cb98c718a95b66cb3075f6906a"),
        ("interpret_wide", "61d42b20417914f0811d839bfa06bf3de1e69d9a77af1281dd0337eb8b69deda"),
    ],
)
def test_a_bundles_generic_kernel_is_not_stale(name, digest):
    """Under `strict`, every image pipeline of an installed bundle can fall back on it."""
    assert expand(index.kernel(f"accel_ros/{name}")).digest == digest
