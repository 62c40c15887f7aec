import hashlib
import logging
import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from scratch_packages import python
from workspaces import FILLS_14, LAUNCH, write, write_package

from accel_ros import AccelError, Runtime
from accel_ros.cli import build, main
from accel_ros.declarations import firmware
from accel_ros.errors import DeviceError, InputError
from accel_ros.runtime import loader
from accel_ros.runtime.devices import select
from accel_ros.runtime.kernel import Program
from accel_ros.workspace import index

VENDOR = {
    "firmware.yaml": "{format: 1, name: board, backend: driver, devices: [no such device, cpu]}",
    "accel.yaml": "{format: 1, kernels: [{name: own, file: k.cl, implements: p/fill, only: board}]}",
    "k.cl": "kernel void own(global int *out) { out[get_global_id(0)] = 99; }",
}


@pytest.fixture(autouse=True)
def no_device_named(monkeypatch):
    monkeypatch.delenv("ACCEL_ROS_DEVICE", raising=False)


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    root = tmp_path_factory.mktemp("loader")
    python(
        "-m", "accel_ros.builder", write_package(root / "p", FILLS_14), root / "prefix", "--firmware", "cpu"
    )
    vendor = write_package(root / "v", VENDOR, 'manifest="accel.yaml" firmware="firmware.yaml"')
    arguments = (vendor, root / "vendor", "--firmware", vendor / "firmware.yaml")
    python("-m", "accel_ros.builder", *arguments, sourced=root / "prefix")
    return root


@pytest.fixture
def prefix(installed, tmp_path, monkeypatch, caplog):
    """A copy of the installation, in another place than it was built for."""
    monkeypatch.setenv("AMENT_PREFIX_PATH", str(tmp_path / "install"))
    caplog.set_level(logging.INFO)
    return shutil.copytree(installed / "prefix", tmp_path / "install")


def launch(**settings):
    runtime = Runtime("cpu", **settings)
    kernel, out = runtime.kernel("p/fill"), runtime.zeros(4, "i4")
    kernel(out, global_size=4)
    return out.download()[3], kernel.origin


def test_an_artefact_loads_from_a_moved_prefix_and_the_choice_is_logged(prefix, caplog):
    assert launch(strict=True) == (14, "artefact")
    assert "p/fill: loaded the cpu artefact" in caplog.text


def test_an_artefact_runs_with_no_linker_and_an_empty_cache(prefix, tmp_path):
    env = {"PATH": "", "ACCEL_ROS_CACHE": str(tmp_path / "cache")}
    assert python("-c", LAUNCH, "p/fill", sourced=prefix, env=env).stdout.split() == ["14", "artefact"]


@pytest.mark.parametrize(
    "damage", [lambda data: data[: len(data) // 2], lambda data: data.replace(b"fill", b"full")]
)
@pytest.mark.parametrize("file", ["path", "record_path"])
def test_a_damaged_artefact_never_reaches_the_driver(prefix, caplog, monkeypatch, damage, file):
    path = getattr(next(index.artefacts("p/fill")), file)
    path.write_bytes(damage(path.read_bytes()))
    assert launch() == (14, "source")
    assert f"{path} is damaged" in caplog.text
    monkeypatch.setattr(Program, "load", None)
    with pytest.raises(AccelError, match="`strict` forbids compiling"):
        launch(strict=True)


def test_an_edited_header_makes_the_artefact_stale(prefix, caplog):
    write(prefix, {"share/p/include/value.h": "#define VALUE 8"})
    assert launch() == (16, "source")
    assert "is stale" in caplog.text


def test_another_drivers_artefact_is_not_used(prefix):
    with pytest.raises(AccelError, match=r"its artefacts \(cpu\) are for another device or driver version"):
        Runtime(replace(select("cpu"), fingerprint="updated"), strict=True).kernel("p/fill")


def test_a_vendors_version_is_used_unless_another_firmware_is_selected(prefix, installed, tmp_path):
    shutil.copytree(installed / "vendor", prefix, dirs_exist_ok=True)
    assert launch() == (99, "artefact")
    firmware.select(index.firmware()["cpu"], tmp_path)
    assert launch() == (14, "artefact")
    firmware.select(index.firmware()["board"], tmp_path)
    assert launch() == (99, "artefact")
    assert select().type == "cpu"
    for folder in prefix.glob("share/*/artefacts"):
        shutil.rmtree(folder)
    assert launch() == (99, "source")


def test_a_stale_artefact_that_is_passed_over_for_another_is_reported(prefix, installed, caplog):
    shutil.copytree(installed / "vendor", prefix, dirs_exist_ok=True)
    write(prefix, {"share/v/k.cl": VENDOR["k.cl"].replace("99", "98")})
    assert launch() == (14, "artefact")
    assert "is stale" in caplog.text


def test_the_selected_firmware_picks_the_device(monkeypatch):
    monkeypatch.setenv("ACCEL_ROS_FIRMWARE", "kv260")
    with pytest.raises(DeviceError, match='no device matches "Xilinx"'):
        select()
    monkeypatch.setenv("ACCEL_ROS_DEVICE", "cpu")
    assert select().type == "cpu"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("p/fil", 'did you mean "p/fill"'),
        ("q/fill", "source install/setup.bash"),
        ("fill", 'named "package/name"'),
    ],
)
def test_an_unknown_kernel_is_explained(prefix, cpu, name, message):
    with pytest.raises(InputError, match=message):
        cpu.kernel(name)


def test_artefacts_of_a_read_only_prefix_go_to_the_cache_and_are_found_there(prefix, tmp_path, monkeypatch):
    shutil.rmtree(prefix / "share/p/artefacts")
    monkeypatch.setenv("ACCEL_ROS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(os, "access", lambda path, _: not Path(path).is_relative_to(prefix))  # root may write
    monkeypatch.setattr(build, "report_progress", lambda: None)
    assert main(["build", "p", "--firmware", "cpu"]) == 0
    assert not (prefix / "share/p/artefacts").exists()
    assert launch(strict=True) == (14, "artefact")


def test_defines_make_a_variant_that_is_kept(prefix):
    runtime = Runtime("cpu")
    variant = runtime.kernel("p/fill", defines={"SCALE": 3})
    out = runtime.zeros(4, "i4")
    variant(out, global_size=4)
    assert (out.download()[3], variant.origin) == (21, "source")
    assert runtime.kernel("p/fill", defines={"SCALE": "3"}) is variant
    assert runtime.kernel("p/fill").origin == "artefact"
    with pytest.raises(InputError, match="a macro's name and one line"):
        runtime.kernel("p/fill", defines={"2 SCALE": 3})


def test_an_fpga_loads_its_one_binary_once_and_refuses_another(prefix):
    runtime = Runtime("cpu")
    built = next(index.artefacts("p/fill"))
    record = replace(built.record, target=replace(built.record.target, holds_one_binary=True))
    first, second = (loader._program(runtime, name, replace(built, record=record)) for name in ("p/a", "p/b"))
    assert first.handle is second.handle and second.name == "p/b"
    built.path.write_bytes(b"another")
    record = replace(record, sha256=hashlib.sha256(b"another").hexdigest())
    with pytest.raises(AccelError, match="p/c is in another xclbin than p/a"):
        loader._program(runtime, "p/c", replace(built, record=record))
