import array
import contextlib
import random
from types import SimpleNamespace

import numpy as np
import pytest

from accel_ros.errors import InputError
from accel_ros.formats.messages import calibration, pixels


def image(**fields):
    usual = {"width": 5, "height": 3, "encoding": "rgb8", "step": 16, "is_bigendian": 0}
    return SimpleNamespace(**usual | {"data": array.array("B", range(48))} | fields)


def test_padded_rows_read_as_if_unpadded_and_without_a_copy():
    message = image()
    np.testing.assert_array_equal(pixels(message), np.arange(48).reshape(3, 16)[:, :15].reshape(3, 5, 3))
    assert np.shares_memory(pixels(message), np.frombuffer(message.data, np.uint8))


@pytest.mark.parametrize(("is_bigendian", "value"), [(1, 258), (0, 513)])
def test_the_byte_order_is_the_messages(is_bigendian, value):
    found = pixels(
        image(width=1, height=2, encoding="mono16", step=3, is_bigendian=is_bigendian, data=b"\1\2-" * 2)
    )
    np.testing.assert_array_equal(found, np.full((2, 1), value, np.uint16), strict=True)


def test_nv12_has_its_chroma_below_the_luma():
    assert pixels(image(width=4, height=2, encoding="nv12", step=4)).shape == (3, 4)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"step": 14}, "step is 14, but a row of 5x3:rgb8 takes 15 bytes"),
        ({"data": bytes(46)}, "too short: 46 bytes"),
        ({"width": 0}, "empty"),
        ({"encoding": "rbg8"}, 'unknown encoding "rbg8"'),
    ],
)
def test_a_wrong_image_is_refused_with_the_cause(fields, cause):
    with pytest.raises(InputError, match=cause):
        pixels(image(**fields))


def test_any_layout_is_read_as_written_and_any_header_is_read_or_refused():
    rng = random.Random(0)
    kinds = {
        "mono8": ("u1", 1),
        "bgr16": ("u2", 3),
        "8SC2": ("i1", 2),
        "32FC1": ("f4", 1),
        "64FC4": ("f8", 4),
    }
    for _ in range(1000):
        encoding, (kind, channels) = rng.choice(list(kinds.items()))
        width, height, big, padding = (rng.randint(*ends) for ends in ((1, 6), (1, 6), (0, 1), (0, 5)))
        values = np.arange(height * width * channels).astype("<>"[big] + kind).reshape(height, -1)
        rows = [row.tobytes() + rng.randbytes(padding) for row in values]
        size = {"width": width, "height": height, "step": len(rows[0])}
        message = image(**size, encoding=encoding, is_bigendian=big, data=b"".join(rows))
        np.testing.assert_array_equal(pixels(message).reshape(height, -1), values)

        setattr(message, rng.choice(list(size)), rng.choice([0, 1, 2, 7, 40, 2**31, 2**32 - 1]))
        message.encoding = rng.choice([encoding, encoding, "nv12", "yuv422", "8UC0", "8UC5", ""])
        with contextlib.suppress(InputError):
            found = pixels(message)
            assert found.shape[1] == message.width and found.copy().nbytes <= len(message.data)


def test_a_camera_info_with_a_transposed_k_is_refused():
    k = np.array([[5.0, 0, 3], [0, 5, 2], [0, 0, 1]])
    roi = SimpleNamespace(x_offset=0, y_offset=0, width=0, height=0)
    rest = dict.fromkeys("drp", np.zeros(0)) | {"binning_x": 0, "binning_y": 0, "distortion_model": ""}
    assert calibration(SimpleNamespace(k=k.ravel(), width=6, height=4, roi=roi, **rest)).cx == 3
    with pytest.raises(InputError, match="K is transposed"):
        calibration(SimpleNamespace(k=k.T.ravel(), width=6, height=4, roi=roi, **rest))


def test_nv24_may_have_padded_rows_or_a_step_that_counts_its_chroma():
    tight = [[0, 1], [2, 3], [4, 5]]
    padded = bytes([0, 1, 9, 2, 3, 4, 5, 9, 9])
    for step, data in ((3, padded), (6, bytes(range(6)))):
        assert pixels(image(width=2, height=1, encoding="nv24", step=step, data=data)).tolist() == tight
