"""Copies a bag, running a pipeline on its image topics."""

import logging
from bisect import bisect_right
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from posixpath import basename, dirname, join
from typing import Any

from accel_ros.errors import InputError, suggest
from accel_ros.formats import bag_messages, bags, compressed, messages
from accel_ros.formats.bag_messages import COMPRESSED, IMAGE, INFO
from accel_ros.formats.images import Frame
from accel_ros.geometry.camera import Calibration
from accel_ros.offline.job import Job, progress, staged

log = logging.getLogger(__name__)

SLOP = 15_000_000  # nanoseconds between the stamps of several inputs: under half a frame at 30 Hz
QUEUE = 10


def run_on_bag(job: Job, path: Path, target: Path, topics: Sequence[str]) -> list[Path]:
    with staged(target) as place, closing(bags.Source(path)) as source:
        groups = _groups(job, source, topics)
        streams = [_Stream(job, source, group, [first for first, *_ in groups]) for group in groups]
        readers = {topic: stream for stream in streams for topic in stream.topics}
        replaced = {topic for stream in streams for topic in stream.replaced}
        with closing(bags.Sink(place, like=source)) as sink:
            missing = total = source.reader.message_count
            for topic, time, data in progress(source.messages(source.types), total, "messages"):
                missing -= 1
                if topic not in replaced:
                    sink.copy(topic, time, data)
                if topic in readers:
                    readers[topic].take(topic, time, data, sink)
            if missing > 0:
                log.warning(f"{path}: {missing} of the {total} messages that it lists could not be found")
            for stream in streams:
                stream.report_unpaired()
            job.require_a_result()
            sink.finish()
    return [target]


def _groups(job: Job, source: bags.Source, topics: Sequence[str]) -> list[list[str]]:
    """The topics that feed each run of the pipeline."""
    present, inputs = _image_topics(source), job.pipeline.inputs
    if not present:
        raise InputError(
            f"{source.path} has no image topic; it has {', '.join(source.types) or 'none at all'}"
        )
    chosen = list(dict.fromkeys(name if name in present else join("/", name) for name in topics))
    for topic in chosen:
        if topic not in present:
            raise InputError(f'{source.path} has no image topic "{topic}"{suggest(topic, present)}')
    if len(inputs) == 1:
        chosen = chosen or present
        return [[topic] for topic in chosen if _in_place(job) or topic == _original(topic, chosen)]
    if len(chosen) != len(inputs):
        raise InputError(
            f"give --topic once for each of {', '.join(inputs)}; the bag has {', '.join(present)}"
        )
    return [chosen]


