"""Stereo matching. Importing this registers the `disparity` stage."""

from accel_ros.stages.depth.stereo import disparity  # noqa: F401
