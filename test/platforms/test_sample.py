"""A few pipelines, one for each way of generating code, for platforms too slow to run them all."""

import os

import cv2
import numpy as np
import pytest
from generated_samples import mosaic, picture
from pipelines import assert_within, interpreted, run

from accel_ros.geometry.camera import Calibration
from accel_ros.stages.cloud import DeviceCloud, voxel_grid

BGR = picture(203, 77)
GREY = BGR[..., 1].copy()
KERNEL = [[0.1, -0.2, 0.05], [0.3, 0.7, 0.1], [-0.15, 0.0, 0.1]]


def test_the_device_is_the_one_that_the_makefile_meant(cpu):
    assert os.environ["ACCEL_ROS_TEST_PLATFORM"] in f"{cpu.device} on {os.uname().machine}"


@pytest.mark.parametrize("schedule", [run, interpreted], ids=["tuned", "generic"])
def test_a_convolution_is_filter2d(cpu, schedule):
    ours = schedule(cpu, {"op": "convolve", "kernel": KERNEL}, BGR, "bgr8")
    assert_within(ours, cv2.filter2D(BGR, -1, np.array(KERNEL)))


def test_a_4k_frame_is_whole(cpu):
    """llvmpipe silently ends long loops, which a small image does not show."""
    frame = cv2.resize(BGR, (3840, 2160))
    ours = run(cpu, {"op": "convolve", "kernel": KERNEL}, frame, "bgr8")
    assert cv2.absdiff(ours, cv2.filter2D(frame, -1, np.array(KERNEL))).max() <= 1


@pytest.mark.pocl  # llvmpipe takes very long to compile this kernel, and the next.
def test_a_convolution_of_floats_is_filter2d(cpu):
    image = GREY / np.float32(255)
    ours = run(cpu, {"op": "convolve", "kernel": KERNEL}, image)
    assert_within(ours, cv2.filter2D(image, -1, np.array(KERNEL)))


def test_a_fused_chain_of_integer_stages_is_exact(cpu):
    ours = run(cpu, [{"op": "dilate"}, {"op": "threshold", "value": 100}], BGR)
    _, expected = cv2.threshold(cv2.dilate(BGR, np.ones((3, 3))), 100, 255, cv2.THRESH_BINARY)
    assert_within(ours, expected, 0)


@pytest.mark.pocl
def test_debayer_is_opencvs_bilinear(cpu):
    raw = mosaic(BGR)
    ours = run(cpu, {"op": "debayer"}, raw, "bayer_rggb16")
    assert_within(ours, cv2.cvtColor(raw, cv2.COLOR_BayerRGGB2RGB))


def test_rectify_is_remap(cpu):
    k = np.array([[160.0, 0, 101], [0, 160, 38], [0, 0, 1]])
    d = (-0.27, 0.08, 0.002, -0.001, 0.01)
    ours = run(cpu, {"op": "rectify"}, GREY, camera=Calibration(203, 77, tuple(k.ravel()), d))
    maps = cv2.initUndistortRectifyMap(k, np.array(d), None, k, (203, 77), cv2.CV_16SC2)
    assert_within(ours, cv2.remap(GREY, *maps, cv2.INTER_LINEAR))


def test_a_voxel_grid_gives_each_voxels_centroid(cpu):
    points = np.random.default_rng(0).uniform(0, 3, (2000, 3)).astype(np.float32)
    found = voxel_grid(DeviceCloud.upload(cpu, points), 1.0).positions().download()
    assert len(found) == 27
    for centroid in found:
        members = points[(np.floor(points) == np.floor(centroid)).all(axis=1)]
        np.testing.assert_allclose(centroid, members.mean(axis=0), atol=1e-4)
