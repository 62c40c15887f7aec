"""Stages that give a table of numbers about an image."""

from typing import Annotated

from accel_ros import pipeline
from accel_ros.pipeline import Plane, Tensor, stage
from accel_ros.pipeline.language.reductions import MAX_BINS
from accel_ros.stages.options import Real, whole


@stage(makes=("tensor",))
def histogram(
    image: Plane,
    *,
    bins: Annotated[int, whole(1, MAX_BINS)] = 256,
    low: Real | None = None,
    high: Real | None = None,
) -> Tensor:
    """A row of counts for each channel, in equal bins from `low` up to but not including `high`."""
    return pipeline.histogram(image, bins, low, high)


@stage(makes=("tensor",))
def statistics(image: Plane) -> Tensor:
    """A row for each channel: its minimum, maximum, mean, standard deviation, sum and count."""
    return pipeline.statistics(image)
