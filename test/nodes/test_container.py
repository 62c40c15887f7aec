import itertools
import json

import cv2
import numpy as np
import pytest
from ros_rig import image_array, image_message
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import Image

from accel_ros.declarations import document
from accel_ros.errors import InputError
from accel_ros.nodes.container import read_component

PIXELS = np.random.default_rng(3).integers(0, 256, (30, 40, 3), np.uint8)
stamps = itertools.count(1)
GRAPH = """
format: 1
nodes:
  - {type: convolution, remappings: {image: /front}, parameters: {kernel: [0, -1, 0, -1, 5.0, -1, 0, -1, 0]}}
  - {type: "sample_nodes:Invert", remappings: {image: image_filtered, image_inverted: /front_out}}
  - {type: "sample_nodes:Invert", name: slow, namespace: rear, parameters: {delay: 10}}
"""


def frame():
    return image_message(PIXELS, "rgb8", next(stamps))


def test_nodes_pass_arrays_in_process_and_one_overloaded_camera_does_not_starve_another(rig):
    (rig.folder / "graph.yaml").write_text(GRAPH)
    graph, clock = rig.folder / "graph.yaml", rig.publisher(Clock, "/clock")
    container = rig.start("container", name="box", namespace="/robot", nodes=graph, use_sim_time=True)
    front, rear = rig.publisher(Image, "/front"), rig.publisher(Image, "/rear/image")
    results = rig.collect(Image, "/front_out")
    rig.status("robot/invert", lambda status: status["in /robot/image_filtered"] == "in process")
    rig.status("rear/slow", lambda status: status["dropped"] != "0", lambda: rear.publish(frame()))
    expected = ~cv2.filter2D(PIXELS, -1, np.array([[0, -1, 0], [-1, 5, -1], [0, -1, 0]]))
    for _ in range(30):
        result = rig.ask(front, frame(), results, (rear, frame()), (clock, Clock()))
        assert np.array_equal(image_array(result), expected)
    assert int(rig.status("rear/slow")["processed"]) < 10
    assert rig.status("robot/convolution")["out /robot/image_filtered"] == "in process"
    assert container.stop() == 0 and "Traceback" not in container.log


def test_a_misspelt_parameter_is_named_with_its_line_and_no_is_false(rig):
    graph = rig.folder / "graph.yaml"
    graph.write_text("- type: resize\n  parameters:\n    use_scale: no\n    widht: 8\n    trace: ''")
    container = rig.start("container", nodes=graph, queue_sise=3, wheel_radius=0.1)
    rig.logged(container, '"queue_sise" is unknown, and has no effect (did you mean "queue_size"?)')
    assert 'graph.yaml:4: the parameter "widht" is unknown' in container.log
    assert container.log.count("is unknown") == 2
    guest = read_component(document.parse("{type: resize, parameters: {a: no, b: 'no', c: [on, Off]}}", ""))
    assert [parameter.value for parameter, _ in guest.parameters] == [False, "no", [True, False]]


def test_a_parameter_file_can_list_the_nodes_and_a_device_error_rebuilds_them_all(rig):
    nodes = {
        "one": {"type": "sample_nodes:Relay"},
        "two": {
            "type": "sample_nodes:Relay",
            "remappings": {"image": "relayed", "relayed": "out"},
            "parameters": {"queue_size": 3},
        },
        "unconfigured": {"type": "sample_nodes:ManagedInvert"},
    }
    rig.start("container", nodes=nodes)
    camera, results = rig.publisher(Image, "image"), rig.collect(Image, "out")
    rig.status("two", lambda status: status["in /relayed"] == "in process")  # each rule applies once
    rig.ask(camera, frame(), results)
    camera.publish(image_message(PIXELS, "rgb8", next(stamps), "device error"))
    rig.status("container", lambda status: "recoveries" in status)
    assert np.array_equal(image_array(rig.ask(camera, frame(), results)), PIXELS)


def test_borrowed_memory_from_a_neighbour_is_aligned_for_vector_pointers(rig):
    rig.start("sample_nodes:Skewed", device="cpu")
    rig.status("skewed", lambda status: status["in /odd"] == "in process" and "offset" in status)
    assert rig.status("skewed")["offset"] == "0"


def test_two_nodes_of_one_name_are_refused(rig):
    container = rig.start("container", nodes=json.dumps([{"type": "sample_nodes:Relay"}] * 2))
    assert container.wait() == 2 and "two nodes are called /relay" in container.log


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("{type: convolutoin}", 'did you mean "convolution"'),
        ("{type: convolution, remaps: {}}", 'unknown key "remaps"'),
        ("{type: sample_nodes}", "does not name one AcceleratedNode"),
        ("{type: 'accel_ros.ros:AcceleratedNode'}", "with no arguments"),
        ("{type: container}", "cannot hold another"),
        ("{type: convolution, parameters: {kernel: [[1]]}}", "a flat list of one type"),
    ],
)
def test_a_wrong_entry_is_named_with_its_line(entry, message):
    with pytest.raises(InputError, match=f"graph.yaml:2: .*{message}"):
        read_component(document.parse(f"\n{entry}", "graph.yaml"))


def test_a_node_is_charged_with_its_own_kernels_only(rig):
    nodes = [
        {"type": "sample_nodes:Busy", "name": "heavy", "parameters": {"rounds": 100_000_000}},
        {"type": "sample_nodes:Busy", "name": "light", "remappings": {"image": "spun", "spun": "done"}},
    ]
    rig.start("container", nodes=json.dumps(nodes))
    camera, results = rig.publisher(Image, "image"), rig.collect(Image, "done")
    rig.status("light", lambda status: status["in /spun"] == "in process")
    for _ in range(5):
        rig.ask(camera, frame(), results)
    heavy, light = (float(rig.status(name)["compute_ms"]) for name in ("heavy", "light"))
    assert 0 < light < heavy / 2
