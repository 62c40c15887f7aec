import cv2
import numpy as np
import onnx
from camera_rig import DEVICE, RGB, Camera, info_of, points_of, rectified
from ros_rig import image_array, image_message
from sensor_msgs.msg import CameraInfo, Image, PointCloud2
from std_msgs.msg import Float32MultiArray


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
    expected = RGB.reshape(24, 2, 16, 4, 3).max(axis=(1, 3)).transpose(2, 0, 1)
    np.testing.assert_array_equal(tensor.data, expected.ravel())


def test_no_pipeline_is_an_error_that_names_the_parameter(rig):
    node = rig.start("pipeline")
    assert node.wait() == 2
    assert 'the parameter "pipeline" is not set' in node.log
