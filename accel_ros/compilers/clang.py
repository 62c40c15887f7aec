"""clang as an OpenCL C compiler."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from accel_ros.compilers import llvm_ir
from accel_ros.compilers.tools import run, tool
from accel_ros.declarations.signature import Entry
from accel_ros.errors import CompileError

VERSIONS = (15, 16, 17, 18, 19, 20, 21, 14)  # the one that we test first
SPIR = ("-target", "spir64")
UNOPTIMISED_IR = ("-emit-llvm", "-Xclang", "-disable-llvm-passes")


@dataclass(frozen=True)
class Clang:
    program: str

    @staticmethod
    @cache
    def installed() -> Clang:
        return Clang(tool([*(f"clang-{version}" for version in VERSIONS), "clang"], "clang-15"))

    @cached_property
    def version(self) -> str:
        return run(self.program, "-dumpversion").strip()

    @property
    def major(self) -> int:
        return int(self.version.partition(".")[0])

    def sibling(self, name: str, package: str) -> str:
        """An LLVM tool of this clang's version: another cannot read its bitcode."""
        beside = Path(self.program).resolve().with_name(name)
        return tool([f"{name}-{self.major}", str(beside), name], f"{package}-{self.major}")

    def compile_to(self, output: Path, source: Path, options: Sequence[str], *flags: object) -> Path:
        """`options` are the kernel's, and `flags` say what to make."""
        quiet = ("-fno-color-diagnostics", "-fno-crash-diagnostics")
        command = (self.program, *_as_drivers_do(options), *quiet, *flags, *options)
        run(*command, source.name, "-o", output, cwd=source.parent)
        if not output.is_file():
            raise CompileError(f"clang reported success, but left no {output.name}")
        return output

    def entries(self, source: str, options: Sequence[str], *target: object) -> tuple[Entry, ...]:
        """The kernels' signatures, as they are for the target that those flags name."""
        flags = ("-S", *UNOPTIMISED_IR, *llvm_ir.SIGNATURE_OPTIONS, *(target or SPIR))
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "kernel.cl")
            path.write_text(source, encoding="utf-8")
            module = self.compile_to(path.with_suffix(".ll"), path, options, *flags)
            return llvm_ir.entries(module.read_text(errors="replace"))


def _as_drivers_do(options: Sequence[str]) -> list[str]:
    """What a driver's compiler does, and clang by itself does not."""
    standards = re.findall(r"-cl-std=CL(\d)\.(\d)", " ".join(options), re.IGNORECASE)
    major, minor = max([("1", "2"), *standards])
    return [
        *("-x", "cl", "-cl-std=CL1.2"),
        f"-D__OPENCL_VERSION__={major}{minor}0",
        "-fgnu89-inline",  # in C99, a plain `inline` function has no definition that a call can reach
        # Older compilers only warn of these, so kernels in use have them.
        *("-Wno-error=int-conversion", "-Wno-error=implicit-int"),
    ]
