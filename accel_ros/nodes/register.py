"""Stands in for depth_image_proc's register_node."""

from copy import copy
from typing import Any

import numpy as np
from sensor_msgs.msg import CameraInfo
from std_msgs.msg import Header

from accel_ros.errors import InputError
from accel_ros.formats import messages
from accel_ros.geometry import pose
from accel_ros.nodes import _frames
from accel_ros.nodes._image import ImageNode, Results
from accel_ros.ros import DeviceImage, run
from accel_ros.stages.depth.registration import KERNEL, at_own_size


class Register(ImageNode):
    def __init__(self) -> None:
        super().__init__("register")
        self.setting("fill_upsampling_holes", False, "Draw each depth pixel's whole area")
        self.setting("use_rgb_timestamp", False, "Stamp the result as the colour's CameraInfo is")
        self.parameter(
            "depth_pose", None, "The depth camera in the colour's frame: x, y, z, roll, pitch, yaw"
        )
        self.on_parameters(self._set_pose, "depth_pose")
        self.log_defaults("depth_image_proc", queue_size=5)
        self.frames = _frames.Frames(self)
        self.image_input("depth/image_rect", "depth_image_transport")
        self.camera_input("depth/image_rect")
        self.plain_input(CameraInfo, "rgb/camera_info")
        self.registered = self.image_output("depth_registered/image_rect", with_camera=True)
        self.runtime.kernel(KERNEL)  # now, so that no frame waits for it
        self.start(self.process)

    def process(self, depth: DeviceImage, depth_info: CameraInfo, colour_info: CameraInfo) -> Results:
        colour = at_own_size(messages.calibration(colour_info))
        frame = colour_info.header.frame_id
        stage = {
            "op": "register",
            "camera": {"width": colour.width, "height": colour.height, "projection": colour.p},
            "matrix": self._transform(frame, depth_info.header.frame_id or depth.header.frame_id).tolist(),
            "fill_upsampling_holes": self.settings["fill_upsampling_holes"],
        }
        result = self.apply([stage], depth, camera=messages.fitted(depth_info, depth.format))
        stamped = colour_info if self.settings["use_rgb_timestamp"] else depth
        info = copy(colour_info)
        result.header = info.header = Header(stamp=stamped.header.stamp, frame_id=frame)
        return self.registered.of(result, info)

    def _transform(self, colour: str, depth: str) -> np.ndarray:
        """T_colour_depth, from tf2, else from `depth_pose`."""
        given = self._pose
        if colour and _frames.same(colour, depth):
            return np.eye(4) if given is None else given
        try:
            return self.frames.mounting(colour, depth, optional=given is not None)
        except InputError as error:
            if given is None:
                raise InputError(f'{error}; or set the parameter "depth_pose"') from None
            return given

    def _set_pose(self, values: dict[str, Any]) -> None:
        numbers = values["depth_pose"]
        if numbers and not (isinstance(numbers, list) and all(type(n) in (int, float) for n in numbers)):
            raise InputError(f'parameter "depth_pose" must be a list of six numbers, not {numbers!r}')
        self._pose = pose.from_xyz_rpy(numbers) if numbers else None


def main() -> None:
    run(Register)


if __name__ == "__main__":
    main()
