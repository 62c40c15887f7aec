"""Writes and reads small bags."""

import numpy as np
from rosbags.highlevel import AnyReader
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

STORE = get_typestore(Stores.ROS2_JAZZY)
STORE.register(get_types_from_msg("int32 ticks", "acme/msg/Wheel"))
RGB = np.random.default_rng(0).integers(0, 256, (24, 32, 3), np.uint8)
K = np.array([[30.0, 0, 16], [0, 30, 12], [0, 0, 1]])
CROP = "stages: [{op: crop, x: 4, y: 2, width: 20, height: 10}]"
CLOUD = "inputs: [depth, colour]\nstages: [{op: depth_to_cloud, from: [depth, colour], name: points}]"


def header(ms):
    stamp = STORE.types["builtin_interfaces/msg/Time"](ms // 1000, ms % 1000 * 10**6)
    return STORE.types["std_msgs/msg/Header"](stamp, "optical")


def image(ms, pixels=RGB, encoding="rgb8"):
    fields = (*pixels.shape[:2], encoding, 0, pixels[0].nbytes, pixels.view(np.uint8).ravel())
    return STORE.types["sensor_msgs/msg/Image"](header(ms), *fields)


def info(ms, k=K):
    roi = STORE.types["sensor_msgs/msg/RegionOfInterest"](0, 0, 0, 0, False)
    matrices = (np.zeros(5), k.ravel(), np.eye(3).ravel(), np.c_[k, [0, 0, 0]].ravel())
    return STORE.types["sensor_msgs/msg/CameraInfo"](header(ms), 24, 32, "plumb_bob", *matrices, 0, 0, roi)


def record(path, entries, storage=StoragePlugin.MCAP, compression=CompressionMode.NONE):
    writer, connections = Writer(path, version=9, storage_plugin=storage), {}
    writer.set_compression(compression, CompressionFormat.ZSTD)
    with writer:
        for moment, (topic, message) in enumerate(entries):
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, message.__msgtype__, typestore=STORE)
            writer.write(connections[topic], moment, STORE.serialize_cdr(message, message.__msgtype__))


def play(path):
    """The messages of each topic, decoded by the definitions in the bag itself."""
    found = {}
    with AnyReader([path]) as reader:
        for connection, _, data in reader.messages():
            found.setdefault(connection.topic, []).append(reader.deserialize(data, connection.msgtype))
    return found
