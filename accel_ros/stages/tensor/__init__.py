"""The stages that run a model, and those before and after it. Importing this registers them."""

from accel_ros.stages.tensor import classes, detections, letterbox, network, planes  # noqa: F401
