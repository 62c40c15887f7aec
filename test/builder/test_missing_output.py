import shutil
from dataclasses import replace

import pytest
from workspaces import FILLS_14, write, write_package

from accel_ros.builder.package import build, toolchains
from accel_ros.errors import CompileError
from accel_ros.workspace import index
from accel_ros.workspace.package import Package


def test_a_compiler_that_leaves_no_file_is_reported_at_the_kernels_line(tmp_path, need):
    need(shutil.which("llvm-spirv-15"), "llvm-spirv-15")
    ((firmware, targets),) = toolchains([index.firmware()["spirv"]]).items()
    write(tmp_path, {"sdk/bin/clang-15": '#!/bin/sh\n[ "$1" = -dumpversion ] && echo 15.0.6\nexit 0'})
    package = Package.at(write_package(tmp_path / "p", FILLS_14))
    with pytest.raises(CompileError, match=r"(?s)accel\.yaml:3: p/fill failed.*left no kernel\.bc"):
        build(package, tmp_path / "prefix", {replace(firmware, sdk=str(tmp_path / "sdk")): targets})
