"""v++ cannot be redistributed, so these hold the commands that we issue to AMD's documented ones."""

import re
import shutil
import zipfile

import pytest
from scratch_packages import python
from workspaces import FILLS_14, Workspace, write, write_package

from accel_ros.workspace import index

# Each stand-in notes its arguments, and makes the file that the real tool would.
TOOL = """#!/bin/sh
[ "$1" = --version ] && exec echo v++ v${RELEASE:-2024.1}
echo "${0##*/} $*" >> "${0%/*}/../commands"
while [ $# -gt 0 ]; do
    case $1 in
        --output | -o) cp "${0%/*}/../${2##*/}" "$2" 2> /dev/null || echo made > "$2" ;;
        --package.out_dir) mkdir "$2" && echo made > "$2/BOOT.BIN" ;;
        -image) echo made > kernel.bit.bin ;;
    esac
    shift
done
"""


@pytest.fixture
def build(tmp_path, need):
    need(shutil.which("cmake"), "cmake")
    sdk = write(tmp_path / "Vitis", {f"bin/{name}": TOOL for name in ("v++", "xclbinutil", "bootgen", "dtc")})
    workspace = Workspace(tmp_path / "ws")

    def run(files, **settings):
        workspace.add("p", files, **settings)
        output = workspace.colcon("build", "--mixin", "kv260", XILINX_VITIS=str(sdk))
        commands = re.sub(r"/\S*/", "", (sdk / "commands").read_text()).splitlines()
        installed = workspace.root / "install/p/share/p/artefacts/kv260"
        return (
            output,
            commands,
            {str(path.relative_to(installed)) for path in installed.rglob("*.*") if path.is_file()},
        )

    return run


def test_an_opencl_kernel_is_compiled_and_linked_for_hardware(build):
    _, commands, installed = build(FILLS_14, cmake="")
    assert commands == [
        "v++ --compile --target hw --platform kv260_custom --kernel fill kernel.cl --output fill.xo",
        "v++ --link --target hw --platform kv260_custom fill.xo --output linked.xclbin",
        "xclbinutil --info --input linked.xclbin",
    ]
    assert installed == {"fill.hw.xclbin", "fill.hw.record.json"}


def test_the_cmake_keywords_reach_the_command_line(build):
    files = {"src/vadd.cpp": "#include <ap_int.h>", "src/kv260.cfg": "platform=own", "src/vadd.dtsi": ""}
    declaration = """message("vitis: ${ROS_VITIS}")
        vitis_acceleration_kernel(NAME vadd FILE src/vadd.cpp CONFIG src/kv260.cfg DTSI src/vadd.dtsi
            CLOCK 100000000:vadd INCLUDE include TYPE sw_emu hw_emu hw LINK PACKAGE)"""
    output, commands, installed = build(files, exports="", cmake=declaration)
    assert "vitis: TRUE" in output
    for mode in ("sw_emu", "hw_emu", "hw"):
        common = f"--target {mode} --config kv260.cfg"
        assert [command for command in commands if f"{mode} " in command] == [
            f"v++ --compile {common} --kernel vadd --hls.clock 100000000:vadd "
            "-Iinclude vadd.cpp --output vadd.xo",
            f"v++ --link {common} --clock.defaultFreqHz 100000000 vadd.xo --output linked.xclbin",
            f"v++ --package {common} --package.out_dir package --package.no_image "
            "linked.xclbin --output packaged.xclbin",
        ]
        assert {f"vadd.{mode}.xclbin", f"vadd.{mode}/package/BOOT.BIN"} <= installed
    assert {"vadd.hw/kernel.bit.bin", "vadd.hw/kernel.dtbo", "vadd.hw/shell.json"} <= installed


def build_without_colcon(tmp_path, files, status=0, **env):
    """The finished builder, and the objects of each link that it ran."""
    sdk = write(tmp_path / "Vitis", {"bin/v++": TOOL, "bin/xclbinutil": TOOL, "commands": ""})
    source = write_package(tmp_path / "p", files)
    words = ("-m", "accel_ros.builder", source, tmp_path / "prefix", "--firmware", "kv260")
    done = python(*words, status=status, env={"XILINX_VITIS": str(sdk), **env})
    links = [line for line in (sdk / "commands").read_text().splitlines() if "--link" in line]
    return done, sorted(re.findall(r"(\w+)\.xo", line) for line in links)


def test_a_packages_kernels_share_one_xclbin_but_for_variants_of_one_function(tmp_path):
    files = {
        "accel.yaml": """
            format: 1
            kernels:
              - {name: a, file: a.cl}
              - {name: b, file: b.cpp}
              - {name: wide_a, file: a.cl, entry: a, defines: {WIDE: 1}}
        """,
        "a.cl": "kernel void a(global int *x) {}",
        "b.cpp": "",
    }
    assert build_without_colcon(tmp_path, files)[1] == [["a"], ["a", "b"]]
    assert build_without_colcon(tmp_path, files | {"b.cpp": "int b;"})[1] == [["a", "b"]]
    build_without_colcon(tmp_path, files | {"accel.yaml": "{format: 1, kernels: [{name: a, file: a.cl}]}"})
    assert [path.name for path in (tmp_path / "prefix/lib/p").iterdir()] == ["a.xclbin"]


