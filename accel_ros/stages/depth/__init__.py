"""The stages for depth and stereo images. Importing this registers them."""

from accel_ros.stages.depth import metric, projection, registration, stereo, time_of_flight  # noqa: F401
