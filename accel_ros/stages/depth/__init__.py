"""The stages for depth and stereo images. Importing this registers them."""

from accel_ros.stages.depth import projection  # noqa: F401
