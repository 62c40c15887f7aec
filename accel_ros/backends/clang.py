"""clang as an OpenCL C compiler, for the backends that need no device."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from accel_ros.backends import UnavailableError, run, tool
from accel_ros.declarations.signature import Argument, Entry
from accel_ros.errors import CompileError

VERSIONS = (15, 16, 17, 18, 19, 20, 21, 14)  # the one that we test first
_SPACES = {"0": "private", "1": "global", "2": "constant", "3": "local"}


@cache
def program() -> str:
    return tool([*(f"clang-{version}" for version in VERSIONS), "clang"], "clang-15")


@cache
def version() -> str:
    return run(program(), "-dumpversion").strip()


def sibling(name: str, package: str) -> str:
    """An LLVM tool of clang's version: another cannot read its bitcode."""
    major = version().partition(".")[0]
    return tool([f"{name}-{major}", name], f"{package}-{major}")


def library(patterns: Sequence[str], package: str) -> Path:
    """The first file that one of the absolute glob patterns finds."""
    for pattern in patterns:
        for path in sorted(Path("/").glob(pattern.lstrip("/"))):
            return path
    raise UnavailableError(f"{patterns[0]} is missing. Install {package}.")


def compile_to(output: Path, source: Path, options: Sequence[str], *arguments: object) -> Path:
    common = ("-x", "cl", "-cl-std=CL1.2", "-fno-color-diagnostics", "-fno-crash-diagnostics")
    run(program(), *common, *arguments, *options, source.name, "-o", output, cwd=source.parent)
    if not output.is_file():
        raise CompileError(f"clang reported success, but left no {output.name}")
    return output


def entries(source: str, options: Sequence[str], *arguments: object) -> tuple[Entry, ...]:
    """The kernels' signatures, from the metadata that a driver would report them from."""
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "kernel.cl")).write_text(source, encoding="utf-8")
        flags = ("-S", "-emit-llvm", "-cl-kernel-arg-info", "-Xclang", "-disable-llvm-passes")
        target = arguments or ("-target", "spir64")
        module = compile_to(path.with_suffix(".ll"), path, options, *flags, *target).read_text(
            errors="replace"
        )
    nodes = dict(re.findall(r"^!(\d+) = !\{(.*)\}$", module, re.MULTILINE))
    found = []
    for name, tail in re.findall(r"^define [^@]*_kernel [^@]*@(\w+)(\(.*)$", module, re.MULTILINE):
        values = {
            key: [text or number for text, number in re.findall(r'!"([^"]*)"|i32 (\d+)', nodes.get(node, ""))]
            for key, node in re.findall(r"!(\w+) !(\d+)", tail)
        }
        columns = (values.get(f"kernel_arg_{key}", []) for key in ("name", "type", "addr_space"))
        declared = tuple(Argument(n, kind, _SPACES[space]) for n, kind, space in zip(*columns, strict=True))
        found.append(Entry(name, declared, tuple(map(int, values.get("reqd_work_group_size", []))) or None))
    return tuple(found)
