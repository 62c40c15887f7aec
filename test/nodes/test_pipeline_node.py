import cv2
import numpy as np
import onnx
import pytest
from camera_rig import DEVICE, RGB, Camera, info_of, points_of, rectified
from cloud_messages import cloud_message
from rclpy.parameter import Parameter
from ros_rig import image_array, image_message
from sensor_msgs.msg import CameraInfo, Image, PointCloud2
from std_msgs.msg import Float32MultiArray

from accel_ros.errors import InputError
from accel_ros.nodes.pipeline import PipelineNode
from accel_ros.pipeline import Plane, stage
from accel_ros.testing import Harness


def write(rig, text):
    (path := rig.folder / "pipeline.yaml").write_text(f"format: 1\n{text}")
    return str(path)


def test_a_pipeline_may_be_replaced_while_its_topics_stay(rig):
    rig.start("pipeline", pipeline=write(rig, "stages: [{op: box, size: 3}]"), device=DEVICE)
    camera, results = Camera(rig, "/image"), rig.collect(Image, "/output")
    np.testing.assert_allclose(image_array(camera.ask(results, RGB, "rgb8")), cv2.blur(RGB, (3, 3)), atol=1)
    assert camera.infos.get_subscription_count() == 0
    assert "needs other topics" in rig.set("pipeline", pipeline=write(rig, "stages: [{op: rectify}]")).reason
    assert "pipeline.yaml:2" in rig.set("pipeline", pipeline=write(rig, "stages: [{op: bocks}]")).reason
    assert rig.set("pipeline", pipeline=write(rig, "stages: [{op: flip, vertical: true}]")).successful
    np.testing.assert_array_equal(image_array(camera.ask(results, RGB, "rgb8")), RGB[::-1])


def test_each_named_output_has_a_topic_and_a_camera_info_of_its_size(rig):
    stages = (
        "stages: [{op: rectify, name: flat}, {op: resize, scale: 0.5, name: small}]\noutputs: [flat, small]"
    )
    rig.start("pipeline", pipeline=write(rig, stages), remap={"small": "/half/image"}, device=DEVICE)
    camera, flat = Camera(rig, "/image"), rectified(RGB, info_of())
    for topic, expected in (("/flat", flat), ("/half/image", cv2.resize(flat, (32, 24)))):
        result = camera.ask(rig.collect(Image, topic), RGB, "rgb8", info_of())
        np.testing.assert_allclose(image_array(result), expected, atol=1)
    for topic, width in (("/flat/camera_info", 64), ("/half/camera_info", 32)):
        info = camera.ask(rig.collect(CameraInfo, topic), RGB, "rgb8", info_of())
        assert (info.width, info.k[2], any(info.d)) == (width, width / 2, False)


def test_two_inputs_make_a_cloud(rig):
    stages = "inputs: [depth, colour]\nstages: [{op: depth_to_cloud, from: [depth, colour]}]"
    rig.start("pipeline", pipeline=write(rig, stages), device=DEVICE)
    colour = rig.publisher(Image, "/colour"), image_message(RGB, "bgr8")
    depth, clouds = np.full((48, 64), 3000, np.uint16), rig.collect(PointCloud2, "/output")
    corner = points_of(Camera(rig, "/depth").ask(clouds, depth, "16UC1", info_of(), colour))[0, 0].tolist()
    np.testing.assert_allclose(corner[:3], (-1.6, -1.2, 3), rtol=1e-6)
    assert corner[3] == int.from_bytes(RGB[0, 0].tobytes(), "little")


def test_a_networks_tensor_is_published_with_its_layout(rig):
    text = '<ir_version: 8, opset_import: ["": 13]> g (float[1,3,48,64] x) => (float[1,3,24,16] y) '
    model = onnx.parser.parse_model(text + "{ y = MaxPool<kernel_shape=[2,4], strides=[2,4]>(x) }")
    onnx.save(model, rig.folder / "pool.onnx")
    stages = "stages: [{op: convert, to: 32FC3}, {op: network, model: pool.onnx}]"
    rig.start("pipeline", pipeline=write(rig, stages), device=DEVICE)
    camera, tensors = rig.publisher(Image, "/image"), rig.collect(Float32MultiArray, "/output")
    tensor = rig.until(lambda: tensors, "a tensor", lambda: camera.publish(image_message(RGB, "rgb8")), 0.5)[
        0
    ]
    assert [(axis.size, axis.stride) for axis in tensor.layout.dim] == [
        (1, 1152),
        (3, 1152),
        (24, 384),
        (16, 16),
    ]
    assert tensor.layout.dim[0].label == "dim0 stamp=1.000000000 frame_id=camera"
    expected = RGB.reshape(24, 2, 16, 4, 3).max(axis=(1, 3)).transpose(2, 0, 1)
    np.testing.assert_array_equal(tensor.data, expected.ravel())


def test_no_pipeline_is_an_error_that_names_the_parameter(rig):
    node = rig.start("pipeline")
    assert node.wait() == 2
    assert 'the parameter "pipeline" is not set' in node.log


