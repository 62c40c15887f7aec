"""Pipelines: stages that say what they compute, fused and scheduled for the device at hand."""

from accel_ros.pipeline.expr import as_float, fma, maximum, minimum, sqrt, where
from accel_ros.pipeline.pipeline import CompiledPipeline, Pipeline
from accel_ros.pipeline.plane import Plane
from accel_ros.pipeline.stage import stage

__all__ = [
    "CompiledPipeline",
    "Pipeline",
    "Plane",
    "as_float",
    "fma",
    "maximum",
    "minimum",
    "sqrt",
    "stage",
    "where",
]
