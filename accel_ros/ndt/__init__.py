"""Scan matching by the normal distributions transform."""

from accel_ros.ndt.matcher import NdtMatcher
from accel_ros.ndt.verdict import Alignment

__all__ = ["Alignment", "NdtMatcher"]
