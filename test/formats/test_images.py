import cv2
import numpy as np
import pytest
from PIL import Image

from accel_ros.errors import InputError
from accel_ros.formats import calibration, cloud, images, jpeg
from accel_ros.formats.images import HostArray
from accel_ros.geometry.encoding import Format


def noise(encoding):
    form = Format.image(10, 6, encoding)
    return HostArray(
        np.random.default_rng(0).uniform(0, 250**form.dtype.itemsize, form.shape).astype(form.dtype), encoding
    )


@pytest.mark.parametrize(
    ("encoding", "suffix"),
    [(encoding, ".png") for encoding in ("mono8", "mono16", "rgb8", "rgba8", "rgb16", "rgba16")]
    + [(encoding, ".TIFF") for encoding in ("mono16", "rgb8", "rgba8", "16SC1", "32FC1", "32FC3", "32FC4")]
    + [("mono16", ".pgm"), ("rgb8", ".ppm"), ("rgb8", ".bmp"), ("rgb8", ".webp"), ("32FC2", ".npy")],
)
def test_a_file_keeps_every_value(tmp_path, encoding, suffix):
    frame, path = noise(encoding), tmp_path / f"é {suffix}"
    path.write_bytes(images.encode(frame, suffix))
    assert images.read(path).encoding == encoding
    np.testing.assert_array_equal(images.read(path).pixels, frame.pixels, strict=True)


def test_red_stays_red(tmp_path):
    path = tmp_path / "red.ppm"
    path.write_bytes(b"P6 1 1 255\n\xff\x00\x00")
    assert images.read(path).pixels.tolist() == [[[255, 0, 0]]]
    assert images.read(path, "bgr8").pixels.tolist() == [[[0, 0, 255]]]
    for encoding in ("rgb8", "bgr8"):
        assert images.encode(images.read(path, encoding), ".ppm").endswith(b"\xff\x00\x00")


@pytest.mark.parametrize(
    ("encoding", "suffix", "cause"),
    [
        ("32FC1", ".png", "use .tiff or .npy"),
        ("mono16", ".jpg", "use .png"),
        ("rgb8", ".pgn", "did you mean"),
    ],
)
def test_a_file_that_would_lose_the_values_is_refused(encoding, suffix, cause):
    with pytest.raises(InputError, match=cause):
        images.encode(noise(encoding), suffix)


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tiff", ".npy"])
@pytest.mark.parametrize("share", [0, 0.1, 0.8])
def test_a_file_cut_short_is_refused(tmp_path, suffix, share):
    data = images.encode(HostArray(np.tile(noise("rgb8").pixels, (20, 20, 1)), "rgb8"), suffix)
    path = tmp_path / f"cut{suffix}"
    path.write_bytes(data[: int(len(data) * share)])
    with pytest.raises(InputError, match=f"cut{suffix}: not a"):
        images.read(path)


def test_an_encoding_that_the_file_contradicts_is_refused(samples):
    with pytest.raises(InputError, match="bayer_rggb8 has 1 channel"):
        images.read(samples / "photo/rocket.jpg", "bayer_rggb8")


def test_recorded_depth_keeps_its_millimetres(data):
    depth = images.read(data / "depth/kinect_depth.tiff")
    assert (depth.encoding, depth.pixels.max()) == ("mono16", 1713)
    rocket = data / "photo/rocket.jpg"
    np.testing.assert_array_equal(images.read(rocket).pixels, cv2.imread(str(rocket))[..., ::-1])


def test_a_npy_file_may_be_big_endian_and_a_damaged_one_is_refused(tmp_path):
    path = tmp_path / "depth.npy"
    np.save(path, np.full((4, 6), 258, ">u2"))
    np.testing.assert_array_equal(images.read(path).pixels, np.full((4, 6), 258, np.uint16), strict=True)
    whole = path.read_bytes()
    for old, new in ((b"(4, 6)", b"((4, 6"), (b"(4, 6)", b"(9, 9)"), (b"'descr'", b"[0,0,0]")):
        path.write_bytes(whole.replace(old, new))
        with pytest.raises(InputError, match="not a NumPy array"):
            images.read(path)


def jpeg_bytes():
    return images.encode(HostArray(np.tile(noise("rgb8").pixels, (20, 20, 1)), "rgb8"), ".jpg")


def test_a_jpeg_cut_short_is_refused_without_simplejpeg_too(monkeypatch):
    monkeypatch.setattr(jpeg, "simplejpeg", None)
    whole = jpeg_bytes()
    thumbnail = b"\xff\xe1\x00\x06\xff\xd8\xff\xd9"
    assert images.decode(whole + b"trailer").shape == (120, 200, 3)
    with pytest.raises(InputError, match="cut short"):
        images.decode(whole[:2] + thumbnail + whole[2:-900])


def test_a_jpeg_damaged_in_the_middle_is_refused_but_a_webcams_padding_is_not(need):
    need(jpeg.simplejpeg, "simplejpeg")
    whole = jpeg_bytes()
    for damage in (b"", bytes(2000), b"\xff\xd9"):
        with pytest.raises(InputError, match="damaged"):
            images.decode(whole[:5000] + damage + whole[7000:])
    for padding in (b"abc", bytes(500)):
        np.testing.assert_array_equal(images.decode(whole[:-2] + padding + whole[-2:]), images.decode(whole))


@pytest.mark.parametrize("big_tiff", [False, True])
def test_a_tiffs_alpha_leaves_its_colours_alone(tmp_path, big_tiff):
    pixels = noise("rgba8").pixels
    Image.fromarray(pixels).save(tmp_path / "a.tiff", big_tiff=big_tiff)
    np.testing.assert_array_equal(images.read(tmp_path / "a.tiff").pixels, pixels)


@pytest.mark.parametrize(
    ("name", "mode", "options", "cause"),
    [
        ("a.tiff", "LA", {}, "grey with alpha"),
        ("a.tiff", "RGB", {"tiffinfo": {274: 6}}, "rotation"),
        *((name, "RGB", {"save_all": True}, "save each") for name in ("a.tiff", "a.png", "a.webp")),
    ],
)
def test_a_file_that_opencv_would_misread_is_refused(tmp_path, name, mode, options, cause):
    first, second = (Image.new(mode, (8, 6), colour) for colour in ("white", "black"))
    first.save(tmp_path / name, append_images=[second] * ("save_all" in options), **options)
    with pytest.raises(InputError, match=cause):
        images.read(tmp_path / name)


@pytest.mark.parametrize("read", [images.read, cloud.read, calibration.read])
def test_a_git_lfs_pointer_is_named(tmp_path, read):
    (tmp_path / "file").write_text("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n")
    with pytest.raises(InputError, match="git lfs pull"):
        read(tmp_path / "file")
