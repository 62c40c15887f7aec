"""Carries frames between accelerated nodes on one host as handles, in place of messages.

Each publisher listens on an abstract Unix socket named after its DDS identity, so to connect is to
prove that it is on this host, and a kill leaves no file. A reader says hello and is welcomed. The writer
then sends a handle for each frame, with the memory's file descriptor the first time, and keeps the
frame until the reader sends its number back or the socket closes. Nodes on one runtime skip the socket.
"""

from accel_ros.ros.transport.protocol import Parcel, address
from accel_ros.ros.transport.reader import Reader, connect
from accel_ros.ros.transport.writer import Neighbour, Writer

__all__ = ["Neighbour", "Parcel", "Reader", "Writer", "address", "connect"]
