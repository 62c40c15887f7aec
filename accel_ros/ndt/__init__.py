"""Scan matching by the normal distributions transform."""

from accel_ros.ndt.alignment import Alignment
from accel_ros.ndt.matcher import NdtMatcher

__all__ = ["Alignment", "NdtMatcher"]
