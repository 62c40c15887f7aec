import json
import signal
import subprocess
import sys
import time
from dataclasses import replace

import cv2
import numpy as np
import onnx
import pytest
from rosbags.rosbag2 import CompressionMode, StoragePlugin, Writer
from small_bags import CLOUD, CROP, RGB, STORE, K, header, image, info, play, record


def test_a_photo_is_rectified_as_opencv_does(run, data):
    photo, calibration = data / "camera/fisheye_car/front.png", data / "camera/fisheye_car/front.yaml"
    assert run("stages: [{op: rectify}]", photo, "-o", "out.png", "--camera-info", calibration) == 0
    storage = cv2.FileStorage(str(calibration), cv2.FILE_STORAGE_READ)
    k, d = storage.getNode("camera_matrix").mat(), storage.getNode("dist_coeffs").mat()
    maps = cv2.fisheye.initUndistortRectifyMap(k, d, np.eye(3), k, (960, 640), cv2.CV_16SC2)
    np.testing.assert_allclose(cv2.imread("out.png"), cv2.remap(cv2.imread(str(photo)), *maps, 1), atol=1)


def test_colour_files_enter_the_pipeline_as_rgb(run):
    cv2.imwrite("in.png", RGB[..., ::-1])
    assert run("stages: [{op: convert, to: mono8}]", "in.png", "-o", "out.png") == 0
    np.testing.assert_allclose(cv2.imread("out.png", -1), cv2.cvtColor(RGB, cv2.COLOR_RGB2GRAY), atol=1)


def test_several_outputs_get_a_file_each_and_replace_nothing(run, capsys):
    cv2.imwrite("in.png", RGB)
    pipeline = "stages: [{op: box, size: 1, name: a}, {op: convolve, kernel: [[0.5]], to: float32, name: b}]"
    assert run(pipeline + "\noutputs: [a, b]", "in.png", "-o", "out.png") == 0
    np.testing.assert_array_equal(cv2.imread("out_a.png"), RGB)
    np.testing.assert_array_equal(cv2.imread("out_b.tiff", -1), RGB / 2)
    assert run(pipeline + "\noutputs: [a, b]", "in.png", "-o", "out.png") == 2
    assert "out_a.png exists already" in capsys.readouterr().err


def test_a_folder_keeps_its_names_and_a_damaged_file_is_reported(run, tmp_path, caplog, capsys):
    (tmp_path / "in/sub").mkdir(parents=True)
    for name in ("in/a.png", "in/sub/b.TIFF"):
        cv2.imwrite(name, RGB)
    for name in ("in/bad.png", "in/notes.txt", "in/._a.png"):
        (tmp_path / name).write_text("x")
    assert run(CROP, "in", "-o", "out", "--json") == 2
    assert sorted(path.name for path in tmp_path.glob("out/**/*.*")) == ["a.png", "b.TIFF"]
    np.testing.assert_array_equal(cv2.imread("out/sub/b.TIFF"), RGB[2:12, 4:24])
    assert "in/bad.png: not an image" in caplog.text
    out, err = capsys.readouterr()
    assert "1 of 3 frames were rejected" in err
    assert [json.loads(out)[key] for key in ("outputs", "frames", "rejected")] == [["out"], 2, 1]


