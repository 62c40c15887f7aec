"""Pipelines: stages that say what they compute, fused and scheduled for the device at hand."""

from accel_ros.pipeline.language.expr import argument, as_float, fma, maximum, minimum, rounded, sqrt, where
from accel_ros.pipeline.language.gathers import gather, interpolate, lookup
from accel_ros.pipeline.language.plane import Plane, X, Y
from accel_ros.pipeline.language.ports import Tensor
from accel_ros.pipeline.language.reductions import Statistic, histogram, statistics
from accel_ros.pipeline.language.stage import stage
from accel_ros.pipeline.pipeline import CompiledPipeline, Pipeline

__all__ = [
    "CompiledPipeline",
    "Pipeline",
    "Plane",
    "Statistic",
    "Tensor",
    "X",
    "Y",
    "argument",
    "as_float",
    "fma",
    "gather",
    "histogram",
    "interpolate",
    "lookup",
    "maximum",
    "minimum",
    "rounded",
    "sqrt",
    "stage",
    "statistics",
    "where",
]
