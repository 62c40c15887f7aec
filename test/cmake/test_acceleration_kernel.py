import shutil
from pathlib import Path

import pyopencl
import pytest
from workspaces import FILLS_14, Workspace, write

from accel_ros.declarations import manifest
from accel_ros.workspace import index
from accel_ros.workspace.package import GENERATED

SOURCES = {name: text for name, text in FILLS_14.items() if name != "accel.yaml"}
DECLARATION = "acceleration_kernel(NAME fill FILE kernels/fill.cl INCLUDE include DEFINES SCALE=2)"


@pytest.fixture
def workspace(tmp_path, need):
    need(shutil.which("cmake"), "cmake")
    return Workspace(tmp_path / "my workspace")


def test_it_gives_the_artefact_that_a_manifest_gives_and_tracks_its_inputs(workspace):
    workspace.add("by_manifest", cmake="")
    source = workspace.add("by_cmake", SOURCES, exports="", cmake=DECLARATION)
    build = ("build", "--accel-firmware", "spirv")
    workspace.colcon(*build)
    first, second = (artefacts[0]["sha256"] for artefacts in workspace.artefacts().values())
    assert first == second
    write(source, {"include/value.h": "#define VALUE 8"})
    assert "by_cmake/fill: built" in workspace.colcon(*build)
    workspace.add("by_cmake", SOURCES, exports="", cmake="")
    workspace.colcon(*build)
    assert list(workspace.artefacts()) == ["by_manifest/fill"]
    assert not (workspace.root / "install/by_cmake/share/by_cmake/artefacts").exists()


def test_plain_cmake_builds_and_installs_with_headers_from_elsewhere(workspace, tmp_path):
    elsewhere = write(tmp_path / "other package", {"value.h": "#define VALUE 7"})
    source = workspace.add("p", SOURCES, exports="", cmake=DECLARATION.replace("include", f'"{elsewhere}"'))
    settings = (f"-Daccel_ros_DIR={index.own_share()}/cmake", "-DACCEL_ROS_FIRMWARE=cpu")
    workspace.run("cmake", "-S", source, "-B", "build", *settings, sourced=False)
    write(elsewhere, {"value.h": "#define VALUE 8"})
    assert "p/fill: built for cpu" in workspace.run("cmake", "--build", "build", sourced=False)
    workspace.run("cmake", "--install", "build", "--prefix", tmp_path / "prefix", sourced=False)
    shutil.rmtree(elsewhere)
    assert workspace.launch("p/fill", sourced=False, AMENT_PREFIX_PATH=str(tmp_path / "prefix")) == (
        16,
        "artefact",
    )


def test_defines_mean_what_they_do_to_a_compiler(workspace):
    source = workspace.add("p", SOURCES, exports="", cmake=DECLARATION.replace(")", " ON_ EMPTY= A='b')"))
    settings = f"-Daccel_ros_DIR={index.own_share()}/cmake"
    workspace.run("cmake", "-S", source, "-B", "build", settings, sourced=False)
    stage = workspace.root / "build/accel_ros_stage"
    (kernel,) = manifest.read(stage / GENERATED, "p", stage).kernels
    assert dict(kernel.defines) == {"SCALE": "2", "ON_": "1", "EMPTY": "", "A": "'b'"}


def test_the_cpp_example_runs_its_artefact(workspace, need):
    need(Path("/usr/include/CL/opencl.hpp").exists(), "opencl-clhpp-headers")
    workspace.add_example("vector_add_cpp")
    workspace.colcon("build", "--accel-firmware", "cpu")
    # PoCL's wheel is registered with pyopencl's loader alone.
    library = next(Path(pyopencl.__file__).parent.glob(".libs/libpocl*.so"), None)
    wheel = {"OCL_ICD_VENDORS": str(library)} if library else {}
    assert "are right" in workspace.run("install/vector_add_cpp/lib/vector_add_cpp/vadd", **wheel)
