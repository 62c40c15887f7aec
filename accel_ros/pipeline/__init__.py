"""Pipelines: stages that say what they compute, fused and scheduled for the device at hand."""

from accel_ros.pipeline.language.expr import as_float, fma, maximum, minimum, sqrt, where
from accel_ros.pipeline.language.plane import Plane
from accel_ros.pipeline.language.stage import stage
from accel_ros.pipeline.pipeline import CompiledPipeline, Pipeline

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
