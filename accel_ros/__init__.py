"""Hardware acceleration for ROS 2.

The exports load on first use, so that importing the package costs colcon nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from accel_ros.errors import AccelError as AccelError
    from accel_ros.ndt import NdtMatcher as NdtMatcher
    from accel_ros.pipeline import Pipeline as Pipeline
    from accel_ros.runtime import Runtime as Runtime

_HOMES = {"AccelError": "errors", "NdtMatcher": "ndt", "Pipeline": "pipeline", "Runtime": "runtime"}
__all__ = ["AccelError", "NdtMatcher", "Pipeline", "Runtime"]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
