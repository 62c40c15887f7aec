import random
import struct
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from accel_ros.errors import InputError
from accel_ros.formats import compressed
from accel_ros.formats.images import HostArray
from accel_ros.geometry.encoding import Format

BLUE = np.full((8, 8, 3), (255, 0, 0), np.uint8)  # in OpenCV's order


def decode(form, data):
    return compressed.decode(SimpleNamespace(format=form, data=data))


def png(pixels):
    return cv2.imencode(".png", pixels)[1].tobytes()


@pytest.mark.parametrize(
    ("form", "encoding", "pixel"),
    [
        ("png", "bgr8", [255, 0, 0]),
        ("bgr8; png compressed bgr8", "bgr8", [255, 0, 0]),
        ("rgb8; png compressed bgr8", "rgb8", [0, 0, 255]),
        ("rgba8; png compressed bgr8", "rgb8", [0, 0, 255]),
        ("rgb8; png compressed rgb8", "rgb8", [255, 0, 0]),
        ("yuv422; png compressed bgr8", "bgr8", [255, 0, 0]),
    ],
)
def test_colour_comes_back_in_the_order_that_the_format_names(form, encoding, pixel):
    frame = decode(form, png(BLUE))
    assert (frame.encoding, frame.pixels[0, 0].tolist()) == (encoding, pixel)


def test_colour_is_sent_as_bgr():
    form, data = compressed.encode(HostArray(BLUE[..., ::-1], "rgb8"))
    assert form == "rgb8; jpeg compressed bgr8"
    np.testing.assert_allclose(cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR), BLUE, atol=2)


@pytest.mark.parametrize("encoding", ["mono16", "16UC1", "bayer_grbg16"])
def test_sixteen_bits_go_as_png_and_keep_their_encoding(encoding):
    pixels = np.arange(64, dtype=np.uint16).reshape(8, 8) * 1000
    frame = decode(*compressed.encode(HostArray(pixels, encoding)))
    assert frame.encoding == encoding
    np.testing.assert_array_equal(frame.pixels, pixels)


def test_float_depth_is_read_as_inverse_depth():
    data = struct.pack("<iff", 0, 10100, -1009) + png(np.array([[0, 9091, 1011]], np.uint16))
    np.testing.assert_array_equal(decode("32FC1; compressedDepth", data).pixels, [[np.nan, 1, 5]])


def test_float_depth_out_of_range_is_sent_as_missing():
    depth = np.array([[np.nan, 0, 0.05, 0.5, 3, 12]], np.float32)
    frame = decode(*compressed.encode(HostArray(depth, "32FC1"), "compressedDepth"))
    assert frame.pixels.dtype == np.float32
    np.testing.assert_allclose(frame.pixels, [[np.nan, np.nan, np.nan, 0.5, 3, np.nan]], atol=1e-3)


@pytest.mark.parametrize(
    ("form", "data", "cause"),
    [
        ("jpeg", b"", "damaged"),
        ("16UC1; compressedDepth png", b"123", "damaged"),
        ("16UC1; compressedDepth rvl", bytes(40), "RVL"),
        ("16UC1; compressedDepth png", bytes(12) + png(BLUE), "16UC1 has 1 channel"),
    ],
    ids=range(4),
)
def test_a_bad_payload_is_refused_with_the_cause(form, data, cause):
    with pytest.raises(InputError, match=cause):
        decode(form, data)


def test_any_format_text_and_any_damage_give_a_consistent_frame_or_an_input_error():
    rng, refused = random.Random(0), 0
    files = [png(BLUE), png(BLUE[..., 0]), png(np.ones((4, 4), "u2")), png(np.ones((4, 4, 4), "u1"))]
    files += [cv2.imencode(".jpg", BLUE)[1].tobytes()]
    originals = ["", "rgb8;", "bgra16;", "mono8;", "bayer_rggb8;", "16UC1;", "32FC1;", "yuv422;", "x;;"]
    codecs = ["", "jpeg", " png compressed rgb8", " jpeg compressed ", " compressedDepth"]
    for _ in range(1000):
        codec = rng.choice(codecs)
        data = bytearray(rng.randbytes(12 * ("Depth" in codec)) + rng.choice(files))
        if rng.random() < 0.3:
            at = rng.randrange(len(data))
            data[at : at + rng.choice([1, 999])] = rng.randbytes(1)
        try:
            frame = decode(rng.choice(originals) + codec, data)
        except InputError:
            refused += 1
        else:
            assert Format.of(frame.pixels.shape, frame.pixels.dtype, frame.encoding) == frame.format
    assert 100 < refused < 900


@pytest.mark.parametrize("encoding", ["mono16", "16UC1", "bayer_rggb16", "rgb16"])
def test_a_jpeg_of_sixteen_bits_holds_their_high_bytes(encoding):
    grey = np.full((8, 8, 3) if encoding == "rgb16" else (8, 8), 100, np.uint8)
    frame = decode(f"{encoding}; jpeg compressed ", cv2.imencode(".jpg", grey)[1].tobytes())
    assert (frame.encoding, np.unique(frame.pixels).tolist()) == (encoding, [25600])