class _Stream:
    """One camera's frames. A lone image output takes its input's place; other outputs go below its topic."""

    def __init__(self, job: Job, source: bags.Source, topics: list[str], chosen: list[str]) -> None:
        self.job, self.types, self.topics = job, source.types, topics
        self.waiting: dict[str, deque[Any]] = {topic: deque(maxlen=QUEUE) for topic in topics}
        self.unpaired = 0
        self.info_topic = _sibling(topics[0])
        self.infos = list(self._recorded_infos(source))
        if job.pipeline.needs_camera and not (job.camera or self.infos):
            raise InputError(
                f"{source.path} has no {self.info_topic} for {topics[0]}; "
                "give --camera-info, or choose other images with --topic"
            )
        self.in_place = _in_place(job)
        self.describes = topics[0] == _original(topics[0], chosen)
        self.replaced = topics[:1] if self.in_place else []
        served = [topic for topic in _image_topics(source) if _sibling(topic) == self.info_topic]
        if self.in_place and all(topic in chosen and _base(topic) == _base(topics[0]) for topic in served):
            self.replaced.append(self.info_topic)
        else:  # the recorded CameraInfo still describes other images
            self.info_topic = f"{_base(topics[0])}/camera_info"

    def take(self, topic: str, time: int, data: bytes, sink: bags.Sink) -> None:
        place = f"{topic} at {time / 1e9:.3f} s"
        try:
            group = self._pair(topic, bags.deserialise(data, self.types[topic]))
        except InputError as error:
            self.job.reject(place, error)
            return
        if group:
            with self.job.attempt(place):
                for output in self._process(group, time):
                    sink.write(*output)

    def report_unpaired(self) -> None:
        if self.unpaired:
            log.warning(
                f"{self.unpaired} messages of {', '.join(self.topics)} had no partner near their stamp"
            )

    def _recorded_infos(self, source: bags.Source) -> Iterator[tuple[int, Any]]:
        if source.types.get(self.info_topic) == INFO:
            for topic, time, data in source.messages([self.info_topic]):
                try:
                    yield time, bags.deserialise(data, INFO)
                except InputError as error:
                    self.job.warn(topic, str(error))

    def _pair(self, topic: str, message: Any) -> list[Any]:
        def distance(other: Any) -> int:
            return abs(_stamp(other) - _stamp(message))

        self.waiting[topic].appendleft(message)
        self.unpaired += 1
        group = [min(queue, key=distance) for queue in self.waiting.values() if queue]
        if len(group) < len(self.topics) or max(map(distance, group)) > SLOP:
            return []
        for name, used in zip(self.topics, group, strict=True):
            self.waiting[name] = deque((m for m in self.waiting[name] if m is not used), maxlen=QUEUE)
        self.unpaired -= len(group)
        return group

    def _process(self, group: list[Any], time: int) -> list[tuple[str, int, Any]]:
        frames = [_frame(message) for message in group]
        first, header = group[0], group[0].header
        info_time, info = self._info_for(first, time)
        camera = self._camera(info, frames[0]) if info and not self.job.camera else None
        codec = compressed.codec_of(first) if self.in_place and first.__msgtype__ == COMPRESSED else None
        outputs = []
        for name, result in self.job.process(frames, camera).items():
            topic = self.topics[0] if self.in_place else f"{_base(self.topics[0])}/{name}"
            kind = self.job.pipeline.kinds[name]
            if kind == "tensor":
                outputs.append((topic, time, bag_messages.tensor(result.pixels)))
            elif kind != "image":
                outputs.append((topic, time, bag_messages.cloud(result.pixels, header, kind == "xyzrgb")))
            else:
                outputs.append((topic, time, bag_messages.image(result, header, codec)))
                if self.describes and (result.camera or info):
                    beside = self.info_topic if self.in_place else f"{topic}/camera_info"
                    described = bag_messages.camera_info(result.camera, result.format, header)
                    outputs.append((beside, info_time, described))
        return outputs

    def _camera(self, info: Any, frame: Frame) -> Calibration | None:
        try:
            return messages.fitted(info, frame.format)
        except InputError as error:
            if self.job.pipeline.needs_camera:
                raise
            self.job.warn(self.topics[0], f"{error}, so the output's CameraInfo is uncalibrated")
            return None

    def _info_for(self, frame: Any, time: int) -> tuple[int, Any]:
        """The CameraInfo with the frame's stamp and its time of recording, or else the latest before it."""
        after = bisect_right(self.infos, time, key=lambda entry: entry[0])
        own = [e for e in self.infos[max(after - QUEUE, 0) : after + QUEUE] if _stamp(e[1]) == _stamp(frame)]
        latest = self.infos[max(after - 1, 0)][1] if self.infos else None
        return min(own, key=lambda entry: abs(entry[0] - time), default=(time, latest))


def _in_place(job: Job) -> bool:
    return len(job.pipeline.inputs) == 1 and list(job.pipeline.kinds.values()) == ["image"]


def _original(topic: str, topics: list[str]) -> str:
    """Of the topics that carry the same images as this one, the raw one if it is there."""
    return min(other for other in topics if _base(other) == _base(topic))


def _image_topics(source: bags.Source) -> list[str]:
    return [topic for topic, kind in source.types.items() if kind in (IMAGE, COMPRESSED)]


def _base(topic: str) -> str:
    return dirname(topic) if basename(topic) in compressed.TRANSPORTS else topic


def _sibling(topic: str) -> str:
    return join(dirname(_base(topic)), "camera_info")


def _stamp(message: Any) -> int:
    return int(message.header.stamp.sec * 1_000_000_000 + message.header.stamp.nanosec)


def _frame(message: Any) -> Frame:
    if message.__msgtype__ == COMPRESSED:
        return compressed.decode(message)
    return Frame(messages.pixels(message), message.encoding)
