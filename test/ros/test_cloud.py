import contextlib
import itertools
import random
from array import array

import numpy as np
import pytest
from cloud_messages import KINDS, cloud_array, cloud_message, cloud_positions
from rclpy.serialization import deserialize_message, serialize_message
from sensor_msgs.msg import PointCloud2

from accel_ros.errors import InputError
from accel_ros.ros.messages.cloud import CloudConversion
from accel_ros.stages.cloud import DeviceCloud, crop_box

VALUES = np.random.default_rng(0).integers(1, 200, (4, 3, 5))
NAMES = ["x", "y", "z", "ring"]
LAYOUTS = {
    "padded": {"names": NAMES, "formats": ["f4", "f4", "f4", "u2"], "offsets": [0, 4, 8, 20], "itemsize": 32},
    "reordered": {"names": NAMES, "formats": ["f4", "f4", "f4", "u2"], "offsets": [12, 8, 4, 0]},
    "unaligned": [("ring", "u1"), ("x", "f4"), ("y", "f4"), ("z", "f4")],
    "float64": [("ring", "u1"), ("x", "f8"), ("y", "f8"), ("z", "f8")],
    "big-endian": [("x", ">f4"), ("y", ">f4"), ("z", ">f4"), ("ring", ">u2")],
}


def message(layout="padded", **changes):
    points = np.zeros(VALUES.shape[1:], LAYOUTS[layout])
    for name, values in zip(NAMES, VALUES, strict=True):
        points[name] = values
    made = cloud_message(points)
    for name, value in changes.items():
        setattr(made, name, value)
    return made


def sent(value):
    return deserialize_message(serialize_message(CloudConversion().to_message(value)), PointCloud2)


def assert_passes_through(runtime, given):
    cloud = CloudConversion().to_device(runtime, given)
    result = cloud_array(sent(crop_box(cloud, (0, 0, 0), (999, 999, 999), keep_organized=True)))
    np.testing.assert_array_equal([result[name] for name in NAMES], VALUES)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_is_as_if_tidy(runtime, layout):
    assert_passes_through(runtime, message(layout))


@pytest.mark.parametrize("row_step", [0, 5, 480])
def test_a_row_step_that_the_data_contradicts_is_ignored(cpu, row_step):
    assert_passes_through(cpu, message(row_step=row_step))


def test_padding_after_each_row_is_skipped(cpu):
    rows = np.frombuffer(message().data, np.uint8).reshape(3, -1)
    assert_passes_through(
        cpu, message(row_step=167, data=array("B", np.pad(rows, ((0, 0), (0, 7))).tobytes()))
    )


def test_a_default_message_is_an_empty_cloud(cpu):
    assert sent(CloudConversion().to_device(cpu, PointCloud2())).width == 0


def test_a_float_array_on_the_device_is_published_as_positions(cpu):
    grid = VALUES.transpose(1, 2, 0).astype(np.float32)
    result = sent(cpu.upload(grid))
    assert (result.height, result.width) == (3, 5)
    np.testing.assert_array_equal(cloud_positions(result), grid.reshape(-1, 4)[:, :3])


@pytest.mark.parametrize(
    ("field", "change", "cause"),
    [
        (None, {"width": 6}, "too short"),
        (None, {"point_step": 0}, "point_step is 0"),
        (None, {"point_step": 21}, '"ring" ends at byte 22'),
        (0, {"name": "u"}, 'field "x"'),
        (0, {"count": 2}, 'field "x"'),
        (3, {"name": "z"}, 'two fields called "z"'),
        (3, {"datatype": 77}, "unknown datatype 77"),
    ],
)
def test_a_broken_message_is_rejected_with_the_cause(cpu, field, change, cause):
    broken = message()
    for name, value in change.items():
        setattr(broken if field is None else broken.fields[field], name, value)
    with pytest.raises(InputError, match=cause):
        CloudConversion().to_device(cpu, broken)


def test_any_fields_come_back_as_written_and_any_header_is_read_or_refused(cpu):
    rng, conversion = random.Random(0), CloudConversion()
    for _ in range(400):
        order = rng.choice("<>")
        kinds = {name: np.dtype(order + rng.choice(KINDS[1:])) for name in NAMES}
        kinds |= {axis: np.dtype(order + rng.choice(["f4", "f8"])) for axis in "xyz"}
        names = rng.sample(NAMES, 4)
        *offsets, step = itertools.accumulate(
            (kinds[name].itemsize + rng.choice([0, 0, 1, 4]) for name in names), initial=rng.randint(0, 3)
        )
        point = {"names": names, "formats": [kinds[n] for n in names], "offsets": offsets, "itemsize": step}
        points = np.zeros(VALUES.shape[1:], point)
        for name, values in zip(NAMES, VALUES // 2, strict=True):
            points[name] = values
        given = cloud_message(points)
        result = cloud_array(sent(conversion.to_device(cpu, given)))
        np.testing.assert_array_equal([result[name] for name in NAMES], VALUES // 2)

        for _ in range(2):
            name = rng.choice(["width", "height", "point_step", "row_step", "offset", "count", "datatype"])
            value = rng.choice([0, 1, 2, 7, 11, 40, 2**31, 2**32 - 1]) % (
                256 if name == "datatype" else 2**32
            )
            setattr(given if hasattr(given, name) else rng.choice(given.fields), name, value)
        with contextlib.suppress(InputError):
            assert sent(conversion.to_device(cpu, given)).width in (0, given.width)


def test_a_cloud_past_the_limit_is_refused_before_it_is_copied(cpu):
    with pytest.raises(InputError, match="the limit is 67108864"):
        DeviceCloud.upload(cpu, np.broadcast_to(np.zeros(1, LAYOUTS["padded"]), 2**26 + 1))
