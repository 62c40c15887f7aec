"""What the tests of stages and schedules share."""

from contextlib import contextmanager
from dataclasses import replace
from unittest import mock

import cv2
import numpy as np
import numpy_reference as reference

from accel_ros import Pipeline, Runtime
from accel_ros.geometry.encoding import Format
from accel_ros.pipeline.fusion import planner
from accel_ros.pipeline.language.trace import trace

BORDERS = {
    "reflect101": cv2.BORDER_REFLECT_101,
    "replicate": cv2.BORDER_REPLICATE,
    "constant": cv2.BORDER_CONSTANT,
}


def run(runtime, stages, image, encoding=None, camera=None):
    """On the stages' own generated kernel."""
    compiled = Pipeline.of(stages if isinstance(stages, list) else [stages]).compile(runtime, camera)
    result = compiled(image, encoding=encoding)
    assert compiled.tuned
    return result


@contextmanager
def generic():
    """Plans made inside run on the generic kernel, which spares a test of many cases the compiler."""
    with mock.patch.object(planner, "generate", return_value=None):
        yield


def interpreted(runtime, stages, image, encoding=None, camera=None):
    with generic():
        compiled = Pipeline.of(stages if isinstance(stages, list) else [stages]).compile(runtime, camera)
        return compiled(image, encoding=encoding)


def numpy_reference(pipeline, image, encoding=None, camera=None):
    traced = trace(pipeline.graph, [Format.of(image.shape, image.dtype, encoding)], camera)
    return reference.evaluate(traced, [image])


def disguised(runtime, **traits):
    """The same real device, described as another kind, so that it runs that kind's code."""
    return Runtime(replace(runtime.device, **traits))


def assert_within(ours, expected, tolerance=None):
    """By default one level for integers, and 1e-5 of the range for floats."""
    assert (ours.shape, ours.dtype) == (expected.shape, expected.dtype)
    if tolerance is None:
        tolerance = (
            1e-5 * max(np.nanmax(expected) - np.nanmin(expected), 1e-3) if ours.dtype.kind == "f" else 1
        )
    np.testing.assert_allclose(ours.astype(np.float64), expected, rtol=0, atol=tolerance)
