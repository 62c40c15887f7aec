"""Signatures for a backend whose own compiler does not tell them."""

from collections.abc import Sequence

from accel_ros.compilers.clang import Clang
from accel_ros.declarations.signature import Entry


def entries(source: str, options: Sequence[str], *arguments: object) -> tuple[Entry, ...]:
    """The kernels of OpenCL C `source`. `arguments` are clang's flags for a target; the default is SPIR."""
    return Clang.installed().entries(source, options, *arguments)
