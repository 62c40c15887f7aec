"""An image's topics, as image_transport lays them out: raw, compressed, and the CameraInfo beside them."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from sensor_msgs.msg import CameraInfo, CompressedImage
from std_msgs.msg import Header

from accel_ros.errors import InputError
from accel_ros.formats.compressed import encode
from accel_ros.formats.images import HostArray
from accel_ros.ros import DeviceImage
from accel_ros.ros.conversion import lend_data
from accel_ros.ros.flow.output import Output

log = logging.getLogger(__name__)
Results = dict[Output, Any]  # what to publish on each topic


@dataclass(frozen=True)
class ImageOutput:
    """Each topic is served only while it has a listener."""

    raw: Output
    compressed: Output
    compressed_depth: Output
    info: Output | None
    settings: Mapping[str, Any]

    @property
    def listening(self) -> bool:
        return self.raw.listening or self.compressed.listening or self.compressed_depth.listening

    def of(self, image: DeviceImage, info: CameraInfo | None = None) -> Results:
        results: Results = {self.raw: image}
        if self.info:
            results[self.info] = info
        codecs = {
            self.compressed: self.settings["compressed_format"],
            self.compressed_depth: "compressedDepth",
        }
        for output, codec in codecs.items():
            if output.listening:
                results[output] = self._compressed(image, codec, output)
        return results

    def _compressed(self, image: DeviceImage, codec: str, output: Output) -> CompressedImage | None:
        frame = HostArray(image.runtime.memory.read(image), image.encoding)
        try:
            form, data = encode(frame, codec, self.settings["jpeg_quality"])
        except InputError as error:  # `ros2 bag record -a` listens to every topic, and must not stop the rest
            log.warning(f"nothing is published on {output.topic}: {error}")
            return None
        message = CompressedImage(header=image.header or Header(), format=form)
        return lend_data(message, np.frombuffer(data, np.uint8))
