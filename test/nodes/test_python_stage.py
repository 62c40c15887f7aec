import numpy as np
from camera_rig import DEVICE, RGB, Camera
from ros_rig import image_array
from sensor_msgs.msg import Image

MODULE = """
from pathlib import Path
import numpy as np

def negative(image):
    mark = Path(__file__).with_name("raised")
    if not mark.exists():
        mark.touch()
        raise KeyError("not ready")
    return 255 - np.asarray(image)
"""


def test_the_node_drops_the_frame_on_which_a_function_raises_and_goes_on(rig):
    (rig.folder / "mine.py").write_text(MODULE)
    rig.env["PYTHONPATH"] += f":{rig.folder}"
    path = rig.folder / "pipeline.yaml"
    path.write_text('{format: 1, stages: [{op: python, function: "mine:negative"}]}')
    rig.start("pipeline", pipeline=str(path), device=DEVICE)
    result = Camera(rig, "/image").ask(rig.collect(Image, "/output"), RGB, "rgb8")
    np.testing.assert_array_equal(image_array(result), 255 - RGB)
    assert (rig.folder / "raised").exists()
