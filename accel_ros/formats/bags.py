"""Reads and writes rosbag2 recordings, in MCAP and sqlite3, through the rosbags package."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Final

from accel_ros.errors import AccelError, InputError

try:
    from rosbags.rosbag2 import CompressionFormat, CompressionMode, Reader, StoragePlugin, Writer
    from rosbags.serde import SerdeError
    from rosbags.typesys import Stores, get_typestore
except ImportError:
    raise AccelError("bags need the rosbags package: pip install rosbags") from None

# Later bags carry their own definitions, and the messages that we make have not changed since.
_STORE = get_typestore(Stores.ROS2_HUMBLE)
_UNKNOWN_HASH = "RIHS01_" + "0" * 64
_VERSION: Final = 8  # the newest whose QoS profiles Humble can read


def message(kind: str, **fields: Any) -> Any:
    """A message of a standard type, such as "sensor_msgs/msg/Image"."""
    return _STORE.types[kind](**fields)


def deserialise(data: bytes, kind: str) -> Any:
    try:
        return _STORE.deserialize_cdr(data, kind)
    except (SerdeError, AssertionError, IndexError, ValueError):
        raise InputError(f"the bag holds a damaged {kind}") from None


class Source:
    """An open bag: a folder with metadata.yaml, or a lone .mcap or .db3 file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._reading():
            self.reader = Reader(path)
            self.reader.open()
        self.types = {connection.topic: connection.msgtype for connection in self.reader.connections}
        self.is_mcap = path.suffix == ".mcap" or any(path.glob("*.mcap*"))

    def messages(self, topics: Collection[str]) -> Iterator[tuple[str, int, bytes]]:
        """Topic, time of recording in nanoseconds, and the serialised message."""
        if connections := [each for each in self.reader.connections if each.topic in topics]:
            with self._reading():
                for connection, time, data in self.reader.messages(connections):
                    yield connection.topic, time, data

    def close(self) -> None:
        self.reader.close()

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # a damaged file surfaces as an error of sqlite, zstd, struct and others
            raise InputError(f"{self.path}: cannot read the bag: {error}") from None


class Sink:
    """Writes a bag that starts with the topics of `like`. A path with a storage's suffix is a lone file."""

    def __init__(self, path: Path, like: Source) -> None:
        self.path, self.lone = path, path.suffix in (".mcap", ".db3")
        is_mcap = path.suffix == ".mcap" if self.lone else like.is_mcap
        if not is_mcap and set("?#%") & set(str(path)):
            raise InputError("the path of a sqlite3 bag cannot hold ?, # or %, since it is opened as a URI")
        storage = StoragePlugin.MCAP if is_mcap else StoragePlugin.SQLITE3
        folder = path.with_suffix(".bag") if self.lone else path
        self.writer = Writer(folder, version=_VERSION, storage_plugin=storage)
        if like.reader.compression_mode in ("file", "message") and not self.lone:
            mode = CompressionMode[like.reader.compression_mode.upper()]
            self.writer.set_compression(mode, CompressionFormat.ZSTD)
        for key, value in (like.reader.storage.metadata.custom or {}).items():
            self.writer.set_custom_data(key, str(value))
        self.writer.open()
        self._connections: dict[str, Any] = {}
        for old in like.reader.connections:
            if old.msgtype != like.types[old.topic]:
                raise InputError(f"{like.path}: {old.topic} has two types; a bag like that cannot be copied")
            profiles = old.ext.offered_qos_profiles  # type: ignore[union-attr]
            self._connect(old.topic, old.msgtype, old.msgdef.data, old.digest, profiles)

    def copy(self, topic: str, time: int, data: Any) -> None:
        self.writer.write(self._connections[topic], time, data)

    def write(self, topic: str, time: int, value: Any) -> None:
        self._connect(topic, value.__msgtype__)
        self.copy(topic, time, _STORE.serialize_cdr(value, value.__msgtype__))

    def finish(self) -> None:
        self.writer.close()
        if self.lone:
            next(self.writer.path.glob(f"*{self.path.suffix}")).rename(self.path)

    def close(self) -> None:
        self.writer.abort()

    def _connect(self, topic: str, kind: str, definition: str = "", digest: str = "", qos: Any = ()) -> None:
        if topic in self._connections:
            return
        if kind in _STORE.types:
            standard = _STORE.generate_msgdef(kind, ros_version=2)[0]
            definition, digest = definition or standard, digest or _STORE.hash_rihs01(kind)
        self._connections[topic] = self.writer.add_connection(
            topic, kind, msgdef=definition, rihs01=digest or _UNKNOWN_HASH, offered_qos_profiles=qos
        )
