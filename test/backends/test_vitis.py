"""v++ cannot be redistributed, so these hold the commands that we issue to AMD's documented ones."""

import re
import shutil

import pytest
from workspaces import FILLS_14, Workspace, write

# Each stand-in notes its arguments, and makes the file that the real tool would.
TOOL = """#!/bin/sh
[ "$1" = --version ] && exec echo v++ v2024.1
echo "${0##*/} $*" >> "${0%/*}/../commands"
while [ $# -gt 0 ]; do
    case $1 in
        --output | -o) echo made > "$2" ;;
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