@pytest.mark.parametrize("storage", [StoragePlugin.MCAP, StoragePlugin.SQLITE3])
@pytest.mark.parametrize("compression", [CompressionMode.NONE, CompressionMode.MESSAGE, CompressionMode.FILE])
def test_a_bag_keeps_its_kind_and_its_other_topics(run, tmp_path, storage, compression):
    wheel, longer = STORE.types["acme/msg/Wheel"](7), K * [[2], [2], [1]]
    entries = [("/cam/image", image(0)), ("/cam/camera_info", info(0)), ("/wheel", wheel)]
    entries += [("/cam/image", image(30)), ("/cam/camera_info", info(30, longer)), ("/cam/image", image(60))]
    record(tmp_path / "in", entries, storage, compression)
    assert run(CROP, "in", "-o", "out") == 0
    suffixes = [sorted(path.suffixes for path in (tmp_path / name).iterdir()) for name in ("in", "out")]
    assert suffixes[0] == suffixes[1]
    found = play(tmp_path / "out")
    assert [message.ticks for message in found["/wheel"]] == [7]
    assert [m.data.tobytes() for m in found["/cam/image"]] == [RGB[2:12, 4:24].tobytes()] * 3
    described = [(m.header.stamp.nanosec // 10**6, m.width, m.k[2]) for m in found["/cam/camera_info"]]
    assert described == [(0, 20, 12), (30, 20, 28), (60, 20, 28)]


def test_a_recorded_bag_goes_through_and_may_become_a_lone_file(run, data, tmp_path):
    assert run("stages: [{op: resize, scale: 2}]", data / "bags/images.bag", "-o", "out.mcap") == 0
    assert [(m.width, m.height) for m in play(tmp_path / "out.mcap")["/image"]] == [(4, 4)] * 3
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out.mcap", "p.yaml"]


def test_a_topic_left_alone_keeps_its_camera_info_and_compressed_stays_compressed(run, tmp_path):
    png = STORE.types["sensor_msgs/msg/CompressedImage"](header(0), "png", cv2.imencode(".png", RGB)[1])
    record(tmp_path / "in", [("/camera_info", info(0)), ("/a/compressed", png), ("/b", image(0))])
    assert run(CROP, "in", "-o", "out", "--topic", "a/compressed") == 0
    found = {topic: first for topic, (first,) in play(tmp_path / "out").items()}
    np.testing.assert_array_equal(cv2.imdecode(found["/a/compressed"].data, -1), RGB[2:12, 4:24])
    assert [found[topic].width for topic in ("/b", "/camera_info", "/a/camera_info")] == [32, 32, 20]


@pytest.mark.parametrize("outputs", ["", ", {op: box, name: b}]\noutputs: [a, b"], ids=["one", "two"])
def test_a_raw_topic_and_its_compressed_copy_are_one_camera(run, tmp_path, outputs):
    png = STORE.types["sensor_msgs/msg/CompressedImage"](header(0), "png", cv2.imencode(".png", RGB)[1])
    record(tmp_path / "in", [("/camera_info", info(0)), ("/image/compressed", png), ("/image", image(0))])
    assert run(f"stages: [{{op: crop, width: 20, name: a}}{outputs}]", "in", "-o", "out") == 0
    found = play(tmp_path / "out")
    assert set(map(len, found.values())) == {1}
    assert found["/image/a/camera_info" if outputs else "/camera_info"][0].width == 20


def test_a_damaged_camera_info_is_passed_over(run, tmp_path, caplog):
    with Writer(tmp_path / "in", version=9) as writer:
        for topic, message in (("/camera_info", info(0)), ("/image", image(0))):
            connection = writer.add_connection(topic, message.__msgtype__, typestore=STORE)
            data = STORE.serialize_cdr(message, message.__msgtype__)
            writer.write(connection, 1, data)
            if topic == "/camera_info":
                writer.write(connection, 0, data[:40])
    assert run(CROP, "in", "-o", "out") == 0
    assert "damaged sensor_msgs/msg/CameraInfo" in caplog.text
    assert [m.k[2] for m in play(tmp_path / "out")["/camera_info"]] == [12]


def test_two_topics_pair_into_a_cloud(run, tmp_path, caplog):
    depth = [("/depth", image(ms, np.full((24, 32), 1000 + ms, np.uint16), "16UC1")) for ms in (0, 100, 200)]
    record(tmp_path / "in", [("/camera_info", info(0)), *depth, ("/rgb", image(104))])
    assert run(CLOUD, "in", "-o", "out", "--topic", "/depth", "--topic", "/rgb") == 0
    found = play(tmp_path / "out")
    (cloud,) = found["/depth/points"]
    assert [field.name for field in cloud.fields] == ["x", "y", "z", "rgb"]
    np.testing.assert_allclose(
        cloud.data.view(np.float32)[:3], [-16 / 30 * 1.1, -12 / 30 * 1.1, 1.1], rtol=1e-6
    )
    assert cloud.data[12:15].tolist() == RGB[0, 0, ::-1].tolist()
    assert len(found["/depth"]) == 3
    assert "2 messages of /depth, /rgb had no partner" in caplog.text


def test_an_uncalibrated_bag_takes_a_calibration_from_a_file(run, tmp_path, caplog):
    record(tmp_path / "in", [("/camera_info", info(0, 0 * K)), ("/image", image(0))])
    assert run(CROP, "in", "-o", "plain") == 0
    assert "K is all zero, so the output's CameraInfo is uncalibrated" in caplog.text
    assert [(m.width, any(m.k)) for m in play(tmp_path / "plain")["/camera_info"]] == [(20, False)]

    (tmp_path / "camera.yaml").write_text(f"K: {K.tolist()}\nD: [-0.2, 0, 0, 0, 0]")
    assert run("stages: [{op: rectify}]", "in", "-o", "out", "--camera-info", "camera.yaml") == 0
    found = play(tmp_path / "out")
    maps = cv2.initUndistortRectifyMap(K, np.array([-0.2, 0, 0, 0]), None, K, (32, 24), cv2.CV_16SC2)
    np.testing.assert_allclose(found["/image"][0].data, cv2.remap(RGB, *maps, 1).ravel(), atol=1)
    assert [(m.k[0], any(m.d)) for m in found["/camera_info"]] == [(30, False)]


def test_a_tensor_goes_below_its_image_topic(run, tmp_path):
    text = '<ir_version: 8, opset_import: ["": 13]> g (float[1,3,24,32] x) => (float[1,3,1,1] y)'
    onnx.save(onnx.parser.parse_model(text + "{ y = GlobalAveragePool(x) }"), tmp_path / "mean.onnx")
    record(tmp_path / "in", [("/image", image(0))])
    assert run("stages: [{op: convert, to: 32FC3}, {op: network, model: mean.onnx}]", "in", "-o", "out") == 0
    (tensor,) = play(tmp_path / "out")["/image/network"]
    assert [axis.size for axis in tensor.layout.dim] == [1, 3, 1, 1]
    np.testing.assert_allclose(tensor.data, RGB.mean(axis=(0, 1)), rtol=1e-5)


def test_a_bad_message_is_left_out_and_the_next_goes_through(run, tmp_path, caplog):
    record(tmp_path / "in", [("/image", replace(image(0), step=1)), ("/image", image(30))])
    assert run(CROP, "in", "-o", "out") == 2
    assert "step is 1" in caplog.text
    assert len(play(tmp_path / "out")["/image"]) == 1


@pytest.mark.parametrize(
    ("pipeline", "words", "cause"),
    [
        (CROP, "in.png -o in.png", "is the input"),
        (CROP, "in.png -o bag", "is a folder"),
        (CROP, "none.png -o out.png", "no such file"),
        (CROP, "bag -o bag", "exists already"),
        (CROP, "bag -o in.png", "exists already"),
        (CROP, "bag -o out --topic /imag", 'did you mean "/image"'),
        (CROP, "cut.mcap -o out", "cannot read the bag"),
        (CLOUD, "bag -o out", "give --topic once for each of depth, colour"),
        (CLOUD, "in.png -o out.npy", "for each of: depth, colour"),
        ("stages: [{op: rectify}]", "in.png -o out.png", "give --camera-info"),
        ("stages: [{op: rectify}]", "bag -o out", "has no /camera_info"),
        ("stages: [{op: debayer}]", "bag -o out", "nothing was written"),
    ],
)
def test_a_wrong_request_is_refused_and_changes_no_file(run, tmp_path, capsys, pipeline, words, cause):
    def contents():
        return {
            path: path.is_dir() or path.read_bytes() for path in tmp_path.rglob("*") if path.name != "p.yaml"
        }

    cv2.imwrite("in.png", RGB)
    record(tmp_path / "bag", [("/image", image(0))])
    (tmp_path / "cut.mcap").write_bytes((tmp_path / "bag/bag.mcap").read_bytes()[:500])
    before = contents()
    assert run(pipeline, *words.split()) == 2
    assert cause in capsys.readouterr().err
    assert contents() == before


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_run_leaves_nothing_under_the_final_name(tmp_path, stop):
    (tmp_path / "p.yaml").write_text(f"format: 1\n{CROP}")
    (tmp_path / "in").mkdir()
    cv2.imwrite(str(tmp_path / "one.png"), np.tile(RGB, (30, 30, 1)))
    for index in range(3000):
        (tmp_path / f"in/{index}.png").symlink_to("../one.png")
    command = [sys.executable, "-m", "accel_ros.cli", "run", "p.yaml", "in", "-o", "out"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        assert any("/3000" in line for line in process.stderr)  # the progress bar
        while process.poll() is None and not any(tmp_path.glob(".*/out/*.png")):
            time.sleep(0.01)
        process.send_signal(stop)
        process.communicate()
    assert process.returncode != 0
    assert not (tmp_path / "out").exists()
    assert stop == signal.SIGKILL or not any(tmp_path.glob(".*"))
