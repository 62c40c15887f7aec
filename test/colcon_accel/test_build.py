"""The real colcon, on workspaces whose path has a space."""

import json
import shutil
from pathlib import Path

import pytest
from workspaces import FILLS_14, MANIFEST, Workspace, write

OWN_DATA_FILES = '("share/p", ["accel.yaml"]), ("share/p/include", ["include/value.h"])'


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path / "my workspace")


def test_a_package_is_built_rebuilt_only_when_changed_and_survives_an_error(workspace):
    source = workspace.add("p", data_files=OWN_DATA_FILES)
    assert "p/fill: built for local" in workspace.colcon("build")
    assert "up to date" not in workspace.colcon("build")  # the builder did not even start
    write(source, {"kernels/value.h": "#define VALUE 8"})  # hides include/value.h
    workspace.colcon("build")
    write(source, {"kernels/value.h": "#define VALUE 9\n\nint broken = ;"})
    assert "kernels/value.h:3" in workspace.colcon("build", status=1)
    workspace.root = workspace.root.rename(workspace.root.with_name("moved"))
    assert workspace.launch("p/fill") == (16, "artefact")


def test_the_flags_work_in_a_merged_symlinked_parallel_build(workspace):
    source = workspace.add("p", data_files=OWN_DATA_FILES)
    workspace.add("q", cmake="")
    build = ("build", "--merge-install", "--symlink-install", "--parallel-workers", "2")
    workspace.colcon(*build, "--accel-skip")
    assert workspace.artefacts() == {"p/fill": [], "q/fill": []}
    workspace.colcon(*build, "--accel-firmware", "spirv", "nvidia")
    assert [one["firmware"] for one in workspace.artefacts()["q/fill"]] == ["nvidia", "spirv"]
    forced = workspace.colcon(*build, "--accel-firmware", "spirv", "--accel-force", "--packages-select", "q")
    assert "q: 1 built" in forced
    write(source, {"include/value.h": "#define VALUE 8"})
    assert {one["state"] for one in workspace.artefacts()["p/fill"]} == {"stale"}
    assert workspace.launch("p/fill") == (16, "source")


def test_with_no_driver_only_a_firmware_that_was_asked_for_fails(workspace, tmp_path):
    workspace.add("p", cmake="")
    hidden = {"OCL_ICD_VENDORS": str(tmp_path / "none.so"), "OCL_ICD_FILENAMES": ""}
    (warning,) = (line for line in workspace.colcon("build", **hidden).splitlines() if "warning" in line)
    assert "installing the kernels' source only" in warning
    assert "pocl-opencl-icd" in workspace.colcon("build", "--accel-firmware", "cpu", status=1, **hidden)
    doctor = workspace.run("accel-ros", "doctor", status=1, **hidden)
    assert "no OpenCL driver was found" in doctor
    assert "none.so, which does not exist. Unset it" in doctor
    assert workspace.artefacts() == {"p/fill": []}


def test_a_misspelt_firmware_stops_the_build_before_it_starts(workspace):
    workspace.add("p")
    output = workspace.colcon("build", "--accel-firmware", "nvida", status=1)
    assert 'unknown firmware "nvida" (did you mean "nvidia"?)' in output
    assert "Starting" not in output


def test_an_empty_workspace_builds_and_colcon_loads_nothing_heavy(workspace):
    imported = workspace.colcon("build", PYTHONPROFILEIMPORTTIME="1")
    assert "accel_ros" in imported
    assert not [name for name in ("numpy", "pyopencl", "accel_ros.model") if name in imported]
    assert workspace.artefacts() == {}


def test_the_vendor_example_adds_a_target_and_a_kernel(workspace):
    for name in ("vector_add", "acme_firmware"):
        workspace.add_example(name)
    listed = {one["name"]: one for one in json.loads(workspace.colcon("accel", "select", "acme", "--json"))}
    assert [name for name, one in listed.items() if one["selected"]] == ["acme"]
    assert listed["acme"]["available"]
    assert "Install AMD Vitis" in listed["kv260"]["reason"]
    workspace.colcon("build")
    shutil.rmtree(workspace.root / "src/acme_firmware")
    assert workspace.run("sh", "-c", "cd acceleration/firmware/select && ./program.sh board.cfg").endswith(
        "300\n"
    )
    assert "from artefact: 0 wrong" in workspace.run("install/vector_add/lib/vector_add/vadd")
    assert [one["firmware"] for one in workspace.artefacts()["acme_firmware/vadd"]] == ["acme"]
    workspace.colcon("test", "--return-code-on-test-failure", "--packages-select", "vector_add")
    assert 'failures="0"' in (workspace.root / "build/vector_add/accel_ros_check.xml").read_text()


BACKEND = """
from accel_ros.backends import Built, Target, clang

def targets(firmware):
    return [Target("chip", "1.0", devices=firmware.devices)]

def build(job, folder):
    return Built(job.write_source(folder), clang.entries(job.source, job.options))
"""


def test_a_vendors_backend_and_toolchain_are_built_first_and_named_by_a_mixin(workspace):
    description = "{format: 1, name: board, backend: zenith, devices: zenith, toolchain: cross.cmake}"
    files = {"firmware.yaml": description, "cross.cmake": "set(CROSSED yes)", "zenith.py": BACKEND}
    vendor = workspace.add("zenith", files, exports='firmware="firmware.yaml"')
    entry = 'py_modules=["zenith"], entry_points={"accel_ros.backends": ["zenith = zenith"]}, packages='
    write(vendor, {"setup.py": (vendor / "setup.py").read_text().replace("packages=", entry, 1)})
    workspace.add("app", cmake='message("crossed: ${CROSSED}, accelerated: ${ROS_ACCELERATION}")')
    assert "build that package first" in workspace.colcon("accel", "firmware")
    output = workspace.colcon(
        "build", "--mixin", "board", "--executor", "sequential", "--packages-up-to", "app"
    )
    assert "crossed: yes, accelerated: TRUE" in output
    (artefact,) = workspace.artefacts()["app/fill"]
    assert "#define VALUE 7" in Path(artefact["path"]).read_text()


def test_two_claimants_stop_the_build(workspace):
    for name in ("first", "second"):
        workspace.add(
            name, FILLS_14 | {"accel.yaml": MANIFEST.replace("{name", "{implements: p/k, only: cpu, name")}
        )
    assert "both implement p/k for the firmware cpu" in workspace.colcon("build", status=1)