def harness(folder, text, **parameters):
    (path := folder / "pipeline.yaml").write_text(f"format: 1\n{text}")
    return Harness(PipelineNode, {"pipeline": str(path), "device": DEVICE, **parameters})


def change(node, **values):
    changes = [Parameter(name.replace("__", "."), value=value) for name, value in values.items()]
    return node.node.set_parameters_atomically(changes)


def test_each_option_is_a_live_parameter_and_a_refused_value_leaves_the_old_one(tmp_path):
    stages = "stages: [{op: box, size: 3, name: soft}, {op: crop, width: 60, height: 40}]"
    with harness(tmp_path, stages, **{"stages.crop.width": 50}) as node:

        def check(size, border):
            result = image_array(node.send(image_message(RGB, "rgb8"))[0])
            np.testing.assert_allclose(result, cv2.blur(RGB, size, borderType=border)[:40, :50], atol=1)

        descriptor = node.node.describe_parameter("stages.soft.border")
        assert (
            "`border` of `box`" in descriptor.description and "replicate" in descriptor.additional_constraints
        )
        check((3, 3), cv2.BORDER_REFLECT_101)
        assert change(node, stages__soft__size=[5, 3], stages__soft__border="replicate").successful
        assert "must be from 1 to 31" in change(node, stages__soft__size=99).reason
        assert "replicate" in change(node, stages__soft__border="replicat").reason
        assert not change(node, stages__soft__size=7, stages__crop__width=65).successful  # of 64 pixels
        check((5, 3), cv2.BORDER_REPLICATE)

        (tmp_path / "pipeline.yaml").write_text("format: 1\nstages: [{op: median, size: 3, name: soft}]")
        assert change(node, pipeline=str(tmp_path / "pipeline.yaml")).successful
        assert node.node.get_parameter("stages.soft.size").value == 3
        assert not node.node.has_parameter("stages.crop.width")


def test_a_bounded_option_has_a_range_that_refuses_nothing_valid(tmp_path):
    with harness(tmp_path, "stages: [{op: crop, width: 60}, {op: gamma, gamma: 2}]") as node:
        (gamma,) = node.node.describe_parameter("stages.gamma.gamma").floating_point_range
        (width,) = node.node.describe_parameter("stages.crop.width").integer_range
        assert (gamma.from_value, gamma.to_value, gamma.step) == (0.01, 100, 0)
        assert width.from_value == 1
        for valid in (0.01, 0.123456, 3, 100):
            assert change(node, stages__gamma__gamma=valid).successful
        for valid in (1, 50.0, ""):
            assert change(node, stages__crop__width=valid).successful
        for invalid in (0, 101.0, float("nan")):
            assert not change(node, stages__gamma__gamma=invalid).successful
        assert node.node.get_parameter("stages.gamma.gamma").value == 100


def test_an_unset_option_takes_a_number_as_the_text_that_an_editor_sends(tmp_path):
    with harness(tmp_path, "stages: [{op: crop}]") as node:
        assert change(node, stages__crop__width="50").successful
        assert image_array(node.send(image_message(RGB, "rgb8"))[0]).shape[1] == 50


def test_before_any_frame_only_a_value_that_no_size_could_suit_is_refused(tmp_path):
    with harness(tmp_path, "stages: [{op: gaussian, size: 3}, {op: crop, width: 8, height: 8}]") as node:
        assert "odd" in change(node, stages__gaussian__size=4).reason
        assert change(node, stages__crop__width=4000).successful


def test_a_cloud_goes_in_and_its_options_are_lists(tmp_path):
    stages = (
        "inputs: [{name: points, type: cloud}]\nstages: [{op: crop_box, min: [0, 0, 0], max: [1, 1, 1.5]}]"
    )
    points = np.array([[0.5, 0.5, 0.5], [2, 0.5, 0.5], [-1, 0, 0]], np.float32)
    with harness(tmp_path, stages) as node:
        result = node.send(cloud_message(points, 4.0, "lidar"))
        assert (result.width, result.header.frame_id, result.header.stamp.sec) == (1, "lidar", 4)
        assert change(node, stages__crop_box__max=[3, 1, 1]).successful
        assert node.send(cloud_message(points, 5.0, "lidar")).width == 2


@stage(needs_camera=2)
def focal_ratio(left: Plane, right: Plane) -> Plane:
    ratio = round(right.camera.fx / left.camera.fx)
    return left.map(lambda value: value * ratio)


def test_each_input_that_needs_a_calibration_has_its_own_camera_info(tmp_path):
    image = image_message(RGB[..., 0] // 4, "mono8")
    with harness(tmp_path, "inputs: [left, right]\nstages: [{op: focal_ratio, from: [left, right]}]") as node:
        (flow,) = node.node.running_flows
        assert [source.topic for source in flow.inputs[2:]] == ["/camera_info", "/right/camera_info"]
        result = node.send(image, image, info_of(focal=50.0), info_of(focal=150.0))[0]
        np.testing.assert_array_equal(image_array(result), RGB[..., 0] // 4 * 3)
        with pytest.raises(InputError, match="640"):
            node.send(image, image, info_of(), info_of(640, 400))