def test_a_package_for_ament_vitis_builds_unchanged(build, tmp_path):
    xml = """<package format="3"><name>p</name><version>0.0.0</version><description>-</description>
        <maintainer email="nobody@example.org">nobody</maintainer><license>Apache-2.0</license>
        <buildtool_depend>ament_vitis</buildtool_depend>
        <export><build_type>ament_cmake</build_type></export></package>"""
    cmake = """
        cmake_minimum_required(VERSION 3.5)
        project(p NONE)
        find_package(ament_cmake REQUIRED)
        find_package(ament_vitis)
        if(DEFINED ROS_VITIS)
          vitis_hls_generate_tcl(PROJECT study SRC a.cpp TESTBENCH b.cpp TOPFUNCTION a CLOCK 4 10 SYNTHESIS)
          vitis_acceleration_kernel(NAME a FILE a.cpp CONFIG one.cfg CLOCK 100:a TYPE hw)
          vitis_acceleration_kernel(NAME b FILE b.cpp CONFIG one.cfg TYPE hw)
          vitis_link_kernel(OUTPUT both KERNELS a b CONFIG both.cfg DTSI both.dtsi)
        endif()
        ament_package()
    """
    files = {"package.xml": xml, "CMakeLists.txt": cmake, "one.cfg": "platform=x", "both.cfg": "platform=x"}
    _, commands, _ = build(files | dict.fromkeys(["a.cpp", "b.cpp", "both.dtsi"], ""), cmake="")
    assert commands[:3] == [
        "v++ --compile --target hw --config one.cfg --kernel a --hls.clock 100:a a.cpp --output a.xo",
        "v++ --compile --target hw --config one.cfg --kernel b b.cpp --output b.xo",
        "v++ --link --target hw --config both.cfg a.xo b.xo --output linked.xclbin",
    ]
    for name in ("both.xclbin", "both.bit.bin", "both.dtbo"):
        assert (tmp_path / "ws/install/p/lib/p" / name).read_text() == "made\n"
    script = (tmp_path / "ws/build/p/study.tcl").read_text()
    assert re.findall(r"create_clock -period (\d+)\ncsim_design\ncsynth_design", script) == ["4", "10"]


def test_ros_vitis_is_not_defined_for_other_firmware(tmp_path, need):
    need(shutil.which("cmake"), "cmake")
    workspace = Workspace(tmp_path)
    source = workspace.add("p", {}, exports="", cmake="if(DEFINED ROS_VITIS)\nmessage(FATAL_ERROR)\nendif()")
    settings = (f"-Daccel_ros_DIR={index.own_share()}/cmake", "-DACCEL_ROS_FIRMWARE=nvidia")
    assert "Generating done" in workspace.run("cmake", "-S", source, "-B", "build", *settings, sourced=False)


def build_cpp(tmp_path, target, status, **env):
    kernel = f"{{name: k, file: k.cpp, firmware: {{vitis: {{targets: {target}}}}}}}"
    files = {"accel.yaml": f"{{format: 1, kernels: [{kernel}]}}", "k.cpp": ""}
    return build_without_colcon(tmp_path, files, status, **env)[0]


def test_a_cpp_kernels_signature_comes_from_its_object_file(tmp_path):
    xml = """<root><kernel name="k"><args>
        <arg name="n" addressQualifier="0" id="1" hostSize="0x4" type="uint32_t"/>
        <arg name="in" addressQualifier="1" id="0" hostSize="0x8" type="unsigned int*"/>
        <arg name="gain" addressQualifier="0" id="2" hostSize="0x10" type="ap_uint&lt;128>"/>
        <arg name="pipe" addressQualifier="4" id="" hostSize="0x4" type=""/>
    </args></kernel></root>"""
    (tmp_path / "Vitis").mkdir()
    with zipfile.ZipFile(tmp_path / "Vitis/k.xo", "w") as archive:
        archive.writestr("k/kernel.xml", xml)
    build_cpp(tmp_path, "hw", 0)
    (artefact,) = index.artefacts("p/k", [tmp_path / "prefix"])
    listed = [
        (one.name, one.space, one.element.name, one.element.size)
        for one in artefact.record.entries[0].arguments
    ]
    assert listed == [
        ("in", "global", "uint", 4),
        ("n", "private", "uint", 4),
        ("gain", "private", "struct", 16),
    ]


def test_sw_emu_is_refused_where_vitis_has_dropped_it(tmp_path):
    assert "Vitis 2025.1 has no sw_emu" in build_cpp(tmp_path, "sw_emu", 1, RELEASE="2025.1").stderr
    build_cpp(tmp_path, "hw_emu", 0, RELEASE="2025.1")
