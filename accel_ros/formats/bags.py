"""Reads and writes rosbag2 recordings, in MCAP and sqlite3, through the rosbags package."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, Final

import yaml

from accel_ros.errors import AccelError, InputError
from accel_ros.files import in_counting_order, reading
from accel_ros.formats.bag_names import is_storage
from accel_ros.formats.predictions import DEFINITIONS

try:
    from rosbags.rosbag2 import CompressionFormat, CompressionMode, Reader, StoragePlugin, Writer
    from rosbags.rosbag2.metadata import parse_qos
    from rosbags.serde import SerdeError
    from rosbags.typesys import Stores, get_types_from_msg, get_typestore

    from accel_ros.formats import bag_recovery
except ImportError:
    raise AccelError("bags need the rosbags package: pip install rosbags") from None

log = logging.getLogger(__name__)

# Later bags carry their own definitions, and the messages that we make have not changed since.
_STORE = get_typestore(Stores.ROS2_HUMBLE)
for _name, _fields in DEFINITIONS.items():
    _STORE.register(get_types_from_msg(_fields, _name))
_UNKNOWN_HASH = "RIHS01_" + "0" * 64
_ZSTD = b"\x28\xb5\x2f\xfd"
_VERSION: Final = 8  # the newest whose QoS profiles Humble can read


def message(kind: str, **fields: Any) -> Any:
    """A message of a standard type, such as "sensor_msgs/msg/Image"."""
    return _STORE.types[kind](**fields)


def deserialise(data: bytes, kind: str) -> Any:
    try:
        return _STORE.deserialize_cdr(data, kind)
    except (SerdeError, AssertionError, IndexError, ValueError):
        raise InputError(f"the bag holds a damaged {kind}") from None


@dataclass(frozen=True)
class Topic:
    type: str
    qos: Any = ()
    definition: str = ""
    digest: str = ""


@dataclass(frozen=True)
class Metadata:
    """What a folder's metadata.yaml says."""

    files: list[str] = field(default_factory=list)
    topics: dict[str, Topic] = field(default_factory=dict)
    counts: Counter[str] = field(default_factory=Counter)
    custom: dict[str, Any] = field(default_factory=dict)


class BagReader:
    """An open bag: a folder, or a lone .mcap or .db3 file. Copies that reading needs go into `scratch`.

    Messages come from the storage files alone, since metadata.yaml is often edited, stale or missing.
    """

    def __init__(self, path: Path, scratch: Path) -> None:
        self.path = path
        self.metadata = _metadata(path) if path.is_dir() else Metadata()
        self.topics = dict(self.metadata.topics)
        self.counts: Counter[str] = Counter()
        self._readers: dict[Path, Reader] = {}
        files = _storage_files(path, self.metadata) if path.is_dir() else [path]
        with ExitStack() as opened:
            for file in files:
                with _reading(file):
                    if len(files) > 1 and not file.stat().st_size:  # The recorder had only just made it.
                        continue
                    self._readers[file] = opened.enter_context(Reader(bag_recovery.readable(file, scratch)))
                    self._add_topics(self._readers[file])
            self.close = opened.pop_all().close
        self.types = {name: topic.type for name, topic in self.topics.items()}
        self.is_mcap = ".mcap" in files[0].suffixes
        self.has_packed_files = files[0].suffix == ".zstd"

    def messages(self, topics: Collection[str]) -> Iterator[tuple[str, int, bytes]]:
        """Topic, time of recording in nanoseconds, and the serialised message."""
        return self._stored(topics, unpack=True)

    def has_packed_messages(self) -> bool:
        return any(data[:4] == _ZSTD for _, _, data in islice(self._stored(self.topics, unpack=False), 1))

    def _stored(self, topics: Collection[str], unpack: bool) -> Iterator[tuple[str, int, bytes]]:
        for file, reader in self._readers.items():
            connections = [each for each in reader.connections if each.topic in topics]
            if not connections:
                continue
            with _reading(file):
                for connection, time, data in _in_storage(reader, connections):
                    if unpack and data[:4] == _ZSTD:  # No serialised message starts like this.
                        yield connection.topic, time, bag_recovery.zstd.decompress(data)
                    else:
                        yield connection.topic, time, data

    def _add_topics(self, reader: Reader) -> None:
        for stored in reader.connections:
            about: Any = stored.ext
            known = self.topics.get(stored.topic, Topic(stored.msgtype))
            if known.type != stored.msgtype:
                raise InputError(f"{stored.topic} has two types; a bag like that cannot be copied")
            if about.serialization_format != "cdr":
                raise InputError(f"{stored.topic} is serialised as {about.serialization_format}, not as cdr")
            # Players take the QoS from metadata.yaml, which is why users edit it there.
            qos = known.qos or about.offered_qos_profiles
            definition = known.definition or stored.msgdef.data
            self.topics[stored.topic] = Topic(known.type, qos, definition, known.digest or stored.digest)
            self.counts[stored.topic] += stored.msgcount


