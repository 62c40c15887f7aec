import numpy as np
import pytest
from pipelines import disguised, generic

from accel_ros import Pipeline
from accel_ros.bench.scenes import noise
from accel_ros.errors import InputError
from accel_ros.runtime import DeviceImage

IMAGE = noise(12, 5, "rgb8")


def calling(function, **options):
    return {"op": "python", "function": f"{__name__}:{function}", **options}


def second(first, image):
    assert isinstance(image, DeviceImage) and image.encoding == "rgb8"
    return image


def red_corner(image):
    values = np.asarray(image)
    if not values.any():
        raise ValueError("the lens cap is on")
    return values[:2, :3, 0]


def brightest(counts):
    return np.float32(np.asarray(counts).argmax(axis=1))


def above_ground(cloud):
    points = np.asarray(cloud)
    return points[points["z"] > 0]


class Foreign:
    """Another library's array, which has only DLPack."""

    def __init__(self, image):
        values = 255 - np.asarray(image)
        self.__dlpack__ = values.__dlpack__
        self.__dlpack_device__ = values.__dlpack_device__


def nothing(image):
    pass


def test_a_function_takes_and_gives_device_arrays_between_other_stages(runtime, cpu):
    stages = [
        {"op": "flip", "vertical": True},
        calling("second", **{"from": ["image", "flip"]}),
        {"op": "flip", "horizontal": True},
    ]
    for each in (runtime, disguised(cpu, shares_host_memory=False)):
        with generic():
            ours = Pipeline.of(stages).compile(each)(IMAGE, encoding="rgb8")
        np.testing.assert_array_equal(ours, IMAGE[::-1, ::-1])


def test_a_function_may_return_another_librarys_array(runtime):
    np.testing.assert_array_equal(Pipeline.of([calling("Foreign")]).compile(runtime)(IMAGE), 255 - IMAGE)


def test_an_exception_costs_only_its_frame(runtime):
    compiled = Pipeline.of([calling("red_corner", encoding="mono8", width=3, height=2)]).compile(runtime)
    with pytest.raises(
        InputError, match=r"red_corner raised ValueError at .*test_python.py:\d+: the lens cap"
    ):
        compiled(np.zeros_like(IMAGE))
    np.testing.assert_array_equal(compiled(IMAGE), IMAGE[:2, :3, 0])


def test_tensors_and_clouds_pass_too(runtime):
    compiled = Pipeline.of([{"op": "histogram"}, calling("brightest", shape=3)]).compile(runtime)
    assert compiled(np.full((2, 2, 3), (7, 8, 9), np.uint8)).tolist() == [7, 8, 9]
    compiled = Pipeline.of([calling("above_ground")], inputs=[{"name": "p", "type": "cloud"}]).compile(
        runtime
    )
    assert compiled(np.float32([[1, 2, 3], [4, 5, -6], [7, 8, 9]])).tolist() == [(1, 2, 3), (7, 8, 9)]
    assert compiled(np.float32([[4, 5, -6]])).size == 0


@pytest.mark.parametrize(
    ("stage", "message"),
    [
        (calling("red_corner"), 'returned 2x3 uint8, not 5x12x3 uint8; say what it returns with "encoding"'),
        (calling("nothing"), "must return an array, not NoneType"),
        (calling("nothing", shape=3), '"shape" is for tensors'),
        (calling("missing"), "cannot import .*AttributeError"),
        (calling("IMAGE"), "is ndarray, not a function"),
        ({"op": "python", "function": "my_package.filters.blur"}, "must be module:name"),
    ],
)
def test_a_slip_is_named(cpu, stage, message):
    with pytest.raises(InputError, match=message):
        Pipeline.of([stage]).compile(cpu)(IMAGE)