def _in_storage(reader: Reader, connections: list[Any]) -> Iterator[tuple[Any, int, bytes]]:
    storage: Any = reader.storage
    if reader.path.suffix == ".mcap" and not storage.chunks:
        # With no index, `messages` would refuse the times that a recorder's threads left out of order.
        return iter(storage.messages_scan(connections))
    return reader.messages(connections)


def _metadata(folder: Path) -> Metadata:
    try:
        text = (folder / "metadata.yaml").read_bytes()
        about = yaml.safe_load(text)["rosbag2_bagfile_information"]
        files = [Path(name).name for name in about["relative_file_paths"]]
        metadata = Metadata(files, custom=dict(about.get("custom_data") or {}))
        for entry in about["topics_with_message_count"]:
            topic = entry["topic_metadata"]
            qos = parse_qos(topic.get("offered_qos_profiles"))
            digest = topic.get("type_description_hash", "")
            metadata.topics[topic["name"]] = Topic(topic["type"], qos, digest=digest)
            metadata.counts[topic["name"]] += entry["message_count"]
    except Exception as error:  # A damaged file surfaces as an error of YAML, of rosbags or of a look-up.
        state = "no" if isinstance(error, FileNotFoundError) else "a damaged"
        log.warning(f"{folder} has {state} metadata.yaml, as after a crash; its storage files are read")
        return Metadata()
    return metadata


def _storage_files(folder: Path, metadata: Metadata) -> list[Path]:
    found = sorted((path for path in folder.iterdir() if is_storage(path)), key=in_counting_order)
    files = [folder / name for name in metadata.files if folder / name in found]
    if not files:
        files = [path for path in found if path.with_suffix("") not in found]
    if not files:
        raise InputError(f"{folder} holds no .mcap or .db3 file")
    for path in found:
        if {path, path.with_suffix(""), Path(f"{path}.zstd")}.isdisjoint(files):
            raise InputError(
                f"metadata.yaml does not list {path}; move that file away, or metadata.yaml to read them all"
            )
    return files


@contextmanager
def _reading(file: Path) -> Iterator[None]:
    with reading(file):
        try:
            yield
        except Exception as error:  # A damaged file surfaces as an error of sqlite, zstd, struct and others.
            remedy = "sqlite3's .recover" if ".db3" in file.suffixes else "`mcap recover`"
            advice = "" if isinstance(error, InputError | OSError) else f"; {remedy} may save part of it"
            raise InputError(f"cannot read the bag: {str(error).rstrip('.')}{advice}") from None


class BagWriter:
    """Writes a bag that starts with the topics of `like`. A path with a storage's suffix is a lone file."""

    def __init__(self, path: Path, like: BagReader) -> None:
        self.path = path
        self.lone = path.suffix in (".mcap", ".db3")
        is_mcap = path.suffix == ".mcap" if self.lone else like.is_mcap
        if not is_mcap and set("?#%") & set(str(path)):
            raise InputError("the path of a sqlite3 bag cannot hold ?, # or %, since it is opened as a URI")
        storage = StoragePlugin.MCAP if is_mcap else StoragePlugin.SQLITE3
        folder = path.with_suffix(".bag") if self.lone else path
        self.writer = Writer(folder, version=_VERSION, storage_plugin=storage)
        if like.has_packed_files and not self.lone:
            self.writer.set_compression(CompressionMode.FILE, CompressionFormat.ZSTD)
        elif like.has_packed_messages() and not self.lone:
            self.writer.set_compression(CompressionMode.MESSAGE, CompressionFormat.ZSTD)
        for key, value in like.metadata.custom.items():
            self.writer.set_custom_data(key, str(value))
        self.writer.open()
        self._connections: dict[str, Any] = {}
        for name, topic in like.topics.items():
            self.connect(name, topic)

    def copy(self, topic: str, time: int, data: Any) -> None:
        self.writer.write(self._connections[topic], time, data)

    def write(self, topic: str, time: int, value: Any) -> None:
        self.connect(topic, Topic(value.__msgtype__))
        self.copy(topic, time, _STORE.serialize_cdr(value, value.__msgtype__))

    def finish(self) -> None:
        self.writer.close()
        if self.lone:
            next(self.writer.path.glob(f"*{self.path.suffix}")).rename(self.path)

    def close(self) -> None:
        self.writer.abort()

    def connect(self, name: str, topic: Topic) -> None:
        if name in self._connections:
            return
        definition = topic.definition
        digest = topic.digest
        if topic.type in _STORE.types:
            definition = definition or _STORE.generate_msgdef(topic.type, ros_version=2)[0]
            digest = digest or _STORE.hash_rihs01(topic.type)
        self._connections[name] = self.writer.add_connection(
            name,
            topic.type,
            msgdef=definition,
            rihs01=digest or _UNKNOWN_HASH,
            offered_qos_profiles=topic.qos,
        )
